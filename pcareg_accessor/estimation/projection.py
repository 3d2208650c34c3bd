"""PCA as a model: each row's projection on its window's components, and its residuals."""

import numpy as np

from ..engine.spec import FloatArray
from .components import project_rows
from .executors import Rows
from .prediction import standardise_residuals, sum_products

OUTPUTS = "x_loadings", "centres", "scales"


def compute_projections(
    drops_columns: bool, rows: Rows, loadings: FloatArray, centres: FloatArray, scales: FloatArray
) -> FloatArray:
    """Return the regressors projected on the principal components, in the data's units."""
    scores = project_rows(rows, loadings, centres, scales)
    if drops_columns:
        scores = _complete_scores(scores, rows, loadings, centres, scales)
    total = sum_products(rows, loadings, scores)
    return total * rows.align(scales, mask=False) + rows.align(centres)


def compute_residuals(drops_columns: bool, rows: Rows, *outputs: FloatArray) -> FloatArray:
    return rows.data.read_regressors() - compute_projections(drops_columns, rows, *outputs)


def compute_zscores(drops_columns: bool, rows: Rows, *outputs: FloatArray) -> FloatArray:
    *projection, resid_std = outputs
    residuals = compute_residuals(drops_columns, rows, *projection)
    return standardise_residuals(rows, residuals, resid_std)


def _complete_scores(scores: FloatArray, rows: Rows, *outputs: FloatArray) -> FloatArray:
    """Score the rows that lack a column of their window, as on the day after a delisting."""
    x = np.broadcast_to(rows.data.read_regressors(), (len(outputs[1]), *scores.shape[1:]))
    has_window = ~np.isnan(rows.align(np.fmax.reduce(outputs[1])))
    for panel, _, row in np.argwhere(np.isnan(scores[0]) & has_window):
        window = row if rows.window_indices is None else rows.window_indices[row]
        own_outputs = (values[..., panel, 0, window] for values in outputs)
        scores[:, panel, 0, row] = _fit_scores(x[:, panel, 0, row], *own_outputs)
    return scores


def _fit_scores(
    values: FloatArray, loadings: FloatArray, centres: FloatArray, scales: FloatArray
) -> FloatArray:
    """Return one row's least-squares scores, or NaN unless its values overdetermine them."""
    standardised, scores = (values - centres) / scales, np.full(len(loadings), np.nan)
    is_present, is_used = ~np.isnan(standardised), ~np.isnan(loadings).all(axis=1)
    design, is_complete = loadings[is_used][:, is_present].T, (is_present | np.isnan(centres)).all()
    if design.size and (len(design) > design.shape[1] or is_complete):
        solution, _, rank, _ = np.linalg.lstsq(design, standardised[is_present], 1e-8)
        scores[is_used] = solution if rank == len(solution) else np.nan
    return scores
