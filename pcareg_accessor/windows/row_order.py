"""Sort rows by group, and by time within each group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..engine.spec import IndexArray, OffsetArray
from .times import Ticks, Times
lazy from ..engine import scans


@dataclass(frozen=True)
class Groups:
    codes: OffsetArray  # for each row; -1 where its key is missing
    keys: pd.Index


@dataclass(frozen=True)
class RowOrder:
    """The data are not moved: sorted row i is the data's row ``order[i]``."""

    index: pd.Index  # the rows' own labels
    times: Times | None
    groups: Groups | None
    order: IndexArray | None  # None if the rows are already sorted
    group_offsets: OffsetArray  # in the sorted rows; rows with no key follow the last group

    @classmethod
    def from_labels(
        cls, index: pd.Index, times: Times | None, groups: Groups | None = None
    ) -> Self:
        order = None
        if times is not None and not times.index.is_monotonic_increasing:
            order = np.argsort(times.ticks, kind="stable").astype(np.int32)
        if groups is None:
            return cls(index, times, None, order, np.array([0, len(index)]))
        sizes = np.bincount(groups.codes + 1, minlength=len(groups.keys) + 1)
        group_offsets = np.concatenate([[0], sizes[1:].cumsum()])
        by_time = np.arange(len(index), dtype=np.int32) if order is None else order
        order = np.empty_like(by_time)
        scans.sort_rows_by_group(groups.codes, group_offsets.copy(), by_time, order)
        return cls(index, times, groups, order, group_offsets)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def group_count(self) -> int:
        return len(self.group_offsets) - 1

    def sort[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Return values by row, along the last axis, in sorted order."""
        return values if self.order is None else np.take(values, self.order, axis=-1)

    def get_input_rows(self, sorted_rows: IndexArray) -> IndexArray:
        return sorted_rows if self.order is None else self.order[sorted_rows]

    @cached_property
    def group_starts(self) -> IndexArray:
        """Each sorted row's first row of its group, or the row count if it has no key.

        Without groups it is a scalar.
        """
        if self.groups is None:
            return np.zeros((), np.int32)
        starts = np.append(self.group_offsets[:-1], len(self)).astype(np.int32)
        return np.repeat(starts, np.diff(self.group_offsets, append=len(self)))

    @property
    def labels(self) -> pd.Index:
        """Each row's time, or else its own label."""
        return self.index if self.times is None else self.times.index

    def repeat_rows(self, count: int) -> RowOrder:
        """Return `count` consecutive rows for each of these, which are not grouped."""
        times = self.times or Times(pd.RangeIndex(len(self)))
        local_clock = None if times.local_clock is None else times.local_clock.repeat(count)
        repeated = Times(times.index.repeat(count), local_clock)
        index = repeated.index if times.index.equals(self.index) else self.index.repeat(count)
        order = None
        if self.order is not None:
            members = np.arange(count, dtype=np.int32)
            order = np.add.outer(count * self.order, members).ravel()
        return RowOrder(index, repeated, None, order, self.group_offsets * count)

    @cached_property
    def time_offsets(self) -> IndexArray:
        """Where each distinct (group, time) pair starts in the sorted rows, and then the end."""
        is_first = np.ones(len(self) + 1, bool)
        if self.times is not None:
            ticks = self.sort(self.times.ticks)
            is_first[1:-1] = ticks[1:] != ticks[:-1]
            is_first[self.group_offsets] = True
        if is_first.all():
            return np.arange(len(is_first), dtype=np.int32)
        return np.flatnonzero(is_first).astype(np.int32)

    @cached_property
    def time_indices(self) -> IndexArray | None:
        """Each sorted row's index among the distinct (group, time) pairs, if any pair repeats."""
        if self.times is None or len(offsets := self.time_offsets) > len(self):
            return None
        return np.arange(len(offsets) - 1, dtype=np.int32).repeat(np.diff(offsets))

    @property
    def time_starts(self) -> IndexArray:
        """Each sorted row's first row with the same group and time."""
        return (
            self.time_offsets[:-1]
            if self.time_indices is None
            else self.time_offsets[self.time_indices]
        )

    @property
    def time_ends(self) -> IndexArray:
        """Each sorted row's end of the rows with the same group and time."""
        return (
            self.time_offsets[1:]
            if self.time_indices is None
            else self.time_offsets[self.time_indices + 1]
        )

    def select_distinct_times(self) -> RowOrder:
        """Return a sorted row for each distinct (group, time) pair."""
        assert self.times is not None
        rows = self.get_input_rows(self.time_offsets[:-1])
        times = self.times.take(rows)
        groups = self.groups and Groups(self.groups.codes[rows], self.groups.keys)
        return RowOrder(
            times.index, times, groups, None, self.time_offsets.searchsorted(self.group_offsets)
        )

    def number_rows(self) -> OffsetArray:
        """Return each input row's position within its group."""
        return invert_permutation(np.arange(len(self)) - self.group_starts, self.order)

    def find_first_not_ascending(self, ticks: Ticks, strictly: bool = True) -> int | None:
        """Return the first row whose tick does not ascend from the previous one in its group."""
        ticks = self.sort(ticks)[: self.group_offsets[-1]]
        compare = np.less_equal if strictly else np.less
        not_ascending = np.append(False, compare(ticks[1:], ticks[:-1]))
        not_ascending[self.group_offsets[:-1] % len(not_ascending)] = False
        if not not_ascending.any():
            return None
        return int(self.get_input_rows(np.array(not_ascending.argmax())))


def invert_permutation[T: np.generic](values: NDArray[T], order: IndexArray | None) -> NDArray[T]:
    """Return sorted `values` in the order of the input."""
    if order is None:
        return values
    restored = np.empty_like(values)
    restored[order] = values
    return restored
