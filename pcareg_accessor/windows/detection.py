"""Parse labels as times, and rank how surely labels that nobody declared are times."""

import re
from enum import IntEnum

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from .times import CONVERSION_ADVICE, TIME_INDEXES, Ticks, Times, Years, parse_integer_dates

MINIMUM_EPOCH = 10**8
MISSING_TICK = np.iinfo(np.int64).min

_UTC_OFFSET = r"(?<=\d)\s*(?:Z|[+-]\d\d:?\d\d)$"
_QUARTER = r"(?i)(\d\d){1,2}-?Q[1-4]|[1-4]Q-?(\d\d){1,2}"
_NUMERIC_DATE = re.compile(r"\d\d?([/.-])\d\d?\1(\d{4}|\d\d)(?!\d)")
# Spreadsheets and SAS write these. pandas guesses no format for them, and reads Jan-05 as a day.
_NAMED_MONTH_FORMATS = frozendict(
    {r"\d\d?-\D{3}-\d\d": "%d-%b-%y", r"\d\d\D{3}\d{4}": "%d%b%Y", r"\D{3}-\d\d": "%b-%y"}
)


class NotTimesError(ValueError):
    """The labels are not times."""


class Evidence(IntEnum):
    """Why labels could be times. A greater member beats a lesser one."""

    NONE = 0
    RANGE = 1  # years or Unix epochs, whose values an identifier could have too
    SPELLING = 2  # text, or integers that spell YYYYMMDD or YYYYMM
    TYPE = 3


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
        if (dates := parse_integer_dates(labels)) is None:
            return Times(labels)
        return Years(dates) if labels[0] < 2200 else Times(dates)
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
        has_zone = [getattr(time, "tzinfo", None) is not None for time in labels]
        if not any(has_zone):
            return Times(pd.to_datetime(labels))
        local = [pd.Timestamp(time).tz_localize(None) for time in labels]
        return _combine_clocks(labels, pd.DatetimeIndex(local, name=labels.name), all(has_zone))
    if kind in ("period", "timedelta", "integer", "floating"):
        return read_times(pd.Index(list(labels), name=labels.name), location)
    if hasattr(labels[0], "calendar"):
        return Times(xr.CFTimeIndex(labels, name=labels.name))
    raise NotTimesError(
        f"{location} holds values that are not times, such as {labels[0]!r}. Name the time column "
        f"with on=, or convert them with {CONVERSION_ADVICE}."
    )


def _parse_iso_text(text: pd.Index, location: str) -> Times:
    if (numbers := _convert_digits(text)) is not None:
        times = read_times(numbers, location)
        if times.index is not numbers or text.str.strip().str.len().max() < 6:
            return times
    if len(text) and len(text[0]) >= len("2000Q1") and text.str.fullmatch(_QUARTER).all():
        return Times(pd.PeriodIndex(text, freq="Q"))
    has_time = text.str.contains(":")
    without_offset = text.where(~has_time, text.str.replace(_UTC_OFFSET, "", regex=True))
    local_clock = pd.to_datetime(without_offset, format="ISO8601", errors="coerce")
    if local_clock.hasnans:
        raise NotTimesError(
            f"{location} holds text that is not an ISO 8601 date, such as "
            f"{text[local_clock.isna()][0]!r}. If these are not dates, name the time column with "
            f"on=. If they are, convert them with {CONVERSION_ADVICE}."
        )
    has_offset = without_offset != text
    return _combine_clocks(text, local_clock, bool(len(text) and has_offset.all()))


def _combine_clocks(labels: pd.Index, local_clock: pd.DatetimeIndex, all_have_zones: bool) -> Times:
    """A label with no zone has no UTC time, so a mixture is read on the local clock alone."""
    if not all_have_zones:
        return Times(local_clock)
    return Times(pd.to_datetime(labels, format="ISO8601", utc=True), local_clock)


def _convert_digits(text: pd.Index) -> pd.Index | None:
    """Return text as integers, if all of it is a few digits."""
    is_number = len(text) and text[0].strip().isdecimal()
    if is_number and text.str.fullmatch(r"\s*[0-9]{1,18}\s*").all():
        return text.str.strip().astype(np.int64)
    return None


