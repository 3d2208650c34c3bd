"""Translate an estimator and the names of its outputs to a program for the engine, once."""

import functools
from typing import NamedTuple

import numpy as np

from ..engine import outputs
from ..engine.program import Program, Stage
from ..engine.spec import Bounds, IndexArray, SolverOptions
from ..estimators import Estimator
from .problem import INTERCEPT_LABEL, Problem
lazy from ..engine.inference import cross_validation
lazy from ..engine.stages import (
    coefficients,
    column_selection,
    components,
    durbin_watson,
    half_life,
    implicit_constant,
    statistics,
    term_masking,
    window_rows,
)

# A row solver is the faster from this many regressors, up to this many rows for each of them.
_ROW_SOLVER_REGRESSORS, _ROW_SOLVER_RATIO = 64, 0.6


class Model(NamedTuple):
    """All that a program depends on besides its outputs. As a cache key it holds no data."""

    estimator: Estimator
    regressor_count: int
    min_rows: int
    min_refit_rows: int
    horizon: int
    expires: bool
    row_capacity: int  # the longest window, if the estimator's row solver is to be used; else 0


class CovarianceSettings(NamedTuple):
    stages: tuple[Stage, ...]
    lag_count: int = 0
    with_identification: bool = False


def create_model(problem: Problem, estimator: Estimator) -> Model:
    regressors, schedule = problem.regressors, problem.schedule
    if estimator.intercept and INTERCEPT_LABEL in regressors and "params" in estimator.outputs:
        raise ValueError(
            f"A regressor is named {INTERCEPT_LABEL!r}, which is the name of the built-in "
            "intercept. Drop that column (omit add_constant), or rename it if it is not a constant."
        )
    required_count = len(regressors)
    if problem.data.indicator_counts and estimator.get_solver().excludes_terms:
        # A window may lack most categories, so each categorical column counts once.
        required_count = sum(part.values.shape[1] for part in problem.data.x)
    parameter_count = estimator.count_parameters(required_count)
    row_counts = schedule.get_min_rows(parameter_count), parameter_count + 1
    expires = schedule.window is not None and schedule.window.expires
    resolved = estimator.resolve_labels(regressors)
    row_capacity = 0
    if len(regressors) >= _ROW_SOLVER_REGRESSORS and estimator.get_row_solver():
        longest = int((schedule.bounds.end - schedule.bounds.start).max(initial=0))
        row_capacity = longest if longest <= _ROW_SOLVER_RATIO * len(regressors) else 0
    return Model(resolved, len(regressors), *row_counts, schedule.horizon, expires, row_capacity)


def get_bounds(problem: Problem, options: SolverOptions) -> Bounds:
    """Return the windows of a pass that computes no standard errors."""
    schedule = problem.schedule
    return schedule.resampling_bounds if options.cross_validate else schedule.bounds


@functools.lru_cache(128)
def build_options(model: Model) -> SolverOptions:
    return model.estimator.build_options(model.regressor_count)._replace(
        min_rows=model.min_rows,
        min_refit_rows=model.min_refit_rows,
        horizon=model.horizon,
        expires=model.expires,
        row_capacity=model.row_capacity,
    )


@functools.lru_cache(128)
def get_fields(model: Model, name: str) -> IndexArray:
    """Return an output's record offsets, in the shape of its leading axes."""
    options, regressor_count = build_options(model), model.regressor_count
    layout = outputs.build_output_layout(regressor_count, options.component_count, True)
    shape = options.component_count, regressor_count + model.estimator.components_include_target
    return outputs.get_output_fields(name, layout, options.intercept, shape)


@functools.lru_cache(64)
def build_program(
    model: Model,
    names: tuple[str, ...],
    covariance: CovarianceSettings | None = None,
    first_target_only: bool = False,
) -> Program:
    with_components = not outputs.COMPONENT_OUTPUTS.isdisjoint(names)
    options = build_options(model)._replace(
        with_components=with_components, with_covariance="cov_params" in names
    )
    if covariance is not None:
        options = options._replace(
            lag_count=covariance.lag_count, with_identification=covariance.with_identification
        )
    layout = outputs.build_output_layout(
        model.regressor_count, options.component_count, with_components, options.with_covariance
    )
    fields = [get_fields(model, name) for name in names if name != "status"]
    estimator = model.estimator
    solver = (model.row_capacity and estimator.get_row_solver()) or estimator.get_solver()
    stages = _list_stages(estimator, options, set(names), covariance)
    if options.drops_columns or not outputs.TERM_OUTPUTS.isdisjoint(names):
        stages.append(term_masking.STAGE)
    elif solver.excludes_terms:
        stages.append(term_masking.RANK_DEFICIENT_STAGE)
    return Program(
        solver,
        tuple(dict.fromkeys(stages)),
        options,
        layout,
        np.concatenate([np.empty(0, np.int32), *fields], axis=None),
        "status" in names,
        first_target_only,
    )


def _list_stages(
    estimator: Estimator,
    options: SolverOptions,
    names: set[str],
    covariance: CovarianceSettings | None,
) -> list[Stage]:
    stages = [column_selection.STAGE] if options.drops_columns else []
    if options.cross_validate:
        stages.append(cross_validation.STAGE)
    if options.row_capacity:
        stages.append(window_rows.STAGE)
    stages.append(coefficients.STAGE)
    if not names.isdisjoint([*outputs.STATISTICS, *outputs.SERIAL_STATISTICS]):
        stages.append(statistics.STAGE)
    if "durbin_watson" in names:
        stages.append(durbin_watson.STAGE)
    if "half_life" in names:
        stages.append(half_life.STAGE)
    if options.with_components:
        stages += [*estimator.get_component_stages(), components.STAGE]
    if covariance is not None:
        stages += covariance.stages
    if not options.intercept and names & {"rsquared", "rsquared_adj", "has_constant"}:
        stages.append(implicit_constant.STAGE)
    return stages
