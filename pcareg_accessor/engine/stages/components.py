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
from ..program import Stage, Workload, get_no_workspace
from ..spec import LAST_SOLVED, OutputLayout, SolverOptions


def estimate_cost(workload: Workload) -> float:
    return workload.target_count * workload.output_layout.size


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    output_layout, outputs = context.window.output_layout, context.outputs
    for t in range(context.window.q):
        failed = outputs[t, STATUS] > LAST_SOLVED
        if reduce_any(failed):
            for i in range(output_layout.centres, output_layout.size):
                outputs[t, i] = where(failed, np.nan, outputs[t, i])


@inlined
def get_section(
    output_layout: Reference[OutputLayout], record: MatrixBuffer, index: int
) -> MatrixBuffer:
    """Return the section of component `index`."""
    return get_subbuffer(record, 0, output_layout.components + index * output_layout.component_size)


@inlined
def get_vector(
    output_layout: Reference[OutputLayout], section: MatrixBuffer, kind: int
) -> MatrixBuffer:
    """Return a section's X_LOADINGS, X_WEIGHTS or X_ROTATIONS."""
    return get_subbuffer(section, 0, VECTORS + kind * output_layout.vector_size)


@kernel
def initialise_components(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    record: MatrixBuffer,
    t: int,
    scale_target: bool,
) -> None:
    """Write the centres and scales of the regressors and target `t`, and NaN components."""
    output_layout, k = window.output_layout, window.k
    for j in range(k + 1):
        column = j if j < k else k + t
        centre = window.columns[MEAN, column] if options.intercept else 0.0
        record[output_layout.centres + j] = centre
        deviation = window.columns[NORM, column] / sqrt(window.moments[VARIANCE_DIVISOR])
        is_scaled = options.scale and (j < k or scale_target)
        record[output_layout.scales + j] = where((deviation > 0.0) & is_scaled, deviation, 1.0)
    for i in range(options.component_count * output_layout.component_size):
        record[output_layout.components + i] = np.nan


STAGE = Stage(run_stage, get_no_workspace, estimate_cost)
