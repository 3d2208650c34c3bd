"""Dense products and factorisations. A symmetric matrix is stored as its lower triangle."""

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.jit import kernel, reassociated
from ..compiler.simd import FloatVector, maximum, where

# A regressor is collinear if its entry on the inverse correlation matrix's diagonal exceeds this.
MAXIMUM_VARIANCE_INFLATION = 1e10


@reassociated
def dot(a: MatrixBuffer, b: MatrixBuffer, n: int) -> FloatVector:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@kernel
def add_multiple(out: MatrixBuffer, factor: FloatVector, vector: MatrixBuffer, n: int) -> None:
    for i in range(n):
        out[i] += factor * vector[i]


@reassociated
def multiply_symmetric(
    matrix: MatrixBuffer, vector: MatrixBuffer, out: MatrixBuffer, n: int
) -> None:
    """Write `matrix` times `vector`. Two rows at a time halve the stores to `out`."""
    out[0] = matrix[0, 0] * vector[0]
    for i in range(n % 2, n, 2):
        upper, lower = get_subbuffer(matrix, i, 0), get_subbuffer(matrix, i + 1, 0)
        a, b = vector[i], vector[i + 1]
        first, second = upper[i] * a + lower[i] * b, lower[i] * a + lower[i + 1] * b
        for j in range(i):
            first += upper[j] * vector[j]
            second += lower[j] * vector[j]
            out[j] += upper[j] * a + lower[j] * b
        out[i], out[i + 1] = first, second


@reassociated
def compute_gram_matrix(rows: MatrixBuffer, n: int, length: int, out: MatrixBuffer) -> None:
    """Write the products of `n` rows with each other, in blocks of 4 × 2 that stay in registers."""
    for i0 in range(0, n, 4):
        i1, i2, i3 = min(i0 + 1, n - 1), min(i0 + 2, n - 1), min(i0 + 3, n - 1)
        for j0 in range(0, i3 + 1, 2):
            j1 = min(j0 + 1, n - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for c in range(length):
                a, b = rows[j0, c], rows[j1, c]
                a0, b0 = a0 + a * rows[i0, c], b0 + b * rows[i0, c]
                a1, b1 = a1 + a * rows[i1, c], b1 + b * rows[i1, c]
                a2, b2 = a2 + a * rows[i2, c], b2 + b * rows[i2, c]
                a3, b3 = a3 + a * rows[i3, c], b3 + b * rows[i3, c]
            out[i0, j0], out[i1, j0], out[i2, j0], out[i3, j0] = a0, a1, a2, a3
            out[i0, j1], out[i1, j1], out[i2, j1], out[i3, j1] = b0, b1, b2, b3


@kernel
def factorise_ldl(matrix: MatrixBuffer, n: int) -> FloatVector:
    """Overwrite with L below the diagonal and 1/D on it, where the matrix is L D Lᵀ.

    A column that is collinear with earlier ones is dropped, with 1/D = 0. Return the rank.
    """
    rank = 0.0
    for i in range(n):
        row = get_subbuffer(matrix, i, 0)
        for j in range(1, i):
            row[j] -= dot(row, get_subbuffer(matrix, j, 0), j)
        pivot = row[i]
        for j in range(i):
            scaled = row[j] * matrix[j, j]
            pivot -= scaled * row[j]
            row[j] = scaled
        is_independent = pivot > 1.0 / MAXIMUM_VARIANCE_INFLATION
        row[i] = where(is_independent, 1.0 / pivot, 0.0)
        rank += where(is_independent, 1.0, 0.0)
    return rank


@kernel
def solve_ldl(factors: MatrixBuffer, vector: MatrixBuffer, n: int) -> None:
    """Overwrite `vector` with the solution of the factorised system."""
    for i in range(1, n):
        vector[i] -= dot(get_subbuffer(factors, i, 0), vector, i)
    for i in range(n):
        vector[i] *= factors[i, i]
    for i in range(n - 1, 0, -1):
        add_multiple(vector, -vector[i], get_subbuffer(factors, i, 0), i)


@kernel
def invert_unit_lower(factors: MatrixBuffer, out: MatrixBuffer, n: int) -> None:
    """Write the inverse of L to `out`."""
    for i in range(n):
        row = get_subbuffer(out, i, 0)
        for j in range(i):
            row[j] = 0.0
            add_multiple(row, -factors[i, j], get_subbuffer(out, j, 0), j + 1)
        row[i] = 1.0


@kernel
def factorise_correlation(
    correlation: MatrixBuffer,
    diagonal: MatrixBuffer,
    factors: MatrixBuffer,
    inflation: MatrixBuffer,
    lower: MatrixBuffer,
    n: int,
) -> tuple[FloatVector, FloatVector]:
    """Factorise the matrix with that `diagonal`. Return the rank, and the largest `inflation`.

    The inverse's diagonal goes to `inflation`, which may be `diagonal`, and L⁻¹ to `lower`.
    """
    for i in range(n):
        for j in range(i):
            factors[i, j] = correlation[i, j]
        factors[i, i] = diagonal[i]
    rank = factorise_ldl(factors, n)
    invert_unit_lower(factors, lower, n)
    for i in range(n):
        inflation[i] = 0.0
        for j in range(i + 1):
            inflation[j] += lower[i, j] * lower[i, j] * factors[i, i]
    largest = 0.0
    for i in range(n):
        largest = maximum(inflation[i], largest)
    return rank, largest
