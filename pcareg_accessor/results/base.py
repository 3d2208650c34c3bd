"""What the parts of `Fit` share: capability checks and labelling."""

import functools
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Concatenate, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..estimation.estimates import Estimates
from ..estimation.executors import RowMapping
from ..estimation.problem import Array, Labels
from ..estimators import Estimator, find_estimators
from ..validation import join_words

type NewData = (
    pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray | NDArray[np.generic] | dict[Any, Any]
)


class Extent(Enum):
    """What an output has a value for."""

    WINDOW = auto()
    IN_SAMPLE_ROW = auto()


class OutputSpec(NamedTuple):
    extent: Extent
    needs_history: bool  # its signs depend on earlier windows


# The attributes of `Fit` that can be computed partition by partition.
OUTPUT_SPECS: dict[str, OutputSpec] = {}


def require_output(estimator: Estimator, name: str, description: str | None = None) -> None:
    if name not in estimator.outputs and name not in ("nobs", "status"):
        raise AttributeError(
            f"{type(estimator).__name__} has no {description or name}. It belongs to "
            f"{join_words(find_estimators(name), 'and')}."
        )


class ResultBase[ByTerm, ByWindow, ByRow]:
    """The type parameters are those of results by term, by window and by row."""

    def __init__(self, estimates: Estimates) -> None:
        self._estimates, self._problem = estimates, estimates.problem
        self._labels = estimates.problem.labels

    def _require_output(self, name: str) -> None:
        require_output(self._estimates.estimator, name)

    def _map_new_rows(self, data: object, method: str) -> tuple[RowMapping, Labels]:
        if not self._problem.schedule.is_full_sample:
            raise ValueError(
                "Only a whole-sample fit applies to new rows. Select one window first: "
                f"fit.window(time).{method}(data)."
            )
        x, windows, labels = self._labels.read_new_data(data)
        return RowMapping(x, None, windows), labels

    def _label_terms(self, values: Array) -> ByTerm:
        return cast(ByTerm, self._labels.label_array(values, [self._estimates.terms]))

    def _label_windows(self, values: Array, name: str) -> ByWindow:
        return cast(ByWindow, self._labels.label_array(values, name=name))

    def _label_output(self, name: str) -> ByWindow:
        return self._label_windows(self._estimates.copy_output(name), name)

    def _label_in_sample(
        self, values: Array, name: str, *axes: pd.Index, shared: bool = False
    ) -> ByRow:
        by_row = self._problem.schedule.has_many_rows_per_window
        return cast(
            ByRow, self._labels.label_array(values, axes, name, by_row=by_row, shared=shared)
        )


def output[Owner, **Parameters, Value](
    extent: Extent | None = None, needs_history: bool = False
) -> Callable[
    [Callable[Concatenate[Owner, Parameters], Value]],
    Callable[Concatenate[Owner, Parameters], Value],
]:
    """Make a method of `Fit` raise unless the estimator lists it. An `extent` registers it."""

    def decorate(
        method: Callable[Concatenate[Owner, Parameters], Value],
    ) -> Callable[Concatenate[Owner, Parameters], Value]:
        if extent is not None:
            OUTPUT_SPECS[method.__name__] = OutputSpec(extent, needs_history)

        @functools.wraps(method)
        def call_if_supported(
            fit: Owner, /, *args: Parameters.args, **kwargs: Parameters.kwargs
        ) -> Value:
            cast(ResultBase[object, object, object], fit)._require_output(method.__name__)
            return method(fit, *args, **kwargs)

        return call_if_supported

    return decorate
