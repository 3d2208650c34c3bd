"""PCA of a window that has fewer rows than columns, from the Gram matrix of its rows.

With Z the weighted and scaled rows, Z Zᵀ has the nonzero eigenvalues of Zᵀ Z, and each of its
eigenvectors u gives the loadings Zᵀ u. It needs the `window_rows` stage, and no cross products.
"""

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, Mask, reduce_any, sqrt, where
from ..linalg import eigen
from ..linalg.dense import add_multiple, compute_gram_matrix, dot
from ..linalg.eigen import Spectrum, allocate_spectrum, compute_eigenpairs, orient_vector
from ..moments.correlation import INVERSE_NORM, WindowCorrelation, compute_column_scales
from ..program import Solver
from ..spec import SolverOptions
from .pcr import regress_on_components

# The rows' eigenvalues have errors relative to the largest. Where a component's is below this
# fraction of it, as when the columns' units differ, the columns' Gram matrix is decomposed instead.
_MINIMUM_EIGENVALUE_RATIO = 1e-4


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return k * (2 * k + options.row_capacity + 4) + 1 + eigen.get_workspace_size(k)


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return options.row_capacity**2 * (k // 2 + 200)


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    k, count = window.k, options.component_count
    scales, workspace = allocate_buffer(workspace, 1, k)
    norms, workspace = allocate_buffer(workspace, 1, k)
    spectrum, workspace = allocate_spectrum(k, scales, workspace)
    factor, out_of_range = compute_column_scales(window, 0, k, options.scale, scales)
    trace = dot(scales, scales, k)
    singular = out_of_range | ~(trace > 0.0)
    active &= ~singular
    if reduce_any(active):
        column_count = _scale_rows(window, scales, norms, workspace)
        packed = Spectrum(column_count, norms, spectrum.values, spectrum.vectors)
        if not _decompose_rows(window, options, packed, trace, active, workspace):
            _decompose_columns(window, options, packed, active, workspace)
        for a in range(min(count, column_count)):
            if reduce_any(spectrum.values[a] > 0.0):
                _unpack_vector(get_subbuffer(spectrum.vectors, a, 0), scales, k, column_count)
    for j in range(k):
        window.correlation[k, j] = 0.0  # PCA is solved as a regression of zeros
    regress_on_components(
        window, options, outputs, spectrum, count, factor, singular, active, workspace
    )


@kernel
def _scale_rows(
    window: Reference[WindowCorrelation],
    scales: MatrixBuffer,
    norms: MatrixBuffer,
    factors: MatrixBuffer,
) -> int:
    """Convert the rows to Z, packed to the columns that vary. Write their norms, and count them."""
    k, column_count = window.k, 0
    for j in range(k):
        factors[j] = scales[j] * window.columns[INVERSE_NORM, j]
        norms[column_count] = scales[j]
        column_count += int(reduce_any(scales[j] > 0.0))
    for i in range(window.row_count):
        row, position = get_subbuffer(window.rows, i, 0), 0
        root_weight = row[k + window.q]
        for j in range(k):
            row[position] = row[j] * root_weight * factors[j]
            position += int(reduce_any(scales[j] > 0.0))
    return column_count


@kernel
def _decompose_rows(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    out: Spectrum,
    trace: FloatVector,
    active: Mask,
    workspace: MatrixBuffer,
) -> bool:
    """Return whether `out` now holds reliable eigenpairs of the columns."""
    rows, n, column_count = window.rows, window.row_count, out.n
    if n >= column_count:
        return False
    norms, workspace = allocate_buffer(workspace, 1, n)
    matrix, workspace = allocate_buffer(workspace, n, n)
    vectors, workspace = allocate_buffer(workspace, n, n)
    compute_gram_matrix(rows, n, column_count, matrix)
    for i in range(n):
        norms[i] = sqrt(matrix[i, i])
    count, fraction = min(options.component_count, n), options.variance_fraction
    by_row = Spectrum(n, norms, out.values, vectors)
    compute_eigenpairs(matrix, by_row, count, fraction, active, workspace)
    explained = 0.0
    for a in range(count):
        active &= ~(explained >= fraction * trace)
        if not reduce_any(active):
            break
        value, vector = out.values[a], get_subbuffer(out.vectors, a, 0)
        if reduce_any(active & ~(value > _MINIMUM_EIGENVALUE_RATIO * out.values[0])):
            return False
        explained += value
        for j in range(column_count):
            vector[j] = 0.0
        for i in range(n):
            add_multiple(vector, vectors[a, i], get_subbuffer(rows, i, 0), column_count)
        inverse = 1.0 / sqrt(dot(vector, vector, column_count))
        for j in range(column_count):
            vector[j] *= inverse
    return True


@kernel
def _decompose_columns(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    out: Spectrum,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    n, row_count = out.n, window.row_count
    columns, workspace = allocate_buffer(workspace, n, row_count)
    matrix, workspace = allocate_buffer(workspace, n, n)
    for i in range(row_count):
        for j in range(n):
            columns[j, i] = window.rows[i, j]
    compute_gram_matrix(columns, n, row_count, matrix)
    count = min(options.component_count, n)
    compute_eigenpairs(matrix, out, count, options.variance_fraction, active, workspace)


@kernel
def _unpack_vector(vector: MatrixBuffer, scales: MatrixBuffer, k: int, position: int) -> None:
    """Spread the first `position` entries over the columns that vary, with 0 for the others."""
    for j in range(k - 1, -1, -1):
        position -= int(reduce_any(scales[j] > 0.0))
        vector[j] = where(scales[j] > 0.0, vector[position], 0.0)
    orient_vector(vector, k)


SOLVER = Solver(solve, get_workspace_size, estimate_cost)
