"""Cut each window into consecutive blocks of equal weight, or of equal valid row count."""

import math
from typing import Annotated

import numpy as np

from ..compiler.jit import entry_point, kernel
from ..data import Data, find_sorted_valid_rows
from ..spec import WRITABLE, BoolArray, Bounds, FloatArray, IndexArray, SolverOptions

# A window's edges are followed by its effective number of times if they repeat, or by one of these.
DISTINCT_TIMES, CROSS_SECTION = 0, -1

# A row belongs to the block that holds the midpoint of its weight. A midpoint this close to an
# edge, relative to the window's weight, belongs to the later block.
_TIE_TOLERANCE = 1e-9
# Cumulative weights are rebuilt before their decay factors overflow, and end where they underflow.
_MAXIMUM_HALFLIVES_AFTER, _MAXIMUM_HALFLIVES_BEFORE = 100.0, 1100.0


def compute_block_edges(
    data: Data, bounds: Bounds, options: SolverOptions, count: int, purge: int, weighted: bool
) -> IndexArray:
    """Return sorted rows as (edge, panel, target, window).

    The first `count` + 1 are the blocks' edges. With a `purge`, each block's lower edge and then
    each block's upper edge follow, moved outward by that many valid rows or repeated times. The
    last entry describes the window's times. Edges lie between times, unless there is only one.
    """
    valid = find_sorted_valid_rows(data, bounds.order, options)
    edge_count = 3 * count + 2 if purge else count + 2
    edges = np.empty((*valid.shape[:2], len(bounds.start), edge_count), np.int32)
    weights = np.empty((len(valid), 0))
    if weighted and (given := data.read_weights()) is not None:
        weights = given if bounds.order is None else given.take(bounds.order, axis=1)
    ages = np.empty(0) if bounds.decay_times is None else bounds.decay_times / bounds.halflife
    time_indices = time_offsets = np.empty(0, np.int32)
    if bounds.time_indices is not None and valid.shape[2]:
        time_indices = bounds.time_indices - bounds.time_indices[0]
        time_offsets = np.flatnonzero(np.diff(time_indices, prepend=-1, append=-1)).astype(np.int32)
    cumulative = np.empty(valid.shape[2] + 1)
    _cut_windows(
        valid,
        weights,
        ages,
        time_indices,
        time_offsets,
        bounds.start,
        bounds.end,
        count,
        purge,
        cumulative,
        edges,
    )
    return np.broadcast_to(edges, (*data.shape[:2], *edges.shape[2:])).transpose(3, 0, 1, 2)


