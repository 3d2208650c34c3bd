"""What runs in a task: the ordinary call on some of the rows, and the checks of all labels."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...engine.threads import run_serially
from ...windows.detection import read_times
from ...windows.selection import select_calendar
from ...windows.spec import Window
from ...windows.times import Times
from ..builder import build_problem
from ..evaluation import ProblemEvaluator
from ..matching import FrequencyError, check_spacing
from ..pandas.grouping import Grouping
from ..pandas.source import FrameSource
from ..pandas.table import FrameTable
from ..table import Table
from ..time_search import has_row_numbers
from ..variables import Input, Methods, Variables

type Operation = Callable[[ProblemEvaluator], object]

_DATE_COLUMN = "pcareg date"


class TimeKind(Enum):
    """What the labels of the whole input are. Those of one partition may resemble years."""

    NONE = auto()
    NUMBERS = auto()
    DETECTED = auto()  # every partition reads them as the whole input does


@dataclass
class _PartitionSource(FrameSource):
    time_kind: TimeKind = field(kw_only=True)

    def find_times(self, table: Table, on: Hashable) -> Times | None:
        if self.time_kind is TimeKind.NUMBERS and _read_time_labels(table, on).dtype.kind in "iuf":
            return Times(_read_time_labels(table, on))
        return None if self.time_kind is TimeKind.NONE else super().find_times(table, on)


def _read_time_labels(table: Table, on: Hashable) -> pd.Index:
    return table.index if on is None else table.read_labels(on, "on")


class PartitionLabels(NamedTuple):
    distinct: pd.Index  # of `on`, or else of the index
    has_row_numbers: bool


@dataclass(frozen=True)
class PartitionedCall:
    """A call without its rows, which every task shares."""

    grouping: Grouping | None
    window: Window | None
    variables: Variables
    methods: Methods
    time_kind: TimeKind = TimeKind.DETECTED
    checks_spacing: bool = False  # x's frequency is wrong unless it is right within the groups

    @property
    def on(self) -> Hashable:
        return self.variables.options.get("on")

    @property
    def keys(self) -> list[Hashable]:
        return self.grouping.names if self.grouping else []

    @property
    def outside_inputs(self) -> list[Input]:
        return [item for item in self.variables.all_inputs if item.data is not None]

    def _create_source(self, frame: pd.DataFrame) -> FrameSource:
        return _PartitionSource(frame, self.grouping, self.window, time_kind=self.time_kind)

    def find_times(self, frame: pd.DataFrame) -> Times | None:
        return self._create_source(frame).find_times(FrameTable(frame), self.on)

    def run(
        self, operation: Operation, frame: pd.DataFrame, targets: list[Hashable] | None = None
    ) -> object:
        variables = self.variables if targets is None else self.variables._replace(targets=targets)
        frame = _restore_numbers(frame, variables)
        with run_serially():
            source, table = self._create_source(frame), FrameTable(frame)
            problem = build_problem(source, table, variables, self.methods, validate=False)
            if self.checks_spacing:
                for data in (item.data for item in variables.inputs if item.data is not None):
                    times = read_times(data.index, "The index of x")  # type: ignore[union-attr]
                    check_spacing(problem.schedule.row_order, times, "x")
            return operation(ProblemEvaluator(problem))

    def list_key_columns(self) -> list[Hashable]:
        """Return what identifies a row. The first target tells apart rows of one group and time."""
        return [*self.keys, self.on, *self.variables.targets[:1]]

    def replace_data(self, positions: Sequence[int], *tables: pd.DataFrame) -> PartitionedCall:
        """Give the inputs at some positions their computed values."""
        inputs = list(self.variables.all_inputs)
        for position, table in zip(positions, tables, strict=True):
            inputs[position] = inputs[position]._replace(data=table)
        return replace(self, variables=self.variables.replace_inputs(inputs))

    def read_labels(self, partition: pd.DataFrame) -> PartitionLabels | None:
        if not len(partition):
            return None
        table = FrameTable(partition)
        distinct = _read_time_labels(table, self.on).unique()
        return PartitionLabels(distinct, self.on is None and has_row_numbers(table))

    def apply_labels(self, *partitions: PartitionLabels | None) -> PartitionedCall:
        """Make the decisions and the checks that need the labels of the whole input.

        The ordinary code makes them, on a table with a row of ones for each distinct label.
        """
        if not (labelled := list(filter(None, partitions))):
            return self
        index = labelled[0].distinct.append([each.distinct for each in labelled[1:]]).unique()
        columns = pd.Index(self.variables.list_own_labels(), tupleize_cols=False).unique()
        ones = np.broadcast_to(1.0, (len(index), len(columns)))
        table = pd.DataFrame(ones, index, columns, copy=False)
        for item in (each for each in self.variables.inputs if each.data is None):
            for term, encoding in item.encodings.items():
                table[item.labels[item.terms.index(term)]] = encoding.categories[0]
        if all(each.has_row_numbers for each in labelled):  # as a column of dates implies
            table[_DATE_COLUMN] = pd.Timestamp(0)
        call, times = self, self.find_times(table)
        if times is None or times.index.dtype.kind in "iuf":
            call = replace(call, time_kind=TimeKind.NONE if times is None else TimeKind.NUMBERS)
        if times is not None and self.window is not None and self.window.selects_times:
            selection = select_calendar(times, self.window)
            call = replace(call, window=replace(self.window, calendar_selection=selection))
        if not self.outside_inputs:
            return call
        window = replace(call.window, allow_duplicates=True) if times and call.window else None
        source = _PartitionSource(table, None, window, time_kind=call.time_kind)
        try:
            methods = self.methods._replace(covariance=None)  # the table has no clusters
            build_problem(source, FrameTable(table), self.variables, methods)
        except FrequencyError:
            if self.grouping is None:
                raise
            return replace(call, checks_spacing=True)
        return call


def _restore_numbers(frame: pd.DataFrame, variables: Variables) -> pd.DataFrame:
    """Dask converts object columns, such as those of Decimal values, to strings."""
    used = set(variables.list_own_labels())
    for label, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.StringDtype) and label in used:
            with contextlib.suppress(ValueError):  # reading the column then reports it
                frame = frame.astype({label: "Float64"})
    return frame
