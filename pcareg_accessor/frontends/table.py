"""`Table`: how the data, and every outside input, are read. A table checks and aligns nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..engine.spec import FloatArray, IndexArray

type Converter = Callable[[np.ndarray | ExtensionArray, Hashable], FloatArray]


class Field(NamedTuple):
    """Some numeric columns, without a copy where the library allows."""

    labels: Sequence[Hashable]
    values: FloatArray  # (column, *dims, row)
    dims: tuple[Hashable, ...] = ()
    has_rows: bool = True  # if not, the last axis has length 1
    pair_indices: IndexArray | None = None  # for each pair, a position along the first of `dims`
    indicator_count: int = 0  # unless it is 0, `values` are one column of codes for these labels


def count_indicators(fields: Sequence[Field]) -> tuple[int, ...]:
    """Return `Data.indicator_counts`."""
    counts = tuple(each.indicator_count for each in fields)
    return counts if any(counts) else ()


class Table(ABC):
    """A pandas or xarray object, with one of its axes as the rows."""

    index: pd.Index  # the rows' labels, under a name that the caller cannot change
    dim: Hashable = None  # of the rows, under xarray
    is_labelled = True  # False for a dimension that has no coordinate, whose `index` counts rows
    has_values = True  # False if it has only the columns of a Dask DataFrame

    @abstractmethod
    def list_columns(self) -> list[Hashable]:
        """Return the labels that an omitted `x` or `y` can imply."""

    def list_dtypes(self, labels: Sequence[Hashable], argument: str) -> list[object]:
        """Return the columns' dtypes, or None for each if the library has no categorical one."""
        return [None] * len(labels)

    @abstractmethod
    def read_columns(
        self, labels: Sequence[Hashable], argument: str, convert: Converter | None = None
    ) -> list[Field]:
        """Return the columns as floats, in order. Errors say that `argument` named them.

        `convert` is given only for one categorical column, and replaces its conversion.
        """

    @abstractmethod
    def read_labels(
        self, label: Hashable, argument: str, pool_sizes: Mapping[Hashable, int] = frozendict()
    ) -> pd.Index:
        """Return a copy of a column or an index level, with a value for each pooled row."""

    @abstractmethod
    def iterate_label_columns(self, excluded: Collection[Hashable]) -> Iterator[pd.Index]:
        """Yield the columns, besides the index, whose first value could be a time."""

    def get_dim_labels(self, dim: Hashable) -> pd.Index | int | None:
        """Return another dimension's labels, its size if it has none, or None if it is absent."""
        return None


def could_be_time(value: object) -> bool:
    """Return False for a number that is not a year, an integer date or an epoch. It is fast."""
    if not pd.api.types.is_float(value) and not pd.api.types.is_integer(value):
        return True
    return bool(value >= 1800 and float(value).is_integer())