@entry_point
def _cut_windows(
    valid: Annotated[BoolArray, 3],
    weights: Annotated[FloatArray, 2],
    halflives: Annotated[FloatArray, 1],
    time_indices: Annotated[IndexArray, 1],
    time_offsets: Annotated[IndexArray, 1],
    starts: Annotated[IndexArray, 1],
    ends: Annotated[IndexArray, 1],
    count: int,
    purge: int,
    cumulative: Annotated[FloatArray, 1, WRITABLE],
    out: Annotated[IndexArray, 4, WRITABLE],
) -> None:
    """Write the edges of `compute_block_edges` to `out`, as (panel, target, window, edge).

    `cumulative` holds the weight between a pivot row and each row, negative before the pivot. The
    pivot lies in every window that uses it, so no edge depends on a weight outside its window.
    """
    equal_counts = not (weights.size or halflives.size)
    for panel in range(valid.shape[0]):
        for target in range(valid.shape[1]):
            flags, row_weights = valid[panel, target], weights[panel]
            pivot, first, cursor, origin = -1, 0, 0, 0.0
            for window in range(len(starts)):
                start, end, edges = starts[window], ends[window], out[panel, target, window]
                last = cursor - 1
                for row in range(max(start, cursor), end):
                    last = row if flags[row] else last
                needs_new_pivot = start >= pivot or start < starts[max(window - 1, 0)]
                if last >= cursor and not needs_new_pivot:
                    needs_new_pivot = cumulative[cursor] == cumulative[first]
                    if halflives.size:
                        needs_new_pivot |= halflives[last] - origin > _MAXIMUM_HALFLIVES_AFTER
                if needs_new_pivot:
                    pivot = first = cursor = max(last + 1, start)
                    origin = halflives[pivot - 1] if halflives.size and pivot > start else 0.0
                    cumulative[pivot] = 0.0
                    while first > start and not (
                        halflives.size and origin - halflives[first - 1] > _MAXIMUM_HALFLIVES_BEFORE
                    ):
                        first -= 1
                        weight = _get_weight(flags, row_weights, halflives, origin, first)
                        cumulative[first] = cumulative[first + 1] - weight
                while cursor < end:
                    weight = _get_weight(flags, row_weights, halflives, origin, cursor)
                    cumulative[cursor + 1] = cumulative[cursor] + weight
                    cursor += 1
                first = max(first, start)
                previous = out[panel, target, max(window - 1, 0)]
                total = cumulative[end] - cumulative[first]
                edges[0], edges[count], edges[-1] = start, end, DISTINCT_TIMES
                if time_indices.size and end > start:
                    edges[-1] = _count_times(
                        cumulative, time_indices, time_offsets, first, end, equal_counts
                    )
                has_repeats = edges[-1] > 0
                for g in range(1, count):
                    if equal_counts and total >= count and not has_repeats:
                        # Each of the first `total % count` blocks gets one extra row.
                        target_weight = total // count * g + min(total % count, g)
                    else:
                        target_weight = total * (g / count - _TIE_TOLERANCE)
                    # A row's midpoint is half the sum of the cumulative weights around it.
                    threshold = 2.0 * (target_weight + cumulative[first])
                    lowest = max(first, edges[g - 1])
                    edge = min(max(previous[g] if window else lowest, lowest), end)
                    while edge > lowest and cumulative[edge - 1] + cumulative[edge] >= threshold:
                        edge -= 1
                    while edge < end and cumulative[edge] + cumulative[edge + 1] < threshold:
                        edge += 1
                    if has_repeats and edge < end:
                        lower = max(time_offsets[time_indices[edge]], first)
                        upper = min(time_offsets[time_indices[edge] + 1], end)
                        edge = upper if cumulative[lower] + cumulative[upper] < threshold else lower
                    edges[g] = max(edge, edges[g - 1])
                if not purge:
                    continue
                for g in range(count):
                    lower, upper = edges[g], edges[g + 1]
                    if has_repeats and lower < end:
                        lower = max(time_offsets[max(time_indices[lower] - purge, 0)], start)
                        last_time = min(
                            time_indices[max(upper - 1, 0)] + 1 + purge, len(time_offsets) - 1
                        )
                        upper = min(time_offsets[last_time], end)
                    elif edges[-1] == DISTINCT_TIMES:
                        lower = _skip_valid_rows(flags, lower, start, -1, purge)
                        upper = _skip_valid_rows(flags, upper, end, 1, purge)
                    edges[count + 1 + g], edges[2 * count + 1 + g] = lower, upper


@kernel
def _count_times(
    cumulative: FloatArray,
    time_indices: IndexArray,
    time_offsets: IndexArray,
    start: int,
    end: int,
    equal_counts: bool,
) -> int:
    """Return the number of times with valid rows, or (ΣW)² / ΣW² of the times' weights."""
    first_time, last_time = time_indices[min(start, end - 1)], time_indices[end - 1]
    if last_time - first_time + 1 >= end - start:
        return DISTINCT_TIMES
    count, squares, total = 0, 0.0, cumulative[end] - cumulative[start]
    for time in range(first_time, last_time + 1):
        fraction = (
            cumulative[min(time_offsets[time + 1], end)]
            - cumulative[max(time_offsets[time], start)]
        ) / total
        count += fraction > 0.0
        squares += fraction * fraction
    if count <= 1:
        return CROSS_SECTION
    return count if equal_counts else max(int(1.0 / squares + 1e-9), 1)


@kernel
def _get_weight(
    valid: BoolArray, weights: FloatArray, halflives: FloatArray, origin: float, row: int
) -> float:
    if not valid[row]:
        return 0.0
    weight = weights[row] if weights.size else 1.0
    return weight * math.exp2(halflives[row] - origin) if halflives.size else weight


@kernel
def _skip_valid_rows(valid: BoolArray, edge: int, limit: int, direction: int, count: int) -> int:
    while count > 0 and edge != limit:
        count -= valid[edge + min(direction, 0)]
        edge += direction
    return edge
