"""Kernels check no bounds, so each runs here in poisoned memory, with a guard after each region."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge
from pcareg_accessor.engine import planner, workspace
from pcareg_accessor.engine.spec import KernelVariant
from samples import ATTRIBUTES, apply_window, ignore_pcareg_warnings, make_returns

pytestmark = ignore_pcareg_warnings

GUARD_SIZE = 4096  # vectors
POISONS = [0x4FF1_2345_6789_ABCD, 0x7FF0_0000_0000_0001]  # a huge float, and a signalling NaN
WINDOWS = [{"window": 40}, {"window": 70, "horizon": 3}, {"halflife": 20}, {"step": 9}]


def install_guarded_allocator(patch, poison, guards):
    offsets, compute_offsets = [], workspace.compute_offsets

    def compute_guarded_offsets(sizes):
        offsets[:] = compute_offsets([size + GUARD_SIZE for size in sizes])
        return offsets

    def acquire_workspace(float_count):
        memory, width = np.full(float_count, poison, np.int64), float_count // offsets[-1]
        guards.extend(memory[width * (end - GUARD_SIZE) : width * end] for end in offsets[1:])
        return workspace.Workspace(memory, memory.ctypes.data)

    patch.setattr(workspace, "compute_offsets", compute_guarded_offsets)
    patch.setattr(workspace, "acquire_workspace", acquire_workspace)
    patch.setattr(workspace, "release_workspace", lambda _: None)


def compute_outputs(accessor, estimator, y, x):
    fit = accessor.fit(estimator, y, x)
    values = [getattr(fit, name) for name in ATTRIBUTES if hasattr(fit, name)]
    if estimator == OLS():
        keywords = {
            "HC0": None,
            "nonrobust": None,
            "HAC": {"maxlags": 3},
            "cluster": {"groups": ["u", "v"]},
        }
        if "halflife" in repr(accessor):
            del keywords["nonrobust"]
        values += [
            accessor.fit(estimator, y, x, cov_type=name, cov_kwds=kwds).cov_params()
            for name, kwds in keywords.items()
        ]
    return [value() if callable(value) else value for value in values]


@pytest.mark.parametrize("width", [None, 8, 1])
@settings(max_examples=14)
@given(
    st.sampled_from([1, 2, 9, 23]), st.sampled_from([1, 3, 30]), st.sampled_from(WINDOWS), st.data()
)
def test_kernels_stay_in_workspace_and_read_only_initialised_memory(
    width, regressor_count, target_count, window, data
):
    x, y = [f"x{j}" for j in range(regressor_count)], [f"y{t}" for t in range(target_count)]
    n = data.draw(st.sampled_from([1, regressor_count, 0.9, "cv"]))
    missing = {"missing": data.draw(st.sampled_from(["drop_rows", "drop_columns"]))}
    shrinking = [PCR(n, **missing), PLSR(n, **missing), PLSR(n, joint=True), Ridge(**missing)]
    estimator = data.draw(st.sampled_from([OLS(), TLS(), *shrinking]))
    accessor = apply_window(
        make_returns(90, x, y, gaps=0.001).assign(u=np.arange(90) % 7, v=np.arange(90) // 4).pcareg,
        **window,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner, "build_plan", planner.build_plan.__wrapped__)
        if width is not None:
            patch.setattr(planner, "choose_variant", lambda _: KernelVariant(width))
        expected = compute_outputs(accessor, estimator, y, x)
        for poison in POISONS:
            guards = []
            with pytest.MonkeyPatch.context() as allocator_patch:
                install_guarded_allocator(allocator_patch, poison, guards)
                actual = compute_outputs(accessor, estimator, y, x)
            assert guards and all((guard == poison).all() for guard in guards)
            assert all(a.equals(b) for a, b in zip(actual, expected, strict=True))
