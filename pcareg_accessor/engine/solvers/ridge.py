"""Ridge regression, with its penalty κ given or selected by generalised cross-validation.

With T the regressors' matrix in tridiagonal form, c the target's correlations in that basis and
z = (T + κ)⁻¹c, the unexplained fraction of the target's variance is 1 - cᵀz - κ zᵀz, and the
degrees of freedom are k - κ tr (T + κ)⁻¹. So a candidate costs O(k), and needs no eigenvectors.
``options.parameters`` holds the candidates in descending order.
"""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, Mask, maximum, reduce_any, sqrt, where
from ..linalg import tridiagonal
from ..linalg.dense import MAXIMUM_VARIANCE_INFLATION, dot
from ..linalg.tridiagonal import SUBDIAGONAL
from ..moments.correlation import WindowCorrelation, compute_column_scales, compute_effective_count
from ..outputs import HYPERPARAMETER, MODEL_DF, SLOPES, STATUS
from ..program import Solver
from ..spec import OK, SINGULAR, SolverOptions


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return k * (k + q + tridiagonal.BAND_ROWS + 3) + q


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return k**3 + q * 2 * k * k + (1 + len(options.parameters)) * k * (12 + 6 * q)


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    k, q = window.k, window.q
    scales, workspace = allocate_buffer(workspace, 1, k)
    matrix, workspace = allocate_buffer(workspace, k, k)
    band, workspace = allocate_buffer(workspace, tridiagonal.BAND_ROWS, k)
    projections, workspace = allocate_buffer(workspace, q, k)
    best_scores, workspace = allocate_buffer(workspace, 1, q)
    pivots, solved = allocate_buffer(workspace, 1, k)
    singular, constant_count = _build_matrix(window, options.scale, scales, matrix)
    tridiagonal.reduce_matrix(matrix, band, k, solved)
    for t in range(q):
        for j in range(k):
            projections[t, j] = window.correlation[k + t, j] * scales[j]
        tridiagonal.apply_reflectors(matrix, band, k, get_subbuffer(projections, t, 0), False)
        best_scores[t] = np.inf

    total_df = compute_effective_count(window) - int(options.intercept)
    if not options.is_refit:
        for candidate in range(len(options.parameters)):
            penalty = where(active, options.parameters[candidate], 1.0)
            model_df = _factorise_penalised(band, k, penalty, pivots)[0]
            model_df -= constant_count / (1.0 + penalty)
            is_within_limit = model_df <= 0.5 * total_df
            is_candidate = active & (is_within_limit | (candidate == 0))
            if not reduce_any(is_candidate):
                break
            factor = 1.0 / ((total_df - model_df) * (total_df - model_df))
            for t in range(q):
                projection = get_subbuffer(projections, t, 0)
                tridiagonal.solve_shifted(band, k, pivots, projection, solved)  # `solved` is -z.
                unexplained = 1.0 + dot(projection, solved, k) - penalty * dot(solved, solved, k)
                score = where(is_within_limit, maximum(unexplained, 0.0) * factor, np.inf)
                is_better = is_candidate & ((score < best_scores[t]) | (candidate == 0))
                best_scores[t] = where(is_better, score, best_scores[t])
                outputs[t, HYPERPARAMETER] = where(is_better, penalty, outputs[t, HYPERPARAMETER])

    for t in range(q):
        penalty, slopes = outputs[t, HYPERPARAMETER], get_subbuffer(outputs, t, SLOPES)
        model_df, is_definite = _factorise_penalised(band, k, penalty, pivots)
        outputs[t, MODEL_DF] = model_df - constant_count / (1.0 + penalty)
        outputs[t, STATUS] = where(singular | ~is_definite, SINGULAR, OK)
        tridiagonal.solve_shifted(band, k, pivots, get_subbuffer(projections, t, 0), slopes)
        tridiagonal.apply_reflectors(matrix, band, k, slopes, True)
        for j in range(k):
            slopes[j] *= -scales[j]


@kernel
def _build_matrix(
    window: Reference[WindowCorrelation], scale: bool, scales: MatrixBuffer, matrix: MatrixBuffer
) -> tuple[Mask, FloatVector]:
    """Write the cross products over their mean diagonal entry, with 1 for a constant column.

    Return a mask of the lanes with no solution, and the number of constant columns.
    """
    k, moment_layout = window.k, window.moment_layout
    out_of_range = compute_column_scales(window, 0, k, scale, scales)[1]
    trace = dot(scales, scales, k)
    included_count = constant_count = 0.0
    for j in range(k):
        included_count += moment_layout.is_included[j]
    factor = 1.0 if scale else sqrt(included_count / trace)
    for i in range(k):
        scales[i] *= factor
        for j in range(i):
            matrix[i, j] = window.correlation[i, j] * scales[i] * scales[j]
        matrix[i, i] = where(scales[i] > 0.0, scales[i] * scales[i], 1.0)
        constant_count += where(scales[i] > 0.0, 0.0, 1.0)
    return out_of_range | ~(trace > 0.0), constant_count


@kernel
def _factorise_penalised(
    band: MatrixBuffer, k: int, penalty: FloatVector, pivots: MatrixBuffer
) -> tuple[FloatVector, Mask]:
    """Factorise -(T + κ). Return the degrees of freedom, and where it is well conditioned."""
    positive_count = tridiagonal.factorise_shifted(band, k, -penalty, pivots)
    # tr (T + κ)⁻¹ is the derivative of log det (T + κ), so it sums each log pivot's derivative.
    inverse_trace = slope = 0.0
    for i in range(k):
        coupling = band[SUBDIAGONAL, i] * band[SUBDIAGONAL, i] * pivots[max(i - 1, 0)]
        slope = (coupling * slope - 1.0) * pivots[i]
        inverse_trace += slope
    is_definite = (positive_count == k) & (inverse_trace <= k * MAXIMUM_VARIANCE_INFLATION)
    return k - penalty * inverse_trace, is_definite


SOLVER = Solver(solve, get_workspace_size, estimate_cost)
