"""A call reads its input as it is then, and shares no mutable object with the caller."""

import gc
import weakref

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR
from samples import X, Y, assert_close, convert_to_dataset, convert_to_long, make_returns


def test_cached_accessors_read_current_data():
    frame = make_returns()
    expected, array = frame.pcareg.ols("p", "a")["a"], xr.DataArray(frame["p"].copy())
    window = array.pcareg.expanding()
    array.values, array.name = 100 * array.values, "renamed"
    assert_close(array.pcareg.ols(frame["a"])["a"], 100 * expected)
    assert_close(window.ols(frame["a"])["a"][-1], 100 * expected)
    assert "'renamed'" in repr(array.pcareg.fit(OLS(), frame["a"]))
    lazy = dd.from_pandas(frame, npartitions=2)
    before = lazy.pcareg.fit(OLS(), "p", "a")
    lazy["p"], lazy["new"] = 100 * lazy["p"], lazy["a"]
    assert_close(lazy.pcareg.ols("p", "new").compute()["new"], 100 * expected)
    assert_close(before.params.compute()["a"], expected)


@pytest.mark.parametrize(
    "create_result",
    [
        lambda frame: frame.pcareg.fit(PCR(2), "p", X),
        lambda frame: frame.pcareg.fit(PCR(2), Y, X),
        lambda frame: frame.pcareg.rolling(30, at="ME").fit(PCR(2), Y, X),
        lambda frame: frame.pcareg.groupby(frame.index.year).fit(PCR(2), Y, X),
        lambda frame: frame.pcareg.compare("p", X, 2, check=0),
    ],
)
def test_renaming_labels_affects_nothing_else(create_result):
    def read_outputs(result):
        names = "params", "resid", "x_loadings", "x_explained"
        return [
            getattr(result, n) for n in (names if "Fit" in repr(result) else ["params", "scores"])
        ]

    def list_names(tables):
        return [list(axis.names) for table in tables for axis in table.axes]

    frame = make_returns()
    result = create_result(frame)
    tables = read_outputs(result)
    expected = list_names([frame, *tables])
    for axis in (axis for table in tables for axis in table.axes):
        axis.names = [f"changed {i}" for i in range(axis.nlevels)]
    assert list_names([frame, *read_outputs(create_result(frame))]) == expected
    frame.index.name = "changed"
    assert list_names(read_outputs(result)) == expected[2:]


def test_coordinates_are_copied_both_ways():
    dataset = convert_to_dataset(make_returns()).assign_coords(size=("ticker", [1.0, 2.0]))
    dataset["time"].attrs["notes"] = ["original"]
    fit = dataset.pcareg.rolling(time=30).fit(OLS(), "ret", X)
    for changed in dataset.pcareg.rolling(time=30).ols("ret", X), fit.params, fit.resid, dataset:
        assert dataset["size"].values[0] == 1 and dataset["time"].attrs["notes"] == ["original"]
        changed["size"].values[0] = 9
        changed["time"].attrs["notes"].append("changed")
        assert fit.params["size"].values[0] == 1 and fit.nobs["time"].attrs["notes"] == ["original"]


def test_fit_copies_its_arguments():
    panel = convert_to_long(make_returns()).assign(block=np.arange(180) // 9)
    dates, groups, weights = list(panel["time"][[40, 80]].unique()), ["block"], np.ones(180)
    window = panel.pcareg.groupby("ticker").rolling(30, on="time", at=dates)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "weights": weights}
    fit = window.fit(OLS(), "ret", X, **options)
    expected = window.fit(OLS(), "ret", X, **options).bse.loc["p"]
    dates.pop(), groups.clear(), weights.fill(0)
    assert_close(fit.select(group="p").bse, expected)


def test_lazy_result_copies_its_outside_inputs():
    frame = make_returns()
    market = pd.Series(frame["a"].to_numpy(copy=True), frame.index, copy=False)
    frame_result = dd.from_pandas(frame, npartitions=2).pcareg.rolling(30).ols("p", market)
    array_result = xr.DataArray(frame["p"]).chunk(time=40).pcareg.rolling(time=30).ols(market)
    market.iloc[:] = 0.0
    expected = frame.pcareg.rolling(30).ols("p", "a")["a"]
    assert_close(frame_result.compute()["x"], expected)
    assert_close(array_result.compute()["x"], expected)


def test_caches_hold_no_data():
    values = make_returns().to_numpy().copy()
    frame = pd.DataFrame(values, pd.bdate_range("2020", periods=90), copy=False)
    references = weakref.ref(values), weakref.ref(frame.index.array._ndarray)
    frame.pcareg.rolling(30).ols(3, [0, 1]), frame.pcareg.rolling(30).fit(OLS(), 3, 0).bse
    del values, frame
    gc.collect()
    assert [reference() is None for reference in references] == [True, True]
