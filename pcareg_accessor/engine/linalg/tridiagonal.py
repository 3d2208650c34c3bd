"""A symmetric matrix in tridiagonal form: its eigenpairs one at a time, and shifted solves.

Counting eigenvalues (Sturm) cannot miss one or overlook a tie. Errors are relative to the largest
eigenvalue, so the caller decides whether a pair can be trusted.
"""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.simd import FloatVector, Mask, maximum, reduce_any, sqrt, where
from .dense import add_multiple, dot, multiply_symmetric

# A `band` buffer has these rows. ``band[SUBDIAGONAL, i]`` is the matrix entry (i, i - 1).
DIAGONAL, SUBDIAGONAL, REFLECTOR_SCALE, BAND_ROWS = range(4)


@kernel
def reduce_matrix(
    matrix: MatrixBuffer, band: MatrixBuffer, n: int, workspace: MatrixBuffer
) -> None:
    """Apply Householder's reduction, overwriting the matrix's rows with the reflectors."""
    product = workspace
    band[SUBDIAGONAL, 0] = 0.0
    for i in range(n - 1, 0, -1):
        reflector = get_subbuffer(matrix, i, 0)
        squares, last = dot(reflector, reflector, i), reflector[i - 1]
        band[SUBDIAGONAL, i] = subdiagonal = where(last > 0.0, -sqrt(squares), sqrt(squares))
        band[REFLECTOR_SCALE, i] = reflector_scale = where(
            squares > 1e-290, 1.0 / (squares - last * subdiagonal), 0.0
        )
        reflector[i - 1] = last - subdiagonal
        multiply_symmetric(matrix, reflector, product, i)
        add_multiple(product, -0.5 * reflector_scale * dot(product, reflector, i), reflector, i)
        for r in range(i):
            a, b = reflector_scale * reflector[r], reflector_scale * product[r]
            for j in range(r + 1):
                matrix[r, j] -= a * product[j] + b * reflector[j]
    for i in range(n):
        band[DIAGONAL, i] = matrix[i, i]


@kernel
def apply_reflectors(
    reflectors: MatrixBuffer,
    band: MatrixBuffer,
    n: int,
    vector: MatrixBuffer,
    inverse_transform: bool,
) -> None:
    """Transform a vector to the band's coordinates, or with `inverse_transform` from them."""
    for step in range(1, n):
        i = step if inverse_transform else n - step
        reflector = get_subbuffer(reflectors, i, 0)
        add_multiple(vector, -band[REFLECTOR_SCALE, i] * dot(reflector, vector, i), reflector, i)


@kernel
def compute_eigenvalue(
    band: MatrixBuffer, n: int, rank: int, upper_bound: FloatVector
) -> FloatVector:
    """Return the eigenvalue that `rank` others exceed, which lies in [0, upper_bound]."""
    low, step = 0.0, 0.25 * upper_bound
    for _ in range(27):
        # Testing three values at once lets the CPU overlap the latencies of their divisions.
        first, second, third = low + step, low + 2.0 * step, low + 3.0 * step
        a = b = c = 1.0
        count_a = count_b = count_c = 0.0
        for i in range(n):
            diagonal = band[DIAGONAL, i]
            coupling = maximum(band[SUBDIAGONAL, i] * band[SUBDIAGONAL, i], 1e-300)
            a = diagonal - first - coupling / a
            b = diagonal - second - coupling / b
            c = diagonal - third - coupling / c
            count_a += where(a >= 0.0, 1.0, 0.0)
            count_b += where(b >= 0.0, 1.0, 0.0)
            count_c += where(c >= 0.0, 1.0, 0.0)
        low = where(
            count_c > rank, third, where(count_b > rank, second, where(count_a > rank, first, low))
        )
        step *= 0.25
    return low + 2.0 * step


