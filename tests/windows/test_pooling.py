"""``pool=``: one model of all the rows of a window's times, against fresh fits."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR, PLSR, PcaregWarning
from samples import (
    ESTIMATORS,
    X,
    apply_window,
    assert_close,
    make_returns,
    parametrize_estimator,
    parametrize_identified_estimator,
)

WINDOWS = [
    {"window": 6},
    {"window": 6, "min_periods": 25, "horizon": 2},
    {"window": 8, "closed": "left", "halflife": 3},
    {"window": "20D", "halflife": "9D", "horizon": 1},
    {"window": "2M"},
    {},
    {"halflife": 4, "horizon": 1},
]


def make_panel(date_count=24, ticker_count=12, seed=0, gaps=0.02):
    """Shuffled rows, with a different number on each date."""
    panel = make_returns(date_count * ticker_count, seed=seed, gaps=gaps).reset_index(drop=True)
    panel["time"] = make_returns(date_count).index.repeat(ticker_count)
    panel["ticker"] = np.tile(np.arange(ticker_count), date_count)
    return panel.sample(frac=0.8, random_state=seed)


def iterate_pooled_windows(panel, min_periods=None, **window):
    """For each date, its window's valid rows with their decayed weights, or None if too few."""
    dates = pd.DatetimeIndex(panel["time"].unique()).sort_values()
    valid = panel[np.isfinite(panel[[*X, "p", "w"]]).all(axis=1) & (panel["w"] > 0)]
    needs_all_dates = min_periods is None and isinstance(window.get("window"), int)
    for members, decay in oracles.list_window_members(dates, **window):
        rows = valid[valid["time"].isin(dates[members])].sort_values("time", kind="stable")
        has_too_few_times = needs_all_dates and len(members) < window["window"]
        if has_too_few_times or len(rows) < (min_periods or 20):
            yield None
        else:
            yield rows.assign(w=rows["w"] * rows["time"].map(pd.Series(decay, dates[members])))


def map_pooled_windows(panel, compute_output, **window):
    samples = iterate_pooled_windows(panel, **window)
    return np.array([[np.nan] * 4 if rows is None else compute_output(rows) for rows in samples])


def get_arrays(rows):
    return rows[X].to_numpy(), rows["p"].to_numpy(), rows["w"].to_numpy()


def pool_panel(panel, **window):
    return apply_window(panel.pcareg, on="time", pool=True, **window)


@parametrize_estimator
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_coefficients_and_predictions_match_fresh_fits(estimator, window):
    panel = make_panel()
    expected = map_pooled_windows(
        panel, lambda rows: oracles.fit_coefficients(estimator, *get_arrays(rows)), **window
    )
    fit = pool_panel(panel, **window).fit(estimator, "p", X, weights="w")
    dates = np.unique(panel["time"])
    assert fit.params.index.equals(pd.Index(dates, name="time"))
    assert_close(fit.params, expected)

    design = sm.add_constant(panel[X].replace([np.inf, -np.inf], np.nan)).to_numpy()
    by_date = pd.DataFrame(expected, dates)
    for actual, lag in (fit.fittedvalues, 0), (fit.predict(), int("horizon" not in window)):
        assert actual.index.equals(panel.index)
        assert_close(
            actual, (by_date.shift(lag).loc[panel["time"]] * design).sum(axis=1, skipna=False)
        )

    cube = panel.set_index(["time", "ticker"]).to_xarray()
    pooled = apply_window(cube.pcareg, dim=("time",), pool="ticker", **window)
    cube_fit = pooled.fit(estimator, "p", X, weights="w")
    assert_close(cube_fit.params.to_dataframe(), expected)
    predictions = cube_fit.predict().to_series()[
        pd.MultiIndex.from_frame(panel[["time", "ticker"]])
    ]
    assert_close(predictions, fit.predict())