def find_evidence(labels: pd.Index) -> Evidence:
    """Rank an index or one of its levels. Years count only if it has a name."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(labels.dropna().unique().to_numpy(), name=labels.name)
    if isinstance(labels, (*TIME_INDEXES, xr.CFTimeIndex)):
        return Evidence.TYPE
    if isinstance(labels, pd.RangeIndex) and labels.name is None:
        return Evidence.NONE
    evidence, _ = parse_dates(labels)
    is_unnamed_years = evidence is Evidence.RANGE and labels.name is None and labels.max() < 2200
    return Evidence.NONE if is_unnamed_years else evidence


def parse_dates(labels: pd.Index) -> tuple[Evidence, list[Ticks]]:
    """Return the evidence that labels are dates, and their ticks under each candidate parse.

    Text has several parses if its day and month, or its century, are ambiguous. A label that is
    missing, or that a parse cannot read, gets MISSING_TICK.
    """
    if labels.dtype.kind in "bcm" or not len(present := labels.dropna()):
        return Evidence.NONE, []
    if labels.dtype.kind in "iuf":
        return _parse_numbers(labels, present)
    first = present[0]
    is_typed = infer_dtype([first]) in ("date", "datetime", "period") or hasattr(first, "calendar")
    formats = _guess_formats(first.strip()) if isinstance(first, str) else []
    if not is_typed and not formats:
        return Evidence.NONE, []
    codes, unique = pd.factorize(labels)
    distinct = pd.Index(unique if unique.dtype.kind == "M" else unique.to_numpy())
    if not is_typed:
        parses = _parse_text(distinct.astype(str).str.strip(), formats)
    else:
        try:
            parses = [read_times(distinct, "").ticks]
        except NotTimesError:
            parses = []
    evidence = (Evidence.TYPE if is_typed else Evidence.SPELLING) if parses else Evidence.NONE
    return evidence, [np.append(ticks, MISSING_TICK)[codes] for ticks in parses]


def _parse_numbers(labels: pd.Index, present: pd.Index) -> tuple[Evidence, list[Ticks]]:
    if (dates := parse_integer_dates(labels)) is not None:
        return Evidence.RANGE if present[0] < 2200 else Evidence.SPELLING, [Times(dates).ticks]
    if present[0] >= MINIMUM_EPOCH and present.min() >= MINIMUM_EPOCH:
        return Evidence.RANGE, [labels.to_numpy(na_value=MISSING_TICK)]
    return Evidence.NONE, []


def _parse_text(text: pd.Index, formats: list[str]) -> list[Ticks]:
    """Return each parse of distinct labels that reads most of them as dates."""
    if text[0].isdecimal() and len(text[0]) <= 8:  # identifiers too, unless all of them are dates
        dates = None if (numbers := _convert_digits(text)) is None else parse_integer_dates(numbers)
        return [] if dates is None else [Times(dates).ticks]
    text, parses = _remove_period_ends(text), list[pd.DatetimeIndex]()
    for date_format in formats:
        # Parsing each label separately is slow, so it is the last resort.
        if date_format != "mixed" or all(parse.hasnans for parse in parses):
            parse = _parse_with_format(text, date_format)
            parses += [parse] if 2 * np.count_nonzero(parse.isna()) < len(text) else []
    if not re.search(r"\d{4}", text[0]):
        parses += [moved for parse in parses if (moved := _move_century(parse)) is not None]
    return [Times(parse).ticks for parse in parses]


def _move_century(dates: pd.DatetimeIndex) -> pd.DatetimeIndex | None:
    """Return dates with two-digit years as their shortest span, or None if they are that."""
    ordered, century = dates.dropna().sort_values(), pd.DateOffset(years=100)
    gaps = np.diff(ordered.insert(len(ordered), ordered[0] + century).asi8)
    if gaps[-1] == gaps.max():
        return None
    return dates.where(~(dates > ordered[int(gaps.argmax())]), dates - century)


def _remove_period_ends(text: pd.Index) -> pd.Index:
    """pandas writes a week as 2000-01-03/2000-01-09."""
    return text.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", regex=True)


def _parse_with_format(text: pd.Index, date_format: str) -> pd.DatetimeIndex:
    if (is_quarter := text.str.fullmatch(_QUARTER)).any():
        starts = pd.PeriodIndex(text.where(is_quarter), freq="Q").to_timestamp()
        text, date_format = text.where(~is_quarter, starts.astype(str)), "ISO8601"
    dates = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
    return pd.DatetimeIndex(dates.where((dates.year >= 1600) & (dates.year < 2200)))


def _guess_formats(text: str) -> list[str]:
    """Return the formats to try for a column that starts with `text`, or none if it is no date."""
    if text.isdecimal() and len(text) < 6:  # an identifier, such as the ticker "7201"
        return []
    if sum(map(str.isdecimal, text)) < 2 or re.match(r"\d\d?:", text):  # a name, or a time of day
        return []
    if match := _NUMERIC_DATE.match(text):
        # pandas warns when a value contradicts `dayfirst`, so it gets one that suits both orders.
        neutral = f"01{match[1]}02{match[1]}2003{text[match.end() :]}"
        guesses = [guess_datetime_format(neutral, dayfirst=flag) for flag in (False, True)]
        year = "%y" if len(match[2]) == 2 else "%Y"
        return [guess.replace("%Y", year) for guess in guesses if guess] or ["mixed"]
    for pattern, date_format in _NAMED_MONTH_FORMATS.items():
        if re.fullmatch(pattern, text):
            return [date_format]
    if text.isdecimal() and len(text) <= 8:
        return ["ISO8601"]
    first = _remove_period_ends(pd.Index([text]))
    if _parse_with_format(first, "mixed").hasnans:
        return []
    guess = None if re.fullmatch(_QUARTER, text) else guess_datetime_format(first[0])
    return [guess, "mixed"] if guess else ["mixed"]
