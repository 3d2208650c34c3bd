"""OLS as statsmodels fits it, window by window, on the same rows that the engine used."""

import math
import threading
import warnings
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import linalg
lazy from statsmodels.regression import linear_model

from ..engine.batches import FULL_SLICE
from ..engine.data import Columns, Data, convert_to_slice, expand_codes, is_valid_weight
from ..engine.program import Program
from ..engine.spec import LAST_SOLVED, BoolArray, Bounds, FloatArray, OffsetArray
from ..options import track_progress
from ..validation import emit_warning
from .estimates import Estimates
from .problem import INTERCEPT_LABEL, Problem
from .subsets import restrict_to_regressors
lazy from ..engine import driver
lazy from .dask_executor import DaskExecutor

WARNING_THRESHOLD = 1e-6  # of the relative difference
DEFAULT_FIT_COUNT, _MINIMUM_FIT_COUNT, _OPERATION_BUDGET = 250, 3, 10**8
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_WARNING_FILTER_LOCK = threading.Lock()  # overlapping catch_warnings blocks corrupt the filters


class WindowSample(NamedTuple):
    """One window's valid rows, in time order."""

    rows: OffsetArray
    x: FloatArray  # (row, regressor)
    y: FloatArray
    weights: FloatArray | None  # including any decay


def extract_sample(
    data: Data, bounds: Bounds, panel: int, target: int, window: int
) -> WindowSample:
    span = np.arange(bounds.start[window], bounds.end[window], dtype=np.int64)
    rows = span if bounds.order is None else bounds.order[span].astype(np.int64)
    times, members = np.divmod(rows, data.member_count)
    times_or_slice = convert_to_slice(times)

    def read_columns(part: Columns, columns: slice = slice(None)) -> FloatArray:
        values = part.values[part.indices[panel], columns]
        if values.shape[1:] == (data.time_count, 1):
            return values[:, times_or_slice, 0]
        shape = len(values), data.time_count, data.member_count
        return np.broadcast_to(values, shape)[:, times, members]

    parts = [expand_codes(read_columns(p)[np.newaxis], count)[0] for p, count in data.iterate_x()]
    x = np.concatenate(parts).T
    (y,), weights = read_columns(data.y, slice(target, target + 1)), None
    valid = np.isfinite(y) & np.isfinite(x).all(axis=1)
    if data.weights is not None:
        (weights,) = read_columns(data.weights)
        valid &= is_valid_weight(weights)
        weights = None if data.weights_are_mask else weights
    if bounds.decay_times is not None and valid.any():
        # Ages count from the last valid row, so that a long gap cannot round all weights to 0.
        ages = np.maximum(bounds.decay_times[span[valid][-1]] - bounds.decay_times[span], 0)
        weights = np.exp2(-ages / bounds.halflife) * (1.0 if weights is None else weights)
        valid &= weights > 0
    return WindowSample(
        rows[valid], x[valid], y[valid], None if weights is None else weights[valid]
    )


def _build_model(
    y: FloatArray | pd.Series,
    design: FloatArray | pd.DataFrame,
    weights: FloatArray | None,
    has_constant: bool | None,
) -> linear_model.WLS:
    if weights is None:
        return linear_model.OLS(y, design, hasconst=has_constant)
    return linear_model.WLS(y, design, weights=weights, hasconst=has_constant)


def _build_design(x: FloatArray, intercept: bool) -> FloatArray:
    return np.column_stack([np.ones(len(x)), x]) if intercept else x


def fit_statsmodels(
    estimates: Estimates, arguments: Mapping[str, object]
) -> linear_model.RegressionResults:
    problem, intercept = estimates.problem, estimates.options.intercept
    if estimates.options.drops_columns:
        is_used = estimates.copy_output("is_excluded")[intercept:].ravel() == 0
        problem = restrict_to_regressors(problem, is_used)
    terms = problem.build_terms(*[INTERCEPT_LABEL] * intercept).rename(None)
    sample = extract_sample(problem.data, problem.schedule.bounds, 0, 0, 0)
    index = problem.schedule.row_order.index[sample.rows]
    y = pd.Series(sample.y, index, name=problem.labels.series[0])
    design = pd.DataFrame(_build_design(sample.x, intercept), index, terms)
    if "cov_type" not in arguments:
        defaults = estimates.covariance.build_statsmodels_arguments(problem, sample.rows.tolist())
        arguments = {**defaults, **arguments}
    return _build_model(y, design, sample.weights, intercept or None).fit(**arguments)


class _CheckedFits(NamedTuple):
    indices: tuple[OffsetArray, ...]  # panels, targets, output indices
    params: FloatArray
    ratios: FloatArray  # the largest difference over the largest coefficient

    def scatter(self, shape: tuple[int, ...]) -> FloatArray:
        """Return the coefficients and then the differences, as (field, panel, target, window)."""
        result = np.full((len(self.params) + 1, *shape), np.nan)
        result[:, self.indices[0], self.indices[1], self.indices[2]] = np.vstack(
            [self.params, self.ratios]
        )
        return result


def choose_fit_count(problem: Problem) -> int:
    """Return how many windows statsmodels can fit in about a tenth of a second."""
    bounds, term_count = problem.schedule.bounds, len(problem.regressors) + 1
    row_count = int((bounds.end - bounds.start).max(initial=1))
    affordable_count = _OPERATION_BUDGET // (max(row_count, 1) * (term_count + 8) ** 2)
    return min(max(affordable_count, _MINIMUM_FIT_COUNT), DEFAULT_FIT_COUNT)


