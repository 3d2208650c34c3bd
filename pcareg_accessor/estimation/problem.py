"""What a front end passes to the rest of the package: plain arrays, and a way to label results."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..engine.pairs import IndexedPanels, is_paired
from ..engine.spec import Data, FloatArray, IndexArray
from ..limits import check_memory
from ..validation import check_weights
from ..windows.schedule import Schedule

type Array = NDArray[np.generic]
type Labelled = pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset | float | str

INTERCEPT_LABEL = "const"
_MAXIMUM_CACHED_LABELS = 1024


def build_index(labels: Sequence[Hashable], name: str) -> pd.Index:
    """Return a flat index, which may be shared: results hold views of it."""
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
    def select_series(
        self, target: object, coords: Mapping[str, object]
    ) -> tuple[list[int], list[int], Self]:
        """Return the panels and targets that labels or lists of labels name, and their labels."""

    @abstractmethod
    def select_rows(self, rows: IndexArray, schedule: Schedule) -> Self:
        """Return the labels of some input rows, under a schedule for those rows."""

    @abstractmethod
    def read_new_data(self, data: object) -> tuple[FloatArray, IndexArray, Self]:
        """Return the regressors in `data`, the window of each row, and labels for those rows."""


@dataclass(frozen=True)
class Problem:
    data: Data  # NumPy arrays, or all Dask arrays
    regressors: list[Hashable]
    schedule: Schedule
    labels: Labels
    is_partition: bool = False  # part of a larger input, so no check of the whole applies
    cluster_codes: IndexArray | None = None  # (clustering, row)

    @property
    def is_lazy(self) -> bool:
        return not isinstance(self.data.y, np.ndarray | IndexedPanels)

    def build_terms(self, *leading: Hashable, trailing: Sequence[Hashable] = ()) -> pd.Index:
        return build_index([*leading, *self.regressors, *trailing], "term")

    def check_values(self, weights_label: Hashable, drops_columns: bool) -> None:
        """Refuse data that must be a mistake."""
        x, _, weights = self.data
        if self.is_lazy or not all(x.shape):
            return
        needs_every_column = not (self.is_partition or drops_columns or is_paired(self.data))
        if needs_every_column and not np.isfinite(x[0, :, -1]).all():
            for j in np.flatnonzero(~np.isfinite(x).any(axis=(0, 2))):
                raise ValueError(
                    f"The regressor {self.regressors[j]!r} has no finite value, so no row is "
                    "valid. Drop it, or name the regressors in x."
                )
        check_weights(getattr(weights, "columns", weights), weights_label)

    def check_result_size(self, field_count: int) -> None:
        """Refuse a result with that many floats for each fit, if it cannot fit in memory."""
        if not self.is_lazy:
            panel_count, target_count, _ = self.data.y.shape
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
        if self.is_lazy:
            return self
        x, y, weights = self.data
        weights = None if weights is None else _copy_array(weights)
        return replace(self, data=Data(_copy_array(x), _copy_array(y), weights))


def _copy_array(values: FloatArray) -> FloatArray:
    """Copy without expanding the axes along which `values` is broadcast."""
    if isinstance(panels := cast(object, values), IndexedPanels):
        return cast(FloatArray, replace(panels, columns=_copy_array(panels.columns)))
    compact = values[*(slice(None if stride else 1) for stride in values.strides)]
    return np.broadcast_to(compact.copy("K"), values.shape)
