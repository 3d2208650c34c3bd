"""Select the rows to solve, from ``step`` or ``at``."""

import re
from collections.abc import Iterable
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.spec import IndexArray, OffsetArray
from .indexers import require_clock_times
from .row_order import RowOrder
from .spec import Window
from .times import Times, build_calendar


def select_solved_rows(row_order: RowOrder, window: Window) -> tuple[IndexArray, Times | None]:
    """Return the sorted rows to solve, and the times that label them.

    Times are selected from the calendar of the whole input, so that groups align.
    """
    keyed_count = row_order.group_offsets[-1]
    if row_order.times is None:
        if window.step is None and len(row_order):
            raise ValueError(
                "at selects times, and the rows have none. Name them with on=, or use step."
            )
        positions = (np.arange(len(row_order)) - row_order.group_starts)[:keyed_count]
        return np.flatnonzero(positions % (window.step or 1) == 0).astype(np.int32), None
    selection = select_calendar(row_order.times, window)
    ticks, selected_ticks = row_order.sort(row_order.times.ticks)[:keyed_count], selection.ticks
    if not len(selected_ticks) or not keyed_count:
        return np.empty(0, np.int32), selection.take(slice(0))
    next_selected = np.searchsorted(selected_ticks, ticks)
    if row_order.groups is not None and _is_frequency(window.at):
        # Each group is solved at its last time in the period, even if the calendar goes on.
        is_last = np.append(next_selected[1:] != next_selected[:-1], True)
        is_last[row_order.group_offsets[1:] - 1] = True
        is_selected = (
            is_last[row_order.time_ends[:keyed_count] - 1] if window.allow_duplicates else is_last
        )
    else:
        is_selected = selected_ticks.take(next_selected, mode="clip") == ticks
    rows = np.flatnonzero(is_selected).astype(np.int32)
    return rows, selection.take(next_selected[rows])


def select_calendar(times: Times, window: Window) -> Times:
    """Return the distinct times that `step` or `at` selects."""
    if window.calendar_selection is not None:
        return window.calendar_selection
    calendar = build_calendar(times)[1]
    return calendar.take(np.unique(_select_times(calendar, window)))


def _is_frequency(at: object) -> bool:
    return isinstance(at, pd.offsets.BaseOffset) or (
        isinstance(at, str) and bool(re.match(r"\d*[A-Za-z]", at))
    )


def _select_times(calendar: Times, window: Window) -> OffsetArray:
    """Return the indices in a calendar that `step` or `at` selects."""
    indices, at = np.arange(len(calendar.index)), window.at
    if window.step is not None or not len(indices):
        return indices[:: window.step]
    if not _is_frequency(at):
        labels = cast(Iterable[object], at) if pd.api.types.is_list_like(at) else [at]
        last = (
            np.searchsorted(calendar.ticks, calendar.convert_to_ticks(labels, "at")[1], "right") - 1
        )
        return last[last >= 0]
    rule = re.sub(r"^(\d*B?[MQY])(-|$)", r"\1E\2", at) if isinstance(at, str) else at
    if isinstance(calendar.index, xr.CFTimeIndex):
        periods = xr.DataArray(indices, {"time": calendar.index.to_numpy()}, "time")
        last_indices = periods.resample(time=str(getattr(rule, "freqstr", rule))).max()
        return last_indices.dropna("time").values.astype(np.int64)
    require_clock_times(calendar, f"at={at!r}")
    if unit := _CALENDAR_UNITS.get(str(rule)):  # a small call would be mostly pandas' resampling
        starts = calendar.local.to_numpy().astype(unit)
        return indices[np.append(starts[1:] != starts[:-1], True)]  # type: ignore[no-any-return]
    resampled = pd.Series(indices, calendar.local).resample(cast(str, rule))
    return resampled.max().dropna().to_numpy(np.int64)


_CALENDAR_UNITS = frozendict(ME="datetime64[M]", YE="datetime64[Y]")
