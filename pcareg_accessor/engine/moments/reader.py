"""Load each lane's rows into its moments, one row or one precomputed block at a time."""

from typing import Annotated, NamedTuple

import numpy as np

from ..compiler.buffers import MatrixBuffer, gather, get_subbuffer, load_floats
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference, indirect
from ..compiler.simd import FloatVector, Mask, floor, full_like, reduce_any, reduce_maximum, where
from ..spec import FloatArray, IndexArray, OffsetArray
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
# What describes each of the arrays in a `data.Data`. Strides are in bytes.
ADDRESS, PANEL_STRIDE, COLUMN_STRIDE, TIME_STRIDE, MEMBER_STRIDE, COLUMN_COUNT = range(6)
# The entries of a row of `Reader.columns`, which locate one column in each lane.
FIRST_VALUE, TIME_STEP, MEMBER_STEP, LOCATION_SIZE = range(4)
NUMERIC = -1


class RowArrays(NamedTuple):
    """The rows of a pass. An array that does not apply is empty."""

    arrays: Annotated[OffsetArray, 2]  # those of the regressors, then the targets and any weights
    panel_indices: Annotated[IndexArray, 2]  # (array, panel)
    # By column, the category that it indicates, or NUMERIC. It is empty if all are numeric.
    categories: Annotated[IndexArray, 1]
    row_count: int
    member_count: int
    has_weights: bool
    is_contiguous: bool  # each column's sorted rows are consecutive in memory
    order: Annotated[IndexArray, 1]
    decay_times: Annotated[FloatArray, 1]
    halflife: float
    block_table: Annotated[FloatArray, 5]  # (source, moment, panel, target, block), by level
    level_count: int


class Reader(NamedTuple):
    """The rows, and the regression that each lane is working on."""

    rows: Reference[RowArrays]
    moment_layout: Reference[MomentLayout]
    series: MatrixBuffer  # the panel and the target of each of the job's series
    columns: MatrixBuffer  # the location of each regressor and target, and of any weights
    loaded: MatrixBuffer  # the state that was last loaded, and then a temporary one
    block_length: int
    source: int
    transform_address: int
    cache: MatrixBuffer  # a temporary row, and then those of `row_cache.fill_row_cache`
    cache_origin: FloatVector
    cached_count: int


@indirect
def call_transform_row(address: int, reader: Reference[Reader], row: FloatVector) -> None:
    """Call `transforms.transform_row`, which is compiled only for the stages that need it."""


@inlined
def locate_columns(reader: Reference[Reader]) -> None:
    """Find the columns of each lane's series in memory."""
    rows, series, moment_layout = reader.rows, reader.series, reader.moment_layout
    k = moment_layout.regressor_count
    q = moment_layout.k + moment_layout.q - k
    arrays, array, position = rows.arrays, 0, 0
    for column in range(k + q + rows.has_weights):
        is_target = k <= column < k + q
        t = column - k if is_target else 0
        panel = gather(rows.panel_indices, (array, series[2 * t]))
        address = arrays[array, ADDRESS] + panel * arrays[array, PANEL_STRIDE]
        own_column = series[2 * t + 1] if is_target else position
        reader.columns[column, FIRST_VALUE] = address + own_column * arrays[array, COLUMN_STRIDE]
        reader.columns[column, TIME_STEP] = arrays[array, TIME_STRIDE]
        reader.columns[column, MEMBER_STEP] = arrays[array, MEMBER_STRIDE]
        position += 1
        if position == (q if is_target else arrays[array, COLUMN_COUNT]):
            array, position = array + 1, 0


@kernel
def gather_row(reader: Reference[Reader], row: FloatVector, out: MatrixBuffer) -> None:
    """Write a sorted row's regressors, targets and any weight."""
    rows = reader.rows
    index = gather(rows.order, (row,)) if rows.order.size else row
    time = floor(index / rows.member_count) if rows.member_count > 1 else index
    member = index - time * rows.member_count
    column_count = reader.moment_layout.k + reader.moment_layout.q + rows.has_weights
    if not rows.categories.size:
        for j in range(column_count):
            out[j] = _load_column(reader, j, time, member)
        return
    value = index
    for j in range(column_count):
        category = rows.categories[j]
        if category <= 0:  # the indicators of a categorical column all read its code
            value = _load_column(reader, j, time, member)
        # A missing code stays NaN.
        out[j] = value if category == NUMERIC else where(value == category, 1.0, value * 0.0)


