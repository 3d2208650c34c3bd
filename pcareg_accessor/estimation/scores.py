"""Score each method's predictions, on rows that its coefficients were not fitted to."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np
lazy from scipy import special

from ..engine.data import Data, find_valid_rows, is_valid_weight
from ..engine.spec import BoolArray, FloatArray, IndexArray, SolverOptions
from .compared_methods import ComparedMethod
from .executors import ArrayFunction, GroupOrder, Outputs, Rows
from .predictors import Predictor, read_targets
lazy from ..engine import scoring

OUT_OF_SAMPLE = (
    *("n", "rmse", "r2_vs_ols", "r2_vs_mean", "hedged_std", "turnover", "dm_pvalue", "cw_pvalue"),
)
IN_SAMPLE = ("n", "rsquared", "rmse")


class _Method(NamedTuple):
    """What a task needs of a `ComparedMethod`."""

    predictor: Predictor
    has_own_problem: bool
    by_row: tuple[IndexArray | None, BoolArray | None]  # of its `Rows`, if it has its own problem


class _Prediction(NamedTuple):
    rows: Rows
    outputs: list[FloatArray]  # of its predictor
    errors: FloatArray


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
    """Pass the `leading` outputs, and then those that `_predict_rows` reads."""
    descriptions, inputs, mapping = [], list(leading), methods[0].scored_rows
    for method in methods:
        is_own, rows = method.has_own_problem, method.scored_rows
        by_row = method.estimates.executor.get_rows(rows)[1:] if is_own else (None, None)
        descriptions.append(_Method(method.predictor, is_own, by_row))
        inputs.append(method.select_outputs(*method.predictor.outputs, *["data"] * is_own))
        if not is_own and rows.is_inside is not None:
            mapping = rows
    splits_groups = not any(method.has_own_problem for method in methods)
    return methods[0].estimates.executor.map_groups(
        partial(function, descriptions), mapping, *inputs, splits_groups=splits_groups
    )


def _predict_rows(
    methods: Sequence[_Method], rows: Rows, outputs: Sequence[FloatArray]
) -> Iterator[_Prediction]:
    arrays = iter(outputs)
    for predictor, has_own_problem, by_row in methods:
        own_outputs = list(islice(arrays, len(predictor.outputs)))
        own = Rows(cast(Data, next(arrays)), *by_row) if has_own_problem else rows
        yield _Prediction(own, own_outputs, predictor.compute_residuals(own, *own_outputs))


def _score_samples(
    options: Sequence[SolverOptions],
    methods: Sequence[_Method],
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

    predictions = _predict_rows(methods, rows, outputs[len(options) :])
    errors = np.empty((len(options), *shape))
    for out, each, (own, _, residuals) in zip(errors, options, predictions, strict=True):
        out[...] = np.where(find_valid_rows(own.data, each), residuals, np.nan).reshape(shape)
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
    methods: Sequence[_Method],
    group_order: GroupOrder,
    rows: Rows,
    means: FloatArray,
    *outputs: FloatArray,
) -> FloatArray:
    panel_count, target_count, row_count = rows.data.shape
    series_count, group_count = panel_count * target_count, len(group_order.row_offsets) - 1
    predictions = list(_predict_rows(methods, rows, outputs))
    errors = np.stack([each.errors.reshape(series_count, row_count) for each in predictions])
    mean_errors = compute_mean_errors(rows, means).reshape(series_count, row_count)
    scores = np.full((scoring.SCORE_COUNT, len(methods), series_count, group_count), np.nan)
    temporaries = np.empty((2, row_count), np.int32), np.empty((2, scoring.MAXIMUM_BLOCKS))
    order, offsets = group_order.row_order, group_order.row_offsets
    scoring.compute_scores(
        mean_errors, errors, order, group_order.time_indices, offsets, horizon, *temporaries, scores
    )
    for number, (own_rows, (params, *others), _) in enumerate(predictions):
        assert own_rows.window_indices is not None
        shape = len(params), series_count, params.shape[-1]
        is_excluded = np.broadcast_to(others[0] if others else 0.0, params.shape)
        scoring.compute_hedge_scores(
            errors[number],
            mean_errors,
            params.reshape(shape),
            is_excluded.reshape(shape),
            own_rows.window_indices,
            len(params) - own_rows.data.regressor_count,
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
