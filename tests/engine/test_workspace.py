"""Kernels check no bounds, so each runs here in poisoned memory, with a guard after each region."""

import importlib
import pkgutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge, engine
from pcareg_accessor.engine import jobs, planner, workspace
from pcareg_accessor.engine.solvers import wide_pca
from pcareg_accessor.engine.spec import KernelVariant
from pcareg_accessor.engine.stages import window_rows
from pcareg_accessor.estimation import programs
from samples import apply_window, ignore_pcareg_warnings, make_returns, read_attributes

pytestmark = ignore_pcareg_warnings

GUARD_SIZE = 4096  # vectors
POISONS = [0x4FF1_2345_6789_ABCD, 0x7FF0_0000_0000_0001]  # a huge float, and a signalling NaN
WINDOWS = [{"window": 40}, {"window": 70, "horizon": 3}, {"halflife": 20}, {"step": 9}]
ONE_REGRESSOR = KernelVariant(16 if planner.HAS_AVX512 else 8, k=1)
VARIANTS = [KernelVariant(16), KernelVariant(8), KernelVariant(1), ONE_REGRESSOR]
COVARIANCE_OPTIONS = {
    "HC0": None,
    "nonrobust": None,
    "HAC": {"maxlags": 3},
    "cluster": {"groups": ["u", "v"]},
}


def list_declarations(name):
    """Return every STAGE or SOLVER in the engine."""
    modules = pkgutil.walk_packages(engine.__path__, f"{engine.__name__}.")
    namespaces = (vars(importlib.import_module(module.name)) for module in modules)
    return {value for each in namespaces for key, value in each.items() if key.endswith(name)}


def install_guarded_allocator(patch, width, poison, guards):
    offsets_by_size, compute_offsets = {}, workspace.compute_offsets

    def compute_guarded_offsets(sizes):
        offsets = compute_offsets([size + GUARD_SIZE for size in sizes])
        offsets_by_size[width * offsets[-1]] = offsets
        return offsets

    def acquire_workspace(float_count):
        memory, ends = np.full(float_count, poison, np.int64), offsets_by_size[float_count][1:]
        guards.extend(memory[width * (end - GUARD_SIZE) : width * end] for end in ends)
        return workspace.Workspace(memory, memory.ctypes.data)

    patch.setattr(workspace, "compute_offsets", compute_guarded_offsets)
    patch.setattr(workspace, "acquire_workspace", acquire_workspace)
    patch.setattr(workspace, "release_workspace", lambda _: None)


def compute_outputs(estimator, row_count, regressor_count, target_count, window):
    """An `estimator` of None means ``pca``."""
    x, y = [f"x{j}" for j in range(regressor_count)], [f"y{t}" for t in range(target_count)]
    frame, rows = make_returns(row_count, x, y, gaps=0.001), np.arange(row_count)
    if isinstance(estimator, OLS):  # some windows are rank-deficient
        frame.iloc[:80, 0] = 1.0 + frame.iloc[:80, regressor_count - 1] * (regressor_count > 1)
    elif "halflife" in window:  # ewm refuses a column that has gaps
        frame[x] = frame[x].where(np.isfinite(frame[x]), 0.0)
    accessor = apply_window(frame.assign(u=rows % 7, v=rows // 4).pcareg, **window)
    if estimator is None:
        return read_attributes(accessor.pca(x, n_components=1, missing="drop_columns"))
    values = read_attributes(accessor.fit(estimator, y, x))
    if isinstance(estimator, OLS):
        values += [
            accessor.fit(estimator, y, x, cov_type=name, cov_kwds=options).cov_params()
            for name, options in COVARIANCE_OPTIONS.items()
            if name != "nonrobust" or "halflife" not in window
        ]
    return values


def assert_workspace_is_respected(variant, *arguments):
    """Return the solvers and the stages that ran."""
    executed, compile_plan = set(), planner.compile_plan

    def record_plan(shape, workload, stages, *others):
        executed.update([workload.solver, *stages])
        return compile_plan(shape, workload, stages, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner, "choose_variant", lambda _: variant)
        patch.setattr(planner, "build_plan", planner.build_plan.__wrapped__)
        patch.setattr(planner, "compile_plan", record_plan)
        # The block table is otherwise built only for large inputs.
        patch.setattr(jobs, "_count_table_levels", lambda plan, _: int(plan.shape[2] > 100))
        expected = compute_outputs(*arguments)
        for poison in POISONS:
            guards = []
            with pytest.MonkeyPatch.context() as allocator_patch:
                install_guarded_allocator(allocator_patch, variant.width, poison, guards)
                actual = compute_outputs(*arguments)
            assert guards and all((guard == poison).all() for guard in guards)
            assert all(a.equals(b) for a, b in zip(actual, expected, strict=True))
    return executed


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_solver_and_stage_stays_in_its_workspace(variant):
    missing, executed = {"missing": "drop_columns"}, set()
    estimators = [OLS(), OLS(intercept=False), TLS(), Ridge(**missing), None]
    estimators += [PCR("cv", **missing), PLSR("cv", **missing), PLSR("cv", joint=True)]
    for estimator in estimators:
        for row_count, window in (90, {"window": 70, "horizon": 3}), (150, {"step": 9}):
            sizes = row_count, variant.k or 3, 3
            executed |= assert_workspace_is_respected(variant, estimator, *sizes, window)
    expected = list_declarations("STAGE") | list_declarations("SOLVER")
    assert executed == expected - {wide_pca.SOLVER, window_rows.STAGE}
    if not variant.k:  # Lanczos's method starts at 88 regressors for one component
        assert_workspace_is_respected(variant, PCR(1), 130, 96, 1, {"step": 64})


@pytest.mark.parametrize(("row_count", "regressor_count"), [(37, 64), (90, 170)])
def test_row_solver_stays_in_its_workspace(row_count, regressor_count, monkeypatch):
    arguments = None, row_count + 9, regressor_count, 1, {"window": row_count, "min_periods": 9}
    executed = assert_workspace_is_respected(KernelVariant(1), *arguments)
    assert {wide_pca.SOLVER, window_rows.STAGE} <= executed
    monkeypatch.setattr(programs, "_ROW_SOLVER_RATIO", 2.0)  # the columns are then decomposed
    assert_workspace_is_respected(KernelVariant(1), None, 90, 64, 1, {"window": 80})


@pytest.mark.parametrize("variant", VARIANTS[:3], ids=str)
@settings(max_examples=10)
@given(
    st.sampled_from([1, 2, 9, 23]), st.sampled_from([1, 3, 30]), st.sampled_from(WINDOWS), st.data()
)
def test_random_shapes_stay_in_their_workspace(
    variant, regressor_count, target_count, window, data
):
    n = data.draw(st.sampled_from([1, regressor_count, 0.9, "cv"]))
    missing = {"missing": data.draw(st.sampled_from(["drop_rows", "drop_columns"]))}
    shrinking = [PCR(n, **missing), PLSR(n, **missing), PLSR(n, joint=True), Ridge(**missing)]
    estimator = data.draw(st.sampled_from([OLS(), TLS(), *shrinking]))
    assert_workspace_is_respected(variant, estimator, 90, regressor_count, target_count, window)
