"""Options, threads, processes, signals and installs."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import pcareg_accessor
from pcareg_accessor import OLS, PLSR, options, set_options
from pcareg_accessor.engine.compiler import cache
from samples import (
    ESTIMATORS,
    X,
    Y,
    arrange_by_target,
    build_accessor,
    convert_to_dataset,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_estimator,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

TICKERS = [f"t{i}" for i in range(120)]
LINE = """
import pandas as pd, pcareg_accessor
frame = pd.DataFrame({"x": [0, 1, 2, 4], "y": [1, 3, 5, 9]})
"""
SLOPE = LINE + 'print(round(frame.pcareg.ols("y")["x"], 9))\n'
FIND_RUNS = """
import numpy as np
from pcareg_accessor.engine.scans import find_runs
print(find_runs(*np.zeros((2, 1), np.int32), 1, 1, 1, np.empty((1, 4), np.int32)))
"""


def fit_large_panel(estimator=ESTIMATORS[1]):
    """A call that is large enough to be threaded."""
    frame = make_returns(3000, y=TICKERS)
    frame.iloc[700:703, 5:9] = np.nan
    return frame.pcareg.rolling(100, min_periods=90).fit(estimator, TICKERS, X)


def compute_large_params(estimator):
    return fit_large_panel(estimator).params


def start_script(script, cwd=None, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    settings = {k: v for k, v in (os.environ | environment).items() if v is not None}
    return subprocess.Popen(command, cwd=cwd, env=settings, stdout=subprocess.PIPE, text=True)


def read_output(process):
    text, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return text.strip()


@parametrize_estimator
def test_results_do_not_depend_on_thread_count(estimator):
    with set_options(threads=1):
        expected = fit_large_panel(estimator).params, fit_large_panel(estimator).bse
    with set_options(threads=5):
        assert fit_large_panel(estimator).params.equals(expected[0])
        assert fit_large_panel(estimator).bse.equals(expected[1])


def test_options_hold_until_the_block_ends(monkeypatch):
    fit_large_panel()  # loading a kernel takes a thread too
    started, start_thread = [], threading.Thread.start

    def count_threads():
        started.clear()
        fit_large_panel()
        return sum(name.startswith("pcareg") for name in started)

    monkeypatch.setattr(
        threading.Thread, "start", lambda t: started.append(t.name) or start_thread(t)
    )
    with set_options(threads=1):
        with set_options(threads=3):
            assert count_threads() == 2  # the caller is the third
        with set_options(progress=False):
            assert count_threads() == 0


@pytest.mark.parametrize(
    "arguments", [{"threads": 0}, {"threads": 1.5}, {"progress": "yes"}], ids=str
)
def test_invalid_options_raise(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        set_options(**arguments)


def test_progress_bars(capsys, monkeypatch):
    def capture_stderr(call):
        call()
        return capsys.readouterr().err

    def compare_methods():
        return make_returns().pcareg.rolling(30).compare("p", "a")

    monkeypatch.setattr(options, "PROGRESS_DELAY", 1e6)
    with set_options(progress=True):
        assert capture_stderr(fit_large_panel) == ""
    monkeypatch.setattr(options, "PROGRESS_DELAY", 0)
    assert (
        capture_stderr(fit_large_panel) == capture_stderr(compare_methods) == ""
    )  # a log is not a terminal
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "windows" in capture_stderr(fit_large_panel)
    assert "statsmodels" in capture_stderr(compare_methods)
    with set_options(progress=False):
        assert capture_stderr(fit_large_panel) == ""
    chunked = convert_to_dataset(make_returns(3000, y=TICKERS), TICKERS).chunk()
    assert capture_stderr(chunked.pcareg.rolling(time=100).tls("ret", X).compute) == ""


@posix
def test_interrupt_cancels_long_call():
    process = start_script("""
        import signal, threading, time, numpy as np, pandas as pd, pcareg_accessor
        signal.signal(signal.SIGINT, signal.default_int_handler)
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000_000, 3)))
        def compute_errors(rows):
            return rows.pcareg.expanding().fit(pcareg_accessor.OLS(), 0, cov_type="HC0").bse
        def report_start():
            while not any(t.name.startswith("pcareg") for t in threading.enumerate()):
                time.sleep(0.01)
            print("running", flush=True)
        compute_errors(frame[:50])
        fit = frame.pcareg.expanding().fit(pcareg_accessor.OLS(), 0, cov_type="HC0")
        threading.Thread(target=report_start).start()
        try:
            fit.bse
        except KeyboardInterrupt:
            print("stopped", compute_errors(frame[:50]).notna().to_numpy().sum())
    """)
    try:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert read_output(process) == "stopped 93"
    finally:
        process.kill()


@posix
def test_interrupt_during_compilation_is_recoverable(tmp_path):
    script = """
