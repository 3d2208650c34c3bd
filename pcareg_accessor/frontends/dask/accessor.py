"""``dask.dataframe.DataFrame.pcareg``: the pandas accessor, over a lazy source."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
from dask.dataframe.utils import UNKNOWN_CATEGORIES

from ...windows.spec import Window
from ..pandas.accessor import FrameAccessor
from ..pandas.grouping import GroupKeys, GroupOptions, Levels
from ..pandas.source import FrameSource
from ..variables import Arguments, Methods
from .expressions import Frame, have_same_rows, is_column
from .lazy_call import LazyCall
from .results import LazyEvaluator
from .tasks import PartitionedCall


@dataclass
class DaskSource(FrameSource):
    """Its `data` have no rows, so calls are validated without computing anything."""

    collection: dd.DataFrame = field(kw_only=True)

    def add_grouping(self, by: GroupKeys, level: Levels, options: GroupOptions) -> Self:
        source = super().add_grouping(self.data.index.name if by is None else by, None, options)
        assert source.grouping is not None
        if not all(isinstance(key, str | int | tuple) for key in source.grouping.keys):
            raise TypeError(
                f"On Dask, groupby takes names, not {by!r}. Assign the keys as columns."
            )
        if not options["observed"]:
            raise ValueError("On Dask, groupby needs observed=True. Reindex the computed result.")
        return source

    def add_window(self, window: Window) -> Self:
        return replace(self, window=window)

    def create_lazy_evaluator(self, arguments: Arguments, methods: Methods) -> LazyEvaluator:
        # Assigning to a Dask DataFrame changes it in place, so the call takes its present state.
        rows = frame = self.collection.copy()
        collections: dict[int, Frame] = {}

        def replace_by_meta(values: Any) -> Any:
            if isinstance(values, list):
                return list(map(replace_by_meta, values))
            if isinstance(values, Mapping):
                return {key: replace_by_meta(each) for key, each in values.items()}
            if not isinstance(values, dd.DataFrame | dd.Series):
                return values
            if is_column(rows, values):
                return values.name
            collections[id(meta := dd.utils.make_meta(values).copy())] = values
            return meta

        options = arguments.options.copy()
        options["weights"] = replace_by_meta(options.get("weights"))
        arguments = arguments._replace(x=replace_by_meta(arguments.x), options=options)
        table = self.open_table(options)
        table.has_values = False
        variables = self.resolve_variables(table, arguments, methods)
        inputs, lazy_inputs = [], {}
        for position, item in enumerate(variables.all_inputs):
            if isinstance(item.data, np.ndarray):
                raise TypeError(
                    "The rows of a Dask DataFrame have no fixed positions, so it takes no array of "
                    "values. Pass a Series that is indexed by time, or assign a column and name it."
                )
            for term, encoding in item.encodings.items():
                if UNKNOWN_CATEGORIES in encoding.categories:
                    raise ValueError(
                        f"The categories of {term!r} are unknown until it is computed, and they "
                        "label the result. Call .categorize(), or cast it to a pd.CategoricalDtype."
                    )
            collection = collections.get(id(item.data))
            if isinstance(collection, dd.Series) and have_same_rows(rows, collection):
                frame = frame.assign(**{(label := f"pcareg input {position}"): collection})
                inputs.append(item._replace(labels=[label], data=None))
                continue
            if collection is not None:
                lazy_inputs[position] = collection.copy()
            inputs.append(item if item.data is None else item._replace(data=item.data.copy()))
        variables = variables.replace_inputs(inputs)
        call = PartitionedCall(self.grouping, self.window, variables, methods)
        return LazyEvaluator(LazyCall(rows, frame, call, lazy_inputs))


class DaskAccessor(FrameAccessor):
    def __init__(self, collection: dd.DataFrame) -> None:
        self._collection = collection

    @property
    def _source(self) -> DaskSource:  # type: ignore[override]
        """Dask caches the accessor, so it keeps no snapshot of the columns."""
        return DaskSource(dd.utils.make_meta(self._collection), collection=self._collection)
