"""``pairs=``, against fresh fits and against one call for each pair."""

import tracemalloc
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, TLS, limits
from samples import (
    apply_window,
    assert_close,
    ignore_pcareg_warnings,
    list_attributes,
    make_returns,
)

pytestmark = ignore_pcareg_warnings

TICKERS = list("abcdefghi")


def make_prices(row_count=50):
    frame = make_returns(row_count, TICKERS[:2], TICKERS[2:], gaps=0.02)
    frame.iloc[:15, 3] = np.nan
    return frame


def convert_to_array(frame):
    return xr.DataArray(frame[TICKERS], dims=["time", "ticker"], name="price")


@pytest.mark.parametrize("estimator", [OLS(), TLS()], ids=repr)
@pytest.mark.parametrize("window", [{"window": 20, "min_periods": 12}, {"halflife": 9}], ids=str)
def test_all_pairs_match_fresh_fits(estimator, window):
    frame, pairs = make_prices(), list(combinations(TICKERS, 2))
    expected = [
        oracles.compute_params(frame, estimator, y, [x], weights="w", **window) for y, x in pairs
    ]
    params = (
        apply_window(frame[::-1].pcareg, **window)
        .fit(estimator, pairs="all", weights="w")
        .params[::-1]
    )
    assert params.columns.names == ["term", "target", "regressor"]
    assert params.columns.tolist() == [
        (term, *pair) for term in ("const", "slope") for pair in pairs
    ]
    assert_close(params.to_numpy().reshape(50, 2, -1).transpose(2, 0, 1), expected)

    dataset = xr.Dataset({"price": convert_to_array(frame), "w": frame["w"]})
    cube = (
        apply_window(dataset.pcareg, dim=("time",), **window)
        .fit(estimator, pairs="ticker", weights="w")
        .params
    )
    assert list(zip(cube["target"].values, cube["regressor"].values, strict=True)) == pairs
    assert_close(cube.to_dataarray().transpose("pair", "time", "variable"), expected)


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("options", [{}, {"step": 7}], ids=str)
def test_every_output_equals_that_of_a_single_pair(is_grouped, options):
    frame = make_prices(90)
    accessor = frame.pcareg.groupby(np.arange(90) % 2) if is_grouped else frame.pcareg
    rolling, pairs = accessor.rolling(30, 20, **options), [("d", "a"), ("a", "d"), ("c", "a")]
    fit, expected = rolling.fit(TLS(), pairs=pairs), rolling.fit(TLS(), "a", "d")
    selected = fit.select(target="a", regressor="d")
    for name in list_attributes(TLS()):
        actual, single, values = (
            value() if callable(value := getattr(each, name)) else value
            for each in (fit, selected, expected)
        )
        actual = actual.to_numpy().reshape(len(actual), -1, 3)[..., 1].reshape(values.shape)
        np.testing.assert_allclose(actual, values, 1e-9, 1e-12, err_msg=name)
        np.testing.assert_allclose(single, values, 1e-9, 1e-12, err_msg=name)


def test_whole_samples_exports_and_plots():
    frame = make_prices()
    whole = frame.pcareg.fit(OLS(), TICKERS[:3], pairs="all")
    assert_close(whole.params.loc["a", "c"], frame.pcareg.ols("a", "c"))
    assert_close(whole.predict(frame), whole.fittedvalues)
    assert whole.select(target="a", regressor="c").to_statsmodels().nobs == whole.nobs["a", "c"]
    fit = frame.pcareg.rolling(20, 12).fit(OLS(), TICKERS[:3], pairs="all")
    assert "3 pairs" in fit.summary() and len(fit.plot().get_lines()) == 3
    assert_close(fit.window(frame.index[-1]).params["slope"], fit.params["slope"].iloc[-1])
    table = fit.to_long().query("target == 'a' and regressor == 'c' and term == 'slope'")
    assert_close(table["params"], fit.params["slope", "a", "c"])
    exported = fit.to_dataset()["params"].sel(target="a", regressor="c", term="slope")
    assert_close(exported, table["params"])
    cube = convert_to_array(frame).to_dataset().pcareg.fit(OLS(), pairs="ticker")
    assert_close(cube.predict(convert_to_array(frame).to_dataset()), cube.fittedvalues)
    assert_close(cube.half_life.sel(target="a", regressor="c"), whole.half_life["a", "c"])


def test_dask_equals_memory():
    frame = make_prices()[TICKERS]
    expected = frame.pcareg.rolling(20, 12).fit(TLS(), pairs="all")
    for window in {"window": 20, "min_periods": 12}, {}:
        lazy = apply_window(dd.from_pandas(frame, npartitions=3).pcareg, **window)
        assert_close(
            lazy.tls(pairs="all").compute(), apply_window(frame.pcareg, **window).tls(pairs="all")
        )
    chunked = convert_to_array(frame).to_dataset().chunk(time=17, ticker=4)
    lazy = chunked.pcareg.rolling(time=20, min_periods=12).fit(TLS(), pairs="ticker")
    assert_close(lazy.zscore().compute(), expected.zscore())


def test_screening_the_last_date_copies_no_column_for_each_pair():
    def screen_pairs(frame):
        fit = frame.pcareg.rolling(252, at=frame.index[-1:]).fit(TLS(), pairs="all")
        return fit.params, fit.resid / fit.resid_std, fit.half_life

    days = pd.bdate_range("2010", periods=2000)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 200)), days).cumsum()
    screen_pairs(frame.iloc[:, :9])  # compiles
    tracemalloc.start()
    *_, half_lives = screen_pairs(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 19_900 / 4
    assert_close(half_lives[7, 150].iloc[0], frame[-252:].pcareg.fit(TLS(), 7, 150).half_life)


def test_oversized_result_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "get_memory_limit", lambda: 1 << 30)
    frame = pd.DataFrame(np.ones((2520, 500)))
    for call in (
        frame.pcareg.rolling(252).tls,
        lambda pairs: frame.pcareg.rolling(252).fit(OLS(), pairs=pairs),
    ):
        with pytest.raises(limits.TooLargeError, match=r"5\.0 GB.*at="):
            call(pairs="all")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": "a", "pairs": "all"}, TypeError, "omit x"),
        ({"pairs": ("a", "b")}, TypeError, "a list such as"),
        ({"pairs": [("a", "a")]}, ValueError, "both a target"),
        ({"pairs": [("a", "b")] * 2}, ValueError, "more than once"),
        ({"pairs": [("a", "z")]}, KeyError, "pairs names 'z'"),
        ({"y": ["a"], "pairs": "all"}, ValueError, "at least two"),
    ],
)
def test_invalid_pairs_raise(arguments, error, message):
    with pytest.raises(error, match=message):
        make_prices().pcareg.ols(**arguments)
