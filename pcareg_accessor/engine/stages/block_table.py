"""Output each window's moments, to build the table of block moments that long windows merge."""

from ..compiler.buffers import MatrixBuffer
from ..compiler.signatures import Reference
from ..context import WindowContext
from ..moments.state import get_state_size
from ..program import Stage, Workload, get_no_workspace


def estimate_cost(workload: Workload) -> float:
    return workload.target_count * workload.output_layout.size


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window = context.window
    shared_size, target_size = get_state_size(window.k, 0), window.k + 3
    for t in range(window.q):
        for i in range(shared_size + target_size):
            context.outputs[t, i] = window.moments[i if i < shared_size else i + t * target_size]


STAGE = Stage(run_stage, get_no_workspace, estimate_cost)
