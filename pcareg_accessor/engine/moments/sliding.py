"""The moments of a moving window in constant time per step, by two-stack aggregation.

Successive windows that all span one pivot row are each the union of a part before it, accumulated
backward on a stack, and a part from it on, accumulated forward as the window moves.
"""

from typing import NamedTuple

from ..compiler.buffers import MatrixBuffer, get_scalar_pointer, get_subbuffer
from ..compiler.jit import inlined
from ..compiler.signatures import Reference, indirect
from ..compiler.simd import reduce_any
from .reader import Reader, add_blocks, add_rows
from .state import clear_state, merge_states

# These index the rows of `SlidingAggregator.states`. The stack occupies the rows from STACK on.
METADATA, FORWARD, UNION, STACK = range(4)
# METADATA holds the pivot row, the end row of FORWARD, and the range of steps that share the pivot.
PIVOT, CURSOR, FIRST_STEP, LAST_STEP = range(4)


class SlidingAggregator(NamedTuple):
    states: MatrixBuffer  # STACK + depth rows
    depth: int
    starts: MatrixBuffer  # the first row of the window at each step
    ends: MatrixBuffer


@indirect
def call_advance_aggregator(
    address: int,
    aggregator: SlidingAggregator,
    reader: Reference[Reader],
    step: int,
    step_count: int,
) -> None:
    """Call `advance_aggregator`, which is compiled once for all the stages."""


def advance_aggregator(
    aggregator: SlidingAggregator, reader: Reference[Reader], step: int, step_count: int
) -> None:
    """Move to the rows in [starts[step], ends[step]). Call it for each step in order."""
    states, depth, starts, ends = aggregator
    forward, union = get_subbuffer(states, FORWARD, 0), get_subbuffer(states, UNION, 0)
    size, end = reader.moment_layout.state_size, ends[step]
    if step == 0 or step > get_scalar_pointer(get_subbuffer(states, METADATA, LAST_STEP))[0]:
        last = step
        while last + 1 < min(step_count, step + depth):
            start = starts[last + 1]
            if reduce_any((start > end) | (start < starts[last]) | (ends[last + 1] < ends[last])):
                break
            last += 1
        pivot = starts[last]
        if step == 0 or reduce_any((pivot != states[PIVOT]) | (states[CURSOR] > end)):
            clear_state(forward, size)
            states[CURSOR] = add_blocks(forward, reader, pivot, end)
        states[PIVOT], states[FIRST_STEP], states[LAST_STEP] = pivot, step, last
        later = union
        clear_state(later, size)
        for i in range(last - step - 1, -1, -1):
            if reduce_any(starts[step + i] < pivot):
                state = get_subbuffer(states, STACK + i, 0)
                add_rows(state, later, reader, starts[step + i], starts[step + i + 1])
                later = state

    if reduce_any(states[CURSOR] < end):
        add_rows(forward, forward, reader, states[CURSOR], end)
        states[CURSOR] = end
    if reduce_any(starts[step] < states[PIVOT]):
        first_step = int(get_scalar_pointer(get_subbuffer(states, METADATA, FIRST_STEP))[0])
        backward = get_subbuffer(states, STACK + step - first_step, 0)
        merge_states(union, forward, backward, reader.moment_layout)


@inlined
def get_aggregator_moments(aggregator: SlidingAggregator, step: int) -> MatrixBuffer:
    """Return the moments of the window that `advance_aggregator` moved to."""
    has_backward_part = reduce_any(aggregator.starts[step] < aggregator.states[PIVOT])
    return get_subbuffer(aggregator.states, UNION if has_backward_part else FORWARD, 0)
