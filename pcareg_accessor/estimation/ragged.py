"""The rules of ``missing="drop_columns"`` that look beyond one window's rows."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine.data import Columns, Data, convert_to_slice, find_sorted_valid_rows, take_along
from ..engine.spec import BoolArray, Bounds, FloatArray, IndexArray, OffsetArray, SolverOptions
from ..validation import format_labels
from ..windows.row_order import RowOrder, invert_permutation
from ..windows.schedule import Schedule
from ..windows.times import format_time
from .problem import Problem
lazy from ..engine import scans

# A row is sparse if it has under half as many regressors as the fullest of this many before it.
REFERENCE_ROW_COUNT = 5
# The warning is for over this fraction of the windows, each leaving out over that of its columns.
_WINDOW_FRACTION, _COLUMN_FRACTION = 0.05, 0.25
_SAMPLED_SERIES = 4  # along each of the panels and the targets


def apply_column_rules(problem: Problem, joint: bool) -> Problem:
    """Exclude the sparse rows, and check the columns. Each task checks its own lazy ones."""
    problem, window = _exclude_sparse_rows(problem), problem.schedule.window
    if window is not None and not problem.is_lazy:
        options = SolverOptions(
            np.empty(0), joint=joint, expires=window.expires, drops_columns=True
        )
        check_columns_can_enter(problem.regressors, problem.data, problem.schedule.bounds, options)
    return problem


def _exclude_sparse_rows(problem: Problem) -> Problem:
    """Give each sparse row, such as a holiday with a few stray quotes, a missing weight.

    The flags then stay with their rows in any subset, and predictions still read the rows' values.
    """
    data, schedule = problem.data, problem.schedule
    if data.member_count > 1 or not all(data.shape):
        return problem
    counts = data.flatten_rows(reduce(np.add, (part.evaluate(_count_values) for part in data.x)))
    if isinstance(counts, np.ndarray) and 2 * counts.min() >= counts.max():
        return problem
    row_order = schedule.time_order
    if row_order.times is None and schedule.window is None:
        return problem
    is_sparse = _find_sparse_rows(counts, row_order)[..., np.newaxis]
    if isinstance(is_sparse, np.ndarray) and not is_sparse.any():
        return problem
    values = np.where(is_sparse, np.nan, 1.0 if data.weights is None else data.weights.gather())
    weights = Columns(values, np.arange(data.shape[0], dtype=np.int32) % len(values))
    masked = data._replace(weights=weights, weights_are_mask=data.weights is None)
    return replace(problem, data=masked)


def _count_values(values: FloatArray) -> OffsetArray:
    return np.sum(np.isfinite(values), axis=1, keepdims=True)


def _find_sparse_rows(counts: OffsetArray, row_order: RowOrder) -> BoolArray:
    """Rows that share a time have no order, so they are neither sparse nor compared with."""
    positions, order = np.arange(len(row_order), dtype=np.int32), row_order.order
    if order is not None:
        counts = take_along(counts, convert_to_slice(order), -1)
    has_own_time = row_order.time_ends - row_order.time_starts == 1
    padding = np.zeros((*counts.shape[:-1], REFERENCE_ROW_COUNT), counts.dtype)
    padded = np.concatenate([padding, (counts * has_own_time)[..., :-1]], axis=-1)
    earlier = sliding_window_view(padded, REFERENCE_ROW_COUNT, axis=-1)
    lags = np.arange(REFERENCE_ROW_COUNT, 0, -1)
    is_in_group = lags <= (positions - row_order.group_starts)[:, np.newaxis]
    is_sparse: BoolArray = (2 * counts < (earlier * is_in_group).max(axis=-1)) & has_own_time
    if order is None:
        return is_sparse
    return take_along(is_sparse, convert_to_slice(invert_permutation(positions, order)), -1)


def _read_presence(data: Data, panel: int, order: IndexArray | None) -> BoolArray:
    """Return (sorted row, regressor) flags of one panel's finite values."""
    flags = np.isfinite(data.select_series([panel], [0]).read_regressors()[:, 0, 0].T)
    return np.ascontiguousarray(flags) if order is None else flags.take(order, axis=0)


def has_gaps(data: Data) -> bool:
    """Return whether some regressor lacks a value. The data must be in memory."""
    return all(data.shape) and not all(np.isfinite(part.values).all() for part in data.x)


