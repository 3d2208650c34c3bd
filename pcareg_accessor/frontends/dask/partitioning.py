"""Three strategies that bring together the rows of a Dask DataFrame that a window needs.

Each splits the frame into pandas frames, applies an ordinary operation to every one, and returns
the results in the input's partitions.
"""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import batched
from typing import NamedTuple, cast

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from ...engine.spec import OffsetArray
from ...engine.threads import run_serially
from ...estimation.problem import Problem
from ...windows.detection import read_times
from ...windows.row_order import RowOrder
from ...windows.schedule import compute_window_bounds, find_earlier_rows
from ...windows.selection import select_calendar
from ...windows.spec import Window
from ...windows.times import Times, build_calendar, format_time
from ..alignment import FrequencyError, check_spacing, match_rows
from ..pandas.grouping import Grouping
from ..pandas.inputs import build_row_order, find_times, has_row_numbers
from ..pandas.source import FrameSource
from ..variables import Variables
from .coalignment import Table, coalign

type Operation = Callable[[Problem], object]
type Collection = dd.DataFrame | dd.Series | Delayed

_ROW_COLUMN, _KEY_COLUMN = "row", "key"
_ROWS_PER_PARTITION = 1 << 32  # the range of row numbers that each partition has


class ResultIndexKind(Enum):
    """What a result has a row for."""

    INPUT_ROWS = auto()
    SELECTED_TIMES = auto()  # by `step`, `at` or `pool`
    SERIES = auto()  # targets or groups


@dataclass(frozen=True)
class PartitionTask:
    """A call without its rows, which every partition shares."""

    grouping: Grouping | None
    window: Window | None
    variables: Variables
    checks_spacing: bool = False  # x's frequency is wrong unless it is right within the groups

    @property
    def on(self) -> Hashable:
        return self.window.on if self.window else self.variables.options.get("on")

    def find_times(self, frame: pd.DataFrame) -> Times | None:
        return find_times(frame, self.on, self.grouping, self.window is not None)

    def replace_external(self, external: pd.DataFrame) -> PartitionTask:
        return replace(self, variables=self.variables._replace(external_regressors=external))

    def run(
        self, operation: Operation, frame: pd.DataFrame, targets: list[Hashable] | None = None
    ) -> object:
        variables = self.variables if targets is None else self.variables._replace(targets=targets)
        source = FrameSource(
            _restore_numbers(frame, variables), self.grouping, self.window, is_partition=True
        )
        with run_serially():
            problem = source.build_problem(variables)
            if self.checks_spacing and isinstance(x := variables.external_regressors, pd.DataFrame):
                check_spacing(problem.schedule.row_order, read_times(x.index, "The index of x"))
            return operation(problem)


def _restore_numbers(frame: pd.DataFrame, variables: Variables) -> pd.DataFrame:
    """Dask converts object columns, such as those of Decimal values, to strings."""
    used = {*variables.targets, *variables.regressors, variables.options.get("weights")}
    for label, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.StringDtype) and label in used:
            with contextlib.suppress(ValueError):  # reading the column then reports it
                frame = frame.astype({label: "Float64"})
    return frame


class PartitionStrategy(ABC):
    def __init__(self, source: dd.DataFrame, columns: list[Hashable], task: PartitionTask) -> None:
        self._source, frame = source, source.optimize()
        if len(columns) < len(source.columns):
            # Reading fewer columns can merge partitions, which `coalign` cannot follow.
            projected = source[columns].optimize()
            is_usable = source.known_divisions or projected.npartitions == frame.npartitions
            frame = (
                projected
                if is_usable
                else frame.map_partitions(_select_columns, columns).optimize()
            )
        self.meta, self.divisions = dd.utils.make_meta(frame), frame.divisions
        self.partitions: list[Delayed] = frame.to_delayed(optimize_graph=False)
        external: object = task.variables.external_regressors
        if isinstance(external, dd.DataFrame):
            task = task.replace_external(dd.utils.make_meta(external))
            external = delayed(pd.concat)(external.to_delayed())
        # Wrapped, so that Dask sends the task once and does not search it for collections.
        self.task, self.shared_task = task, delayed(task, traverse=False)
        if external is not None or (task.window is not None and task.window.selects_times):
            calendars = [
                delayed(_build_partition_calendar)(self.shared_task, p) for p in self.partitions
            ]
            self.shared_task = delayed(_apply_global_calendar)(
                self.shared_task, calendars, external
            )

    @abstractmethod
    def build_tasks(self, operation: Operation, lag: int | None) -> list[Delayed]:
        """Return the operation's delayed result on each pandas frame."""

    @abstractmethod
    def build_partitions(
        self, operation: Operation, kind: ResultIndexKind, lag: int | None, meta: Table
    ) -> list[Delayed]:
        """Return those results as delayed partitions."""

    @property
    def task_count(self) -> int:
        return len(self.partitions)

    def run_on_meta(self, operation: Operation) -> object:
        return self.task.run(operation, self.meta)

    def apply(
        self, operation: Operation, kind: ResultIndexKind, lag: int | None = None
    ) -> Collection:
        """Return the lazy result. `lag` is the age of the coefficients that it uses."""
        meta = self.run_on_meta(operation)
        if not isinstance(meta, pd.Series | pd.DataFrame):
            return self.build_tasks(operation, lag)[0]
        has_divisions = kind is ResultIndexKind.INPUT_ROWS and self.divisions[0] is not None
        partitions = self.build_partitions(operation, kind, lag, meta)
        divisions = self.divisions if has_divisions else None
        result = dd.from_delayed(partitions, meta.iloc[:0], divisions, verify_meta=False)
        if kind is ResultIndexKind.INPUT_ROWS and not has_divisions:
            return coalign(result, self._source, meta.iloc[:0])
        return cast(Collection, result)


