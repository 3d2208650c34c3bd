"""Residuals, predictions, standard errors and the other views of a Fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pandas.testing import assert_frame_equal, assert_series_equal

import oracles
from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge
from samples import (
    X,
    Y,
    apply_window,
    arrange_by_target,
    assert_close,
    build_accessor,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_estimator,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings

WINDOWS = [{"window": 30, "min_periods": 12}, {"halflife": "40D"}, {"window": "3M", "horizon": 3}]
parametrize_window = pytest.mark.parametrize("window", WINDOWS, ids=str)


def shift_rows(values, lag):
    return pd.DataFrame(values).shift(lag).to_numpy()


@parametrize_interface
@parametrize_estimator
@parametrize_window
def test_statistics_and_predictions(interface, estimator, window):
    frame = make_returns(60, gaps=0.02)
    accessor, target = build_accessor(interface, frame, **window)
    fit = accessor.fit(estimator, target, X, weights="w")

    def compute_statistics(xs, ys, ws, n, _):
        b = oracles.fit_coefficients(estimator, xs, ys, ws)
        ssr, total = ws @ (ys - b[0] - xs @ b[1:]) ** 2, ws @ (ys - np.average(ys, weights=ws)) ** 2
        is_ridge = isinstance(estimator, Ridge)
        model_df = oracles.select_penalty(estimator, xs, ys, ws)[1] if is_ridge else n or 3
        residuals, df = ys - b[0] - xs @ b[1:], len(ys) - 1 - model_df
        deviation = np.sqrt(ssr / ws.sum() * len(ys) / df)
        durbin_watson = ws[1:] @ np.diff(residuals) ** 2 / ssr
        slope = np.polyfit(residuals[:-1], residuals[1:], 1, w=np.sqrt(ws[1:]))[0]
        half_life = 0 if slope <= 0 else -np.log(2) / np.log(slope)
        adjusted = 1 - ssr / total * (len(ys) - 1) / df
        return [*b, ssr, 1 - ssr / total, deviation, df, adjusted, durbin_watson, half_life]

    expected = oracles.map_windows(frame, estimator, "q", X, compute_statistics, 11, "w", **window)
    clean = frame.replace([np.inf, -np.inf], np.nan)
    design, y = np.column_stack([np.ones(60), clean[X]]), clean["q"].to_numpy()

    def assert_rows_close(actual, values):
        assert_close(arrange_by_target(interface, actual)[1, :, 0], values)

    def predict_rows(lag):
        return (shift_rows(expected, lag)[:, :4] * design).sum(axis=1)

    assert_rows_close(fit.ssr, expected[:, 4])
    assert_rows_close(fit.rsquared, expected[:, 5])
    assert_rows_close(
        fit.nobs, [len(ys) for _, ys, _ in oracles.iterate_windows(frame, "q", X, "w", **window)]
    )
    for i, name in enumerate(
        ["resid_std", "df_resid", "rsquared_adj", "durbin_watson", "half_life"]
    ):
        assert_rows_close(getattr(fit, name), expected[:, 6 + i])
    contributions = shift_rows(expected, 2)[:, :4] * design + 0 * predict_rows(2)[:, None]
    assert_close(arrange_by_target(interface, fit.contributions(lag=2))[1], contributions)
    assert_rows_close(fit.fittedvalues, predict_rows(0))
    assert_rows_close(fit.resid, y - predict_rows(0))
    assert_rows_close(fit.predict(), predict_rows(0 if "horizon" in window else 1))
    assert_rows_close(fit.predict(lag=4), predict_rows(4))
    assert_rows_close(fit.hedged(lag=2), y - predict_rows(2) + shift_rows(expected, 2)[:, 0])
    assert_rows_close(fit.zscore(), (y - predict_rows(0)) / expected[:, 6])
    assert_rows_close(fit.zscore(lag=1), (y - predict_rows(1)) / shift_rows(expected, 1)[:, 6])


def test_predictions_between_chosen_times():
    panel = convert_to_long(make_returns()).reset_index(drop=True).sample(frac=1, random_state=0)
    fit = panel.pcareg.groupby("ticker").rolling(20, on="time", at="ME").fit(OLS(), "ret", X)
    for ticker, rows in panel.sort_values("time").groupby("ticker"):
        member_rows = fit.params.loc[ticker].reindex(rows.time, method="ffill").shift().to_numpy()
        assert_close(
            fit.predict()[rows.index],
            member_rows[:, 0] + (member_rows[:, 1:] * rows[X].to_numpy()).sum(axis=1),
        )
    every = panel.pcareg.groupby("ticker").rolling(20, on="time").fit(OLS(), "ret", X).resid
    assert_close(
        fit.resid,
        every.set_axis(pd.MultiIndex.from_frame(panel[["ticker", "time"]]))[fit.params.index],
    )


def test_a_whole_sample_predicts_new_rows():
    frame, new = make_returns(), make_returns(9, seed=1)
    fit = frame.pcareg.fit(PLSR(2), Y, X)
    assert_close(fit.predict(new[X[::-1]]), new[X] @ fit.params[X].T + fit.params["const"])
    grouped = convert_to_long(frame).pcareg.groupby("ticker").fit(PLSR(2), "ret", X)
    actual = (
        grouped.predict(convert_to_long(new).replace({"ticker": {"p": "unseen"}}))
        .to_numpy()
        .reshape(-1, 2)
    )
    assert np.isnan(actual[:, 0]).all()
    assert_close(actual[:, 1], fit.predict(new)["q"])
    with pytest.raises(ValueError, match="window"):
        frame.pcareg.rolling(20).fit(OLS(), Y, X).predict(new)
    with pytest.raises(ValueError, match="lag"):
        frame.pcareg.rolling(20).fit(OLS(), Y, X).predict(lag=-1)


@parametrize_window
@pytest.mark.parametrize("estimator", [OLS(), TLS(), PCR("cv"), PLSR(2)], ids=repr)
def test_one_window_is_a_whole_sample_fit(estimator, window):
    frame = make_returns(gaps=0.02)
    time = frame.index[70]
    wide = build_accessor("wide", frame[::-1], **window)[0].fit(estimator, Y, X, weights="w")
    grouped = build_accessor("grouped", frame, **window)[0].fit(estimator, "ret", X, weights="w")
    member_rows, _ = list(oracles.list_window_members(frame.index, **window))[70]
    for one in wide.window(time, "q"), grouped.window(str(time.date()), group="q"):
        assert_close(one.params, wide.params.loc[time].xs("q", level="target"))
        np.testing.assert_allclose(one.bse, wide.bse.loc[time].xs("q", level="target"), rtol=1e-10)
        assert one.ssr == pytest.approx(wide.ssr.at[time, "q"], rel=1e-10)
        assert len(one.resid) == len(member_rows)
        assert one.to_statsmodels().nobs == one.nobs
        if isinstance(estimator, OLS):
            assert_close(one.to_statsmodels().params, one.params)
    assert wide.window(time).params.index.tolist() == Y
    with pytest.raises(KeyError, match=f"last before it is {time.date()}"):
        wide.window(time + pd.Timedelta("1h"))
    with pytest.raises(ValueError, match="group="):
        grouped.window(time)
    with pytest.raises(ValueError, match="single fit"):
        wide.to_statsmodels()


def test_fit_is_isolated_from_mutation():
    values = make_returns().to_numpy().copy()
    frame = pd.DataFrame(values, make_returns().index, make_returns().columns, copy=False)
    fit, expected = (f.pcareg.rolling(20).fit(PLSR(2), "p", X) for f in (frame, make_returns()))
    values[:] = 0
    params = fit.params
    params.iloc[:] = 0
    for name in "params", "bse", "x_scores":
        assert_frame_equal(getattr(fit, name), getattr(expected, name))
    assert_series_equal(fit.resid, expected.resid)
    with pytest.raises(AttributeError):
        fit.params = params


@parametrize_interface
def test_exports(interface):
    frame = make_returns()
    accessor, target = build_accessor(interface, frame, window=20)
    fit = pickle.loads(pickle.dumps(accessor.fit(PCR(2), target, X)))
    expected = frame.pcareg.rolling(20).pcr(Y, X, n_components=2)["b"]
    key = "target" if interface == "wide" else "ticker"
    long = fit.to_long()
    assert len(long) == 90 * 2 * 4
    assert_close(long[long.term == "b"].pivot(index="time", columns=key, values="params"), expected)
    assert long["status"].value_counts()["ok"] == 71 * 2 * 4
    dataset = fit.to_dataset()
    assert dataset["params"].dims == ("time", key, "term")
    assert_close(dataset["params"].sel(term="b"), expected)
    assert dataset["status"].values[[0, -1], 0].tolist() == ["too_few_rows", "ok"]
    assert "142 ok" in fit.summary()
    assert "\n" not in repr(fit)


def test_a_summary_shows_the_latest_fit_and_keeps_labels_as_text():
    frame = make_returns().rename(columns={"a": "<b>a</b>", "p": "<script>"})
    fit = frame.pcareg.rolling(30).fit(TLS(), "<script>", ["<b>a</b>", "b"])
    summary = fit.summary()
    assert f"{fit.params['b'].iloc[-1]:.4g}" in summary
    assert f"{fit.bse['b'].iloc[-1]:.4g}" in summary
    for markup in (
        summary._repr_html_(),
        frame.pcareg.compare("<script>", "<b>a</b>").summary()._repr_html_(),
    ):
        assert "&lt;script&gt;" in markup
        assert "<script>" not in markup
        assert "<b>" not in markup


@pytest.mark.parametrize(
    ("estimator", "name", "owners"),
    [
        (OLS(), "x_loadings", "TLS, PCR, PLSR"),
        (PCR(2), "vip", "PLSR"),
        (PLSR(2), "eigenvalues", "TLS, PCR"),
        (OLS(), "orthogonal_resid", "TLS"),
    ],
)
def test_unsupported_attribute_names_its_estimators(estimator, name, owners):
    with pytest.raises(AttributeError, match=f"no {name}. It belongs to {owners}"):
        getattr(make_returns().pcareg.fit(estimator, "p", X), name)


@pytest.mark.parametrize(
    "window", [{"window": 30}, {"window": "60D", "at": "ME"}, {"halflife": 9, "step": 4}], ids=str
)
def test_select_equals_a_fit_of_that_series(window):
    frame, targets = make_returns(y=list("pqr"), gaps=0.01), list("pqr")
    expected = apply_window(frame.pcareg, min_periods=12, **window).fit(PCR(2), ["r", "p"], X)
    for interface, key in ("wide", "target"), ("grouped", "group"), ("xarray", "ticker"):
        accessor, y = build_accessor(interface, frame, targets, min_periods=12, **window)
        fit = accessor.fit(PCR(2), y, X)
        one, two = fit.select(**{key: "r"}), fit.select(**{key: ["r", "p"]})
        assert_close(one.bse["a"], expected.bse["a"]["r"])
        assert_close(one.predict(), expected.predict()["r"])
        assert one.summary() == fit.summary(**{key: "r"})
        assert "std err" in one.summary()
        assert len(two.to_long()) == 2 * len(one.to_long())
        assert len(fit.plot("a", figsize=(5, 3), **{key: ["r", "p"]}).lines) == 2
        with pytest.raises(KeyError, match="'z'"):
            fit.select(**{key: "z"})


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "x", [["one", "a"], ["a", "odd", "even"], ["a", "odd"], ["a", "early"]], ids=str
)
def test_rsquared_detects_a_constant_as_statsmodels_does(x, weights):
    rows = np.arange(90)
    frame = make_returns().assign(one=2.0, odd=rows % 2, even=1 - rows % 2, early=1 + rows // 50)
    fit = frame.pcareg.rolling(25).fit(OLS(intercept=False), "p", x, weights=weights)
    windows = [frame[end - 25 : end] for end in range(25, 91)]
    expected = [sm.WLS(w["p"], w[x], weights=w.get(weights, 1.0)).fit() for w in windows]
    assert_close(fit.rsquared[24:], [each.rsquared for each in expected])
    assert_close(fit.rsquared_adj[24:], [each.rsquared_adj for each in expected])
    whole = frame.pcareg.compare("p", x, estimators={"ols": OLS(intercept=False)}, weights=weights)
    assert_close(whole.scores.loc["ols", "rsquared"], whole.fits["ols"].rsquared)
