"""Every feature through every interface, against the plain rolling call on the same data."""

from functools import partial

import numpy as np
import pandas as pd

from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge

from . import datasets
from .timing import format_duration, format_ratio, measure_runtimes

SIZES = {"small": (1260, 4), "large": (5040, 200)}
REGRESSOR_COUNT = 4


class Interface:
    """Regressions as a wide frame, a Dataset, a long frame, or one Series with as many rows."""

    def __init__(self, kind, day_count, ticker_count):
        shape = (day_count * ticker_count, 1) if kind == "Series" else (day_count, ticker_count)
        frame, ys, xs = datasets.make_wide_frame(*shape, REGRESSOR_COUNT)
        frame = frame.assign(w=np.random.default_rng(0).uniform(0.5, 2, len(frame)))
        self.kind, self.data, self.variables, self.weights = kind, frame, ("ret", xs), "w"
        if kind == "wide":
            self.variables = ys, xs
        elif kind == "xarray":
            self.data = datasets.convert_to_dataset(frame, ys)
        elif kind == "grouped":
            panel = frame.reset_index().melt(["date", "w", *xs], ys, "ticker", "ret")
            self.data = panel.sort_values("date", kind="stable", ignore_index=True)
        else:
            self.data, self.variables, self.weights = frame[ys[0]], (frame[xs],), frame["w"]

    def create_window(self, name="rolling", length=252, **options):
        accessor, arguments = self.data.pcareg, [length] * (name == "rolling")
        if self.kind == "grouped":
            accessor, options = accessor.groupby("ticker"), {"on": "date", **options}
        if self.kind == "xarray":
            arguments = [{"date": length} if arguments else "date"]
        return getattr(accessor, name)(*arguments, **options)

    def estimate_under_window(self, **window):
        return self.create_window(**window).plsr(*self.variables, n_components=2)

    def estimate_with_options(self, weighted=False, n_components=2, **options):
        options |= {"n_components": n_components, "weights": self.weights if weighted else None}
        return self.create_window().plsr(*self.variables, **options)

    def read_fit_output(self, name, estimator=None, **options):
        fit = self.create_window().fit(estimator or PLSR(2), *self.variables, **options)
        return value() if callable(value := getattr(fit, name)) else value

    def read_comparison_output(self, name, check=0):
        comparison = self.create_window().compare(*self.variables, 2, check=check)
        return value() if callable(value := getattr(comparison, name)) else value


WINDOWS = {
    'rolling("365D")': {"length": "365D"},
    'rolling("12M")': {"length": "12M"},
    "rolling(252, halflife=63)": {"halflife": 63},
    "expanding()": {"name": "expanding"},
    "ewm(halflife=63)": {"name": "ewm", "halflife": 63},
    'ewm(halflife="90D")': {"name": "ewm", "halflife": "90D"},
    "horizon=21": {"horizon": 21},
    'at="ME"': {"at": "ME"},
}
OPTIONS = {
    "weights=": {"weighted": True},
    "n_components=0.9": {"n_components": 0.9},
    'n_components="cv"': {"n_components": "cv"},
    'missing="drop_columns"': {"missing": "drop_columns"},
}
OUTPUTS = [
    *("params", "status", "rsquared", "resid_std", "durbin_watson", "half_life", "resid"),
    *("predict", "zscore", "contributions", "x_loadings", "x_scores", "y_scores", "vip"),
    *("to_long", "to_dataset", "summary", "bse", "pvalues", "conf_int"),
]
OTHER_OUTPUTS = {
    "Ridge fit.params": ("params", Ridge(), {}),
    "PCR fit.x_loadings": ("x_loadings", PCR(2), {}),
    "TLS fit.eigenvalues": ("eigenvalues", TLS(), {}),
    "OLS fit.bse, nonrobust": ("bse", OLS(), {"cov_type": "nonrobust"}),
    "OLS fit.pvalues, nonrobust": ("pvalues", OLS(), {"cov_type": "nonrobust"}),
    "OLS fit.bse, HAC": ("bse", OLS(), {"cov_type": "HAC", "cov_kwds": {"maxlags": 6}}),
}
FEATURES = {
    **{label: partial(Interface.estimate_under_window, **each) for label, each in WINDOWS.items()},
    **{label: partial(Interface.estimate_with_options, **each) for label, each in OPTIONS.items()},
    **{f"fit.{name}": partial(Interface.read_fit_output, name=name) for name in OUTPUTS},
    **{
        label: partial(Interface.read_fit_output, name=name, estimator=estimator, **options)
        for label, (name, estimator, options) in OTHER_OUTPUTS.items()
    },
    "compare(check=0).params": partial(Interface.read_comparison_output, name="params"),
    "compare(check=0).scores": partial(Interface.read_comparison_output, name="scores"),
    "compare().summary": partial(Interface.read_comparison_output, name="summary", check="auto"),
}


def measure_cost_ratio(feature, interface):
    calls = {"plain": interface.estimate_under_window, "feature": partial(feature, interface)}
    times, _ = measure_runtimes(calls, 0.1)
    return format_ratio(times["feature"] / times["plain"])


def build_tables():
    interfaces = {
        f"{kind}, {size}": Interface(kind, *shape)
        for size, shape in SIZES.items()
        for kind in ("wide", "xarray", "grouped", "Series")
    }
    times, _ = measure_runtimes({n: each.estimate_under_window for n, each in interfaces.items()})
    rows = [{"call": "`rolling(252).plsr`"} | {n: format_duration(t) for n, t in times.items()}]
    for label, feature in FEATURES.items():
        ratios = {name: measure_cost_ratio(feature, each) for name, each in interfaces.items()}
        rows.append({"call": f"`{label}`"} | ratios)
    return [pd.DataFrame(rows)]