import signal, threading, numba.core.event as events
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupt(events.Listener):
    def on_start(self, event):
        events.unregister("numba:compile", self)
        print(threading.current_thread() is threading.main_thread(), flush=True)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    def on_end(self, event): ...
events.register("numba:compile", Interrupt())
try:
    frame.pcareg.ols("y")
except KeyboardInterrupt:
    print("stopped")
"""
    process = start_script(LINE + script + SLOPE, NUMBA_CACHE_DIR=str(tmp_path))
    assert read_output(process).split() == ["False", "stopped", "2.0"]


def test_calls_from_several_threads():
    expected = list(map(compute_large_params, ESTIMATORS)) * 3
    with ThreadPoolExecutor(6) as pool:
        assert all(
            map(
                pd.DataFrame.equals,
                pool.map(compute_large_params, ESTIMATORS * 3),
                expected,
                strict=True,
            )
        )


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # pytest-xdist has threads
def test_after_a_fork():
    expected = compute_large_params(OLS())
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(map(expected.equals, pool.map_async(compute_large_params, [OLS()] * 2).get(120)))


def test_under_joblib():
    window = make_returns().pcareg.rolling(30)
    actual = joblib.Parallel(2)(joblib.delayed(window.fit)(e, Y, X) for e in ESTIMATORS)
    assert all(fit.params.equals(window.fit(fit.estimator, Y, X).params) for fit in actual)


@parametrize_interface
def test_pickling(interface):
    accessor, y = build_accessor(interface, make_returns(), window=30)
    comparison = accessor.compare(y, X, 2, check=5)
    fit = comparison.fits["plsr"]
    loadings = arrange_by_target(interface, fit.x_loadings)  # kept, unlike the errors
    *estimators, new_fit, new_comparison = pickle.loads(
        pickle.dumps([*ESTIMATORS, fit, comparison])
    )
    assert estimators == ESTIMATORS
    assert new_fit.estimator == PLSR(2)
    np.testing.assert_array_equal(arrange_by_target(interface, new_fit.x_loadings), loadings)
    assert new_fit.bse.equals(fit.bse)
    assert new_comparison.summary() == comparison.summary()


def test_concurrent_compilation_writes_valid_cache(tmp_path):
    processes = [start_script(SLOPE, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert list(map(read_output, processes)) == ["2.0"] * 2
    script = f"""
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    exec({SLOPE!r})
print(len(compilations.buffer))
"""
    assert read_output(start_script(script, NUMBA_CACHE_DIR=str(tmp_path))).split() == ["2.0", "0"]


@posix
def test_read_only_installation(tmp_path):
    """Files stand where the directories would go, since permissions do not stop root."""
    copy, home = tmp_path / "pcareg_accessor", tmp_path / "home"
    source = Path(pcareg_accessor.__file__).parent
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in home, *(path.with_name("__pycache__") for path in copy.rglob("__init__.py")):
        blocked.touch()
    script = SLOPE + "print(pcareg_accessor.__path__[0])"
    process = start_script(
        script, tmp_path, HOME=str(home), XDG_CACHE_HOME=None, NUMBA_CACHE_DIR=None
    )
    assert read_output(process).splitlines() == ["2.0", str(copy.resolve())]
    assert not list(tmp_path.rglob("*.nbc"))


def test_imports_are_lazy_and_missing_extras_are_named():
    script = f"""
