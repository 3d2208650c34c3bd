"""`Times`: a time for each row, and the conversion of other labels to its clock."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

type Ticks = NDArray[np.int64]  # floats, if the times are plain floats
type TimeLabel = str | float | dt.date | dt.timedelta | np.datetime64 | pd.Period

TIME_INDEXES = (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex)
CONVERSION_ADVICE = (
    'pd.to_datetime and an explicit format=, such as format="%d/%m/%Y" (integers need .astype(str) '
    'first), or for Unix epochs an explicit unit=, such as unit="s"'
)
_NANOSECOND = pd.Timedelta(1, "ns")


@dataclass(frozen=True)
class Times:
    """Datetimes, periods, timedeltas, or other values that only give an order."""

    index: pd.Index
    local_clock: pd.DatetimeIndex | None = None  # where the labels had explicit UTC offsets

    @property
    def ticks(self) -> Ticks:
        ticks = getattr(self.index, "asi8", None)
        return cast(Ticks, self.index.to_numpy() if ticks is None else ticks)

    @property
    def tick_duration(self) -> pd.Timedelta:
        """The unit of `ticks`, for datetimes and timedeltas."""
        return pd.Timedelta(1, cast(pd.DatetimeIndex, self.index).unit)

    @property
    def local(self) -> pd.DatetimeIndex:
        """The local wall-clock times, or each period's start. Other values are unchanged."""
        index = self.index if self.local_clock is None else self.local_clock
        if isinstance(index, pd.PeriodIndex):
            return index.to_timestamp()
        if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
            return index.tz_localize(None)
        return cast(pd.DatetimeIndex, index)

    @property
    def labels(self) -> pd.Index:
        """The times for a result. Those that had UTC offsets keep them, and so their dates."""
        if self.local_clock is None:
            return self.index
        instants = cast(pd.DatetimeIndex, self.index)
        offsets = self.local_clock - instants.tz_localize(None)
        labels = np.empty(len(instants), object)
        for offset in (distinct := offsets.unique()):
            zoned = instants[offsets == offset].tz_convert(dt.timezone(offset))
            if len(distinct) == 1:
                return zoned
            labels[offsets == offset] = zoned.astype(object)
        return cast(pd.Index, pd.Index(labels, dtype=object, name=instants.name))

    def take(self, rows: NDArray[np.integer] | slice) -> Self:
        return type(self)(
            self.index[rows], None if self.local_clock is None else self.local_clock[rows]
        )

    def convert_to_ticks(self, labels: Iterable[object], argument: str) -> tuple[Ticks, Ticks]:
        """Return the first and the last tick that each label denotes on this clock.

        A date with no time of day denotes that whole local day, and a period all of its span.
        """
        scalars = [each.values[()] if isinstance(each, xr.DataArray) else each for each in labels]
        given, index = pd.Index(scalars, tupleize_cols=False), self.index
        if given.hasnans:
            raise ValueError(f"{argument} has a missing time. Drop it.")
        if isinstance(index, xr.CFTimeIndex):
            return _locate_cftime_labels(index, given, argument)
        if isinstance(index, pd.TimedeltaIndex):
            ticks = Times(pd.TimedeltaIndex(given).as_unit(index.unit)).ticks
            return ticks, ticks
        if given.dtype.kind in "iuf" and isinstance(index, TIME_INDEXES):
            if (dates := parse_integer_dates(given)) is None:
                raise TypeError(
                    f"{argument} must be dates, as the rows' times are, not {given[0]}."
                )
            given = dates
        if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            if len(given) and given.dtype.kind not in "iuf":
                raise TypeError(
                    f"{argument} must be numbers, as the rows' times are, not {given[0]!r}."
                )
            return given.to_numpy(), given.to_numpy()
        spans = [self._find_span(label, argument) for label in given]
        # A midnight timestamp denotes its whole day, unless a row is at midnight.
        if spans and all(start == end == start.normalize() for start, end in spans):
            has_time_of_day = any(isinstance(label, str) for label in given)
            if not has_time_of_day and not (self.local == self.local.normalize()).any():
                spans = [(start, start + pd.DateOffset(days=1) - _NANOSECOND) for start, _ in spans]
        first, last = (
            self._convert_instants([span[i] for span in spans], argument) for i in (0, 1)
        )
        return first, last

    @staticmethod
    def _find_span(label: object, argument: str) -> tuple[pd.Timestamp, pd.Timestamp]:
        if isinstance(label, str):
            instant = pd.to_datetime(label, format="ISO8601", errors="coerce")
            if pd.isna(instant):
                raise ValueError(
                    f"{argument} has the text {label!r}, which is not an ISO 8601 date such as "
                    f'"2020-01-31". Rewrite it, or convert it with {CONVERSION_ADVICE}.'
                )
            if len(label.strip()) > len("2020-01-31"):
                return instant, instant
            label = pd.Period(label)
        elif isinstance(label, dt.date) and not isinstance(label, dt.datetime):
            label = pd.Period(label, "D")
        if isinstance(label, pd.Period):
            return label.start_time, label.end_time
        instant = pd.Timestamp(cast(dt.datetime, label))
        return instant, instant

    def _convert_instants(self, instants: list[pd.Timestamp], argument: str) -> Ticks:
        index = cast(pd.DatetimeIndex | pd.PeriodIndex, self.index)
        if isinstance(index, pd.PeriodIndex):
            return Times(
                pd.DatetimeIndex([t.tz_localize(None) for t in instants]).to_period(index.freq)  # type: ignore[arg-type]
            ).ticks
        if any(instant.tz for instant in instants):
            if index.tz is None:
                raise ValueError(
                    f"{argument} has a time zone and the rows have none. Use tz_localize(None)."
                )
            return Times(pd.to_datetime(instants, utc=True).as_unit(index.unit)).ticks
        times = pd.DatetimeIndex(instants).as_unit(index.unit)
        if self.local_clock is not None and len(index):
            offsets = pd.Series(
                self.local_clock - index.tz_localize(None), self.local_clock
            ).sort_index()
            nearest = np.maximum(offsets.index.searchsorted(times, "right") - 1, 0)
            times = pd.DatetimeIndex(times - offsets.to_numpy()[nearest]).as_unit(index.unit)
        ambiguous = np.zeros(len(times), bool)
        return Times(times.tz_localize(index.tz, ambiguous, "shift_forward")).ticks


class Years(Times):
    """Annual periods that were given as integers, as results label them again."""

    @property
    def labels(self) -> pd.Index:
        return cast(pd.PeriodIndex, self.index).year


def _locate_cftime_labels(
    index: xr.CFTimeIndex, labels: pd.Index, argument: str
) -> tuple[Ticks, Ticks]:
    """Return the ticks of the first row from each label on, and of the last row up to its end."""
    calendar = xr.CFTimeIndex(np.unique(index))
    limits = np.iinfo(np.int64)
    ticks, spans = np.array([limits.min, *calendar.asi8, limits.max]), []
    for label in labels:
        key = label.isoformat() if isinstance(label, dt.date) else label
        try:
            spans.append(calendar.slice_locs(key, key))
        except TypeError, ValueError:
            raise ValueError(
                f"{argument} has {label!r}, which is not a date of the rows' {index.calendar!r} "
                'calendar. Pass a cftime date of that calendar, or text such as "2020-01-30".'
            ) from None
    starts, stops = np.array(spans, np.intp).reshape(-1, 2).T
    return ticks[starts + 1], ticks[stops]


def parse_integer_dates(labels: pd.Index) -> pd.Index | None:
    """Return days or periods, if all values spell YYYYMMDD, YYYYMM or YYYY in 1800 to 2199."""
    if not len(labels) or pd.isna(first := labels[0]):
        return None
    # A factor and a suffix extend the number to YYYYMMDD.
    forms = (1, 0, None), (100, 1, "M"), (10_000, 101, "Y")
    matches = [f for f in forms if 1800_01_01 <= float(first) * f[0] + f[1] < 2200_00_00]
    if not matches:
        return None
    factor, suffix, frequency = matches[0]
    codes, unique = pd.factorize(labels.array)
    numbers = np.asarray(unique, float)
    days = numbers * factor + suffix
    if not ((days >= 1800_01_01) & (days <= 2199_12_31) & (numbers % 1 == 0)).all():
        return None
    dates = pd.to_datetime(days.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
    if dates.hasnans:
        return None
    parsed = (dates.to_period(frequency) if frequency else dates).take(codes, fill_value=pd.NaT)
    return cast(pd.Index, parsed.rename(labels.name))


def build_calendar(times: Times) -> tuple[NDArray[np.intp], Times]:
    """Return each row's index among the distinct times, and those times in order."""
    ticks = times.ticks
    if (ticks[1:] > ticks[:-1]).all():
        return np.arange(len(ticks)), times
    codes, unique = pd.factorize(ticks, sort=True)
    representatives = np.empty(len(unique), np.intp)
    representatives[codes] = np.arange(len(codes))
    return codes, times.take(representatives)


def subtract_ticks(later: Ticks, earlier: Ticks) -> NDArray[np.float64]:
    """Return non-negative differences, which can overflow a signed integer."""
    if later.dtype != np.int64:
        return np.subtract(later, earlier, dtype=np.float64)
    return (later.view(np.uint64) - earlier.view(np.uint64)).astype(float)


def format_time(time: object) -> str:
    """Return a time as text, without a time of day if that is midnight."""
    if isinstance(time, pd.Timestamp) and time == time.normalize():
        return str(time.date())
    return str(time).removesuffix(" 00:00:00")
