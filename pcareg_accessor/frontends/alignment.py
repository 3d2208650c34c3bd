"""Read any input onto the data's rows and dimensions: `x`, `weights`, or new data to predict."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.data import convert_to_slice, take_along
from ..engine.spec import FloatArray, OffsetArray
from ..validation import format_labels
from ..windows.row_order import RowOrder
from .dimensions import PAIR_DIM, TARGET_DIM, stack_fields
from .matching import match_labels, match_rows
from .pandas.table import FrameTable, SeriesTable
from .table import Field, Table
from .variables import ExternalData, Input
from .xarray.table import XarrayTable


@dataclass(slots=True)
class Aligner:
    """The rows, targets and dimensions with which inputs are matched."""

    table: Table
    row_order: RowOrder
    targets: Sequence[Hashable]
    target_dims: Sequence[Hashable]  # along which the targets lie; TARGET_DIM if they are a list
    on: Hashable = None
    validate: bool = True
    label_source: str = ""  # what named the columns, if not the argument
    # Labels or a size for each dimension: those of the data, or else of the first input with it.
    dim_labels: dict[Hashable, pd.Index | int] = field(default_factory=dict)

    def read_input(self, item: Input, argument: str) -> list[Field]:
        table, data = self.table, item.data
        if data is not None:
            if table.dim is not None and isinstance(data, pd.Series):
                others = (name for name in data.index.names if name != table.dim)
                if any(table.get_dim_labels(name) is not None for name in others):
                    data = data.to_xarray()
            table = open_table(data, item.labels, table.dim, self.on, argument)
        if item.is_by_target:
            fields = [self._read_by_target(table, item.terms, argument)]
        elif item.encodings:
            fields = list(_read_with_categories(table, item, self.label_source or argument))
        else:
            fields = table.read_columns(item.labels, self.label_source or argument)
            if item.terms is not item.labels and len(item.terms) == 1:
                fields = [Field(item.terms, *fields[0][1:])]
        if table is not self.table:
            fields = self._align_rows(fields, table, argument)
        if table.dim is None:
            return fields
        return [self._align_dims(each, table, argument) for each in fields]

    def get_labels(self, dim: Hashable) -> pd.Index:
        labels = self.dim_labels.get(dim, self.table.get_dim_labels(dim))
        assert labels is not None
        return pd.RangeIndex(labels) if isinstance(labels, int) else labels

    def _read_by_target(self, table: Table, terms: list[Hashable], argument: str) -> Field:
        prefix = f"The DataFrame for {terms[0]!r} needs a column for each target, so {argument}"
        is_listed = set(self.target_dims) <= {TARGET_DIM}
        if (is_listed and not self.targets) or self.target_dims[1:] or PAIR_DIM in self.target_dims:
            raise ValueError(
                f"{prefix} needs targets along one axis. Here they lie along "
                f"{format_labels(self.target_dims) or 'none'}. Pass a Series or a DataArray."
            )
        if self.row_order.groups is not None:
            prefix = f"Values that differ by group must be joined to the data. {prefix}"
        labels = self.targets if is_listed else self.get_labels(self.target_dims[0]).tolist()
        fields = table.read_columns(labels, prefix) if labels else []
        values = stack_fields(fields).values if fields else np.empty((0, len(table.index)))
        return Field(
            terms, values[np.newaxis] if self.target_dims else values, (*self.target_dims,)
        )

    def _align_rows(self, fields: list[Field], table: Table, argument: str) -> list[Field]:
        if not any(each.has_rows for each in fields):
            return fields
        if not table.is_labelled:
            if len(table.index) != len(self.row_order):
                raise ValueError(
                    f"{argument} has no labels, so it is matched by position, but it has "
                    f"{len(table.index):,} rows and the data have {len(self.row_order):,}."
                )
            return fields
        if self.validate and not any(map(_could_have_values, fields)):
            raise ValueError(
                f"{argument} has no finite value for {format_labels(fields[0].labels, 3)}, as "
                "after reindex on labels of another type than its own. "
                f"The rows' labels are {self.row_order.labels.dtype}, such as "
                f"{format_labels(self.row_order.labels[:1])}. Convert both sides to dates first: "
                "periods with to_timestamp(), text with pd.to_datetime, and spreadsheet serial "
                'numbers with pd.to_datetime(labels, unit="D", origin="1899-12-30").'
            )
        indices = match_rows(self.table, self.row_order, table.index, argument, self.validate)
        if indices is None:
            return fields
        return [
            f._replace(values=_take(f.values, indices, -1)) if f.has_rows else f for f in fields
        ]

    def _align_dims(self, item: Field, table: Table, argument: str) -> Field:
        values = item.values
        for axis, dim in enumerate(item.dims, 1):
            other, known = table.get_dim_labels(dim), self.table.get_dim_labels(dim)
            assert other is not None
            own = self.dim_labels.setdefault(dim, other if known is None else known)
            if isinstance(own, int) or isinstance(other, int):
                if (size := len(self.get_labels(dim))) != values.shape[axis]:
                    raise ValueError(
                        f"{argument} has {values.shape[axis]:,} positions along {dim!r} and the "
                        f"data have {size:,}. Give both a coordinate, to match them by label."
                    )
                self.dim_labels[dim] = other if isinstance(own, int) else own
            elif (indices := match_labels(own, other, dim, argument)) is not None:
                values = _take(values, indices, axis)
        return item._replace(values=values)


def _read_with_categories(table: Table, item: Input, argument: str) -> Iterator[Field]:
    for term, label in zip(item.terms, item.labels, strict=True):
        if (encoding := item.encodings.get(term)) is None:
            yield table.read_columns([label], argument)[0]._replace(labels=[term])
        else:
            (codes,) = table.read_columns([label], argument, encoding.encode_values)
            terms = encoding.list_terms(term)
            yield codes._replace(labels=terms, indicator_count=len(terms))


def open_table(
    data: ExternalData, labels: Sequence[Hashable], dim: Hashable, on: Hashable, argument: str
) -> Table:
    """Return an outside input as a table. `labels` name any columns that have no name."""
    if isinstance(data, pd.Series):
        return SeriesTable(data, labels[0])
    if isinstance(data, pd.DataFrame):
        return FrameTable(data)
    if isinstance(data, xr.DataArray | xr.Dataset):
        if dim is None:
            raise TypeError(
                f"{argument} must be labels, an array or a pandas object, as the data are. Convert "
                "it with to_pandas()."
            )
        own_dim = on if dim not in data.dims and on in data.dims else dim
        return XarrayTable(data, own_dim, labels[0], on)
    if data.ndim not in (1, 2) or data.size != len(data) * len(labels):
        raise ValueError(
            f"{argument} must be an array of shape (rows, {len(labels)}), not {data.shape}."
        )
    table = FrameTable(pd.DataFrame(data, columns=list(labels), copy=False))
    table.is_labelled = False
    return table


def _could_have_values(item: Field) -> bool:
    values = item.values
    if not isinstance(values, np.ndarray) or not values.size:
        return True
    return math.isfinite(values.item(-1)) or bool(np.isfinite(values).any())


def _take(values: FloatArray, indices: OffsetArray, axis: int) -> FloatArray:
    """Return values at matched positions along an axis, with NaN where there is no match."""
    is_unmatched = indices < 0
    if not is_unmatched.any():
        return take_along(values, convert_to_slice(indices), axis)
    mask = is_unmatched.reshape(-1, *[1] * (values.ndim - 1 - axis % values.ndim))
    if not values.shape[axis]:
        return np.where(mask, np.nan, values.sum(axis, keepdims=True))
    return np.where(mask, np.nan, take_along(values, np.maximum(indices, 0), axis))
