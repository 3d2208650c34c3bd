"""Score each method's predictions, on rows that its coefficients were not fitted to."""

from collections.abc import Sequence
from functools import partial

import numpy as np
lazy from scipy import special

from ..engine.spec import Data, FloatArray, IndexArray
from .contenders import Contender
from .executors import GroupLayout, Rows
from .prediction import compute_residuals, replace_infinities
lazy from ..engine import scoring

OUT_OF_SAMPLE = (
    "n",
    "rmse",
    "r2_vs_ols",
    "r2_vs_mean",
    "hedged_std",
    "turnover",
    "dm_pvalue",
    "cw_pvalue",
)
IN_SAMPLE = ("rsquared", "rmse")


def compute_in_sample_scores(methods: Sequence[Contender]) -> FloatArray:
    """Return (score, method, panel, target, group)."""
    return np.stack([np.stack(m.estimates.compute_outputs(IN_SAMPLE)) for m in methods], axis=1)


def compute_out_of_sample_scores(methods: Sequence[Contender]) -> FloatArray:
    """Return (score, method, panel, target, group). The first method is OLS."""
    ols, outputs, window_indices = methods[0].estimates, [], []
    for method in methods:
        is_own = method.has_own_problem
        outputs.append(method.select_outputs("params", *["regressors"] * is_own))
        window_indices.append(
            method.estimates.executor.get_rows(method.scored_rows).window_indices
            if is_own
            else None
        )
    return ols.executor.map_groups(
        partial(_score_groups, ols.problem.schedule.horizon, window_indices),
        methods[0].scored_rows,
        ols.select_outputs("target_mean"),
        *outputs,
        splits_groups=not any(method.has_own_problem for method in methods),
    )


def compute_mean_errors(rows: Rows, means: FloatArray) -> FloatArray:
    """Return the errors of the window's mean, which are NaN on rows that are not to be scored."""
    errors, weights = replace_infinities(rows.data.y) - rows.align(means), rows.data.weights
    return (
        errors
        if weights is None
        else np.where(((weights > 0) & (weights < np.inf))[:, np.newaxis], errors, np.nan)
    )


def _score_groups(
    horizon: int,
    own_window_indices: Sequence[IndexArray | None],
    layout: GroupLayout,
    rows: Rows,
    means: FloatArray,
    *outputs: FloatArray,
) -> FloatArray:
    panel_count, target_count, row_count = rows.data.y.shape
    series_count, group_count = panel_count * target_count, len(layout.row_offsets) - 1
    arrays, methods = iter(outputs), []
    for indices in own_window_indices:
        params = next(arrays)
        methods.append(
            (
                params,
                rows if indices is None else Rows(Data(next(arrays), rows.data.y, None), indices),
            )
        )
    errors = np.stack([compute_residuals(own_rows, params) for params, own_rows in methods])
    errors = errors.reshape(len(methods), series_count, row_count)
    mean_errors = compute_mean_errors(rows, means).reshape(series_count, row_count)
    scores = np.full((scoring.SCORE_COUNT, len(methods), series_count, group_count), np.nan)
    temporaries = np.empty((2, row_count), np.int32), np.empty((2, scoring.MAXIMUM_BLOCKS))
    order, offsets = layout.row_order, layout.row_offsets
    scoring.compute_scores(
        mean_errors, errors, order, layout.time_indices, offsets, horizon, *temporaries, scores
    )
    for number, (params, own_rows) in enumerate(methods):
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
