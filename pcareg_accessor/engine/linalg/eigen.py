"""The leading eigenpairs of a matrix of cross products, by the fastest reliable method."""

from typing import NamedTuple

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.simd import FloatVector, Mask, maximum, minimum, reduce_any, where
from . import lanczos, tridiagonal
from .dense import add_multiple, copy_symmetric, dot, normalise_vector
from .jacobi import diagonalise_matrix

# Relative to `compute_error_scale`, an eigenvalue below NULL_TOLERANCE counts as 0, and two that
# differ by less than TIE_TOLERANCE count as equal.
NULL_TOLERANCE, TIE_TOLERANCE = 1e-10, 1e-11
MAXIMUM_JACOBI_SIZE = 8
# Signs come from a projection on 1 / (_IRRATIONAL + j), to which no simple vector is orthogonal.
_IRRATIONAL = 0.7390851332151607


class Spectrum(NamedTuple):
    n: int
    column_norms: MatrixBuffer  # the square roots of the diagonal
    values: MatrixBuffer  # n + 1 eigenvalues in descending order, padded with 0
    vectors: MatrixBuffer  # one eigenvector in each row


def get_workspace_size(n: int) -> int:
    """Return the workspace that `allocate_spectrum` and `compute_eigenpairs` take together."""
    return 2 * n * n + (4 + tridiagonal.BAND_ROWS) * n + 1


@inlined
def allocate_spectrum(
    n: int, column_norms: MatrixBuffer, workspace: MatrixBuffer
) -> tuple[Spectrum, MatrixBuffer]:
    values, workspace = allocate_buffer(workspace, 1, n + 1)
    vectors, workspace = allocate_buffer(workspace, n, n)
    return Spectrum(n, column_norms, values, vectors), workspace


@kernel
def compute_error_scale(vector: MatrixBuffer, column_norms: MatrixBuffer, n: int) -> FloatVector:
    """Return (Σ |vectorⱼ| normⱼ)², to which the rounding error of vᵀAv is proportional."""
    total = 0.0
    for j in range(n):
        total += abs(vector[j]) * column_norms[j]
    return total * total


@kernel
def compute_eigenpairs(
    matrix: MatrixBuffer,
    out: Spectrum,
    component_count: int,
    variance_fraction: float,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    """Find the leading eigenpairs and the next eigenvalue. The matrix is overwritten.

    It stops at `component_count` pairs, or at `variance_fraction` of the trace. Zero eigenvalues
    get vectors only if `component_count` exceeds the size.
    """
    n = out.n
    out.values[n] = 0.0
    if n > MAXIMUM_JACOBI_SIZE and component_count <= n:
        active = _compute_by_tridiagonalisation(
            matrix, out, component_count, variance_fraction, active, workspace
        )
    if reduce_any(active):
        _compute_by_rotations(matrix, out, component_count, active, workspace)
    for rank in range(min(component_count, n)):
        orient_vector(get_subbuffer(out.vectors, rank, 0), n)


@kernel
def orient_vector(vector: MatrixBuffer, n: int) -> None:
    """Rounding error can flip a sign, and separate passes over one window must agree."""
    projection = 0.0
    for j in range(n):
        projection += vector[j] * (1.0 / (_IRRATIONAL + j))
    for j in range(n):
        vector[j] = where(projection < 0.0, -vector[j], vector[j])


@kernel
def _compute_by_rotations(
    matrix: MatrixBuffer, out: Spectrum, component_count: int, active: Mask, workspace: MatrixBuffer
) -> None:
    """Apply Jacobi's method in the `active` lanes."""
    n = out.n
    vectors, workspace = allocate_buffer(workspace, n, n)
    diagonalise_matrix(matrix, vectors, n, active)
    for i in range(n):
        error_scale = compute_error_scale(get_subbuffer(vectors, i, 0), out.column_norms, n)
        matrix[i, i] = where(matrix[i, i] <= NULL_TOLERANCE * error_scale, 0.0, matrix[i, i])
    for rank in range(min(component_count + 1, n)):
        value, argmax = -1.0, 0.0
        for i in range(n):
            is_larger = matrix[i, i] > value
            value, argmax = where(is_larger, matrix[i, i], value), where(is_larger, i, argmax)
        out.values[rank] = where(active, value, out.values[rank])
        for i in range(n):
            selected = active & (argmax == i)
            if reduce_any(selected):
                matrix[i, i] = where(selected, -1.0, matrix[i, i])
                for j in range(n):
                    out.vectors[rank, j] = where(selected, vectors[i, j], out.vectors[rank, j])


@kernel
def _compute_by_tridiagonalisation(
    matrix: MatrixBuffer,
    out: Spectrum,
    component_count: int,
    variance_fraction: float,
    active: Mask,
    workspace: MatrixBuffer,
) -> Mask:
    """Apply the tridiagonal method, and return the lanes where its result is unreliable."""
    n = out.n
    basis, workspace = allocate_buffer(workspace, n, n)
    band, workspace = allocate_buffer(workspace, tridiagonal.BAND_ROWS, n)
    trace, minimum_diagonal, maximum_diagonal = 0.0, np.inf, 0.0
    for i in range(n):
        trace += matrix[i, i]
        minimum_diagonal = minimum(
            where(matrix[i, i] > 0.0, matrix[i, i], np.inf), minimum_diagonal
        )
        maximum_diagonal = maximum(matrix[i, i], maximum_diagonal)
    size = lanczos.reduce_matrix(matrix, basis, band, n, component_count, trace, active, workspace)
    if size == 0:  # Lanczos's method does not apply, so `basis` holds Householder reflectors.
        size = n
        copy_symmetric(matrix, basis, n)
        tridiagonal.reduce_matrix(basis, band, n, workspace)

    null_threshold = where(
        minimum_diagonal >= 1e-3 * maximum_diagonal, NULL_TOLERANCE * minimum_diagonal, -1.0
    )
    unreliable, pending = False, active
    value = tridiagonal.compute_eigenvalue(band, size, 0, 1.001 * trace)
    largest, explained = value, 0.0
    for rank in range(min(component_count + 1, n)):
        pending &= value > null_threshold
        out.values[rank] = where(value > null_threshold, value, 0.0)
        pending &= ~(explained >= variance_fraction * trace)
        if rank == component_count or not reduce_any(pending):
            for later in range(rank + 1, n):
                out.values[later] = 0.0
            break
        vector = get_subbuffer(out.vectors, rank, 0)
        coordinates, remaining_workspace = allocate_buffer(workspace, 1, n)
        tridiagonal.compute_eigenvector(band, size, value, coordinates, remaining_workspace)
        for j in range(n):
            vector[j] = coordinates[j] if size == n else 0.0
        if size == n:
            tridiagonal.apply_reflectors(basis, band, n, vector, True)
        else:
            for i in range(size):
                add_multiple(vector, coordinates[i], get_subbuffer(basis, i, 0), n)
        for earlier in range(rank):
            other = get_subbuffer(out.vectors, earlier, 0)
            add_multiple(vector, -dot(vector, other, n), other, n)
        normalise_vector(vector, n)
        error_scale = compute_error_scale(vector, out.column_norms, n)
        explained += value
        next_value = tridiagonal.compute_eigenvalue(band, size, rank + 1, value)
        separated = value - next_value > 1e-9 * largest
        unreliable |= pending & ~(
            separated
            & (error_scale >= 1e-3 * maximum_diagonal)
            & (value > NULL_TOLERANCE * error_scale)
        )
        value = next_value
    return unreliable
