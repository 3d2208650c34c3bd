"""Dense products and factorisations. A symmetric matrix is stored as its lower triangle."""

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.jit import inlined, kernel, reassociated
from ..compiler.simd import FloatVector, maximum, sqrt, where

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


@kernel
def normalise_vector(vector: MatrixBuffer, n: int) -> None:
    inverse = 1.0 / sqrt(dot(vector, vector, n))
    for j in range(n):
        vector[j] *= inverse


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


@inlined
def copy_symmetric(matrix: MatrixBuffer, out: MatrixBuffer, n: int) -> None:
    for i in range(n):
        for j in range(i + 1):
            out[i, j] = matrix[i, j]


@kernel
def factorise_ldl(matrix: MatrixBuffer, n: int) -> tuple[FloatVector, FloatVector]:
    """Overwrite a correlation matrix L D Lᵀ with L below the diagonal and 1/D on it.

    A column that is collinear with earlier ones is dropped, with 1/D = 0. Return the rank, and the
    determinant of the columns that remain.
    """
    rank, determinant = 0.0, 1.0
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
        determinant *= where(is_independent, pivot, 1.0)
    return rank, determinant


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
def compute_inflation(
    factors: MatrixBuffer, inflation: MatrixBuffer, lower: MatrixBuffer, n: int
) -> FloatVector:
    """Write the inverse's diagonal to `inflation` and L⁻¹ to `lower`. Return the largest entry."""
    invert_unit_lower(factors, lower, n)
    for i in range(n):
        inflation[i] = 0.0
        for j in range(i + 1):
            inflation[j] += lower[i, j] * lower[i, j] * factors[i, i]
    largest = 0.0
    for i in range(n):
        largest = maximum(inflation[i], largest)
    return largest
