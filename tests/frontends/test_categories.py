"""Categorical regressors, against explicit indicators and statsmodels' formulas."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr

import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR, PLSR, PcaregWarning, Ridge, limits
from samples import assert_close, ignore_pcareg_warnings, make_returns, read_attributes

SECTORS = pd.CategoricalDtype(["Retail", "Energy", "Health", "Unused"])
TERMS = ["sector[Energy]", "sector[Health]", "sector[Unused]"]


def make_frame(row_count=90):
    codes = np.random.default_rng(0).choice([0, 1, 2, -1], row_count, p=[0.4, 0.3, 0.28, 0.02])
    return make_returns(row_count).assign(sector=pd.Categorical.from_codes(codes, dtype=SECTORS))


def add_indicators(frame):
    indicators = pd.get_dummies(frame["sector"], dtype=float).where(frame["sector"].notna())
    return frame.join(indicators.rename(columns="sector[{}]".format))


def make_panel():
    """Six dates of 30 tickers. One date lacks the baseline, and another a second sector."""
    panel = make_frame(180).reset_index(drop=True)
    panel = panel.assign(date=pd.date_range("2020", periods=6)[panel.index // 30])
    absent = panel["date"].dt.day.map({2: "Retail", 4: "Health"})
    return panel[panel["sector"].astype(object) != absent].sample(frac=1, random_state=0)


@ignore_pcareg_warnings
@pytest.mark.parametrize(
    "estimator",
    [OLS(), OLS(intercept=False), PCR(2), PLSR("cv"), Ridge(missing="drop_columns")],
    ids=repr,
)
def test_every_attribute_equals_that_of_indicators(estimator):
    frame = add_indicators(make_frame()).iloc[::-1]
    terms = ["sector[Retail]"] * (not estimator.intercept) + TERMS
    fits = [
        frame.pcareg.rolling(30, 20).fit(estimator, ["p", "q"], x, weights="w")
        for x in (["a", "b", "sector", "c"], ["a", "b", *terms, "c"])
    ]
    for actual, expected in zip(*map(read_attributes, fits), strict=True):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-9)


def test_neutralisation_matches_a_formula_on_each_date():
    panel = make_panel()
    fit = panel.pcareg.groupby("date").fit(OLS(), "p", ["a", "sector"])
    by_date = panel.astype({"sector": object}).groupby("date")
    expected = pd.concat(smf.ols("p ~ a + sector", rows).fit().resid for _, rows in by_date)
    assert_close(fit.resid, expected.reindex(panel.index))
    assert fit.fama_macbeth()["nobs"].tolist() == [5, 6, 5, 4, 0]
    lazy = dd.from_pandas(panel, npartitions=3).pcareg.groupby("date")
    assert_close(lazy.fit(OLS(), "p", ["a", "sector"]).resid.compute(), fit.resid.sort_index())


def test_only_the_first_column_keeps_its_baseline_without_an_intercept():
    frame = make_frame().assign(size=lambda f: pd.qcut(f.b, 2, labels=False).astype("category"))
    fit = frame.pcareg.fit(OLS(intercept=False), "p", ["size", "a", "sector"])
    assert fit.params.index.tolist() == ["size[0]", "size[1]", "a", *TERMS]
    expected = smf.ols("p ~ size + a + sector", frame.astype({"sector": object})).fit()
    assert_close(fit.rsquared, expected.rsquared)
    with pytest.raises(ValueError, match=r"'size' is categorical.*Pass a Fit"):
        frame.pcareg.compare("p", "size", estimators={"origin": OLS(intercept=False)})


def test_every_form_of_x_gives_the_same_terms():
    frame = make_frame()
    expected = add_indicators(frame).pcareg.rolling(30, 20).ols("p", ["a", *TERMS])
    outside = frame[["a", "sector"]].iloc[::-1]
    renamed = {"a": "a", "sector": outside["sector"].rename("other")}
    lazy = dd.from_pandas(frame, npartitions=3)
    for actual in (
        frame["p"].pcareg.rolling(30, 20).ols(outside),
        frame.pcareg.rolling(30, 20).ols("p", ["a", outside["sector"]]),
        frame.pcareg.rolling(30, 20).ols("p", renamed),
        lazy.pcareg.rolling(30, 20).ols("p", [outside["a"], "sector"]).compute(),
        lazy.pcareg.rolling(30, 20).ols("p", ["a", lazy["sector"].cat.as_ordered()]).compute(),
        frame.to_xarray().pcareg.rolling(time=30, min_periods=20).ols("p", ["a", "sector"]),
    ):
        actual = actual.to_pandas() if isinstance(actual, xr.Dataset) else actual
        pd.testing.assert_frame_equal(actual, expected, check_names=False, rtol=1e-9)


@pytest.mark.parametrize("chunks", [None, {"date": 2}])
def test_a_sector_for_each_ticker_under_xarray(chunks):
    tickers, dates = make_frame(30)[["sector"]].set_index(pd.RangeIndex(30, name="ticker")), 6
    index = pd.MultiIndex.from_product(
        [pd.date_range("2020", periods=dates, name="date"), tickers.index]
    )
    panel = make_returns(30 * dates).set_index(index)
    cube = panel.to_xarray()
    cube = (cube.chunk(chunks) if chunks else cube).assign_coords(tickers.to_xarray())
    panel, x = add_indicators(panel.join(tickers)), ["a", *TERMS]
    actual = cube.pcareg.fit(OLS(), "p", ["a", "sector"], dim="ticker").resid
    assert_close(actual.values.ravel(), panel.pcareg.groupby("date").fit(OLS(), "p", x).resid)
    actual = cube.pcareg.rolling(date=3, pool="ticker").fit(OLS(), "p", ["a", "sector"]).predict()
    expected = panel.pcareg.rolling(3, on="date", pool=True).fit(OLS(), "p", x).predict()
    assert_close(actual.values.ravel(), expected)


def test_new_rows_are_matched_by_label():
    fit = make_frame().pcareg.fit(OLS(), "p", ["a", "sector"])
    sectors = ["Health", "Retail", "Unused", "Unknown", None]
    new, params = pd.DataFrame({"a": 2.0, "sector": sectors}), fit.params
    expected = params["const"] + 2 * params["a"] + np.array([params.iloc[3], 0, *[np.nan] * 3])
    for data in new, new.astype({"sector": "category"}), dict(new.items()):
        with pytest.warns(PcaregWarning, match="'sector' has 'Unknown', which count as missing"):
            assert_close(fit.predict(data), expected)


def test_a_baseline_with_no_row_warns():
    frame = make_frame().query("sector != 'Retail'")
    with pytest.warns(PcaregWarning, match="No row has 'Retail'.*remove_unused_categories"):
        frame.pcareg.ols("p", ["a", "sector"])
    used = frame["sector"].cat.remove_unused_categories()
    assert frame.pcareg.ols("p", ["a", used]).notna().all()


def test_absent_categories_need_no_rows():
    sizes, codes = [200, 30, 5], np.r_[np.arange(200) % 60, np.arange(30) % 5, :5]
    panel = make_returns(235).assign(
        group=np.repeat([0, 1, 2], sizes), sector=pd.Categorical(codes)
    )
    fit = panel.pcareg.groupby("group").fit(OLS(), "p", "sector")
    assert fit.status.tolist() == ["ok", "rank_deficient", "too_few_rows"]
    expected = panel["p"] - panel.groupby(["group", "sector"])["p"].transform("mean")
    assert_close(fit.resid, expected.where(panel["group"] < 2))


def test_comparison_and_statsmodels_read_the_indicators():
    frame = make_frame().assign(sector=lambda f: f["sector"].cat.remove_unused_categories())
    comparison = frame.pcareg.rolling(40, 30).compare("p", ["a", "sector"], estimators={})
    assert comparison.statsmodels_gap < 1e-12
    fit = frame.pcareg.fit(OLS(), "p", ["a", "sector"])
    pd.testing.assert_series_equal(fit.to_statsmodels().params, fit.params, check_names=False)


def test_statsmodels_agrees_where_many_categories_are_absent():
    rng = np.random.default_rng(0)
    panel = make_returns(6000).assign(
        group=np.arange(6000) // 300, sector=pd.Categorical(rng.integers(110, size=6000))
    )
    window = panel.pcareg.groupby("group")
    assert window.compare("p", ["a", "sector"], estimators={}, check="all").statsmodels_gap < 1e-10


def test_a_categorical_column_is_never_implied():
    frame = make_frame()[["p", "a", "sector"]]
    assert frame.pcareg.ols("p").index.tolist() == ["const", "a"]
    assert frame.pcareg.pca(n_components=1).resid.columns.tolist() == ["p", "a"]


def test_errors_name_the_column_and_the_remedy(monkeypatch):
    frame = make_frame()
    with pytest.raises(TypeError, match=r"'sector' is not numeric.*astype\(\"category\"\)"):
        frame.astype({"sector": str}).pcareg.ols("p", "sector")
    with pytest.raises(ValueError, match=r"'one' has too few categories.*Omit it"):
        frame.assign(one=pd.Categorical(["all"] * 90)).pcareg.ols("p", ["a", "one"])
    with pytest.raises(ValueError, match=r"'sector\[Energy\]'.* more than once"):
        add_indicators(frame).pcareg.ols("p", ["sector", TERMS[0]])
    with pytest.raises(TypeError, match=r"x\['s'\] has a column for each target.*groupby"):
        frame.pcareg.ols("p", {"s": pd.DataFrame({"p": frame["sector"]})})
    with pytest.raises(TypeError, match="Only x can be categorical"):
        frame.pcareg.ols(pairs=[("p", "sector")])
    with pytest.raises(TypeError, match="Wrap it in a Series"):
        frame.pcareg.ols("p", frame["sector"].array)
    lazy = dd.from_pandas(frame.astype({"sector": str}), npartitions=2)
    lazy = lazy.astype({"sector": "category"})
    with pytest.raises(ValueError, match=r"categories of 'sector' are unknown.*categorize"):
        lazy.pcareg.ols("p", ["a", "sector"])
    assert_close(
        lazy.categorize().pcareg.fit(OLS(), "p", ["a", "sector"]).resid.compute(),
        frame.pcareg.fit(OLS(), "p", ["a", "sector"]).resid,
    )
    monkeypatch.setattr(limits, "get_memory_limit", lambda: 1 << 27)
    for count, message in (
        (5000, "'id' has 5,000 categories.*4,096"),
        (3000, "3,000 categories of 'id'"),
    ):
        with pytest.raises(MemoryError, match=message):
            frame.assign(id=pd.Categorical(range(90), range(count))).pcareg.ols("p", "id")
