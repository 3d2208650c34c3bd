"""Map each window to its row bounds, and each row to its window."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from ..engine.spec import Bounds, FloatArray, IndexArray, OffsetArray
from .indexers import ExpandingIndexer, require_clock_times
from .row_order import Groups, RowOrder
from .selection import select_calendar, select_solved_rows
from .spec import Window
from .times import Times, Years, format_time, subtract_ticks

_INTERLEAVED_BLOCKS = 20


@dataclass(frozen=True)
class Schedule(ABC):
    """The windows to fit. They are sorted as the rows are, by group and then by time."""

    row_order: RowOrder
    window: Window | None
    bounds: Bounds
    undeclared_times: Times | None = field(default=None, kw_only=True)  # a column of dates
    time_error: str | None = field(default=None, kw_only=True)  # why that column is ambiguous

    is_full_sample: ClassVar[bool] = False
    has_many_rows_per_window: ClassVar[bool] = False  # in-sample results are then by input row

    def __len__(self) -> int:
        return len(self.bounds.start)

    @property
    @abstractmethod
    def index(self) -> pd.Index | None:
        """The windows' labels in the result, or None for one fit to the full sample."""

    @property
    @abstractmethod
    def group_offsets(self) -> OffsetArray:
        """Where each group starts in the sorted windows."""

    @property
    def selected_rows(self) -> IndexArray | None:
        """The sorted row that each window belongs to, if only some rows are solved."""
        return None

    @abstractmethod
    def map_rows_to_windows(self, lag: int) -> IndexArray:
        """Return each sorted row's latest window in its group as of `lag` earlier, or -1."""

    @property
    def window_times(self) -> Times | None:
        """The time that labels each window, in the order of the result."""
        return self.row_order.times

    @property
    def input_rows(self) -> IndexArray | None:
        """`selected_rows` as rows of the input."""
        rows = self.selected_rows
        return None if rows is None else self.row_order.get_input_rows(rows)

    @property
    def output_indices(self) -> IndexArray:
        """Each sorted window's index in the result."""
        indices = self.bounds.output_indices
        return np.arange(len(self), dtype=np.int32) if indices is None else indices

    @property
    def horizon(self) -> int:
        return self.window.horizon if self.window else 0

    @property
    def default_lag(self) -> int:
        """The smallest lag at which a prediction is out of sample."""
        return int(not self.horizon)

    @cached_property
    def time_order(self) -> RowOrder:
        """The rows in time order, also where a whole sample's time is only a column of dates."""
        if self.time_error is not None:
            raise ValueError(self.time_error)
        if self.undeclared_times is None:
            return self.row_order
        row_order = self.row_order
        return RowOrder.from_labels(row_order.index, self.undeclared_times, row_order.groups)

    @cached_property
    def resampling_bounds(self) -> Bounds:
        """The bounds for cutting blocks: in time order, and with the rows of one time together."""
        row_order = self.time_order
        order, time_indices = row_order.order, row_order.time_indices
        if time_indices is not None and self.has_many_rows_per_window and len(self):
            first, last = (
                time_indices.take(rows, mode="clip")
                for rows in (self.bounds.start, self.bounds.end - 1)
            )
            if (first == last).any():
                # A cross-section may be sorted by sector or by return, so blocks interleave.
                blocks = (np.arange(len(row_order)) - row_order.time_starts) % _INTERLEAVED_BLOCKS
                order = row_order.get_input_rows(
                    np.lexsort((blocks, time_indices)).astype(np.int32)
                )
        return self.bounds._replace(order=order, time_indices=time_indices)

    def select_groups(self, groups: list[int], keep_keys: bool) -> tuple[IndexArray, Schedule]:
        """Return the input rows of some groups, and their schedule. One group may lose its key."""
        own = self.row_order.groups
        assert own is not None
        new_codes = np.full(len(own.keys) + 1, -1)
        new_codes[groups] = range(len(groups))
        rows = np.flatnonzero(new_codes[own.codes] >= 0).astype(np.int32)
        schedule = self.take_rows(rows, Groups(new_codes[own.codes[rows]], own.keys[groups]))
        if keep_keys:
            return rows, schedule
        return rows, replace(schedule, row_order=replace(schedule.row_order, groups=None))

    def take_rows(self, rows: IndexArray, groups: Groups | None) -> Schedule:
        """Return the same windows over some input rows, which belong to `groups`."""
        window, times, undeclared = self.window, self.row_order.times, self.undeclared_times
        if window is not None and window.selects_times and times is not None:
            window = replace(window, calendar_selection=select_calendar(times, window))
        order = RowOrder.from_labels(self.row_order.index[rows], times and times.take(rows), groups)
        schedule, undeclared = create_schedule(order, window), undeclared and undeclared.take(rows)
        return replace(schedule, undeclared_times=undeclared, time_error=self.time_error)

    def require_serial_rows(self, name: str) -> None:
        if self.window is not None and self.window.pool:
            raise ValueError(
                f"{name} relates each row to the one before, and pooled rows of one time have no "
                "order. Use groupby in place of pool."
            )

    def get_min_rows(self, parameter_count: int) -> int:
        requested = 0
        if self.window is not None:
            indexer = ExpandingIndexer() if self.window.pool else self.window.indexer
            default = indexer.get_default_min_periods(parameter_count)
            requested = default if self.window.min_periods is None else self.window.min_periods
        return int(max(requested, parameter_count + 1))

    def find_window_row(
        self, sorted_rows: IndexArray, first_tick: int, last_tick: int
    ) -> int | None:
        """Return the last of one group's rows whose window is labelled with a time in a range."""
        assert self.row_order.times is not None
        ticks = self.row_order.times.ticks[self.row_order.get_input_rows(sorted_rows)]
        matches = sorted_rows[(ticks >= first_tick) & (ticks <= last_tick)]
        if not len(matches) and self.selected_rows is not None and self.window_times is not None:
            ticks, in_group = self.window_times.ticks, np.isin(self.selected_rows, sorted_rows)
            matches = self.selected_rows[in_group & (ticks >= first_tick) & (ticks <= last_tick)]
        return int(matches[-1]) if len(matches) else None

    def select_window(self, output_index: int) -> Self:
        """Return a schedule that fits one window, and has no valid labels."""
        window = np.flatnonzero(self.output_indices == output_index)
        start, end = self.bounds.start[window], self.bounds.end[window]
        bounds = self.bounds._replace(
            start=start, end=end, output_indices=None, has_too_few_times=None
        )
        return replace(self, bounds=bounds)

    def extract_window(self, sorted_row: int) -> tuple[IndexArray, Schedule]:
        """Return the input rows in a row's window, and a schedule for them as a full sample."""
        assert self.window is not None
        row_order, bounds = self.row_order, self._compute_row_bounds(sorted_row)
        span = np.arange(bounds.start[0], bounds.end[0], dtype=np.int32)
        rows = row_order.get_input_rows(span)
        times = None if row_order.times is None else row_order.times.take(rows)
        sample = create_schedule(RowOrder.from_labels(row_order.index[rows], times), None)
        decay_times = None if bounds.decay_times is None else bounds.decay_times[span]
        decayed = sample.bounds._replace(
            decay_times=decay_times,
            halflife=bounds.halflife,
            has_too_few_times=bounds.has_too_few_times,
        )
        return rows, replace(sample, window=self.window, bounds=decayed)

    def _compute_row_bounds(self, sorted_row: int) -> Bounds:
        """Return one row's window, whether or not the schedule solves it."""
        assert self.window is not None
        rows = np.array([sorted_row], np.int32)
        if self.window.pool:
            return create_pooled_bounds(self.row_order, self.window, rows)
        bounds = compute_window_bounds(self.row_order, self.window)
        return bounds._replace(start=bounds.start[rows], end=bounds.end[rows])


