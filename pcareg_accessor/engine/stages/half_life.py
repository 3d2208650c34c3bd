"""The half-life of mean reversion of each window's residuals. It runs after `statistics`."""

import numpy as np

from ..compiler.buffers import MatrixBuffer
from ..compiler.signatures import Reference
from ..compiler.simd import log2, reduce_any, where
from ..context import WindowContext
from ..moments import consecutive_rows
from ..moments.consecutive_rows import sum_residual_squares
from ..moments.reader import DIFFERENCES, LAGS, LEVELS
from ..moments.residuals import NEARLY_EXACT, sum_residual_products
from ..outputs import HALF_LIFE, RMSE, RSQUARED
from ..program import Stage, Workload
from ..spec import BufferSizes


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    column_count = workload.regressor_count + workload.target_count
    return 3 * consecutive_rows.get_workspace_size(workload, sizes) + column_count


def estimate_cost(workload: Workload) -> float:
    return 3 * consecutive_rows.estimate_cost(workload)


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    current, workspace = sum_residual_squares(context, LEVELS, True, workspace)
    difference, workspace = sum_residual_squares(context, DIFFERENCES, True, workspace)
    lagged, workspace = sum_residual_squares(context, LAGS, True, workspace)
    outputs = context.outputs
    for t in range(context.window.q):
        # The slope of the residual a on its lag b uses 2 Cov(a, b) = Var(a) + Var(b) - Var(a - b).
        slope = 0.5 * (current[t] + lagged[t] - difference[t]) / lagged[t]
        has_residuals = outputs[t, RMSE] > 0.0
        is_nearly_exact = (outputs[t, RSQUARED] > 1.0 - NEARLY_EXACT) & has_residuals
        if reduce_any(is_nearly_exact):
            from_rows = sum_residual_products(context, t, is_nearly_exact, workspace)[2]
            slope = where(is_nearly_exact, from_rows, slope)
        half_life = where(slope >= 1.0, np.inf, where(slope <= 0.0, 0.0, -1.0 / log2(slope)))
        outputs[t, HALF_LIFE] = where(has_residuals, half_life, np.nan)


STAGE = Stage(
    run_stage,
    get_workspace_size,
    estimate_cost,
    consecutive_rows.find_second_rows,
    index_count=1,
    source_count=LAGS + 1,
)
