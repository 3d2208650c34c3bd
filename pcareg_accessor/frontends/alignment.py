"""Align external regressors with the rows, by time."""

from typing import cast

import numpy as np
import pandas as pd

from ..engine.spec import FloatArray, OffsetArray
from ..validation import emit_warning
from ..windows.detection import read_times
from ..windows.row_order import RowOrder
from ..windows.times import TIME_INDEXES, Times, format_time, subtract_ticks

UNMATCHED_FRACTION = 0.10
MAXIMUM_SPACING_RATIO = 2.5

_LIKELY_CAUSES = (
    "Check for a time zone or a time of day on one side only. If monthly data are dated by month "
    'start, month end or last trading day, convert one side with to_period("M").'
)


class FrequencyError(ValueError):
    """External regressors have another frequency than the rows."""


def match_rows(
    row_order: RowOrder,
    index: pd.Index,
    *,
    has_row_numbers: bool = False,
    is_partition: bool = False,
) -> OffsetArray:
    """Return each row's position in an external `x` with this index, or -1.

    `has_row_numbers` means that the rows' index is known not to be a time.
    """
    is_by_label = row_order.times is None or index.nlevels > 1
    if is_by_label and index.equals(row_order.index) and index.is_unique:
        return np.arange(len(index))
    if index.nlevels > 1:
        raise ValueError(
            "x must be indexed by time alone, or exactly as the data are. Otherwise join it to the "
            "data, and name its columns."
        )
    if not len(row_order):
        return np.empty(0, np.int64)
    row_times = row_order.times or read_times(row_order.index.to_flat_index(), "The index")
    x_times = read_times(index, "The index of x")
    rows, other = _convert_to_comparable(row_times, x_times)
    if row_order.times is None and rows.dtype.kind in "iu" and has_row_numbers:
        raise ValueError(
            "x is matched by time, but it and the data have only row numbers, which differ. Index "
            "both by date, or if the numbers do match, pass x.reindex(data.index)."
        )
    if x_times.index.equals(row_times.index) and other.is_unique:
        return np.arange(len(other))
    if row_order.times is not None and not is_partition:
        check_spacing(row_order, x_times)
    if not other.is_unique:
        raise ValueError(
            f"x has more than one row for {format_time(other[other.duplicated()][0])}. Drop the "
            "duplicates or resample it. If it differs by ticker, join it to the data and name its "
            "columns."
        )
    indices = other.get_indexer(rows)
    if not is_partition and (indices < 0).any():
        _report_unmatched(rows, other, indices)
    return indices


def _report_unmatched(rows: pd.Index, other: pd.Index, indices: OffsetArray) -> None:
    if (unmatched := indices < 0).all():
        raise ValueError(
            f"x has no date in common with the rows: they {_describe_span(rows)}, and x's "
            f"{_describe_span(other)}. {_LIKELY_CAUSES}"
        )
    inside = (rows >= other.min()) & (rows <= other.max())
    if (fraction := unmatched[inside].mean()) > UNMATCHED_FRACTION:
        emit_warning(
            f"{fraction:.0%} of the rows within x's span have no date in x, such as "
            f"{format_time(rows[inside & unmatched][0])}, and count as missing. {_LIKELY_CAUSES}"
        )


def _measure_spacing(times: Times, row_order: RowOrder | None = None) -> float:
    """Return the lower quartile of the steps between distinct times, in seconds if they have units.

    With a `row_order`, only steps within its groups count. It is NaN if there is no step.
    """
    times = Times(times.local) if isinstance(times.index, pd.PeriodIndex) else times
    if row_order is None:
        ticks = (
            times.ticks if times.index.is_monotonic_increasing else np.sort(pd.unique(times.ticks))
        )
        is_step = ticks[1:] > ticks[:-1]
    else:
        ticks = row_order.sort(times.ticks)[: row_order.group_offsets[-1]]
        is_step = (ticks[1:] > ticks[:-1]) & (np.diff(row_order.group_starts[: len(ticks)]) == 0)
    if not len(steps := subtract_ticks(ticks[1:][is_step], ticks[:-1][is_step])):
        return np.nan
    quartile = np.partition(steps, rank := (len(steps) - 1) // 4)[rank]
    return float(
        quartile
        * (
            times.tick_duration / pd.Timedelta(1, "s")
            if isinstance(times.index, TIME_INDEXES)
            else 1
        )
    )


def check_spacing(row_order: RowOrder, x_times: Times) -> None:
    """Refuse an `x` of another frequency, whose returns would span other intervals."""
    assert row_order.times is not None
    x_spacing = _measure_spacing(x_times)
    for groups in [None, row_order] if row_order.groups else [None]:
        measured = _measure_spacing(row_order.times, groups)
        if np.isnan(measured) and groups is not None:
            break
        spacing = measured
        if not max(spacing / x_spacing, x_spacing / spacing) >= MAXIMUM_SPACING_RATIO:
            return
    has_units = isinstance(x_times.index, TIME_INDEXES)
    rows, x = (
        str(pd.Timedelta(s, "s")).removesuffix(" 00:00:00") if has_units else f"{s:g}"
        for s in (spacing, x_spacing)
    )
    finer = "x" if x_spacing < spacing else "the rows"
    raise FrequencyError(
        f"The rows are {rows} apart and x's are {x} apart, so their returns span different "
        f"intervals. Compound the returns of {finer} to the lower frequency with resample, as in "
        '(1 + r).resample("ME").prod(min_count=1) - 1 for month ends. If the mismatch is intended, '
        "pass x.reindex(times.unique()), where times are the rows' times, or join x to the data."
    )


def take_rows(values: FloatArray, indices: OffsetArray) -> FloatArray:
    """Return values along the last axis at matched positions, with NaN where there is no match."""
    if not values.shape[-1]:
        return np.full((*values.shape[:-1], len(indices)), np.nan)
    taken = np.take(values, indices, axis=-1)
    return np.where(indices < 0, np.nan, taken) if (indices < 0).any() else taken


def _describe_span(times: pd.Index) -> str:
    zone = f" in {tz}" if (tz := getattr(times, "tz", None)) else ""
    return f"run from {format_time(times.min())} to {format_time(times.max())}{zone}"


def _convert_to_comparable(row_times: Times, x_times: Times) -> tuple[pd.Index, pd.Index]:
    rows, index = row_times.index, x_times.index
    is_date = [isinstance(i, pd.DatetimeIndex | pd.PeriodIndex) for i in (rows, index)]
    is_time = [isinstance(i, TIME_INDEXES) for i in (rows, index)]
    if is_date[0] != is_date[1] or is_time[0] != is_time[1]:
        raise ValueError(
            f"x has no date in common with the rows: they are labelled by {rows.dtype}, and x by "
            f"{index.dtype}. Index x by date. If the rows' dates are a column, name it with on=."
        )
    if isinstance(index, pd.PeriodIndex):
        return row_times.local.to_period(index.freq), index  # type: ignore[arg-type]
    if isinstance(rows, pd.PeriodIndex):
        return rows, x_times.local.to_period(rows.freq)  # type: ignore[arg-type]
    zones = [cast(pd.DatetimeIndex, i).tz if is_date[0] else None for i in (rows, index)]
    if (zones[0] is None) != (zones[1] is None):
        raise ValueError(
            f"x has no date in common with the rows: their time zone is {zones[0]}, and x's is "
            f"{zones[1]}. Use tz_localize to give one to both, or tz_localize(None) to drop it."
        )
    return rows, index
