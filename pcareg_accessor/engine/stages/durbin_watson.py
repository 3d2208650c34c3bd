"""The Durbin-Watson statistic of each window's residuals. It runs after `statistics`."""

import numpy as np

from ..compiler.buffers import MatrixBuffer
from ..compiler.signatures import Reference
from ..compiler.simd import reduce_any, where
from ..context import WindowContext
from ..moments import consecutive_rows
from ..moments.consecutive_rows import sum_residual_squares
from ..moments.reader import DIFFERENCES
from ..moments.residuals import NEARLY_EXACT, sum_residual_products
from ..moments.state import WEIGHT
from ..outputs import DURBIN_WATSON, RMSE, RSQUARED
from ..program import Stage, Workload
from ..spec import BufferSizes


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    column_count = workload.regressor_count + workload.target_count
    return consecutive_rows.get_workspace_size(workload, sizes) + column_count


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    squares, workspace = sum_residual_squares(context, DIFFERENCES, False, workspace)
    outputs = context.outputs
    for t in range(context.window.q):
        ssr = outputs[t, RMSE] * outputs[t, RMSE] * context.window.moments[WEIGHT]
        numerator = squares[t]
        is_nearly_exact = (outputs[t, RSQUARED] > 1.0 - NEARLY_EXACT) & (ssr > 0.0)
        if reduce_any(is_nearly_exact):
            from_rows = sum_residual_products(context, t, is_nearly_exact, workspace)[1]
            numerator = where(is_nearly_exact, from_rows, numerator)
        outputs[t, DURBIN_WATSON] = where(ssr > 0.0, numerator / ssr, np.nan)


STAGE = Stage(
    run_stage,
    get_workspace_size,
    consecutive_rows.estimate_cost,
    consecutive_rows.find_second_rows,
    index_count=1,
    source_count=DIFFERENCES + 1,
)
