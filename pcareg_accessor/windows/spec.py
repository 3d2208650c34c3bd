"""The arguments of ``rolling``, ``expanding`` and ``ewm``, validated when they are given."""

import functools
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypedDict, Unpack, cast

import pandas as pd

from ..validation import check_flags, check_integer, is_number
from .indexers import (
    Closed,
    Duration,
    ExpandingIndexer,
    WindowIndexer,
    create_indexer,
    parse_duration,
)
from .times import TimeLabel, Times

type At = pd.offsets.BaseOffset | TimeLabel | Iterable[TimeLabel]
type WindowLength = int | Duration | pd.offsets.BaseOffset

_CACHED_TYPES = frozenset({int, bool, str, type(None)})


class TimeOptions(TypedDict, total=False):
    on: Hashable
    step: int | None
    at: At | None
    horizon: int
    allow_duplicates: bool


class WindowOptions(TimeOptions, total=False, closed=True):
    """The keyword arguments that every window type takes."""

    pool: bool


@dataclass(frozen=True)
class Window:
    """Which rows each fit uses, and how they are weighted."""

    description: str
    indexer: WindowIndexer
    min_periods: int | None = None
    halflife: float | pd.Timedelta | None = None
    on: Hashable = None
    step: int | None = None
    at: At | None = field(default=None, hash=False)
    horizon: int = 0
    allow_duplicates: bool = False
    pool: bool = False  # all the rows of a time share one window, and lengths count times
    expires: bool = False  # a fit is stale once its newest valid row is a half-life old
    calendar_selection: Times | None = None  # what `step` or `at` selects, for a partition

    def __post_init__(self) -> None:
        if pd.api.types.is_list_like(self.at):  # the caller may change it later
            object.__setattr__(self, "at", tuple(cast(Iterable[TimeLabel], self.at)))
        if self.min_periods is not None:
            check_integer("min_periods", self.min_periods, 0)
            if not self.pool:
                self.indexer.check_min_periods(self.min_periods)
        if self.step is not None:
            check_integer("step", self.step, 1)
            if self.at is not None:
                raise ValueError("step and at both select the times to solve. Give only one.")
        check_integer("horizon", self.horizon, 0)
        check_flags(allow_duplicates=self.allow_duplicates, pool=self.pool)

    @property
    def selects_times(self) -> bool:
        return self.step is not None or self.at is not None


def create_rolling_window(
    length: WindowLength,
    min_periods: int | None,
    closed: Closed | None,
    halflife: float | Duration | None,
    options: WindowOptions,
) -> Window:
    arguments = length, min_periods, closed, halflife
    is_cached = _CACHED_TYPES.issuperset(map(type, (*arguments, *options.values())))
    return (_build_cached_window if is_cached else _build_rolling_window)(*arguments, **options)  # type: ignore[arg-type]


def _build_rolling_window(
    length: WindowLength,
    min_periods: int | None,
    closed: Closed | None,
    halflife: float | Duration | None,
    /,
    **options: Unpack[WindowOptions],
) -> Window:
    indexer = create_indexer(length, closed or "right")
    arguments = {"min_periods": min_periods, "closed": closed, "halflife": halflife}
    description = _describe_window("rolling", arguments, options, repr(length))
    decay = None if halflife is None else _parse_halflife(halflife)
    return Window(description, indexer, min_periods, decay, **options)


# Validating a window would take a tenth of a small call.
_build_cached_window = functools.lru_cache(32, typed=True)(_build_rolling_window)


def create_expanding_window(min_periods: int | None, options: WindowOptions) -> Window:
    description = _describe_window("expanding", {"min_periods": min_periods}, options)
    return Window(description, ExpandingIndexer(), min_periods, **options)


def create_ewm_window(
    decay_arguments: Mapping[str, object], min_periods: int | None, options: WindowOptions
) -> Window:
    given = {name: value for name, value in decay_arguments.items() if value is not None}
    if len(given) != 1:
        raise ValueError(
            f"ewm takes one of halflife, span, com and alpha, and got {given or 'none'}."
        )
    ((name, value),) = given.items()
    halflife = _parse_halflife(value) if name == "halflife" else _convert_to_halflife(name, value)
    description = _describe_window("ewm", {**given, "min_periods": min_periods}, options)
    return Window(description, ExpandingIndexer(), min_periods, halflife, expires=True, **options)


def _convert_to_halflife(name: str, value: object) -> float:
    lower, upper = {"span": (1, math.inf), "com": (0, math.inf), "alpha": (0, 1)}[name]
    if not is_number(value):
        raise TypeError(f"{name} must be a number, not {value!r}. Pass a duration as halflife.")
    if not lower < value < upper:
        raise ValueError(f"{name} must be above {lower} and below {upper}, not {value!r}.")
    alpha = {"span": 2 / (value + 1), "com": 1 / (1 + value), "alpha": value}[name]
    return -math.log(2) / math.log1p(-alpha)


def _parse_halflife(value: object) -> float | pd.Timedelta:
    if not is_number(value):
        return parse_duration("halflife", value, 'rows (63) or a duration ("90D")')
    if not 0 < value < math.inf:
        raise ValueError(f"halflife must be above 0 and finite, not {value!r}.")
    return float(value)


def _describe_window(
    method: str, arguments: Mapping[str, object], options: WindowOptions, *positional: str
) -> str:
    if unknown := options.keys() - WindowOptions.__optional_keys__:
        name = min(unknown)
        reason = " No result may depend on a later row." if name == "center" else ""
        raise TypeError(f"{method}() takes no argument {name!r}.{reason}")
    shown = [
        f"{name}={'[...]' if pd.api.types.is_list_like(value) else repr(value)}"
        for name, value in {**arguments, **options}.items()
        if value is not None
    ]
    return f"{method}({', '.join([*positional, *shown])})"
