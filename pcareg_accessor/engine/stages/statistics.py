"""The scalar statistics of each fit."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import exp2, reduce_any, sqrt, where
from ..context import WindowContext, compute_age
from ..moments.correlation import INVERSE_NORM, MEAN, NORM, compute_residual_squares
from ..moments.residuals import NEARLY_EXACT, sum_residual_products
from ..moments.state import COUNT, WEIGHT
from ..outputs import (
    DF_RESID,
    HYPERPARAMETER,
    MODEL_DF,
    NOBS,
    RESID_STD,
    RMSE,
    RSQUARED,
    RSQUARED_ADJ,
    SLOPES,
    SSR,
    STATUS,
    TARGET_MEAN,
)
from ..program import Stage, Workload
from ..spec import LAST_SOLVED, BufferSizes


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    return 2 * workload.regressor_count + workload.target_count


def estimate_cost(workload: Workload) -> float:
    return workload.target_count * (20 + workload.regressor_count**2)


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window, outputs, rate = context.window, context.outputs, context.reader.moment_layout.decay_rate
    count, inverse_weight = window.moments[COUNT], 1.0 / window.moments[WEIGHT]
    # The moments' weights decay to the newest valid row, but SSR's decay to the window's last row.
    decay_factor = exp2(-compute_age(context) * rate) if rate > 0 else 1.0
    for t in range(window.q):
        solved = outputs[t, STATUS] <= LAST_SOLVED
        outputs[t, HYPERPARAMETER] = where(solved, outputs[t, HYPERPARAMETER], np.nan)
        model_df = where(solved, outputs[t, MODEL_DF], np.nan)
        ssr = compute_residual_squares(window, t, get_subbuffer(outputs, t, SLOPES), workspace)
        inverse_norm = window.columns[INVERSE_NORM, window.k + t]
        residual_df = count - model_df - int(context.options.intercept)
        is_nearly_exact = (ssr * inverse_norm * inverse_norm < NEARLY_EXACT) & (inverse_norm > 0.0)
        if reduce_any(is_nearly_exact):
            from_rows = sum_residual_products(context, t, is_nearly_exact, workspace)[0]
            # Residuals at the rounding level of the target's values are an exact fit.
            norm, mean = window.columns[NORM, window.k + t], window.columns[MEAN, window.k + t]
            rounding = 1e-30 * (10.0 * norm * norm + window.moments[WEIGHT] * mean * mean)
            ssr = where(is_nearly_exact, where(from_rows > rounding, from_rows, 0.0), ssr)
        outputs[t, NOBS], outputs[t, DF_RESID] = count, residual_df
        outputs[t, SSR] = ssr * decay_factor
        unexplained = where(inverse_norm > 0.0, ssr * inverse_norm * inverse_norm, np.nan)
        outputs[t, RSQUARED] = 1.0 - unexplained
        outputs[t, RSQUARED_ADJ] = 1.0 - unexplained * (residual_df + model_df) / residual_df
        outputs[t, RMSE] = sqrt(ssr * inverse_weight)
        variance = ssr * inverse_weight * count / residual_df
        outputs[t, RESID_STD] = where(residual_df > 0.0, sqrt(variance), np.nan)
        outputs[t, TARGET_MEAN] = window.columns[MEAN, window.k + t]


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)