@dataclass(frozen=True)
class FullSampleSchedule(Schedule):
    """One fit for each group. It has a `window` if it was extracted from one."""

    is_full_sample = True
    has_many_rows_per_window = True

    @property
    def index(self) -> pd.Index | None:
        return None if self.row_order.groups is None else self.row_order.groups.keys

    @property
    def group_offsets(self) -> OffsetArray:
        return np.arange(len(self) + 1)

    def map_rows_to_windows(self, lag: int) -> IndexArray:
        sizes = np.diff(self.row_order.group_offsets, append=len(self.row_order))
        return np.append(np.arange(len(self)), -1).astype(np.int32).repeat(sizes)


@dataclass(frozen=True)
class EveryRowSchedule(Schedule):
    """One fit for each row. Results are in the order of the input."""

    @property
    def index(self) -> pd.Index:
        return self.row_order.index

    @property
    def group_offsets(self) -> OffsetArray:
        return self.row_order.group_offsets

    def map_rows_to_windows(self, lag: int) -> IndexArray:
        return find_earlier_rows(self.row_order, lag)


@dataclass(frozen=True)
class SelectedRowsSchedule(Schedule):
    """One fit for each row that ``step`` or ``at`` selects. Results are in sorted order."""

    rows: IndexArray
    times: Times | None  # a group that lacks a selected time is labelled with it all the same

    @property
    def selected_rows(self) -> IndexArray:
        return self.rows

    @property
    def window_times(self) -> Times | None:
        return self.times

    @cached_property
    def index(self) -> pd.Index:
        rows, groups = self.row_order.get_input_rows(self.rows), self.row_order.groups
        labels = self.row_order.index[rows] if self.times is None else self.times.labels
        if groups is None:
            return labels
        keys = groups.keys.take(groups.codes[rows])
        levels = [keys.get_level_values(i) for i in range(keys.nlevels)]
        return pd.MultiIndex.from_arrays([*levels, labels.to_flat_index()])

    @property
    def group_offsets(self) -> OffsetArray:
        return np.searchsorted(self.rows, self.row_order.group_offsets)

    def map_rows_to_windows(self, lag: int) -> IndexArray:
        rows = find_earlier_rows(self.row_order, lag)
        return self._find_windows(rows, self.row_order.group_starts)

    def _find_windows(self, rows: IndexArray, group_starts: IndexArray) -> IndexArray:
        """Return the last window at or before each sorted row, or -1 if its group has none."""
        windows = np.searchsorted(self.rows, rows, "right") - 1
        in_group = np.append(self.rows, -1)[windows] >= group_starts
        return np.where(in_group, windows, -1).astype(np.int32)


