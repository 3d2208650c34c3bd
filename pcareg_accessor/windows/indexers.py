"""The window types. Each is one class, which parses its argument and computes its row bounds."""

import datetime as dt
import functools
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from ..engine.spec import IndexArray, OffsetArray
from ..validation import check_integer, is_integer
from .row_order import RowOrder
from .times import CONVERSION_ADVICE, TIME_INDEXES, Times, build_calendar
lazy from ..engine import scans

type Closed = Literal["right", "left", "both", "neither"]
type Duration = str | dt.timedelta | np.timedelta64

DEFAULT_MIN_PERIODS = 20
SINGLE_MONTH_MIN_PERIODS = 15  # every trading month has this many days

_MAXIMUM_CACHED_ROWS = 1 << 14
_REFERENCE = pd.Timestamp("2000-01-31")

_INDEXER_CLASSES: list[type[WindowIndexer]] = []


@dataclass(frozen=True, kw_only=True)
class WindowIndexer(ABC):
    """A subclass registers itself. ``rolling`` uses the oldest class that parses its argument."""

    closed: Closed = "right"

    is_bounded: ClassVar[bool] = True  # whether windows leave old rows behind

    def __init_subclass__(cls) -> None:
        _INDEXER_CLASSES.append(cls)

    @classmethod
    def parse_argument(cls, window: object, closed: Closed) -> Self | None:
        """Return the indexer that an argument of ``rolling`` denotes, if it is of this type."""
        return None

    @abstractmethod
    def get_window_bounds(self, row_order: RowOrder) -> tuple[IndexArray, IndexArray]:
        """Return the start and end of each sorted row's window. The end may not decrease."""

    def widen(self) -> WindowIndexer:
        """Return an indexer whose start at any row is not after this one's at any later row."""
        return self

    def get_default_min_periods(self, parameter_count: int) -> int:
        return max(DEFAULT_MIN_PERIODS, 2 * parameter_count)

    @property
    def capacity(self) -> int:
        """The rows in a full window, or 0 if that number varies."""
        return 0

    def check_min_periods(self, min_periods: int) -> None:  # noqa: B027
        """Raise an error if no window can hold that many rows."""

    @property
    def includes_left(self) -> bool:
        return self.closed in ("left", "both")

    @property
    def includes_right(self) -> bool:
        return self.closed in ("right", "both")

    def _get_row_ends(self, row_order: RowOrder) -> IndexArray:
        return np.arange(self.includes_right, len(row_order) + self.includes_right, dtype=np.int32)

    def _get_time_ends(self, row_order: RowOrder) -> IndexArray:
        """As in pandas, a window that is open on the right excludes all rows at the same time."""
        return (
            self._get_row_ends(row_order) if self.includes_right else row_order.time_starts.copy()
        )


@dataclass(frozen=True)
class ExpandingIndexer(WindowIndexer):
    is_bounded = False

    def get_window_bounds(self, row_order: RowOrder) -> tuple[IndexArray, IndexArray]:
        start = np.zeros(len(row_order), np.int32) + row_order.group_starts
        return start, self._get_row_ends(row_order)


@dataclass(frozen=True)
class RowCountIndexer(WindowIndexer):
    length: int

    @classmethod
    def parse_argument(cls, window: object, closed: Closed) -> Self | None:
        return (
            cls(check_integer("window", window, 1), closed=closed) if is_integer(window) else None
        )

    @property
    def capacity(self) -> int:
        return self.length - 1 + self.includes_left + self.includes_right

    def get_window_bounds(self, row_order: RowOrder) -> tuple[IndexArray, IndexArray]:
        capacity = min(self.capacity, row_count := len(row_order))
        if row_order.groups is None:
            is_small = row_count <= _MAXIMUM_CACHED_ROWS
            compute = _compute_cached_bounds if is_small else _compute_count_bounds
            return compute(row_count, capacity, self.includes_right)
        end = self._get_row_ends(row_order)
        start = end - capacity
        return np.maximum(start, row_order.group_starts, out=start), end

    def get_default_min_periods(self, parameter_count: int) -> int:
        return self.capacity

    def check_min_periods(self, min_periods: int) -> None:
        if min_periods > max(self.length, self.capacity):
            raise ValueError(
                f"min_periods={min_periods} is more than the {self.capacity} rows that the window "
                "holds. Lower it, or lengthen the window."
            )


