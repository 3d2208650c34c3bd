"""Load a window's centred rows, for a solver that reads them in place of cross products."""

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import reduce_any, sqrt
from ..context import WindowContext
from ..moments.reader import load_row
from ..moments.residuals import centre_loaded_row
from ..moments.state import COUNT
from ..program import Stage, Workload
from ..spec import BufferSizes


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    return workload.options.row_capacity * (workload.regressor_count + workload.target_count + 1)


def estimate_cost(workload: Workload) -> float:
    return 8 * workload.options.row_capacity * workload.regressor_count


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window, options = context.window, context.options
    if not reduce_any(window.moments[COUNT] >= options.min_rows):
        return
    column_count = window.k + window.q
    rows, _ = allocate_buffer(workspace, options.row_capacity, column_count + 1)
    row, end, row_count = context.starts[context.step], context.ends[context.step], 0
    while reduce_any(row < end):
        load_row(context.reader, row, row < end)
        weight = centre_loaded_row(context, get_subbuffer(rows, row_count, 0))
        rows[row_count, column_count] = sqrt(weight)
        row, row_count = row + 1.0, row_count + int(reduce_any(weight > 0.0))
    window.rows, window.row_count = rows, row_count


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)
