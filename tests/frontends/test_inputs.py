"""The forms of `x`, `weights` and new data, and how each is matched with the rows."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PLSR, PcaregWarning, limits
from samples import X, Y, assert_close, convert_to_dataset, convert_to_long, make_returns

FRAME = make_returns()
SECTORS = make_returns(seed=1).set_axis(FRAME.index)[["q", "a", "p"]][::-1]
WEIGHTS = SECTORS.abs()


def compute_own_params(target, **window):
    """Fresh fits of one target on its own sector and `a`, with its own weights."""
    frame = FRAME.assign(sector=SECTORS[target], w=WEIGHTS[target])
    return oracles.compute_params(frame, OLS(), target, ["sector", "a"], weights="w", **window)


def test_each_target_gets_its_own_column():
    x = {"sector": SECTORS, "market": "a"}
    fit = FRAME.pcareg.rolling(30).fit(OLS(), Y, x, weights=WEIGHTS)
    cube = convert_to_dataset(FRAME).pcareg.rolling(time=30).ols("ret", x, weights=WEIGHTS)
    listed = FRAME.to_xarray().pcareg.rolling(time=30).ols(Y, x, weights=WEIGHTS)
    assert fit.params.columns.unique("term").tolist() == ["const", "sector", "market"]
    for target in Y:
        expected = compute_own_params(target, window=30)
        single = FRAME.pcareg.rolling(30).ols(target, x, weights=WEIGHTS)
        for actual in (
            fit.params.xs(target, axis=1, level="target"),
            fit.select(target).params,
            fit.to_dataset()["params"].sel(target=target),
            fit.to_long().query("target == @target")["params"].to_numpy().reshape(-1, 3),
            cube.sel(ticker=target).to_dataarray().T,
            listed.sel(target=target).to_dataarray().T,
            single,
        ):
            assert_close(actual, expected)
        assert_close(fit.window(FRAME.index[-1], target).params, expected[-1])


def test_fit_with_own_regressors_is_compared_with_shared_ones():
    rolling, x = FRAME.pcareg.rolling(30), {"sector": SECTORS, "a": "a"}
    own, shared = rolling.fit(OLS(), Y, x), rolling.fit(OLS(), Y, "a")
    for regressors, other in ("a", own), (x, shared):
        comparison = rolling.compare(Y, regressors, estimators={"other": other})
        expected = np.sqrt(((FRAME[Y] - other.predict()) ** 2).mean())
        assert_close(comparison.scores["rmse"].xs("other", level="method"), expected)
        assert_close(comparison.params["other"]["a"], other.params["a"])


@pytest.mark.parametrize("is_long", [False, True])
def test_fit_of_reordered_data_is_aligned_in_compare(is_long):
    def create_window(frame):
        accessor = frame.pcareg.groupby("ticker") if is_long else frame.pcareg
        return accessor.rolling(30, **({"on": "time"} if is_long else {}))

    data, y = (convert_to_long(FRAME).reset_index(drop=True), ["ret"]) if is_long else (FRAME, Y)
    shuffled = data.sample(frac=1, random_state=0, ignore_index=is_long)
    actual, expected = (
        create_window(data).compare(y, "a", estimators={"other": fit}, check=0)
        for fit in (
            create_window(shuffled).fit(OLS(), y[::-1], X),
            create_window(data).fit(OLS(), y, X),
        )
    )
    assert_close(actual.scores, expected.scores)
    assert_close(actual.params, expected.params)


def test_lists_and_arrays_of_regressors():
    expected = oracles.compute_params(FRAME, OLS(), "p", X, window=30, weights="w")
    rolling, cube = FRAME.pcareg.rolling(30), FRAME.to_xarray().pcareg.rolling(time=30)
    values = FRAME[X].to_numpy()
    for x, terms in (
        (["a", FRAME["b"][::-1], "c"], X),
        (values, ["x1", "x2", "x3"]),
        ({"u": values[:, 0], "v": FRAME["b"], "z": "c"}, ["u", "v", "z"]),
    ):
        actual = rolling.ols("p", x, weights=FRAME["w"].to_numpy())
        assert actual.columns.tolist() == ["const", *terms]
        assert_close(actual, expected)
        assert_close(cube.ols("p", x, weights=FRAME["w"][::-1]).to_dataframe(), expected)
    numbered = FRAME.set_axis(range(6), axis=1)
    assert numbered.pcareg.ols(3, np.array([0, 1])).index.tolist() == ["const", 0, 1]


@pytest.mark.parametrize("index", [None, "time", ["ticker", "time"]], ids=str)
def test_series_derived_from_a_long_frame_keeps_its_rows(index):
    panel = convert_to_long(FRAME).reset_index(drop=True)
    panel = panel.set_index(index) if index else panel

    def fit_groups(data, x, weights):
        return data.pcareg.groupby("ticker").rolling(30, on="time").ols("ret", x, weights=weights)

    squares = (panel["ret"] * panel["b"]).rename("product")
    expected = fit_groups(panel.assign(product=squares, w=panel["w"] ** 2), ["a", "product"], "w")
    assert_close(fit_groups(panel, ["a", squares], panel["w"] ** 2), expected)
    if isinstance(index, list):
        assert_close(fit_groups(panel, ["a", squares.swaplevel()[::-1]], panel["w"] ** 2), expected)
    else:
        lazy = dd.from_pandas(panel, npartitions=3, sort=False)
        x = {"a": "a", "product": lazy["ret"] * lazy["b"]}
        assert_close(fit_groups(lazy, x, lazy["w"] ** 2).compute(), expected)


def test_inputs_are_not_implied_targets():
    actual = FRAME.pcareg.ols(x={"market": FRAME["a"], "b": FRAME["c"]}, weights=FRAME["w"])
    assert actual.index.tolist() == Y


def test_input_that_only_shares_a_name_leaves_its_column_implied():
    frame = FRAME[["a", *Y]]
    assert frame.pcareg.ols(x={"lag": frame["p"].shift()}).index.tolist() == ["a", *Y]
    weights = frame["a"].abs()
    expected = frame.assign(w=weights).pcareg.ols("p", weights="w")
    assert_close(frame.pcareg.ols("p", weights=weights), expected)
    for data in dd.from_pandas(frame, npartitions=2), frame.to_xarray().chunk():
        for given in abs(data["a"]), weights:
            with pytest.raises(ValueError, match="named like the column 'a'"):
                data.pcareg.ols("p", weights=given)
        actual = data.pcareg.ols("p", weights=abs(data["a"]).rename("w")).compute()
        assert_close([actual[term] for term in expected.index], expected)
        own = data.assign(a=abs(data["a"]))
        assert list(own.pcareg.ols("p", weights=own["a"]).compute().keys()) == ["const", "q"]


def test_equal_labels_that_do_not_identify_rows_are_refused():
    newest_first = FRAME["a"][::-1].reset_index(drop=True)
    window = FRAME.reset_index().pcareg.rolling(30, on="time")
    with pytest.raises(ValueError, match=r"Index x by date.*x\.to_numpy"):
        window.ols("p", newest_first)
    panel = convert_to_long(FRAME).set_index("time").sort_index(kind="stable")
    reordered = panel.sort_values(["time", "ticker"], ascending=[True, False])
    with pytest.raises(ValueError, match="weights has more than one row"):
        panel.pcareg.groupby("ticker").ols("ret", "a", weights=reordered["ret"].abs())


def test_weights_of_a_higher_frequency_are_read_at_the_rows():
    expected = FRAME[::5].pcareg.ols("p", "a", weights="w")
    assert_close(FRAME[::5].pcareg.ols("p", "a", weights=FRAME["w"]), expected)


def test_weights_follow_the_dimensions_that_their_index_names():
    dataset, sizes = convert_to_dataset(FRAME), pd.Series({"q": 3.0, "p": 1.0})
    panel = convert_to_long(FRAME).assign(w=lambda rows: rows["ticker"].map(sizes))
    expected = panel.pcareg.ols("ret", X, weights="w")
    window = dataset.pcareg.expanding("time", pool="ticker")
    for weights in sizes.rename_axis("ticker"), panel.set_index(["ticker", "time"])["w"]:
        assert_close(window.ols("ret", X, weights=weights).to_dataarray()[:, -1], expected)
    with pytest.raises(ValueError, match="lies along 'Date', which y and x lack"):
        dataset.pcareg.ols("ret", X, weights=FRAME["w"].rename_axis("Date").to_xarray())


def test_xarray_fit_predicts_from_its_dict_and_from_one_ticker():
    dataset = convert_to_dataset(FRAME)
    fit = dataset["ret"].pcareg.fit(OLS(), {"sector": SECTORS})
    predicted = fit.predict({"sector": SECTORS}).sortby("time")
    assert_close(predicted.transpose(*fit.fittedvalues.dims), fit.fittedvalues)
    predicted = dataset.pcareg.fit(OLS(), "ret", X).predict(dataset.sel(ticker="q"))
    assert predicted["ticker"].values.tolist() == Y
    with pytest.raises(TypeError, match="a value for each new row"):
        fit.predict({"sector": 0.01})


def test_cross_section_is_matched_by_ticker():
    section = FRAME.set_axis([f"T{i}" for i in range(90)])
    actual = section["p"].pcareg.ols(section[X][::-1], weights=section["w"][::-1])
    assert_close(actual, FRAME.pcareg.ols("p", X, weights="w"))


def test_new_data_take_every_form_of_x():
    fit = FRAME.pcareg.fit(OLS(), Y, {"sector": SECTORS, "market": "a"})
    actual = fit.predict({"market": FRAME["a"][50:], "sector": SECTORS})
    assert_close(actual, fit.fittedvalues[50:])
    assert_close(
        fit.select("q").predict({"sector": SECTORS, "market": FRAME["a"]})[::-1],
        fit.fittedvalues["q"],
    )
    fit = FRAME["p"].pcareg.fit(OLS(), FRAME[X].to_numpy())
    assert_close(fit.predict(FRAME[X].to_numpy()[:9]), fit.fittedvalues[:9])
    dataset = convert_to_dataset(FRAME).assign(own=lambda d: d["ret"].roll(time=1))
    fit = dataset.pcareg.fit(OLS(), "ret", ["own", "a"])
    xr.testing.assert_allclose(fit.predict(dataset.isel(ticker=[1, 0])), fit.fittedvalues)
    assert_close(fit.select(ticker="q").predict(dataset), fit.fittedvalues.sel(ticker="q"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.ols(Y, {"s": SECTORS[["p"]]}), KeyError, "'s' needs a column.*'q'"),
        (lambda a: a.ols(Y, "a", weights=WEIGHTS[["q"]]), KeyError, "weights names 'p'"),
        (lambda a: a.ols("p", np.zeros(89)), ValueError, "89 rows and the data have 90"),
        (lambda a: a.ols("p", np.zeros((90, 2, 2))), ValueError, "shape"),
        (lambda a: a.ols("p", ["a", FRAME["b"].rename(None)]), TypeError, "named Series"),
        (lambda a: a.ols("p", ["a", FRAME["a"]]), ValueError, "'a' more than once"),
        (lambda a: a.ols("p", (FRAME["a"], "b")), TypeError, "holds a tuple"),
        (lambda a: a.ols("p", {"z": "p"}), ValueError, "'p' is both"),
        (lambda a: a.ols("p", "a", weights=[1.0] * 90), TypeError, "weights must be a label"),
        (lambda a: a.ols("p", "a", weights=-FRAME["w"]), ValueError, "negative"),
        (lambda a: a.ols(pairs="all", weights=WEIGHTS), ValueError, "Pass a Series"),
        (lambda a: a.fit(PLSR(1, joint=True), Y, {"s": SECTORS}), ValueError, "Omit joint"),
    ],
)
def test_invalid_inputs_raise(call, error, message):
    for data in FRAME, FRAME.to_xarray():
        with pytest.raises(error, match=message):
            call(data.pcareg)


def test_dask_refuses_an_array():
    with pytest.raises(TypeError, match="Pass a Series"):
        dd.from_pandas(FRAME, npartitions=2).pcareg.ols("p", np.zeros(90))


@pytest.mark.parametrize("labels", [np.arange(43_831, 43_921), FRAME.index.to_period("D")])
def test_reindex_on_labels_of_another_type_is_named(labels):
    frame = FRAME.set_axis(labels)
    with pytest.raises(ValueError, match=r"reindex.*labels are (int64|period\[D\])") as caught:
        frame.pcareg.rolling(30).ols("p", FRAME[["a"]].reindex(frame.index))
    assert "Drop it" not in str(caught.value)


def test_stale_regressor_warns_only_if_targets_go_on():
    stale = FRAME.assign(a=FRAME["a"][:-7])
    for call in (
        lambda: stale.pcareg.rolling(30, 20).ols(Y, X),
        lambda: convert_to_long(stale).pcareg.groupby("ticker").expanding(on="time").ols("ret", X),
        lambda: convert_to_dataset(stale).pcareg.ewm(halflife=30, pool=True).ols("ret", X),
        lambda: stale.assign(p=stale["p"].shift(-2)).pcareg.rolling(30, 20).ols("p", X),
        lambda: stale.pcareg.rolling(30, 20).ridge("p", "a", missing="drop_columns"),
    ):
        with pytest.warns(PcaregWarning, match=f"'a' is on {FRAME.index[-8]:%Y-%m-%d}"):
            call()
    stale.pcareg.rolling(30, 20, at=FRAME.index[-8]).ols(Y, X)
    stale.assign(p=stale["p"][:-7]).pcareg.rolling(30, 20).ols("p", X)
    stale.pcareg.rolling(30, 20).ridge("p", X, missing="drop_columns")


def test_regressor_derived_from_its_coordinate():
    days = xr.DataArray(pd.Series(FRAME.index, FRAME.index, name="time"))
    elapsed = (days - days[0].values) / np.timedelta64(1, "D")
    fit = xr.DataArray(FRAME["p"])[::-1].pcareg.fit(OLS(), elapsed)
    assert_close(fit.params["time_slope"], np.polyfit(elapsed, FRAME["p"], 1)[0])
    assert_close(fit.predict(elapsed), fit.fittedvalues[::-1])


def test_other_coordinates_are_matched_by_label():
    values = np.random.default_rng(0).normal(size=(2, 90, 20))
    coords = {"time": FRAME.index, "lat": np.arange(20) / 10}
    rain, weights = (
        xr.DataArray(values[0], coords, name="rain"),
        xr.DataArray(values[1] ** 2, coords),
    )
    target = (rain * rain["lat"] + 1).rename("ndvi")
    rounded = [a.assign_coords(lat=a["lat"].astype("f4"))[:, :0:-1] for a in (rain, weights)]
    slopes = target.pcareg.ols(rounded[0], weights=rounded[1])["rain"]
    assert_close(slopes, [np.nan, *coords["lat"][1:]])
    with pytest.warns(PcaregWarning, match=r"25% of the labels along 'lat'.* 0\.0, 0\.1"):
        target.pcareg.ols(rain, weights=weights[:, 5:])
    with pytest.raises(ValueError, match="100% of the labels along 'lat'"):
        target.pcareg.ols(rain.assign_coords(lat=rain["lat"] + 0.05))
    with pytest.raises(ValueError, match="15 positions along 'lat'"):
        target.pcareg.ols(rain[:, 5:].drop_vars("lat"))


def make_factor_cube(time_count, ticker_count):
    rng = np.random.default_rng(0)
    variables = {
        "ret": (("time", "ticker"), rng.normal(size=(time_count, ticker_count))),
        "w": (("time", "ticker"), rng.uniform(size=(time_count, ticker_count))),
        "factors": (("time", "factor"), rng.normal(size=(time_count, 20))),
    }
    return xr.Dataset(variables, {"time": pd.bdate_range("2000", periods=time_count)})


@pytest.mark.parametrize("pool", [False, "ticker"])
def test_shared_regressors_are_stored_once(pool):
    def fit_cube(cube):
        accessor = cube.pcareg.expanding(at=cube["time"].values[-1], pool=pool)
        return accessor.fit(OLS(), "ret", "factors", weights="w", feature_dim="factor")

    cube = make_factor_cube(1000, 500)
    fit_cube(cube)  # compiles
    tracemalloc.start()
    fit = fit_cube(cube)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7 * cube.nbytes  # a copy of the factors for each ticker would be 10 times
    assert len(pickle.dumps(fit)) < 2 * cube.nbytes


def test_oversized_pool_is_refused(monkeypatch):
    cube = xr.Dataset({"y": (("time", "ticker"), np.broadcast_to(1.0, (10**5, 10**4)))})
    monkeypatch.setattr(limits, "get_memory_limit", lambda: 1 << 30)
    for data, message in (cube, "16.0 GB"), (cube.expand_dims(venue=3), "rows exceed"):
        with pytest.raises(limits.TooLargeError, match=message):
            data.pcareg.rolling(time=9, pool=True).ols("y", np.arange(1e5))


def test_lazy_pooled_predictions_have_a_small_graph():
    cube = make_factor_cube(1000, 40)
    lazy, eager = (
        data.pcareg.rolling(time=60, pool="ticker").fit(OLS(), "ret", "w")
        for data in (cube.chunk(time=200, ticker=10), cube)
    )
    assert len(lazy.predict().__dask_graph__()) < 5 * len(lazy.params.__dask_graph__())
    xr.testing.assert_allclose(lazy.predict().compute(), eager.predict())
