"""``.pcareg`` on a Series or a DataArray gives what the same call on a table gives."""

import pandas as pd
import pytest
import xarray as xr

from pcareg_accessor import OLS, pcareg
from samples import X, Y, assert_close, convert_to_dataset, convert_to_long, make_returns

CALLS = {
    "ols": {"intercept": False},
    "tls": {"error_ratio": 2.0},
    "pcr": {"n_components": 2, "scale": False},
    "plsr": {"n_components": 2, "missing": "drop_columns"},
    "ridge": {"penalty": 0.5},
}


@pytest.mark.filterwarnings("ignore:.* of the windows leave out")
@pytest.mark.parametrize("name", CALLS)
def test_coefficients_equal_those_of_a_table(name):
    frame, options = make_returns(gaps=0.01)[:-1], CALLS[name]
    expected = getattr(frame.pcareg.rolling(30, 20), name)("p", X, weights="w", **options)
    actual = getattr(pcareg(frame["p"]).rolling(30, 20), name)(
        frame[X][::-1], weights=frame["w"][::-1], **options
    )
    pd.testing.assert_frame_equal(actual, expected)
    dataset = convert_to_dataset(frame)
    rolling = pcareg(dataset["ret"]).rolling(time=30, min_periods=20)
    for x in dataset[X], frame[X]:
        actual = getattr(rolling, name)(x, weights=dataset["w"], **options)
        assert_close(actual.sel(ticker="p", drop=True).to_dataframe(), expected)


def test_fits_and_comparisons_equal_those_of_a_table():
    frame = make_returns()
    stock, table = frame["p"].pcareg.ewm(halflife=20), frame.pcareg.ewm(halflife=20)
    assert stock.fit(OLS(), frame["a"]).summary() == table.fit(OLS(), "p", "a").summary()
    pd.testing.assert_frame_equal(
        stock.compare(frame[X], 2).scores, table.compare("p", X, 2).scores
    )


def test_grouped_series():
    frame = make_returns()
    stacked = convert_to_long(frame).set_index(["ticker", "time"])["ret"]
    betas = stacked.pcareg.groupby("ticker").rolling(30).ols(frame["a"])
    assert_close(betas["a"].unstack("ticker"), frame.pcareg.rolling(30).ols(Y, "a")["a"])


@pytest.mark.parametrize(
    "names", [(None, None), ("Close", "Close"), ("x", None), (None, "y"), (0, 1)]
)
def test_names_do_not_matter(names):
    frame = make_returns()
    stock, market = (frame[label].rename(name) for label, name in zip("pa", names, strict=True))
    expected = frame.pcareg.rolling(30).ols("p", "a")
    assert_close(stock.pcareg.rolling(30).ols(market), expected)
    cube = xr.DataArray(stock).pcareg.rolling(time=30).ols(xr.DataArray(market))
    assert_close(cube.to_dataarray().T, expected)


def test_missing_arguments_raise():
    frame = make_returns()
    with pytest.raises(TypeError, match="pass the regressors"):
        frame["p"].pcareg.ols(None)
    with pytest.raises(TypeError, match="feature_dim"):
        convert_to_dataset(frame)["ret"].pcareg.pca(n_components=1)