@parametrize_identified_estimator
@pytest.mark.parametrize("window", [{"window": 22}, {"halflife": 12, "horizon": 2}], ids=str)
def test_errors_match_refits_without_blocks_of_dates(estimator, window):
    def compute_errors(rows):
        x, y, weights = get_arrays(rows)
        n = getattr(estimator, "n_components", None)
        n = oracles.select_penalty(estimator, x, y, weights)[0] if "Ridge" in repr(estimator) else n
        blocks = oracles.list_jackknife_blocks(
            y, weights, True, window.get("horizon", 0), rows["time"]
        )
        return oracles.compute_inference(estimator, x, y, weights, n, blocks)[0]

    panel = make_panel(34)
    actual = pool_panel(panel, **window).fit(estimator, "p", X, weights="w").bse
    assert_close(actual, map_pooled_windows(panel, compute_errors, **window), 1e-9)


def test_clustered_errors_match_statsmodels():
    def compute_errors(rows):
        groups = np.column_stack([pd.factorize(rows[name])[0] for name in ("time", "ticker")])
        model = sm.WLS(rows["p"], sm.add_constant(rows[X]), rows["w"])
        variances = np.diag(model.fit(cov_type="cluster", cov_kwds={"groups": groups}).cov_params())
        return np.where(variances < 0, np.inf, np.sqrt(abs(variances)))

    panel, options = (
        make_panel(),
        {"cov_type": "cluster", "cov_kwds": {"groups": ["time", "ticker"]}},
    )
    expected = map_pooled_windows(panel, compute_errors, window=10)
    assert_close(
        pool_panel(panel, window=10).fit(OLS(), "p", X, weights="w", **options).bse, expected
    )
    cube = panel.set_index(["time", "ticker"]).to_xarray().pcareg.rolling(time=10, pool=True)
    assert_close(cube.fit(OLS(), "p", X, weights="w", **options).bse.to_dataframe(), expected)


def test_cross_validation_holds_out_whole_dates():
    def fit_selected_count(rows):
        (x, y, weights), dates = get_arrays(rows), pd.factorize(rows["time"])[0]
        sizes = np.bincount(dates)
        folds = (5 * (sizes.cumsum() - sizes / 2) / len(y) + 1e-9).astype(int)[dates]
        blocks = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        n = oracles.count_components(PLSR("cv"), x, y, weights, lambda _: blocks)
        return oracles.fit_coefficients(PLSR("cv"), x, y, weights, n)

    panel = make_panel()
    panel["p"] += np.random.default_rng(1).normal(0, 8, len(panel))
    fit = pool_panel(panel, window=9).fit(PLSR("cv"), "p", X, weights="w")
    assert_close(fit.params, map_pooled_windows(panel, fit_selected_count, window=9))
    assert fit.n_components.nunique() > 1


@given(
    st.integers(0, 10**6),
    st.sampled_from([*ESTIMATORS, PCR("cv")]),
    st.sampled_from(
        [{"window": 6}, {"window": "1M"}, {}, {"halflife": 4}, {"window": 5, "step": 3}]
    ),
    st.integers(0, 3),
    st.integers(14, 22),
)
@pytest.mark.filterwarnings("ignore::pcareg_accessor.PcaregWarning")
def test_predictions_ignore_targets_unknown_at_their_date(seed, estimator, window, horizon, cut):
    panel = make_panel(seed=seed)
    dates = np.unique(panel["time"])
    is_unknown = panel["time"] > dates[cut - max(horizon, 1)]
    other_targets = np.random.default_rng(seed).choice([np.nan, 1e6, -3.0], len(panel))
    changed = panel.assign(p=panel["p"].mask(is_unknown, other_targets))
    before, after = (
        pool_panel(each, horizon=horizon, min_periods=20, **window).fit(estimator, "p", X).predict()
        for each in (panel, changed)
    )
    is_early = panel["time"] <= dates[cut]
    assert_close(after[is_early], before[is_early], 1e-12)


