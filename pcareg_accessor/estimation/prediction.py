"""Apply each window's coefficients to rows: predictions, residuals and z-scores."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import starmap

import numpy as np

from ..engine.data import replace_infinities
from ..engine.spec import FloatArray
from .estimates import Estimates
from .executors import ArrayFunction, RowMapping, Rows
from .problem import Problem


def map_lagged_rows(problem: Problem, lag: int) -> RowMapping:
    """Map every row to its group's latest window as of `lag` earlier."""
    windows = problem.schedule.map_rows_to_windows(lag)
    return RowMapping(problem.data, problem.schedule.row_order.order, windows)


def map_in_sample_rows(problem: Problem) -> RowMapping:
    """Map the rows that have in-sample results to their own windows."""
    schedule = problem.schedule
    if schedule.has_many_rows_per_window:
        return map_lagged_rows(problem, 0)
    return RowMapping(problem.data, schedule.row_order.order, None, schedule.selected_rows)


def read_targets(rows: Rows) -> FloatArray:
    return replace_infinities(rows.data.read_targets())


def sum_products(rows: Rows, coefficients: FloatArray, columns: Iterable[FloatArray]) -> FloatArray:
    """Return the sum of each coefficient, by window, times its column, by row.

    A coefficient that is NaN when another is not belongs to a dropped column, and adds nothing.
    """
    is_missing = np.isnan(coefficients)
    is_dropped = is_missing & ~is_missing.all(axis=0)
    has_dropped = is_dropped.any()

    def compute_term(j: int, column: FloatArray) -> FloatArray:
        term = rows.align(coefficients[j], mask=not j and not has_dropped) * column
        return np.where(rows.align(is_dropped[j], mask=False), 0.0, term) if has_dropped else term

    terms = starmap(compute_term, enumerate(columns))
    total = next(terms)
    for term in terms:
        total += term
    return total + rows.align(np.zeros_like(coefficients[0])) if has_dropped else total


def compute_predictions(rows: Rows, params: FloatArray) -> FloatArray:
    """Return ``params · x``. If `params` has one more entry than x, it starts with an intercept."""
    first_slope = len(params) - rows.data.regressor_count
    total = sum_products(rows, params[first_slope:], rows.data.iterate_regressors())
    if first_slope:
        total += rows.align(params[0], mask=False)
    return total


def compute_contributions(rows: Rows, params: FloatArray) -> FloatArray:
    """Return the terms of `compute_predictions`. All are NaN where it is; a dropped one is 0."""
    terms = rows.align(params).copy("K")
    is_dropped = np.isnan(terms)
    terms[-rows.data.regressor_count :] *= rows.data.read_regressors()
    terms[is_dropped] = 0.0
    np.copyto(terms, np.nan, where=np.isnan(compute_predictions(rows, params)))
    return terms


def compute_residuals(rows: Rows, params: FloatArray) -> FloatArray:
    return read_targets(rows) - compute_predictions(rows, params)


def compute_hedged_returns(rows: Rows, params: FloatArray) -> FloatArray:
    return compute_residuals(rows, params[-rows.data.regressor_count :])


def compute_zscores(rows: Rows, params: FloatArray, resid_std: FloatArray) -> FloatArray:
    return standardise_residuals(rows, compute_residuals(rows, params), resid_std)


def standardise_residuals(rows: Rows, residuals: FloatArray, resid_std: FloatArray) -> FloatArray:
    return residuals / rows.align(np.where(resid_std > 0, resid_std, np.nan))


def evaluate_rows(
    estimates: Estimates,
    function: ArrayFunction,
    mapping: RowMapping,
    names: Sequence[str] = ("params",),
) -> FloatArray:
    return estimates.executor.map_rows(function, mapping, estimates.select_outputs(*names))


def compute_orthogonal_residuals(estimates: Estimates) -> FloatArray:
    """Return the distances to the TLS plane, in the space where it was fitted."""
    mapping, options = map_in_sample_rows(estimates.problem), estimates.options
    if options.scale:
        return evaluate_rows(estimates, _compute_distances, mapping, ["params", "scales"])
    scales = np.append(options.parameters, 1.0).reshape(-1, 1, 1, 1)
    return evaluate_rows(estimates, partial(_compute_distances, scales=scales), mapping)


def _compute_distances(rows: Rows, params: FloatArray, scales: FloatArray) -> FloatArray:
    squares = scales[-1] ** 2
    for j in range(1, len(scales)):
        squares = squares + (params[-j] * scales[-1 - j]) ** 2
    return compute_residuals(rows, params) / rows.align(np.sqrt(squares))


def prepend_intercept(params: FloatArray, regressor_count: int) -> FloatArray:
    """Return the coefficients with an intercept first, which is 0 if the model has none."""
    if len(params) > regressor_count:
        return params
    intercept = np.where(np.isnan(params).all(axis=0, keepdims=True), np.nan, 0.0)
    return np.concatenate([intercept, params])
