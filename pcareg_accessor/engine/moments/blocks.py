"""A window's moments without some consecutive blocks, for cross-validation and the jackknife.

Each block slides as a window of its own, and the others are merged around it.
"""

from typing import NamedTuple

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference
from ..context import WindowContext, gather_stage_index
from ..spec import BufferSizes
from .sliding import STACK, SlidingAggregator, call_advance_aggregator, get_aggregator_moments
from .state import clear_state, merge_states


class Blocks(NamedTuple):
    """If `purged`, rows next to a block are left out too, so each side has its own aggregator."""

    block_count: int
    purged: bool
    depth: int
    edges: MatrixBuffer  # the rows of `edges.compute_block_edges`, by step
    aggregator_states: MatrixBuffer
    prefixes: MatrixBuffer  # the union of the blocks before each edge
    suffixes: MatrixBuffer  # the union of the blocks after each edge


@inlined
def _get_sizes(count: int, purged: bool, sizes: BufferSizes) -> tuple[int, int]:
    """Return the number of aggregators and their depth."""
    aggregator_count = 3 * count if purged else count
    depth = max(sizes.stack_capacity // aggregator_count, 2)
    return aggregator_count, min(depth, sizes.stack_depth)


def get_blocks_size(count: int, purged: bool, state_size: int, sizes: BufferSizes) -> int:
    """Return the workspace that `allocate_blocks` takes."""
    aggregator_count, depth = _get_sizes(count, purged, sizes)
    state_count = aggregator_count * (STACK + depth) + 2 * (count + 1)
    return (aggregator_count + 1) * sizes.maximum_steps + state_count * state_size


@kernel
def allocate_blocks(
    context: Reference[WindowContext], count: int, purged: bool, workspace: MatrixBuffer
) -> tuple[Blocks, MatrixBuffer]:
    aggregator_count, depth = _get_sizes(count, purged, context.sizes)
    size = context.reader.moment_layout.state_size
    edges, workspace = allocate_buffer(workspace, aggregator_count + 1, context.sizes.maximum_steps)
    states, workspace = allocate_buffer(workspace, aggregator_count * (STACK + depth), size)
    prefixes, workspace = allocate_buffer(workspace, count + 1, size)
    suffixes, workspace = allocate_buffer(workspace, count + 1, size)
    return Blocks(count, purged, depth, edges, states, prefixes, suffixes), workspace


@inlined
def _get_aggregator(blocks: Reference[Blocks], index: int) -> SlidingAggregator:
    """Return aggregator `index` of 3 n: the blocks, the rows before each, the rows after each."""
    n = blocks.block_count
    start = index if index < n else 0 if index < 2 * n else index + 1
    end = index + 1 if index < 2 * n else n
    states = get_subbuffer(blocks.aggregator_states, index * (STACK + blocks.depth), 0)
    starts, ends = get_subbuffer(blocks.edges, start, 0), get_subbuffer(blocks.edges, end, 0)
    return SlidingAggregator(states, blocks.depth, starts, ends)


@kernel
def get_block_moments(blocks: Reference[Blocks], index: int, step: int) -> MatrixBuffer:
    return get_aggregator_moments(_get_aggregator(blocks, index), step)


@kernel
def advance_blocks(blocks: Reference[Blocks], context: Reference[WindowContext]) -> None:
    """Move every block to the current window."""
    n, step, moment_layout = blocks.block_count, context.step, context.reader.moment_layout
    aggregator_count = 3 * n if blocks.purged else n
    if step == 0:
        for later_step in range(context.step_count):
            for edge in range(aggregator_count + 1):
                blocks.edges[edge, later_step] = gather_stage_index(context, edge, later_step)
    for index in range(aggregator_count):
        aggregator = _get_aggregator(blocks, index)
        call_advance_aggregator(
            context.aggregator_address, aggregator, context.reader, step, context.step_count
        )
    if blocks.purged:
        return
    prefixes, suffixes = blocks.prefixes, blocks.suffixes
    clear_state(prefixes, moment_layout.state_size)
    clear_state(get_subbuffer(suffixes, n, 0), moment_layout.state_size)
    for i in range(1, n):
        first, last = get_block_moments(blocks, i - 1, step), get_block_moments(blocks, n - i, step)
        before, after = get_subbuffer(prefixes, i - 1, 0), get_subbuffer(suffixes, n - i + 1, 0)
        merge_states(get_subbuffer(prefixes, i, 0), before, first, moment_layout)
        merge_states(get_subbuffer(suffixes, n - i, 0), after, last, moment_layout)


@kernel
def merge_other_blocks(
    out: MatrixBuffer,
    blocks: Reference[Blocks],
    context: Reference[WindowContext],
    first: int,
    end: int,
) -> None:
    """Write the window's moments without the blocks in [first, end)."""
    before, after = get_subbuffer(blocks.prefixes, first, 0), get_subbuffer(blocks.suffixes, end, 0)
    if blocks.purged:
        before = get_block_moments(blocks, blocks.block_count + first, context.step)
        after = get_block_moments(blocks, 2 * blocks.block_count + end - 1, context.step)
    merge_states(out, before, after, context.reader.moment_layout)
