"""The public calls, labels in to labels out, beside the fastest peers, in the same run."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl

from pcareg_accessor import OLS, PCR, PLSR, TLS

from . import datasets
from . import reference_implementations as reference
from .timing import format_duration, format_ratio, measure_runtimes

WINDOW = 252
ESTIMATORS = {"OLS": OLS(), "TLS": TLS(), "PCR(2)": PCR(2), "PLSR(2)": PLSR(2)}


def compute_coefficients(window, estimator, y, x):
    """The call that returns the coefficients alone."""
    return getattr(window, type(estimator).__name__.lower())(y, x, **vars(estimator))


def build_calls(create_window, y, x, names=ESTIMATORS):
    """A call for each estimator, which includes the accessor and the window."""
    return {
        name: lambda name=name: compute_coefficients(create_window(), ESTIMATORS[name], y, x)
        for name in names
    }


def assert_close(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    solved = np.isfinite(actual)
    assert solved.mean() > 0.5
    np.testing.assert_allclose(actual[solved], expected[solved], rtol=1e-6, atol=1e-8)


def format_rows(workload, times, fit_count, methods, peers):
    peer = min(peers, key=times.get)
    for method in methods:
        yield {
            "workload": workload,
            "method": method,
            "per fit": format_duration(times[method] / fit_count),
            "peer": peer,
            "peer per fit": format_duration(times[peer] / fit_count),
            "speed ratio": format_ratio(times[peer] / times[method]),
        }
        workload = ""


def time_one_regressor(day_count, target_count):
    frame, ys, xs = datasets.make_wide_frame(day_count, target_count, 1)
    x, y = frame[xs[0]].to_numpy(copy=True), frame[ys].to_numpy().T.copy()
    pairs, targets = [(row, x) for row in y], ys if target_count > 1 else ys[0]
    calls = build_calls(lambda: frame.pcareg.rolling(WINDOW), targets, xs[0], ["OLS", "TLS"])
    calls["frame"] = partial(reference.fit_with_screamer, frame, ys, xs, WINDOW)
    for method in "OLS", "TLS":
        calls[method, "slope"] = partial(
            reference.compute_screamer_slopes, pairs, WINDOW, method == "TLS"
        )
        calls[method, "numbagg"] = partial(
            reference.fit_with_numbagg, x, y, WINDOW, method == "TLS"
        )
    # Large calls need several repeats a turn, since the first pays for fresh pages of memory.
    times, results = measure_runtimes(calls, seconds=1 + 3e-7 * y.size)
    assert_close(
        results["OLS"]["const"].to_numpy().reshape(day_count, -1)[:, -1],
        results["frame"][-1]["const"],
    )
    for method in "OLS", "TLS":
        slopes = results[method][xs[0]].to_numpy().reshape(day_count, -1).T
        assert_close(slopes, results[method, "slope"])
        assert_close(slopes, results[method, "numbagg"][1])
        peers = {
            "screamer, OLS in a DataFrame": "frame",
            "screamer, slope array alone": (method, "slope"),
            "numbagg, arrays": (method, "numbagg"),
        }
        yield {
            "rows × targets": f"{day_count:,} × {target_count:,}" * (method == "OLS"),
            "method": method,
            "per fit": format_duration(times[method] / y.size),
        } | {name: format_ratio(times[key] / times[method]) for name, key in peers.items()}


def time_several_regressors(workload, frame, create_window, y, xs, over=None):
    table, ys = pl.from_pandas(frame), y if isinstance(y, list) else [y]
    peers = {
        name: partial(reference.fit_with_polars, name, table, ys, xs, WINDOW, over)
        for name in reference.POLARS
    }
    if over is None:
        peers["screamer"] = partial(reference.fit_with_screamer, frame, ys, xs, WINDOW)
    times, results = measure_runtimes(build_calls(create_window, y, xs) | peers)
    last = results["OLS"].xs(ys[-1], axis=1, level="target") if y is ys else results["OLS"]
    for name in reference.POLARS:
        assert_close(last[xs], reference.extract_polars_slopes(results[name][ys[-1]]))
    if over is None:
        assert_close(last, results["screamer"][-1])
    peer = min(peers, key=times.get)
    return {
        "workload": workload,
        "fastest OLS peer": peer,
        "peer per fit": format_duration(times[peer] / len(frame) / len(ys)),
    } | {name: format_ratio(times[peer] / times[name]) for name in ESTIMATORS}


def time_wide_frame(day_count, target_count, k):
    frame, ys, xs = datasets.make_wide_frame(day_count, target_count, k)
    workload, y = (
        f"{day_count:,} × {target_count}, {k} regressors",
        ys if target_count > 1 else ys[0],
    )
    return time_several_regressors(workload, frame, lambda: frame.pcareg.rolling(WINDOW), y, xs)


def time_long_frame():
    frame, xs = datasets.make_long_frame(1260, 2000, 3)

    def create_window():
        return frame.pcareg.groupby("ticker").rolling(WINDOW, on="date")

    workload = "long frame, 1,260 × 2,000, 3 regressors"
    return time_several_regressors(workload, frame, create_window, "ret", xs, "ticker")


def time_many_regressors():
    for k, day_count, n in (50, 2520, 3), (60, 2520, 4), (200, 1260, 5):
        frame, (y,), xs = datasets.make_wide_frame(day_count, 1, k)
        window, x = frame.pcareg.rolling(WINDOW), frame[xs].to_numpy()
        plsr, pcr, loop, eigh = f"PLSR({n})", "PCR(5)", "ikpls in a loop", "NumPy's eigh alone"
        times, results = measure_runtimes(
            {
                plsr: partial(window.plsr, y, xs, n_components=n),
                pcr: partial(window.pcr, y, xs, n_components=5),
                loop: partial(reference.fit_with_ikpls, x, frame[y].to_numpy(), WINDOW, n),
                eigh: partial(np.linalg.eigh, reference.compute_correlations(x, WINDOW)),
            }
        )
        assert_close(results[plsr][xs][WINDOW - 1 :], results[loop])
        fit_count = day_count - WINDOW + 1
        yield from format_rows(f"one target, {k} regressors", times, fit_count, [plsr], [loop])
        yield from format_rows("", times, fit_count, [pcr], [eigh])


def time_ridge():
    for k in 5, 50:
        frame, (y,), xs = datasets.make_wide_frame(1260, 1, k)
        arrays, peer = (frame[xs].to_numpy(), frame[y].to_numpy()), "RidgeCV in a loop"
        times, _ = measure_runtimes(
            {
                "ridge": partial(frame.pcareg.rolling(WINDOW).ridge, y, xs),
                peer: partial(reference.fit_ridge_with_sklearn, *arrays, WINDOW),
            }
        )
        workload = f"one target, {k} regressors"
        yield from format_rows(workload, times, len(frame) - WINDOW + 1, ["ridge"], [peer])


def time_pooled_windows():
    frame, xs = datasets.make_long_frame(240, 3000, 20)
    window, peer = frame.pcareg.rolling(60, on="date", pool=True), "scikit-learn in a loop"
    arrays = np.ascontiguousarray(frame[xs]), frame["ret"].to_numpy()
    times, results = measure_runtimes(
        {
            "PLSR(3)": partial(window.plsr, "ret", xs, n_components=3),
            peer: partial(reference.fit_pooled_with_sklearn, *arrays, 3000, 60, 3),
        }
    )
    assert_close(results["PLSR(3)"][xs][59:], results[peer])
    workload = "pooled: 240 dates × 3,000 tickers, 20 regressors, window 60"
    return format_rows(workload, times, 181, ["PLSR(3)"], [peer])


def build_blas_calls(name, function, *arguments):
    """A call for each number of BLAS threads, of which the faster is reported."""
    return {
        f"{name}, BLAS on {label}": partial(function, *arguments, thread_count)
        for thread_count, label in ((1, "1 thread"), (2, "2 threads"))
    }


def time_pca_residuals():
    frame, method = datasets.make_changing_universe(1260, 640), "PCA(15), `resid`"
    window, arguments = frame.pcareg.rolling(WINDOW), (np.ascontiguousarray(frame), WINDOW, 15)
    peers = build_blas_calls("SciPy's eigh in a loop", reference.compute_pca_residuals, *arguments)
    times, results = measure_runtimes(
        {method: lambda: window.pca(n_components=15, missing="drop_columns").resid} | peers
    )
    assert_close(results[method], results[min(peers)])
    workload = "1,260 × 640 tickers, about 500 at a time"
    return format_rows(workload, times, len(frame) - WINDOW + 1, [method], peers)


def time_neutralisation():
    frame, xs = datasets.make_long_frame(240, 3000, 3)
    codes = np.tile(np.random.default_rng(0).integers(25, size=3000), 240)
    frame, xs = frame.assign(sector=pd.Categorical(codes)), [*xs, "sector"]
    method, apply = "OLS, `resid`", "statsmodels in groupby.apply"
    loops = build_blas_calls("lstsq in a loop", reference.neutralise_with_lstsq, frame, "ret", xs)
    calls = {
        method: lambda: frame.pcareg.groupby("date").fit(OLS(), "ret", xs).resid,
        apply: partial(reference.neutralise_with_statsmodels, frame, "ret", xs),
    }
    times, results = measure_runtimes(calls | loops)
    for peer in apply, min(loops):
        assert_close(results[method], results[peer])
    workload = "neutralising 240 dates × 3,000 tickers on 3 numbers and 25 sectors"
    yield from format_rows(workload, times, 240, [method], [apply])
    yield from format_rows("", times, 240, [method], loops)


def time_pairs():
    frame, peer = datasets.make_universe(2520, 100).cumsum(), "screamer, slope alone"
    pairs = list(combinations(frame.to_numpy().T.copy(), 2))
    times, results = measure_runtimes(
        {
            "TLS": partial(frame.pcareg.rolling(WINDOW).tls, pairs="all"),
            peer: partial(reference.compute_screamer_slopes, pairs, WINDOW, True),
        },
        seconds=4,
    )
    assert_close(np.arctan(results["TLS"]["slope"].T), np.arctan(results[peer]))
    workload = "2,520 × all 4,950 pairs of 100 tickers"
    return format_rows(workload, times, len(pairs) * len(frame), ["TLS"], [peer])


def time_standard_errors():
    frame, (y,), xs = datasets.make_wide_frame(5040, 1, 5)
    window, arrays = frame.pcareg.rolling(WINDOW), (frame[xs].to_numpy(), frame[y].to_numpy())
    rolling, loop, hac = "RollingOLS with bse", "statsmodels in a loop", "OLS, HAC with 6 lags"
    calls = {name: lambda e=e: window.fit(e, y, xs).bse for name, e in ESTIMATORS.items()}
    calls["OLS, nonrobust"] = lambda: window.fit(OLS(), y, xs, cov_type="nonrobust").bse
    others = {
        hac: lambda: window.fit(OLS(), y, xs, cov_type="HAC", cov_kwds={"maxlags": 6}).bse,
        rolling: partial(reference.fit_with_statsmodels, frame, y, xs, WINDOW, True),
        loop: partial(reference.compute_hac_errors, *arrays, WINDOW, 6),
    }
    times, results = measure_runtimes(calls | others)
    assert_close(results["OLS, nonrobust"][xs], results[rolling])
    assert_close(results[hac][WINDOW - 1 :], results[loop])
    workload, fit_count = "`bse`: 5,040 rows, 5 regressors", len(results[loop])
    yield from format_rows(workload, times, fit_count, calls, [rolling])
    yield from format_rows("", times, fit_count, [hac], [loop])


def time_common_tools():
    frame, (y,), xs = datasets.make_wide_frame(2520, 1, 5)
    arrays, loop = (frame[xs].to_numpy(), frame[y].to_numpy(), WINDOW, 2), "scikit-learn in a loop"
    workload = "2,520 rows, 5 regressors"
    for method, peer, call in (
        ("OLS", "RollingOLS", partial(reference.fit_with_statsmodels, frame, y, xs, WINDOW)),
        ("PCR(2)", loop, partial(reference.fit_pcr_with_sklearn, *arrays)),
        ("PLSR(2)", loop, partial(reference.fit_plsr_with_sklearn, *arrays)),
    ):
        calls = build_calls(lambda: frame.pcareg.rolling(WINDOW), y, xs, [method])
        times, results = measure_runtimes(calls | {peer: call})
        assert_close(results[method][xs][-len(results[peer]) :], results[peer])
        yield from format_rows(workload, times, len(frame) - WINDOW + 1, [method], [peer])
        workload = ""


ONE_REGRESSOR_SHAPES = [(2520, 1), (5_000_000, 1), (5040, 100), (5040, 3000)]
WIDE_SHAPES = [(2520, 1, 3), (2520, 1, 5), (5040, 200, 5)]
OTHER_WORKLOADS = [
    *(time_many_regressors, time_ridge, time_pooled_windows, time_pca_residuals),
    *(time_neutralisation, time_pairs, time_standard_errors, time_common_tools),
]


def build_tables():
    return [
        pd.DataFrame([row for shape in ONE_REGRESSOR_SHAPES for row in time_one_regressor(*shape)]),
        pd.DataFrame([*(time_wide_frame(*shape) for shape in WIDE_SHAPES), time_long_frame()]),
        pd.DataFrame([row for workload in OTHER_WORKLOADS for row in workload()]),
    ]
