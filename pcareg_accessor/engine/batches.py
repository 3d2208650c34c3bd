"""Split a workload into batches of series and windows, to bound its temporary memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..limits import check_memory
from .data import Data
from .spec import Bounds, FloatArray, IndexArray
from .threads import run_tasks

FULL_SLICE = slice(None)


class Batch(NamedTuple):
    panels: slice
    targets: slice
    span: slice = FULL_SLICE  # of the sorted windows, or of the rows or groups


# A batch's arrays, and their indices along the last axis of the whole result.
type _Evaluated = tuple[Sequence[FloatArray], slice | IndexArray]
type BatchFunction = Callable[[Batch], _Evaluated]


def split_range(length: int, maximum_size: int, multiple: int = 1) -> list[slice]:
    """Return slices of near-equal size that end on a `multiple`, or FULL_SLICE if one suffices."""
    length //= multiple
    count = -(-length // max(maximum_size // multiple, 1))
    if count <= 1:
        return [FULL_SLICE]
    edges = [length * i // count * multiple for i in range(count + 1)]
    return [slice(*pair) for pair in pairwise(edges)]


def split_series(data: Data, maximum_series: int, joint: bool) -> Iterator[tuple[slice, slice]]:
    """Yield (panels, targets). The targets of a `joint` model stay together."""
    panel_count, target_count, _ = data.shape
    panels = split_range(panel_count, maximum_series // max(target_count, 1))
    return product(panels, [FULL_SLICE] if joint else split_range(target_count, maximum_series))


def select_windows(data: Data, bounds: Bounds, windows: slice) -> tuple[Data, Bounds]:
    """Return the sorted rows that some windows span, and their bounds within those rows."""
    start, end, size = bounds.start[windows], bounds.end[windows], data.member_count
    last = max(int(end.max(initial=0)), size)  # never an empty range, which Dask would drop
    first = min(int(start.min(initial=last)), last - size)
    span, order = slice(first, last), None
    rows = span if bounds.order is None else bounds.order[span]
    if size > 1 and isinstance(rows, np.ndarray):  # selection keeps the members of a time in order
        order = np.arange(len(rows), dtype=np.int32) // size * size + rows % size
    too_few_times = bounds.has_too_few_times
    return data.select_rows(rows), Bounds(
        start - first,
        end - first,
        order,
        decay_times=None if bounds.decay_times is None else bounds.decay_times[span],
        halflife=bounds.halflife,
        time_indices=None if bounds.time_indices is None else bounds.time_indices[span],
        cluster_codes=None if bounds.cluster_codes is None else bounds.cluster_codes[:, span],
        has_too_few_times=None if too_few_times is None else too_few_times[windows],
    )


def select_batch(data: Data, bounds: Bounds, batch: Batch) -> tuple[Data, Bounds]:
    """Return a batch as a workload. A range of windows gives its results in sorted order."""
    data = data.select_series(batch.panels, batch.targets)
    return (data, bounds) if batch.span == FULL_SLICE else select_windows(data, bounds, batch.span)


def get_output_indices(bounds: Bounds, windows: slice) -> slice | IndexArray:
    """Return the indices in the full result of the results of `select_batch`."""
    if windows == FULL_SLICE or bounds.output_indices is None:
        return windows
    return bounds.output_indices[windows]


def run_batches(
    evaluate: BatchFunction,
    batches: Sequence[Batch],
    shape: tuple[int, int, int],
    thread_count: int = 1,
) -> Sequence[FloatArray]:
    """Assemble arrays that end in `shape`: the panels, the targets and one more axis.

    With one thread, the batches run in turn, and the engine uses the threads within each.
    """
    first_arrays, first_indices = evaluate(first := batches[0])
    if len(batches) == 1:
        return first_arrays
    results = []
    for values in first_arrays:
        target_count = values.shape[-2] if first.targets == FULL_SLICE else shape[1]
        result_shape = *values.shape[:-3], shape[0], target_count, shape[2]
        check_memory(values.itemsize * math.prod(result_shape), "The result")
        results.append(np.empty(result_shape, values.dtype))

    def write_batch(batch: Batch, evaluated: _Evaluated | None = None) -> None:
        arrays, indices = evaluated or evaluate(batch)
        for result, values in zip(results, arrays, strict=True):
            result[..., batch.panels, batch.targets, indices] = values

    write_batch(first, (first_arrays, first_indices))
    del first_arrays, values
    if thread_count > 1:
        run_tasks(write_batch, batches[1:], "series", maximum_threads=thread_count)
    else:
        for batch in batches[1:]:
            write_batch(batch)
    return results
