"""Products of large matrices, four rows at a time, so that partial sums stay in registers."""

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.jit import inlined, kernel, reassociated
from ..compiler.simd import FloatVector
from .dense import add_multiple, dot, multiply_symmetric


@reassociated
def compute_gram_matrix(rows: MatrixBuffer, n: int, length: int, out: MatrixBuffer) -> None:
    """Write the products of `n` rows with each other. A block at the edge repeats a row."""
    for i0 in range(0, n, 4):
        i1, i2, i3 = min(i0 + 1, n - 1), min(i0 + 2, n - 1), min(i0 + 3, n - 1)
        for j0 in range(0, i3 + 1, 3):
            j1, j2 = min(j0 + 1, n - 1), min(j0 + 2, n - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = 0.0
            for m in range(length):
                a, b, c = rows[j0, m], rows[j1, m], rows[j2, m]
                r0, r1, r2, r3 = rows[i0, m], rows[i1, m], rows[i2, m], rows[i3, m]
                a0, b0, c0 = a0 + a * r0, b0 + b * r0, c0 + c * r0
                a1, b1, c1 = a1 + a * r1, b1 + b * r1, c1 + c * r1
                a2, b2, c2 = a2 + a * r2, b2 + b * r2, c2 + c * r2
                a3, b3, c3 = a3 + a * r3, b3 + b * r3, c3 + c * r3
            out[i0, j0], out[i1, j0], out[i2, j0], out[i3, j0] = a0, a1, a2, a3
            out[i0, j1], out[i1, j1], out[i2, j1], out[i3, j1] = b0, b1, b2, b3
            out[i0, j2], out[i1, j2], out[i2, j2], out[i3, j2] = c0, c1, c2, c3


@reassociated
def multiply_large_symmetric(
    matrix: MatrixBuffer, vector: MatrixBuffer, out: MatrixBuffer, n: int
) -> None:
    """Write `matrix` times `vector`."""
    multiply_symmetric(matrix, vector, out, n % 4)
    for i in range(n % 4, n, 4):
        own, own_out = get_subbuffer(vector, 0, i), get_subbuffer(out, 0, i)
        multiply_symmetric(get_subbuffer(matrix, i, i), own, own_out, 4)
        a0, a1, a2, a3 = own[0], own[1], own[2], own[3]
        s0 = s1 = s2 = s3 = 0.0
        for j in range(i):
            m0, m1, m2, m3 = matrix[i, j], matrix[i + 1, j], matrix[i + 2, j], matrix[i + 3, j]
            b = vector[j]
            s0, s1, s2, s3 = s0 + m0 * b, s1 + m1 * b, s2 + m2 * b, s3 + m3 * b
            out[j] += m0 * a0 + m1 * a1 + m2 * a2 + m3 * a3
        own_out[0], own_out[1] = own_out[0] + s0, own_out[1] + s1
        own_out[2], own_out[3] = own_out[2] + s2, own_out[3] + s3


@reassociated
def subtract_projections(vector: MatrixBuffer, basis: MatrixBuffer, count: int, n: int) -> None:
    """Make `vector` orthogonal to the first `count` rows of `basis`, which are orthonormal."""
    for i in range(count % 4):
        row = get_subbuffer(basis, i, 0)
        add_multiple(vector, -dot(vector, row, n), row, n)
    for i in range(count % 4, count, 4):
        s0 = s1 = s2 = s3 = 0.0
        for j in range(n):
            s0, s1 = s0 + vector[j] * basis[i, j], s1 + vector[j] * basis[i + 1, j]
            s2, s3 = s2 + vector[j] * basis[i + 2, j], s3 + vector[j] * basis[i + 3, j]
        _add_four_rows(vector, (-s0, -s1, -s2, -s3), get_subbuffer(basis, i, 0), n)


@inlined
def _add_four_rows(
    out: MatrixBuffer, factors: tuple[FloatVector, ...], rows: MatrixBuffer, n: int
) -> None:
    f0, f1, f2, f3 = factors
    for j in range(n):
        out[j] = out[j] + f0 * rows[0, j] + f1 * rows[1, j] + f2 * rows[2, j] + f3 * rows[3, j]


@kernel
def combine_rows(
    factors: MatrixBuffer, rows: MatrixBuffer, count: int, n: int, length: int, out: MatrixBuffer
) -> None:
    """Write `factors`, of shape (count, n), times `rows`, of shape (n, length)."""
    for a in range(count):
        for j in range(length):
            out[a, j] = 0.0
        for i in range(n % 4):
            add_multiple(get_subbuffer(out, a, 0), factors[a, i], get_subbuffer(rows, i, 0), length)
    for i in range(n % 4, n, 4):
        for a in range(count):
            own = factors[a, i], factors[a, i + 1], factors[a, i + 2], factors[a, i + 3]
            _add_four_rows(get_subbuffer(out, a, 0), own, get_subbuffer(rows, i, 0), length)