@inlined
def _load_column(
    reader: Reference[Reader], j: int, time: FloatVector, member: FloatVector
) -> FloatVector:
    address = reader.columns[j, FIRST_VALUE] + time * reader.columns[j, TIME_STEP]
    if reader.rows.member_count > 1:
        address += member * reader.columns[j, MEMBER_STEP]
    return load_floats(address)


@inlined
def load_row(reader: Reference[Reader], row: FloatVector, active_mask: Mask) -> None:
    """Load a sorted row into ``reader.loaded``, with weight 0 where it is inactive or invalid."""
    rows, moment_layout = reader.rows, reader.moment_layout
    loaded, values = reader.loaded, reader.cache
    positions, row = row - reader.cache_origin, where(active_mask, row, 0.0)
    position = reduce_maximum(where(active_mask, positions, 0.0))
    is_shared = not reduce_any(active_mask & (positions != position))
    if is_shared and 0 <= position < reader.cached_count:
        values = get_subbuffer(values, 1 + int(position), 0)
    else:
        gather_row(reader, row, values)
    weight = values[moment_layout.k + moment_layout.q] if rows.has_weights else 1.0
    # A product with 0 is NaN unless the value is finite, so one sum tests the whole row.
    zero_if_finite = where(active_mask, weight * 0.0, np.nan)
    has_regressor = full_like(active_mask, moment_layout.droppable_count == 0)
    offset = HEADER_SIZE
    for column in range(moment_layout.k + moment_layout.q):
        value = values[column]
        if column < moment_layout.droppable_count:
            value += value * 0.0  # an infinity becomes NaN
            has_regressor |= value == value
        else:
            zero_if_finite += value * 0.0
        loaded[offset] = value
        offset += min(column, moment_layout.k) + 3
    valid = (zero_if_finite + weight > 0.0) & has_regressor
    loaded[COUNT] = where(valid, 1.0, 0.0)
    loaded[WEIGHT] = where(valid, weight, 0.0)
    loaded[VARIANCE_DIVISOR] = 0.0
    if moment_layout.decay_rate > 0:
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
        combine_states(out, state, reader.loaded, reader.moment_layout, True)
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
    if reader.rows.level_count == 0 or not reduce_any(active_mask):
        return start
    moment_layout, loaded, series = reader.moment_layout, reader.loaded, reader.series
    cursor = where(active_mask, -floor(-start / reader.block_length) * reader.block_length, start)
    add_rows(state, state, reader, start, cursor)
    shared_size, target_size = get_state_size(moment_layout.k, 0), moment_layout.k + 3
    while reduce_any(active_mask):
        block = length = 0.0
        level_offset, level_length = 0, reader.block_length
        for _ in range(reader.rows.level_count):
            position = floor(cursor / level_length)
            aligned = position * level_length == cursor
            fits = active_mask & aligned & (cursor + level_length <= end)
            block = where(fits, level_offset + position, block)
            length = where(fits, level_length, length)
            level_offset += reader.rows.row_count // level_length
            level_length *= BRANCHING_FACTOR
        for i in range(moment_layout.state_size):
            t = max(i - shared_size, 0) // target_size
            entry = reader.source, i - t * target_size, series[2 * t], series[2 * t + 1], block
            moment = gather(reader.rows.block_table, entry)
            loaded[i] = where(active_mask, moment, 0.0)
        loaded[OLDEST_TIME] = where(active_mask, loaded[OLDEST_TIME], np.inf)
        loaded[NEWEST_TIME] = where(active_mask, loaded[NEWEST_TIME], -np.inf)
        merge_states(state, state, loaded, moment_layout)
        cursor += length
        active_mask &= cursor + reader.block_length <= end
    return cursor
