"""``dask.dataframe.DataFrame.pcareg``: the pandas accessor, over a lazy source."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import dask.dataframe as dd

from ...estimators import Estimator
from ...results.comparison import ComparisonOptions
from ...validation import build_key_error
from ..pandas.accessor import FrameAccessor
from ..pandas.grouping import GroupKeys, GroupOptions, Levels
from ..pandas.source import FrameSource
from ..source import FitOptions, compute_coefficients
from ..variables import Request, Variables
from .partitioning import PartitionTask, Strategies
from .results import LazyComparison, LazyFit


@dataclass(frozen=True)
class DaskSource(FrameSource):
    """Its `frame` has no rows, so calls are validated without computing anything."""

    collection: dd.DataFrame = field(kw_only=True)

    def add_grouping(self, by: GroupKeys, level: Levels, options: GroupOptions) -> Self:
        source = super().add_grouping(self.frame.index.name if by is None else by, None, options)
        assert source.grouping is not None
        if not all(isinstance(key, str | int | tuple) for key in source.grouping.keys):
            raise TypeError(
                f"On Dask, groupby takes names, not {by!r}. Assign the keys as columns."
            )
        if not options["observed"]:
            raise ValueError("On Dask, groupby needs observed=True. Reindex the computed result.")
        return source

    def resolve_variables(self, request: Request) -> Variables:
        if not isinstance(x := request.x, dd.DataFrame | dd.Series):
            return super().resolve_variables(request)
        variables = super().resolve_variables(request._replace(x=dd.utils.make_meta(x)))
        external = x.to_frame(variables.regressors[0]) if isinstance(x, dd.Series) else x
        return variables._replace(external_regressors=external)  # type: ignore[arg-type]

    def _create_strategies(self, variables: Variables) -> Strategies:
        meta, task = self.frame, PartitionTask(self.grouping, self.window, variables)
        internal = variables.regressors if variables.external_regressors is None else []
        for argument, labels in ("y", variables.targets), ("x", internal):
            for label in set(labels).difference(meta.columns):
                raise build_key_error(argument, label, "a column", meta.columns)
        # Only the columns in use are read. With no time, any other could hold unsorted dates.
        used = {
            task.on,
            variables.options.get("weights"),
            *variables.targets,
            *internal,
            *variables.cluster_labels,
        }
        used.update(self.grouping.names if self.grouping else [])
        has_times = task.find_times(meta) is not None
        kept: list[Hashable] = [label for label in meta.columns if label in used or not has_times]
        return Strategies(self.collection, kept, task)

    def compute_coefficients(self, variables: Variables, estimator: Estimator) -> object:
        strategies = self._create_strategies(variables)
        operation = partial(compute_coefficients, estimator=estimator)
        return strategies.cheapest.apply(operation, strategies.window_index_kind)

    def create_fit(self, variables: Variables, options: FitOptions) -> LazyFit:
        return LazyFit(self._create_strategies(variables), options)

    def create_comparison(self, variables: Variables, options: ComparisonOptions) -> LazyComparison:
        return LazyComparison(self._create_strategies(variables), options)


class DaskAccessor(FrameAccessor):
    def __init__(self, collection: dd.DataFrame) -> None:
        self._source = DaskSource(dd.utils.make_meta(collection), collection=collection)
