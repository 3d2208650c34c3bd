"""PCA as a model: each row's projection on its window's components, and its residuals."""

import numpy as np

from ..engine.spec import FloatArray
from .components import project_rows
from .executors import Rows

OUTPUTS = "x_loadings", "centres", "scales"


def compute_projections(rows: Rows, *outputs: FloatArray) -> FloatArray:
    """Return the regressors projected on the principal components, in the data's units.

    `outputs` are OUTPUTS, and then ``is_excluded`` if windows drop columns.
    """
    loadings, centres, scales, *mask = outputs
    scores = project_rows(rows, *outputs)
    if mask:
        _complete_scores(scores, rows, *outputs)
    total: FloatArray = rows.align(loadings[0], mask=False) * scores[0]
    for vector, score in zip(loadings[1:], scores[1:], strict=True):
        is_used = rows.align(~np.isnan(vector).all(axis=0), mask=False) > 0
        np.add(total, rows.align(vector, mask=False) * score, out=total, where=is_used)
    return total * rows.align(scales, mask=False) + rows.align(centres)


def compute_residuals(rows: Rows, *outputs: FloatArray) -> FloatArray:
    return rows.data.read_regressors() - compute_projections(rows, *outputs)


def _complete_scores(scores: FloatArray, rows: Rows, *outputs: FloatArray) -> None:
    """Score the rows that lack a column of their window, as on the day after a delisting."""
    x = np.broadcast_to(rows.data.read_regressors(), (len(outputs[1]), *scores.shape[1:]))
    has_window = ~np.isnan(rows.align(outputs[2][0]))
    for panel, _, row in np.argwhere(np.isnan(scores[0]) & has_window):
        window = row if rows.window_indices is None else rows.window_indices[row]
        own_outputs = (values[..., panel, 0, window] for values in outputs)
        scores[:, panel, 0, row] = _fit_scores(x[:, panel, 0, row], *own_outputs)


def _fit_scores(
    values: FloatArray,
    loadings: FloatArray,
    centres: FloatArray,
    scales: FloatArray,
    is_excluded: FloatArray,
) -> FloatArray:
    """Return one row's least-squares scores, or NaN unless its values overdetermine them."""
    is_present = ~np.isnan(values) & (is_excluded[-len(values) :] == 0)
    scores, is_used = np.full(len(loadings), np.nan), ~np.isnan(loadings).all(axis=1)
    design = loadings[is_used][:, is_present].T
    if len(design) > design.shape[1] > 0:
        standardised = ((values - centres) / scales)[is_present]
        solution, _, rank, _ = np.linalg.lstsq(design, standardised, 1e-8)
        scores[is_used] = solution if rank == len(solution) else np.nan
    return scores
