"""Turn a call on a Dask DataFrame into lazy results."""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import cast

import dask.dataframe as dd
import pandas as pd
from dask.delayed import Delayed, delayed

from ...windows.times import TIME_INDEXES
from ..evaluation import ProblemEvaluator
from . import partitioning
from .expressions import (
    AddTask,
    Frame,
    Table,
    build_layer,
    defer_result,
    defer_row_result,
    map_partitions,
)
from .partitioning import Output, Partitions, ResultIndexKind, Strategy
from .row_keys import compute_row_keys, label_rows
from .tasks import Operation, PartitionedCall

type Collection = Frame | Delayed


@dataclass(frozen=True)
class LazyCall:
    rows: dd.DataFrame  # as the user gave it
    frame: dd.DataFrame  # with any inputs that have the same rows as further columns
    call: PartitionedCall
    lazy_inputs: Mapping[int, Frame]  # the other Dask collections, by position among the inputs

    @property
    def window_index_kind(self) -> ResultIndexKind:
        if (window := self.call.window) is None:
            return ResultIndexKind.SERIES
        is_by_time = window.selects_times or window.pool
        return ResultIndexKind.SELECTED_TIMES if is_by_time else ResultIndexKind.INPUT_ROWS

    @property
    def in_sample_index_kind(self) -> ResultIndexKind:
        window = self.call.window
        return self.window_index_kind if window and not window.pool else ResultIndexKind.INPUT_ROWS

    @property
    def task_count(self) -> int:
        """The approximate number of tasks that fit windows."""
        if self._choose_strategy(False) is partitioning.fit_by_target:
            return len(partitioning.split_targets(self.call, self.frame.npartitions))
        return int(self.frame.npartitions)

    @property
    def _meta(self) -> pd.DataFrame:
        return cast(pd.DataFrame, dd.utils.make_meta(self.frame))

    @property
    def _has_declared_times(self) -> bool:
        return self.call.on is not None or isinstance(self._meta.index, TIME_INDEXES)

    def run_on_meta(self, operation: Operation) -> object:
        """Run without rows, which validates the call and labels the result's columns."""
        return self.call.run(operation, self._meta)

    def apply(
        self,
        operation: Operation,
        kind: ResultIndexKind,
        lag: int | None = None,
        needs_history: bool = False,
    ) -> Collection:
        """Return the lazy result. `lag` is the age of the coefficients that it uses."""
        meta = self.run_on_meta(operation)
        if not isinstance(meta, pd.Series | pd.DataFrame):
            values = self.apply(partial(wrap_scalar, operation, object), kind, lag, needs_history)
            return cast(Delayed, delayed(operator.getitem)(values.to_delayed()[0], 0))
        output = Output(operation, kind, lag, meta.iloc[:0])
        strategy = self._choose_strategy(needs_history)
        if kind is not ResultIndexKind.INPUT_ROWS:
            projected = self.frame[self._list_used_columns()]
            build = partial(self._build_result, strategy, output)
            return defer_result(build, projected, output.meta)
        build = partial(self._build_row_result, strategy, output)
        look_up = partial(_look_up_rows, self.call.list_key_columns())
        return defer_row_result(build, look_up, self.rows, self.frame, output.meta)

    def _choose_strategy(self, needs_history: bool) -> Strategy:
        if self.call.grouping:
            return partitioning.fit_by_group
        window = self.call.window
        if needs_history or window is None or window.pool or not window.indexer.is_bounded:
            return partitioning.fit_by_target
        if window.step is not None and self.call.find_times(self._meta) is None:
            return partitioning.fit_by_target  # `step` then counts rows from the very first
        return partitioning.fit_along_time

    def _list_used_columns(self) -> list[Hashable]:
        """With no declared time, any column could hold dates."""
        call = self.call
        used = {call.on, *call.keys, *call.methods.cluster_labels}
        used.update(call.variables.list_own_labels())
        return [c for c in self._meta.columns if c in used or not self._has_declared_times]

    def _build_result(self, strategy: Strategy, output: Output, frame: Frame) -> Frame:
        labels = self._meta.index if self.call.on not in self._meta else self._meta[self.call.on]
        needs_all_labels = (
            self.call.outside_inputs
            or (self.call.window is not None and self.call.window.selects_times)
            or (labels.dtype.kind in "iuf" and labels.name is not None)
        )
        inputs = [frame, *self.lazy_inputs.values()] if needs_all_labels else []
        add_tasks = partial(_add_call_tasks, self.call, list(self.lazy_inputs))
        shared = build_layer(add_tasks, *inputs, divisions=(None, None))
        return strategy(self.call, output, frame, shared)

    def _build_row_result(self, strategy: Strategy, output: Output, frame: dd.DataFrame) -> Frame:
        # A projection here could make Dask evaluate the input again, so a task selects the columns.
        select = partial(_select_columns, self._list_used_columns())
        selected = map_partitions(select, frame, meta=select(self._meta))
        return self._build_result(strategy, output, selected)


def wrap_scalar(operation: Operation, dtype: type, evaluator: ProblemEvaluator) -> pd.Series:
    return pd.Series([operation(evaluator)], dtype=dtype)


def _select_columns(columns: list[Hashable], partition: pd.DataFrame) -> pd.DataFrame:
    return partition.loc[:, partition.columns.isin(columns)]


def _add_call_tasks(
    call: PartitionedCall, positions: list[int], add: AddTask, *inputs: Partitions
) -> Partitions:
    """Add the call as one task, so that Dask sends it and its outside inputs once."""
    shared = add(PartitionedCall.replace_data, call, [])
    if not inputs:
        return [shared]
    labels = [add(PartitionedCall.read_labels, shared, partition) for partition in inputs[0]]
    gathered = [add(_concatenate_tables, *partitions) for partitions in inputs[1:]]
    shared = add(PartitionedCall.replace_data, shared, positions, *gathered)
    return [add(PartitionedCall.apply_labels, shared, *labels)]


def _concatenate_tables(*tables: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(tables)


def _look_up_rows(key_columns: list[Hashable], rows: pd.DataFrame, *results: Table) -> Table:
    return label_rows(compute_row_keys(key_columns, rows), *results)
