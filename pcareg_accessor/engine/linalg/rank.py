"""Factorise a correlation matrix of any rank, and find the terms that it does not identify."""

from typing import NamedTuple

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.simd import FloatVector, maximum, reduce_any, where
from .dense import (
    MAXIMUM_VARIANCE_INFLATION,
    compute_inflation,
    copy_symmetric,
    dot,
    factorise_ldl,
    solve_ldl,
)

_SQUARED_ROUNDING = 1e-16  # the error of a null vector's quadratic form, over its squared norm


class Factorisation(NamedTuple):
    """LDLᵀ of a largest set of independent columns. The others have 1/D = 0, and slopes of 0."""

    factors: MatrixBuffer
    lower: MatrixBuffer  # L⁻¹
    inflation: MatrixBuffer  # the diagonal of the inverse
    rank: FloatVector


def get_factorisation_size(n: int) -> int:
    return 2 * n * n + 2 * n


@inlined
def factorise_independent_columns(
    correlation: MatrixBuffer, n: int, needs_inverse: bool, workspace: MatrixBuffer
) -> tuple[Factorisation, MatrixBuffer]:
    """Return the factorisation, and the remaining workspace.

    Its `lower` and `inflation` may be unset, unless `needs_inverse` or columns that vary are
    collinear.
    """
    factors, workspace = allocate_buffer(workspace, n, n)
    lower, workspace = allocate_buffer(workspace, n, n)
    inflation, workspace = allocate_buffer(workspace, 1, n)
    diagonal, workspace = allocate_buffer(workspace, 1, n)
    copy_symmetric(correlation, factors, n)
    rank, determinant = factorise_ldl(factors, n)
    varying_count = 0.0
    for i in range(n):
        varying_count += correlation[i, i]
    # No inflation exceeds the reciprocal of the determinant.
    may_be_collinear = (rank < varying_count) | (determinant * MAXIMUM_VARIANCE_INFLATION < 1.0)
    if needs_inverse or reduce_any(may_be_collinear):
        factorisation = Factorisation(factors, lower, inflation, rank)
        rank = _drop_inflated_columns(correlation, factorisation, diagonal, n)
    return Factorisation(factors, lower, inflation, rank), workspace


@kernel
def _drop_inflated_columns(
    correlation: MatrixBuffer, factorisation: Factorisation, diagonal: MatrixBuffer, n: int
) -> FloatVector:
    """No pivot reveals a dependence in which the last column has a small part. Return the rank."""
    factors, lower, inflation, rank = factorisation
    for i in range(n):
        diagonal[i] = correlation[i, i]
    while True:
        largest = compute_inflation(factors, inflation, lower, n)
        is_collinear = largest > MAXIMUM_VARIANCE_INFLATION
        if not reduce_any(is_collinear):
            return rank
        copy_symmetric(correlation, factors, n)
        for i in range(n):  # A diagonal entry of 0 drops the column that has the largest part.
            is_largest = is_collinear & (inflation[i] == largest)
            factors[i, i] = diagonal[i] = where(is_largest, 0.0, diagonal[i])
            is_collinear &= ~is_largest
        rank = factorise_ldl(factors, n)[0]


@kernel
def find_unidentified_terms(
    correlation: MatrixBuffer,
    factorisation: Factorisation,
    means: MatrixBuffer,
    n: int,
    out: MatrixBuffer,
    workspace: MatrixBuffer,
) -> None:
    """Write 1 for the intercept, and then for each column, where a null vector involves it.

    `means` are the columns' means over their deviations. A constant column has its mean alone.
    Each dropped column minus its regression on the others is a null vector. A term is involved if
    leaving it out of that regression would more than double the residual sum of squares.
    """
    factors, _, inflation, _ = factorisation
    slopes, products = allocate_buffer(workspace, 1, n)
    out[0], has_dependence = 0.0, False
    for i in range(n):
        is_dropped, is_constant = factors[i, i] == 0.0, correlation[i, i] == 0.0
        out[1 + i] = where(is_dropped, 1.0, 0.0)
        out[0] = where(is_constant & (means[i] != 0.0), 1.0, out[0])
        has_dependence |= reduce_any(is_dropped & ~is_constant)
    if not has_dependence:
        return
    for j in range(n):
        slopes[j] = means[j]
    solve_ldl(factors, slopes, n)
    intercept_inflation = 1.0 + dot(slopes, means, n)
    for i in range(n):
        is_dependent = (factors[i, i] == 0.0) & (correlation[i, i] > 0.0)
        if not reduce_any(is_dependent):
            continue
        for j in range(n):
            slopes[j] = products[j] = correlation[max(i, j), min(i, j)]
        solve_ldl(factors, slopes, n)
        squares = maximum(1.0 - dot(slopes, products, n), 0.0)
        squares += _SQUARED_ROUNDING * (1.0 + dot(slopes, slopes, n))
        flags = get_subbuffer(out, 0, 1)
        for j in range(n):
            is_involved = slopes[j] * slopes[j] > inflation[j] * squares
            flags[j] = where(is_dependent & is_involved, 1.0, flags[j])
        shift = means[i] - dot(slopes, means, n)
        out[0] = where(is_dependent & (shift * shift > intercept_inflation * squares), 1.0, out[0])
