"""The engine's input: arrays of columns, and the columns that each series reads."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .spec import BoolArray, FloatArray, IndexArray, SolverOptions


class Columns(NamedTuple):
    """Some columns of every panel: panel p reads ``values[indices[p]]``.

    A shared regressor is thus stored once, and so is a column that many pairs read. The values are
    (stored panel, column, time, member), with length 1 along either of the last two axes if they do
    not vary along it. Outside the engine they may be a Dask array.
    """

    values: FloatArray
    indices: IndexArray

    def gather(self) -> FloatArray:
        """Return the values by panel, or of one panel if all read it. It is a view if possible."""
        if len(self.values) == 1:
            return self.values
        return self.values[convert_to_slice(self.indices)]

    def evaluate[T: np.generic](self, function: Callable[[FloatArray], NDArray[T]]) -> NDArray[T]:
        """Return ``function(self.gather())``, without evaluating a stored panel twice."""
        if len(self.indices) > len(self.values) > 1:
            return function(self.values)[self.indices]
        return function(self.gather())


class Data(NamedTuple):
    """Many regressions. The targets of one panel share its regressors and weights.

    Row r is at time ``r // member_count``. There are several members if a dimension is pooled, and
    then rows are only ever selected in whole times.

    A categorical part of `x` has one column of codes, which stands for an indicator of each code
    from 0 up. Its baseline has the code -1, and a missing category NaN.
    """

    x: tuple[Columns, ...]
    y: Columns
    weights: Columns | None
    time_count: int
    member_count: int = 1
    indicator_counts: tuple[int, ...] = ()  # for each part of x, 0 if numeric; empty if all are
    weights_are_mask: bool = False  # the weights are 1 or NaN, and the fit is an unweighted one

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of panels, targets and rows."""
        return len(self.y.indices), self.y.values.shape[1], self.time_count * self.member_count

    @property
    def regressor_count(self) -> int:
        return sum(count or part.values.shape[1] for part, count in self.iterate_x())

    def iterate_x(self) -> Iterator[tuple[Columns, int]]:
        """Yield each part of the regressors, with its number of indicators or else 0."""
        return zip(self.x, self.indicator_counts or repeat(0), strict=False)

    @property
    def parts(self) -> tuple[Columns, ...]:
        return (*self.x, self.y) if self.weights is None else (*self.x, self.y, self.weights)

    @property
    def is_lazy(self) -> bool:
        return not all(isinstance(part.values, np.ndarray) for part in self.parts)

    def map_parts(self, function: Callable[[Columns], Columns]) -> Data:
        weights = self.weights and function(self.weights)
        return self._replace(x=tuple(map(function, self.x)), y=function(self.y), weights=weights)

    def copy(self) -> Data:
        """Copy each NumPy array once, however many parts read it."""
        arrays = {id(values): values for values, _ in self.parts if isinstance(values, np.ndarray)}
        copies = {key: values.copy("K") for key, values in arrays.items()}
        return self.map_parts(lambda p: Columns(copies.get(id(p.values), p.values), p.indices))

    def load(self) -> Data:
        """Compute any Dask arrays."""
        return self.map_parts(lambda part: Columns(np.asarray(part.values), part.indices))

    def select_series(self, panels: slice | list[int], targets: slice | list[int]) -> Data:
        def select_panels(part: Columns) -> Columns:
            indices = part.indices[panels]
            if len(indices) == len(part.indices) or len(part.values) == 1 or not len(indices):
                return Columns(part.values, indices)
            first = indices.min()
            return Columns(part.values[first : indices.max() + 1], indices - first)

        data = self.map_parts(select_panels)
        return data._replace(y=Columns(data.y.values[:, targets], data.y.indices))

    def select_rows(self, rows: slice | IndexArray) -> Data:
        size, times = self.member_count, rows
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[2])
            times, time_count = slice(start // size, stop // size), (stop - start) // size
        else:
            times, time_count = convert_to_slice(rows[::size] // size), len(rows) // size

        def select_times(part: Columns) -> Columns:
            if part.values.shape[2] != self.time_count:
                return part
            return Columns(take_along(part.values, times, 2), part.indices)

        return self.map_parts(select_times)._replace(time_count=time_count)

    def flatten_rows[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Convert the last two axes from (time, member) to the row."""
        *leading, time_count, member_count = values.shape
        if (time_count, member_count) != (self.time_count, self.member_count):
            values = np.broadcast_to(values, (*leading, self.time_count, self.member_count))
        return values.reshape(*leading, self.time_count * self.member_count)

    def read_targets(self) -> FloatArray:
        """Return (panel, target, row)."""
        return np.broadcast_to(self.flatten_rows(self.y.gather()), self.shape)

    def read_weights(self) -> FloatArray | None:
        """Return (panel, row)."""
        if self.weights is None or self.weights_are_mask:
            return None
        return np.broadcast_to(self.flatten_rows(self.weights.gather())[:, 0], self.shape[::2])

    def iterate_regressors(self) -> Iterator[FloatArray]:
        """Yield each regressor as (panel or 1, 1, row), with NaN in place of infinities."""
        for part, count in self.iterate_x():
            values = replace_infinities(part.gather())
            for j in range(count or values.shape[1]):
                column = _indicate_categories(values, [j]) if count else values[:, j : j + 1]
                yield self.flatten_rows(column)

    def read_regressors(self) -> FloatArray:
        """Return (regressor, panel or 1, 1, row), with NaN in place of infinities."""
        parts = [expand_codes(part.gather(), count) for part, count in self.iterate_x()]
        parts = [self.flatten_rows(values).swapaxes(0, 1) for values in parts]
        if len(parts) > 1:
            shape = max(part.shape[1] for part in parts), self.shape[2]
            parts = [np.concatenate([np.broadcast_to(p, (len(p), *shape)) for p in parts])]
        return replace_infinities(parts[0])[:, :, np.newaxis]


def expand_codes(values: FloatArray, indicator_count: int) -> FloatArray:
    """Return a part of `x` with each of its regressors along axis 1."""
    return _indicate_categories(values, range(indicator_count)) if indicator_count else values


def _indicate_categories(codes: FloatArray, categories: Sequence[int]) -> FloatArray:
    """Return an indicator of each category along axis 1, with NaN for a missing code."""
    return (codes == np.reshape(categories, (-1, *[1] * (codes.ndim - 2)))) + 0.0 * codes


def convert_to_slice[T: np.integer](indices: NDArray[T]) -> slice | NDArray[T]:
    """Return consecutive indices as a slice, which gives a view, and others unchanged."""
    if not len(indices):
        return slice(0)
    first, last = int(indices[0]), int(indices[-1])
    step = 1 if first <= last else -1
    if abs(last - first) + 1 != len(indices) or (indices[1:] - indices[:-1] != step).any():
        return indices
    return slice(first, None if last + step < 0 else last + step, step)


def take_along[T: np.generic](
    values: NDArray[T], indices: slice | NDArray[np.integer], axis: int
) -> NDArray[T]:
    """Index one axis. ``np.take`` is the faster, but first copies a non-contiguous array."""
    if isinstance(indices, np.ndarray) and isinstance(values, np.ndarray) and values.flags.carray:
        return values.take(indices, axis)
    return values[*[slice(None)] * (axis % values.ndim), indices]


def replace_infinities(values: FloatArray) -> FloatArray:
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def is_valid_weight(weights: FloatArray) -> BoolArray:
    return (weights > 0) & (weights < np.inf)


def find_shared_valid_rows(data: Data, options: SolverOptions) -> BoolArray:
    """Return (panel or 1, 1, row) flags: the regressors are usable and the weight is positive."""
    combine = np.logical_or if options.drops_columns else np.logical_and
    valid = np.array(not options.drops_columns)
    for part in data.x:
        flags = part.evaluate(lambda values: combine.reduce(np.isfinite(values), 1, keepdims=True))
        valid = combine(valid, flags)
    if data.weights is not None:
        valid = valid & data.weights.evaluate(is_valid_weight)
    return data.flatten_rows(valid)


def find_finite_targets(data: Data) -> BoolArray:
    """Return (panel, target, row) flags."""
    return np.broadcast_to(data.flatten_rows(data.y.evaluate(np.isfinite)), data.shape)


def find_valid_rows(data: Data, options: SolverOptions) -> BoolArray:
    """Return (panel, target, row) flags: the row enters that target's fits."""
    valid = find_finite_targets(data)
    if options.joint:
        valid = np.broadcast_to(valid.all(axis=1, keepdims=True), valid.shape)
    return valid & find_shared_valid_rows(data, options)


def find_sorted_valid_rows(
    data: Data, order: IndexArray | None, options: SolverOptions
) -> BoolArray:
    """Return (panel, target, sorted row) flags, with one target if all of them are alike."""
    valid = find_valid_rows(data, options)
    if valid.shape[1] > 1 and (valid == valid[:, :1]).all():
        valid = valid[:, :1]
    return valid if order is None else valid.take(order, axis=2)