def _compute_count_bounds(
    row_count: int, capacity: int, includes_right: bool
) -> tuple[IndexArray, IndexArray]:
    """The start and the end are views of one array, which matters for a long series."""
    rows = np.arange(-capacity, row_count + 1, dtype=np.int32)[includes_right:]
    rows[: max(capacity - includes_right, 0)] = 0
    rows.flags.writeable = False
    return rows[:row_count], rows[capacity : capacity + row_count]


_compute_cached_bounds = functools.lru_cache(16)(_compute_count_bounds)


@dataclass(frozen=True)
class CalendarIndexer(WindowIndexer):
    """The current calendar period so far, and the `count` - 1 whole periods before it."""

    count: int
    frequency: str

    @classmethod
    def parse_argument(cls, window: object, closed: Closed) -> Self | None:
        text = window.freqstr if isinstance(window, pd.offsets.BaseOffset) else window
        match = isinstance(text, str) and re.fullmatch(r"(\d*)\s*([WMQY])E?(-[A-Z]{3})?", text)
        if not match:
            return None
        count, unit, anchor = (
            check_integer("window", int(match[1] or 1), 1),
            match[2],
            match[3] or "",
        )
        if unit == "W":
            return cls(count, unit + anchor, closed=closed)
        months = count * {"M": 1, "Q": 3, "Y": 12}[unit]
        if anchor not in ("", "-DEC") and unit + anchor != "Q-MAR":
            raise ValueError(
                f'window={window!r} has an anchor, but is a trailing window. Use "{months}M".'
            )
        return cls(months, "M", closed=closed)

    def get_window_bounds(self, row_order: RowOrder) -> tuple[IndexArray, IndexArray]:
        codes, local = _factorize_local_times(row_order, pd.Timedelta(days=self.count))
        periods = Times(local.to_period(self.frequency)).ticks[codes]
        lower_bounds = periods - (self.count - 1)
        if self.includes_left:  # the window ends just before the row, so maybe in the period before
            lower_bounds -= _find_first_rows(row_order, periods, periods) == row_order.time_starts
        return _find_first_rows(row_order, periods, lower_bounds), self._get_time_ends(row_order)

    def get_default_min_periods(self, parameter_count: int) -> int:
        if (self.count, self.frequency) == (1, "M"):
            return max(SINGLE_MONTH_MIN_PERIODS, 2 * parameter_count)
        return super().get_default_min_periods(parameter_count)


@dataclass(frozen=True)
class DateOffsetIndexer(WindowIndexer):
    """The rows in (t - offset, t] on the local clock."""

    offset: pd.DateOffset

    @classmethod
    def parse_argument(cls, window: object, closed: Closed) -> Self | None:
        if type(window) is not pd.DateOffset:
            return None
        if not all(name.endswith("s") for name in window.kwds) or _REFERENCE - window >= _REFERENCE:
            raise ValueError(
                f"window must be a positive span such as pd.DateOffset(years=1), not {window!r}."
            )
        return cls(window, closed=closed)

    def widen(self) -> WindowIndexer:
        """A start steps back by less than a day, when several days map to one month end."""
        arguments = {name: self.offset.n * value for name, value in self.offset.kwds.items()}
        arguments["days"] = arguments.get("days", 0 if arguments else self.offset.n) + 1
        return DateOffsetIndexer(pd.DateOffset(**arguments), closed=self.closed)

    def get_window_bounds(self, row_order: RowOrder) -> tuple[IndexArray, IndexArray]:
        codes, local = _factorize_local_times(row_order, _REFERENCE - (_REFERENCE - self.offset))
        starts = Times((local - self.offset).as_unit(local.unit)).ticks
        lower_bounds = starts + (not self.includes_left)
        start = _find_first_rows(row_order, Times(local).ticks[codes], lower_bounds[codes])
        return start, self._get_time_ends(row_order)


