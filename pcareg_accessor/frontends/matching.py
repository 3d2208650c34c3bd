"""Find each of the data's rows, or its labels along another dimension, in an outside input."""

from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.spec import OffsetArray
from ..validation import emit_warning, format_labels
from ..windows.detection import find_evidence, read_times
from ..windows.row_order import RowOrder
from ..windows.times import TIME_INDEXES, Times, format_time, subtract_ticks
from .table import Table
from .time_search import has_row_numbers

UNMATCHED_FRACTION = 0.10
MAXIMUM_SPACING_RATIO = 1.9
_DAY_SECONDS = 86_400

_LIKELY_CAUSES = (
    "Check for a time zone or a time of day on one side only. If monthly data are dated by month "
    'start, month end or last trading day, convert one side with to_period("M").'
)


class FrequencyError(ValueError):
    """An outside input has another frequency than the rows."""


def match_rows(
    table: Table, row_order: RowOrder, index: pd.Index, argument: str, validate: bool
) -> OffsetArray | None:
    """Return each of the `table`'s rows' position in `index`, or -1. None means the same rows."""
    own, times = row_order.index, row_order.times
    if index.is_(own):  # the input was derived from the data
        return None
    # Equal labels that repeat could hide another order of the tickers.
    if index.equals(own) and index.is_unique:
        is_time_elsewhere = times is not None and index.nlevels == 1 and not times.index.equals(own)
        # Row numbers say nothing of the dates, and dates are matched with the time.
        if not is_time_elsewhere or not (_counts_rows(index) or find_evidence(index)):
            return None
    if not len(row_order):
        return np.empty(0, np.int64)
    other: pd.Index
    if isinstance(index, pd.MultiIndex):
        if set(index.names) != set(own.names) or index.nlevels != own.nlevels:
            raise ValueError(
                f"{argument} must be indexed by time alone, or by the data's own levels. Otherwise "
                "join it to the data, and name its columns."
            )
        rows, other = own, index if index.names == own.names else index.reorder_levels(own.names)
    elif times is None and _get_kind(own) == _get_kind(index) != "M":
        if validate and _get_kind(own) == "f" and has_row_numbers(table):
            raise ValueError(
                f"{argument} is matched by time, but it and the data have only row numbers, which "
                f"differ. Index both by date, or if the numbers do match, pass "
                f"{argument}.reindex(data.index)."
            )
        rows, other = own, index
    else:
        row_times = times or read_times(own.to_flat_index(), "The index")
        are_numbers = _get_kind(row_times.index) == _get_kind(index) == "f"
        other_times = Times(index) if are_numbers else read_times(index, f"The index of {argument}")
        rows, other = _convert_to_comparable(row_times, other_times, argument)
        if other_times.index.equals(row_times.index) and other.is_unique:
            return None
        if times is not None and validate and argument != "weights":  # which span no interval
            check_spacing(row_order, other_times, argument)
    if not other.is_unique:
        raise ValueError(
            f"{argument} has more than one row for {format_time(other[other.duplicated()][0])}. "
            "Drop the duplicates or resample it. If it differs by ticker, join it to the data and "
            f"name its columns, or if it has the data's rows in order, pass {argument}.to_numpy()."
        )
    indices = other.get_indexer(rows)
    if validate and (indices < 0).any():
        _report_unmatched(rows, other, indices < 0, argument)
    return indices


def _counts_rows(index: pd.Index) -> bool:
    return index.name is None and index.dtype.kind in "iu"


def _get_kind(index: pd.Index) -> str:
    """Return "M" for times, "f" for numbers and "O" for other labels."""
    if isinstance(index, (*TIME_INDEXES, xr.CFTimeIndex)):
        return "M"
    return "f" if index.dtype.kind in "iuf" else "O"


def match_labels(own: pd.Index, other: pd.Index, dim: object, argument: str) -> OffsetArray | None:
    """Return each of the data's labels' position in `other`, or -1. None means the same labels."""
    if other.equals(own):
        return None
    if not other.is_unique:
        repeated = format_labels(other[other.duplicated()], 3)
        raise ValueError(
            f"{argument} has {repeated} more than once along {dim!r}. Drop the repeats."
        )
    indices = other.get_indexer(own)
    if own.dtype.kind == other.dtype.kind == "f" and (rounded := other.astype("f4")).is_unique:
        indices = np.where(indices < 0, rounded.get_indexer(own.astype("f4")), indices)
    if len(own) and (unmatched := indices < 0).mean() > UNMATCHED_FRACTION:
        message = (
            f"{unmatched.mean():.0%} of the labels along {dim!r} have no match in {argument}, such "
            f"as {format_labels(own[unmatched], 3)}. {argument} has {format_labels(other, 3)}."
        )
        if unmatched.all():
            raise ValueError(f"{message} Give both the same coordinate with assign_coords.")
        emit_warning(f"{message} Their values count as missing.")
    return indices


def _report_unmatched(
    rows: pd.Index, other: pd.Index, unmatched: np.ndarray, argument: str
) -> None:
    is_ordered = _get_kind(rows) != "O"
    noun, causes = ("date", f" {_LIKELY_CAUSES}") if is_ordered else ("label", "")
    if unmatched.all():
        raise ValueError(
            f"{argument} has no {noun} in common with the rows: they {_describe_span(rows)}, and "
            f"{argument}'s {_describe_span(other)}.{causes}"
        )
    inside = (rows >= other.min()) & (rows <= other.max()) if is_ordered else slice(None)
    if (fraction := unmatched[inside].mean()) > UNMATCHED_FRACTION:
        example = format_time(rows[inside][unmatched[inside]][0])
        emit_warning(
            f"{fraction:.0%} of the rows within {argument}'s span have no {noun} in {argument}, "
            f"such as {example}, and count as missing.{causes}"
        )


