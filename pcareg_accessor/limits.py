"""The sizes past which a call is refused before it starts."""

import functools
from collections.abc import Iterator
from pathlib import Path

lazy import psutil

MAXIMUM_REGRESSORS = 4096
MAXIMUM_ROWS = 2**31 - 1  # row indices are 32-bit
_UNCHECKED_BYTES = 1 << 26

CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class TooLargeError(ValueError, MemoryError):
    """A call exceeds a stated limit."""


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control groups and their ancestors."""
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for directory in group, *group.parents:
            version_1 = CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes"
            for path in version_1, CGROUP_ROOT / directory / "memory.max":
                if path.exists() and (text := path.read_text().strip()).isdigit():
                    yield int(text)


@functools.cache
def get_memory_limit() -> int:
    """Return the bytes of memory of the host, or of the container if that is less."""
    return min([psutil.virtual_memory().total, *_read_cgroup_limits()])


def _get_free_address_space() -> float:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            return max(limit - process.memory_info().vms, 0)
    return float("inf")


def check_shape(regressor_count: int, row_count: int) -> None:
    if regressor_count > MAXIMUM_REGRESSORS:
        raise TooLargeError(
            f"{regressor_count:,} regressors exceed the limit of {MAXIMUM_REGRESSORS:,}. Name "
            "fewer in x; if most of these columns are targets, name them in y."
        )
    if row_count > MAXIMUM_ROWS:
        raise TooLargeError(
            f"{row_count:,} rows exceed the limit of {MAXIMUM_ROWS:,}. Partition them with Dask."
        )


def check_memory(byte_count: int, description: str, advice: str | None = None) -> None:
    if byte_count <= _UNCHECKED_BYTES:
        return
    if byte_count > (limit := min(get_memory_limit(), _get_free_address_space())):
        advice = advice or (
            "Solve fewer rows with at= or step=, name fewer targets or regressors, or use Dask."
        )
        raise TooLargeError(
            f"{description} would take {byte_count / 1e9:,.1f} GB, and this process can use "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )
