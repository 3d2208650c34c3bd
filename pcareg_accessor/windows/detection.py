"""Decide which labels are times, and parse them with pandas' parsers."""

import re
from collections.abc import Collection, Hashable, Iterator
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from ..validation import format_labels
from .times import CONVERSION_ADVICE, TIME_INDEXES, Ticks, Times, parse_integer_dates

MINIMUM_EPOCH = 10**8

_UTC_OFFSET = r"(?<=\d)\s*(?:Z|[+-]\d\d:?\d\d)$"
_NUMERIC_DATE = re.compile(r"\d\d?([/.-])\d\d?\1(\d{4}|\d\d)(?!\d)")


class NotTimesError(ValueError):
    """The labels are not times."""


def read_times(labels: pd.Index, location: str) -> Times:
    """Read labels that the user declared to be times. `location` names them in errors."""
    if labels.hasnans:
        raise ValueError(
            f"{location} has a missing time, at position {np.argmax(labels.isna())}. Drop the "
            "rows that have no time."
        )
    if isinstance(labels, (*TIME_INDEXES, xr.CFTimeIndex)):
        return Times(labels)
    if labels.dtype.kind in "iuf":
        dates = parse_integer_dates(labels)
        return Times(labels if dates is None else dates)
    codes, unique = pd.factorize(labels)  # a long panel repeats its dates
    distinct = pd.Index(unique.to_numpy(), name=labels.name, tupleize_cols=False)
    return _parse_distinct_labels(distinct, location).take(codes)


def _parse_distinct_labels(labels: pd.Index, location: str) -> Times:
    kind = infer_dtype(labels)
    if isinstance(labels, TIME_INDEXES):
        return Times(labels)
    if kind in ("string", "empty"):
        return _parse_iso_text(labels.astype(str), location)
    if kind in ("date", "datetime", "datetime64"):
        if not any(getattr(time, "tzinfo", None) for time in labels):
            return Times(pd.to_datetime(labels))
        local_clock = pd.DatetimeIndex([time.replace(tzinfo=None) for time in labels])
        return Times(pd.to_datetime(labels, utc=True), local_clock)
    if kind in ("period", "timedelta", "integer", "floating"):
        return read_times(pd.Index(list(labels), name=labels.name), location)
    raise NotTimesError(
        f"{location} holds values that are not times, such as {labels[0]!r}. Name the time column "
        f"with on=, or convert them with {CONVERSION_ADVICE}."
    )


def _parse_iso_text(text: pd.Index, location: str) -> Times:
    without_offset = text.where(
        ~text.str.contains(":"), text.str.replace(_UTC_OFFSET, "", regex=True)
    )
    if (months := _parse_month_text(text)) is not None:
        return Times(months)
    local_clock = pd.to_datetime(without_offset, format="ISO8601", errors="coerce")
    if local_clock.hasnans:
        raise NotTimesError(
            f"{location} holds text that is not an ISO 8601 date, such as "
            f"{text[local_clock.isna()][0]!r}. If these are not dates, name the time column with "
            f"on=. If they are, convert them with {CONVERSION_ADVICE}."
        )
    if without_offset.equals(text):
        return Times(local_clock)
    return Times(pd.to_datetime(text, format="ISO8601", utc=True), local_clock)


def _parse_month_text(text: pd.Index) -> pd.Index | None:
    """Read YYYYMM, which ISO 8601 lacks."""
    if len(text) and len(text[0].strip()) == 6 and text.str.strip().str.isdecimal().all():
        return parse_integer_dates(text.astype(np.int64))
    return None


