"""The warnings about a call's results. Each cause is reported at most once."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..engine.batches import FULL_SLICE
from ..engine.data import find_shared_valid_rows, find_valid_rows
from ..engine.spec import (
    LAST_SOLVED,
    NOT_UNIQUE,
    OK,
    RANK_DEFICIENT,
    SINGULAR,
    STALE,
    STATUSES,
    TOO_FEW_ROWS,
    WEAK,
    BoolArray,
    FloatArray,
    SolverOptions,
)
from ..estimators import OLS, Estimator, ShrinkageEstimator
from ..validation import emit_warning, format_labels
from ..windows.times import format_time
from . import programs
from .problem import Problem
from .ragged import describe_dropped_columns, has_gaps
lazy from ..engine import driver, scans

WEAK_FRACTION = FAILED_FRACTION = 0.05
INCOMPLETE_FRACTION = 0.10
_SAMPLE_SIZE = 1 << 21  # values


class FirstPass(NamedTuple):
    problem: Problem
    estimator: Estimator
    options: SolverOptions
    status_counts: list[int] | None  # None if the result is lazy
    params: FloatArray | None = None  # None unless they are at hand


def emit_diagnostics(passes: Sequence[FirstPass]) -> None:
    """Warn about the methods of one problem."""
    counted = [(each, each.status_counts) for each in passes if each.status_counts]
    if not counted or not passes[0].problem.validate or not any(counted[0][1]):
        return
    failed = missing = weak = dropped = None
    for pair in counted:
        failed = failed or describe_failed_fits(*pair) or describe_unidentified_fits(*pair)
        missing = missing or describe_missing_columns(*pair)
        weak = weak or describe_weak_fits(*pair)
        dropped = dropped or describe_dropped_columns(pair[0].problem, pair[0].options)
    if (incomplete := describe_missing_rows(*counted[0])) or failed or missing:
        emit_warning(" ".join(filter(None, [failed, incomplete, missing])))
    for message in filter(None, [weak, dropped]):
        emit_warning(message)


def describe_failed_fits(solved: FirstPass, status_counts: list[int]) -> str | None:
    """A stale window lacks recent rows, as after a delisting, so it counts only if all fail."""
    solved_count = sum(status_counts[: LAST_SOLVED + 1])
    failed_count = status_counts[SINGULAR] + status_counts[NOT_UNIQUE]
    if solved_count and failed_count <= FAILED_FRACTION * (solved_count + failed_count):
        return None
    estimator, options = solved.estimator, solved.options
    cause = max(SINGULAR, NOT_UNIQUE, key=status_counts.__getitem__)
    if not solved_count and status_counts[STALE] > status_counts[cause]:
        cause, advice = STALE, "the newest valid row is over a half-life old. Lengthen halflife."
    elif status_counts[cause]:
        advice = f"{estimator.describe_failure(STATUSES[cause])} {_name_regressors(solved, cause)}"
    else:
        cause = TOO_FEW_ROWS
        remedy = "Lower min_periods, or check the data for missing values."
        if (flags := solved.problem.schedule.bounds.has_too_few_times) is not None and flags.all():
            remedy = "No window has its full count of times. Shorten it, or set min_periods."
        if options.min_rows <= options.min_refit_rows:
            has_window = solved.problem.schedule.window is not None
            first = "Lengthen the window" if has_window else "Check for missing values"
            remedy = f"{first}, or {estimator.describe_failure(STATUSES[cause])}."
        extra = ", and more rows than categories" * bool(solved.problem.data.indicator_counts)
        advice = f"a fit needs {options.min_rows} valid rows{extra}. {remedy}"
    subject = "No window has a solution"
    if solved_count:
        fraction = failed_count / (solved_count + failed_count)
        subject = f"{fraction:.0%} of the windows that have enough rows have no solution"
    return f"{subject} for {estimator!r} ({STATUSES[cause]}): {advice}"


def describe_unidentified_fits(solved: FirstPass, status_counts: list[int]) -> str | None:
    """Report rank-deficient windows that identify no slope at all."""
    solved_count, regressors = sum(status_counts[: LAST_SOLVED + 1]), solved.problem.regressors
    if solved.params is None or status_counts[RANK_DEFICIENT] <= FAILED_FRACTION * solved_count:
        return None
    has_slope = np.zeros(solved.params.shape[1:], bool)
    for slopes in solved.params[-len(regressors) :]:
        has_slope |= ~np.isnan(slopes)
        if (count := solved_count - np.count_nonzero(has_slope)) <= FAILED_FRACTION * solved_count:
            return None
    return (
        f"{count / solved_count:.0%} of the windows that have enough rows identify no slope for "
        f"{solved.estimator!r} (rank_deficient): each regressor is constant, or a linear "
        f"combination of the others. Check x. {_name_regressors(solved, RANK_DEFICIENT)}"
    )


def _name_regressors(solved: FirstPass, cause: int) -> str:
    """Name the regressors that OLS does not identify in a sample of the windows, or else all."""
    problem, options, names = solved.problem, solved.options, list[Hashable]()
    if cause != NOT_UNIQUE and not isinstance(solved.estimator, ShrinkageEstimator):
        bounds, shape = programs.get_bounds(problem, options), problem.data.shape
        windows, *series = (
            slice(None, None, math.ceil(size / maximum_count))
            for size, maximum_count in ((len(bounds.end), 256), (shape[0], 256), (shape[1], 4))
        )
        bounds = bounds._replace(
            start=bounds.start[windows],
            end=bounds.end[windows],
            output_indices=None,
            has_too_few_times=None,
        )
        ols = programs.create_model(problem, OLS(intercept=options.intercept))
        program = programs.build_program(ols, ("is_excluded",))
        flags = driver.run_engine(problem.data.select_series(*series), bounds, program).values
        if problem.labels.is_paired:
            pairs = problem.labels.series[series[0]][flags.any(axis=(0, 2, 3))]
            names = list(dict.fromkeys(pair[1] for pair in pairs))
        else:
            counts = flags[options.intercept :].sum(axis=(1, 2, 3))
            names = [problem.regressors[j] for j in np.flatnonzero(counts)]
    if not names and problem.labels.is_paired:
        return "fit.status shows the pairs."
    return f"This concerns {format_labels(names or problem.regressors)}."


def describe_weak_fits(solved: FirstPass, status_counts: list[int]) -> str | None:
    solved_count = status_counts[OK] + status_counts[WEAK]
    if status_counts[WEAK] <= WEAK_FRACTION * solved_count:
        return None
    advice = (
        'Keep the pairs whose fit.status is "ok".'
        if solved.problem.labels.is_paired
        else "If the target is noisier than the regressors, set error_ratio; if the regressors are "
        "collinear, use PCR."
    )
    return (
        f"{status_counts[WEAK] / solved_count:.0%} of the TLS fits are weak: they are poorly "
        f"identified, so their coefficients can be far too large. {advice}"
    )


def describe_missing_columns(solved: FirstPass, status_counts: list[int]) -> str | None:
    """Report regressors whose gaps cost many windows that ``missing="drop_columns"`` would fit."""
    estimator, problem, options = solved.estimator, solved.problem, solved.options
    if (
        status_counts[TOO_FEW_ROWS] <= INCOMPLETE_FRACTION * sum(status_counts)
        or not isinstance(estimator, ShrinkageEstimator)
        or options.drops_columns
        or problem.labels.is_paired
        or not has_gaps(problem.data)
    ):
        return None
    bounds, row_order = problem.schedule.bounds, problem.schedule.row_order
    valid = find_valid_rows(problem.data, options._replace(drops_columns=True))

    def count_windows(by_target: BoolArray) -> int:
        count, totals = 0, np.zeros(len(row_order) + 1, np.int32)
        for flags in by_target.reshape(-1, len(row_order)):
            np.cumsum(row_order.sort(flags), out=totals[1:])
            count += int((totals[bounds.end] - totals[bounds.start] >= options.min_rows).sum())
        return count

    possible_count = count_windows(valid)
    is_complete = find_shared_valid_rows(problem.data, options)
    lost_count = possible_count - count_windows(valid & is_complete)
    if lost_count <= INCOMPLETE_FRACTION * possible_count:
        return None
    is_used = valid.any(axis=1, keepdims=True)
    counts = np.array([(np.isnan(x) & is_used).sum() for x in problem.data.iterate_regressors()])
    columns = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return (
        f"Missing values in {format_labels((problem.regressors[j] for j in columns), 4)} leave "
        f"{lost_count / possible_count:.0%} of the windows with fewer than {options.min_rows} "
        'valid rows. Pass missing="drop_columns" to fit each window on the columns that it has in '
        "full, or drop those columns."
    )


def describe_missing_rows(solved: FirstPass, status_counts: list[int]) -> str | None:
    """Report a few missing values that, with the default `min_periods`, cost many windows."""
    problem, min_rows = solved.problem, solved.options.min_rows
    schedule, data = problem.schedule, problem.data
    bounds, row_order = schedule.bounds, schedule.row_order
    panel_count, target_count, _ = data.shape
    if schedule.window is None or schedule.window.min_periods is not None or schedule.window.pool:
        return None
    failed_count, series_count = status_counts[TOO_FEW_ROWS], panel_count * target_count
    accepted_count = INCOMPLETE_FRACTION * (sum(status_counts) - failed_count)
    # Windows that are too short to begin with are expected. Without groups, those end early.
    if failed_count - series_count * bisect_left(bounds.end.data, min_rows) <= accepted_count:
        return None
    short_count = np.count_nonzero(bounds.end - bounds.start < min_rows)
    if failed_count - series_count * short_count <= accepted_count:
        return None
    series_labels = problem.labels.series
    if problem.labels.is_paired:  # an even sample, since the flags of all pairs may not fit
        sample = slice(None, None, 1 + panel_count * len(row_order) // _SAMPLE_SIZE)
        data, series_labels = data.select_series(sample, FULL_SLICE), series_labels[sample]
    valid = row_order.sort(find_valid_rows(data, solved.options)).reshape(-1, len(row_order))
    counts, totals = np.empty((len(valid), 3), np.int64), np.empty(len(row_order) + 1, np.int32)
    windows = schedule.group_offsets, bounds.start, bounds.end
    scans.count_incomplete_windows(
        valid, row_order.group_offsets, *windows, min_rows, totals, counts
    )
    window_counts, incomplete_counts, invalid_rows = counts.T
    if incomplete_counts.sum() <= INCOMPLETE_FRACTION * window_counts.sum():
        return None
    affected, examples = np.flatnonzero(incomplete_counts), []
    for sorted_row in np.unique(invalid_rows[affected])[:3]:
        row = int(row_order.get_input_rows(sorted_row))
        series = affected[invalid_rows[affected] == sorted_row]
        own = data.select_rows(slice(row, row + 1))
        x = own.select_series([series[0] // target_count], FULL_SLICE).read_regressors()
        y = own.read_targets().ravel()
        names = [problem.regressors[j] for j in np.flatnonzero(~np.isfinite(x))]
        names += list(series_labels[series[~np.isfinite(y[series])]])
        names = list(series_labels[series]) if problem.labels.is_paired else names
        columns = format_labels(names, 3) or "the weights"
        examples.append(f"{format_time(row_order.labels[row])} in {columns}")
    return (
        f"{incomplete_counts.sum() / window_counts.sum():.0%} of the full-length windows have "
        "fewer "
        f"than min_periods={min_rows} valid rows. The first missing values are on "
        f"{'; '.join(examples)}. Lower min_periods to fit the remaining rows."
    )