@dataclass(frozen=True)
class PooledSchedule(SelectedRowsSchedule):
    """One fit for all the rows of a time. Its `rows` are the last of each time that is solved."""

    has_many_rows_per_window = True

    def map_rows_to_windows(self, lag: int) -> IndexArray:
        offsets, starts = self.row_order.time_offsets, self.row_order.group_starts
        earlier_ends = np.maximum(np.arange(1, len(offsets)) - min(lag, len(offsets)), 0)
        starts = starts.take(offsets[:-1], mode="clip")
        windows = self._find_windows(offsets[earlier_ends] - 1, starts)
        return windows.repeat(np.diff(offsets))


def create_pooled_schedule(row_order: RowOrder, window: Window) -> PooledSchedule:
    if row_order.times is None:
        if len(row_order):
            raise ValueError(
                "pool=True fits the rows of each time together, and the rows have no times. Name "
                "them with on=."
            )
        row_order = replace(row_order, times=Times(row_order.index))
    distinct = row_order.select_distinct_times()
    if window.selects_times:
        selected, times = select_solved_rows(distinct, window)
    else:
        selected = np.arange(distinct.group_offsets[-1], dtype=np.int32)
        times = distinct.times and distinct.times.take(selected)
    rows = row_order.time_offsets[selected + 1] - np.int32(1)
    return PooledSchedule(
        row_order, window, create_pooled_bounds(row_order, window, rows), rows, times
    )


def create_pooled_bounds(row_order: RowOrder, window: Window, rows: IndexArray) -> Bounds:
    """Return the windows of some sorted rows, laid out over the distinct times."""
    by_time = compute_window_bounds(row_order.select_distinct_times(), window)
    offsets = row_order.time_offsets
    times = offsets.searchsorted(rows, "right") - 1
    start, end, decay_times = by_time.start[times], by_time.end[times], by_time.decay_times
    has_too_few_times = (end - start < window.indexer.capacity).astype(np.int32)
    return Bounds(
        offsets[start],
        offsets[end],
        row_order.order,
        decay_times=None if decay_times is None else decay_times.repeat(np.diff(offsets)),
        halflife=by_time.halflife,
        has_too_few_times=has_too_few_times if window.min_periods is None else None,
    )


