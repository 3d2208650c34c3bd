"""Ordinary least squares, from the normal equations."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import Mask, reduce_any, where
from ..linalg.dense import (
    MAXIMUM_VARIANCE_INFLATION,
    factorise_correlation,
    factorise_ldl,
    invert_unit_lower,
    solve_ldl,
)
from ..moments.correlation import INVERSE_NORM, MEAN, NORM, WindowCorrelation
from ..outputs import INTERCEPT, MODEL_DF, SLOPES, STATUS
from ..program import RefitHooks, Solver
from ..spec import OK, SINGULAR, SolverOptions

_NULL_TOLERANCE = 1e-6  # An entry of a null vector below this is rounding error.


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return 2 * k * k + k


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return 0.5 * k**3 + q * k * k


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    k = window.k
    factors, workspace = allocate_buffer(workspace, k, k)
    inflation, lower = allocate_buffer(workspace, 1, k)
    singular = factorise_correlation(window.correlation, factors, inflation, lower, k)
    for t in range(window.q):
        outputs[t, STATUS], outputs[t, MODEL_DF] = where(singular, SINGULAR, OK), k
        for j in range(k):
            outputs[t, SLOPES + j] = window.correlation[k + t, j]
        solve_ldl(factors, get_subbuffer(outputs, t, SLOPES), k)


def repair_refit(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    refits: MatrixBuffer,
    workspace: MatrixBuffer,
) -> None:
    """Solve a singular refit without its dependent regressors. Unidentified terms stay NaN.

    Every solution, the minimum-norm one included, has the same values for the other terms.
    """
    k, columns = window.k, window.columns
    if not reduce_any(refits[0, STATUS] == SINGULAR):
        return
    factors, workspace = allocate_buffer(workspace, k, k)
    lower, nan_if_unidentified = allocate_buffer(workspace, k, k)
    for i in range(k):
        nan_if_unidentified[i] = 0.0
        for j in range(i + 1):
            factors[i, j] = window.correlation[i, j]
    factorise_ldl(factors, k, 1.0 / MAXIMUM_VARIANCE_INFLATION, 0.0)
    invert_unit_lower(factors, lower, k)
    nan_if_no_intercept = 0.0
    for i in range(k):  # If pivot i was dropped, row i of L⁻¹ is a null vector.
        is_null, intercept_shift, magnitude = factors[i, i] == 0.0, 0.0, 0.0
        for j in range(i + 1):
            is_involved = is_null & (abs(lower[i, j]) > _NULL_TOLERANCE)
            nan_if_unidentified[j] += where(is_involved, np.nan, 0.0)
            inverse_norm = where(columns[NORM, j] > 0.0, columns[INVERSE_NORM, j], 1.0)
            term = where(is_involved, lower[i, j] * inverse_norm * columns[MEAN, j], 0.0)
            intercept_shift, magnitude = intercept_shift + term, magnitude + abs(term)
        shifts_intercept = abs(intercept_shift) > _NULL_TOLERANCE * magnitude
        nan_if_no_intercept += where(shifts_intercept, np.nan, 0.0)
    slopes = lower
    for t in range(window.q):
        is_singular, intercept = refits[t, STATUS] == SINGULAR, columns[MEAN, k + t]
        for j in range(k):
            slopes[j] = window.correlation[k + t, j]
        solve_ldl(factors, slopes, k)
        for j in range(k):
            slope = slopes[j] * columns[NORM, k + t] * columns[INVERSE_NORM, j]
            slope += where(columns[NORM, j] >= 0.0, 0.0, np.nan)  # NORM is NaN if out of range.
            intercept -= slope * columns[MEAN, j]
            refits[t, SLOPES + j] = where(
                is_singular, slope + nan_if_unidentified[j], refits[t, SLOPES + j]
            )
        refits[t, INTERCEPT] = where(
            is_singular, intercept + nan_if_no_intercept, refits[t, INTERCEPT]
        )


def get_refit_hooks() -> RefitHooks:
    return RefitHooks(repair_refit=repair_refit)


SOLVER = Solver(solve, get_workspace_size, estimate_cost, get_refit_hooks)
