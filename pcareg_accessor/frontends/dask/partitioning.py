"""Three strategies that bring together the rows of a Dask DataFrame that a window needs.

Each takes the input and the shared call, and returns a result with as many partitions. Those of a
result on the input's rows match the input's, and are indexed by row key.
"""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from itertools import batched
from typing import NamedTuple, cast

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ...estimation.ragged import REFERENCE_ROW_COUNT
from ...windows.row_order import RowOrder
from ...windows.schedule import compute_window_bounds, find_earlier_rows
from ...windows.times import format_time
from .expressions import AddTask, Frame, Partition, Table, build_layer, map_partitions
from .row_keys import compute_row_keys, hash_columns
from .tasks import Operation, PartitionedCall

_ROW_NUMBER, _ROW_KEY, _GROUP_HASH = "row_number", "row_key", "group_hash"
_ROWS_PER_PARTITION = 1 << 32  # the range of row numbers that each partition has


class ResultIndexKind(Enum):
    """What a result has a row for."""

    INPUT_ROWS = auto()
    SELECTED_TIMES = auto()  # by `step`, `at` or `pool`
    SERIES = auto()  # targets or groups


class Output(NamedTuple):
    """One result of a call."""

    operation: Operation
    kind: ResultIndexKind
    lag: int | None  # the age of the coefficients that it uses
    meta: Table


type Strategy = Callable[[PartitionedCall, Output, Frame, Frame], Frame]
type Partitions = Sequence[Partition]


def _concatenate_rows(*frames: pd.DataFrame) -> pd.DataFrame:
    filled = [frame for frame in frames if len(frame)] or [frames[-1]]
    return filled[0] if len(filled) == 1 else pd.concat(filled)


def fit_along_time(_: PartitionedCall, output: Output, frame: Frame, shared: Frame) -> Frame:
    """Fit each partition after its overlap: the earlier rows that its windows reach.

    Only the overlaps pass from one task to the next, however many partitions they span.
    """
    return build_layer(partial(_add_time_tasks, output), frame, shared, meta=output.meta)


def _add_time_tasks(
    output: Output, add: AddTask, partitions: Partitions, shared: Partitions
) -> Partitions:
    results, overlap, (call,) = [], None, shared
    for partition in partitions:
        results.append(add(_fit_after_overlap, call, output, overlap, partition))
        own = add(_extract_overlap, call, output.lag, partition)
        overlap = own if overlap is None else add(_extract_overlap, call, output.lag, overlap, own)
    return results


def _extract_overlap(call: PartitionedCall, lag: int | None, *frames: pd.DataFrame) -> pd.DataFrame:
    """Return the last rows, in time order, that the result on a later row could depend on."""
    frame, window = _concatenate_rows(*frames), call.window
    if window is None or not len(frame):
        return frame
    row_order = RowOrder.from_labels(frame.index, call.find_times(frame))
    needed = max(int(find_earlier_rows(row_order, lag or 0)[-1]), 0)
    if lag is not None and window.calendar_selection is not None:
        selected = row_order.sort(row_order.labels.isin(window.calendar_selection.index))
        needed = int(np.flatnonzero(selected[: needed + 1]).max(initial=0))
    bounds = compute_window_bounds(row_order, replace(window, indexer=window.indexer.widen()))
    first = bounds.start[needed] - REFERENCE_ROW_COUNT * call.methods.drops_columns
    # Whole times are kept, since a row counts differently if another one shares its time.
    rows = np.arange(row_order.time_starts[max(first, 0)], len(frame), dtype=np.int32)
    return frame.take(row_order.get_input_rows(rows))


def _fit_after_overlap(
    call: PartitionedCall, output: Output, overlap: pd.DataFrame | None, partition: pd.DataFrame
) -> Table:
    frame, skipped = partition, 0
    if overlap is not None and len(overlap) and len(partition):
        earlier, own = call.find_times(overlap), call.find_times(partition)
        frame, skipped = _concatenate_rows(overlap, partition), len(overlap)
        if earlier is not None and own is not None and own.index.min() < earlier.index[-1]:
            raise ValueError(
                f"The partitions are not in time order: one has {format_time(own.index.min())}, "
                f"after one with {format_time(earlier.index[-1])}. Sort them with set_index or "
                "sort_values. If the rows are different tickers, call .groupby(ticker) first."
            )
        selection = call.window.calendar_selection if call.window else None
        if output.kind is ResultIndexKind.SELECTED_TIMES and earlier and selection:
            skipped = int(earlier.index.isin(selection.index).sum())
    result = cast(Table, call.run(output.operation, frame))
    if output.kind is ResultIndexKind.INPUT_ROWS:
        return result.iloc[skipped:].set_axis(hash_columns(partition, call.list_key_columns()))
    return result if output.kind is ResultIndexKind.SERIES else result.iloc[skipped:]


def split_targets(call: PartitionedCall, partition_count: int) -> list[list[Hashable]]:
    variables = call.variables
    if variables.is_single_target or call.methods.is_joint or variables.pairs is not None:
        return [variables.targets]
    size = math.ceil(len(variables.targets) / partition_count)
    return [list(batch) for batch in batched(variables.targets, size, strict=False)]


def fit_by_target(call: PartitionedCall, output: Output, frame: Frame, shared: Frame) -> Frame:
    """Gather the whole history of a few targets in each task."""
    add_tasks = partial(_add_target_tasks, output, split_targets(call, frame.npartitions))
    return build_layer(add_tasks, frame, shared, meta=output.meta)


