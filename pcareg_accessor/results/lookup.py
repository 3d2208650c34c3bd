"""Convert the labels of a series, a group or a row to indices."""

from collections.abc import Hashable, Iterable
from typing import cast

import numpy as np
import pandas as pd

from ..estimation.problem import Problem
from ..validation import build_key_error, format_labels
from ..windows.row_order import RowOrder
from ..windows.schedule import Schedule
from ..windows.times import TimeLabel, format_time

type LabelOrList = Hashable | Iterable[Hashable]


def get_label_index(index: pd.Index, label: object, argument: str, description: str) -> int:
    flat, labels = index.to_flat_index(), pd.Index([label], tupleize_cols=False)
    if isinstance(flat, pd.DatetimeIndex) and isinstance(label, str):
        labels = pd.to_datetime(labels, format="ISO8601", errors="coerce")
    matches = flat.get_indexer_for(labels)
    if matches[0] < 0:
        raise build_key_error(argument, label, description, index)
    return int(matches[0])


def is_label_list(labels: object) -> bool:
    return pd.api.types.is_list_like(labels) and not isinstance(labels, tuple)


def get_label_indices(
    index: pd.Index, labels: object, argument: str, description: str
) -> list[int]:
    """Return the positions of one label or of a list of distinct labels."""
    listed = list(cast(Iterable[object], labels)) if is_label_list(labels) else [labels]
    if not listed:
        raise ValueError(f"{argument} is an empty list. Name at least one label.")
    return list(
        dict.fromkeys(get_label_index(index, label, argument, description) for label in listed)
    )


def get_group_indices(row_order: RowOrder, keys: object) -> list[int]:
    if row_order.groups is None:
        raise ValueError(f"group={keys!r} was given, but the fit is not grouped.")
    return get_label_indices(row_order.groups.keys, keys, "group", "a group")


def get_group_index(row_order: RowOrder, key: Hashable) -> int:
    if key is None and row_order.groups is not None:
        raise ValueError(
            f"The fit is grouped. Select one with group=: {format_labels(row_order.groups.keys)}."
        )
    return 0 if key is None else get_group_indices(row_order, key)[0]


def get_sorted_row(schedule: Schedule, time: TimeLabel, key: Hashable) -> int:
    """Return the last sorted row at a time, in a group."""
    row_order = schedule.row_order
    group = get_group_index(row_order, key)
    sorted_rows = np.arange(
        row_order.group_offsets[group], row_order.group_offsets[group + 1], dtype=np.int32
    )
    rows, hint = row_order.get_input_rows(sorted_rows), ""
    if row_order.times is None:
        if (matches := row_order.index[rows].isin([time])).any():
            return int(sorted_rows[matches][-1])
    else:
        (first,), (last,) = row_order.times.convert_to_ticks([time], "time")
        if (row := schedule.find_window_row(sorted_rows, first, last)) is not None:
            return row
        if len(earlier := rows[row_order.times.ticks[rows] < first]):
            hint = f" The last before it is {format_time(row_order.labels[earlier[-1]])}."
    raise KeyError(f"No row has the time {format_time(time)}.{hint}")


def require_single_fit(problem: Problem, operation: str) -> None:
    problem.require_in_memory(operation)
    schedule = problem.schedule
    if not schedule.is_full_sample or schedule.row_order.groups or len(problem.labels.series) > 1:
        raise ValueError(
            f"{operation} needs a single fit: a whole sample with one target and no groups. From "
            "a fit with windows, select one with window(time, target=..., group=...)."
        )
