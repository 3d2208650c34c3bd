"""The methods of a comparison, which may have windows and regressors of their own."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from ..engine.batches import FULL_SLICE, Batch, get_output_indices
from ..engine.spec import FloatArray
from ..validation import is_number
from ..windows.times import TimeLabel
from .estimates import Estimates
from .executors import Outputs, RowMapping, Rows
from .prediction import map_lagged_rows
from .predictors import Predictor, create_predictor
from .problem import Problem


class ComparedMethod:
    """An `OutputSource` for batches of the comparison's `problem`.

    Its outputs are those of its `predictor`, in its own windows; its own ``data``; ``is_centred``,
    where its R² is about the mean; and ``aligned_params``, with an intercept first, for the
    comparison's series and windows and all of its methods' regressors.
    """

    def __init__(
        self,
        estimates: Estimates,
        problem: Problem,
        regressors: Sequence[Hashable],
        score_from: TimeLabel | None,
    ) -> None:
        self.estimates, self.is_joint, self._problem = estimates, estimates.is_joint, problem
        self.has_own_problem = estimates.problem is not problem
        self._mapping = _map_scored_rows(estimates.problem, score_from)
        own = estimates.problem.regressors
        self._term_indices = None
        if own != regressors:
            self._term_indices = [0, *(own.index(r) + 1 if r in own else -1 for r in regressors)]

    @cached_property
    def predictor(self) -> Predictor:
        return create_predictor(self.estimates)

    @cached_property
    def scored_rows(self) -> RowMapping:
        return self.predictor.annotate_rows(self._mapping, self.estimates.problem.schedule.bounds)

    def select_outputs(self, *names: str) -> Outputs:
        return Outputs(self, names)

    def count_fields(self, names: Sequence[str]) -> int:
        return self.estimates.count_fields(self._list_engine_outputs(names))

    def cache_outputs(self, names: Sequence[str]) -> int:
        return self.estimates.cache_outputs(self._list_engine_outputs(names))

    def _list_engine_outputs(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in self.predictor.outputs] or ["params"]

    def compute_outputs(self, names: Sequence[str], batch: Batch | None = None) -> list[FloatArray]:
        own_batch = self._convert_batch(batch) if batch and self.has_own_problem else batch
        data, own_names = self.estimates.problem.data, self._list_engine_outputs(names)
        arrays = self.estimates.compute_outputs(own_names, own_batch)
        computed = dict(zip(own_names, arrays, strict=True))
        if "data" in names:
            selected = data.select_series(*own_batch[:2]) if own_batch else data
            computed["data"] = cast(FloatArray, selected)
        if "is_centred" in names:
            computed["is_centred"] = np.ones_like(arrays[0][0])
            if not self.estimates.options.intercept:
                (flags,) = self.estimates.compute_outputs(["has_constant"], own_batch)
                computed["is_centred"] = flags
        if "aligned_params" in names:
            computed["aligned_params"] = self.align_terms(
                self._align_windows(computed["params"], batch)
            )
        return [computed[name] for name in names]

    def align_terms(self, params: FloatArray) -> FloatArray:
        """Return an intercept, 0 if it has none, and every method's slopes, NaN if it lacks one."""
        if not self.estimates.options.intercept:
            is_unsolved = np.isnan(params).all(axis=0, keepdims=True)
            params = np.concatenate([np.where(is_unsolved, np.nan, 0.0), params])
        if self._term_indices is None:
            return params
        return np.concatenate([params, np.full_like(params[:1], np.nan)])[self._term_indices]

    def _convert_batch(self, batch: Batch) -> Batch:
        """Return all the windows of the same series.

        Series that share their regressors are the targets of one panel, and others are a panel
        each, so the two problems may have these axes the other way round.
        """
        if self.estimates.problem.data.shape == self._problem.data.shape:
            return Batch(batch.panels, batch.targets)
        return Batch(batch.targets, batch.panels)

    def _align_windows(self, params: FloatArray, batch: Batch | None) -> FloatArray:
        """Return the latest coefficients at the row of each of the comparison's windows."""
        if not self.has_own_problem:
            return params
        if self.estimates.problem.data.shape != self._problem.data.shape:
            params = params.swapaxes(1, 2)
        schedule = self._problem.schedule
        indices = get_output_indices(schedule.bounds, batch.span) if batch else FULL_SLICE
        if schedule.is_full_sample:
            return params[..., indices]
        data, windows, _ = self.estimates.executor.get_rows(
            map_lagged_rows(self.estimates.problem, 0)
        )
        assert windows is not None
        windows = windows if schedule.input_rows is None else windows[schedule.input_rows]
        return Rows(data, windows[indices]).align(params)


def _map_scored_rows(problem: Problem, score_from: TimeLabel | None) -> RowMapping:
    """Map each row from `score_from` on to the window that predicts it."""
    row_order = problem.schedule.row_order
    mapping = map_lagged_rows(problem, problem.schedule.default_lag)
    if score_from is None or mapping.windows is None:
        return mapping
    if row_order.times is not None:
        first_ticks, _ = row_order.times.convert_to_ticks([score_from], "score_from")
        is_early = row_order.times.ticks < first_ticks
    elif row_order.index.dtype.kind in "iuf" and is_number(score_from):
        is_early = row_order.index.to_numpy() < score_from
    elif len(row_order):
        raise ValueError(f"score_from={score_from!r} needs times. Name them with on=.")
    else:
        return mapping
    return mapping._replace(
        windows=np.where(row_order.sort(is_early), np.int32(-1), mapping.windows)
    )
