"""Load each lane's rows into its moments, one row or one precomputed block at a time."""

from typing import Annotated, NamedTuple

import numpy as np

from ..compiler.buffers import MatrixBuffer, gather, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference, indirect
from ..compiler.simd import FloatVector, Mask, floor, reduce_any, reduce_maximum, where
from ..spec import FloatArray, IndexArray
from .state import (
    COUNT,
    HEADER_SIZE,
    NEWEST_TIME,
    OLDEST_TIME,
    VARIANCE_DIVISOR,
    WEIGHT,
    MomentLayout,
    combine_states,
    get_state_size,
    merge_states,
)

# Each level of the block table has blocks this many times as long as the level below.
BRANCHING_FACTOR = 8
# What a reader gives for each row: the row, its change from the previous valid row, or that row.
LEVELS, DIFFERENCES, LAGS = range(3)


class RowArrays(NamedTuple):
    """The rows of a pass. An array that does not apply is empty."""

    x: Annotated[FloatArray, 3]
    y: Annotated[FloatArray, 3]
    weights: Annotated[FloatArray, 2]
    order: Annotated[IndexArray, 1]
    decay_times: Annotated[FloatArray, 1]
    block_table: Annotated[FloatArray, 5]  # (source, moment, panel, target, block), by level
    halflife: float
    is_contiguous: bool  # each series' sorted rows are consecutive in memory


class Reader(NamedTuple):
    """The rows, and the regression that each lane is working on."""

    rows: Reference[RowArrays]
    layout: Reference[MomentLayout]
    series: MatrixBuffer  # the panel, then the targets
    loaded: MatrixBuffer  # the state that was last loaded, and then a temporary one
    block_length: int
    level_count: int
    source: int
    transform_address: int
    cache: MatrixBuffer  # a temporary row, and then those of `row_cache.fill_row_cache`
    cache_origin: FloatVector
    cached_count: int


@indirect
def call_transform_row(address: int, reader: Reference[Reader], row: FloatVector) -> None:
    """Call `transforms.transform_row`, which is compiled only for the stages that need it."""


@kernel
def gather_row(reader: Reference[Reader], row: FloatVector, out: MatrixBuffer) -> None:
    """Write a sorted row's regressors, targets and any weight."""
    rows, k, q, panel = reader.rows, reader.layout.k, reader.layout.q, reader.series[0]
    index = gather(rows.order, (row,)) if rows.order.size else row
    for j in range(k):
        out[j] = gather(rows.x, (panel, j, index))
    for t in range(q):
        out[k + t] = gather(rows.y, (panel, reader.series[1 + t], index))
    if rows.weights.size:
        out[k + q] = gather(rows.weights, (panel, index))


@inlined
def load_row(reader: Reference[Reader], row: FloatVector, active_mask: Mask) -> None:
    """Load a sorted row into ``reader.loaded``, with weight 0 where it is inactive or invalid."""
    rows, layout, loaded, values = reader.rows, reader.layout, reader.loaded, reader.cache
    positions, row = row - reader.cache_origin, where(active_mask, row, 0.0)
    position = reduce_maximum(where(active_mask, positions, 0.0))
    is_shared = not reduce_any(active_mask & (positions != position))
    if is_shared and 0 <= position < reader.cached_count:
        values = get_subbuffer(values, 1 + int(position), 0)
    else:
        gather_row(reader, row, values)
    weight = values[layout.k + layout.q] if rows.weights.size else 1.0
    zero_if_finite, has_regressor = where(active_mask, weight * 0.0, np.nan), active_mask & False
    offset = HEADER_SIZE
    for column in range(layout.k + layout.q):
        value = values[column]
        if layout.drops_columns and column < layout.k:
            value += value * 0.0  # an infinity becomes NaN
            has_regressor |= value == value
        else:
            zero_if_finite += value * 0.0
        loaded[offset] = value
        offset += min(column, layout.k) + 3
    valid = (zero_if_finite + weight > 0.0) & (has_regressor | (not layout.drops_columns))
    loaded[COUNT] = where(valid, 1.0, 0.0)
    loaded[WEIGHT] = where(valid, weight, 0.0)
    loaded[VARIANCE_DIVISOR] = 0.0
    if layout.decay_rate > 0:
        time = gather(rows.decay_times, (row,))
        loaded[OLDEST_TIME] = where(valid, time, np.inf)
        loaded[NEWEST_TIME] = where(valid, time, -np.inf)


@kernel
def add_rows(
    out: MatrixBuffer,
    state: MatrixBuffer,
    reader: Reference[Reader],
    start: FloatVector,
    end: FloatVector,
) -> None:
    """Write the union of `state` and the rows in [start, end) to `out`."""
    while True:
        load_row(reader, start, start < end)
        if reader.source != LEVELS:
            call_transform_row(reader.transform_address, reader, start)
        combine_states(out, state, reader.loaded, reader.layout, True)
        state = out
        start += 1.0
        if not reduce_any(start < end):
            return


@kernel
def add_blocks(
    state: MatrixBuffer, reader: Reference[Reader], start: FloatVector, end: FloatVector
) -> FloatVector:
    """Add most of a long range of rows from the block table. Return the first row not added."""
    active_mask = end - start >= 2 * reader.block_length
    if reader.level_count == 0 or not reduce_any(active_mask):
        return start
    layout, loaded, series, table = (
        reader.layout,
        reader.loaded,
        reader.series,
        reader.rows.block_table,
    )
    cursor = where(active_mask, -floor(-start / reader.block_length) * reader.block_length, start)
    add_rows(state, state, reader, start, cursor)
    shared_size, target_size = get_state_size(layout.k, 0), layout.k + 3
    while reduce_any(active_mask):
        block = length = 0.0
        level_offset, level_length = 0, reader.block_length
        for _ in range(reader.level_count):
            position = floor(cursor / level_length)
            aligned = position * level_length == cursor
            fits = active_mask & aligned & (cursor + level_length <= end)
            block = where(fits, level_offset + position, block)
            length = where(fits, level_length, length)
            level_offset += reader.rows.x.shape[2] // level_length
            level_length *= BRANCHING_FACTOR
        for i in range(layout.state_size):
            t = max(i - shared_size, 0) // target_size
            moment = gather(
                table, (reader.source, i - t * target_size, series[0], series[1 + t], block)
            )
            loaded[i] = where(active_mask, moment, 0.0)
        loaded[OLDEST_TIME] = where(active_mask, loaded[OLDEST_TIME], np.inf)
        loaded[NEWEST_TIME] = where(active_mask, loaded[NEWEST_TIME], -np.inf)
        merge_states(state, state, loaded, layout)
        cursor += length
        active_mask &= cursor + reader.block_length <= end
    return cursor
