"""Centre R² where a model has no intercept, but its regressors span a constant.

statsmodels does so too. This follows the stages that read the uncentred R².
"""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference, create_reference
from ..compiler.simd import FloatVector, reduce_any, where
from ..context import WindowContext
from ..linalg.dense import copy_symmetric, factorise_ldl
from ..moments.correlation import (
    INVERSE_NORM,
    MEAN,
    NORM,
    allocate_correlation,
    get_correlation_size,
    standardise_moments,
)
from ..moments.state import COUNT, WEIGHT
from ..outputs import DF_RESID, HAS_CONSTANT, RMSE, RSQUARED, RSQUARED_ADJ
from ..program import Stage, Workload
from ..spec import BufferSizes


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    k = workload.regressor_count
    return get_correlation_size(k, workload.target_count) + k * k


def estimate_cost(workload: Workload) -> float:
    return workload.regressor_count**3 / 3 + 10 * workload.target_count


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window, outputs, k = context.window, context.outputs, context.window.k
    factors, workspace = allocate_buffer(workspace, k, k)
    allocated, _ = allocate_correlation(
        window.moment_layout, window.output_layout, window.moments, workspace
    )
    centred = create_reference(allocated, workspace)
    standardise_moments(centred, True)
    count, has_constant = window.moments[COUNT], False
    for j in range(k):
        has_constant |= (centred.columns[NORM, j] == 0.0) & (centred.columns[MEAN, j] != 0.0)
    # Centring lowers the rank if a combination is constant, as the sum of some dummies is. With no
    # more rows than regressors that would be true of any data.
    if reduce_any(count > k):
        rank = _compute_rank(centred.correlation, factors, k)
        if reduce_any(rank < k):
            has_constant |= (count > k) & (_compute_rank(window.correlation, factors, k) > rank)
    for t in range(window.q):
        inverse_norm = centred.columns[INVERSE_NORM, k + t]
        ratio = outputs[t, RMSE] * inverse_norm
        unexplained = where(inverse_norm > 0.0, ratio * ratio * window.moments[WEIGHT], np.nan)
        adjusted = 1.0 - unexplained * (count - 1.0) / outputs[t, DF_RESID]
        outputs[t, HAS_CONSTANT] = where(has_constant, 1.0, 0.0)
        outputs[t, RSQUARED] = where(has_constant, 1.0 - unexplained, outputs[t, RSQUARED])
        outputs[t, RSQUARED_ADJ] = where(has_constant, adjusted, outputs[t, RSQUARED_ADJ])


@kernel
def _compute_rank(correlation: MatrixBuffer, factors: MatrixBuffer, k: int) -> FloatVector:
    copy_symmetric(correlation, factors, k)
    return factorise_ldl(factors, k)[0]


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)
