"""One estimator's outputs by name, as unlabelled arrays of shape (..., panel, target, window)."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np
import pandas as pd

from ..engine import outputs
from ..engine.batches import Batch, get_output_indices
from ..engine.spec import Bounds, FloatArray, IndexArray, OffsetArray, OutputLayout, Request
from ..estimators import Estimator
from .covariance import CovarianceEstimator, Jackknife
from .executors import Executor, GroupLayout, MemoryExecutor, Outputs
from .problem import INTERCEPT_LABEL, Problem
lazy from ..engine import signs
lazy from .dask_executor import DaskExecutor

_ENGINE = outputs.__package__
# Outputs that cost little more together than alone.
_COMMON_STATISTICS = frozenset({"nobs", "rsquared", "resid_std", "ssr"})
_DECOMPOSITION_OUTPUTS = (
    *("x_loadings", "centres", "scales", "column_resid_std", "eigenvalues", "x_explained"),
)
# A joint model has these once, for all of its targets.
_SHARED_OUTPUTS = outputs.COMPONENT_OUTPUTS - {
    "y_loadings",
    "y_weights",
    "target_centre",
    "target_scale",
}

_get_output_fields = functools.lru_cache(outputs.get_output_fields)


def create_executor(problem: Problem) -> Executor:
    return DaskExecutor(problem) if problem.is_lazy else MemoryExecutor(problem)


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
        if estimator.intercept and INTERCEPT_LABEL in problem.regressors and estimator.has_target:
            raise ValueError(
                f"A regressor is named {INTERCEPT_LABEL!r}, which is the name of the built-in "
                "intercept. Drop that column (omit add_constant), or rename it if it is not a "
                "constant."
            )
        parameter_count = estimator.count_parameters(len(problem.regressors))
        self.options = estimator.build_options(problem.regressors)._replace(
            min_rows=problem.schedule.get_min_rows(parameter_count),
            min_refit_rows=parameter_count + 1,
            horizon=problem.schedule.horizon,
            expires=problem.schedule.window is not None and problem.schedule.window.expires,
        )
        self.status_counts: OffsetArray | None = None
        self._cache: dict[str, FloatArray] = {}

    @property
    def is_joint(self) -> bool:
        return self.options.joint

    @property
    def interval_outputs(self) -> tuple[str, ...]:
        return outputs.INTERVAL_OUTPUTS if self.estimator.has_fieller_intervals else ()

    @property
    def terms(self) -> pd.Index:
        return self.problem.build_terms(*[INTERCEPT_LABEL] * self.options.intercept)

    def select_outputs(self, *names: str) -> Outputs:
        return Outputs(self, names)

    def solve(self) -> None:
        """Run the first pass, which counts the statuses and caches the main outputs."""
        main_outputs = ["params"] if self.estimator.has_target else _DECOMPOSITION_OUTPUTS
        self.cache_outputs([*main_outputs, "status"])
        if "status" not in self._cache:
            self.cache_outputs(["status"])
        if self.status_counts is None and not self.problem.is_lazy:
            self._run_passes([], None)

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
        taken = np.empty((*self._get_fields(name).shape, len(indices[0])))
        for panel, target in dict.fromkeys(zip(indices[0], indices[1], strict=True)):
            batch = Batch(slice(panel, panel + 1), slice(target, target + 1))
            selected = (indices[0] == panel) & (indices[1] == target)
            taken[..., selected] = self._run_pass([name], batch)[name][
                ..., 0, 0, indices[2][selected]
            ]
        return taken

    def compute_uncached(self, name: str) -> FloatArray:
        return self._run_passes([name], None)[name]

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
        windows = get_output_indices(self.problem.schedule.bounds, batch.windows)
        values = values[..., batch.panels, batch.targets, :]
        return values[..., windows] if isinstance(windows, slice) else values.take(windows, -1)

    def _build_layout(self, with_components: bool, with_covariance: bool = False) -> OutputLayout:
        sizes = len(self.problem.regressors), self.options.component_count
        return outputs.build_output_layout(*sizes, with_components, with_covariance)

    def _get_fields(self, name: str) -> IndexArray:
        column_count = len(self.problem.regressors) + self.estimator.components_include_target
        shape = self.options.component_count, column_count
        return _get_output_fields(name, self._build_layout(True), self.options.intercept, shape)

    def count_fields(self, names: Sequence[str]) -> int:
        sizes = {"status": 1, "signs": self.options.component_count}
        return sum(sizes[name] if name in sizes else self._get_fields(name).size for name in names)

    def _count_bytes(self, names: Sequence[str]) -> float:
        """Return the bytes that the outputs take for each fit."""
        shared = [name for name in names if self._is_shared(name)]
        saved = 8 * self.count_fields(shared) * (1 - 1 / max(self.problem.data.y.shape[1], 1))
        return 8 * self.count_fields(names) - saved - 7 * ("status" in names)

    def _is_shared(self, name: str) -> bool:
        return self.is_joint and name in _SHARED_OUTPUTS

    def _run_passes(self, names: Sequence[str], batch: Batch | None) -> dict[str, FloatArray]:
        shared = [name for name in names if self._is_shared(name)]
        computed = self._run_pass(shared, batch) if shared else {}
        if len(shared) < len(names) or not names:
            computed |= self._run_pass([name for name in names if name not in shared], batch)
        return computed

    def build_request(self, names: Sequence[str]) -> Request:
        fields = [self._get_fields(name) for name in names if name != "status"]
        with_components = not outputs.COMPONENT_OUTPUTS.isdisjoint(names)
        options = self.options._replace(with_components=True) if with_components else self.options
        if not outputs.COVARIANCE_OUTPUTS.isdisjoint(names):
            options = self.covariance.configure_options(
                options._replace(with_covariance="cov_params" in names)
            )
        return Request(
            self.estimator.get_solver(),
            self._list_stages(names, with_components),
            options,
            self._build_layout(with_components, options.with_covariance),
            np.concatenate([np.empty(0, np.int32), *fields], axis=None),
            with_statuses="status" in names,
            first_target_only=any(map(self._is_shared, names)),
        )

    def _get_bounds(self, names: Sequence[str]) -> Bounds:
        if not outputs.COVARIANCE_OUTPUTS.isdisjoint(names):
            return self.covariance.get_bounds(self.problem)
        schedule = self.problem.schedule
        return schedule.resampling_bounds if self.options.cross_validate else schedule.bounds

    def _run_pass(self, names: Sequence[str], batch: Batch | None) -> dict[str, FloatArray]:
        fields = {name: self._get_fields(name) for name in names if name != "status"}
        values, statuses, status_counts = self.executor.run_engine(
            self.build_request(names), self._get_bounds(names), batch
        )
        if batch is None:
            self.status_counts = status_counts
        # Statuses and signs are int8, which every function of outputs accepts.
        computed = {} if statuses is None else {"status": cast(FloatArray, statuses)}
        for name, offsets in fields.items():
            computed[name] = values[: offsets.size].reshape(*offsets.shape, *values.shape[1:])
            values = values[offsets.size :]
        return computed

    def _list_stages(self, names: Sequence[str], with_components: bool) -> tuple[str, ...]:
        stages = [f"{_ENGINE}.stages.column_selection"] * self.options.drops_columns
        stages += [f"{_ENGINE}.inference.cross_validation"] * self.options.cross_validate
        stages.append(f"{_ENGINE}.stages.coefficients")
        serial_stages = [
            f"{_ENGINE}.stages.{name}" for name in names if name in outputs.SERIAL_STATISTICS
        ]
        if serial_stages or any(name in outputs.STATISTICS for name in names):
            stages += [f"{_ENGINE}.stages.statistics", *serial_stages]
        if with_components:
            stages += [*self.estimator.component_stages, f"{_ENGINE}.stages.components"]
        if not outputs.COVARIANCE_OUTPUTS.isdisjoint(names):
            stages += self.covariance.stages
        stages += [f"{_ENGINE}.stages.column_masking"] * self.options.drops_columns
        return tuple(dict.fromkeys(stages))

    def _compute_signs(self) -> FloatArray:
        vectors = "x_weights" if "x_weights" in self.estimator.outputs else "x_loadings"
        return self.executor.map_groups(
            _choose_signs, None, self.select_outputs(vectors), by_window=True
        )


def create_estimates(executor: Executor, estimator: Estimator) -> Estimates:
    """Return estimates with the default covariance estimator."""
    return Estimates(executor, estimator, Jackknife())


def _choose_signs(layout: GroupLayout, rows: None, vectors: FloatArray) -> FloatArray:
    chosen = np.ones((len(vectors), *vectors.shape[2:]), np.int8)
    signs.choose_signs(vectors, layout.window_order, layout.window_offsets, chosen)
    return cast(FloatArray, chosen)
