"""Seeded data, and the three interfaces that a call can use."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge

X = ["a", "b", "c"]
Y = ["p", "q"]
COMPARED_ESTIMATORS = [OLS(), TLS(), PCR(2), PLSR(2)]  # by default
ESTIMATORS = [*COMPARED_ESTIMATORS, Ridge()]
INTERFACES = ["wide", "grouped", "xarray"]
ATTRIBUTES = [
    *("params", "nobs", "rsquared", "ssr", "fittedvalues", "resid", "orthogonal_resid"),
    *("predict", "hedged", "zscore", "bse", "tvalues", "pvalues", "n_components"),
    *("x_explained", "y_explained", "eigenvalues", "x_loadings", "x_scores", "y_loadings"),
    *("resid_std", "df_resid", "rsquared_adj", "durbin_watson", "half_life"),
    *("contributions", "cov_params"),
    *("x_weights", "x_rotations", "y_weights", "y_scores", "vip", "penalty"),
]

parametrize_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
# The samples' second and third eigenvalues are too close for PCR(2) to have finite errors.
parametrize_identified_estimator = pytest.mark.parametrize(
    "estimator", [OLS(), TLS(), PCR(1), PLSR(2), Ridge()], ids=repr
)
parametrize_interface = pytest.mark.parametrize("interface", INTERFACES)
ignore_pcareg_warnings = pytest.mark.filterwarnings("ignore::pcareg_accessor.PcaregWarning")


def list_attributes(estimator):
    """Those that the estimator declares. ``hasattr`` would hide an internal AttributeError."""
    return [name for name in ATTRIBUTES if name == "nobs" or name in estimator.outputs]


def read_attributes(fit):
    values = (getattr(fit, name) for name in list_attributes(fit.estimator))
    return [value() if callable(value) else value for value in values]


def make_returns(rows=90, x=X, y=Y, seed=0, gaps=0.0):
    """Correlated regressors, targets that depend on them, and weights `w`, on uneven dates."""
    rng = np.random.default_rng(seed)
    xs = rng.normal(size=(rows, len(x))) * np.linspace(1, 2, len(x)) + rng.normal(size=(rows, 1))
    ys = xs @ rng.uniform(0.3, 1, (len(x), len(y))) + 0.3 * rng.normal(size=(rows, len(y))) + 0.2
    values = np.column_stack([xs, ys, rng.uniform(0.2, 3, rows)])
    is_missing = rng.random(values.shape) < gaps
    values[is_missing] = rng.choice([np.nan, np.inf, -np.inf], is_missing.sum(), p=[0.8, 0.1, 0.1])
    values[rng.random(rows) < gaps, -1] = 0.0
    days = pd.to_timedelta(rng.choice([1, 1, 1, 3, 5], rows).cumsum(), "D")
    return pd.DataFrame(values, (pd.Timestamp("2020-01-01") + days).rename("time"), [*x, *y, "w"])


def convert_to_long(frame, y=Y):
    """The long form: a row for each time and ticker, with the target in `ret`."""
    parts = [frame.drop(columns=y).assign(ret=frame[name], ticker=name) for name in y]
    return pd.concat(parts).reset_index().sort_values("time", kind="stable")


def convert_to_dataset(frame, y=Y):
    dataset = xr.Dataset.from_dataframe(frame.drop(columns=y))
    return dataset.assign(ret=(("time", "ticker"), frame[y].to_numpy())).assign_coords(ticker=y)


def apply_window(accessor, window=None, dim=(), **options):
    """Apply a window that is described as the oracles take it."""
    if window is not None:
        return accessor.rolling(*([{dim[0]: window}] if dim else [window]), **options)
    return (accessor.ewm if "halflife" in options else accessor.expanding)(*dim, **options)


def build_accessor(interface, frame, y=Y, **window):
    """A windowed accessor on one form of the data, and what to pass as `y`."""
    if interface == "wide":
        return apply_window(frame.pcareg, **window), y
    if interface == "grouped":
        return apply_window(
            convert_to_long(frame, y).pcareg.groupby("ticker"), on="time", **window
        ), "ret"
    return apply_window(convert_to_dataset(frame, y).pcareg, dim=("time",), **window), "ret"


def arrange_by_target(interface, result, targets=2):
    """Any form's result on every row, as (target, row, everything else)."""
    if interface == "wide":
        return result.to_numpy().reshape(len(result), -1, targets).transpose(2, 0, 1)
    if interface == "grouped":
        return result.to_numpy().reshape(len(result) // targets, targets, -1).transpose(1, 0, 2)
    array = result.to_dataarray() if isinstance(result, xr.Dataset) else result
    last = ["variable"] * ("variable" in array.dims)
    return array.transpose("ticker", "time", ..., *last).values.reshape(
        targets, array.sizes["time"], -1
    )


def assert_close(actual, expected, tolerance=1e-10):
    """The same NaNs and infinities, and every row within `tolerance` of its largest entry."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    assert np.isfinite(expected).any(), "nothing to compare"
    np.testing.assert_array_equal(actual[np.isinf(expected)], expected[np.isinf(expected)])
    assert not np.isinf(actual[np.isfinite(expected)]).any()
    actual, expected = np.atleast_1d(
        *(np.where(np.isfinite(expected), v, 0.0) for v in (actual, expected))
    )
    excess = abs(actual - expected) - tolerance * abs(expected).max(axis=-1, keepdims=True)
    worst = np.unravel_index(excess.argmax(), excess.shape)
    assert excess[worst] <= 0, f"at {worst}: {actual[worst]!r} is not {expected[worst]!r}"
