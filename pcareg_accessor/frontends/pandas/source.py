"""A DataFrame or a Series as a `DataSource`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from ...windows.row_order import Groups
from ...windows.spec import Window
from ..new_data import Recipe
from ..source import DataSource, Description
from ..table import Table
from ..variables import DataOptions
from .grouping import Grouping, GroupKeys, GroupOptions, Levels
from .labels import FrameLabels
from .pair_labels import PairLabels
from .table import FrameTable, SeriesTable, check_separator


@dataclass
class FrameSource(DataSource):
    data: pd.DataFrame | pd.Series
    grouping: Grouping | None = None
    window: Window | None = None

    duplicate_advice = (
        "If these rows are different tickers, call .groupby(ticker) first for a model of each, or "
        "pass pool=True for one model of all."
    )

    def describe(self) -> str:
        steps = [f"groupby({[*self.key_names, *self.binned_names]})"] if self.grouping else []
        return ".".join([*steps, self.window.description] if self.window else steps)

    @property
    def _key_frame(self) -> pd.DataFrame:
        """Where the group keys are: a Series has only its index."""
        data = self.data
        return data if isinstance(data, pd.DataFrame) else pd.DataFrame(index=data.index)

    def add_grouping(self, by: GroupKeys, level: Levels, options: GroupOptions) -> Self:
        return replace(self, grouping=Grouping.from_arguments(self._key_frame, by, level, options))

    def add_window(self, window: Window) -> FrameSource:
        return FrameSource(self.data, self.grouping, window)

    @property
    def target_label(self) -> Hashable:
        if isinstance(self.data, pd.Series):
            return "y" if self.data.name is None else self.data.name
        return None

    @property
    def key_names(self) -> Sequence[Hashable]:
        return self.grouping.names if self.grouping else ()

    @property
    def binned_names(self) -> Sequence[Hashable]:
        return self.grouping.binned_names if self.grouping else ()

    def find_groups(self) -> Groups | None:
        return self.grouping and self.grouping.find_groups(self._key_frame)

    def open_table(self, options: DataOptions) -> Table:
        if options:
            self.check_options(options, "on")
        if isinstance(self.data, pd.Series):
            return SeriesTable(self.data, self.target_label)
        check_separator(self.data, "The data")
        return FrameTable(self.data)

    def create_labels(self, description: Description) -> FrameLabels:
        variables, schedule = description.variables, description.schedule
        recipe = Recipe.from_variables(variables)
        is_by_panel = bool(description.dimensions.panel_dims)
        grouping = self.grouping and self.grouping.detach(self._key_frame)
        arguments = variables.targets or [None], variables.is_single_target, is_by_panel
        if variables.pairs is None:
            return FrameLabels(schedule, *arguments, recipe, grouping)
        return PairLabels(schedule, *arguments, recipe, grouping, pairs=variables.pairs)