def _select_columns(partition: pd.DataFrame, columns: list[Hashable]) -> pd.DataFrame:
    return partition.loc[:, partition.columns.isin(columns)]


class Strategies:
    """The strategies that are valid for one call."""

    def __init__(self, frame: dd.DataFrame, columns: list[Hashable], task: PartitionTask) -> None:
        self._frame, self._columns, self._task = frame, columns, task

    @cached_property
    def whole_series(self) -> PartitionStrategy:
        return (ByGroup if self._task.grouping else ByTarget)(
            self._frame, self._columns, self._task
        )

    @cached_property
    def cheapest(self) -> PartitionStrategy:
        window = self._task.window
        if self._task.grouping or window is None or window.pool or not window.indexer.is_bounded:
            return self.whole_series
        if (
            window.step is not None
            and self._task.find_times(dd.utils.make_meta(self._frame)) is None
        ):
            return self.whole_series  # `step` then counts rows from the very first
        return AlongTime(self._frame, self._columns, self._task)

    @property
    def window_index_kind(self) -> ResultIndexKind:
        if (window := self._task.window) is None:
            return ResultIndexKind.SERIES
        is_by_time = window.selects_times or window.pool
        return ResultIndexKind.SELECTED_TIMES if is_by_time else ResultIndexKind.INPUT_ROWS

    @property
    def in_sample_index_kind(self) -> ResultIndexKind:
        window = self._task.window
        return self.window_index_kind if window and not window.pool else ResultIndexKind.INPUT_ROWS


class _PartitionLabels(NamedTuple):
    calendar: Times | None
    row_index: pd.Index | None  # if there are no times
    has_row_numbers: bool


def _build_partition_calendar(
    task: PartitionTask, partition: pd.DataFrame
) -> _PartitionLabels | None:
    if not len(partition):
        return None
    if (times := task.find_times(partition)) is None:
        return _PartitionLabels(None, partition.index, has_row_numbers(partition))
    return _PartitionLabels(build_calendar(times)[1], None, False)


def _apply_global_calendar(
    task: PartitionTask, partitions: list[_PartitionLabels | None], external: pd.DataFrame | None
) -> PartitionTask:
    """Apply the checks and selections that depend on the labels of the whole input."""
    task = task if external is None else task.replace_external(external)
    labelled = [labels for labels in partitions if labels is not None]
    calendars = [labels.calendar for labels in labelled if labels.calendar is not None]
    if not calendars:
        if external is not None and labelled:
            index = _append_indexes(
                [labels.row_index for labels in labelled if labels.row_index is not None]
            )
            is_numbered = all(labels.has_row_numbers for labels in labelled)
            match_rows(
                RowOrder.from_labels(index, None), external.index, has_row_numbers=is_numbered
            )
        return task
    index, local = (
        _append_indexes([getattr(c, name) for c in calendars]) for name in ("index", "local")
    )
    _, calendar = build_calendar(Times(index, cast(pd.DatetimeIndex, local)))
    if external is not None:
        try:
            match_rows(RowOrder.from_labels(calendar.index, calendar), external.index)
        except FrequencyError:
            if task.grouping is None:
                raise
            task = replace(task, checks_spacing=True)
    if task.window is None or not task.window.selects_times:
        return task
    selection = select_calendar(calendar, task.window)
    return replace(task, window=replace(task.window, calendar_selection=selection))


