"""Collect the requested fields of several steps, and write them to the result together."""

from typing import Annotated, NamedTuple

import numpy as np

from .compiler.buffers import MatrixBuffer, get_scalar_pointer, get_subbuffer, get_width
from .compiler.jit import inlined, kernel
from .compiler.signatures import Reference
from .compiler.transpose import BLOCK_LENGTH, get_address, store_block
from .outputs import STATUS
from .spec import WRITABLE, FloatArray, IndexArray, StatusArray

# The entries of a job. The last two are repeated for each series, so series t has PANEL + 2 * t.
FIRST_WINDOW, STEP_COUNT, PANEL, TARGET = range(4)


class Destination(NamedTuple):
    """Where the outputs go. An array that does not apply is empty."""

    output_indices: Annotated[IndexArray, 1]
    fields: Annotated[IndexArray, 1]
    values: Annotated[FloatArray, 4, WRITABLE]
    statuses: Annotated[StatusArray, 3, WRITABLE]


@inlined
def buffer_outputs(
    destination: Reference[Destination], records: MatrixBuffer, q: int, pending: MatrixBuffer
) -> None:
    """Copy each target's requested fields, and then its status, to one row of `pending`."""
    fields = destination.fields
    for t in range(q):
        for f in range(len(fields)):
            pending[f * q + t] = records[t, fields[np.uint64(f)]]
        pending[len(fields) * q + t] = records[t, STATUS]


@kernel
def write_outputs(
    destination: Reference[Destination],
    tile: IndexArray,
    job: MatrixBuffer,
    pending: MatrixBuffer,
    first_step: int,
    step_count: int,
) -> None:
    """Write the steps from `first_step` on, which are the rows of `pending`."""
    values, statuses, indices = destination.values, destination.statuses, destination.output_indices
    q, field_count = (tile.shape[1] - PANEL) // 2, len(destination.fields)
    # Whole blocks of steps are transposed in registers, if every lane writes consecutive values.
    # An unused lane then writes the same values as the lane whose job it repeats.
    block_steps = step_count if get_width(job) >= BLOCK_LENGTH and values.strides[3] == 8 else 0
    for lane in range(len(tile)):
        block_steps = min(block_steps, tile[lane, STEP_COUNT] - first_step)
        if len(indices) or tile[lane, TARGET + 2 * (q - 1)] >= values.shape[2]:
            block_steps = 0
    block_steps = max(block_steps, 0) // BLOCK_LENGTH * BLOCK_LENGTH
    for column in range(field_count * q + (q if statuses.size else 0)):
        f, t = column // q, column % q
        written_count = block_steps if f < field_count else 0
        addresses = get_address(values) + f * values.strides[0] + 8.0 * job[FIRST_WINDOW]
        addresses += job[PANEL + 2 * t] * values.strides[1]
        addresses += job[TARGET + 2 * t] * values.strides[2]
        for i in range(0, written_count, BLOCK_LENGTH):
            store_block(addresses, first_step + i, get_subbuffer(pending, i, column))
        if written_count == step_count:
            continue
        for lane in range(len(tile)):
            panel = np.uint64(tile[lane, PANEL + 2 * t])
            target = np.uint64(tile[lane, TARGET + 2 * t])
            if target >= np.uint64(values.shape[2]):  # only the first target was requested
                continue
            for i in range(written_count, min(step_count, tile[lane, STEP_COUNT] - first_step)):
                window = np.uint64(tile[lane, FIRST_WINDOW] + first_step + i)
                index = np.uint64(indices[window]) if len(indices) else window
                value = get_scalar_pointer(get_subbuffer(pending, i, column))[lane]
                if f < field_count:
                    values[np.uint64(f), panel, target, index] = value
                else:
                    statuses[panel, target, index] = value
