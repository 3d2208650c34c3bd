"""Arrange results by series and time, for the series that a plot shows."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ...engine.spec import FloatArray
from ...estimation.problem import Problem
from ...windows.times import TIME_INDEXES, Times, build_calendar
from .. import lookup
from ..lookup import LabelOrList
from ..summary import describe_problem
from ..tables import build_product_index

type Terms = Hashable | list[Hashable] | pd.Index


class Selection:
    """`names` are the selected targets and groups. `times` is None for a whole sample."""

    def __init__(
        self,
        problem: Problem,
        target: LabelOrList,
        group: LabelOrList,
        coords: Mapping[str, LabelOrList],
        by_row: bool = False,
    ) -> None:
        schedule, row_order = problem.schedule, problem.schedule.row_order
        if not len(schedule):
            raise ValueError("The fit has no rows, so there is nothing to draw.")
        keys = None if row_order.groups is None else row_order.groups.keys
        self.times: pd.Index | None = None
        if schedule.is_full_sample:
            group_codes, time_codes = np.arange(len(schedule)), np.zeros(len(schedule), int)
            if group is None and isinstance(keys, TIME_INDEXES):  # cross-sections through time
                group_codes, time_codes = time_codes, group_codes
                self.times, keys = Times(keys).local.rename(keys.name), None
        else:
            rows = slice(None) if by_row or schedule.input_rows is None else schedule.input_rows
            all_codes = (
                np.zeros(len(row_order), int)
                if row_order.groups is None
                else row_order.groups.codes
            )
            times = row_order.times if by_row else schedule.window_times
            times = times or Times(pd.Index(row_order.number_rows()[rows], name="row"))
            group_codes, (time_codes, calendar) = all_codes[rows], build_calendar(times)
            self.times = calendar.local.rename(times.index.name)
            if isinstance(self.times, xr.CFTimeIndex):  # Matplotlib has no axis for its calendars
                years = xr.DataArray(self.times.to_numpy()).dt.decimal_year
                self.times = pd.Index(years.values, name=times.index.name)
        if group is not None:
            indices = lookup.get_group_indices(row_order, group)
            assert keys is not None
            group_codes, keys = pd.Index(indices).get_indexer(pd.Index(group_codes)), keys[indices]
        self._series: slice | list[int] = slice(None)
        if target is not None or coords:
            panels, targets, _ = problem.labels.locate_series(target, coords)
            self._series = [
                panel * problem.data.shape[1] + index for panel in panels for index in targets
            ]
        self._group_codes, self._time_codes = group_codes, time_codes
        self._group_count = 1 if keys is None else len(keys)
        self.names = series = problem.labels.series[self._series]
        if keys is not None:
            self.names = build_product_index([series, keys]) if len(series) > 1 else keys
        self._subject = describe_problem(problem, series, None if group is None else keys)

    def arrange_values(self, values: FloatArray, sums_rows: bool = False) -> FloatArray:
        """Convert (..., panel, target, window) to (..., name, time).

        Where a time repeats, the result is its last value, or with `sums_rows` the sum.
        """
        flat = values.reshape(*values.shape[:-3], -1, values.shape[-1])
        flat = flat[..., self._series, :] if flat.shape[-2] > 1 else flat
        kept, length = self._group_codes >= 0, 1 if self.times is None else len(self.times)
        shape = *flat.shape[:-1], self._group_count, length
        arranged = np.full(shape, 0.0 if sums_rows else np.nan)
        cells = ..., self._group_codes[kept], self._time_codes[kept]
        if sums_rows:
            np.add.at(arranged, cells, flat[..., kept])  # type: ignore[arg-type]
        else:
            arranged[cells] = flat[..., kept]
        return arranged.reshape(*flat.shape[:-2], -1, length)

    def build_title(self, prefix: str, aggregation: str = "") -> str:
        suffix = f"\n{aggregation} {len(self.names):,} series"
        return f"{prefix} {self._subject}" + suffix * bool(aggregation and len(self.names) > 1)


def compute_quantiles(values: FloatArray, levels: float | Sequence[float]) -> FloatArray:
    """Reduce arranged values over their names, skipping NaN."""
    if values.shape[-2] == 1:
        return np.broadcast_to(values[..., 0, :], np.shape(levels) + values[..., 0, :].shape)
    is_empty = np.isnan(values).all(axis=-2, keepdims=True)  # NumPy would warn of these
    quantiles = np.nanquantile(np.where(is_empty, 0.0, values), levels, axis=-2)
    return np.where(is_empty[..., 0, :], np.nan, quantiles)


def select_terms(
    terms: pd.Index, requested: Terms, values: FloatArray, maximum_count: int | None
) -> list[int]:
    """Return the indices of the `requested` terms, or else of those with the largest `values`."""
    if requested is not None:
        labels = requested if isinstance(requested, list | pd.Index) else [requested]
        return [lookup.get_label_index(terms, label, "terms", "a term") for label in labels]
    sizes = np.nansum(abs(values.reshape(len(terms), -1)), axis=1)
    return sorted(np.argsort(-sizes, kind="stable")[:maximum_count].tolist())
