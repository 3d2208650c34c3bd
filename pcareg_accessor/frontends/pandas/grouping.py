"""Resolve the arguments of ``groupby`` to a group code for each row."""

import copy
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, Self, TypedDict, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.typing import DataFrameGroupBy, TimeGrouper

from ...validation import build_key_error
from ...windows.row_order import Groups

type GroupKey = Hashable | pd.Series | pd.Index | NDArray[np.generic] | pd.Grouper
type GroupKeys = GroupKey | Sequence[GroupKey]
type _FrameGroupBy = DataFrameGroupBy[Hashable, Literal[True]]  # type: ignore[type-var]
type Levels = Hashable | Sequence[Hashable]


class GroupOptions(TypedDict, closed=True):
    sort: bool
    dropna: bool
    observed: bool


class Grouping(NamedTuple):
    keys: list[GroupKey]
    options: GroupOptions
    names: list[Hashable]  # the columns and index levels that are keys, so constant in each group
    binned_names: list[Hashable]  # those that a Grouper divides into periods
    spans: tuple[pd.Index, ...] = ()  # in a fit, the first and last time that each Grouper divided

    @classmethod
    def from_arguments(
        cls, frame: pd.DataFrame, by: GroupKeys, level: Levels, options: GroupOptions
    ) -> Self:
        _apply_groupby(frame, by, options, level)  # raises now if a key is wrong
        if by is None:
            keys: list[GroupKey] = [
                pd.Grouper(level=each)
                for each in (level if isinstance(level, list | tuple) else [level])
            ]
        else:
            keys = _list_keys(frame, by)
        names, binned_names = list[Hashable](), list[Hashable]()
        for key in keys:
            if isinstance(key, pd.Grouper):
                name = _get_grouper_values(frame, key).name
                (binned_names if isinstance(key, TimeGrouper) else names).append(name)
            elif pd.api.types.is_hashable(key) and not callable(key):
                names.append(key)
        copies = [copy.copy(k) if isinstance(k, pd.Grouper | dict) else k for k in keys]
        return cls(copies, options, names, binned_names)

    def find_groups(self, frame: pd.DataFrame) -> Groups:
        # pandas sorts the rows for a time Grouper, and then numbers them in that order.
        keys, spans = list(self.keys), iter(self.spans)
        for i, key in enumerate(self.keys):
            if isinstance(key, TimeGrouper):
                values, span = _get_grouper_values(frame, key), next(spans, None)
                if span is None and len(keys) == 1:
                    return _find_periods(values, key)
                keys[i] = (
                    _label_periods(values, key)
                    if span is None
                    else _extend_periods(values, key, span)
                )
        return _read_groups(_apply_groupby(frame, keys, self.options))

    def detach(self, frame: pd.DataFrame) -> Grouping:
        """Return what a fit of `frame` keeps, to group new rows. It has no keys if it cannot."""
        if any(pd.api.types.is_list_like(k) and not isinstance(k, tuple | dict) for k in self.keys):
            return self._replace(keys=[])
        times = (_get_grouper_values(frame, k) for k in self.keys if isinstance(k, TimeGrouper))
        spans = [pd.Index([each.min(), each.max()]).astype(each.dtype) for each in times]
        return self._replace(spans=tuple(spans))

    def find_new_groups(self, frame: pd.DataFrame) -> Groups:
        if not self.keys:
            raise ValueError(
                "The fit was grouped by values that belong to its own rows, so new rows have no "
                "group. Assign the keys as columns of both, and group by their names."
            )
        return self.find_groups(frame)


def _list_keys(frame: pd.DataFrame, by: GroupKeys) -> list[GroupKey]:
    """Return the keys, with a label in place of values that equal the column or level so named."""
    if not isinstance(by, list):
        by = [by]
    elif (
        len(by) == len(frame)
        and all(map(np.isscalar, by))
        and not set(by) <= {*frame.columns, *frame.index.names}
    ):
        by = [pd.Index(by)]  # as in pandas, these are one value for each row
    keys = list(by)
    for i, key in enumerate(by):
        if isinstance(key, pd.Series) and key.name in frame.columns and key.equals(frame[key.name]):
            keys[i] = key.name
        elif isinstance(key, pd.Index) and key.name is not None and key.name in frame.index.names:
            level = frame.index.names.index(key.name)
            keys[i] = (
                pd.Grouper(level=level) if key.equals(frame.index.get_level_values(level)) else key
            )
    return keys


def _apply_groupby(
    frame: pd.DataFrame, by: GroupKeys, options: GroupOptions, level: Levels = None
) -> _FrameGroupBy:
    try:
        return frame.groupby(by, level=level, **options)  # type: ignore[arg-type, return-value]
    except KeyError as error:
        choices = [*frame.columns, *filter(None, frame.index.names)]
        raise build_key_error(
            "groupby", error.args[0], "a column or index level", choices
        ) from None


def _read_groups(grouped: _FrameGroupBy) -> Groups:
    sizes, numbers = grouped.size(), grouped.ngroup()
    codes = (numbers.fillna(-1) if numbers.dtype.kind == "f" else numbers).to_numpy(np.int64)
    if not sizes.all():  # ngroup skips unobserved categories, but not empty periods
        observed = np.flatnonzero(sizes)
        if codes.max(initial=-1) < len(observed):
            codes = np.append(observed, -1)[codes]
    return Groups(codes, sizes.index)  # type: ignore[arg-type]


def _get_grouper_values(frame: pd.DataFrame, grouper: pd.Grouper) -> pd.Index:
    key, level = grouper.key, grouper.level
    if key is not None and key in frame.columns:
        return pd.Index(frame[key])
    return frame.index.get_level_values(key if key is not None else level or 0)  # type: ignore[arg-type]


def _find_periods(values: pd.Index, grouper: TimeGrouper) -> Groups:
    codes, distinct = pd.factorize(values, sort=True)
    by_index = copy.copy(grouper)
    by_index.key = by_index.level = None
    periods = _read_groups(pd.DataFrame(index=distinct.rename(values.name)).groupby(by_index))  # type: ignore[arg-type]
    return Groups(np.append(periods.codes, -1)[codes], periods.keys)


def _label_periods(values: pd.Index, grouper: TimeGrouper) -> pd.Index:
    periods = _find_periods(values, grouper)
    return periods.keys.take(periods.codes, fill_value=pd.NaT)  # type: ignore[arg-type]


def _extend_periods(values: pd.Index, grouper: TimeGrouper, span: pd.Index) -> pd.Index:
    """Return the label of the bin that held each new time in a fit over `span`, or NaT.

    pandas counts bins such as "10D" from the first or the last time. Times outside the span could
    move the bins, so they are binned apart, and kept only if the span's own bins stay the same.
    """
    if isinstance(span, pd.DatetimeIndex) and span.tz and isinstance(values, pd.DatetimeIndex):
        values = values.tz_convert(span.tz)
    expected, is_early = _label_periods(span, grouper), values < span[0]
    if isinstance(span, pd.DatetimeIndex) and grouper.origin == "start_day":
        is_early = values < span[0].normalize()
    labels, is_late = pd.Series(pd.NaT, range(len(values)), expected.dtype), values > span[1]
    for flags in is_early, is_late, ~is_early & ~is_late:
        found = _label_periods(span.append(values[flags]), grouper)
        if found[:2].equals(expected):
            labels[flags] = found[2:]
    return cast(pd.Index, pd.Index(labels, name=values.name))
