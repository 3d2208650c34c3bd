"""What a front end passes to the rest of the package: plain arrays, and a way to label results."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..engine.data import Data
from ..engine.spec import FloatArray, IndexArray
from ..limits import check_memory
from ..windows.schedule import Schedule

type Array = NDArray[np.generic]
type Labelled = pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset | float | str

INTERCEPT_LABEL = "const"
_MAXIMUM_CACHED_LABELS = 1024


def build_index(labels: Sequence[Hashable], name: str) -> pd.Index:
    """Return a flat index. It may be cached, so a result must hold a view, with its own name."""
    if len(labels) <= _MAXIMUM_CACHED_LABELS and set(map(type, labels)) == {str}:
        return _build_text_index(tuple(labels), name)
    return pd.Index(labels, name=name, tupleize_cols=False)


@functools.lru_cache(32)
def _build_text_index(labels: tuple[Hashable, ...], name: str) -> pd.Index:
    """pandas' conversion to its string dtype would be a fifth of a small call."""
    return pd.Index(labels, name=name)


class Variable(NamedTuple):
    """Values of shape (*axes, panel, target, window)."""

    values: Array
    axes: Sequence[pd.Index] = ()


class Labels(ABC):
    """Converts arrays of shape (*axes, panel, target, window) to one library's objects."""

    @property
    @abstractmethod
    def series(self) -> pd.Index:
        """A label for each (panel, target)."""

    @property
    @abstractmethod
    def has_series_axis(self) -> bool:
        """Whether results have an axis for `series`."""

    @property
    @abstractmethod
    def is_paired(self) -> bool:
        """Whether each series is a pair of columns."""

    @property
    @abstractmethod
    def target_name(self) -> Hashable:
        """The target's label where it is listed among the terms."""

    @abstractmethod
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
        """Label values by window, or `by_row` of the input.

        If `shared`, there is one value for all the targets. With `categories`, values are codes.
        """

    @abstractmethod
    def label_scores(
        self, values: FloatArray, names: Sequence[str], methods: pd.Index
    ) -> pd.DataFrame | xr.Dataset:
        """Label values of shape (name, method, panel, target, group)."""

    @abstractmethod
    def build_dataset(self, variables: Mapping[str, Variable]) -> xr.Dataset:
        """Combine several arrays by window."""

    @abstractmethod
    def locate_series(
        self, target: object, coords: Mapping[str, object]
    ) -> tuple[list[int], list[int], Self]:
        """Return the panels and targets that labels or lists of labels name, and their labels."""

    @abstractmethod
    def restrict_rows(self, rows: IndexArray, schedule: Schedule) -> Self:
        """Return the labels of some input rows, under a schedule for those rows."""

    @abstractmethod
    def read_new_data(self, data: object) -> tuple[Data, IndexArray, Self]:
        """Return the regressors in `data`, the window of each row, and labels for those rows."""


@dataclass(frozen=True)
class Problem:
    data: Data
    regressors: list[Hashable]
    schedule: Schedule
    labels: Labels
    cluster_codes: IndexArray | None = None  # (clustering, row)
    validate: bool = True  # False for a part of the input, about which a warning would mislead

    @property
    def is_lazy(self) -> bool:
        return self.data.is_lazy

    def build_terms(self, *leading: Hashable, trailing: Sequence[Hashable] = ()) -> pd.Index:
        return build_index([*leading, *self.regressors, *trailing], "term")

    def check_result_size(self, field_count: int) -> None:
        """Refuse a result with that many floats for each fit, if it cannot fit in memory."""
        if not self.is_lazy:
            panel_count, target_count, _ = self.data.shape
            fit_count = panel_count * target_count * len(self.schedule)
            check_memory(8 * field_count * fit_count, "The result")

    def require_in_memory(self, operation: str) -> None:
        if self.is_lazy:
            raise NotImplementedError(
                f"{operation} cannot be lazy. Select the part of the data that you need, and call "
                ".compute() on it first."
            )

    def copy_data(self) -> Self:
        """Return a problem that later changes to the input cannot affect."""
        arrays = {id(v): v.nbytes for v, _ in self.data.parts if isinstance(v, np.ndarray)}
        check_memory(sum(arrays.values()), "A copy of the data", "Fit fewer columns, or use Dask.")
        return replace(self, data=self.data.copy())
