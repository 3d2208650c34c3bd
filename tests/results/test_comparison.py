"""compare: the statsmodels baseline, and every score by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.regression import linear_model

import oracles
from pcareg_accessor import OLS, PCR, PLSR, TLS, PcaregWarning
from samples import (
    COMPARED_ESTIMATORS,
    X,
    Y,
    arrange_by_target,
    assert_close,
    build_accessor,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
)

NAMES = ["ols", "tls", "pcr", "plsr"]
WINDOWS = [
    {"window": 25, "min_periods": 12},
    {"halflife": 15},
    {"window": "3M", "horizon": 8},
    {"closed": "left", "window": "70D", "halflife": "30D"},
]


@ignore_pcareg_warnings
@parametrize_interface
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_comparison_params_match_oracle(interface, window):
    frame = make_returns(60, gaps=0.02)
    accessor, target = build_accessor(interface, frame, **window)
    comparison = pickle.loads(
        pickle.dumps(accessor.compare(target, X, n_components=2, weights="w"))
    )
    expected = np.array(
        [
            [
                oracles.compute_params(frame, e, y, X, weights="w", **window)
                for e in COMPARED_ESTIMATORS
            ]
            for y in Y
        ]
    )
    assert_close(
        arrange_by_target(interface, comparison.params),
        np.concatenate(expected.swapaxes(0, 1), axis=2),
    )
    difference = np.concatenate((expected - expected[:, :1]).swapaxes(0, 1), axis=2)
    assert_close(arrange_by_target(interface, comparison.difference), difference)
    assert_close(arrange_by_target(interface, comparison.statsmodels), expected[:, 0])
    assert 0 < comparison.statsmodels_gap < 1e-12
    assert list(comparison.fits) == NAMES
    assert f"fitted all {np.isfinite(expected[:, 0, :, 0]).sum()} windows" in comparison.summary()


def test_statsmodels_fits_the_checked_windows(monkeypatch):
    y = [f"y{i}" for i in range(10)]
    rolling = make_returns(119, y=y).pcareg.rolling(20)
    fit, calls = sm.OLS.fit, []
    monkeypatch.setattr(sm.OLS, "fit", lambda model: calls.append(1) or fit(model))
    comparison = rolling.compare(y, "a", estimators={}, check=50)
    checked = comparison.statsmodels["a"].notna()
    assert len(calls) == 50
    assert checked.sum().tolist() == [5] * 10
    assert checked.any(axis=1).sum() > 30  # not the same dates for every target
    assert comparison.params["ols"]["a"].count().sum() == 1000
    assert "50 of 1,000" in comparison.summary()
    assert (
        rolling.compare(y, "a", estimators={}, check="all").statsmodels["a"].count().sum() == 1000
    )


def test_statsmodels_difference_warns_unless_ill_conditioned(monkeypatch):
    frame = make_returns()
    assert (frame * 0.01 + 1e7).pcareg.rolling(20).compare(
        "p", "a", estimators={}
    ).statsmodels_gap > 1e-6

    class BiasedOLS(sm.OLS):
        def __init__(self, y, x, **options):
            super().__init__(y * 1.001, x, **options)

    monkeypatch.setattr(linear_model, "OLS", BiasedOLS)
    with pytest.warns(PcaregWarning, match="statsmodels' OLS differs.*1.0e-03"):
        frame.pcareg.rolling(20).compare("p", "a", estimators={})


def compute_test_pvalues(y, predicted, ols, mean, horizon):
    count = np.clip(len(y) // (5 * max(horizon, 1) - 4), 2, 20)
    blocks = np.array_split(np.arange(len(y)), count)
    ratios = [np.log(((y - predicted)[b] ** 2).sum() / ((y - ols)[b] ** 2).sum()) for b in blocks]
    gains = (y - mean) ** 2 - (y - predicted) ** 2 + (mean - predicted) ** 2
    return {
        "dm_pvalue": stats.ttest_1samp(ratios, 0).pvalue if any(ratios) else np.nan,
        "cw_pvalue": stats.ttest_1samp(
            [gains[b].mean() for b in blocks], 0, alternative="greater"
        ).pvalue,
    }


@ignore_pcareg_warnings
@parametrize_interface
@pytest.mark.parametrize(
    "window", [*WINDOWS[:3], {"window": 25, "min_periods": 12, "step": 5}], ids=str
)
def test_scores_match_oracle(interface, window):
    frame = make_returns(gaps=0.01)
    accessor, target = build_accessor(interface, frame, **window)
    scores = accessor.compare(target, X, 2, score_from=frame.index[40], check=0).scores
    scores = scores.sel(ticker="q").to_dataframe() if interface == "xarray" else scores.loc["q"]
    lag, step = int("horizon" not in window), window.get("step", 1)
    source = np.maximum(np.arange(90) - lag, 0) // step * step
    params = [
        oracles.compute_params(frame, e, "q", X, **window)[source] for e in COMPARED_ESTIMATORS
    ]
    mean = oracles.map_windows(
        frame, OLS(), "q", X, lambda _, y, w, *__: w @ y / w.sum(), 1, **window
    )
    design, y = np.column_stack([np.ones(90), frame[X]]), frame["q"].to_numpy()
    rows = np.isfinite(np.column_stack([design, y, *params])).all(axis=1) & (np.arange(90) >= 40)
    predictions, y = [(b[rows] * design[rows]).sum(axis=1) for b in params], y[rows]
    for name, b, predicted in zip(NAMES, params, predictions, strict=True):
        sse = ((y - predicted) ** 2).sum()
        used = b[rows][np.unique(source[rows], return_index=True)[1], 1:]
        expected = {
            "n": rows.sum(),
            "rmse": np.sqrt(sse / len(y)),
            "r2_vs_ols": 1 - sse / ((y - predictions[0]) ** 2).sum(),
            "r2_vs_mean": 1 - sse / ((y - mean[source, 0][rows]) ** 2).sum(),
            "hedged_std": (y - predicted + b[rows, 0]).std(ddof=1),
            "turnover": abs(np.diff(used, axis=0)).sum(axis=1).mean(),
            **compute_test_pvalues(
                y, predicted, predictions[0], mean[source, 0][rows], window.get("horizon", 0)
            ),
        }
        assert scores.loc[name, list(expected)].to_dict() == pytest.approx(
            expected, rel=1e-8, nan_ok=True
        )


def test_scores_are_independent_across_targets():
    y = [f"y{i}" for i in range(70)]
    rolling = make_returns(2000, y=y).pcareg.rolling(50)
    scores = rolling.compare(y, X, 2, check=0).scores
    assert scores.index.names == ["target", "method"]
    pd.testing.assert_frame_equal(scores.loc["y68"], rolling.compare("y68", X, 2, check=0).scores)


def test_whole_sample():
    frame = make_returns()
    comparison = frame.pcareg.compare("p", X, n_components=2)
    assert (comparison.params.columns.name, comparison.params.columns.tolist()) == ("method", NAMES)
    errors = (
        frame[["p"]].to_numpy()
        - sm.add_constant(frame[X].to_numpy()) @ comparison.params.to_numpy()
    )
    assert_close(comparison.scores["rmse"], np.sqrt((errors**2).mean(axis=0)))
    assert_close(
        comparison.scores["rsquared"], 1 - (errors**2).mean(axis=0) / frame["p"].var(ddof=0)
    )
    grouped = convert_to_long(frame).pcareg.groupby("ticker").compare("ret", X, n_components=2)
    assert_close(grouped.scores.loc["p"], comparison.scores)
    assert_close(grouped.statsmodels.loc["p"], comparison.statsmodels)


@ignore_pcareg_warnings
def test_estimators_argument_selects_methods():
    rolling = make_returns().pcareg.rolling(30)
    assert list(rolling.compare("p", "a").fits) == ["ols", "tls"]
    methods = {"all": PCR(3), "origin": TLS(intercept=False), "both": PLSR(1, joint=True)}
    comparison = rolling.compare(Y, X, estimators=methods)
    assert comparison.params.columns.unique("method").tolist() == ["ols", *methods]
    assert (comparison.params["origin"]["const"].dropna() == 0).all(axis=None)
    assert np.isnan(comparison.scores.loc[("p", "all"), "dm_pvalue"])  # it is OLS but for rounding
    with pytest.raises(TypeError, match="n_components"):
        rolling.compare("p", X)
    with pytest.raises(ValueError, match="baseline"):
        rolling.compare("p", X, estimators={"ols": TLS()})
    with pytest.raises(ValueError, match="check"):
        rolling.compare("p", "a", check="some")


def test_summary_reports_methods_worse_than_ols():
    summary = (
        make_returns(400).pcareg.rolling(60).compare("p", X, n_components=1, check=9).summary()
    )
    assert "Predicts better than OLS: none. Worse: " in summary
    assert "pcr" in summary.split("Worse: ")[1].splitlines()[0]


@pytest.mark.filterwarnings("ignore::pcareg_accessor.PcaregWarning")
def test_dm_pvalue_detects_heavy_tailed_errors():
    frame = make_returns(300).assign(p=lambda f: 0.02 * f.a + 4 * f.w)
    comparison = frame.pcareg.rolling(20).compare("p", "a", check=0)
    tls = comparison.scores.loc["tls"]
    assert tls["r2_vs_ols"] < -1 and tls["dm_pvalue"] < 0.05
    assert "Worse: tls" in comparison.summary()


@ignore_pcareg_warnings
@parametrize_interface
def test_fit_as_contender_keeps_its_window_and_regressors(interface):
    frame = make_returns(gaps=0.01)
    rolling, y = build_accessor(interface, frame, window=30, min_periods=20)
    monthly = build_accessor(interface, frame, halflife=15, at="ME")[0].fit(TLS(), y, ["a", "w"])
    same = rolling.fit(PCR(2), y, X)
    comparison = rolling.compare(
        y, X, estimators={"pcr": PCR(2), "same": same, "other": monthly}, check=5
    )
    scores = comparison.scores
    scores = (
        scores.sel(ticker="q").to_dataframe().drop(columns="ticker")
        if interface == "xarray"
        else scores.loc["q"]
    )
    assert_close(scores.loc["same"], scores.loc["pcr"])
    own, other = (arrange_by_target(interface, fit.predict())[1, :, 0] for fit in (same, monthly))
    errors = frame["q"].to_numpy() - other + 0 * own
    assert scores.loc["other", "rmse"] == pytest.approx(
        np.sqrt(np.mean(errors[np.isfinite(errors)] ** 2))
    )
    expected = (
        frame.pcareg.ewm(halflife=15, at="ME")
        .tls("q", ["a", "w"])
        .reindex(frame.index, method="ffill")
    )
    params = arrange_by_target(interface, comparison.params)[1].reshape(90, 4, 5)[:, 3]
    assert_close(params, expected.reindex(columns=["const", *X, "w"]))
    assert "other: TLS() of" in comparison.summary()
    assert len(comparison.plot.errors(benchmark="mean").lines) == 4


def test_incomparable_fit_raises():
    frame = make_returns()
    rolling = frame.pcareg.rolling(30, horizon=2)
    for fit, message in [
        (frame[1:].pcareg.rolling(9).fit(OLS(), "p", X), "other rows"),
        (rolling.fit(OLS(), "q", X), "other targets"),
        ((2 * frame).pcareg.rolling(9).fit(OLS(), "p", X), "other target values"),
        (frame.pcareg.fit(OLS(), "p", X), "both have windows"),
        (frame.pcareg.rolling(9).fit(OLS(), "p", X), "horizon=0"),
    ]:
        with pytest.raises(ValueError, match=message):
            rolling.compare("p", X, estimators={"fit": fit})


@ignore_pcareg_warnings
def test_singular_ols_and_zero_weights_do_not_spoil_scores():
    frame = make_returns().assign(c=lambda f: 2 * f.a, w=1.0)
    frame.loc[frame.index[60], ["p", "w"]] = 1e6, 0.0
    comparison = frame.pcareg.rolling(30, 25).compare(
        "p", X, estimators={"pcr": PCR(2)}, weights="w"
    )
    errors = (frame["p"] - comparison.fits["pcr"].predict())[frame["w"] > 0].dropna()
    assert comparison.scores["n"].tolist() == [0, len(errors)]
    assert comparison.scores.loc["ols"][1:].isna().all()
    assert comparison.scores.loc["pcr", "rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    assert "ols predicts no row" in comparison.summary()


def test_summary_and_plot_show_a_loss_to_the_mean():
    x = [f"x{j}" for j in range(12)]
    frame = make_returns(300, x).assign(p=np.random.default_rng(1).normal(size=300))
    comparison = frame.pcareg.rolling(30).compare("p", x, estimators={"plsr": PLSR(2)}, check=0)
    assert "plsr beats OLS but not the window's mean" in comparison.summary()
    excess = (frame["p"] - comparison.fits["plsr"].predict()) ** 2 - (
        frame["p"] - frame["p"].rolling(30).mean().shift()
    ) ** 2
    assert_close(comparison.plot.errors(benchmark="mean").lines[1].get_ydata(), excess.cumsum())


@pytest.mark.parametrize("weights", [None, "w"])
def test_whole_sample_scores_cover_the_rows_that_every_method_has(weights):
    frame = make_returns().assign(late=lambda rows: rows["b"][30:], half=np.arange(90) % 2)
    grouped = frame.pcareg.groupby(["half", frame.index.year])
    methods = {"late": grouped.fit(OLS(), Y, "late"), "origin": OLS(intercept=False)}
    comparison = grouped.compare(Y, "a", estimators=methods, weights=weights)
    assert comparison.scores.index.names == ["half", "time", "target", "method"]
    assert len(comparison.scores) == 12
    for (half, _, target, name), scores in comparison.scores.iterrows():
        rows = frame[30:].query(f"half == {half}")
        errors, w = comparison.fits[name].resid[target][rows.index], rows.get(weights)
        mean = 0 if name == "origin" else np.average(rows[target], weights=w)
        squares, total = (np.average(e**2, weights=w) for e in (errors, rows[target] - mean))
        assert_close(scores, [30, 1 - squares / total, np.sqrt(squares)])
