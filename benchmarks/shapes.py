"""Shapes other than the headline ones, and how the cost grows."""

from functools import partial

import pandas as pd
import polars as pl

from pcareg_accessor import set_options

from . import datasets, reference_implementations
from .peers import ESTIMATORS, compute_coefficients
from .timing import format_duration, format_ratio, measure_runtimes


def build_wide_calls(frame, ys, xs, length=252, **options):
    window = frame.pcareg.rolling(length, **options)
    return {
        name: partial(compute_coefficients, window, e, ys, xs) for name, e in ESTIMATORS.items()
    }


def _compare_with_polars(shape, calls, frame, ys, xs, length, over=None):
    table = pl.from_pandas(frame)
    peers = {
        name: partial(reference_implementations.fit_with_polars, name, table, ys, xs, length, over)
        for name in reference_implementations.POLARS
    }
    times, _ = measure_runtimes(calls | peers, 0.3)
    peer = min(times[name] for name in peers)
    row = {
        "shape": shape,
        "faster polars OLS, per fit": format_duration(peer / len(frame) / len(ys)),
    }
    return row | {name: format_ratio(peer / times[name]) for name in calls}


def compare_shapes():
    for days, targets, k, length in (
        *((3000, targets, k, 120) for k in (2, 7, 17) for targets in (3, 70)),
        (10_000_000, 1, 2, 252),
        (1_000_000, 1, 2, 100_000),
    ):
        frame, ys, xs = datasets.make_wide_frame(days, targets, k)
        shape = f"{days:,} rows × {targets}, {k} regressors, window {length:,}"
        yield _compare_with_polars(
            shape, build_wide_calls(frame, ys, xs, length), frame, ys, xs, length
        )
    frame, xs = datasets.make_long_frame(24, 50_000, 2)

    def fit_groups(estimator):
        window = frame.pcareg.groupby("ticker").rolling(12, on="date")
        return compute_coefficients(window, estimator, "ret", xs)

    calls = {name: partial(fit_groups, estimator) for name, estimator in ESTIMATORS.items()}
    shape = "50,000 groups of 24 rows, 2 regressors, window 12"
    yield _compare_with_polars(shape, calls, frame, ["ret"], xs, 12, "ticker")


def _measure_cost_ratio(change, before, after):
    times = {
        name: measure_runtimes({0: before[name], 1: after[name]}, 0.4)[0] for name in ESTIMATORS
    }
    return {"change": change} | {n: f"{t[1] / t[0]:.2f}×" for n, t in times.items()}


def _call_on_one_thread(call):
    with set_options(threads=1):
        return call()


def _compare_per_target_regressors(frame, ys, market):
    returns, sectors = frame[ys], datasets.make_wide_frame(len(frame), len(ys), 1, seed=1)[0][ys]
    cube = datasets.convert_to_dataset(frame, ys)
    cube["sector"] = datasets.convert_to_dataset(sectors, ys)["ret"]
    forms = [
        (cube.pcareg.rolling(date=252), "ret", ["sector", market]),
        (returns.pcareg.rolling(252), None, {"sector": sectors, market: frame[market]}),
    ]
    calls = (
        {name: partial(compute_coefficients, window, e, y, x) for name, e in ESTIMATORS.items()}
        for window, y, x in forms
    )
    return _measure_cost_ratio("a dict of per-target regressors for xarray, 2 regressors", *calls)


def measure_scaling():
    frame, ys, xs = datasets.make_wide_frame(5040, 500, 3)
    clean = build_wide_calls(frame, ys, xs, min_periods=120)
    window = datasets.convert_to_dataset(frame, ys).pcareg.rolling(date=252, min_periods=120)
    cube = {
        name: partial(compute_coefficients, window, e, "ret", xs) for name, e in ESTIMATORS.items()
    }
    yield _measure_cost_ratio("xarray for pandas", clean, cube)
    yield _compare_per_target_regressors(frame, ys, xs[0])
    for scattered, kind in (False, "listings and delistings"), (True, "scattered at random"):
        incomplete = build_wide_calls(
            datasets.remove_values(frame, ys, scattered), ys, xs, min_periods=120
        )
        yield _measure_cost_ratio(f"25% missing: {kind}", clean, incomplete)
    more = build_wide_calls(*datasets.make_wide_frame(5040, 5000, 3), min_periods=120)
    yield _measure_cost_ratio("5,000 targets for 500", clean, more)
    more = build_wide_calls(*datasets.make_wide_frame(50_400, 500, 3), min_periods=120)
    yield _measure_cost_ratio("50,400 rows for 5,040", clean, more)
    series = datasets.make_wide_frame(1_000_000, 1, 3)
    longer = build_wide_calls(*datasets.make_wide_frame(10_000_000, 1, 3))
    yield _measure_cost_ratio(
        "one series: 10 million rows for 1 million", build_wide_calls(*series), longer
    )
    alone = {name: partial(_call_on_one_thread, call) for name, call in longer.items()}
    yield _measure_cost_ratio("one series: one thread for two", longer, alone)
    yield _measure_cost_ratio(
        "window 100,000 for 252", build_wide_calls(*series), build_wide_calls(*series, 100_000)
    )


def build_tables():
    return [pd.DataFrame(compare_shapes()), pd.DataFrame(measure_scaling())]