@kernel
def compute_eigenvector(
    band: MatrixBuffer, n: int, value: FloatVector, out: MatrixBuffer, workspace: MatrixBuffer
) -> None:
    """Write an unnormalised eigenvector of the band, by a twisted factorisation."""
    pivots, workspace = allocate_buffer(workspace, 2, n)
    minimum_pivot = 1e-30 * value
    for direction in range(2):
        schur_term = 0.0
        for step in range(n):
            i = n - 1 - step if direction else step
            pivot = band[DIAGONAL, i] - value - schur_term
            pivots[direction, i] = pivot = where(abs(pivot) > minimum_pivot, pivot, minimum_pivot)
            coupling = band[SUBDIAGONAL, i if direction else min(i + 1, n - 1)]
            schur_term = coupling * coupling / pivot
    minimum_residual, twist = np.inf, 0.0
    for i in range(n):
        residual = abs(pivots[0, i] + pivots[1, i] - (band[DIAGONAL, i] - value))
        twist = where(residual < minimum_residual, i, twist)
        minimum_residual = where(residual < minimum_residual, residual, minimum_residual)
    for i in range(n):
        out[i] = where(twist == i, 1.0, 0.0)
    for i in range(n - 2, -1, -1):
        out[i] = where(twist > i, -band[SUBDIAGONAL, i + 1] / pivots[0, i] * out[i + 1], out[i])
    for i in range(1, n):
        out[i] = where(twist < i, -band[SUBDIAGONAL, i] / pivots[1, i] * out[i - 1], out[i])


@kernel
def bound_largest_eigenvalue(band: MatrixBuffer, n: int, active: Mask) -> FloatVector:
    """Return a value just above the largest eigenvalue, by Laguerre's method from above."""
    diagonal, subdiagonal = get_subbuffer(band, DIAGONAL, 0), get_subbuffer(band, SUBDIAGONAL, 0)
    value = 1.001 * sqrt(dot(diagonal, diagonal, n) + 2.0 * dot(subdiagonal, subdiagonal, n))
    for _ in range(100):
        # `first` and `second` sum 1/(value - λ) and its square over the eigenvalues λ.
        first = second = inverse = slope = curvature = 0.0
        for i in range(n):
            schur_term = band[SUBDIAGONAL, i] * band[SUBDIAGONAL, i] * inverse
            inverse = 1.0 / (value - band[DIAGONAL, i] - schur_term)
            curvature = schur_term * (curvature - 2.0 * slope * slope) * inverse
            slope = (1.0 + schur_term * slope) * inverse
            first += slope
            second += slope * slope - curvature
        # The step never passes the eigenvalue. The factor guards against rounding error.
        step = 0.999999 * n / (first + sqrt(maximum((n - 1) * (n * second - first * first), 0.0)))
        margin = 1e-14 * value
        active &= step > 2.0 * margin
        if not reduce_any(active):
            break
        value -= where(active, step - margin, 0.0)
    return value


@inlined
def factorise_shifted(
    band: MatrixBuffer, n: int, value: FloatVector, pivots: MatrixBuffer
) -> FloatVector:
    """Write the inverse pivots of `value` minus the band. Count the eigenvalues above `value`."""
    inverse = greater_count = 0.0
    for i in range(n):
        inverse = 1.0 / (
            value - band[DIAGONAL, i] - band[SUBDIAGONAL, i] * band[SUBDIAGONAL, i] * inverse
        )
        pivots[i] = inverse
        greater_count += where(inverse < 0.0, 1.0, 0.0)
    return greater_count


@inlined
def solve_shifted(
    band: MatrixBuffer, n: int, pivots: MatrixBuffer, vector: MatrixBuffer, out: MatrixBuffer
) -> None:
    """Solve the system that `factorise_shifted` factorised."""
    entry = 0.0
    for i in range(n):
        out[i] = entry = (vector[i] + band[SUBDIAGONAL, i] * entry) * pivots[i]
    for i in range(n - 2, -1, -1):
        out[i] = entry = out[i] + band[SUBDIAGONAL, i + 1] * pivots[i] * entry
