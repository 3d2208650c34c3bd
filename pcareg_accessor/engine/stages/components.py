"""The component sections of a record. As a stage, it sets them to NaN where the fit failed."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference
from ..compiler.simd import reduce_any, sqrt, where
from ..context import WindowContext
from ..moments.correlation import MEAN, NORM, WindowCorrelation
from ..moments.state import VARIANCE_DIVISOR
from ..outputs import STATUS, VECTORS
from ..spec import WEAK, ExecutionPlan, OutputLayout, SolverOptions, Workload


def get_workspace_size(workload: Workload, plan: ExecutionPlan) -> int:
    return 0


def estimate_cost(workload: Workload) -> float:
    return workload.target_count * workload.layout.size


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    layout, outputs = context.window.layout, context.outputs
    for t in range(context.window.q):
        failed = outputs[t, STATUS] > WEAK
        if reduce_any(failed):
            for i in range(layout.centres, layout.size):
                outputs[t, i] = where(failed, np.nan, outputs[t, i])


@inlined
def get_section(layout: Reference[OutputLayout], record: MatrixBuffer, index: int) -> MatrixBuffer:
    """Return the section of component `index`."""
    return get_subbuffer(record, 0, layout.components + index * layout.component_size)


@inlined
def get_vector(layout: Reference[OutputLayout], section: MatrixBuffer, kind: int) -> MatrixBuffer:
    """Return a section's X_LOADINGS, X_WEIGHTS or X_ROTATIONS."""
    return get_subbuffer(section, 0, VECTORS + kind * layout.vector_size)


@kernel
def initialise_components(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    record: MatrixBuffer,
    t: int,
    scale_target: bool,
) -> None:
    """Write the centres and scales of the regressors and target `t`, and NaN components."""
    layout, k = window.layout, window.k
    for j in range(k + 1):
        column = j if j < k else k + t
        record[layout.centres + j] = window.columns[MEAN, column] if options.intercept else 0.0
        deviation = window.columns[NORM, column] / sqrt(window.moments[VARIANCE_DIVISOR])
        is_scaled = options.scale and (j < k or scale_target)
        record[layout.scales + j] = where((deviation > 0.0) & is_scaled, deviation, 1.0)
    for i in range(options.component_count * layout.component_size):
        record[layout.components + i] = np.nan
