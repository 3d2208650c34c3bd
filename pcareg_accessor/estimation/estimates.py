"""One estimator's outputs by name, as unlabelled arrays of shape (..., panel, target, window)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd

from ..engine import outputs
from ..engine.batches import Batch, get_output_indices
from ..engine.data import take_along
from ..engine.program import Program
from ..engine.spec import RANK_DEFICIENT, FloatArray, OffsetArray
from ..estimators import Estimator
from . import programs
from .covariance import CovarianceEstimator
from .diagnostics import FirstPass, emit_diagnostics
from .executors import Executor, GroupOrder, MemoryExecutor, Outputs
from .problem import INTERCEPT_LABEL, Labelled, Problem
from .ragged import has_gaps
lazy from ..engine import signs
lazy from .dask_executor import DaskExecutor

# Outputs that cost little more together than alone.
_COMMON_STATISTICS = frozenset({"nobs", "rsquared", "resid_std", "ssr"})
_MANY_REGRESSORS = 10  # from which a window's moments cost far more than writing its terms
# A joint model has these once, for all of its targets.
_SHARED_OUTPUTS = (outputs.COMPONENT_OUTPUTS | {"is_excluded"}) - {
    "y_loadings",
    "y_weights",
    "target_centre",
    "target_scale",
}


def create_executor(problem: Problem) -> Executor:
    return DaskExecutor(problem) if problem.is_lazy else MemoryExecutor(problem)


def compute_coefficients(problem: Problem, estimator: Estimator) -> Labelled:
    """Return labelled coefficients, with nothing cached or copied."""
    model = programs.create_model(problem, estimator)
    program = programs.build_program(model, ("params",))
    bounds = programs.get_bounds(problem, program.options)
    params, _, status_counts = create_executor(problem).run_engine(program, bounds)
    emit_diagnostics([FirstPass(problem, estimator, program.options, status_counts, params)])
    terms = problem.build_terms(*[INTERCEPT_LABEL] * program.options.intercept)
    return problem.labels.label_array(params, [terms])


class Estimates:
    """Runs the engine for the outputs that are requested, and caches those that fit.

    The names are those of `engine.outputs`, ``status``, and ``signs`` of the components.
    """

    def __init__(
        self, executor: Executor, estimator: Estimator, covariance: CovarianceEstimator
    ) -> None:
        self.executor, self.estimator, self.covariance = executor, estimator, covariance
        self.problem = problem = executor.problem
        covariance.check_problem(problem)
        self._model = programs.create_model(problem, estimator)
        self.options = programs.build_options(self._model)
        self._status_counts: list[int] | None = None
        self._cache: dict[str, FloatArray] = {}

    @property
    def is_joint(self) -> bool:
        return self.options.joint

    @property
    def interval_outputs(self) -> tuple[str, ...]:
        return outputs.INTERVAL_OUTPUTS if self.estimator.has_fieller_intervals else ()

    @property
    def mask_outputs(self) -> tuple[str, ...]:
        """What a function of the components needs, to leave out the dropped columns."""
        return ("is_excluded",) if self.options.drops_columns else ()

    @property
    def terms(self) -> pd.Index:
        return self.problem.build_terms(*[INTERCEPT_LABEL] * self.options.intercept)

    def select_outputs(self, *names: str) -> Outputs:
        return Outputs(self, names)

    def solve(self) -> FirstPass:
        """Run the first pass, which counts the statuses and caches the main outputs."""
        main_outputs = [*self.estimator.main_outputs, "status"]
        for names in [*main_outputs, *self._list_term_outputs()], main_outputs, ["status"]:
            if "status" not in self._cache:  # the earlier requests did not fit
                self.cache_outputs(names)
        if self._status_counts is None and not self.problem.is_lazy:
            self._run_passes([], None)
        params = self._cache.get("params")
        return FirstPass(self.problem, self.estimator, self.options, self._status_counts, params)

    def _list_term_outputs(self) -> list[str]:
        """Return what results by row need, if it costs far less now than in a pass of its own."""
        problem, drops_columns = self.problem, self.options.drops_columns
        has_one_target = problem.data.shape[1] == 1
        if problem.is_lazy or (drops_columns and not has_one_target):
            return []
        if drops_columns:
            predicts_across_gaps = "params" in self.estimator.outputs and self.may_have_gaps
            return ["is_excluded", "solution", "means"] if predicts_across_gaps else ["is_excluded"]
        if len(problem.regressors) < _MANY_REGRESSORS:
            return []
        is_cheap = has_one_target or problem.schedule.has_many_rows_per_window
        excludes_terms = self.estimator.get_solver().excludes_terms
        return ["is_excluded", "solution"] if is_cheap and excludes_terms else []

    @cached_property
    def may_have_gaps(self) -> bool:
        return self.problem.is_lazy or has_gaps(self.problem.data)

    @property
    def may_be_rank_deficient(self) -> bool:
        if not self.estimator.get_solver().excludes_terms:
            return False
        counts = self._status_counts or self.solve().status_counts
        return counts is None or counts[RANK_DEFICIENT] > 0

    def cache_outputs(self, names: Sequence[str]) -> int:
        if "signs" in names and "signs" not in self._cache:
            self._cache["signs"] = self._compute_signs()
        missing = [name for name in names if name not in self._cache]
        if not missing:
            return 0
        groups = _COMMON_STATISTICS, {"bse", "degrees_of_freedom", *self.interval_outputs}
        related = {name for group in groups if not group.isdisjoint(missing) for name in group}
        for requested in [*missing, *sorted(related - {*missing, *self._cache})], missing:
            if self.executor.reserve_cache(self._count_bytes(requested)):
                self._cache |= self._run_passes(requested, None)
                return 0
        return self.count_fields(missing)

    def compute_outputs(self, names: Sequence[str], batch: Batch | None = None) -> list[FloatArray]:
        if batch is None:
            self.cache_outputs(names)
        missing = [name for name in names if name not in self._cache]
        computed = self._run_passes(missing, batch) if missing else {}
        return [
            computed[name] if name in computed else self._read_cache(name, batch) for name in names
        ]

    def copy_output(self, name: str) -> FloatArray:
        """Return one output as an array that the caller owns."""
        (values,) = self.compute_outputs([name])
        return values.copy() if name in self._cache else values

    def take_output(self, name: str, indices: Sequence[OffsetArray]) -> FloatArray:
        """Return an output at some (panels, targets, output indices)."""
        if not self.cache_outputs([name]):
            return self._cache[name][..., indices[0], indices[1], indices[2]]
        taken = np.empty((*programs.get_fields(self._model, name).shape, len(indices[0])))
        for panel, target in dict.fromkeys(zip(indices[0], indices[1], strict=True)):
            batch = Batch(slice(panel, panel + 1), slice(target, target + 1))
            selected = (indices[0] == panel) & (indices[1] == target)
            taken[..., selected] = self._run_pass([name], batch)[name][
                ..., 0, 0, indices[2][selected]
            ]
        return taken

    def select_window(self, output_index: int) -> Self:
        """Return the same model in one window, for outputs that would cost too much in all."""
        schedule = self.problem.schedule.select_window(output_index)
        return self.replace_problem(replace(self.problem, schedule=schedule))

    def replace_problem(self, problem: Problem) -> Self:
        return type(self)(create_executor(problem), self.estimator, self.covariance)

    def _read_cache(self, name: str, batch: Batch | None) -> FloatArray:
        values = self._cache[name]
        if batch is None:
            return values
        windows = get_output_indices(self.problem.schedule.bounds, batch.span)
        return take_along(values[..., batch.panels, batch.targets, :], windows, -1)

    def count_fields(self, names: Sequence[str]) -> int:
        sizes = {"status": 1, "signs": self.options.component_count}
        return sum(
            sizes[name] if name in sizes else programs.get_fields(self._model, name).size
            for name in names
        )

    def _count_bytes(self, names: Sequence[str]) -> float:
        """Return the bytes that the outputs take for each fit."""
        shared = [name for name in names if self._is_shared(name)]
        saved = 8 * self.count_fields(shared) * (1 - 1 / max(self.problem.data.shape[1], 1))
        return 8 * self.count_fields(names) - saved - 7 * ("status" in names)

    def _is_shared(self, name: str) -> bool:
        return self.is_joint and name in _SHARED_OUTPUTS

    def _run_passes(self, names: Sequence[str], batch: Batch | None) -> dict[str, FloatArray]:
        shared = [name for name in names if self._is_shared(name)]
        computed = self._run_pass(shared, batch) if shared else {}
        if len(shared) < len(names) or not names:
            computed |= self._run_pass([name for name in names if name not in shared], batch)
        return computed

    def build_program(self, names: Sequence[str]) -> Program:
        has_errors = not outputs.COVARIANCE_OUTPUTS.isdisjoint(names)
        settings = self.covariance.get_settings() if has_errors else None
        is_shared = any(map(self._is_shared, names))
        return programs.build_program(self._model, tuple(names), settings, is_shared)

    def _run_pass(self, names: Sequence[str], batch: Batch | None) -> dict[str, FloatArray]:
        if outputs.COVARIANCE_OUTPUTS.isdisjoint(names):
            bounds = programs.get_bounds(self.problem, self.options)
        else:
            bounds = self.covariance.get_bounds(self.problem)
        program = self.build_program(names)
        values, statuses, status_counts = self.executor.run_engine(program, bounds, batch)
        if batch is None:
            self._status_counts = status_counts
        # Statuses and signs are int8, which every function of outputs accepts.
        computed = {} if statuses is None else {"status": cast(FloatArray, statuses)}
        for name in (name for name in names if name != "status"):
            offsets = programs.get_fields(self._model, name)
            computed[name] = values[: offsets.size].reshape(*offsets.shape, *values.shape[1:])
            values = values[offsets.size :]
        return computed

    def _compute_signs(self) -> FloatArray:
        vectors = "x_weights" if "x_weights" in self.estimator.outputs else "x_loadings"
        inputs = self.select_outputs(vectors, *self.mask_outputs)
        return self.executor.map_groups(_choose_signs, None, inputs, by_window=True)


def _choose_signs(
    order: GroupOrder, rows: None, vectors: FloatArray, is_excluded: FloatArray | None = None
) -> FloatArray:
    flags = 0.0 if is_excluded is None else is_excluded[-vectors.shape[1] :]
    is_excluded = np.broadcast_to(flags, vectors.shape[1:])
    chosen = np.ones((len(vectors), *vectors.shape[2:]), np.int8)
    signs.choose_signs(vectors, is_excluded, order.window_order, order.window_offsets, chosen)
    return cast(FloatArray, chosen)
