"""Under ``missing="drop_columns"``, find the regressors that have a value on every row."""

from ..compiler.buffers import MatrixBuffer
from ..compiler.signatures import Reference
from ..compiler.simd import where
from ..context import WindowContext
from ..moments.state import HEADER_SIZE
from ..program import Stage, Workload, get_no_workspace


def estimate_cost(workload: Workload) -> float:
    return workload.regressor_count


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    moments, offset = context.window.moments, HEADER_SIZE
    for j in range(context.window.k):
        mean = moments[offset] + moments[offset + 1]
        context.reader.moment_layout.is_included[j] = where(mean == mean, 1.0, 0.0)
        offset += min(j, context.reader.moment_layout.k) + 3


STAGE = Stage(run_stage, get_no_workspace, estimate_cost)
