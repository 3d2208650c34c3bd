"""A small tridiagonal matrix that has the leading eigenpairs of a large one, by Lanczos's method.

The number of steps depends on the spectrum and not on the size. Null directions, of which a window
with more columns than rows has many, cost none.
"""

import math

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.simd import FloatVector, Mask, reduce_any, sqrt
from . import tridiagonal
from .blocked import multiply_large_symmetric, subtract_projections
from .dense import add_multiple, dot
from .tridiagonal import DIAGONAL, SUBDIAGONAL

_CHECK_INTERVAL = 6  # the number of steps between tests for convergence
_RESTART_STEPS = 12
# These bound the residuals of the requested eigenpairs and of the next one, relative to the
# difference between the last requested eigenvalue and the next.
_VECTOR_TOLERANCE, _VALUE_TOLERANCE = 1e-12, 1e-3


@kernel
def reduce_matrix(
    matrix: MatrixBuffer,
    basis: MatrixBuffer,
    band: MatrixBuffer,
    n: int,
    pair_count: int,
    trace: FloatVector,
    active: Mask,
    workspace: MatrixBuffer,
) -> int:
    """Write orthonormal rows of `basis`, and the matrix in that basis to `band`.

    Return the row count, or 0 if a full reduction is faster or needed. `workspace` has 3 n vectors.
    """
    if n < 80 + 8 * pair_count:
        return 0
    size, maximum_size = 2 * pair_count + 2, 3 * n // 5
    _start_sequence(basis, band, n, 0)
    _extend_sequence(matrix, basis, band, n, 0, size)
    while True:
        if size >= maximum_size:
            return 0
        _extend_sequence(matrix, basis, band, n, size, size + _CHECK_INTERVAL)
        size += _CHECK_INTERVAL
        next_value = tridiagonal.compute_eigenvalue(band, size, pair_count, 1.001 * trace)
        if _has_converged(band, size, pair_count, next_value, trace, active, workspace):
            break
    # A Krylov sequence finds a repeated eigenvalue only once, so a second one checks for repeats.
    _start_sequence(basis, band, n, size)
    _extend_sequence(matrix, basis, band, n, size, size + _RESTART_STEPS)
    restart, threshold = get_subbuffer(band, 0, size), next_value + 1e-12 * trace
    missed_count = tridiagonal.factorise_shifted(restart, _RESTART_STEPS, threshold, workspace)
    return 0 if reduce_any(active & (missed_count > 0.0)) else size


@kernel
def _start_sequence(basis: MatrixBuffer, band: MatrixBuffer, n: int, index: int) -> None:
    for j in range(n):
        basis[index, j] = math.sin((1.0 + index + j) ** 2)  # pseudo-random
    _orthonormalise_row(basis, n, index)
    band[SUBDIAGONAL, index] = 0.0


@kernel
def _extend_sequence(
    matrix: MatrixBuffer, basis: MatrixBuffer, band: MatrixBuffer, n: int, first: int, end: int
) -> None:
    for i in range(first, end):
        vector, product = get_subbuffer(basis, i, 0), get_subbuffer(basis, i + 1, 0)
        multiply_large_symmetric(matrix, vector, product, n)
        band[DIAGONAL, i] = dot(vector, product, n)
        add_multiple(product, -band[DIAGONAL, i], vector, n)
        add_multiple(product, -band[SUBDIAGONAL, i], get_subbuffer(basis, max(i - 1, 0), 0), n)
        band[SUBDIAGONAL, i + 1] = _orthonormalise_row(basis, n, i + 1)


@kernel
def _orthonormalise_row(basis: MatrixBuffer, n: int, index: int) -> FloatVector:
    """Apply Gram-Schmidt to row `index`, repeating it after cancellation. Return the norm."""
    vector = get_subbuffer(basis, index, 0)
    squares = dot(vector, vector, n)
    for _ in range(3):
        subtract_projections(vector, basis, index, n)
        previous, squares = squares, dot(vector, vector, n)
        if not reduce_any(squares < 0.25 * previous):
            break
    inverse = 1.0 / sqrt(squares)
    for j in range(n):
        vector[j] *= inverse
    return sqrt(squares)


@kernel
def _has_converged(
    band: MatrixBuffer,
    size: int,
    pair_count: int,
    next_value: FloatVector,
    trace: FloatVector,
    active: Mask,
    workspace: MatrixBuffer,
) -> bool:
    """Test the residuals from the last pair up, since that one converges last."""
    vector, eigengap = workspace, 0.0
    for step in range(pair_count + 1):
        rank = pair_count - 1 - step if step < pair_count else pair_count
        value = tridiagonal.compute_eigenvalue(band, size, rank, 1.001 * trace)
        eigengap = eigengap if step else value - next_value
        tridiagonal.compute_eigenvector(band, size, value, vector, get_subbuffer(vector, 0, size))
        residual = band[SUBDIAGONAL, size] * abs(vector[size - 1]) / sqrt(dot(vector, vector, size))
        tolerance = _VECTOR_TOLERANCE if rank < pair_count else _VALUE_TOLERANCE
        if reduce_any(active & ~(residual <= tolerance * eigengap)):
            return False
    return True
