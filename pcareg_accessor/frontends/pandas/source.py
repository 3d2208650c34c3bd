"""A DataFrame as a `DataSource`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from ...engine.pairs import build_pair_data
from ...engine.spec import Data
from ...estimation.problem import Problem
from ...limits import check_shape
from ...windows.schedule import create_schedule
from ...windows.spec import Window
from ..alignment import match_rows, take_rows
from ..date_columns import check_date_columns, find_undeclared_times
from ..source import DataSource
from ..variables import (
    SLOPE_LABEL,
    DataOptions,
    Request,
    Variables,
    build_overlap_error,
    encode_clusters,
    resolve_variables,
)
from .columns import read_columns
from .grouping import Grouping, GroupKeys, GroupOptions, Levels
from .inputs import (
    build_row_order,
    check_separator,
    has_row_numbers,
    list_date_candidates,
    read_labels,
)
from .labels import FrameLabels
from .pairs import PairLabels


@dataclass(frozen=True)
class FrameSource(DataSource):
    frame: pd.DataFrame
    grouping: Grouping | None = None
    window: Window | None = None
    is_partition: bool = False

    def describe(self) -> str:
        steps = (
            [f"groupby({[*self.grouping.names, *self.grouping.binned_names]})"]
            if self.grouping
            else []
        )
        return ".".join([*steps, self.window.description] if self.window else steps)

    def add_grouping(self, by: GroupKeys, level: Levels, options: GroupOptions) -> Self:
        return replace(self, grouping=Grouping.from_arguments(self.frame, by, level, options))

    def add_window(self, window: Window) -> Self:
        return replace(self, window=window)

    def assign_values(self, label: Hashable, values: pd.Series | xr.DataArray) -> Self:
        if not isinstance(values, pd.Series):
            raise TypeError("weights must be a Series. Convert them with to_series().")
        frame = self.frame.copy(deep=False)
        frame[label] = values
        return replace(self, frame=frame)

    def get_time_label(self, options: DataOptions) -> Hashable:
        return self.window.on if self.window else options.get("on")

    def resolve_variables(self, request: Request) -> Variables:
        request.check_options(*([] if self.window else ["on"]))
        if not pd.api.types.is_hashable(weights := request.options.get("weights")):
            raise TypeError("weights must name a column. Add them to the data with assign.")
        check_separator(self.frame, "The data")
        if isinstance(request.x, pd.DataFrame):
            check_separator(request.x, "x")
        keys = [*self.grouping.names, *self.grouping.binned_names] if self.grouping else []
        reserved = {self.get_time_label(request.options), weights, *keys}
        variables = resolve_variables(request, self.frame.columns.tolist, reserved)
        if not isinstance(variables.external_regressors, pd.DataFrame | None):
            raise TypeError(
                "x must be labels, a Series or a DataFrame. Convert it with to_pandas()."
            )
        return variables

    def build_problem(self, variables: Variables) -> Problem:
        frame, targets, regressors = self.frame, variables.targets, variables.regressors
        external, weights_label = variables.external_regressors, variables.options.get("weights")
        assert isinstance(external, pd.DataFrame | None)
        check_shape(len(regressors), len(frame))
        pairs = variables.pairs
        y = (
            read_columns(frame, targets, "y" if pairs is None else "pairs")
            if targets
            else np.zeros((1, len(frame)))
        )
        x = (
            read_columns(frame if external is None else external, regressors, "x")
            if regressors
            else y
        )
        weights = None if weights_label is None else read_columns(frame, [weights_label], "weights")
        on = self.get_time_label(variables.options)
        row_order = build_row_order(frame, self.grouping, on, self.window is not None)
        undeclared_times = None
        if row_order.times is None:
            # Numbers that the call names are never dates.
            named = {*targets, *regressors, weights_label}.difference(variables.implied)
            if self.window is not None or variables.implied:
                candidates = list_date_candidates(
                    frame, named.union(self.grouping.names if self.grouping else [])
                )
                check_date_columns(
                    row_order, candidates, set(variables.implied), self.window is not None
                )
            if self.window is None and variables.resamples:
                undeclared_times = find_undeclared_times(list_date_candidates(frame, named))
        if external is not None:
            for label in set() if self.is_partition else set(regressors).intersection(targets):
                if external[label].equals(frame[label]):
                    raise build_overlap_error(label)
            is_numbered = (
                row_order.times is None and not self.is_partition and has_row_numbers(frame)
            )
            indices = match_rows(
                row_order,
                external.index,
                has_row_numbers=is_numbered,
                is_partition=self.is_partition,
            )
            x = take_rows(x, indices)
        schedule = create_schedule(row_order, self.window)
        if undeclared_times is not None:
            schedule = replace(schedule, undeclared_times=undeclared_times)
        if pairs is None:
            is_single = variables.is_single_target
            labels = FrameLabels(schedule, targets or [None], is_single, regressors, self.grouping)
            data = Data(x[np.newaxis], y[np.newaxis], weights)
        else:
            regressors = [SLOPE_LABEL]
            labels = PairLabels(schedule, targets, False, regressors, self.grouping, pairs)
            data = build_pair_data(y[:, np.newaxis], weights, pairs)
        clusters = encode_clusters(
            [read_labels(frame, label, 'cov_kwds["groups"]') for label in variables.cluster_labels]
        )
        problem = Problem(data, regressors, schedule, labels, self.is_partition, clusters)
        problem.check_values(weights_label, variables.drops_columns)
        return problem