def test_selected_dates_groups_and_single_windows():
    panel = make_panel(ticker_count=30).assign(sector=lambda f: f["ticker"] % 2)
    every = pool_panel(panel, window=6).fit(PLSR(2), "p", X)
    month_ends = every.params.groupby(every.params.index.month).tail(1)
    pd.testing.assert_frame_equal(
        pool_panel(panel, window=6, at="ME").fit(PLSR(2), "p", X).params, month_ends
    )
    assert_close(pool_panel(panel, window=6, step=5).fit(PLSR(2), "p", X).params, every.params[::5])
    assert_close(every.window(month_ends.index[0]).params, month_ends.iloc[0])
    assert "rolling(6" in every.summary() and len(every.to_long()) == every.params.size
    assert every.plot().get_xlabel() == "time"

    grouped = panel.pcareg.groupby("sector").rolling(6, on="time", pool=True).fit(PLSR(2), "p", X)
    assert grouped.params.index.names == ["sector", "time"]
    for sector, rows in panel.groupby("sector"):
        alone = pool_panel(rows, window=6).fit(PLSR(2), "p", X)
        assert_close(grouped.params.loc[sector], alone.params)
        assert_close(grouped.hedged()[rows.index], alone.hedged())


def test_comparison_scores_every_predicted_row():
    panel = make_panel()
    comparison = pool_panel(panel, window=6, horizon=1).compare("p", X, 2, check="all")
    errors = (panel["p"] - comparison.fits["plsr"].predict()).replace([np.inf, -np.inf], np.nan)
    assert comparison.scores.loc["plsr", "n"] == errors.count()
    assert_close(comparison.scores.loc["plsr", "rmse"], np.sqrt((errors**2).mean()))
    assert comparison.statsmodels_gap < 1e-12 and "plsr" in comparison.summary()
    squares = comparison.scores["rmse"] ** 2 * comparison.scores["n"]
    line_ends = [line.get_ydata()[-1] for line in comparison.plot.errors().get_lines()]
    assert_close(line_ends, squares - squares["ols"])


def test_long_pooled_windows_match_fresh_fits():
    """These are merged from stored blocks."""
    panel = make_panel(40, 1500)
    expected = map_pooled_windows(
        panel, lambda rows: oracles.fit_coefficients(OLS(), *get_arrays(rows)), window=12
    )
    assert_close(pool_panel(panel, window=12).ols("p", X, weights="w"), expected)


def test_dask_equals_memory():
    panel = make_panel().sort_index()
    lazy, expected = (
        pool_panel(each, window=6, horizon=1).fit(PLSR(2), "p", X)
        for each in (dd.from_pandas(panel, npartitions=3), panel)
    )
    assert_close(lazy.params.compute(), expected.params)
    assert_close(lazy.resid.compute(), expected.resid)
    assert_close(lazy.predict().compute(), expected.predict())
    cube = panel.set_index(["time", "ticker"]).to_xarray()
    lazy, expected = (
        each.pcareg.rolling(time=6, pool="ticker").fit(PLSR(2), "p", X)
        for each in (cube.chunk(time=7, ticker=5), cube)
    )
    for name in "params", "resid", "bse":
        xr.testing.assert_allclose(getattr(lazy, name).compute(), getattr(expected, name))


def test_invalid_calls_name_the_remedy():
    panel = make_panel()
    with pytest.raises(ValueError, match=r"groupby.*pool=True"):
        panel.pcareg.rolling(6, on="time").ols("p", X)
    with pytest.raises(ValueError, match="Name them with on="):
        panel.drop(columns="time").pcareg.rolling(6, pool=True).ols("p", X)
    with pytest.raises(ValueError, match="Use groupby"):
        _ = pool_panel(panel, window=6).fit(OLS(), "p", X).half_life
    with pytest.warns(PcaregWarning, match="full count of times"):
        pool_panel(panel, window=60).ols("p", X)
    with pytest.raises(KeyError, match="Did you mean 'ticker'"):
        panel.set_index(["time", "ticker"]).to_xarray().pcareg.expanding(pool="tickers").ols("p", X)
