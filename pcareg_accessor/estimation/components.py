"""Loadings and scores, with consistent signs.

Scalars are (component, panel, target, window), and vectors (component, term, panel, ...).
"""

from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from ..engine.spec import FloatArray
from .estimates import Estimates
from .executors import RowMapping, Rows
from .prediction import evaluate_rows, map_in_sample_rows, read_targets, sum_products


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
    return ["x_rotations" if has_rotations else "x_loadings", "centres", "scales"]


def compute_x_scores(estimates: Estimates, mapping: RowMapping) -> FloatArray:
    names = _list_projection_outputs(estimates) + _list_sign_outputs(estimates)
    return evaluate_rows(estimates, project_rows, mapping, names)


def project_rows(
    rows: Rows,
    rotations: FloatArray,
    centres: FloatArray,
    scales: FloatArray,
    signs: FloatArray | None = None,
) -> FloatArray:
    columns = rows.data.iterate_regressors()
    if len(centres) > rows.data.regressor_count:  # the components of TLS span the target too
        columns = chain(columns, [read_targets(rows)])
    standardised = (
        (column - rows.align(centre, mask=False)) / rows.align(scale, mask=False)
        for column, centre, scale in zip(columns, centres, scales, strict=True)
    )
    scores = sum_products(rows, rotations.swapaxes(0, 1), standardised)
    return scores if signs is None else scores * rows.align(signs, mask=False)


def compute_y_scores(estimates: Estimates) -> FloatArray:
    names = ["y_loadings", "y_weights", "target_centre", "target_scale"]
    names += _list_projection_outputs(estimates) + _list_sign_outputs(estimates)
    function = partial(_project_targets, estimates.is_joint)
    return evaluate_rows(estimates, function, map_in_sample_rows(estimates.problem), names)


def _project_targets(
    joint: bool,
    rows: Rows,
    loadings: FloatArray,
    weights: FloatArray,
    centre: FloatArray,
    scale: FloatArray,
    *projection: FloatArray,
) -> FloatArray:
    deflated = (read_targets(rows) - rows.align(centre)) / rows.align(scale)
    weights, scores = _apply_signs(weights, *projection[3:]), []
    for component, x_score in enumerate(project_rows(rows, *projection[:3])):
        score = deflated * rows.align(weights[component])
        scores.append(score.sum(axis=1, keepdims=True) if joint else score)
        deflated = deflated - x_score * rows.align(loadings[component])
    return np.stack(scores)


def compute_vip(estimates: Estimates) -> FloatArray:
    outputs = estimates.select_outputs("y_explained", "x_weights")
    return estimates.executor.map_windows(_compute_importances, outputs, has_temporaries=True)


def _compute_importances(explained: FloatArray, weights: FloatArray) -> FloatArray:
    total = np.nansum(explained, axis=0)
    weighted = np.nansum(explained[:, np.newaxis] * weights**2, axis=0)
    is_used = ~np.isnan(weights[0])
    squares = is_used.sum(axis=0) * weighted / np.where(total > 0, total, np.nan)
    return np.where(is_used, np.sqrt(squares), np.nan)
