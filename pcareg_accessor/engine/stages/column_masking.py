"""Set the outputs of the regressors that `column_selection` left out to NaN. It runs last."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import reduce_any, where
from ..context import WindowContext
from ..outputs import SLOPES, VECTOR_COUNT
from ..program import Stage, Workload, get_no_workspace
from .components import get_section, get_vector


def estimate_cost(workload: Workload) -> float:
    return workload.target_count * workload.output_layout.size / 4


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    k, output_layout, options = context.window.k, context.window.output_layout, context.options
    for j in range(k):
        is_dropped = context.reader.moment_layout.is_included[j] == 0.0
        if not reduce_any(is_dropped):
            continue
        nan_if_dropped = where(is_dropped, np.nan, 0.0)
        for t in range(context.window.q):
            record = get_subbuffer(context.outputs, t, 0)
            record[SLOPES + j] += nan_if_dropped
            record[output_layout.standard_errors + 1 + j] += nan_if_dropped
            if options.with_covariance:
                for i in range(k + 1):
                    record[output_layout.covariance + (1 + j) * (k + 1) + i] += nan_if_dropped
                    record[output_layout.covariance + i * (k + 1) + 1 + j] += nan_if_dropped
            if options.with_components:
                record[output_layout.centres + j] += nan_if_dropped
                record[output_layout.column_resid_std + j] += nan_if_dropped
                for a in range(options.component_count):
                    section = get_section(output_layout, record, a)
                    for kind in range(VECTOR_COUNT):
                        get_vector(output_layout, section, kind)[j] += nan_if_dropped


STAGE = Stage(run_stage, get_no_workspace, estimate_cost)
