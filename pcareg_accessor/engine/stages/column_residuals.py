"""The deviation of each column from its projection on the principal components."""

import numpy as np

from ..compiler.buffers import MatrixBuffer
from ..compiler.signatures import Reference
from ..compiler.simd import sqrt, where
from ..context import WindowContext
from ..moments.correlation import NORM
from ..moments.state import COUNT, VARIANCE_DIVISOR, WEIGHT
from ..outputs import EIGENVALUE, MODEL_DF, X_LOADINGS
from ..program import Stage, Workload, get_no_workspace
from .components import get_section, get_vector

# A residual sum of squares below this fraction of the column's total is rounding error.
_ROUNDING_FRACTION = 1e-12


def estimate_cost(workload: Workload) -> float:
    return workload.regressor_count * (10 + workload.options.component_count)


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    """Write each column's RESID_STD as if it were the target of a regression on the scores."""
    window, record, output_layout = context.window, context.outputs, context.window.output_layout
    count = window.moments[COUNT]
    residual_df = count - record[MODEL_DF] - int(context.options.intercept)
    factor = where(residual_df > 0.0, count / (residual_df * window.moments[WEIGHT]), np.nan)
    for j in range(window.k):
        variance, scale = 0.0, record[output_layout.scales + j]
        for a in range(context.options.component_count):
            section = get_section(output_layout, record, a)
            loading = get_vector(output_layout, section, X_LOADINGS)[j] * scale
            variance += where(record[MODEL_DF] > a, section[EIGENVALUE] * loading * loading, 0.0)
        total = window.columns[NORM, j] * window.columns[NORM, j]
        squares = total - variance * window.moments[VARIANCE_DIVISOR]
        squares = where(squares > _ROUNDING_FRACTION * total, squares, 0.0)
        record[output_layout.column_resid_std + j] = sqrt(squares * factor)


STAGE = Stage(run_stage, get_no_workspace, estimate_cost)
