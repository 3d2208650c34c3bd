"""Split a workload into batches of series and windows, to bound its temporary memory."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from .spec import Bounds, Data, IndexArray

EVERYTHING = slice(None)


class Batch(NamedTuple):
    panels: slice
    targets: slice
    windows: slice = EVERYTHING  # in sorted order


def split_range(length: int, maximum_size: int) -> list[slice]:
    """Return slices of near-equal size, or ``[EVERYTHING]`` if one suffices."""
    count = -(-length // max(maximum_size, 1))
    if count <= 1:
        return [EVERYTHING]
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def split_series(
    panel_count: int, target_count: int, maximum_series: int, joint: bool
) -> Iterator[tuple[slice, slice]]:
    """Yield (panels, targets). The targets of a `joint` model stay together."""
    panels = split_range(panel_count, maximum_series // max(target_count, 1))
    return product(panels, [EVERYTHING] if joint else split_range(target_count, maximum_series))


def select_series(data: Data, panels: slice, targets: slice) -> Data:
    weights = None if data.weights is None else data.weights[panels]
    return Data(data.x[panels], data.y[panels, targets], weights)


def select_rows(data: Data, rows: slice | IndexArray) -> Data:
    def select[T: np.ndarray](values: T) -> T:
        return values[..., rows] if isinstance(rows, slice) else np.take(values, rows, axis=-1)  # type: ignore[return-value]

    weights = None if data.weights is None else select(data.weights)
    return Data(select(data.x), select(data.y), weights)


def select_windows(bounds: Bounds, windows: slice) -> tuple[slice | IndexArray, Bounds]:
    """Return the data rows that some windows span, and their bounds within those rows."""
    start, end = bounds.start[windows], bounds.end[windows]
    last = max(int(end.max(initial=0)), 1)  # never an empty range, which Dask would drop
    first = min(int(start.min(initial=last)), last - 1)
    span = slice(first, last)
    local = bounds._replace(
        start=start - first,
        end=end - first,
        order=None,
        is_short=None if bounds.is_short is None else bounds.is_short[windows],
        output_indices=None,
        decay_times=None if bounds.decay_times is None else bounds.decay_times[span],
        time_indices=None if bounds.time_indices is None else bounds.time_indices[span],
        cluster_codes=None if bounds.cluster_codes is None else bounds.cluster_codes[:, span],
    )
    return span if bounds.order is None else bounds.order[span], local


def select_batch(data: Data, bounds: Bounds, batch: Batch) -> tuple[Data, Bounds]:
    """Return a batch as a workload. A range of windows gives its results in sorted order."""
    data = select_series(data, batch.panels, batch.targets)
    if batch.windows == EVERYTHING:
        return data, bounds
    rows, local = select_windows(bounds, batch.windows)
    return select_rows(data, rows), local


def get_output_indices(bounds: Bounds, windows: slice) -> slice | IndexArray:
    """Return the indices in the full result of the results of `select_batch`."""
    if windows == EVERYTHING or bounds.output_indices is None:
        return windows
    return bounds.output_indices[windows]