def create_schedule(row_order: RowOrder, window: Window | None, advice: str = "") -> Schedule:
    """`advice` is the remedy for times that repeat in ungrouped rows."""
    if window is None:
        offsets = row_order.group_offsets.astype(np.int32)
        return FullSampleSchedule(
            row_order, None, Bounds(offsets[:-1], offsets[1:], row_order.order)
        )
    if window.pool:
        return create_pooled_schedule(row_order, window)
    if not window.allow_duplicates:
        check_unique_times(row_order, advice)
    bounds = compute_window_bounds(row_order, window)
    if not window.selects_times:
        if row_order.order is not None:
            bounds = bounds._replace(output_indices=row_order.order)
        return EveryRowSchedule(row_order, window, bounds)
    rows, times = select_solved_rows(row_order, window)
    bounds = bounds._replace(start=bounds.start[rows], end=bounds.end[rows])
    return SelectedRowsSchedule(row_order, window, bounds, rows, times)


def check_unique_times(row_order: RowOrder, advice: str) -> None:
    times, groups = row_order.times, row_order.groups
    if times is None or (row_order.order is None and times.index.is_unique):  # pandas caches it
        return
    if (row := row_order.find_first_not_ascending(times.ticks)) is None:
        return
    location = ""
    if groups is not None:
        location = f" in group {groups.keys[[groups.codes[row]]].tolist()[0]!r}"
        advice = "Drop the duplicates, or add the column that distinguishes them to groupby."
    if isinstance(times, Years):
        advice += " If a month or a quarter orders the rows of a year, combine both into dates."
    raise ValueError(
        f"The time {format_time(times.index[row])} appears more than once{location}. {advice} To "
        "keep ties in the order given, pass allow_duplicates=True."
    )


def find_earlier_rows(row_order: RowOrder, lag: int) -> IndexArray:
    """Return the last sorted row at the time `lag` distinct times earlier in each group, or -1."""
    if not lag or (time_indices := row_order.time_indices) is None:
        rows = np.arange(len(row_order), dtype=np.int32) - min(lag, len(row_order))
    else:
        rows = (
            row_order.time_offsets[np.maximum(time_indices - min(lag, len(row_order)) + 1, 0)] - 1
        )
    return np.where(rows >= row_order.group_starts, rows, np.int32(-1))


def compute_window_bounds(row_order: RowOrder, window: Window) -> Bounds:
    """Return the window of each sorted row."""
    if not len(row_order):  # the labels of no rows need not look like times
        empty, decay_times = np.empty(0, np.int32), None if window.halflife is None else np.empty(0)
        return Bounds(empty, empty, decay_times=decay_times)
    start, end = window.indexer.get_window_bounds(row_order)
    if window.horizon:
        earlier, first = find_earlier_rows(row_order, window.horizon), row_order.group_starts
        start, end = (np.where(earlier >= 0, edge[earlier], first) for edge in (start, end))
    if row_order.groups is not None:  # rows that have no key get empty windows
        keyed_count = row_order.group_offsets[-1]
        start[keyed_count:] = end[keyed_count:] = keyed_count
    return Bounds(start, end, row_order.order, None, *_compute_decay(row_order, window))


def _compute_decay(row_order: RowOrder, window: Window) -> tuple[FloatArray | None, float]:
    """Return each sorted row's time since the start of its group, and the half-life."""
    if window.halflife is None:
        return None, np.inf
    if not isinstance(window.halflife, pd.Timedelta):
        return np.arange(len(row_order), dtype=float) - row_order.group_starts, window.halflife
    times = require_clock_times(row_order.times, "halflife", window.halflife)
    ticks = row_order.sort(times.ticks)
    elapsed = subtract_ticks(ticks, np.asarray(ticks.take(row_order.group_starts, mode="clip")))
    return elapsed, window.halflife / times.tick_duration