class Baseline:
    """statsmodels' coefficients in some of the windows where OLS has a solution."""

    def __init__(self, ols: Estimates, maximum_fits: float) -> None:
        problem = ols.problem
        self._shape = *problem.data.shape[:2], len(problem.schedule)
        self._lazy_fields = None
        self.largest_difference: float | FloatArray
        if problem.is_lazy:
            fraction = maximum_fits / max(math.prod(self._shape), 1)
            check = partial(_check_chunk, ols.build_program(["params", "status"]), fraction)
            fields = DaskExecutor(problem).map_chunks(
                check, problem.schedule.bounds, len(ols.terms) + 1, False, False
            )
            largest = np.where(fields[-1] >= 0, fields[-1], -1).max()
            self._lazy_fields = fields
            self.largest_difference = np.where(largest >= 0, largest, np.nan)
            return
        bounds, (statuses,) = problem.schedule.bounds, ols.compute_outputs(["status"])
        windows, self.solved_count = _choose_fits(statuses <= LAST_SOLVED, bounds, maximum_fits)
        indices = *windows[:2], problem.schedule.output_indices[windows[2]].astype(np.int64)
        expected = ols.take_output("params", indices)
        description = "statsmodels" if problem.validate else None
        params, ratios, unexplained = _check_fits(
            problem.data, bounds, windows, expected, description
        )
        self._checked = _CheckedFits(indices, params, ratios)
        self.fitted_count = len(ratios)
        self.largest_difference = float(ratios.max()) if self.fitted_count else math.nan
        if unexplained.any() and problem.validate:
            worst = ratios[unexplained].max()
            emit_warning(
                f"statsmodels' OLS differs from this package's by {worst:.1e} of the largest "
                "coefficient, which exceeds rounding error. Please report it."
            )

    @property
    def params(self) -> FloatArray:
        if self._lazy_fields is not None:
            return self._lazy_fields[:-1]
        return self._checked.scatter(self._shape)[:-1]


def _choose_fits(
    solved: BoolArray, bounds: Bounds, maximum_fits: float
) -> tuple[tuple[OffsetArray, ...], int]:
    """Return (panels, targets, sorted windows) of some solved fits, and the number solved."""
    solved = solved if bounds.output_indices is None else solved.take(bounds.output_indices, -1)
    by_series = solved.reshape(math.prod(solved.shape[:2]), solved.shape[2])
    offsets = np.append(0, np.count_nonzero(by_series, axis=1).cumsum())
    ranks = np.arange(min(offsets[-1], maximum_fits), dtype=np.int64)
    if offsets[-1] > maximum_fits:
        # One from each equal range, at a varying position, so that targets get different dates.
        edges = np.linspace(0, offsets[-1], len(ranks) + 1).astype(np.int64)
        ranks = edges[:-1] + (np.diff(edges) * (ranks * _GOLDEN_RATIO % 1)).astype(np.int64)
    series, windows = np.searchsorted(offsets, ranks, "right") - 1, np.empty_like(ranks)
    for number in np.unique(series):
        selected = slice(*np.searchsorted(series, [number, number + 1]))
        windows[selected] = np.flatnonzero(by_series[number])[ranks[selected] - offsets[number]]
    return (*np.divmod(series, solved.shape[1]), windows), int(offsets[-1])


def _check_fits(
    data: Data,
    bounds: Bounds,
    windows: tuple[OffsetArray, ...],
    expected: FloatArray,
    description: str | None,
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return statsmodels' coefficients, their differences, and which exceed rounding error.

    A term that is NaN in `expected` is not identified, so statsmodels' value is arbitrary.
    """
    intercept = len(expected) > data.regressor_count
    params, tolerances = np.zeros_like(expected), np.empty(expected.shape[1])
    for i in track_progress(range(len(tolerances)), description):
        _, x, y, weights = extract_sample(data, bounds, *(int(axis[i]) for axis in windows))
        design = _build_design(x, intercept)
        columns = _select_basis(design) if np.isnan(expected[:, i]).any() else FULL_SLICE
        model = _build_model(y, design[:, columns], weights, intercept)
        # statsmodels warns of a low rank on price levels; the difference shows its error.
        with _WARNING_FILTER_LOCK, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
            params[columns, i] = model.fit().params
        largest, smallest = model.wexog_singular_values[[0, -1]]
        with np.errstate(all="ignore"):
            size = max(np.linalg.norm(model.wendog) / largest, abs(params[:, i]).max())
            tolerances[i] = 1e-14 * (largest / smallest) ** 2 * size
    params[np.isnan(expected)] = np.nan
    differences, sizes = (np.fmax.reduce(abs(v), initial=0) for v in (params - expected, params))
    ratios = differences / np.maximum(sizes, np.finfo(float).tiny)
    return params, ratios, (ratios > WARNING_THRESHOLD) & (differences > tolerances)


def _select_basis(design: FloatArray) -> OffsetArray:
    """Return independent columns. statsmodels can take a null direction's rounding for signal."""
    norms = np.linalg.norm(design, axis=0)
    scaled = design / np.where(norms > 0, norms, 1.0)
    pivots = linalg.qr(scaled, mode="r", pivoting=True)[1]
    return np.sort(pivots[: max(np.linalg.matrix_rank(scaled), 1)]).astype(np.int64)


def _check_chunk(program: Program, fraction: float, bounds: Bounds, data: Data) -> FloatArray:
    params, statuses, _ = driver.run_engine(data, bounds, program)
    assert statuses is not None
    windows, _ = _choose_fits(statuses <= LAST_SOLVED, bounds, np.ceil(fraction * params[0].size))
    checked = _check_fits(
        data, bounds, windows, params[:, windows[0], windows[1], windows[2]], None
    )
    return _CheckedFits(windows, *checked[:2]).scatter(params.shape[1:])
