"""All eigenpairs by Jacobi's method, which is accurate for columns of any scales."""

from ..compiler.buffers import MatrixBuffer
from ..compiler.jit import kernel
from ..compiler.simd import Mask, reduce_any, sqrt, where


@kernel
def diagonalise_matrix(matrix: MatrixBuffer, vectors: MatrixBuffer, n: int, active: Mask) -> None:
    """Rotate `matrix` until it is diagonal. Write its eigenvectors to the rows of `vectors`."""
    for i in range(n):
        for j in range(n):
            vectors[i, j] = 1.0 if i == j else 0.0
    for _ in range(60):
        rotated = False
        for p in range(n - 1):
            for q in range(p + 1, n):
                first, second, off_diagonal = matrix[p, p], matrix[q, q], matrix[q, p]
                rotating = active & (off_diagonal * off_diagonal > 1e-32 * abs(first * second))
                if not reduce_any(rotating):
                    continue
                rotated = True
                half_difference = 0.5 * (second - first)
                root = sqrt(half_difference * half_difference + off_diagonal * off_diagonal)
                signed_root = where(half_difference < 0.0, -root, root)
                tangent = where(rotating, off_diagonal / (half_difference + signed_root), 0.0)
                cosine = where(rotating, sqrt(0.5 + 0.5 * abs(half_difference) / root), 1.0)
                sine = tangent * cosine
                for i in range(n):
                    index_p, index_q = (max(i, p), min(i, p)), (max(i, q), min(i, q))
                    a, b = matrix[index_p], matrix[index_q]
                    matrix[index_p], matrix[index_q] = cosine * a - sine * b, sine * a + cosine * b
                    a, b = vectors[p, i], vectors[q, i]
                    vectors[p, i], vectors[q, i] = cosine * a - sine * b, sine * a + cosine * b
                matrix[p, p] = first - tangent * off_diagonal
                matrix[q, q] = second + tangent * off_diagonal
                matrix[q, p] = where(rotating, 0.0, off_diagonal)
        if not rotated:
            return
