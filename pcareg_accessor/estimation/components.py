"""Loadings and scores, with consistent signs.

Scalars are (component, panel, target, window), and vectors (component, term, panel, ...).
"""

from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from ..engine.spec import FloatArray
from .estimates import Estimates
from .executors import ArrayFunction, RowMapping, Rows
from .prediction import evaluate_rows, map_in_sample_rows
from .predictors import read_targets


def build_component_index(estimates: Estimates) -> pd.Index:
    return pd.RangeIndex(1, estimates.options.component_count + 1, name="component")


def build_component_terms(estimates: Estimates) -> pd.Index:
    problem, with_target = estimates.problem, estimates.estimator.components_include_target
    return problem.build_terms(trailing=[problem.labels.target_name] * with_target)


def _list_sign_outputs(estimates: Estimates) -> list[str]:
    return ["signs"] * estimates.estimator.needs_sign_convention(estimates.problem.data.shape[1])


def _apply_signs(values: FloatArray, signs: FloatArray | None = None) -> FloatArray:
    if signs is None:
        return values
    return values * (signs[:, np.newaxis] if values.ndim > signs.ndim else signs)


def compute_signed_output(estimates: Estimates, name: str) -> FloatArray:
    if not (signs := _list_sign_outputs(estimates)):
        return estimates.copy_output(name)
    return estimates.executor.map_windows(_apply_signs, estimates.select_outputs(name, *signs))


def _list_projection_outputs(estimates: Estimates) -> list[str]:
    declared = estimates.estimator
    has_rotations = "x_rotations" in declared.outputs or declared.components_include_target
    vectors = "x_rotations" if has_rotations else "x_loadings"
    return [vectors, "centres", "scales", *estimates.mask_outputs]


def _evaluate_scores(
    estimates: Estimates, function: ArrayFunction, mapping: RowMapping, names: list[str]
) -> FloatArray:
    if signs := _list_sign_outputs(estimates):
        function = partial(_compute_signed_scores, function)
    names = [*signs, *names, *_list_projection_outputs(estimates)]
    return evaluate_rows(estimates, function, mapping, names)


def _compute_signed_scores(
    function: ArrayFunction, rows: Rows, signs: FloatArray, *outputs: FloatArray
) -> FloatArray:
    return function(rows, *outputs) * rows.align(signs, mask=False)


def compute_x_scores(estimates: Estimates, mapping: RowMapping) -> FloatArray:
    return _evaluate_scores(estimates, project_rows, mapping, [])


def project_rows(
    rows: Rows,
    rotations: FloatArray,
    centres: FloatArray,
    scales: FloatArray,
    is_excluded: FloatArray | None = None,
) -> FloatArray:
    columns = rows.data.iterate_regressors()
    if len(centres) > rows.data.regressor_count:  # the components of TLS span the target too
        columns = chain(columns, [read_targets(rows)])
    scores = rows.align(np.zeros_like(rotations[:, 0]))
    for j, column in enumerate(columns):
        centred = column - rows.align(centres[j], mask=False)
        term = rows.align(rotations[:, j], mask=False) * (
            centred / rows.align(scales[j], mask=False)
        )
        if is_excluded is not None and (flags := is_excluded[j - len(centres)]).any():
            term = np.where(rows.align(flags, mask=False), 0.0, term)
        scores += term
    return scores


def compute_y_scores(estimates: Estimates) -> FloatArray:
    names = ["y_loadings", "y_weights", "target_centre", "target_scale"]
    function = partial(_project_targets, estimates.is_joint)
    return _evaluate_scores(estimates, function, map_in_sample_rows(estimates.problem), names)


def _project_targets(
    joint: bool,
    rows: Rows,
    loadings: FloatArray,
    weights: FloatArray,
    centre: FloatArray,
    scale: FloatArray,
    *projection: FloatArray,
) -> FloatArray:
    deflated, scores = (read_targets(rows) - rows.align(centre)) / rows.align(scale), []
    for component, x_score in enumerate(project_rows(rows, *projection)):
        score = deflated * rows.align(weights[component])
        scores.append(score.sum(axis=1, keepdims=True) if joint else score)
        deflated = deflated - x_score * rows.align(loadings[component])
    return np.stack(scores)


def compute_vip(estimates: Estimates) -> FloatArray:
    outputs = estimates.select_outputs("y_explained", "x_weights", *estimates.mask_outputs)
    return estimates.executor.map_windows(_compute_importances, outputs, has_temporaries=True)


def _compute_importances(
    explained: FloatArray, weights: FloatArray, is_excluded: FloatArray | None = None
) -> FloatArray:
    total, count = np.nansum(explained, axis=0), weights.shape[1]
    weighted = np.nansum(explained[:, np.newaxis] * weights**2, axis=0)
    squares = weighted / np.where(total > 0, total, np.nan)
    if is_excluded is None:
        return np.sqrt(count * squares)  # type: ignore[no-any-return]
    return np.where(is_excluded[-count:], np.nan, np.sqrt((count - is_excluded.sum(0)) * squares))
