"""Convert between xarray's named dimensions and the engine's (panel, target, row)."""

import copy
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import EllipsisType

import numpy as np
import pandas as pd
import xarray as xr

from ...engine.data import Data
from ...engine.spec import IndexArray
from ...estimation.problem import Array, Labels, Variable
from ...results.lookup import get_label_indices, is_label_list
from ...results.tables import build_product_index, decode_categories
from ...validation import build_key_error
from ...windows.schedule import Schedule
from ..dimensions import PAIR_DIM, TARGET_DIM, Dimensions
from ..new_data import Recipe, read_new_rows
from ..source import Regressor
from .table import AnyVariable, XarrayTable

type RowSelection = IndexArray | EllipsisType | None  # None if there is no time dimension


def copy_coordinates(
    variables: Mapping[Hashable, AnyVariable], indexes: Mapping[Hashable, xr.Index]
) -> xr.Coordinates:
    """Return coordinates that share no attributes, and no array that is not an immutable index."""
    copies = {name: v.copy(deep=name not in indexes) for name, v in variables.items()}
    for variable in copies.values():
        variable.attrs = copy.deepcopy(variable.attrs)
    return xr.Coordinates(copies, {name: indexes[name] for name in copies if name in indexes})


@dataclass(frozen=True)
class DatasetLabels(Labels):
    schedule: Schedule
    dim: Hashable
    dim_order: tuple[Hashable, ...]  # of a result's dimensions
    dimensions: Dimensions
    coords: xr.Dataset
    name: Hashable  # of the target, if there is just one variable
    regressors: list[Regressor]
    recipe: Recipe

    @property
    def _series_dims(self) -> tuple[Hashable, ...]:
        return *self.dimensions.panel_dims, *self.dimensions.target_dims

    @property
    def _rows_per_time(self) -> int:
        return max(self.dimensions.member_count, 1)

    def _get_index(self, dim: Hashable) -> pd.Index:
        index: pd.Index = self.coords.indexes.get(dim, pd.RangeIndex(self.dimensions.sizes[dim]))
        return index.to_flat_index().rename(dim)

    @property
    def is_paired(self) -> bool:
        return not self.recipe.inputs

    @cached_property
    def series(self) -> pd.Index:
        levels = [self._get_index(dim) for dim in self._series_dims]
        return (
            build_product_index(levels)
            if levels
            else pd.Index([self.name], name="target", tupleize_cols=False)
        )

    @property
    def has_series_axis(self) -> bool:
        return bool(self._series_dims)

    @property
    def target_name(self) -> Hashable:
        return "y" if "target" in self.coords else self.name  # a variable cannot be a coordinate

    def _build_variable(
        self, values: Array, axes: Sequence[pd.Index], rows: RowSelection, shared: bool
    ) -> AnyVariable:
        sizes, pool_dims = self.dimensions.sizes, self.dimensions.pool_dims
        series = self.dimensions.panel_dims if shared else self._series_dims
        dims = [*(axis.name for axis in axes), *series, *([] if rows is None else [self.dim])]
        shape = [*map(len, axes), *(sizes[dim] for dim in series)]
        if rows is ...:
            dims += pool_dims
            shape += [values.shape[-1] // self._rows_per_time, *(sizes[dim] for dim in pool_dims)]
        elif rows is not None:
            shape.append(values.shape[-1])
        values = values.reshape(shape)
        variable = xr.Variable(dims, values, fastpath=True)  # or xarray inspects every status
        return variable.transpose(*(dim for dim in self.dim_order if dim in dims), ...)

    def _select_coords(
        self, dims: Collection[Hashable], axes: Sequence[pd.Index], rows: RowSelection
    ) -> xr.Coordinates:
        coords = self.coords
        if isinstance(rows, np.ndarray) and self.dim in coords.dims:
            coords = coords.isel({self.dim: rows})
        variables = {n: v for n, v in coords.variables.items() if set(v.dims).issubset(dims)}
        copied = copy_coordinates(variables, coords.xindexes)
        return copied.assign({axis.name: axis.to_numpy() for axis in axes}) if axes else copied

    def _build_array(
        self, values: Array, axes: Sequence[pd.Index], rows: RowSelection, shared: bool = False
    ) -> xr.DataArray:
        variable = self._build_variable(values, axes, rows, shared)
        return xr.DataArray(variable, self._select_coords(variable.dims, axes, rows))

    @property
    def _window_rows(self) -> RowSelection:
        rows = self.schedule.input_rows
        if self.schedule.is_full_sample:
            return None
        return ... if rows is None else rows // self._rows_per_time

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
            dims = (*stacked.dims[:-1], *[self.dimensions.feature_dim] * has_features)
            if label in dims:  # a dimension's coordinate is a regressor
                label = f"{label}_slope"
            variables[label] = xr.Variable(dims, part, fastpath=True)
            index += len(members)
        return xr.Dataset(
            variables,
            self._select_coords((*stacked.dims, self.dimensions.feature_dim), axes[:-1], rows),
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

    def locate_series(
        self, target: object, coords: Mapping[str, object]
    ) -> tuple[list[int], list[int], DatasetLabels]:
        dims, (sizes, panel_dims, target_dims, *_) = self._series_dims, self.dimensions
        selection = dict[Hashable, object](coords.items())
        if target is not None and ("target" in dims or len(dims) == 1):
            selection["target" if "target" in dims else dims[0]] = target
        elif isinstance(target, tuple) and len(target) == len(dims):
            selection |= dict(zip(dims, target, strict=True))
        elif target is not None:
            get_label_indices(pd.Index([self.name]), target, "target", "a target")
        if unknown := [name for name in selection if name not in dims]:
            raise build_key_error("The selection", unknown[0], "a dimension of the series", dims)
        indices = {
            dim: get_label_indices(self._get_index(dim), selection[dim], str(dim), "in the data")
            if dim in selection
            else list(range(sizes[dim]))
            for dim in dims
        }
        dropped = [dim for dim in selection if not is_label_list(selection[dim])]
        indexers = {dim: indices[dim][0] if dim in dropped else indices[dim] for dim in selection}
        selected = self.coords.isel(indexers, missing_dims="ignore")
        dimensions = self.dimensions._replace(
            sizes=sizes | {dim: len(indices[dim]) for dim in dims},
            panel_dims=tuple(dim for dim in panel_dims if dim not in dropped),
            target_dims=tuple(dim for dim in target_dims if dim not in dropped),
        )
        name = selected[TARGET_DIM].item() if TARGET_DIM in dropped else self.name
        labels = replace(self, coords=selected, dimensions=dimensions, name=name)

        def flatten_indices(own_dims: Sequence[Hashable]) -> list[int]:
            shape = [sizes[dim] for dim in own_dims]
            positions = np.arange(math.prod(shape)).reshape(shape)
            return list(np.ravel(positions[np.ix_(*(indices[dim] for dim in own_dims))]))

        return flatten_indices(panel_dims), flatten_indices(target_dims), labels

    def restrict_rows(self, rows: IndexArray, schedule: Schedule) -> DatasetLabels:
        times = rows[:: self._rows_per_time] // self._rows_per_time
        coords = self.coords.isel({self.dim: times}, missing_dims="ignore")
        return replace(self, schedule=schedule, coords=coords)

    def read_new_data(self, data: object) -> tuple[Data, IndexArray, DatasetLabels]:
        row_dims = {self.dim, *self.dimensions.pool_dims}
        fitted = self.coords.drop_dims(row_dims, errors="ignore")
        # A dimension from which `select` took one label has left a scalar coordinate.
        names = {dim: dim for dim in self.dimensions.sizes if dim in fitted.coords}
        names |= {PAIR_DIM: "regressor"} if self.is_paired else {}
        dim_labels = {dim: pd.Index(np.atleast_1d(fitted[name])) for dim, name in names.items()}
        table, x, dimensions = read_new_rows(
            data, self.recipe, self.dimensions, dim_labels, self.dim
        )
        if isinstance(table, XarrayTable):
            scalars = [name for name, coord in table.data.coords.items() if not coord.dims]
            coords = table.data.drop_vars(scalars).coords.items()
            row_coords = {n: c for n, c in coords if row_dims.issuperset(c.dims)}
        else:
            row_coords = {self.dim: table.index.rename(self.dim)} if table.is_labelled else {}
        labels = replace(self, coords=fitted.assign_coords(row_coords), dimensions=dimensions)
        return x, np.zeros(x.shape[2], np.int32), labels
