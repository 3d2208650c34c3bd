"""Ordinary least squares, from the normal equations."""

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import Mask, reduce_any, sqrt, where
from ..linalg.dense import solve_ldl
from ..linalg.rank import (
    factorise_independent_columns,
    find_unidentified_terms,
    get_factorisation_size,
)
from ..moments.correlation import INVERSE_NORM, MEAN, WindowCorrelation
from ..moments.state import COUNT, WEIGHT
from ..outputs import MODEL_DF, SLOPES, STATUS
from ..program import Solver
from ..spec import OK, RANK_DEFICIENT, TOO_FEW_ROWS, SolverOptions


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return get_factorisation_size(k) + 3 * k


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return 0.5 * k**3 + q * k * k


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    """Solve on independent regressors. Every solution has these values for the identified terms."""
    k, correlation = window.k, window.correlation
    factorisation, workspace = factorise_independent_columns(correlation, k, False, workspace)
    is_deficient = factorisation.rank < k
    # The minimum row count allows for absent categories, so a fit may leave no residual.
    has_residuals = window.moments[COUNT] > factorisation.rank + int(options.intercept)
    status = where(has_residuals, where(is_deficient, RANK_DEFICIENT, OK), TOO_FEW_ROWS)
    for t in range(window.q):
        outputs[t, STATUS] = status
        outputs[t, MODEL_DF] = factorisation.rank
        for j in range(k):
            outputs[t, SLOPES + j] = correlation[k + t, j]
        solve_ldl(factorisation.factors, get_subbuffer(outputs, t, SLOPES), k)
    window.is_rank_deficient = reduce_any(active & is_deficient)
    if not window.is_rank_deficient:
        return
    means, workspace = allocate_buffer(workspace, 1, k)
    root_weight = sqrt(window.moments[WEIGHT])
    for j in range(k):
        inverse_deviation = root_weight * window.columns[INVERSE_NORM, j]
        mean = window.columns[MEAN, j] if options.intercept else 0.0
        means[j] = mean * where(inverse_deviation > 0.0, inverse_deviation, 1.0)
    is_excluded = get_subbuffer(outputs, 0, window.output_layout.is_excluded)
    find_unidentified_terms(correlation, factorisation, means, k, is_excluded, workspace)
    for t in range(1, window.q):
        for j in range(k + 1):
            is_excluded[t, j] = is_excluded[j]


SOLVER = Solver(solve, get_workspace_size, estimate_cost, excludes_terms=True)
