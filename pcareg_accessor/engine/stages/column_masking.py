"""Set the outputs of the regressors that `column_selection` left out to NaN. It runs last."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import reduce_any, where
from ..context import WindowContext
from ..outputs import SLOPES, VECTOR_COUNT
from ..spec import ExecutionPlan, Workload
from .components import get_section, get_vector


def get_workspace_size(workload: Workload, plan: ExecutionPlan) -> int:
    return 0


def estimate_cost(workload: Workload) -> float:
    return workload.target_count * workload.layout.size / 4


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    k, layout, options = context.window.k, context.window.layout, context.options
    for j in range(k):
        is_dropped = context.reader.layout.is_included[j] == 0.0
        if not reduce_any(is_dropped):
            continue
        mask = where(is_dropped, np.nan, 0.0)
        for t in range(context.window.q):
            record = get_subbuffer(context.outputs, t, 0)
            record[SLOPES + j] += mask
            record[layout.standard_errors + 1 + j] += mask
            if options.with_covariance:
                for i in range(k + 1):
                    record[layout.covariance + (1 + j) * (k + 1) + i] += mask
                    record[layout.covariance + i * (k + 1) + 1 + j] += mask
            if options.with_components:
                record[layout.centres + j] += mask
                record[layout.column_resid_std + j] += mask
                for a in range(options.component_count):
                    for kind in range(VECTOR_COUNT):
                        get_vector(layout, get_section(layout, record, a), kind)[j] += mask