def _append_indexes(indexes: list[pd.Index]) -> pd.Index:
    return indexes[0].append(indexes[1:])


class AlongTime(PartitionStrategy):
    """Each partition is fitted after the overlap: the earlier rows that its windows reach.

    Only the overlaps pass from one task to the next, however many partitions they span.
    """

    def build_tasks(
        self, operation: Operation, lag: int | None, kind: ResultIndexKind = ResultIndexKind.SERIES
    ) -> list[Delayed]:
        results, overlap, task = [], None, self.shared_task
        for partition in self.partitions:
            results.append(delayed(_fit_after_overlap)(task, operation, overlap, partition, kind))
            own = delayed(_extract_overlap)(task, lag, partition)
            overlap = own if overlap is None else delayed(_extract_overlap)(task, lag, overlap, own)
        return results

    def build_partitions(
        self, operation: Operation, kind: ResultIndexKind, lag: int | None, meta: Table
    ) -> list[Delayed]:
        return self.build_tasks(operation, lag, kind)


def _concatenate_rows(*frames: pd.DataFrame) -> pd.DataFrame:
    filled = [frame for frame in frames if len(frame)] or [frames[-1]]
    return filled[0] if len(filled) == 1 else pd.concat(filled)


def _extract_overlap(task: PartitionTask, lag: int | None, *frames: pd.DataFrame) -> pd.DataFrame:
    """Return the last rows, in time order, that the result on a later row could depend on."""
    frame, window = _concatenate_rows(*frames), task.window
    if window is None or not len(frame):
        return frame
    row_order = build_row_order(frame, None, window.on, True)
    needed = max(int(find_earlier_rows(row_order, lag or 0)[-1]), 0)
    if lag is not None and window.calendar_selection is not None:
        selected = row_order.sort(row_order.labels.isin(window.calendar_selection.index))
        needed = int(np.flatnonzero(selected[: needed + 1]).max(initial=0))
    first = compute_window_bounds(row_order, window).start[needed]
    return frame.take(row_order.get_input_rows(np.arange(first, len(frame), dtype=np.int32)))


def _fit_after_overlap(
    task: PartitionTask,
    operation: Operation,
    overlap: pd.DataFrame | None,
    partition: pd.DataFrame,
    kind: ResultIndexKind,
) -> object:
    if overlap is None or not len(overlap) or not len(partition):
        return task.run(operation, partition)
    earlier, own, skipped = task.find_times(overlap), task.find_times(partition), len(overlap)
    if earlier is not None and own is not None:
        if own.index.min() < earlier.index[-1]:
            raise ValueError(
                f"The partitions are not in time order: one has {format_time(own.index.min())}, "
                f"after one with {format_time(earlier.index[-1])}. Sort them with set_index or "
                "sort_values. If the rows are different tickers, call .groupby(ticker) first."
            )
        selection = task.window.calendar_selection if task.window else None
        if kind is ResultIndexKind.SELECTED_TIMES and selection is not None:
            skipped = int(earlier.index.isin(selection.index).sum())
    result = task.run(operation, _concatenate_rows(overlap, partition))
    return result if kind is ResultIndexKind.SERIES else cast(Table, result).iloc[skipped:]


class ByTarget(PartitionStrategy):
    """Each task gathers the whole history of a few targets."""

    @cached_property
    def _batches(self) -> list[list[Hashable]]:
        variables = self.task.variables
        if variables.is_single_target or variables.joint or variables.pairs is not None:
            return [variables.targets]
        size = math.ceil(len(variables.targets) / len(self.partitions))
        return [list(batch) for batch in batched(variables.targets, size, strict=False)]

    @property
    def task_count(self) -> int:
        return len(self._batches)

    def build_tasks(self, operation: Operation, lag: int | None) -> list[Delayed]:
        split, task = delayed(_split_columns, nout=self.task_count), self.shared_task
        splits = [split(task, partition, self._batches) for partition in self.partitions]
        return [
            delayed(PartitionTask.run)(
                task, operation, delayed(_concatenate_rows)(*(s[i] for s in splits)), batch
            )
            for i, batch in enumerate(self._batches)
        ]

    def build_partitions(
        self, operation: Operation, kind: ResultIndexKind, lag: int | None, meta: Table
    ) -> list[Delayed]:
        results, count = self.build_tasks(operation, lag), len(self.partitions)
        if kind is ResultIndexKind.SERIES:
            return results
        lengths = delayed([delayed(len)(partition) for partition in self.partitions])
        sections = lengths if kind is ResultIndexKind.INPUT_ROWS else count
        splits = [delayed(_split_rows, nout=count)(result, sections) for result in results]
        empty = delayed(meta, traverse=False)
        return [delayed(_concatenate_columns)(empty, *(s[i] for s in splits)) for i in range(count)]