def _measure_spacing(times: Times, row_order: RowOrder | None = None) -> tuple[float, float]:
    """Return the lower quartile and decile of the steps between distinct times, or NaN if none.

    They are in seconds if the times have units. With a `row_order`, steps within its groups count.
    """
    times = Times(times.local) if isinstance(times.index, pd.PeriodIndex) else times
    if row_order is None:
        is_sorted = times.index.is_monotonic_increasing
        ticks = times.ticks if is_sorted else np.sort(pd.unique(times.ticks))
        is_step = ticks[1:] > ticks[:-1]
    else:
        ticks = row_order.sort(times.ticks)[: row_order.group_offsets[-1]]
        is_step = (ticks[1:] > ticks[:-1]) & (np.diff(row_order.group_starts[: len(ticks)]) == 0)
    if not len(steps := subtract_ticks(ticks[1:][is_step], ticks[:-1][is_step])):
        return np.nan, np.nan
    unit = 1e-6 if isinstance(times.index, xr.CFTimeIndex) else 1.0
    if isinstance(times.index, TIME_INDEXES):
        unit = times.tick_duration / pd.Timedelta(1, "s")
    ranks = [(len(steps) - 1) // 4, (len(steps) - 1) // 10]
    quartile, decile = np.partition(steps, ranks)[ranks] * unit
    return quartile, decile


def _is_other_frequency(first: tuple[float, float], second: tuple[float, float]) -> bool:
    """A selection of days, such as the down days, is still daily if a tenth of its steps are."""
    (finer, _), (quartile, decile) = sorted([first, second])
    return (decile if finer == _DAY_SECONDS else quartile) >= MAXIMUM_SPACING_RATIO * finer


def check_spacing(row_order: RowOrder, other: Times, argument: str) -> None:
    """Refuse an input of another frequency, whose returns would span other intervals."""
    times = row_order.times
    assert times is not None
    spacing, other_spacing = _measure_spacing(times), _measure_spacing(other)
    # Tickers that each have monthly rows may have them on different days.
    if _is_other_frequency(spacing, other_spacing) and row_order.groups is not None:
        within_groups = _measure_spacing(times, row_order)
        spacing = spacing if np.isnan(within_groups[0]) else within_groups
    if not _is_other_frequency(spacing, other_spacing):
        return
    own_step, other_step = (
        format_time(pd.Timedelta(step, "s")) if _get_kind(other.index) == "M" else f"{step:g}"
        for step, _ in (spacing, other_spacing)
    )
    name, finer = (argument, other) if other_spacing < spacing else ("the rows", times)
    returns = "r.to_timestamp()" if isinstance(finer.index, pd.PeriodIndex) else "r"
    reindexed = f"{argument}.reindex(times.unique())"
    if isinstance(other.index, pd.PeriodIndex) and not isinstance(times.index, pd.PeriodIndex):
        periods = f"times.unique().to_period({argument}.index.freq)"
        reindexed = f"{argument}.reindex({periods}).set_axis(times.unique())"
    elif isinstance(times.index, pd.PeriodIndex):
        method = "asfreq" if isinstance(other.index, pd.PeriodIndex) else "to_period"
        converted = f"{argument}.index.{method}(times.freq)"
        reindexed = f"{argument}.groupby({converted}).last().reindex(times.unique())"
    raise FrequencyError(
        f"The rows are {own_step} apart and {argument}'s are {other_step} apart, so their returns "
        f"span different intervals. Compound the returns of {name} to the lower frequency with "
        f'resample, as in (1 + {returns}).resample("ME").prod(min_count=1) - 1 for month ends. If '
        f"the mismatch is intended, pass {reindexed}, where times is an index of the rows' times, "
        f"or join {argument} to the data. Labels such as 202001 or text must first be converted "
        "with pd.to_datetime(labels.astype(str), format=), and to_period() if they denote periods."
    )


def _describe_span(times: pd.Index) -> str:
    if _get_kind(times) == "O" or not len(times):
        return f"are {format_labels(times, 3) or 'none'}"
    zone = f" in {tz}" if (tz := getattr(times, "tz", None)) else ""
    return f"run from {format_time(times.min())} to {format_time(times.max())}{zone}"


def _convert_to_comparable(own: Times, other: Times, argument: str) -> tuple[pd.Index, pd.Index]:
    rows, index = own.index, other.index
    is_date = [isinstance(i, pd.DatetimeIndex | pd.PeriodIndex) for i in (rows, index)]
    if is_date[0] != is_date[1] or _get_kind(rows) != _get_kind(index):
        raise ValueError(
            f"{argument} has no date in common with the rows: they are labelled by {rows.dtype}, "
            f"and {argument} by {index.dtype}. Index {argument} by date, or if it has the data's "
            f"rows in order, pass {argument}.to_numpy(). If the rows' dates are a column, name it "
            "with on=."
        )
    if isinstance(index, pd.PeriodIndex):
        return own.local.to_period(index.freq), index  # type: ignore[arg-type]
    if isinstance(rows, pd.PeriodIndex):
        return rows, other.local.to_period(rows.freq)  # type: ignore[arg-type]
    zones = [cast(pd.DatetimeIndex, i).tz if is_date[0] else None for i in (rows, index)]
    if (zones[0] is None) != (zones[1] is None):
        advice = "Use tz_localize to give one to both, or tz_localize(None) to drop it."
        if own.local_clock is not None or other.local_clock is not None:
            advice = "Drop the UTC offsets with pd.to_datetime(labels.astype(str).str[:19])."
        raise ValueError(
            f"{argument} has no date in common with the rows: their time zone is {zones[0]}, and "
            f"{argument}'s is {zones[1]}. {advice}"
        )
    return rows, index
