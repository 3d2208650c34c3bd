"""Decide which labels of a table are its time. An ambiguous choice is an error that names on=."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..validation import format_labels, join_words
from ..windows.detection import (
    MISSING_TICK,
    Evidence,
    NotTimesError,
    find_evidence,
    parse_dates,
    read_times,
)
from ..windows.row_order import RowOrder
from ..windows.times import CONVERSION_ADVICE, TIME_INDEXES, Ticks, Times
from .table import Table

# Fewer descending values than this could be a volume or a market value by chance.
_MINIMUM_DESCENDING_EPOCHS = 8


class DateColumn(NamedTuple):
    """A column or an index level that could be the time."""

    values: pd.Index
    evidence: Evidence
    candidate_parses: list[Ticks]

    @property
    def complete_parses(self) -> list[Ticks]:
        return [ticks for ticks in self.candidate_parses if ticks.min() > MISSING_TICK]


def find_times(
    table: Table, on: Hashable, keys: Collection[Hashable], windowed: bool
) -> Times | None:
    """Return the times in `on`, the index or one of its levels. `keys` name the group keys."""
    if on is not None:
        return read_times(table.read_labels(on, "on"), repr(on))
    labels, location = table.index, "The index"
    if isinstance(labels, TIME_INDEXES):
        return read_times(labels, location)
    if isinstance(labels, pd.MultiIndex):
        if (found := _find_time_level(labels, keys, windowed)) is None:
            return None
        labels, evidence = labels.get_level_values(found[0]), found[1]
        location = f"The level {labels.name!r}"
    elif labels.name in keys:
        return None
    else:
        evidence = find_evidence(labels)
        if not evidence and np.asarray(labels[:1]).dtype.kind in "iuf":
            return None
    try:
        times = read_times(labels, location)
    except NotTimesError:
        if windowed:
            raise
        return None  # a whole sample may be labelled by anything
    if evidence > Evidence.RANGE:
        return times
    # Years, epochs and text of a few digits may be identifiers, so a column of dates beats them.
    if not windowed and times.index.dtype.kind in "iuf":
        return None
    columns = list_date_columns(table, {*keys, labels.name})
    has_dates = any(c.evidence > Evidence.RANGE and c.complete_parses for c in columns)
    return None if has_dates else times


def _find_time_level(
    index: pd.MultiIndex, keys: Collection[Hashable], windowed: bool
) -> tuple[int, Evidence] | None:
    is_typed = any(isinstance(level, TIME_INDEXES) for level in index.levels)
    levels = index.levels if is_typed else index.remove_unused_levels().levels
    ranks = list(map(find_evidence, levels))
    for evidence in Evidence.TYPE, Evidence.SPELLING, Evidence.RANGE:
        found = [i for i, rank in enumerate(ranks) if rank is evidence]
        if len(found) != 1 or levels[found[0]].dtype.kind in "iuf":
            found = [i for i in found if index.names[i] not in keys]
        if len(found) > 1 and windowed:
            names = format_labels(index.names[i] for i in found)
            raise ValueError(
                f"The index has several levels of times: {names}. Choose one with on=."
            )
        if found and evidence is Evidence.RANGE and _is_subdivided(index, found[0], keys):
            return None
        if found:
            return (found[0], evidence) if len(found) == 1 else None
    return None


def _is_subdivided(index: pd.MultiIndex, level: int, keys: Collection[Hashable]) -> bool:
    """Return whether a level of years is followed by one like the month, in sorted rows."""
    if level + 1 == index.nlevels or index.names[level + 1] in keys:
        return False
    parts = index.levels[level + 1]
    return parts.dtype.kind in "iu" and parts.max() <= 366 and index.is_monotonic_increasing


def list_date_columns(table: Table, excluded: Collection[Hashable]) -> list[DateColumn]:
    """Return the columns and index levels that could be the time, where none is declared."""
    index, columns = table.index, list(table.iterate_label_columns(excluded))
    for level, name in enumerate(index.names):
        if name not in excluded and (name is not None or index.dtype.kind not in "iuf"):
            columns.append(index.get_level_values(level))
    return [column for values in columns if (column := DateColumn(values, *parse_dates(values)))[1]]


def has_row_numbers(table: Table) -> bool:
    """Return whether the index is known to count rows, and not to identify them."""
    if isinstance(table.index, pd.RangeIndex) and table.index.name in (None, table.dim):
        return True
    is_integer = table.index.dtype.kind in "iu"
    return is_integer and any(c.evidence > Evidence.RANGE for c in list_date_columns(table, ()))


def check_date_columns(
    columns: Sequence[DateColumn],
    row_order: RowOrder,
    implied: Collection[Hashable],
    windowed: bool,
) -> None:
    """Dates must not be an `implied` target or regressor, and under a window they must ascend."""
    dates = [column for column in columns if column.evidence > Evidence.RANGE]
    if windowed and not dates:
        dates = [column for column in columns if _descends_throughout(column, row_order)]
    if misused := [column.values for column in dates if column.values.name in implied]:
        name = misused[0].name
        raise ValueError(
            f"{name!r} holds dates, such as {misused[0][0]}, and would be used as numbers. Pass "
            f"on={name!r} to order the rows by it. If it is not a date, name it in x or y."
        )
    if not windowed or not (dates := [c for c in dates if not _is_constant(c, row_order)]):
        return

    def ascends(column: DateColumn, strictly: bool) -> bool:
        parses = column.candidate_parses
        return any(row_order.find_first_not_ascending(t, strictly) is None for t in parses)

    # A coarser column, such as the month, may repeat if another column tells the rows apart.
    candidates = _select_strongest(dates)
    if all(ascends(column, False) for column in candidates):
        if any(ascends(column, True) for column in dates):
            return
        candidates = dates
    raise ValueError(
        f"With no time index, rows count in the order given, but the dates in "
        f"{_format_names(candidates)} do not {'all ' * (len(candidates) > 1)}ascend. "
        f"{_advise_on(candidates)} Use groupby if the dates repeat for each ticker."
    )


def _is_constant(column: DateColumn, row_order: RowOrder) -> bool:
    """Return whether each group has one date, such as that of a download or of an expiry."""
    ticks = column.candidate_parses[0].astype(float)
    return all(row_order.find_first_not_ascending(t, False) is None for t in (ticks, -ticks))


def _descends_throughout(column: DateColumn, row_order: RowOrder) -> bool:
    """Years may repeat as they descend. Epochs must descend strictly, and for long enough."""
    if not column.complete_parses:
        return False
    (ticks,), are_years = column.complete_parses, column.values[0] < 2200
    if row_order.find_first_not_ascending(-ticks.astype(float), not are_years) is not None:
        return False
    if are_years:
        return row_order.find_first_not_ascending(ticks, False) is not None
    step_count = len(row_order) - row_order.group_count
    return column.values.dtype.kind in "iu" and step_count >= _MINIMUM_DESCENDING_EPOCHS


def choose_undeclared_times(
    columns: Sequence[DateColumn], keys: Collection[Hashable]
) -> tuple[Times | None, str | None]:
    """Return the order in which a whole sample's rows are cut into blocks, or why it is unknown."""
    dates = [column for column in columns if column.evidence > Evidence.RANGE]
    complete = [column for column in dates if column.complete_parses]
    candidates = _select_strongest(
        [c for c in complete if np.ptp(c.complete_parses[0])] or complete
    )
    others = [column for column in candidates if column.values.name not in keys]
    if len(others) == 1 and all(_are_nested(column, others[0]) for column in candidates):
        candidates = others  # grouping by month leaves the date as the time
    if len(candidates) == 1:
        parses = candidates[0].complete_parses
        if all((np.diff(ticks[np.argsort(parses[0])]) >= 0).all() for ticks in parses[1:]):
            return Times(pd.Index(parses[0])), None
        cause = f"the order of the dates in {_format_names(candidates)} depends on their format"
    elif candidates:
        cause = f"{_format_names(candidates)} could each be the time"
    # A column that is mostly empty, such as the date of a delisting, is not the time.
    elif candidates := [c for c in dates if (c.candidate_parses[0] > MISSING_TICK).mean() > 0.5]:
        cause = f"some rows have no date in {_format_names(candidates)}, and must be dropped"
    else:
        return None, None
    return None, f'Standard errors and "cv" need the time, but {cause}. {_advise_on(candidates)}'


def _are_nested(first: DateColumn, second: DateColumn) -> bool:
    """Return whether one order of the rows makes both columns ascend."""
    a, b = first.complete_parses[0], second.complete_parses[0]
    return first is second or bool((np.diff(a[np.lexsort((a, b))]) >= 0).all())


def _select_strongest(columns: Sequence[DateColumn]) -> list[DateColumn]:
    strongest = max((column.evidence for column in columns), default=Evidence.NONE)
    return [column for column in columns if column.evidence is strongest]


def _format_names(columns: Sequence[DateColumn]) -> str:
    names = (column.values.name for column in columns)
    return join_words(("the index" if name is None else repr(name) for name in names), "and")


def _advise_on(columns: Sequence[DateColumn]) -> str:
    choices = join_words((f"on={column.values.name!r}" for column in columns), "or")
    advice = f"Pass {choices} to order the rows."
    if any(isinstance(column.values[0], str) for column in columns):
        advice += f" Text that is not ISO 8601 first needs {CONVERSION_ADVICE}."
    return advice
