"""Sliding moments over consecutive valid rows: of the later row, the earlier, or their change."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import kernel
from ..compiler.signatures import Reference, create_reference
from ..context import WindowContext, gather_stage_index
from ..data import Data, find_sorted_valid_rows
from ..outputs import SLOPES
from ..program import Workload
from ..spec import Bounds, BufferSizes, IndexArray, SolverOptions
from .correlation import (
    allocate_correlation,
    compute_residual_squares,
    get_correlation_size,
    standardise_moments,
)
from .sliding import STACK, SlidingAggregator, call_advance_aggregator, get_aggregator_moments
from .state import get_state_size


def find_second_rows(data: Data, bounds: Bounds, options: SolverOptions) -> IndexArray:
    """Return the row after each window's first valid row, as (1, panel, target, window)."""
    valid = find_sorted_valid_rows(data, bounds.order, options)
    row_count = valid.shape[2]
    next_valid = np.where(valid, np.arange(row_count, dtype=np.int32), np.int32(row_count))
    np.minimum.accumulate(next_valid[..., ::-1], axis=2, out=next_valid[..., ::-1])
    first_rows = next_valid.take(bounds.start, axis=2, mode="clip") if row_count else bounds.end
    starts = np.clip(first_rows + np.int32(1), bounds.start, bounds.end)
    return np.broadcast_to(starts, (1, *data.shape[:2], len(bounds.start)))


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    """Return the workspace that `sum_residual_squares` takes."""
    k, q = workload.regressor_count, workload.target_count
    states = (STACK + sizes.stack_depth) * get_state_size(k, q)
    return q + sizes.maximum_steps + states + get_correlation_size(k, q) + 2 * k


def estimate_cost(workload: Workload) -> float:
    k, q = workload.regressor_count, workload.target_count
    return 10 * get_state_size(k, q) + q * k * k


@kernel
def sum_residual_squares(
    context: Reference[WindowContext], source: int, centred: bool, workspace: MatrixBuffer
) -> tuple[MatrixBuffer, MatrixBuffer]:
    """Return each target's sum of squared residuals, and the remaining workspace.

    `source` is LEVELS, DIFFERENCES or LAGS. The stage's indices must come from `find_second_rows`.
    """
    moment_layout, output_layout = context.reader.moment_layout, context.window.output_layout
    sizes, step, state_size = context.sizes, context.step, moment_layout.state_size
    squares, workspace = allocate_buffer(workspace, 1, moment_layout.q)
    starts, workspace = allocate_buffer(workspace, 1, sizes.maximum_steps)
    states, workspace = allocate_buffer(workspace, STACK + sizes.stack_depth, state_size)
    if step == 0:
        for later_step in range(context.step_count):
            starts[later_step] = gather_stage_index(context, 0, later_step)
    aggregator = SlidingAggregator(states, sizes.stack_depth, starts, context.ends)
    reader = create_reference(context.reader, workspace)
    reader.source = source
    call_advance_aggregator(
        context.aggregator_address, aggregator, reader, step, context.step_count
    )
    moments = get_aggregator_moments(aggregator, step)
    correlation, workspace = allocate_correlation(moment_layout, output_layout, moments, workspace)
    temporaries, workspace = allocate_buffer(workspace, 2, moment_layout.k)
    window = create_reference(correlation, workspace)
    standardise_moments(window, centred)
    for t in range(moment_layout.q):
        slopes = get_subbuffer(context.outputs, t, SLOPES)
        squares[t] = compute_residual_squares(window, t, slopes, temporaries)
    return squares, workspace
