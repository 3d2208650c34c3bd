"""Dimensions, coordinates and mistakes in the xarray calls."""

import numpy as np
import pytest
import xarray as xr

from pcareg_accessor import OLS, PLSR, TLS, pcareg
from samples import X, Y, assert_close, convert_to_dataset, make_returns


def test_the_targets_dimensions_and_coordinates_are_kept():
    dataset = convert_to_dataset(make_returns()).assign_coords(
        sector=("ticker", ["x", "y"]), source="test"
    )
    for data in dataset, dataset.transpose("ticker", "time"):
        betas = pcareg(data).rolling(time=20).ols("ret", X)
        assert list(betas) == ["const", *X]
        assert betas["a"].dims == data["ret"].dims
        assert betas["a"].coords.equals(data["ret"].coords)
    whole = dataset.rename(time="day").pcareg.ols("ret", X, dim="day")
    assert whole["a"].dims == ("ticker",)
    assert_close(whole["a"], make_returns().pcareg.ols(Y, X)["a"])


def test_every_dimension_broadcasts():
    rng = np.random.default_rng(0)
    dataset = xr.Dataset({
        "y": (("ticker", "time", "venue"), rng.normal(size=(2, 40, 3))),
        "z": (("time", "venue"), rng.normal(size=(40, 3))),
        "own": (("time", "ticker"), rng.normal(size=(40, 2))),
        "model": (("source", "time"), rng.normal(size=(2, 40))),
        "w": (("venue", "time"), rng.uniform(size=(3, 40))),
    })  # fmt: skip
    for weights in None, "w":
        betas = dataset.pcareg.rolling(time=15).ols(["y", "z"], ["own", "model"], weights=weights)
        assert betas["own"].dims == ("ticker", "time", "venue", "source", "target")
        for index in np.ndindex(2, 3, 2):
            at = dict(zip(("ticker", "venue", "source"), index, strict=True))
            frame = dataset.isel(at).to_dataframe()
            expected = frame.pcareg.rolling(15).ols(["y", "z"], ["own", "model"], weights=weights)
            assert_close(betas["own"].isel(at), expected["own"])


def test_feature_dim():
    frame = make_returns()
    dataset = convert_to_dataset(frame)
    dataset["factors"] = dataset[["a", "b"]].to_dataarray("factor")
    fit = dataset.pcareg.rolling(time=20).fit(
        PLSR(2), "ret", ["factors", "c"], feature_dim="factor"
    )
    expected = frame.pcareg.rolling(20).fit(PLSR(2), Y, X)
    assert fit.params["factors"].dims == ("time", "ticker", "factor")
    assert_close(fit.params["factors"].sel(factor="b"), expected.params["b"])
    assert_close(fit.params["c"], expected.params["c"])
    assert_close(
        fit.x_loadings["factors"].sel(factor="a", component=2), expected.x_loadings[2]["a"]
    )
    assert "factor" not in fit.resid.coords
    whole = dataset.pcareg.fit(OLS(), "ret", ["factors", "c"], feature_dim="factor")
    xr.testing.assert_allclose(whole.predict(dataset.isel(factor=[1, 0])), whole.fittedvalues)


def test_joint_targets_are_the_listed_ones():
    frame = make_returns()
    dataset = convert_to_dataset(frame).assign(other=lambda d: d["w"] * d["a"])
    betas = dataset.pcareg.expanding("time").plsr(["ret", "other"], X, n_components=1, joint=True)
    for ticker in Y:
        pair = frame.assign(other=frame.w * frame.a).pcareg.expanding()
        expected = pair.plsr([ticker, "other"], X, n_components=1, joint=True)
        assert_close(betas["b"].sel(ticker=ticker), expected["b"])


def test_on_and_one_window():
    frame = make_returns()
    dataset = convert_to_dataset(frame[::-1]).rename_dims(time="row").reset_index("time")
    with pytest.raises(ValueError, match="on='time'"):
        dataset.pcareg.rolling(row=20).ols("ret", X)
    fit = dataset.pcareg.rolling(row="60D", on="time").fit(TLS(), "ret", X)
    expected = frame.pcareg.rolling("60D").fit(TLS(), Y, X)
    assert_close(fit.params["a"][::-1], expected.params["a"])
    one = fit.window(frame.index[50], ticker="q")
    assert_close(one.resid, expected.window(frame.index[50], "q").resid)
    assert list(one.x_loadings) == [*X, "ret"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: d.pcareg.rolling(tme=20), KeyError, "'tme'.*Did you mean 'time'"),
        (lambda d: d.pcareg.rolling(20), TypeError, r"rolling\(time=252\)"),
        (lambda d: d.pcareg.ols("rets", X), KeyError, "Did you mean 'ret'"),
        (
            lambda d: d.pcareg.ols("ret", X, feature_dim="factor"),
            ValueError,
            "not a dimension of x",
        ),
        (lambda d: d.assign(s=1.0).pcareg.ols("ret", "s"), ValueError, "'s' does not vary"),
        (
            lambda d: d.assign(s=d.a.astype(str)).pcareg.ols("ret", "s"),
            TypeError,
            "'s' is not numeric",
        ),
        (
            lambda d: d.isel(time=[0, 0, 1]).pcareg.expanding().ols("ret", X),
            ValueError,
            "more than once",
        ),
    ],
)
def test_invalid_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(convert_to_dataset(make_returns()))
