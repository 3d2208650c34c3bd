"""PCA of a window that has fewer rows than columns, from the Gram matrix of its rows.

With Z the weighted and scaled rows, Z Zᵀ has the nonzero eigenvalues of Zᵀ Z, and each of its
eigenvectors u gives the loadings Zᵀ u. It needs the `window_rows` stage, and has one lane.
"""

from typing import NamedTuple

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, Mask, reduce_any, reduce_maximum, sqrt, where
from ..linalg import eigen
from ..linalg.blocked import combine_rows, compute_gram_matrix
from ..linalg.dense import dot, normalise_vector
from ..linalg.eigen import Spectrum, allocate_spectrum, compute_eigenpairs, orient_vector
from ..moments.correlation import INVERSE_NORM, MEAN, WindowCorrelation, compute_column_scales
from ..program import Solver
from ..spec import SolverOptions
from .pcr import regress_on_components

# The rows' eigenvalues have errors relative to the largest. Where a component's is below this
# fraction of it, as when the columns' units differ, the columns' Gram matrix is decomposed instead.
_MINIMUM_EIGENVALUE_RATIO = 1e-4


class _PackedRows(NamedTuple):
    """Z, on the valid rows and the columns that vary."""

    values: MatrixBuffer
    row_count: int
    column_count: int
    column_norms: MatrixBuffer


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return k * (2 * k + 2 * options.row_capacity + 7) + 1 + eigen.get_workspace_size(k)


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return options.row_capacity**2 * (k // 4 + 200)


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    k, count = window.k, options.component_count
    scales, workspace = allocate_buffer(workspace, 1, k)
    spectrum, workspace = allocate_spectrum(k, scales, workspace)
    factor, out_of_range = compute_column_scales(window, 0, k, options.scale, scales)
    trace = dot(scales, scales, k)
    singular = out_of_range | ~(trace > 0.0)
    active &= ~singular
    if reduce_any(active):
        rows, workspace = _pack_rows(window, options.row_capacity, scales, workspace)
        packed = Spectrum(rows.column_count, rows.column_norms, spectrum.values, spectrum.vectors)
        if not _decompose_rows(rows, options, packed, trace, active, workspace):
            _decompose_columns(rows, options, packed, active, workspace)
        for a in range(min(count, packed.n)):
            if reduce_any(spectrum.values[a] > 0.0):
                _unpack_vector(get_subbuffer(spectrum.vectors, a, 0), scales, k, packed.n)
    for j in range(k):
        window.correlation[k, j] = 0.0  # PCA is solved as a regression of zeros
    regress_on_components(
        window, options, outputs, spectrum, count, factor, singular, active, workspace
    )


@kernel
def _pack_rows(
    window: Reference[WindowCorrelation],
    capacity: int,
    scales: MatrixBuffer,
    workspace: MatrixBuffer,
) -> tuple[_PackedRows, MatrixBuffer]:
    k, row_count, column_count = window.k, 0, 0
    norms, workspace = allocate_buffer(workspace, 1, k)
    sources, workspace = allocate_buffer(workspace, k, 3)
    for j in range(k):
        if reduce_any(scales[j] > 0.0):
            norms[column_count], sources[column_count, 0] = scales[j], j
            sources[column_count, 1] = window.columns[MEAN, j]
            sources[column_count, 2] = scales[j] * window.columns[INVERSE_NORM, j]
            column_count += 1
    values, workspace = allocate_buffer(workspace, capacity, column_count)
    for slot in range(capacity):
        row = get_subbuffer(window.rows, slot, 0)
        if reduce_any(row[k] > 0.0):
            root_weight = sqrt(row[k])
            for j in range(column_count):
                centred = row[int(reduce_maximum(sources[j, 0]))] - sources[j, 1]
                values[row_count, j] = centred * sources[j, 2] * root_weight
            row_count += 1
    return _PackedRows(values, row_count, column_count, norms), workspace


@kernel
def _decompose_rows(
    rows: _PackedRows,
    options: Reference[SolverOptions],
    out: Spectrum,
    trace: FloatVector,
    active: Mask,
    workspace: MatrixBuffer,
) -> bool:
    """Return whether `out` now holds reliable eigenpairs of the columns."""
    values, n, column_count, _ = rows
    if n >= column_count:
        return False
    norms, workspace = allocate_buffer(workspace, 1, n)
    matrix, workspace = allocate_buffer(workspace, n, n)
    vectors, workspace = allocate_buffer(workspace, n, n)
    compute_gram_matrix(values, n, column_count, matrix)
    for i in range(n):
        norms[i] = sqrt(matrix[i, i])
    count, fraction = min(options.component_count, n), options.variance_fraction
    by_row = Spectrum(n, norms, out.values, vectors)
    compute_eigenpairs(matrix, by_row, count, fraction, active, workspace)
    explained, used_count = 0.0, 0
    while used_count < count and not reduce_any(explained >= fraction * trace):
        if not reduce_any(out.values[used_count] > _MINIMUM_EIGENVALUE_RATIO * out.values[0]):
            return False
        explained, used_count = explained + out.values[used_count], used_count + 1
    combine_rows(vectors, values, used_count, n, column_count, out.vectors)
    for a in range(used_count):
        normalise_vector(get_subbuffer(out.vectors, a, 0), column_count)
    return True


@kernel
def _decompose_columns(
    rows: _PackedRows,
    options: Reference[SolverOptions],
    out: Spectrum,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    values, row_count, n, _ = rows
    columns, workspace = allocate_buffer(workspace, n, row_count)
    matrix, workspace = allocate_buffer(workspace, n, n)
    for i in range(row_count):
        for j in range(n):
            columns[j, i] = values[i, j]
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
