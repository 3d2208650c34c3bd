"""The warnings about a call's results. Each cause is reported at most once."""

from collections.abc import Sequence

import numpy as np

from ..engine.batches import EVERYTHING, select_series
from ..engine.pairs import is_paired, load_data
from ..engine.spec import (
    NOT_UNIQUE,
    OK,
    SINGULAR,
    STALE,
    STATUSES,
    TOO_FEW_ROWS,
    WEAK,
    BoolArray,
    OffsetArray,
    find_valid_rows,
)
from ..estimators import ShrinkageEstimator
from ..validation import emit_warning, format_labels
from ..windows.times import format_time
from .estimates import Estimates
lazy from ..engine import scans

WEAK_FRACTION = 0.05
INCOMPLETE_FRACTION = 0.10
_SAMPLE_SIZE = 1 << 21  # values


def emit_diagnostics(methods: Sequence[Estimates]) -> None:
    """Warn about methods that have run their first pass."""
    counted = [(m, m.status_counts) for m in methods if m.status_counts is not None]
    if not counted or methods[0].problem.is_partition or not counted[0][1].any():
        return
    failed = next(filter(None, (describe_failed_fits(*pair) for pair in counted)), None)
    missing = next(filter(None, (describe_missing_columns(*pair) for pair in counted)), None)
    if messages := list(filter(None, [failed, describe_missing_rows(*counted[0]), missing])):
        emit_warning(" ".join(messages))
    if weak := next(filter(None, (describe_weak_fits(*pair) for pair in counted)), None):
        emit_warning(weak)


def describe_failed_fits(estimates: Estimates, status_counts: OffsetArray) -> str | None:
    if status_counts[OK] or status_counts[WEAK]:
        return None
    estimator, options = estimates.estimator, estimates.options
    cause = max(SINGULAR, NOT_UNIQUE, key=lambda status: int(status_counts[status]))
    if status_counts[STALE] > status_counts[cause]:
        cause, advice = STALE, "the newest valid row is over a half-life old. Lengthen halflife."
    elif status_counts[cause]:
        advice = estimator.describe_failure(STATUSES[cause])
    else:
        cause = TOO_FEW_ROWS
        remedy = "Lower min_periods, or check the data for missing values."
        if (short := estimates.problem.schedule.bounds.is_short) is not None and short.all():
            remedy = "No window has its full count of times. Shorten it, or set min_periods."
        if options.min_rows <= options.min_refit_rows:
            has_window = estimates.problem.schedule.window is not None
            first = "Lengthen the window" if has_window else "Check for missing values"
            remedy = f"{first}, or {estimator.describe_failure(STATUSES[cause])}."
        advice = f"a fit needs {options.min_rows} valid rows. {remedy}"
    return f"No window has a solution for {estimator!r} ({STATUSES[cause]}): {advice}"


def describe_weak_fits(estimates: Estimates, status_counts: OffsetArray) -> str | None:
    solved_count = status_counts[OK] + status_counts[WEAK]
    if status_counts[WEAK] <= WEAK_FRACTION * solved_count:
        return None
    advice = (
        'Keep the pairs whose fit.status is "ok".'
        if is_paired(estimates.problem.data)
        else "If the target is noisier than the regressors, set error_ratio; if the regressors are "
        "collinear, use PCR."
    )
    return (
        f"{status_counts[WEAK] / solved_count:.0%} of the TLS fits are weak: they are poorly "
        f"identified, so their coefficients can be far too large. {advice}"
    )


def describe_missing_columns(estimates: Estimates, status_counts: OffsetArray) -> str | None:
    """Report regressors whose gaps cost many windows that ``missing="drop_columns"`` would fit."""
    estimator, problem, options = estimates.estimator, estimates.problem, estimates.options
    if (
        not isinstance(estimator, ShrinkageEstimator)
        or options.drops_columns
        or is_paired(problem.data)
        or status_counts[TOO_FEW_ROWS] <= INCOMPLETE_FRACTION * status_counts.sum()
        or np.isfinite(problem.data.x).all()
    ):
        return None
    bounds, row_order = problem.schedule.bounds, problem.schedule.row_order
    valid = find_valid_rows(problem.data, options._replace(drops_columns=True))
    is_missing = ~np.isfinite(problem.data.x) & valid.any(axis=1, keepdims=True)

    def count_windows(by_target: BoolArray) -> int:
        count, totals = 0, np.zeros(len(row_order) + 1, np.int32)
        for flags in by_target.reshape(-1, len(row_order)):
            np.cumsum(row_order.sort(flags), out=totals[1:])
            count += int((totals[bounds.end] - totals[bounds.start] >= options.min_rows).sum())
        return count

    possible_count = count_windows(valid)
    lost_count = possible_count - count_windows(valid & ~is_missing.any(axis=1, keepdims=True))
    gap_counts = is_missing.sum(axis=(0, 2))
    if lost_count <= INCOMPLETE_FRACTION * possible_count:
        return None
    columns = np.argsort(-gap_counts, kind="stable")[: np.count_nonzero(gap_counts)]
    return (
        f"Missing values in {format_labels((problem.regressors[j] for j in columns), 4)} leave "
        f"{lost_count / possible_count:.0%} of the windows with fewer than {options.min_rows} "
        'valid rows. Pass missing="drop_columns" to fit each window on the columns that it has in '
        "full, or drop those columns."
    )


def describe_missing_rows(estimates: Estimates, status_counts: OffsetArray) -> str | None:
    """Report a few missing values that, with the default `min_periods`, cost many windows."""
    problem, min_rows = estimates.problem, estimates.options.min_rows
    schedule, data = problem.schedule, problem.data
    bounds, row_order, target_count = schedule.bounds, schedule.row_order, data.y.shape[1]
    if schedule.window is None or schedule.window.min_periods is not None or schedule.window.pool:
        return None
    if status_counts[TOO_FEW_ROWS] <= INCOMPLETE_FRACTION * status_counts[OK]:
        return None
    short_count = np.count_nonzero(bounds.end - bounds.start < min_rows)
    lost_count = status_counts[TOO_FEW_ROWS] - short_count * len(data.y) * target_count
    if lost_count <= INCOMPLETE_FRACTION * (status_counts.sum() - status_counts[TOO_FEW_ROWS]):
        return None
    series_labels = problem.labels.series
    if is_paired(data):  # an even sample of the pairs, since all of them are too large to copy
        sample = slice(None, None, 1 + len(data.y) * len(row_order) // _SAMPLE_SIZE)
        data, series_labels = (
            load_data(select_series(data, sample, EVERYTHING)),
            series_labels[sample],
        )
    valid = row_order.sort(find_valid_rows(data, estimates.options)).reshape(-1, len(row_order))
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
        x, y = data.x[series[0] // target_count, :, row], data.y[..., row].ravel()
        names = [problem.regressors[j] for j in np.flatnonzero(~np.isfinite(x))]
        names += list(series_labels[series[~np.isfinite(y[series])]])
        names = list(series_labels[series]) if is_paired(problem.data) else names
        columns = format_labels(names, 3) or "the weights"
        examples.append(f"{format_time(row_order.labels[row])} in {columns}")
    return (
        f"{incomplete_counts.sum() / window_counts.sum():.0%} of the full-length windows have "
        "fewer "
        f"than min_periods={min_rows} valid rows. The first missing values are on "
        f"{'; '.join(examples)}. Lower min_periods to fit the remaining rows."
    )
