"""Report a regressor that has no values, or none at the end, as after a stale download."""

import math

import numpy as np

from ..estimation.problem import Problem
from ..validation import emit_warning, format_labels
from ..windows.schedule import Schedule
from ..windows.times import format_time


def check_regressors(problem: Problem, has_targets: bool, drops_columns: bool) -> None:
    """Lazy regressors are not checked, and lazy targets are taken to have values.

    If a method `drops_columns`, only the end of every regressor is reported.
    """
    data, schedule, stale, end = problem.data, problem.schedule, {}, 0
    if not all(shape := data.shape):
        return
    last_row = _find_last_solved_row(schedule, shape[2])
    last_time = (last_row or 0) // data.member_count
    for (values, _), indicator_count in data.iterate_x():
        first, end = end, end + (indicator_count or values.shape[1])
        if not isinstance(values, np.ndarray):
            continue
        sample = values[0, :, last_time % values.shape[2], 0].tolist()
        missing = [j for j, value in enumerate(sample) if not math.isfinite(value)]
        if drops_columns and len(missing) < len(sample):
            return
        for j in missing:
            label = problem.regressors[first + j]
            has_value = np.isfinite(values[:, j]).any(axis=(0, 2))  # by time
            if not drops_columns and not has_value.any():
                raise ValueError(
                    f"The regressor {label!r} has no finite value, so no row is valid. Drop it, or "
                    "name the regressors in x."
                )
            stale[label] = np.broadcast_to(has_value, data.time_count)
    if stale and has_targets and last_row is not None and schedule.window is not None:
        _report_stale_regressors(problem, last_row, stale, drops_columns)


def _find_last_solved_row(schedule: Schedule, row_count: int) -> int | None:
    """Return an input row at the latest time that has a window, or the last if it has no time."""
    row_order, rows = schedule.row_order, schedule.input_rows
    if not len(schedule.bounds.end):
        return None
    if row_order.times is None or (rows is None and row_order.order is None):
        return row_count - 1 if rows is None else int(rows[-1])
    ticks = row_order.times.ticks
    return int(ticks.argmax() if rows is None else rows[ticks[rows].argmax()])


def _report_stale_regressors(
    problem: Problem, last_row: int, has_values: dict[object, np.ndarray], drops_columns: bool
) -> None:
    row_order, size = problem.schedule.row_order, problem.data.member_count
    if row_order.times is None and row_order.groups is not None:
        return
    ticks = np.arange(len(row_order)) if row_order.times is None else row_order.times.ticks
    last_tick, ticks = ticks[last_row], ticks[::size]
    ends = {}  # the time of each regressor's last value
    for label, has_value in has_values.items():
        if len(times := np.flatnonzero(has_value & (ticks <= last_tick))):
            ends[label] = times[ticks[times].argmax()]
    first_end = min(ticks[list(ends.values())], default=last_tick)
    later, y = np.flatnonzero((ticks > first_end) & (ticks <= last_tick)), problem.data.y.values
    if isinstance(y, np.ndarray):  # after a holiday, or as forward returns, targets end early too
        later = later[np.isfinite(y[:, :, later % y.shape[2]]).any(axis=(0, 1, 3))]
    if not len(later):
        return
    last = later[ticks[later].argmax()]
    stale = [label for label, end in ends.items() if ticks[end] < ticks[last]]
    if len(stale) < len(has_values) and drops_columns:
        return
    labels = (row_order.times.labels if row_order.times else row_order.index)[::size]
    emit_warning(
        f"The targets have values until {format_time(labels[last])}, but "
        f"{format_labels(stale, 3)} in x does not: the last value of {stale[0]!r} is on "
        f"{format_time(labels[ends[stale[0]]])}. Later windows have no newer rows. Update x, or "
        "drop the rows after that."
    )