def _split_columns(
    task: PartitionTask, partition: pd.DataFrame, batches: list[list[Hashable]]
) -> list[pd.DataFrame]:
    if len(batches) == 1:
        return [partition]
    is_shared = ~partition.columns.isin(task.variables.targets)
    return [partition.loc[:, is_shared | partition.columns.isin(batch)].copy() for batch in batches]


def _split_rows(result: Table, sections: list[int] | int) -> list[Table]:
    cuts = sections if isinstance(sections, int) else np.cumsum(sections)[:-1]
    return [result.take(rows) for rows in np.array_split(np.arange(len(result)), cuts)]


def _concatenate_columns(meta: pd.DataFrame, *results: pd.DataFrame) -> pd.DataFrame:
    return results[0] if len(results) == 1 else pd.concat(results, axis=1)[meta.columns]


class ByGroup(PartitionStrategy):
    """Dask shuffles the rows so that each group is in one task, and shuffles the results back."""

    @cached_property
    def _shuffled(self) -> list[Delayed]:
        assert self.task.grouping is not None
        keys = self.task.grouping.names
        tagged = [
            delayed(_tag_rows)(partition, i, keys) for i, partition in enumerate(self.partitions)
        ]
        frame = dd.from_delayed(tagged, _tag_rows(self.meta, 0, keys), verify_meta=False)
        return list(frame.shuffle(_KEY_COLUMN).to_delayed())

    def build_tasks(
        self, operation: Operation, lag: int | None, tagged: bool = False
    ) -> list[Delayed]:
        columns = delayed(self.meta.columns, traverse=False)
        return [
            delayed(_fit_groups)(self.shared_task, operation, p, columns, tagged)
            for p in self._shuffled
        ]

    def build_partitions(
        self, operation: Operation, kind: ResultIndexKind, lag: int | None, meta: Table
    ) -> list[Delayed]:
        if kind is not ResultIndexKind.INPUT_ROWS:
            return self.build_tasks(operation, lag)
        packed = _pack_table(meta, np.empty(0, np.int64)).reset_index(drop=True)
        results = dd.from_delayed(self.build_tasks(operation, lag, True), packed, verify_meta=False)
        divisions = [i * _ROWS_PER_PARTITION for i in range(len(self.partitions) + 1)]
        restored = results.set_index(_ROW_COLUMN, divisions=divisions).to_delayed()
        empty, pairs = delayed(meta, traverse=False), zip(restored, self.partitions, strict=True)
        return [
            delayed(_unpack_table)(empty, result, partition.index) for result, partition in pairs
        ]


def _pack_table(table: Table, row_numbers: OffsetArray) -> pd.DataFrame:
    """Return a frame that any shuffle accepts: string column names, and the row numbers."""
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    return frame.set_axis(list(map(str, range(frame.shape[1]))), axis=1).assign(
        **{_ROW_COLUMN: row_numbers}
    )


def _unpack_table(meta: Table, packed: pd.DataFrame, index: pd.Index) -> Table:
    frame = packed.sort_index().set_axis(index)
    if isinstance(meta, pd.Series):
        return frame.iloc[:, 0].rename(meta.name)  # type: ignore[call-overload, no-any-return]
    return frame.set_axis(meta.columns, axis=1)


def _tag_rows(partition: pd.DataFrame, number: int, keys: list[Hashable]) -> pd.DataFrame:
    columns = [partition[key] if key in partition.columns else partition.index for key in keys]
    # A key must hash alike in a partition where missing values have made its integers floats.
    table = pd.DataFrame({i: column.array for i, column in enumerate(columns)})
    table = table.astype({i: float for i, dtype in table.dtypes.items() if dtype.kind in "iu"})
    hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
    row_numbers = number * _ROWS_PER_PARTITION + np.arange(len(partition))
    return _pack_table(partition, row_numbers).assign(**{_KEY_COLUMN: hashes})


def _fit_groups(
    task: PartitionTask, operation: Operation, packed: pd.DataFrame, columns: pd.Index, tagged: bool
) -> object:
    packed = packed.sort_values(_ROW_COLUMN)
    result = task.run(
        operation, packed.drop(columns=[_ROW_COLUMN, _KEY_COLUMN]).set_axis(columns, axis=1)
    )
    if not tagged:
        return result
    return _pack_table(cast(Table, result), packed[_ROW_COLUMN].to_numpy()).reset_index(drop=True)
