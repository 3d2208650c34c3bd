"""Single passes over sorted rows that have no efficient NumPy form."""

from typing import Annotated

import numpy as np

from .compiler.jit import entry_point
from .spec import WRITABLE, BoolArray, IndexArray, OffsetArray
from .writer import FIRST_WINDOW, STEP_COUNT

# A run starts with the same two entries as a job. Then come the rows in its first window, and those
# that all of its windows share.
FIRST_LENGTH, SHARED_LENGTH, RUN_SIZE = range(2, 5)


@entry_point
def sort_rows_by_group(
    codes: Annotated[OffsetArray, 1],
    next_offsets: Annotated[OffsetArray, 1, WRITABLE],
    rows: Annotated[IndexArray, 1],
    out: Annotated[IndexArray, 1, WRITABLE],
) -> None:
    """Write `rows` by group, with a stable counting sort. Code -1 is the last group."""
    for row in rows:
        out[next_offsets[codes[row]]] = row
        next_offsets[codes[row]] += 1


@entry_point
def find_first_rows(
    ticks: Annotated[OffsetArray, 1],
    lower_bounds: Annotated[OffsetArray, 1],
    group_offsets: Annotated[OffsetArray, 1],
    out: Annotated[IndexArray, 1, WRITABLE],
) -> None:
    """Write the first row of each row's group whose tick is at least that row's lower bound."""
    for group in range(len(group_offsets) - 1):
        first = group_offsets[group]
        for row in range(first, group_offsets[group + 1]):
            while first < row and ticks[first] < lower_bounds[row]:
                first += 1
            while first > group_offsets[group] and ticks[first - 1] >= lower_bounds[row]:
                first -= 1  # a lower bound steps back when several days map to one month end
            out[row] = first


@entry_point
def find_runs(
    start: Annotated[IndexArray, 1],
    end: Annotated[IndexArray, 1],
    depth: int,
    maximum_steps: int,
    maximum_rows: int,
    out: Annotated[IndexArray, 2, WRITABLE],
) -> int:
    """Split the windows into runs that each span one pivot row. Write those that fit in `out`.

    Return their count. A run has up to `depth` windows, or `maximum_steps` if its start is
    constant, and adds at most `maximum_rows` rows to its first window. Bisection finds its end. If
    the starts step back, it may find a run that is slower to fit, but still valid.
    """
    count = first = 0
    while first < len(start):
        last, limit = first, min(first + maximum_steps, len(start))
        while limit - last > 1:
            i = (last + limit) >> 1
            moved = start[i] != start[first]
            is_beyond = moved and (i - first >= depth or start[i] >= end[first])
            if is_beyond or end[i] - end[first] > maximum_rows:
                limit = i
            else:
                last = i
        if count < len(out):
            out[count, FIRST_WINDOW], out[count, STEP_COUNT] = first, limit - first
            out[count, FIRST_LENGTH] = end[first] - start[first]
            out[count, SHARED_LENGTH] = end[first] - start[last]
        count, first = count + 1, limit
    return count


@entry_point
def count_incomplete_windows(
    valid: Annotated[BoolArray, 2],
    group_offsets: Annotated[OffsetArray, 1],
    window_offsets: Annotated[OffsetArray, 1],
    start: Annotated[IndexArray, 1],
    end: Annotated[IndexArray, 1],
    min_rows: int,
    totals: Annotated[IndexArray, 1, WRITABLE],
    out: Annotated[OffsetArray, 2, WRITABLE],
) -> None:
    """Write three numbers for each series.

    They are its windows of at least `min_rows` rows between its first and last valid rows, how many
    of those have fewer valid rows, and the first invalid row in such a window.
    """
    for series in range(len(valid)):
        window_count = incomplete_count = invalid_row = 0
        for group in range(len(group_offsets) - 1):
            first, stop = group_offsets[group], group_offsets[group + 1]
            while first < stop and not valid[series, first]:
                first += 1
            while first < stop and not valid[series, stop - 1]:
                stop -= 1
            totals[first] = total = 0
            for row in range(first, stop):
                total += valid[series, np.uint64(row)]
                totals[np.uint64(row + 1)] = total
            for i in range(window_offsets[group], window_offsets[group + 1]):
                low, high = start[np.uint64(i)], end[np.uint64(i)]
                if low < first or high > stop or high - low < min_rows:
                    continue
                window_count += 1
                if total < stop - first and totals[high] - totals[low] < min_rows:
                    if incomplete_count == 0:
                        invalid_row = low
                        while valid[series, invalid_row]:
                            invalid_row += 1
                    incomplete_count += 1
        out[series, 0], out[series, 1], out[series, 2] = window_count, incomplete_count, invalid_row


@entry_point
def count_dropped_columns(
    is_finite: Annotated[BoolArray, 2],
    valid: Annotated[BoolArray, 1],
    start: Annotated[IndexArray, 1],
    end: Annotated[IndexArray, 1],
    last_gaps: Annotated[IndexArray, 1, WRITABLE],
    out: Annotated[IndexArray, 2, WRITABLE],
) -> None:
    """Write two counts for each window: the columns of its last valid row, and those it drops.

    `is_finite` is (row, column). `last_gaps` holds the last valid row that lacks each column.
    """
    cursor, last_row = 0, -1
    for j in range(len(last_gaps)):
        last_gaps[j] = -1
    for window in range(len(start)):
        while cursor < end[window]:
            if valid[cursor]:
                last_row = cursor
                for j in range(len(last_gaps)):
                    last_gaps[j] = last_gaps[j] if is_finite[cursor, j] else cursor
            cursor += 1
        present_count = dropped_count = 0
        for gap in last_gaps:
            present_count += gap < last_row
            dropped_count += start[window] <= gap < last_row
        out[window, 0], out[window, 1] = present_count, dropped_count
