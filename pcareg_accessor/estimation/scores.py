"""Score each method's predictions, on rows that its coefficients were not fitted to."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
lazy from scipy import special

from ..engine.data import Data, find_valid_rows, is_valid_weight
from ..engine.spec import FloatArray, IndexArray, SolverOptions
from .compared_methods import ComparedMethod
from .executors import ArrayFunction, GroupOrder, Outputs, Rows
from .prediction import compute_residuals, read_targets
lazy from ..engine import scoring

OUT_OF_SAMPLE = (
    *("n", "rmse", "r2_vs_ols", "r2_vs_mean", "hedged_std", "turnover", "dm_pvalue", "cw_pvalue"),
)
IN_SAMPLE = ("n", "rsquared", "rmse")

# For each method, the window of each row if it has a problem of its own, and otherwise None.
type _OwnWindows = Sequence[IndexArray | None]


def compute_in_sample_scores(methods: Sequence[ComparedMethod]) -> FloatArray:
    """Return (score, method, panel, target, group)."""
    function = partial(_score_samples, [method.estimates.options for method in methods])
    return _map_methods(function, methods, [m.select_outputs("is_centred") for m in methods])


def compute_out_of_sample_scores(methods: Sequence[ComparedMethod]) -> FloatArray:
    """Return (score, method, panel, target, group). The first method is OLS."""
    ols = methods[0].estimates
    function = partial(_score_groups, ols.problem.schedule.horizon)
    return _map_methods(function, methods, [ols.select_outputs("target_mean")])


def _map_methods(
    function: ArrayFunction, methods: Sequence[ComparedMethod], leading: list[Outputs]
) -> FloatArray:
    """Pass the `leading` outputs, and then those that `_pair_with_rows` reads."""
    own_windows = [
        m.estimates.executor.get_rows(m.scored_rows).window_indices if m.has_own_problem else None
        for m in methods
    ]
    return methods[0].estimates.executor.map_groups(
        partial(function, own_windows),
        methods[0].scored_rows,
        *leading,
        *(m.select_outputs("params", *["data"] * m.has_own_problem) for m in methods),
        splits_groups=not any(method.has_own_problem for method in methods),
    )


def _pair_with_rows(
    own_windows: _OwnWindows, rows: Rows, outputs: Sequence[FloatArray]
) -> Iterator[tuple[Rows, FloatArray]]:
    """Yield each method's rows and coefficients."""
    arrays = iter(outputs)
    for indices in own_windows:
        params = next(arrays)
        yield rows if indices is None else Rows(cast(Data, next(arrays)), indices), params


def _score_samples(
    options: Sequence[SolverOptions],
    own_windows: _OwnWindows,
    order: GroupOrder,
    rows: Rows,
    *outputs: FloatArray,
) -> FloatArray:
    """Score whole-sample fits, with the comparison's weights, on the rows that all of them have."""
    shape, sizes = rows.data.shape, np.diff(order.row_offsets)
    sorted_rows = order.row_order[: order.row_offsets[-1]]

    def sum_groups(values: FloatArray) -> FloatArray:
        sums = np.zeros((*values.shape[:-1], len(sizes)))
        sums[..., sizes > 0] = np.add.reduceat(values, order.row_offsets[:-1][sizes > 0], axis=-1)
        return sums

    methods = _pair_with_rows(own_windows, rows, outputs[len(options) :])
    errors = np.empty((len(options), *shape))
    for out, each, (own, params) in zip(errors, options, methods, strict=True):
        is_valid = find_valid_rows(own.data, each)
        residuals = np.where(is_valid, compute_residuals(own, params), np.nan)
        out[...] = residuals.reshape(shape)
    errors = errors.take(sorted_rows, -1)
    has_fit = sum_groups(np.isfinite(errors) * 1.0) > 0
    is_scored = (np.isfinite(errors) | ~has_fit.repeat(sizes, -1)).all(axis=0)
    is_scored &= find_valid_rows(rows.data, options[0]).take(sorted_rows, -1)
    given = rows.data.read_weights()
    weights = np.where(is_scored, 1.0 if given is None else given[:, np.newaxis, sorted_rows], 0.0)
    y = np.where(is_scored, read_targets(rows).take(sorted_rows, -1), 0.0)
    is_centred = np.stack([f.reshape(*shape[:2], len(sizes)) for f in outputs[: len(options)]]) > 0
    with np.errstate(all="ignore"):
        total_weight = sum_groups(weights)
        means = sum_groups(weights * y) / total_weight
        centred = sum_groups(weights * (y - means.repeat(sizes, -1)) ** 2)
        # The mean of a constant target has rounding error, which is not variance.
        centred[centred <= 1e-28 * total_weight * means**2] = np.nan
        squares = sum_groups(weights * np.where(is_scored, errors, 0.0) ** 2)
        rsquared = 1 - squares / np.where(is_centred, centred, sum_groups(weights * y**2))
        counts = sum_groups(is_scored.astype(float)) * has_fit
        return np.stack([counts, rsquared, np.sqrt(squares / total_weight)])


def compute_mean_errors(rows: Rows, means: FloatArray) -> FloatArray:
    """Return the errors of the window's mean, which are NaN on rows that are not to be scored."""
    errors, weights = read_targets(rows) - rows.align(means), rows.data.read_weights()
    if weights is None:
        return errors
    return np.where(is_valid_weight(weights)[:, np.newaxis], errors, np.nan)


def _score_groups(
    horizon: int,
    own_windows: _OwnWindows,
    group_order: GroupOrder,
    rows: Rows,
    means: FloatArray,
    *outputs: FloatArray,
) -> FloatArray:
    panel_count, target_count, row_count = rows.data.shape
    series_count, group_count = panel_count * target_count, len(group_order.row_offsets) - 1
    methods = list(_pair_with_rows(own_windows, rows, outputs))
    errors = np.stack([compute_residuals(*m).reshape(series_count, row_count) for m in methods])
    mean_errors = compute_mean_errors(rows, means).reshape(series_count, row_count)
    scores = np.full((scoring.SCORE_COUNT, len(methods), series_count, group_count), np.nan)
    temporaries = np.empty((2, row_count), np.int32), np.empty((2, scoring.MAXIMUM_BLOCKS))
    order, offsets = group_order.row_order, group_order.row_offsets
    scoring.compute_scores(
        mean_errors, errors, order, group_order.time_indices, offsets, horizon, *temporaries, scores
    )
    for number, (own_rows, params) in enumerate(methods):
        assert own_rows.window_indices is not None
        flat = params.reshape(len(params), series_count, params.shape[-1])
        scoring.compute_hedge_scores(
            errors[number],
            mean_errors,
            flat,
            own_rows.window_indices,
            order,
            offsets,
            scores[:, number],
        )
    dm_test, cw_test, degrees_of_freedom = scores[scoring.DM_TEST :]
    dm_test[...] = 2 * special.stdtr(degrees_of_freedom, -abs(dm_test))
    cw_test[...] = special.stdtr(degrees_of_freedom, -cw_test)
    return scores[:-1].reshape(
        len(OUT_OF_SAMPLE), len(methods), panel_count, target_count, group_count
    )
