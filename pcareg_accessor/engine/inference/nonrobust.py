"""The classical covariance of OLS, which assumes one error variance for all rows."""

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import sqrt
from ..context import WindowContext
from ..linalg.rank import factorise_independent_columns, get_factorisation_size
from ..moments.correlation import INVERSE_NORM, MEAN
from ..moments.state import WEIGHT
from ..outputs import DF_RESID, SSR, TOO_FEW_BLOCKS
from ..program import Stage, Workload
from ..spec import BufferSizes
from .accumulation import add_outer_product, clear_covariances, finish_covariance


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    return get_factorisation_size(workload.regressor_count) + workload.regressor_count + 1


def estimate_cost(workload: Workload) -> float:
    return (0.5 * workload.regressor_count + workload.target_count) * workload.regressor_count**2


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window, outputs = context.window, context.outputs
    k, columns = window.k, window.columns
    factorisation, vector = factorise_independent_columns(window.correlation, k, True, workspace)
    factors, lower = factorisation.factors, factorisation.lower
    clear_covariances(context, outputs)
    # (XᵀWX)⁻¹ is a sum of outer products: one for each row of L⁻¹, and one for the mean.
    for i in range(k + 1):
        vector[0] = 0.0 if i < k else 1.0 / sqrt(window.moments[WEIGHT])
        for j in range(k):
            vector[1 + j] = lower[i, j] * columns[INVERSE_NORM, j] if j <= i < k else 0.0
            vector[0] -= vector[1 + j] * columns[MEAN, j]
        for t in range(window.q):
            variance = outputs[t, SSR] / outputs[t, DF_RESID]
            factor = variance * factors[i, i] if i < k else variance
            add_outer_product(context, get_subbuffer(outputs, t, 0), vector, factor)
    for t in range(window.q):
        finish_covariance(context, t, outputs[t, DF_RESID], TOO_FEW_BLOCKS)


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)
