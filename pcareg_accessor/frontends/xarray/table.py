"""Read a Dataset or a DataArray along one of its dimensions."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from ...validation import build_key_error, format_labels
from ..pandas.table import convert_to_floats
from ..table import Converter, Field, Table, could_be_time

type AnyVariable = xr.Variable


class XarrayTable(Table):
    def __init__(
        self, data: xr.Dataset | xr.DataArray, dim: Hashable, name: Hashable, on: Hashable = None
    ) -> None:
        """`name` labels a DataArray. A coordinate `on` along `dim` replaces the index."""
        self.data, self.dim, self.sizes = data, dim, data.sizes
        self._indexes = data.xindexes
        self.variables: Mapping[Hashable, AnyVariable] = (
            data.variables
            if isinstance(data, xr.Dataset)
            else {**data.coords.variables, name: data.variable}
        )
        self._names = [name] if isinstance(data, xr.DataArray) else None
        labels = self.get_dim_labels(dim)
        if on is not None and on in data.coords and data.coords[on].dims == (dim,):
            labels = self.read_labels(on, "on")
        self.is_labelled = isinstance(labels, pd.Index)
        counted = pd.RangeIndex(self.sizes.get(dim, 0), name=dim)
        self.index = labels.view() if isinstance(labels, pd.Index) else counted

    def get_dim_labels(self, dim: Hashable) -> pd.Index | int | None:
        if dim in self.sizes and dim in self._indexes:
            return self._indexes[dim].to_pandas_index()
        return self.sizes.get(dim)

    def list_columns(self) -> list[Hashable]:
        names = self._names or self.data.data_vars
        return [name for name in names if self.dim in self.variables[name].dims]

    def _get_variable(self, name: Hashable, argument: str) -> AnyVariable:
        if name not in self.variables:
            raise build_key_error(argument, name, "a variable", self.variables)
        return self.variables[name]

    def list_dtypes(self, labels: Sequence[Hashable], argument: str) -> list[object]:
        return [self._get_variable(label, argument).dtype for label in labels]

    def read_columns(
        self, labels: Sequence[Hashable], argument: str, convert: Converter | None = None
    ) -> list[Field]:
        fields = []
        for label in labels:
            variable = self._get_variable(label, argument)
            dims, has_rows = variable.dims, self.dim in variable.dims
            if (
                not convert
                and isinstance(variable.dtype, np.dtype)
                and variable.dtype.kind in "fiub"
            ):
                values = variable.data if variable.chunks else variable.values
                values = values if values.dtype == np.float64 else values.astype(np.float64)
            else:
                values = (convert or convert_to_floats)(variable.values.ravel(), label)
                values = values.reshape(variable.shape)
            if not has_rows:
                values = values[..., np.newaxis]
            elif dims[-1] != self.dim:
                values = np.moveaxis(values, dims.index(self.dim), -1)
            others = tuple(dim for dim in dims if dim != self.dim)
            fields.append(Field([label], values[np.newaxis], others, has_rows))
        return fields

    def read_labels(
        self, label: Hashable, argument: str, pool_sizes: Mapping[Hashable, int] = frozendict()
    ) -> pd.Index:
        variable = self._get_variable(label, argument)
        sizes = {self.dim: self.sizes[self.dim], **pool_sizes}
        if not variable.dims or not sizes.keys() >= set(variable.dims):
            raise ValueError(
                f"{argument}={label!r} must lie along {format_labels(sizes)} alone, not "
                f"{variable.dims}."
            )
        if not pool_sizes:
            return variable.to_index().copy(label, deep=True)
        values = variable.to_base_variable().set_dims(sizes).values
        return cast(pd.Index, pd.Index(values.ravel(), name=label))

    def iterate_label_columns(self, excluded: Collection[Hashable]) -> Iterator[pd.Index]:
        """A chunked variable is loaded, since windows depend on it, unless it holds floats."""
        for name, variable in self.variables.items():
            if variable.dims != (self.dim,) or name in (*excluded, self.dim, *self.index.names):
                continue
            is_lazy_float = variable.chunks and variable.dtype.kind in "fbc"
            if len(variable) and not is_lazy_float and could_be_time(variable.values[0]):
                yield self.read_labels(name, "on")
