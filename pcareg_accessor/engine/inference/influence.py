"""Each row's influence on the OLS coefficients, from which the sandwich estimators are summed."""

from typing import NamedTuple

from ..compiler.buffers import MatrixBuffer, allocate_buffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference
from ..context import WindowContext
from ..linalg.dense import solve_ldl
from ..linalg.rank import factorise_independent_columns, get_factorisation_size
from ..moments.correlation import INVERSE_NORM, MEAN
from ..moments.residuals import centre_loaded_row, compute_residual
from ..moments.state import WEIGHT
from ..program import Workload


class Influence(NamedTuple):
    factors: MatrixBuffer  # the LDLᵀ factors of the regressors' correlation matrix
    centred: MatrixBuffer  # the row's k + q values minus their means
    direction: MatrixBuffer  # the slopes' entries of (XᵀWX)⁻¹ x
    values: MatrixBuffer  # (target, term), with the intercept first


def get_influence_size(workload: Workload) -> int:
    """Return the workspace that `prepare_influence` takes."""
    k, q = workload.regressor_count, workload.target_count
    return get_factorisation_size(k) + 2 * k + q + q * (k + 1)


def estimate_row_cost(workload: Workload) -> float:
    k, q = workload.regressor_count, workload.target_count
    return k * (k + 3 * q) + 8 * (k + q)


@kernel
def prepare_influence(
    context: Reference[WindowContext], workspace: MatrixBuffer
) -> tuple[Influence, MatrixBuffer]:
    k, q = context.window.k, context.window.q
    factorisation, workspace = factorise_independent_columns(
        context.window.correlation, k, False, workspace
    )
    centred, workspace = allocate_buffer(workspace, 1, k + q)
    direction, workspace = allocate_buffer(workspace, 1, k)
    values, workspace = allocate_buffer(workspace, q, k + 1)
    return Influence(factorisation.factors, centred, direction, values), workspace


@kernel
def compute_influence(context: Reference[WindowContext], influence: Influence) -> None:
    """Write (XᵀWX)⁻¹ x w e of the loaded row to ``influence.values``."""
    window = context.window
    k, columns = window.k, window.columns
    factors, centred, direction, values = influence
    weight = centre_loaded_row(context, centred)
    for j in range(k):
        direction[j] = centred[j] * columns[INVERSE_NORM, j]
    solve_ldl(factors, direction, k)
    intercept_direction = 1.0 / window.moments[WEIGHT]
    for j in range(k):
        direction[j] *= columns[INVERSE_NORM, j]
        intercept_direction -= direction[j] * columns[MEAN, j]
    for t in range(window.q):
        residual = weight * compute_residual(context, t, centred)
        values[t, 0] = residual * intercept_direction
        for j in range(k):
            values[t, 1 + j] = residual * direction[j]