def check_columns_can_enter(
    regressors: Sequence[Hashable], data: Data, bounds: Bounds, options: SolverOptions
) -> None:
    """Under ``ewm``, refuse a regressor that has a value on a valid row after one that lacks it."""
    if not (options.drops_columns and options.expires and len(bounds.end) and has_gaps(data)):
        return
    valid = find_sorted_valid_rows(data, bounds.order, options)
    # Each window starts at its group's first row, and the next one that ends after a row holds it.
    rows = np.arange(bounds.end[-1])
    group_starts = bounds.start[bounds.end.searchsorted(rows, "right")]
    for panel, by_target in enumerate(valid[..., : len(rows)] & (group_starts <= rows)):
        bits = np.packbits(_read_presence(data, panel, bounds.order), axis=1)
        for used in map(np.flatnonzero, by_target):
            is_same_group = used[:-1] >= group_starts[used[1:]]
            entering = np.bitwise_or.reduce((bits[used[1:]] & ~bits[used[:-1]])[is_same_group])
            if entering.any():
                labels = (regressors[j] for j in np.flatnonzero(np.unpackbits(entering)).tolist())
                raise ValueError(
                    f'With missing="drop_columns", ewm would never use {format_labels(labels, 4)} '
                    "after a missing value, because its windows keep every earlier row. Use "
                    "rolling(n, halflife=..., min_periods=n // 2), with n about five half-lives, "
                    "so that a column enters once it has n rows."
                )


def describe_dropped_columns(problem: Problem, options: SolverOptions) -> str | None:
    """Report windows that leave out many regressors which they end with, in a few series."""
    data, bounds, row_order = problem.data, problem.schedule.bounds, problem.schedule.row_order
    if not (options.drops_columns and has_gaps(data)):
        return None
    steps = [slice(None, None, math.ceil(size / _SAMPLED_SERIES)) for size in data.shape[:2]]
    data = data.select_series(steps[0], slice(None) if options.joint else steps[1])
    valid = find_sorted_valid_rows(data, bounds.order, options)
    counts = np.empty((len(bounds.end), 2), np.int32)
    last_gaps = np.empty(len(problem.regressors), np.int32)
    ticks = np.arange(len(row_order)) if row_order.times is None else row_order.times.ticks
    window_count, affected_count, examples = 0, 0, []
    for panel, target in product(*map(range, valid.shape[:2])):
        flags, presence = valid[panel, target], _read_presence(data, panel, bounds.order)
        scans.count_dropped_columns(presence, flags, bounds.start, bounds.end, last_gaps, counts)
        totals = np.append(0, flags.cumsum())
        is_solved = totals[bounds.end] - totals[bounds.start] >= options.min_rows
        affected = np.flatnonzero(is_solved & (counts[:, 1] > _COLUMN_FRACTION * counts[:, 0]))
        window_count += int(is_solved.sum())
        affected_count += len(affected)
        if len(affected):
            ends = ticks[row_order.get_input_rows(bounds.end[affected] - 1)]
            examples.append((ends.min(), panel, target, affected[ends.argmin()]))
    if affected_count <= _WINDOW_FRACTION * window_count:
        return None
    _, panel, target, window = min(examples)
    rows = np.arange(bounds.start[window], bounds.end[window], dtype=np.int32)
    rows = rows[valid[panel, target, rows]]
    presence = _read_presence(data, panel, bounds.order)[rows]
    gap_counts = (presence[-1] & ~presence).sum(axis=1)
    causes = row_order.get_input_rows(rows[2 * gap_counts >= gap_counts.max()])
    return (
        f"{affected_count / window_count:.0%} of the windows leave out over a quarter of the "
        f"regressors that their last row has. {_describe_gaps(problem.schedule, rows[-1:], causes)}"
    )


def _describe_gaps(schedule: Schedule, last_sorted_row: IndexArray, causes: IndexArray) -> str:
    row_order, groups = schedule.row_order, schedule.row_order.groups
    last_row, labels = row_order.get_input_rows(last_sorted_row), row_order.labels[causes].unique()
    subject = "The first"
    if groups is not None:
        subject += f" is in the group {format_labels(groups.keys[groups.codes[last_row]])}, and"
    listed = ", ".join(map(format_time, labels[:3]))
    more = f" and {len(labels) - 3:,} more" * (len(labels) > 3)
    return (
        f"{subject} ends on the row {format_time(row_order.labels[last_row[0]])}. Most of its gaps "
        f"are on {listed}{more}. Drop or fill those rows"
        f"{', or use a shorter rolling window' * (not schedule.is_full_sample)}."
    )
