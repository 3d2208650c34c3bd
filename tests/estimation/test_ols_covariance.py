"""The covariance estimators of OLS, and Fama-MacBeth, against statsmodels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.stattools import durbin_watson

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS
from samples import (
    X,
    arrange_by_target,
    assert_close,
    build_accessor,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings

COVARIANCES = [
    ("nonrobust", None),
    ("HC0", None),
    ("HAC", {"maxlags": 4}),
    ("HAC", {"maxlags": 45}),
    ("cluster", {"groups": "u"}),
    ("cluster", {"groups": ["u", "v"]}),
]
WINDOWS = [{"window": 30, "min_periods": 15}, {"halflife": "40D"}, {"window": "3M", "horizon": 3}]


@parametrize_interface
@pytest.mark.parametrize(
    ("cov_type", "cov_kwds", "window"),
    [
        (*pair, window)
        for pair in COVARIANCES
        for window in WINDOWS
        if pair[0] != "nonrobust" or "halflife" not in window
    ],
    ids=str,
)
def test_covariances_match_statsmodels(interface, cov_type, cov_kwds, window):
    intercept = "horizon" not in window
    frame = make_returns(50, gaps=0.02).assign(u=np.arange(50) % 11, v=np.arange(50) // 3)
    accessor, target = build_accessor(interface, frame, **window)
    fit = accessor.fit(
        OLS(intercept=intercept), target, X, weights="w", cov_type=cov_type, cov_kwds=cov_kwds
    )
    actual = [
        arrange_by_target(interface, r)[1]
        for r in (fit.bse, fit.pvalues, *fit.conf_int(), fit.cov_params())
    ]
    assert (np.isnan(actual[0]) == np.isnan(arrange_by_target(interface, fit.params)[1])).all()
    checked_count = 0
    for row, (columns, y, weights) in enumerate(
        oracles.iterate_windows(frame, "q", [*X, "u", "v"], "w", **window)
    ):
        if np.isnan(actual[0][row, 0]):
            continue
        x, keywords = columns[:, :3], cov_kwds
        if cov_type == "cluster":
            keywords = {
                "groups": columns[:, 3 if cov_kwds["groups"] == "u" else slice(3, 5)].astype(int)
            }
        results = sm.WLS(y, sm.add_constant(x) if intercept else x, weights).fit(
            cov_type=cov_type, cov_kwds=keywords
        )
        if (is_negative := np.diag(results.cov_params()) < 0).any():
            assert (np.isinf(actual[0][row]) == is_negative).all()
            continue
        expected = results.bse, results.pvalues, *results.conf_int().T, results.cov_params().ravel()
        for values, reference in zip(actual, expected, strict=True):
            assert_close(values[row], reference, 1e-9)
        checked_count += 1
    assert checked_count > 10


@pytest.mark.parametrize(("cov_type", "cov_kwds"), COVARIANCES, ids=str)
def test_to_statsmodels_and_dask_use_the_same_covariance(cov_type, cov_kwds):
    frame = make_returns().assign(u=list("abcdefghij") * 9, v=np.arange(90) // 3)[
        [*X, "p", "u", "v"]
    ]
    x = None if cov_kwds == {"groups": ["u", "v"]} else X  # cluster columns are never implied
    eager, lazy = (
        data.pcareg.rolling(60).fit(OLS(), "p", x, cov_type=cov_type, cov_kwds=cov_kwds)
        for data in (frame, dd.from_pandas(frame, npartitions=3))
    )
    assert_close(eager.window(frame.index[-1]).to_statsmodels().bse, eager.bse.iloc[-1])
    assert_close(lazy.bse.compute(), eager.bse)


def test_to_statsmodels_arguments():
    frame = make_returns().assign(one=1.0)
    fit = frame.pcareg.fit(OLS(intercept=False), "p", ["one", *X])
    assert fit.to_statsmodels().rsquared == pytest.approx(frame.pcareg.fit(OLS(), "p", X).rsquared)
    assert fit.to_statsmodels(cov_type="HC3").cov_type == "HC3"
    decayed = frame.pcareg.ewm(halflife=20).fit(OLS(), "p", X).window(frame.index[-1])
    assert decayed.to_statsmodels().cov_type == "HC0"


@pytest.mark.parametrize("noise", [1e-5, 1e-7, 1e-9])
def test_nearly_exact_fits_match_statsmodels(noise):
    frame = make_returns().assign(p=lambda f: 2 * f.a - f.b + noise * f.w)
    fit = frame.pcareg.rolling(60).fit(OLS(), "p", X, cov_type="nonrobust")
    results = sm.OLS(frame["p"][-60:], sm.add_constant(frame[X][-60:])).fit()
    assert_close(fit.bse.iloc[-1], results.bse, 1e-14 / noise)
    assert_close(fit.durbin_watson.iloc[-1], durbin_watson(results.resid), 1e-14 / noise)


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds", "message"),
    [
        ("HAC", None, '"maxlags"'),
        ("HAC", {"lags": 3}, "'lags'.*'maxlags'"),
        ("HAC", {"maxlags": -1}, "maxlags.*at least 0"),
        (None, {"maxlags": 3}, "'maxlags'.*HAC"),
        ("cluster", {"groups": ["a", "b", "c"]}, "one column label or a list of two"),
        ("cluster", {"groups": np.arange(90)}, "assign"),
        ("cluster", {"groups": "sector"}, "names .?'sector"),
        ("HC3", None, '"HC0", "HAC" or "cluster"'),
    ],
)
def test_invalid_covariance_arguments_raise(cov_type, cov_kwds, message):
    with pytest.raises((KeyError, ValueError), match=message):
        make_returns().pcareg.fit(OLS(), "p", X, cov_type=cov_type, cov_kwds=cov_kwds)


@pytest.mark.parametrize("maxlags", [0, 5])
def test_fama_macbeth_matches_statsmodels(maxlags):
    tickers = [f"t{i}" for i in range(12)]
    panel = convert_to_long(make_returns(40, y=tickers, gaps=0.03), tickers).sample(
        frac=1, random_state=0
    )
    panel["size"] = np.random.default_rng(0).normal(size=len(panel))
    valid = panel[np.isfinite(panel["ret"]) & (panel["w"] > 0) & np.isfinite(panel["w"])]
    slopes = [np.polyfit(day["size"], day["ret"], 1)[0] for _, day in valid.groupby("time")]
    results = sm.OLS(slopes, np.ones(len(slopes))).fit(
        cov_type="HAC", cov_kwds={"maxlags": maxlags}
    )
    expected = [*results.params, *results.bse, *results.tvalues, *results.pvalues, len(slopes)]
    dataset = panel.set_index(["time", "ticker"]).to_xarray()
    for fit in (
        panel.pcareg.groupby("time", sort=False).fit(OLS(), "ret", "size", weights="w"),
        dataset.pcareg.fit(OLS(), "ret", "size", weights="w", dim="ticker"),
    ):
        np.testing.assert_allclose(fit.fama_macbeth(maxlags).loc["size"], expected, rtol=1e-9)
    with pytest.raises(ValueError, match="for each time"):
        panel.pcareg.groupby("ticker").fit(OLS(), "ret", "size").fama_macbeth()
    assert isinstance(fit.fama_macbeth(), pd.DataFrame)
