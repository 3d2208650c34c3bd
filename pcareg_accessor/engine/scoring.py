"""Out-of-sample scores of several methods' predictions, for every series and group in one pass."""

import math
from typing import Annotated

import numpy as np

from .compiler.jit import entry_point, kernel
from .spec import WRITABLE, FloatArray, IndexArray, OffsetArray

# DM_TEST (Diebold-Mariano) and CW_TEST (Clark-West) are t statistics on TEST_DF degrees of freedom.
(N, RMSE, R2_VS_OLS, R2_VS_MEAN, HEDGED_STD, TURNOVER, DM_TEST, CW_TEST, TEST_DF, SCORE_COUNT) = (
    range(10)
)
MAXIMUM_BLOCKS = 20


@entry_point
def compute_scores(
    mean_errors: Annotated[FloatArray, 2, WRITABLE],
    errors: Annotated[FloatArray, 3],
    order: Annotated[IndexArray, 1],
    time_indices: Annotated[IndexArray, 1],
    group_offsets: Annotated[OffsetArray, 1],
    horizon: int,
    rows: Annotated[IndexArray, 2, WRITABLE],
    block_sums: Annotated[FloatArray, 2, WRITABLE],
    out: Annotated[FloatArray, 4, WRITABLE],
) -> None:
    """Write (score, method, series, group), and set `mean_errors` to NaN on rows not scored.

    `mean_errors` (series, row) are the errors of predicting the window's mean, and `errors` is
    (method, series, row) with OLS first. A row is scored if every method predicts it, ignoring
    methods that predict no row.
    """
    for series in range(out.shape[2]):
        for group in range(out.shape[3]):
            scores, series_errors = out[:, :, series, group], errors[:, series]
            group_rows = order[group_offsets[group] : group_offsets[group + 1]]
            times = time_indices[group_offsets[group] : group_offsets[group + 1]]
            count = _find_scored_rows(
                mean_errors[series], series_errors, group_rows, times, rows, scores[N]
            )
            if count == 0:
                continue
            time_count = rows[1, count - 1] + 1
            block_count = min(max(time_count // (5 * max(horizon, 1) - 4), 2), MAXIMUM_BLOCKS)
            for method in range(len(errors)):
                if scores[N, method]:
                    scores[TEST_DF, method] = block_count - 1
                    _score_method(
                        series_errors[method],
                        series_errors[0],
                        mean_errors[series],
                        rows[:, :count],
                        block_sums[:, :block_count],
                        scores[:, method],
                    )


@kernel
def _find_scored_rows(
    mean_errors: FloatArray,
    errors: FloatArray,
    order: IndexArray,
    times: IndexArray,
    rows: IndexArray,
    counts: FloatArray,
) -> int:
    """Write the scored rows, their ranks among the scored times, and each method's row count."""
    for method in range(len(errors)):
        counts[method] = 0.0
        for row in order:
            if not math.isnan(errors[method, row] + mean_errors[row]):
                counts[method] = 1.0
                break
    count, rank, previous_time = 0, -1, -1
    for i in range(len(order)):
        total = mean_errors[order[i]]
        for method in range(len(errors)):
            total += errors[method, order[i]] if counts[method] else 0.0
        if not math.isnan(total):
            time = times[i] if len(times) else i
            rank += time != previous_time
            rows[0, count], rows[1, count], previous_time = order[i], rank, time
            count += 1
        else:
            mean_errors[order[i]] = np.nan
    for method in range(len(errors)):
        counts[method] *= count
    return count


@kernel
def _score_method(
    errors: FloatArray,
    ols_errors: FloatArray,
    mean_errors: FloatArray,
    rows: IndexArray,
    block_sums: FloatArray,
    scores: FloatArray,
) -> None:
    count, block_count = rows.shape[1], block_sums.shape[1]
    time_count, i = rows[1, count - 1] + 1, 0
    total = ols_total = mean_total = 0.0
    for block in range(block_count):
        # Each of the first `time_count % block_count` blocks gets one extra time.
        end_time = time_count // block_count * (block + 1)
        end_time += min(time_count % block_count, block + 1)
        squares = ols_squares = adjusted_gain = 0.0
        first = i
        while i < count and rows[1, i] < end_time:
            error, mean_error = errors[rows[0, i]], mean_errors[rows[0, i]]
            squares += error * error
            ols_squares += ols_errors[rows[0, i]] * ols_errors[rows[0, i]]
            mean_total += mean_error * mean_error
            # This is Clark and West's e₀² - e² + (e₀ - e)², with e₀ as `mean_error`.
            adjusted_gain += 2.0 * mean_error * (mean_error - error)
            i += 1
        total, ols_total = total + squares, ols_total + ols_squares
        block_sums[0, block] = math.log(squares / ols_squares)
        block_sums[1, block] = adjusted_gain / (i - first)
    scores[RMSE] = math.sqrt(total / count)
    scores[R2_VS_OLS], scores[R2_VS_MEAN] = 1.0 - total / ols_total, 1.0 - total / mean_total
    scores[DM_TEST] = _compute_t_statistic(block_sums[0], 1e-10)
    scores[CW_TEST] = _compute_t_statistic(block_sums[1], 1e-10 * mean_total / count)


@kernel
def _compute_t_statistic(values: FloatArray, tolerance: float) -> float:
    """Return the one-sample statistic, or NaN if the values differ only by rounding error."""
    mean = squares = 0.0
    for value in values:
        mean += value / len(values)
    for value in values:
        squares += (value - mean) * (value - mean)
    deviation = math.sqrt(squares / (len(values) - 1))
    return mean * math.sqrt(len(values)) / deviation if deviation > tolerance else np.nan


@entry_point
def compute_hedge_scores(
    errors: Annotated[FloatArray, 2],
    mean_errors: Annotated[FloatArray, 2],
    params: Annotated[FloatArray, 3],
    is_excluded: Annotated[FloatArray, 3],
    window_indices: Annotated[IndexArray, 1],
    first_slope: int,
    order: Annotated[IndexArray, 1],
    group_offsets: Annotated[OffsetArray, 1],
    out: Annotated[FloatArray, 3, WRITABLE],
) -> None:
    """Write one method's HEDGED_STD and TURNOVER, over the rows where `mean_errors` is not NaN.

    `params` and `is_excluded` are (term, series, window), and `window_indices` is by row. The terms
    before `first_slope` are the intercept.
    """
    for series in range(out.shape[1]):
        for group in range(out.shape[2]):
            count = change_count = total_change = total = squares = anchor = 0.0
            previous = -1
            for i in range(group_offsets[group], group_offsets[group + 1]):
                row, window = order[i], window_indices[order[i]]
                if math.isnan(errors[series, row] + mean_errors[series, row]):
                    continue
                hedged = errors[series, row] + (params[0, series, window] if first_slope else 0.0)
                anchor = anchor if count else hedged
                count += 1
                total += hedged - anchor
                squares += (hedged - anchor) ** 2
                if previous >= 0 and window != previous:
                    change_count += 1.0
                    for j in range(first_slope, len(params)):
                        if not (is_excluded[j, series, window] or is_excluded[j, series, previous]):
                            change = params[j, series, window] - params[j, series, previous]
                            total_change += abs(change)
                previous = window
            out[HEDGED_STD, series, group] = math.sqrt(
                (squares - total * total / count) / (count - 1)
            )
            out[TURNOVER, series, group] = total_change / change_count
