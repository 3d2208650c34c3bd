"""Run the engine, and functions of its outputs, over a problem in memory.

Arrays end in (panel, target, window or row). A large problem is evaluated in batches, so that
memory beyond the result stays within `CACHE_BYTES` and `BATCH_BYTES`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..engine.batches import (
    FULL_SLICE,
    Batch,
    BatchFunction,
    get_output_indices,
    run_batches,
    select_batch,
    split_range,
    split_series,
)
from ..engine.data import Data
from ..engine.program import Program
from ..engine.spec import BoolArray, Bounds, FloatArray, IndexArray, OffsetArray, Result
from ..limits import check_memory
from ..windows.row_order import invert_permutation
from .problem import Problem
lazy from ..engine import driver

type ArrayFunction = Callable[..., FloatArray]

CACHE_BYTES = 176 << 20  # of outputs that one Fit or Comparison keeps
BATCH_BYTES = 64 << 20  # of temporaries, over all threads
_SERIES_BATCH_SIZE = 1 << 17  # values in each temporary, so that they stay in the CPU's cache
_TEMPORARY_COUNT = 6  # arrays that a function holds besides its inputs


class OutputSource(Protocol):
    @property
    def is_joint(self) -> bool: ...

    def count_fields(self, names: Sequence[str]) -> int:
        """Return the number of values that the outputs have for each fit."""

    def cache_outputs(self, names: Sequence[str]) -> int:
        """Cache the outputs if they fit. Return the number of fields that are not cached."""

    def compute_outputs(self, names: Sequence[str], batch: Batch | None = None) -> list[FloatArray]:
        """Return the outputs, which the caller must not modify."""


class Outputs(NamedTuple):
    source: OutputSource
    names: Sequence[str]


class RowMapping(NamedTuple):
    """Rows, and the window that applies to each. All indices are in sorted order."""

    data: Data
    order: IndexArray | None
    windows: IndexArray | None  # -1 for none; None if row i has window i
    rows: IndexArray | None = None  # None for every row, with a result in the input's order
    is_inside: BoolArray | None = None  # the row lies in its window, if a function needs that


class Rows(NamedTuple):
    """A batch of rows, and each one's index in the outputs that accompany the batch."""

    data: Data
    window_indices: IndexArray | None
    is_inside: BoolArray | None = None

    def align(self, values: FloatArray, mask: bool = True) -> FloatArray:
        """Return values by window as values by row. With `mask`, rows with no window are NaN."""
        if self.window_indices is None:
            return values
        if not values.shape[-1]:
            return np.full((*values.shape[:-1], len(self.window_indices)), np.nan)
        taken = np.take(values, np.maximum(self.window_indices, 0), axis=-1)
        return np.where(self.window_indices < 0, np.nan, taken) if mask else taken


class GroupOrder(NamedTuple):
    """The time order of the rows and windows of some whole groups."""

    row_order: IndexArray
    row_offsets: OffsetArray
    window_order: IndexArray
    window_offsets: OffsetArray
    time_indices: IndexArray  # of the sorted rows; empty if no time repeats