import sys, pandas, xarray
before = set(sys.modules)
import pcareg_accessor
print({{"numba", "statsmodels", "scipy", "matplotlib", "dask"}} & set(sys.modules) - before)
{LINE}
fit = frame.pcareg.fit(pcareg_accessor.OLS(), "y")
sys.modules["matplotlib"] = sys.modules["dask.dataframe"] = None
for needs_extra in lambda: fit.plot(), lambda: __import__("pcareg_accessor.dask"):
    try:
        needs_extra()
    except ImportError as error:
        print(error)
"""
    loaded, plot, dask = read_output(start_script(script)).splitlines()
    assert loaded == "set()"
    assert "plot extra" in plot
    assert "dask extra" in dask


def test_corrupt_cache_is_rebuilt(tmp_path):
    assert read_output(start_script(FIND_RUNS, NUMBA_CACHE_DIR=str(tmp_path))) == "1"
    (path,) = tmp_path.rglob("*.nbc")
    content = path.read_bytes()
    for damaged in content[:100], content[:-900] + bytes(900):
        path.write_bytes(damaged)
        assert read_output(start_script(FIND_RUNS, NUMBA_CACHE_DIR=str(tmp_path))) == "1"
        assert path.read_bytes() != damaged


@posix
def test_failed_cache_write_does_not_fail_the_call(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    process = start_script(
        limit + FIND_RUNS, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1"
    )
    assert read_output(process) == "1"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_each_cpu_has_its_own_cache_file(tmp_path):
    for cpu_name in None, "generic":
        process = start_script(FIND_RUNS, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME=cpu_name)
        assert read_output(process) == "1"
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


def test_thread_count_honours_numba_num_threads(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "7")
    assert options.get_thread_count() == 7
    with set_options(threads=3):
        assert options.get_thread_count() == 3


def test_call_leaves_process_state_unchanged():
    script = """
        import multiprocessing, threading, warnings, numpy as np, pandas as pd, pcareg_accessor
        from concurrent.futures import ThreadPoolExecutor
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)))
        frame["date"] = pd.bdate_range("2020", periods=300).strftime("%d/%m/%Y")
        def compare_methods(_):
            return frame.pcareg.rolling(20).compare(0, 1, estimators={}, check=30)
        pcareg_accessor.set_options(progress=True)
        compare_methods(0)
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(compare_methods, range(20)))
        start_method = multiprocessing.get_start_method(allow_none=True)
        print(warnings.filters == filters, start_method, threading.active_count())
    """
    assert read_output(start_script(script)) == "True None 1"


@posix
def test_interrupt_is_seen_and_process_exits_during_a_long_solve():
    """With SA_RESTART, which polars sets, a wait without a timeout would never return."""
    process = start_script("""
        import signal, threading, time, numpy as np, pandas as pd, pcareg_accessor
        from pcareg_accessor.engine.threads import run_tasks
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.siginterrupt(signal.SIGINT, False)
        try:
            run_tasks(lambda _: print("running", flush=True) or time.sleep(1000), [0])
        except KeyboardInterrupt:
            print("stopped")
    """)
    try:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert read_output(process) == "stopped"
    finally:
        process.kill()


@pytest.mark.parametrize("is_interactive", [True, False])
def test_long_compilation_is_announced_once_to_interactive_users(is_interactive, tmp_path):
    setup = f"""
import sys, pcareg_accessor.options as options
options.PROGRESS_DELAY, sys.stderr = 0.05, sys.stdout
options.set_options(progress={is_interactive or None})
"""
    output = read_output(start_script(setup + SLOPE, NUMBA_CACHE_DIR=str(tmp_path)))
    assert output.count("compiling for first use") == is_interactive


def test_disabled_jit_is_a_clear_error():
    script = (
        LINE
        + """
try:
    frame.pcareg.ols("y")
except RuntimeError as error:
    print(error)
"""
    )
    assert "Unset" in read_output(start_script(script, NUMBA_DISABLE_JIT="1"))


def test_numba_without_its_private_cache_file_is_refused(monkeypatch):
    monkeypatch.setattr(cache.FunctionCache, "__init__", lambda *_: None)
    monkeypatch.setattr(cache.FunctionCache, "__repr__", lambda _: "FunctionCache")
    with pytest.raises(ImportError, match="has no '_cache_file'"):
        cache.KernelCache(read_output)
