"""Read the rows that ``predict`` and ``transform`` take, as a fit read its own."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.data import Columns, Data
from ..validation import build_key_error, format_labels
from ..windows.row_order import RowOrder
from .alignment import Aligner, open_table
from .dimensions import PAIR_DIM, TARGET_DIM, Dimensions, arrange_field, stack_fields
from .table import Field, Table, count_indicators
from .time_search import find_times
from .variables import LABELLED_TYPES, Input, Variables, describe_values, get_term

_ARGUMENT, _LABEL_SOURCE = "data", "The model"


class Recipe(NamedTuple):
    """Where a fit finds its regressors in new data. It holds labels, and no values."""

    inputs: Sequence[Input]
    pair_variable: Hashable = None  # which holds both sides of each pair along `pair_dim`
    pair_dim: Hashable = None

    @classmethod
    def from_variables(cls, variables: Variables) -> Recipe:
        inputs = [
            i if i.data is None else Input(i.terms, i.terms, encodings=i.encodings)
            for i in variables.inputs
        ]
        return cls(inputs, variables.pair_dim and variables.targets[0], variables.pair_dim)


def read_new_rows(
    data: object,
    recipe: Recipe,
    dimensions: Dimensions,
    dim_labels: Mapping[Hashable, pd.Index],
    dim: Hashable = None,
) -> tuple[Table, Data, Dimensions]:
    """Return the table of the new rows, their regressors, and the sizes of any pooled dimensions.

    `dim_labels` are the fit's, and along PAIR_DIM those of each pair's regressor.
    """
    table, inputs = _open_new_data(data, recipe, dim)
    if absent := [d for d in dimensions.pool_dims if table.get_dim_labels(d) is None]:
        raise TypeError(f"New rows must lie along {format_labels(absent)} too, as the fit's did.")
    times = find_times(table, None, (), False) if isinstance(data, dict) else None
    listed = dim_labels.get(TARGET_DIM, pd.Index([])).tolist()
    own_dims = dimensions.panel_dims if isinstance(data, dict) else ()
    row_order = RowOrder.from_labels(table.index, times)
    aligner = Aligner(table, row_order, listed, own_dims, label_source=_LABEL_SOURCE)
    aligner.dim_labels.update(dim_labels)
    if PAIR_DIM in dim_labels and not inputs:
        x = [_read_pair_regressors(aligner, recipe, dim_labels[PAIR_DIM])]
    else:
        x = [each for item in inputs for each in aligner.read_input(item, _ARGUMENT)]
    x = [_drop_selected_dims(each, dimensions, dim_labels) for each in x]
    pool_sizes = {d: len(aligner.get_labels(d)) for d in dimensions.pool_dims}
    dimensions = dimensions._replace(sizes=dimensions.sizes | pool_sizes)
    parts = tuple(arrange_field(each, dimensions, [dimensions.feature_dim]) for each in x)
    no_targets = np.full((1, dimensions.count_positions(dimensions.target_dims), 1, 1), np.nan)
    y = Columns(no_targets, np.zeros_like(parts[0].indices))
    row_counts = len(table.index), dimensions.member_count
    return table, Data(parts, y, None, *row_counts, count_indicators(x)), dimensions


def _open_new_data(data: object, recipe: Recipe, dim: Hashable) -> tuple[Table, Sequence[Input]]:
    terms = [term for item in recipe.inputs for term in item.terms]
    labels = [label for item in recipe.inputs for label in item.labels] or [recipe.pair_variable]
    if isinstance(data, dict) and terms:
        if absent := [term for term in terms if term not in data]:
            raise build_key_error(_LABEL_SOURCE, absent[0], "a key of the new data", data)
        inputs = [
            describe_values(term, data[term], f"data[{term!r}]")._replace(encodings=item.encodings)
            for item in recipe.inputs
            for term in item.terms
        ]
        first = inputs[terms.index(next(key for key in data if key in terms))]
        if first.data is None:  # its rows are those of the result
            raise TypeError(f"data[{first.terms[0]!r}] must have a value for each new row.")
        return open_table(first.data, first.labels, dim, None, "data"), inputs
    if isinstance(data, pd.Series | xr.DataArray) and data.name is not None:
        labels = [data.name if data.name in labels else get_term(data)]
    if not isinstance(data, (*LABELLED_TYPES, np.ndarray)):
        raise TypeError(
            f"New rows must be a table, an array or a dict of each term's values, not "
            f"{type(data).__name__}."
        )
    if isinstance(data, xr.DataArray | xr.Dataset) and dim is not None and dim not in data.dims:
        raise TypeError(f"New rows must lie along {dim!r}.")
    return open_table(data, labels, dim, None, "data"), recipe.inputs


def _read_pair_regressors(aligner: Aligner, recipe: Recipe, labels: pd.Index) -> Field:
    indices, used = labels.factorize()
    if recipe.pair_dim is None:
        columns = stack_fields(aligner.read_input(Input(used.tolist(), used.tolist()), _ARGUMENT))
        values, dims = columns.values, columns.dims
    else:
        aligner.dim_labels[recipe.pair_dim] = pd.Index(used)
        names = [recipe.pair_variable]
        (array,) = aligner.read_input(Input(names, names), _ARGUMENT)
        values = np.moveaxis(array.values[0], array.dims.index(recipe.pair_dim), 0)
        dims = tuple(dim for dim in array.dims if dim != recipe.pair_dim)
    return Field([PAIR_DIM], values[np.newaxis], (PAIR_DIM, *dims), True, indices.astype(np.int32))


def _drop_selected_dims(
    item: Field, dimensions: Dimensions, dim_labels: Mapping[Hashable, pd.Index]
) -> Field:
    """Remove the axes along which ``select`` kept one label. Alignment has found that label."""
    known = {*dimensions.panel_dims, *dimensions.pool_dims, dimensions.feature_dim}
    if unknown := [d for d in item.dims if d not in known and len(dim_labels.get(d, ())) != 1]:
        raise ValueError(
            f"In the new data {item.labels[0]!r} lies along {format_labels(unknown)}, and in the "
            "fit no regressor did. Select one position along it."
        )
    values = item.values[:, *(slice(None) if dim in known else 0 for dim in item.dims)]
    indices = item.pair_indices if PAIR_DIM in known else None
    dims = tuple(dim for dim in item.dims if dim in known)
    return item._replace(values=values, dims=dims, has_rows=True, pair_indices=indices)