class Executor(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def run_engine(
        self, program: Program, bounds: Bounds, batch: Batch | None = None
    ) -> Result: ...

    @abstractmethod
    def reserve_cache(self, bytes_per_fit: float) -> bool:
        """Return whether outputs of this size may be cached, and if so count them."""

    @abstractmethod
    def map_windows(
        self, function: ArrayFunction, *outputs: Outputs, has_temporaries: bool = False
    ) -> FloatArray:
        """Return ``function(*arrays)``, which treats each window separately.

        With `has_temporaries`, it holds several more arrays that are as large as its inputs.
        """

    @abstractmethod
    def map_rows(
        self, function: ArrayFunction, mapping: RowMapping, *outputs: Outputs
    ) -> FloatArray:
        """Return ``function(rows, *arrays)``, which treats each of the `Rows` separately."""

    @abstractmethod
    def map_groups(
        self,
        function: ArrayFunction,
        mapping: RowMapping | None,
        *outputs: Outputs,
        by_window: bool = False,
        splits_groups: bool = True,
    ) -> FloatArray:
        """Return ``function(order, rows, *arrays)``, which needs each group's whole history.

        Its last axis is the group, or `by_window`. Without a `mapping`, ``rows`` is None. Unless
        `splits_groups`, every batch has all the groups.
        """

    def get_rows(self, mapping: RowMapping) -> Rows:
        """Return all the rows of a mapping, for outputs in the order of the result."""
        data, order, windows, rows, is_inside = mapping
        output_indices = self.problem.schedule.bounds.output_indices
        if rows is not None:
            return Rows(
                data.select_rows(rows if order is None else order[rows]), windows, is_inside
            )
        if windows is not None:
            if output_indices is not None and len(windows):
                windows = np.where(windows < 0, np.int32(-1), output_indices[windows])
            windows = invert_permutation(windows, order)
        return Rows(
            data, windows, None if is_inside is None else invert_permutation(is_inside, order)
        )

    def _get_group_order(self) -> GroupOrder:
        schedule, row_order = self.problem.schedule, self.problem.schedule.row_order
        rows = row_order.get_input_rows(np.arange(len(row_order), dtype=np.int32))
        windows = schedule.output_indices, schedule.group_offsets
        time_indices = (
            np.empty(0, np.int32) if row_order.time_indices is None else row_order.time_indices
        )
        return GroupOrder(rows, row_order.group_offsets, *windows, time_indices)


def collect_outputs(outputs: Sequence[Outputs], batch: Batch | None = None) -> list[FloatArray]:
    return [array for source, names in outputs for array in source.compute_outputs(names, batch)]


class MemoryExecutor(Executor):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._free_cache_bytes: float = CACHE_BYTES

    @property
    def _fit_count(self) -> int:
        return math.prod(self.problem.data.shape[:2]) * len(self.problem.schedule)

    def run_engine(self, program: Program, bounds: Bounds, batch: Batch | None = None) -> Result:
        data = self.problem.data
        if batch is not None:
            return driver.run_engine(*select_batch(data, bounds, batch), program)
        panel_count, target_count, _ = data.shape
        fit_count = panel_count * len(bounds.start)
        fit_count *= 1 if program.first_target_only else target_count
        check_memory(8 * len(program.fields) * fit_count, "The result")
        return driver.run_engine(data, bounds, program)

    def reserve_cache(self, bytes_per_fit: float) -> bool:
        if fits := bytes_per_fit * self._fit_count <= self._free_cache_bytes:
            self._free_cache_bytes -= bytes_per_fit * self._fit_count
        return fits

    def map_windows(
        self, function: ArrayFunction, *outputs: Outputs, has_temporaries: bool = False
    ) -> FloatArray:
        bounds = self.problem.schedule.bounds

        def evaluate(batch: Batch) -> tuple[list[FloatArray], slice | IndexArray]:
            values = function(*collect_outputs(outputs, batch))
            return [values], get_output_indices(bounds, batch.span)

        row_size = sum(s.count_fields(names) for s, names in outputs) if has_temporaries else 1
        length = len(bounds.start)
        return self._map_batches(evaluate, outputs, length, partial(split_range, length), row_size)

    def map_rows(
        self, function: ArrayFunction, mapping: RowMapping, *outputs: Outputs
    ) -> FloatArray:
        mapping = mapping._replace(data=mapping.data.load())
        all_rows = self.get_rows(mapping)

        def evaluate(batch: Batch) -> tuple[list[FloatArray], slice | IndexArray]:
            rows, windows, destination = select_mapped_rows(mapping, all_rows, batch)
            arrays = collect_outputs(outputs, batch._replace(span=windows))
            return [function(rows, *arrays)], destination

        length = all_rows.data.shape[2]
        split_rows = partial(split_range, length, multiple=mapping.data.member_count)
        return self._map_batches(evaluate, outputs, length, split_rows)

    def map_groups(
        self,
        function: ArrayFunction,
        mapping: RowMapping | None,
        *outputs: Outputs,
        by_window: bool = False,
        splits_groups: bool = True,
    ) -> FloatArray:
        order, bounds = self._get_group_order(), self.problem.schedule.bounds
        all_rows = mapping and self.get_rows(mapping)

        def evaluate(batch: Batch) -> tuple[list[FloatArray], slice | IndexArray]:
            local, span, windows, rows, groups = order, FULL_SLICE, FULL_SLICE, None, batch.span
            if groups != FULL_SLICE:
                row_offsets = order.row_offsets[groups.start : groups.stop + 1]
                window_offsets = order.window_offsets[groups.start : groups.stop + 1]
                span, windows = slice(*row_offsets[[0, -1]]), slice(*window_offsets[[0, -1]])
                rebased = *_rebase_offsets(row_offsets), *_rebase_offsets(window_offsets)
                local = GroupOrder(*rebased, order.time_indices[span])
            if mapping is not None and all_rows is not None:
                rows = select_mapped_rows(mapping, all_rows, batch._replace(span=span), windows)[0]
            values = function(local, rows, *collect_outputs(outputs, batch._replace(span=windows)))
            return [values], get_output_indices(bounds, windows) if by_window else groups

        offsets = order.window_offsets if mapping is None else order.row_offsets

        def split_groups(maximum_size: int) -> list[slice]:
            cuts = np.searchsorted(offsets, np.arange(maximum_size, offsets[-1], maximum_size))
            edges = np.unique([0, *cuts, len(offsets) - 1]).tolist()
            if len(edges) <= 2 or not splits_groups:
                return [FULL_SLICE]
            return [slice(*pair) for pair in pairwise(edges)]

        result_length = len(bounds.start) if by_window else len(offsets) - 1
        return self._map_batches(
            evaluate, outputs, int(offsets[-1]), split_groups, 1, result_length
        )

    def _map_batches(
        self,
        evaluate: BatchFunction,
        outputs: Sequence[Outputs],
        length: int,
        split_last_axis: Callable[[int], list[slice]],
        row_size: int = 1,
        result_length: int | None = None,
    ) -> FloatArray:
        """Evaluate batches of series, and of the `length` rows or windows if they are too many.

        A temporary has `row_size` values for each row or window of a series.
        """
        data, window_count = self.problem.data, len(self.problem.schedule)
        field_count = sum(source.cache_outputs(names) for source, names in outputs)
        joint = any(source.is_joint for source, _ in outputs)
        series_bytes = 8 * (field_count * window_count + _TEMPORARY_COUNT * row_size * length) + 1
        series_count = max(
            1, min(_SERIES_BATCH_SIZE // max(length, 1), BATCH_BYTES // 4 // series_bytes)
        )
        batch_bytes = series_bytes * max(series_count, data.shape[1] if joint else 1)
        spans = split_last_axis(max(1, length * BATCH_BYTES // batch_bytes))
        series = split_series(data, series_count, joint)
        batches = [Batch(panels, targets, span) for panels, targets in series for span in spans]
        shape = *data.shape[:2], length if result_length is None else result_length
        return run_batches(evaluate, batches, shape, BATCH_BYTES // batch_bytes)[0]


def _rebase_offsets(offsets: OffsetArray) -> tuple[IndexArray, OffsetArray]:
    return np.arange(offsets[-1] - offsets[0], dtype=np.int32), offsets - offsets[0]


def select_mapped_rows(
    mapping: RowMapping, all_rows: Rows, batch: Batch, windows: slice | None = None
) -> tuple[Rows, slice, slice | IndexArray]:
    """Return a batch's rows, the range of windows that they use, and their result indices."""
    data, span = all_rows.data.select_series(batch.panels, batch.targets), batch.span
    if span == FULL_SLICE:
        return all_rows._replace(data=data), FULL_SLICE, FULL_SLICE
    destination = span if mapping.rows is not None or mapping.order is None else mapping.order[span]
    data = data.select_rows(destination)
    is_inside = None if mapping.is_inside is None else mapping.is_inside[span]
    if mapping.windows is None:
        return Rows(data, None, is_inside), span, destination
    indices = mapping.windows[span]
    if windows is None:
        end = int(indices.max(initial=-1)) + 1
        windows = slice(int(indices.min(initial=end, where=indices >= 0)), end)
    local_indices = np.where(indices < 0, indices, indices - np.int32(windows.start))
    return Rows(data, local_indices, is_inside), windows, destination
