"""Evaluation in batches changes no result, and results that cannot fit are refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pcareg_accessor import OLS, PCR, PLSR, TLS, limits, set_options
from pcareg_accessor.engine import driver, planner
from pcareg_accessor.estimation import executors
from samples import (
    X,
    build_accessor,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
    read_attributes,
)

pytestmark = ignore_pcareg_warnings

TARGETS = list("pqrst")


def assert_results_close(actual, expected):
    for pair in zip(actual, expected, strict=True):
        arrays = (
            np.asarray(r.to_dataarray() if hasattr(r, "to_dataarray") else r, float) for r in pair
        )
        np.testing.assert_allclose(*arrays, rtol=1e-7, atol=1e-9)


def shrink_budgets(monkeypatch, cache_bytes):
    monkeypatch.setattr(executors, "CACHE_BYTES", cache_bytes)
    monkeypatch.setattr(executors, "BATCH_BYTES", 4000)
    monkeypatch.setattr(driver, "MAXIMUM_STAGE_INDICES", 1000)


@parametrize_interface
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
@pytest.mark.parametrize(
    "window", [{"window": 30, "min_periods": 25}, {"halflife": 15, "step": 3}], ids=str
)
@pytest.mark.parametrize("estimator", [TLS(scale=True), PCR("cv"), PLSR(2, joint=True)], ids=repr)
def test_batches_do_not_change_results(interface, cache_bytes, window, estimator, monkeypatch):
    frame = make_returns(y=TARGETS[:3], gaps=0.01)[::-1]
    accessor, target = build_accessor(interface, frame, TARGETS[:3], **window)

    def compute_results():
        comparison = accessor.compare(target, X, estimators={"other": estimator}, check=9)
        return [*read_attributes(comparison.fits["other"]), comparison.scores, comparison.params]

    expected = compute_results()
    shrink_budgets(monkeypatch, cache_bytes)
    assert_results_close(compute_results(), expected)


def test_batches_do_not_change_whole_sample_results(monkeypatch):
    grouped = convert_to_long(make_returns(y=TARGETS), TARGETS).pcareg.groupby("ticker")
    expected = read_attributes(grouped.fit(PLSR(2), ["ret", "w"], X))
    shrink_budgets(monkeypatch, 0)
    assert_results_close(read_attributes(grouped.fit(PLSR(2), ["ret", "w"], X)), expected)


@pytest.mark.parametrize("name", ["x_scores", "y_scores", "vip"])
def test_temporary_memory_does_not_scale_with_regressors_times_targets(name):
    x, y = [f"x{j}" for j in range(80)], [f"y{t}" for t in range(150)]
    frame = make_returns(3000, x, y)
    getattr(frame[:50].pcareg.fit(PLSR(2), y, x), name)  # compiles
    tracemalloc.start()
    with set_options(threads=1):
        getattr(frame.pcareg.fit(PLSR(2), y, x), name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000 * 150 * 80 / 3


def test_every_result_is_checked_against_the_memory_limit(monkeypatch):
    fit = make_returns(3000, y=TARGETS).pcareg.rolling(60).fit(PLSR(3), TARGETS, X)
    panel = make_returns(3000).assign(ticker=np.arange(3000) // 30)
    own_times = panel.pcareg.groupby("ticker").rolling(10).fit(OLS(), "p", "a")
    monkeypatch.setattr(executors, "BATCH_BYTES", 1 << 16)
    monkeypatch.setattr(limits, "_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(planner, "check_memory", lambda *_: None)
    monkeypatch.setattr(limits, "get_memory_limit", lambda: 300_000)
    for name in "x_loadings", "x_scores", "vip", "bse", "to_long", "to_dataset":
        with pytest.raises(limits.TooLargeError, match="would take"):
            getattr(fit, name)()
    with pytest.raises(limits.TooLargeError, match="to_long"):
        own_times.to_dataset()


@pytest.mark.parametrize(
    "path", ["app/memory.max", "memory.max", "memory/app/job/memory.limit_in_bytes"]
)
def test_container_limit_is_honoured(path, tmp_path, monkeypatch):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text("123456789\n")
    (tmp_path / "cgroup").write_text("0::/app/job\n")
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "CGROUP_MEMBERSHIP", tmp_path / "cgroup")
    assert limits.get_memory_limit.__wrapped__() == 123456789


def test_address_space_limit_is_honoured():
    resource, psutil = pytest.importorskip("resource"), pytest.importorskip("psutil")
    frame, previous = pd.DataFrame(np.ones((50_000, 130))), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (1 << 30), previous[1])
    )
    try:
        with pytest.raises(limits.TooLargeError, match=r"1\.\d GB, and this process can use"):
            frame.pcareg.rolling(252).ols(x=list(range(40)))
    finally:
        resource.setrlimit(resource.RLIMIT_AS, previous)
