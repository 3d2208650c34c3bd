"""Workspaces for the kernels. Small ones are reused, since page faults would dominate a call."""

from collections import deque
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .spec import FloatArray

_MAXIMUM_RETAINED_BYTES = 6 << 20  # of one workspace
_retained = deque["Workspace"](maxlen=8)


class Workspace(NamedTuple):
    memory: FloatArray
    address: int  # of its first cache line


def compute_offsets(sizes: Sequence[int]) -> list[int]:
    """Return the offset of each region, and then the total size."""
    return [0, *accumulate(sizes)]


def acquire_workspace(float_count: int) -> Workspace:
    try:
        if len((workspace := _retained.pop()).memory) >= float_count + 8:
            return workspace
    except IndexError:  # none is retained, or another thread took the last
        pass
    memory = np.empty(float_count + 8)
    return Workspace(memory, -(-memory.ctypes.data // 64) * 64)


def release_workspace(workspace: Workspace) -> None:
    if workspace.memory.nbytes <= _MAXIMUM_RETAINED_BYTES:
        _retained.append(workspace)
