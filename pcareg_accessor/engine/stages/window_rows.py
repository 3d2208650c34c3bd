"""Keep a window's rows in a ring buffer, for a solver that reads them. It has one lane."""

from ..compiler.buffers import MatrixBuffer, allocate_buffer
from ..compiler.signatures import Reference
from ..compiler.simd import full_like, reduce_maximum
from ..context import WindowContext
from ..moments.reader import load_row
from ..moments.residuals import apply_decay
from ..moments.state import HEADER_SIZE, NEWEST_TIME, WEIGHT
from ..program import Stage, Workload
from ..spec import BufferSizes

# What describes each slot of the ring buffer.
_ROW, _WEIGHT, _TIME, _DESCRIPTION_SIZE = range(4)


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    return workload.options.row_capacity * (workload.regressor_count + 1 + _DESCRIPTION_SIZE)


def estimate_cost(workload: Workload) -> float:
    return workload.options.row_capacity * workload.regressor_count / 4


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    k, capacity, loaded = context.window.k, context.options.row_capacity, context.reader.loaded
    rows, workspace = allocate_buffer(workspace, capacity, k + 1)
    slots, workspace = allocate_buffer(workspace, capacity, _DESCRIPTION_SIZE)
    for slot in range(capacity):
        rows[slot, k] = 0.0
        if context.step == 0:
            slots[slot, _ROW] = -1.0
    start, end = context.starts[context.step], context.ends[context.step]
    for row in range(int(reduce_maximum(start)), int(reduce_maximum(end))):
        slot = row % capacity
        if reduce_maximum(slots[slot, _ROW]) != row:
            load_row(context.reader, full_like(start, row), start < end)
            for j in range(k):
                rows[slot, j] = loaded[HEADER_SIZE + 3 * j]
            slots[slot, _ROW], slots[slot, _WEIGHT] = row, loaded[WEIGHT]
            slots[slot, _TIME] = loaded[NEWEST_TIME]
        rows[slot, k] = apply_decay(context, slots[slot, _WEIGHT], slots[slot, _TIME])
    context.window.rows = rows


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)