@dataclass(frozen=True)
class DurationIndexer(WindowIndexer):
    duration: pd.Timedelta

    @classmethod
    def parse_argument(cls, window: object, closed: Closed) -> Self:
        choices = 'rows (252), a duration ("90D"), periods ("60M") or a pd.DateOffset'
        return cls(parse_duration("window", window, choices), closed=closed)

    def get_window_bounds(self, row_order: RowOrder) -> tuple[IndexArray, IndexArray]:
        times = require_clock_times(row_order.times, "window", self.duration)
        tick_count, remainder = divmod(self.duration, times.tick_duration)
        excludes_boundary = not self.includes_left and not remainder
        lookback_ticks = min(int(tick_count) - excludes_boundary, 2**63 - 1)
        ticks = row_order.sort(times.ticks)
        # The subtraction saturates instead of overflowing.
        lower_bounds = np.maximum(ticks, lookback_ticks - 2**63) - lookback_ticks
        return _find_first_rows(row_order, ticks, lower_bounds), self._get_time_ends(row_order)


def create_indexer(window: object, closed: Closed) -> WindowIndexer:
    if closed not in ("right", "left", "both", "neither"):
        raise ValueError(f'closed must be "right", "left", "both" or "neither", not {closed!r}.')
    errors = []  # a class that was registered later may accept what a built-in one refuses
    for kind in _INDEXER_CLASSES:
        try:
            if indexer := kind.parse_argument(window, closed):
                return indexer
        except (TypeError, ValueError) as error:
            errors.append(error)
    raise errors[0]


def parse_duration(argument: str, value: object, choices: str) -> pd.Timedelta:
    message = f"{argument} must be {choices}, not {value!r}."
    if isinstance(value, pd.offsets.BaseOffset):
        if not isinstance(value, pd.offsets.Tick | pd.offsets.Day):
            raise ValueError(message)
        value = value.freqstr
    if not isinstance(value, str | dt.timedelta | np.timedelta64):
        raise TypeError(message)
    if isinstance(value, str):
        # Timedelta would read "252" as nanoseconds, "3m" as minutes and "3MS" as milliseconds.
        if not re.search("[a-zA-Z:]", value) or re.search(
            "(?<![a-zA-Z])(m|MS|Ms|mS)(?![a-zA-Z])", value
        ):
            raise ValueError(message)
        value = f"1{value}" if value.isalpha() else value
    try:
        duration = pd.Timedelta(value)
    except ValueError:
        raise ValueError(message) from None
    if not duration > pd.Timedelta(0):
        raise ValueError(f"{argument} must be longer than 0, not {value!r}.")
    return duration


def require_clock_times(
    times: Times | None, argument: str, span: pd.Timedelta | None = None
) -> Times:
    """Return the rows' times in ticks of a fixed duration, for an argument that covers a `span`."""
    if times is None or not isinstance(index := times.index, TIME_INDEXES):
        raise ValueError(
            f"{argument} is a span of time, and the rows have no dates. Name the column of dates "
            f"with on=, count rows instead, or convert the labels with {CONVERSION_ADVICE}."
        )
    if isinstance(index, pd.DatetimeIndex) and len(index) > 1:
        day = pd.Timedelta(days=1) // times.tick_duration
        is_in_1970 = 0 <= times.ticks[0] < day and 0 <= times.ticks.min() <= times.ticks.max() < day
        if is_in_1970 and index.max() - index.min() < (span or pd.Timedelta(days=1)):
            raise ValueError(
                f"All the times are on 1970-01-01, within less than {argument} covers, so they are "
                f"probably integers read as nanoseconds. Convert those with {CONVERSION_ADVICE}."
            )
    return Times(times.local) if isinstance(index, pd.PeriodIndex) else times


def _factorize_local_times(
    row_order: RowOrder, span: pd.Timedelta
) -> tuple[OffsetArray, pd.DatetimeIndex]:
    """Return each sorted row's index in a list of local times."""
    times = require_clock_times(row_order.times, "window", span)
    if isinstance(times.index, pd.TimedeltaIndex):
        raise ValueError(
            'Calendar windows need dates, not timedeltas. Use a duration such as "90D".'
        )
    codes, calendar = build_calendar(times)
    return row_order.sort(codes), calendar.local


def _find_first_rows(
    row_order: RowOrder, ticks: OffsetArray, lower_bounds: OffsetArray
) -> IndexArray:
    first_rows = np.zeros(len(row_order), np.int32)
    scans.find_first_rows(ticks, lower_bounds, row_order.group_offsets, first_rows)
    return first_rows
