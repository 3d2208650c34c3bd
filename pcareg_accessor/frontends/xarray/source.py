"""A Dataset or a DataArray as a `DataSource`."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import cast

import pandas as pd
import xarray as xr

from ...estimation.problem import INTERCEPT_LABEL
from ...validation import build_key_error
from ...windows.spec import Window
from ...windows.times import TIME_INDEXES
from ..dimensions import PAIR_DIM, TARGET_DIM, Pool
from ..new_data import Recipe
from ..source import DataSource, Description, Regressor
from ..variables import DataOptions, build_pair_index
from .labels import DatasetLabels, copy_coordinates
from .table import XarrayTable


@dataclass(frozen=True)
class XarraySource(DataSource):
    data: xr.Dataset | xr.DataArray
    dim: Hashable = None  # of the window
    window: Window | None = None
    pool: Pool = False

    def __post_init__(self) -> None:
        if self.window is not None:
            check_dimension(self.data, self.dim, "The window")

    def describe(self) -> str:
        return f"{self.window.description} along {self.dim!r}" if self.window else ""

    @property
    def target_label(self) -> Hashable:
        if isinstance(self.data, xr.Dataset):
            return None
        name = self.data.name
        return "y" if name is None or name in self.data.coords else name

    @property
    def duplicate_advice(self) -> str:  # type: ignore[override]
        return (
            f"Drop the repeats with drop_duplicates({self.dim!r}), give tickers a dimension of "
            "their own with set_index and unstack, or pass pool=True for one model of all."
        )

    def open_table(self, options: DataOptions) -> XarrayTable:
        self.check_options(options, "feature_dim", "dim", "on")
        dim = self.dim if self.window else options.get("dim")
        dim = self._find_time_dim() if dim is None else dim
        check_dimension(self.data, dim, "dim")
        return XarrayTable(self.data, dim, self.target_label)

    def _find_time_dim(self) -> Hashable:
        """Return "time", or else the only dimension, or the only one that has dates."""
        dims, indexes = list(self.data.dims), self.data.indexes
        if "time" not in dims and len(dims) > 1:
            dims = [d for d in dims if isinstance(indexes.get(d), (*TIME_INDEXES, xr.CFTimeIndex))]
        return dims[0] if len(dims) == 1 else "time"

    def create_labels(self, description: Description) -> DatasetLabels:
        table, variables, schedule, dimensions, terms, regressors = description
        table, pairs = cast(XarrayTable, table), variables.pairs
        listed_dim: Hashable = TARGET_DIM if pairs is None else PAIR_DIM
        listed_dim = None if variables.is_single_target else listed_dim
        own_dims = [d for name in variables.list_own_labels() for d in table.variables[name].dims]
        all_dims = dict.fromkeys([*own_dims, table.dim, *dimensions.sizes])
        dims = [dim for dim in all_dims if dim != listed_dim]
        reserved = ["term", "method", "component", *["regressor", TARGET_DIM] * (pairs is not None)]
        if variables.pair_dim is not None:
            dims.remove(variables.pair_dim)
        if taken := [name for name in reserved if name in dims]:
            raise ValueError(
                f"Results use {taken[0]!r} as a name of their own. Rename it in the data."
            )
        regressors = regressors or [Regressor(term, [term], False) for term in terms]
        # A result's variables are named like the regressors, which may be coordinates.
        replaced = {INTERCEPT_LABEL, *(each.name for each in regressors)}.difference(dims)
        replaced |= {listed_dim, TARGET_DIM, "regressor"} if pairs is not None else {listed_dim}
        outside = (item.data for item in variables.all_inputs)
        coords = _collect_coordinates(self.data, outside, set(dims), replaced)
        if listed_dim == TARGET_DIM:
            targets = pd.Index(variables.targets, tupleize_cols=False)
            coords = coords.assign_coords({TARGET_DIM: targets.to_numpy()})
        elif pairs is not None:
            columns = table.get_dim_labels(variables.pair_dim)
            columns = pd.RangeIndex(columns) if isinstance(columns, int) else columns
            labels = pd.Index(variables.targets) if columns is None else columns.to_flat_index()
            index = build_pair_index(labels, pairs)
            coords = coords.assign_coords(xr.Coordinates.from_pandas_multiindex(index, PAIR_DIM))
        name = variables.targets[0] if variables.targets else None
        recipe = Recipe.from_variables(variables)
        dim_order = (*dims, listed_dim)
        return DatasetLabels(
            schedule, table.dim, dim_order, dimensions, coords, name, regressors, recipe
        )


def check_dimension(data: xr.Dataset | xr.DataArray, dim: Hashable, argument: str) -> None:
    if dim not in data.dims:
        raise build_key_error(argument, dim, "a dimension", data.dims)


def _collect_coordinates(
    data: xr.Dataset | xr.DataArray,
    outside: Iterable[object],
    dims: set[Hashable],
    excluded: set[Hashable],
) -> xr.Dataset:
    """Return a copy of the data's coordinates along `dims`, and those that inputs add to them."""
    variables, indexes, labelled_dims = {}, dict[Hashable, xr.Index](), set[Hashable]()
    for each in (
        data,
        *(other for other in outside if isinstance(other, xr.Dataset | xr.DataArray)),
    ):
        own_indexes = each.xindexes
        for name, variable in each.coords.variables.items():
            is_new = name not in variables and labelled_dims.isdisjoint(variable.dims)
            if is_new and name not in excluded and dims.issuperset(variable.dims):
                variables[name] = variable
                indexes |= {name: own_indexes[name]} if name in own_indexes else {}
        labelled_dims |= {dim for variable in variables.values() for dim in variable.dims}
    return copy_coordinates(variables, indexes).to_dataset()
