"""Convert between xarray's named dimensions and the engine's (panel, target, row)."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import EllipsisType
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...engine.spec import FloatArray, IndexArray
from ...estimation.problem import Array, Labels, Variable
from ...results.lookup import get_label_indices, is_label_list
from ...results.tables import build_product_index, decode_categories
from ...validation import build_key_error, format_labels
from ...windows.schedule import Schedule
from ..pandas.columns import convert_to_floats
from .pairs import PAIR_DIM, PairColumns

type RowSelection = IndexArray | EllipsisType | None  # None if there is no time dimension


class Regressor(NamedTuple):
    """A variable of `x`, and the terms that it stands for: several along a feature dimension."""

    name: Hashable
    terms: list[Hashable]
    has_features: bool


def flatten_variable(
    array: xr.DataArray, sizes: Mapping[Hashable, int], *axes: Sequence[Hashable]
) -> FloatArray:
    """Return floats, broadcast to the dimensions in `axes`, with one axis for each list."""
    variable = _convert_to_float_variable(array)
    selected_sizes = {dim: sizes[dim] for dims in axes for dim in dims}
    broadcast = (
        variable if variable.dims == tuple(selected_sizes) else variable.set_dims(selected_sizes)
    )
    return broadcast.data.reshape([math.prod(sizes[dim] for dim in dims) for dims in axes])  # type: ignore[no-any-return]


def concatenate_columns(parts: Sequence[FloatArray]) -> FloatArray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _convert_to_float_variable(array: xr.DataArray) -> xr.Variable:  # type: ignore[type-arg]
    variable = array.variable.to_base_variable()
    if isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "fiub":
        return variable if variable.dtype == np.float64 else variable.astype(np.float64)
    values = convert_to_floats(pd.Series(variable.values.ravel()), array.name)
    return xr.Variable(variable.dims, values.reshape(variable.shape))


def get_variable(dataset: xr.Dataset, name: Hashable, argument: str) -> xr.DataArray:
    if name not in dataset.variables:
        raise build_key_error(argument, name, "a variable", dataset.data_vars)
    return dataset[name]


@dataclass(frozen=True)
class DatasetLabels(Labels):
    schedule: Schedule
    dim: Hashable
    dim_order: tuple[Hashable, ...]  # of a result's dimensions
    panel_dims: tuple[Hashable, ...]
    target_dims: tuple[Hashable, ...]
    sizes: dict[Hashable, int]
    coords: xr.Dataset
    name: Hashable  # of the target, if there is just one variable
    regressors: list[Regressor]
    feature_dim: Hashable
    pool_dims: tuple[Hashable, ...]  # a row is a time and a position along each of these
    pair_columns: PairColumns | None

    @property
    def _rows_per_time(self) -> int:
        return max(math.prod(self.sizes[dim] for dim in self.pool_dims), 1)

    def _get_index(self, dim: Hashable) -> pd.Index:
        return (  # type: ignore[no-any-return]
            self.coords.indexes.get(dim, pd.RangeIndex(self.sizes[dim])).to_flat_index().rename(dim)
        )

    @cached_property
    def series(self) -> pd.Index:
        levels = [self._get_index(dim) for dim in (*self.panel_dims, *self.target_dims)]
        return (
            build_product_index(levels)
            if levels
            else pd.Index([self.name], name="target", tupleize_cols=False)
        )

    @property
    def has_series_axis(self) -> bool:
        return bool(self.panel_dims or self.target_dims)

    @property
    def target_name(self) -> Hashable:
        return "y" if "target" in self.coords else self.name  # a variable cannot be a coordinate

    def _build_variable(
        self, values: Array, axes: Sequence[pd.Index], rows: RowSelection, shared: bool
    ) -> xr.Variable:  # type: ignore[type-arg]
        series = (*self.panel_dims, *(() if shared else self.target_dims))
        dims = [*(axis.name for axis in axes), *series, *([] if rows is None else [self.dim])]
        shape = [*map(len, axes), *(self.sizes[dim] for dim in series)]
        if rows is ...:
            dims += self.pool_dims
            shape += [
                values.shape[-1] // self._rows_per_time,
                *map(self.sizes.__getitem__, self.pool_dims),
            ]
        elif rows is not None:
            shape.append(values.shape[-1])
        values = values.reshape(shape)
        variable = xr.Variable(dims, values, fastpath=True)  # or xarray inspects every status
        return variable.transpose(*(dim for dim in self.dim_order if dim in dims), ...)

    def _select_coords(
        self, dims: Collection[Hashable], axes: Sequence[pd.Index], rows: RowSelection
    ) -> xr.Coordinates:
        coords = self.coords
        if unused := [dim for dim in coords.dims if dim not in dims]:
            coords = coords.drop_dims(unused)
        if isinstance(rows, np.ndarray):
            coords = coords.isel({self.dim: rows}, missing_dims="ignore")
        if axes:
            coords = coords.assign_coords({axis.name: axis.to_numpy() for axis in axes})
        return coords.coords

    def _build_array(
        self, values: Array, axes: Sequence[pd.Index], rows: RowSelection, shared: bool = False
    ) -> xr.DataArray:
        variable = self._build_variable(values, axes, rows, shared)
        return xr.DataArray(variable, self._select_coords(variable.dims, axes, rows))

    @property
    def _window_rows(self) -> RowSelection:
        rows = self.schedule.input_rows
        return (
            None
            if self.schedule.is_full_sample
            else ...
            if rows is None
            else rows // self._rows_per_time
        )

    def label_array(
        self,
        values: Array,
        axes: Sequence[pd.Index] = (),
        name: str | None = None,
        *,
        by_row: bool = False,
        shared: bool = False,
        categories: Sequence[str] | None = None,
    ) -> xr.DataArray | xr.Dataset:
        rows = ... if by_row else self._window_rows
        if categories is not None:
            values = decode_categories(values, categories)
        if not axes or axes[-1].name != "term":
            return self._build_array(values, axes, rows, shared).rename(name)
        terms, split_axes = axes[-1].tolist(), [*axes[:-1], axes[-1].rename("variable")]
        stacked = self._build_variable(values, split_axes, rows, shared)
        by_first_term = {regressor.terms[0]: regressor for regressor in self.regressors}
        variables, index = {}, 0
        while index < len(terms):  # the terms are the last dimension
            term = terms[index]
            label, members, has_features = by_first_term.get(term, Regressor(term, [term], False))
            part = stacked.data[..., slice(index, index + len(members)) if has_features else index]
            dims = (*stacked.dims[:-1], *[self.feature_dim] * has_features)
            if label in dims:  # a dimension's coordinate is a regressor
                label = f"{label}_slope"
            variables[label] = xr.Variable(dims, part, fastpath=True)
            index += len(members)
        return xr.Dataset(
            variables, self._select_coords((*stacked.dims, self.feature_dim), axes[:-1], rows)
        )

    def label_scores(self, values: Array, names: Sequence[str], methods: pd.Index) -> xr.Dataset:
        variables = {
            name: self._build_variable(
                score.astype(np.int64) if name == "n" else score, [methods], None, False
            )
            for name, score in zip(names, values, strict=True)
        }
        return xr.Dataset(variables, self._select_coords(variables[names[0]].dims, [methods], None))

    def build_dataset(self, variables: Mapping[str, Variable]) -> xr.Dataset:
        return xr.Dataset(
            {n: self._build_array(*pair, self._window_rows) for n, pair in variables.items()}
        )

    def select_series(
        self, target: object, coords: Mapping[str, object]
    ) -> tuple[list[int], list[int], DatasetLabels]:
        dims = *self.panel_dims, *self.target_dims
        selection = dict[Hashable, object](coords.items())
        if target is not None and ("target" in dims or len(dims) == 1):
            selection["target" if "target" in dims else dims[0]] = target
        elif isinstance(target, tuple) and len(target) == len(dims):
            selection |= dict(zip(dims, target, strict=True))
        elif target is not None:
            get_label_indices(pd.Index([self.name]), target, "target", "a target")
        for name in selection.keys() - dims:
            raise build_key_error("The selection", name, "a dimension of the series", dims)
        indices = {
            dim: get_label_indices(self._get_index(dim), selection[dim], str(dim), "in the data")
            if dim in selection
            else list(range(self.sizes[dim]))
            for dim in dims
        }
        dropped = [dim for dim in selection if not is_label_list(selection[dim])]
        indexers = {dim: indices[dim][0] if dim in dropped else indices[dim] for dim in selection}
        selected = self.coords.isel(indexers, missing_dims="ignore")
        labels = replace(
            self,
            coords=selected,
            sizes={**self.sizes, **{dim: len(indices[dim]) for dim in dims}},
            panel_dims=tuple(dim for dim in self.panel_dims if dim not in dropped),
            target_dims=tuple(dim for dim in self.target_dims if dim not in dropped),
            name=selected["target"].item() if "target" in dropped else self.name,
        )

        def flatten_indices(own_dims: Sequence[Hashable]) -> list[int]:
            positions = np.arange(
                math.prod(sizes := [self.sizes[dim] for dim in own_dims])
            ).reshape(sizes)
            return list(np.ravel(positions[np.ix_(*(indices[dim] for dim in own_dims))]))

        return flatten_indices(self.panel_dims), flatten_indices(self.target_dims), labels

    def select_rows(self, rows: IndexArray, schedule: Schedule) -> DatasetLabels:
        times = rows[:: self._rows_per_time] // self._rows_per_time
        coords = self.coords.isel({self.dim: times}, missing_dims="ignore")
        return replace(self, schedule=schedule, coords=coords)

    def flatten_rows(self, array: xr.DataArray, *axes: Sequence[Hashable]) -> FloatArray:
        """Return `flatten_variable` with the rows as a last axis."""
        return flatten_variable(array, self.sizes, *axes, [self.dim, *self.pool_dims])

    def stack_regressors(self, arrays: Sequence[xr.DataArray]) -> FloatArray:
        """Return the regressors' variables as (panel, regressor, row)."""
        parts = [
            self.flatten_rows(array, self.panel_dims, [self.feature_dim] * regressor.has_features)
            for array, regressor in zip(arrays, self.regressors, strict=True)
        ]
        return concatenate_columns(parts)

    def read_new_data(self, data: object) -> tuple[FloatArray, IndexArray, DatasetLabels]:
        row_dims = [self.dim, *self.pool_dims]
        if isinstance(data, xr.DataArray):
            data = data.to_dataset(name=self.regressors[0].name if data.name is None else data.name)
        if not isinstance(data, xr.Dataset) or not set(row_dims) <= set(data.dims):
            raise TypeError(f"New rows must be a Dataset along {format_labels(row_dims)}.")
        fitted = self.coords.drop_dims(row_dims, errors="ignore")
        data = data.sel(
            {
                d: index
                for d, index in fitted.indexes.items()
                if d in data.indexes and d in data.dims
            }
        )
        if self.pair_columns is None:
            arrays = [get_variable(data, each.name, "The model") for each in self.regressors]
        else:
            arrays = [self.pair_columns.read(data).sel({PAIR_DIM: fitted["regressor"].values})]
        row_coords = {
            n: c for n, c in data.coords.items() if c.dims and set(c.dims) <= set(row_dims)
        }
        sizes = self.sizes | {dim: data.sizes[dim] for dim in row_dims}
        labels = replace(self, coords=fitted.assign_coords(row_coords), sizes=sizes)
        x = labels.stack_regressors(arrays)
        return x, np.zeros(x.shape[2], np.int32), labels