def _add_target_tasks(
    output: Output,
    batches: list[list[Hashable]],
    add: AddTask,
    partitions: Partitions,
    shared: Partitions,
) -> Partitions:
    results, (call,), count = [], shared, len(partitions)
    splits = [add(_split_columns, call, partition, batches) for partition in partitions]
    for i, batch in enumerate(batches):
        history = add(_concatenate_rows, *(add(operator.getitem, split, i) for split in splits))
        results.append(add(PartitionedCall.run, call, output.operation, history, batch))
    meta = add(operator.attrgetter("meta"), output)
    if output.kind is ResultIndexKind.SERIES:
        return results + [meta] * (count - len(results))
    keys: list[Partition | None] = [None] * count
    lengths: Partition | int = count
    if output.kind is ResultIndexKind.INPUT_ROWS:
        labels = add(PartitionedCall.list_key_columns, call)
        keys = [add(compute_row_keys, labels, partition) for partition in partitions]
        lengths = add(_list_lengths, *keys)
    splits = [add(_split_rows, result, lengths) for result in results]
    return [
        add(_concatenate_columns, meta, keys[i], *(add(operator.getitem, s, i) for s in splits))
        for i in range(count)
    ]


def _split_columns(
    call: PartitionedCall, partition: pd.DataFrame, batches: list[list[Hashable]]
) -> list[pd.DataFrame]:
    if len(batches) == 1:
        return [partition]
    is_shared = ~partition.columns.isin(call.variables.targets)
    return [partition.loc[:, is_shared | partition.columns.isin(batch)].copy() for batch in batches]


def _list_lengths(*keys: pd.Series) -> list[int]:
    return list(map(len, keys))


def _split_rows(result: Table, sections: list[int] | int) -> list[Table]:
    cuts = sections if isinstance(sections, int) else np.cumsum(sections)[:-1]
    return [result.take(rows) for rows in np.array_split(np.arange(len(result)), cuts)]


def _concatenate_columns(meta: pd.DataFrame, keys: pd.Series | None, *results: Table) -> Table:
    result = results[0] if len(results) == 1 else pd.concat(results, axis=1)[meta.columns]
    return result if keys is None else result.set_axis(keys.to_numpy())


def fit_by_group(call: PartitionedCall, output: Output, frame: Frame, shared: Frame) -> Frame:
    """Shuffle the rows so that each group is in one task, and shuffle any results by row back."""
    tag, meta = partial(_tag_rows, call.keys, call.list_key_columns()), dd.utils.make_meta(frame)
    tagged = build_layer(partial(_add_numbered_tasks, tag), frame, meta=tag(meta, 0))
    fit = partial(_fit_groups, output, meta.columns)
    if output.kind is not ResultIndexKind.INPUT_ROWS:
        return map_partitions(fit, tagged.shuffle(_GROUP_HASH), shared, meta=output.meta)
    packed_meta = _pack_table(output.meta, tag(meta, 0)).reset_index(drop=True)
    results = map_partitions(fit, tagged.shuffle(_GROUP_HASH), shared, meta=packed_meta)
    divisions = [i * _ROWS_PER_PARTITION for i in range(frame.npartitions + 1)]
    restored = results.set_index(_ROW_NUMBER, divisions=divisions)
    return map_partitions(partial(_unpack_table, output.meta), restored, meta=output.meta)


def _add_numbered_tasks(
    function: Callable[..., object], add: AddTask, partitions: Partitions
) -> Partitions:
    return [add(function, partition, number) for number, partition in enumerate(partitions)]


def _pack_table(table: Table, tags: pd.DataFrame) -> pd.DataFrame:
    """Return a frame that any shuffle accepts: text as column labels, and each row's tags."""
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    frame = frame.set_axis(list(map(str, range(frame.shape[1]))), axis=1)
    return frame.assign(**{name: tags[name].to_numpy() for name in (_ROW_NUMBER, _ROW_KEY)})


def _unpack_table(meta: Table, packed: pd.DataFrame) -> Table:
    frame = packed.sort_index().set_index(_ROW_KEY)
    if isinstance(meta, pd.Series):
        return frame.iloc[:, 0].rename(meta.name)  # type: ignore[call-overload, no-any-return]
    return frame.set_axis(meta.columns, axis=1)


def _tag_rows(
    group_keys: list[Hashable], key_columns: list[Hashable], partition: pd.DataFrame, number: int
) -> pd.DataFrame:
    row_numbers = number * _ROWS_PER_PARTITION + np.arange(len(partition))
    tags = pd.DataFrame({_ROW_NUMBER: row_numbers, _ROW_KEY: hash_columns(partition, key_columns)})
    return _pack_table(partition, tags).assign(**{_GROUP_HASH: hash_columns(partition, group_keys)})


def _fit_groups(
    output: Output, columns: pd.Index, packed: pd.DataFrame, call: PartitionedCall
) -> Table:
    packed = packed.sort_values(_ROW_NUMBER)
    frame = packed.drop(columns=[_ROW_NUMBER, _ROW_KEY, _GROUP_HASH]).set_axis(columns, axis=1)
    result = cast(Table, call.run(output.operation, frame))
    if output.kind is not ResultIndexKind.INPUT_ROWS:
        return result
    return _pack_table(result, packed).reset_index(drop=True)
