"""Start-up times and peak memory, each in a new process. Peak memory needs Linux."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from .timing import format_duration

IMPORT = """
import time, pandas, xarray
start = time.perf_counter()
import pcareg_accessor
print(time.perf_counter() - start)
"""
FIRST_CALL = """
import time, pcareg_accessor
from pcareg_accessor import PLSR
from benchmarks import datasets
frame, (y,), x = datasets.make_wide_frame(500, 1, 3)
window = frame.pcareg.rolling(60)
start = time.perf_counter()
window.{}
print(time.perf_counter() - start)
"""
PEAK = """
import re, pathlib
from pcareg_accessor import OLS, PLSR, TLS
from benchmarks import datasets
def read_memory(name):
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(name + r":\\s+(\\d+)", status)[1])
def compute_result(frame):
    return frame.pcareg.{call}
def measure_size(data):
    return data.nbytes if hasattr(data, "nbytes") else data.memory_usage(deep=True).sum()
if "{form}" == "long":
    (frame, x), y = datasets.make_long_frame{shape}, "ret"
else:
    frame, y, x = datasets.make_wide_frame{shape}
if "{form}" == "xarray":
    frame, y = datasets.convert_to_dataset(frame, y), "ret"
    frame["w"] = abs(frame[y])
compute_result(frame.head(260))  # loads the compiled code, and statsmodels
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = read_memory("VmRSS")
result = compute_result(frame)
peak = read_memory("VmHWM") - before
print(peak, measure_size(frame), measure_size(result))
"""
CALLS = (
    *("ols(y, x)", "tls(y, x)", "pcr(y, x, n_components=2)", "plsr(y, x, n_components=2)"),
    "fit(PLSR(2), y, x).bse",
)
SHAPES = [
    ((5040, 3000, 1), "rolling(252).tls(y, x)"),
    ((5040, 500, 5), "ewm(halflife=63).pcr(y, x, n_components=2)"),
    ((10_000_000, 1, 3), "rolling(100_000).ols(y, x)"),
    ((1260, 2000, 3), "groupby('ticker').rolling(252, on='date').plsr(y, x, n_components=2)"),
    ((2520, 1, 250), "rolling(504).tls(y, x)"),
    ((2520, 1, 500), "rolling(252).plsr(y, x, n_components=5)"),
    ((2520, 1, 500), "expanding(step=10).pcr(y, x, n_components=5)"),
    ((2520, 100, 500), "rolling(252, step=10).plsr(y, x, n_components=5)"),
    ((5040, 3000, 250), "fit(PLSR(3), y, x).x_scores"),
    *(
        ((2520, 500, 20), f"rolling(252).fit(PLSR(3), y, x).{name}")
        for name in ("x_scores", "y_scores", "vip", "zscore()")
    ),
    *(
        ((2520, 500, 5), f"rolling(252).fit(OLS(), y, x).{name}")
        for name in ("pvalues", "to_long()", "to_dataset()")
    ),
    ((5040, 500, 5), "rolling(252).compare(y, x, 2).scores"),
    ((240, 3000, 20), "rolling(60, on='date', pool=True).fit(PLSR(3), y, x).predict()"),
    ((1260, 500, 1), "rolling(252).pca(y, n_components=15).resid"),
    ((2520, 100, 1), "rolling(252).tls(y, pairs='all')"),
    ((2520, 500, 1), "rolling(252, at=frame.index[-1:]).fit(TLS(), y, pairs='all').half_life"),
]
XARRAY_SHAPES = [
    ((2520, 500, 40), "ols(y, x, weights='w')"),
    ((2520, 500, 40), "rolling(date=252, step=21).ols(y, x, weights='w')"),
    ((2520, 1000, 40), "rolling(date=252, pool='ticker').ols(y, x)"),
]


def run_script(script, **environment):
    output = subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", script],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,  # as in an installation
    )
    return [float(number) for number in output.split()]


def measure_startup():
    seconds = min(run_script(IMPORT)[0] for _ in range(5))
    yield {
        "step": "import, after pandas and xarray",
        "first time ever": "",
        "later": format_duration(seconds),
    }
    for call in CALLS:
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (
                run_script(FIRST_CALL.format(call), NUMBA_CACHE_DIR=cache) for _ in range(4)
            )
        yield {
            "step": f"`{call}`",
            "first time ever": format_duration(*first),
            "later": format_duration(*min(later)),
        }


def measure_peak_memory():
    cases = [("long" if "on=" in call else "wide", shape, call) for shape, call in SHAPES]
    for form, shape, call in [*cases, *(("xarray", *case) for case in XARRAY_SHAPES)]:
        script = PEAK.format(call=call, shape=shape, form=form)
        run_script(script)  # compiles
        peak, data, result = (size / 1e6 for size in run_script(script))
        yield {
            "rows × targets × regressors": " × ".join(f"{n:,}" for n in shape),
            "input": form,
            "call": f"`{call}`",
            "peak, MB": f"{peak:,.0f}",
            "result, MB": f"{result:,.0f}",
            "input, MB": f"{data:,.0f}",
        }


def build_tables():
    return [pd.DataFrame(measure_startup()), pd.DataFrame(measure_peak_memory())]