def _classify_labels(labels: pd.Index, windowed: bool) -> Literal["time", "date", "epoch"] | None:
    """Return whether labels that nobody declared are times, integer dates or Unix epochs."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(labels.dropna().unique().to_numpy())
    if labels.dtype.kind not in "iuf":
        is_time = isinstance(labels, (*TIME_INDEXES, xr.CFTimeIndex))
        return "time" if is_time or next(infer_timestamps(labels), None) is not None else None
    if isinstance(labels, pd.RangeIndex) or not len(labels := labels.dropna()):
        return None
    if parse_integer_dates(labels) is not None:
        return "date"
    return (
        "epoch"
        if windowed and labels[0] >= MINIMUM_EPOCH and labels.min() >= MINIMUM_EPOCH
        else None
    )


def find_index_times(index: pd.Index, keys: Collection[Hashable], windowed: bool) -> Times | None:
    """Return the times in an index or in one of its levels. `keys` name the group keys."""
    if isinstance(index, TIME_INDEXES):
        return read_times(index, "The index")
    if isinstance(index, pd.MultiIndex):
        if (level := _find_time_level(index, keys, windowed)) is None:
            return None
        labels, location = index.get_level_values(level), f"The level {index.names[level]!r}"
    else:
        labels, location = index, "The index"
        if index.name in keys or (
            index.dtype.kind in "iuf" and not _classify_labels(index, windowed)
        ):
            return None
    try:
        times = read_times(labels, location)
    except NotTimesError:
        if windowed:
            raise
        return None  # a whole sample may be labelled by anything
    is_number = times.index.dtype.kind in "iuf"
    return None if is_number and not _classify_labels(times.index, windowed) else times


def _find_time_level(
    index: pd.MultiIndex, keys: Collection[Hashable], windowed: bool
) -> int | None:
    levels = (
        index.remove_unused_levels().levels
        if any(level.dtype.kind in "iuf" for level in index.levels)
        else index.levels
    )
    kinds = [
        _classify_labels(
            pd.Index(level.to_numpy()) if isinstance(level, pd.RangeIndex) else level, windowed
        )
        for level in levels
    ]
    for kind in "time", "date", "epoch":
        found = [i for i, level_kind in enumerate(kinds) if level_kind == kind]
        if len(found) > 1 or kind != "time":
            found = [i for i in found if index.names[i] not in keys]
        if len(found) > 1 and windowed:
            names = format_labels(index.names[i] for i in found)
            raise ValueError(
                f"The index has several levels of times: {names}. Choose one with on=."
            )
        if found:
            return found[0] if len(found) == 1 else None
    return None


def infer_timestamps(labels: pd.Index | pd.Series) -> Iterator[Ticks]:
    """Yield the ticks of each reading of `labels` as dates: two if day and month are ambiguous.

    A label that a reading cannot parse gets the minimum tick.
    """
    if labels.dtype.kind in "bcm" or not len(labels):
        return
    if labels.dtype.kind in "iuf":
        if (dates := parse_integer_dates(labels)) is not None:
            yield Times(dates).ticks
        return
    first = labels.array[int(np.argmax(np.asarray(labels.notna())))]
    if isinstance(first, str):
        formats = _guess_formats(first.strip())
    else:
        formats = [None] if infer_dtype([first]) in ("date", "datetime", "period") else []
    if formats:
        codes, unique = pd.factorize(labels, use_na_sentinel=False)
    for date_format in formats:
        if not isinstance(dates := unique, pd.PeriodIndex):
            dates = pd.to_datetime(unique.to_numpy(), format=date_format, errors="coerce", utc=True)
        if not dates.isna().all():
            yield Times(dates).ticks[codes]


def _guess_formats(text: str) -> list[str | None]:
    """pandas warns when a value contradicts ``dayfirst``, so it gets one that suits both."""
    if re.fullmatch(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])", text):
        return ["%Y%m"]
    if not (match := _NUMERIC_DATE.match(text)):
        return [found] if (found := guess_datetime_format(text)) else []
    neutral = f"01{match[1]}02{match[1]}2003{text[match.end() :]}"
    guesses = filter(
        None, (guess_datetime_format(neutral, dayfirst=flag) for flag in (False, True))
    )
    return [guess.replace("%Y", "%y") if len(match[2]) == 2 else guess for guess in guesses]
