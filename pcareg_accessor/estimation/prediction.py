"""Map rows to the windows that apply to them, and evaluate a function of both."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..engine.spec import FloatArray
from .estimates import Estimates
from .executors import ArrayFunction, RowMapping, Rows
from .predictors import Predictor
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


def compute_zscores(
    compute_residuals: ArrayFunction, rows: Rows, resid_std: FloatArray, *outputs: FloatArray
) -> FloatArray:
    return compute_residuals(rows, *outputs) / rows.align(
        np.where(resid_std > 0, resid_std, np.nan)
    )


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
    return Predictor().compute_residuals(rows, params) / rows.align(np.sqrt(squares))
