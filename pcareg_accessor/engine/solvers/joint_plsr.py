"""Partial least squares with one set of components for all the targets (PLS2)."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..compiler.simd import Mask, sqrt
from ..linalg import eigen
from ..linalg.dense import add_multiple
from ..linalg.eigen import TIE_TOLERANCE, allocate_spectrum, compute_eigenpairs
from ..moments.correlation import WindowCorrelation
from ..program import Solver
from ..spec import SolverOptions
from . import plsr


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return (
        plsr.get_workspace_size(k, q, options)
        + (n := min(k, q)) * (n + 1)
        + eigen.get_workspace_size(n)
    )


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return plsr.estimate_cost(k, q, options) + 3 * options.component_count * min(k, q) ** 3


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    plsr.extract_components(
        _compute_joint_direction, window.q, window, options, outputs, active, workspace
    )


@kernel
def _compute_joint_direction(
    cross_products: MatrixBuffer,
    k: int,
    m: int,
    out: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> Mask:
    """Write the leading singular vector of `cross_products`, from its smaller Gram matrix."""
    n, by_target = min(k, m), m <= k
    gram, workspace = allocate_buffer(workspace, n, n)
    column_norms, workspace = allocate_buffer(workspace, 1, n)
    spectrum, workspace = allocate_spectrum(n, column_norms, workspace)
    vector_stride, element_stride = (k, 1) if by_target else (1, k)
    for i in range(n):
        for j in range(i + 1):
            total = 0.0
            for r in range(max(k, m)):
                total += (
                    cross_products[i * vector_stride + r * element_stride]
                    * cross_products[j * vector_stride + r * element_stride]
                )
            gram[i, j] = total
        column_norms[i] = sqrt(gram[i, i])
    compute_eigenpairs(gram, spectrum, 1, np.inf, active, workspace)
    for j in range(k):
        out[j] = 0.0 if by_target else spectrum.vectors[j]
    if by_target:
        for t in range(m):
            add_multiple(out, spectrum.vectors[t], get_subbuffer(cross_products, t, 0), k)
    return spectrum.values[0] - spectrum.values[1] < TIE_TOLERANCE * spectrum.values[0]


SOLVER = Solver(solve, get_workspace_size, estimate_cost)
