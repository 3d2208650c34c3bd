"""Rank-deficient OLS, and regressors that are constant to rounding, against ``pinv``."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from statsmodels.regression import linear_model

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR, PLSR, TLS, PcaregWarning, Ridge
from samples import (
    X,
    apply_window,
    arrange_by_target,
    assert_close,
    build_accessor,
    convert_to_dataset,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
    read_attributes,
)

pytestmark = pytest.mark.filterwarnings("ignore:.* identify no slope")

REGRESSORS = [*X, "event"]
WINDOWS = [
    {"window": 20, "min_periods": 14},
    {"window": "45D", "halflife": 6, "min_periods": 12},
    {"window": 18, "min_periods": 12, "horizon": 2},
]


def make_degenerate_returns():
    """`event` is mostly 0. In turn `c` is halted, a multiple of `b`, and `a` - `b` + 1."""
    frame, rows = make_returns(150, gaps=0.01), np.arange(150)
    frame["event"] = np.isin(rows, [8, 9, 14, 100, 141]) * 1.0
    frame["c"] = np.select(
        [rows < 15, rows < 50, rows < 85, rows < 120],
        [frame.c, 101.3, 3 * frame.b, frame.a.clip(-99, 99) - frame.b.clip(-99, 99) + 1],
        frame.c,
    )
    frame.loc[np.isinf(frame[["a", "b"]]).any(axis=1), "c"] = np.nan
    return frame


def solve_with_pinv(x, y, weights, intercept=True):
    """The minimum-norm solution, where the terms are identified, and an independent design."""
    design = sm.add_constant(x, has_constant="add") if intercept else x
    weighted = design * np.sqrt(weights)[:, None]
    norms = np.linalg.norm(weighted, axis=0)
    norms[norms == 0] = 1
    null_space = linalg.null_space(weighted / norms, 1e-11)
    solution = np.linalg.pinv(weighted / norms, 1e-11) @ (y * np.sqrt(weights)) / norms
    rank = design.shape[1] - null_space.shape[1]
    basis = np.sort(linalg.qr(weighted / norms, pivoting=True)[2][:rank])
    return solution, (abs(null_space) < 1e-8).all(axis=1), design, basis


def iterate_solved_windows(frame, window, intercept=True):
    samples = oracles.iterate_windows(frame, "p", REGRESSORS, "w", **window)
    for row, (xs, ys, ws) in enumerate(samples):
        if len(ys) >= window["min_periods"]:
            yield row, ys, ws, *solve_with_pinv(xs, ys, ws, intercept)


@parametrize_interface
@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_coefficients_statistics_and_rows_match_pinv(interface, window, intercept):
    frame = make_degenerate_returns().replace([np.inf, -np.inf], np.nan)
    x = frame.assign(const=1.0)[["const"] * intercept + REGRESSORS].to_numpy()
    params = np.full((len(frame), x.shape[1]), np.nan)
    ssr, df_resid, resid_std, fitted = np.full((4, len(frame)), np.nan)
    statuses = np.full(len(frame), "too_few_rows", object)
    is_fitted = (frame["p"].notna() & (frame["w"] > 0)).to_numpy() & ("horizon" not in window)
    for row, ys, ws, solution, is_identified, design, basis in iterate_solved_windows(
        frame, window, intercept
    ):
        params[row] = np.where(is_identified, solution, np.nan)
        statuses[row] = "ok" if is_identified.all() else "rank_deficient"
        ssr[row], df_resid[row] = ws @ (ys - design @ solution) ** 2, len(ys) - len(basis)
        resid_std[row] = np.sqrt(ssr[row] / ws.sum() * len(ys) / df_resid[row])
        if is_fitted[row] or not x[row, ~is_identified].any():
            fitted[row] = x[row] @ solution
    lag = int("horizon" not in window)
    earlier = pd.DataFrame(params).shift(lag).to_numpy()
    terms = np.where(x == 0, 0.0, earlier * x)
    terms[np.isnan(x).any(axis=1) | np.isnan(pd.Series(ssr).shift(lag))] = np.nan

    accessor, target = build_accessor(interface, frame, **window)
    fit = accessor.fit(OLS(intercept=intercept), target, REGRESSORS, weights="w")
    assert arrange_by_target(interface, fit.status)[0, :, 0].tolist() == statuses.tolist()
    assert set(statuses) == {"ok", "rank_deficient", "too_few_rows"}
    for actual, expected in (
        (fit.params, params),
        (fit.ssr, ssr),
        (fit.df_resid, df_resid),
        (fit.resid_std, resid_std),
        (fit.fittedvalues, fitted),
        (fit.zscore(), (frame["p"] - fitted) / resid_std),
        (fit.predict(), terms.sum(axis=1)),
        (fit.hedged(), frame["p"] - terms[:, intercept:].sum(axis=1)),
        (fit.contributions(), terms),
    ):
        assert_close(arrange_by_target(interface, actual)[0].squeeze(), expected, 1e-9)


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds"),
    [("nonrobust", None), ("HC0", None), ("HAC", {"maxlags": 3}), ("cluster", {"groups": "u"})],
)
def test_errors_of_identified_terms_match_statsmodels(cov_type, cov_kwds):
    frame, window = make_degenerate_returns().assign(u=np.arange(150.0) % 7), WINDOWS[0]
    errors, pvalues = np.full((2, len(frame), 5), np.nan)
    covariances = np.full((len(frame), 5, 5), np.nan)
    with_clusters = list(oracles.iterate_windows(frame, "p", [*REGRESSORS, "u"], "w", **window))
    for row, ys, ws, _, is_identified, design, basis in iterate_solved_windows(frame, window):
        groups = {"groups": with_clusters[row][0][:, -1].astype(int)}
        options = groups if cov_type == "cluster" else cov_kwds
        result = sm.WLS(ys, design[:, basis], ws).fit(cov_type=cov_type, cov_kwds=options)
        kept, own = np.flatnonzero(is_identified), is_identified[basis]
        errors[row, kept], pvalues[row, kept] = result.bse[own], result.pvalues[own]
        covariances[row][np.ix_(kept, kept)] = result.cov_params()[np.ix_(own, own)]
    fit = apply_window(frame.pcareg, **window).fit(
        OLS(), "p", REGRESSORS, weights="w", cov_type=cov_type, cov_kwds=cov_kwds
    )
    assert_close(fit.bse, errors, 1e-8)
    assert_close(fit.pvalues, pvalues, 1e-7)
    assert_close(fit.cov_params(), covariances.reshape(len(frame), -1), 1e-8)


@pytest.mark.parametrize("window", WINDOWS[:2], ids=str)
def test_jackknife_of_identified_terms_matches_refits(window):
    frame = make_degenerate_returns()
    expected = np.full((len(frame), 5), np.nan)
    for row, ys, ws, solution, is_identified, design, _ in iterate_solved_windows(frame, window):
        refits = []
        for block in oracles.list_jackknife_blocks(ys - design @ solution, ws, True):
            kept = np.delete(np.arange(len(ys)), block)
            refit, flags, *_ = solve_with_pinv(design[kept, 1:], ys[kept], ws[kept])
            refits.append(np.where(flags & (len(kept) > 5), refit, np.nan))
        errors = np.sqrt((len(refits) - 1) * np.var(refits, axis=0)) if refits[1:] else np.nan
        expected[row] = np.where(is_identified, np.nan_to_num(errors, nan=np.inf), np.nan)
    fit = apply_window(frame.pcareg, **window).fit(OLS(), "p", REGRESSORS, weights="w")
    assert np.isinf(expected).any()
    assert_close(fit.bse, expected, 1e-8)


def test_full_rank_windows_do_not_change_beside_deficient_ones():
    clean = make_returns(150)
    halted = clean.assign(c=clean["c"].mask((np.arange(150) >= 60) & (np.arange(150) < 100), 7.0))
    fits = [frame.pcareg.rolling(20).fit(OLS(), "p", X) for frame in (halted, clean)]
    assert (fits[0].status == "rank_deficient").sum() == 21
    for name in "params", "bse", "rsquared", "resid", "durbin_watson", "half_life":
        actual, expected = (getattr(fit, name).iloc[np.r_[:60, 119:150]] for fit in fits)
        np.testing.assert_array_equal(actual, expected)


@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans(), st.sampled_from([0, 1, 1000]))
def test_random_dependences_match_pinv(seed, dependent_count, intercept, level):
    rng = np.random.default_rng(seed)
    base = np.column_stack([np.ones(40), rng.normal(size=(40, 5))])
    base[:, 1:] += level * intercept - base[:, 1:].mean(axis=0)
    mixture = rng.choice([0, 0, 0, 1, -2, 0.01], (6, dependent_count))
    x = rng.permutation(np.hstack([base[:, 1:], base @ mixture]), axis=1)
    x, y = x * 10.0 ** rng.integers(-9, 9, x.shape[1]), rng.normal(size=40)
    solution, is_identified, design, basis = solve_with_pinv(x, y, np.ones(40), intercept)
    fit = pd.Series(y).pcareg.fit(OLS(intercept=intercept), x)
    assert fit.df_resid == 40 - len(basis)
    np.testing.assert_allclose(fit.params, np.where(is_identified, solution, np.nan), 1e-5)
    assert_close(fit.fittedvalues, design @ solution, 1e-6)


@pytest.mark.parametrize("part", [1e-3, 1e-4, 1e-5, 3e-6])
def test_dependence_with_a_small_part_is_found_in_any_order(part):
    frame = make_returns(x=[*X, "d"]).assign(twin=lambda f: f.a + part * f.b)
    expected = frame.pcareg.fit(OLS(), "p", [*X, "d"])
    for x in ["a", "twin", "b", "c", "d"], ["c", "b", "twin", "a", "d"]:
        fit = frame.pcareg.fit(OLS(), "p", x)
        assert fit.params.index[fit.params.isna()].sort_values().tolist() == ["a", "b", "twin"]
        assert fit.df_resid == expected.df_resid
        assert_close(fit.resid, expected.resid, 1e-5)


def test_only_own_rows_have_residuals_under_at():
    frame = make_returns().assign(twin=lambda f: 2 * f.a).iloc[::-1]
    fit, expected = (
        frame.pcareg.rolling(20, at="ME").fit(OLS(), "p", x) for x in (["a", "twin"], "a")
    )
    assert_close(fit.resid, expected.resid)
    is_solved = frame.index.isin(fit.params.index)
    assert_close(fit.hedged(lag=0), expected.hedged(lag=0).where(is_solved))
    whole = frame.pcareg.fit(OLS(), "p", ["a", "twin"])
    assert whole.predict().notna().all() and whole.predict(frame).isna().all()


@pytest.mark.parametrize("window", [WINDOWS[0], {"window": 20, "min_periods": 14, "step": 3}])
def test_lazy_results_equal_those_in_memory(window):
    frame = make_degenerate_returns()
    cube = convert_to_dataset(frame.iloc[::-1]).chunk(time=40)
    expected, by_partition, by_chunk = (
        apply_window(data.pcareg, dim=dim, **window).fit(OLS(), y, REGRESSORS)
        for data, y, dim in (
            (frame, "p", ()),
            (dd.from_pandas(frame, npartitions=4), "p", ()),
            (cube, "ret", ("time",)),
        )
    )
    for read_output in lambda f: f.resid, lambda f: f.zscore(), lambda f: f.hedged():
        assert_close(read_output(by_partition).compute(), read_output(expected), 1e-9)
        actual = read_output(by_chunk).sel(ticker="p").sortby("time")
        assert_close(actual, read_output(expected), 1e-9)


def test_comparison_checks_and_scores_the_identified_terms(monkeypatch):
    frame, options = make_degenerate_returns(), {"estimators": {"ridge": Ridge()}, "check": "all"}
    window = frame.pcareg.rolling(20, 14)
    comparison = window.compare("p", REGRESSORS, **options)
    fit = comparison.fits["ols"]
    assert comparison.statsmodels_gap < 1e-9
    assert_close(comparison.statsmodels, fit.params, 1e-9)
    errors = (frame["p"] - fit.predict()).replace([np.inf, -np.inf], np.nan).dropna()
    assert comparison.scores.loc["ols", "n"] == len(errors)
    assert_close(comparison.scores.loc["ols", "rmse"], np.sqrt((errors**2).mean()))
    assert np.isfinite(comparison.scores["turnover"]).all()
    assert comparison.plot.errors().has_data()
    twins = make_returns().assign(twin=lambda f: 2 * f.a)
    with pytest.warns(PcaregWarning, match="100% .* identify no slope"):
        scores = twins.pcareg.compare("p", ["a", "twin"], **options).scores
    assert_close(scores.loc["ols", "rsquared"], twins["p"].corr(twins["a"]) ** 2)

    class BiasedOLS(sm.OLS):
        def __init__(self, y, x, **options):
            super().__init__(y * 1.001, x, **options)

    monkeypatch.setattr(linear_model, "OLS", BiasedOLS)
    with pytest.warns(PcaregWarning, match="statsmodels' OLS differs.*1.0e-03"):
        twins.pcareg.compare("p", ["a", "twin", "b"], **options)


def test_summary_and_plots_name_the_unidentified_terms():
    frame = make_returns().assign(event=0.0)
    fit = frame.pcareg.fit(OLS(), "p", ["event", "a"])
    assert "leave 'event' unidentified" in fit.summary()
    assert "no estimate" in fit.plot(bands=True).get_xlabel()
    for panel in fit.plot.geometry(), fit.plot.objective(), fit.plot.covariance()[0]:
        assert "without 'event'" in [text.get_text() for text in panel.texts]
    assert f"slope {fit.params['a']:.3g}" in fit.plot.geometry().get_legend_handles_labels()[1][0]


def test_fama_macbeth_averages_the_dates_that_identify_each_term():
    panel = make_returns(200).assign(date=pd.date_range("2020", periods=10).repeat(20))
    panel = panel.reset_index(drop=True).assign(c=lambda f: f.c.where(f.index >= 140, 0.0))
    table = panel.pcareg.groupby("date").fit(OLS(), "p", X).fama_macbeth()
    solutions = [
        solve_with_pinv(rows[X].to_numpy(), rows["p"].to_numpy(), np.ones(20))
        for _, rows in panel.groupby("date")
    ]
    assert table["nobs"].tolist() == [10, 10, 10, 3]
    assert_close(table["params"], np.nanmean([np.where(s[1], s[0], np.nan) for s in solutions], 0))


def test_event_dummy_that_decays_to_underflow_is_constant():
    frame = make_returns(3000).assign(event=np.arange(3000) == 5)
    fit = frame.pcareg.ewm(halflife=2).fit(OLS(), "p", ["a", "event"])
    assert set(fit.status[20:]) == {"ok", "rank_deficient"}
    assert_close(fit.params[["const", "a"]][200:], frame.pcareg.ewm(halflife=2).ols("p", "a")[200:])


RATES = np.random.default_rng(0).uniform(1, 1.5, 91)
PEGGED_RETURNS = pd.Series(1.95583 / RATES * RATES).pct_change()[1:].to_numpy()
ROUNDED_COLUMNS = {
    "cash": (pd.Series(100 * 1.0001 ** np.arange(91)).pct_change()[1:].to_numpy(), 1e-4),
    "cash in percent": (100 * pd.Series(1.0001 ** np.arange(91)).pct_change()[1:].to_numpy(), 0.01),
    "pegged in percent": (100 * PEGGED_RETURNS, 0.0),
    "pegged level": ((1.95583 / RATES * RATES)[1:], 1.95583),
    "pegged": (PEGGED_RETURNS, 0.0),
    "pegged log": (np.log1p(PEGGED_RETURNS), 0.0),
}


@ignore_pcareg_warnings
@pytest.mark.parametrize("name", ROUNDED_COLUMNS)
@pytest.mark.parametrize("estimator", [OLS(), TLS(), PCR(1), PLSR("cv"), Ridge()], ids=repr)
def test_regressor_constant_to_rounding_is_constant(estimator, name):
    values, constant = ROUNDED_COLUMNS[name]
    assert np.ptp(values) > 0
    frame = make_returns()
    frames = (frame.assign(c=np.where(np.arange(90) < 70, c, frame.c)) for c in (values, constant))
    fits = [f.pcareg.rolling(30, halflife=20).fit(estimator, "p", X) for f in frames]
    assert fits[0].status.equals(fits[1].status)
    for actual, expected in zip(*map(read_attributes, fits), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-7, 1e-9)


@pytest.mark.parametrize(
    ("level", "unit"), [(0, 1e-13), (0, 1e-16), (0, 1e-40), (1e-17, 1e-18), (1e6, 0.01)]
)
def test_small_variation_that_is_real_stays(level, unit):
    frame = make_returns().assign(c=lambda f: f.c.clip(0))
    expected = frame.pcareg.rolling(30).ols("p", X)[X]
    actual = frame.assign(c=level + unit * frame.c).pcareg.rolling(30).ols("p", X)[X]
    assert_close(actual * [1, 1, unit], expected, 1e-7)
