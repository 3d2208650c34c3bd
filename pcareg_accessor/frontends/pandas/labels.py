"""Label arrays as Series and DataFrames."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.internals import create_dataframe_from_blocks

from ...engine.data import Data
from ...engine.spec import FloatArray, IndexArray
from ...estimation.problem import Array, Labelled, Labels, Variable, build_index
from ...limits import check_memory
from ...results.lookup import get_label_indices, is_label_list
from ...results.tables import build_product_index, build_window_keys
from ...windows.row_order import RowOrder
from ...windows.schedule import Schedule, create_schedule
from ..dimensions import TARGET_DIM, Dimensions
from ..new_data import Recipe, read_new_rows
from .grouping import Grouping
from .table import FrameTable


@dataclass(frozen=True)
class FrameLabels(Labels):
    schedule: Schedule
    targets: list[Hashable]
    is_single_target: bool
    is_by_panel: bool  # each series has regressors or weights of its own
    recipe: Recipe
    grouping: Grouping | None = None

    @cached_property
    def series(self) -> pd.Index:
        return build_index(self.targets, "target")

    @property
    def has_series_axis(self) -> bool:
        return not self.is_single_target

    @property
    def is_paired(self) -> bool:
        return False

    @property
    def target_name(self) -> Hashable:
        return self.targets[0] if self.is_single_target else "target"

    def label_array(
        self,
        values: Array,
        axes: Sequence[pd.Index] = (),
        name: str | None = None,
        *,
        by_row: bool = False,
        shared: bool = False,
        categories: Sequence[str] | None = None,
    ) -> Labelled:
        index = self.schedule.row_order.index if by_row else self.schedule.index
        targets = [] if self.is_single_target or shared else [self.series]
        if index is not None:
            index, columns = index.view(), [*axes, *targets]
        elif targets:  # a whole sample: the index is the targets, or else the last axis
            index, columns = self.series.view(), list(axes)
        elif axes:
            index, columns = axes[-1].view(), list(axes[:-1])
        else:
            return values.item() if categories is None else categories[values.item()]  # type: ignore[no-any-return]
        table = values.reshape(math.prod(map(len, columns)), len(index))
        if categories is not None:
            kind = pd.CategoricalDtype(list(categories))
            flat = pd.Categorical.from_codes(cast(IndexArray, table.ravel()), dtype=kind)
            decoded = [flat[i * len(index) : (i + 1) * len(index)] for i in range(len(table))]
            if not columns:
                return pd.Series(decoded[0], index, name=name, copy=False)
            frame = pd.DataFrame(dict(enumerate(decoded)), index, copy=False)
            return frame.set_axis(build_product_index(columns), axis=1)
        if not columns:
            return pd.Series(table[0], index, name=name, copy=False)
        blocks = [(table, np.arange(len(table)))]  # a third of the time of the constructor
        return create_dataframe_from_blocks(blocks, index, build_product_index(columns))  # type: ignore[no-any-return]

    def label_scores(
        self, values: FloatArray, names: Sequence[str], methods: pd.Index
    ) -> pd.DataFrame:
        groups = self.schedule.row_order.groups
        levels = [
            *([groups.keys] if groups else []),
            *([self.series] if self.has_series_axis else []),
        ]
        by_group = np.moveaxis(values, (1, -1), (-1, 1)).reshape(len(names), -1)
        columns = dict(zip(names, by_group, strict=True))
        counts = {"n": columns["n"].astype(np.int64)}
        return pd.DataFrame(columns | counts, build_product_index([*levels, methods]))

    def build_dataset(self, variables: Mapping[str, Variable]) -> xr.Dataset:
        dataset = xr.Dataset()
        for name, (values, axes) in variables.items():
            axes = [*axes, self.series]
            coords = {axis.name: axis.to_numpy() for axis in axes}
            by_series = values[..., 0, :] if self.is_by_panel else values[..., 0, :, :]
            variable = xr.Variable([*coords, "row"], by_series, fastpath=True)
            dataset[name] = xr.DataArray(variable.transpose("row", "target", ...), coords)
        dataset = dataset if self.has_series_axis else dataset.squeeze("target", drop=True)
        keys = build_window_keys(self.schedule, {*dataset.variables, *dataset.dims})
        if keys.shape[1] == 0:
            return dataset.squeeze("row")
        dataset = dataset.assign_coords({name: ("row", pd.Index(keys[name])) for name in keys})
        if keys.duplicated().any():
            return dataset
        if keys.shape[1] == 1:
            return dataset.swap_dims(row=keys.columns[0])
        grid_size = math.prod(keys.nunique())
        byte_count = (
            grid_size * sum(dataset[name].nbytes for name in variables) // max(len(keys), 1)
        )
        advice = "It has a cell for each group at every group's times. Use to_long(), or at=."
        check_memory(byte_count, "The Dataset", advice)
        dataset = dataset.isel(row=keys.notna().all(axis=1).to_numpy()).set_index(row=list(keys))
        absent = dict.fromkeys(dataset.variables, np.nan) | {"nobs": 0, "status": "too_few_rows"}
        return dataset.unstack("row", fill_value=absent).transpose(*keys.columns[::-1], ...)

    def locate_series(
        self, target: object, coords: Mapping[str, object]
    ) -> tuple[list[int], list[int], FrameLabels]:
        if coords:
            raise TypeError(f"A fit of a DataFrame takes target= and group=, not {min(coords)}=.")
        indices = get_label_indices(self.series, target, "target", "a target")
        targets, is_single = [self.targets[i] for i in indices], not is_label_list(target)
        selected = replace(self, targets=targets, is_single_target=is_single)
        return (indices, [0], selected) if self.is_by_panel else ([0], indices, selected)

    def restrict_rows(self, rows: IndexArray, schedule: Schedule) -> FrameLabels:
        grouping = self.grouping if schedule.row_order.groups else None
        return replace(self, schedule=schedule, grouping=grouping)

    def _get_series_dim(self) -> tuple[Hashable, pd.Index]:
        """Return the dimension of the series, and the labels that new data are read by."""
        return TARGET_DIM, self.series

    def read_new_data(self, data: object) -> tuple[Data, IndexArray, FrameLabels]:
        dim, labels = self._get_series_dim()
        roles = ((dim,), ()) if self.is_by_panel else ((), (dim,))
        dimensions = Dimensions({dim: len(labels)}, *roles)
        table, x, _ = read_new_rows(data, self.recipe, dimensions, {dim: labels})
        windows = np.zeros(len(table.index), np.int32)
        if self.grouping is not None and (fitted := self.schedule.row_order.groups):
            is_frame = isinstance(table, FrameTable) and not isinstance(data, dict)
            frame = cast(FrameTable, table).frame if is_frame else pd.DataFrame(index=table.index)
            new = self.grouping.find_new_groups(frame)
            windows = np.append(fitted.keys.get_indexer(new.keys), -1)[new.codes].astype(np.int32)
        schedule = create_schedule(RowOrder.from_labels(table.index, None), None)
        return x, windows, replace(self, schedule=schedule)
