"""The default standard errors and intervals, against explicit refits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

import oracles
from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge
from pcareg_accessor.engine.inference.student import compute_pvalues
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
    parametrize_identified_estimator,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings

WINDOWS = [{"window": 40, "min_periods": 12}, {"halflife": "40D"}, {"window": "3M", "horizon": 2}]


def list_inference(fit):
    return fit.bse, fit.pvalues, *fit.conf_int()


def make_serial_returns(row_count, **options):
    """Targets whose errors range from independent to persistent, so that block counts vary."""
    frame = make_returns(row_count, **options)
    noise = np.random.default_rng(7).normal(size=row_count) * np.linspace(0, 0.5, row_count)
    return frame.assign(q=frame["q"] + lfilter([1], [1, -0.8], noise))


@parametrize_interface
@parametrize_identified_estimator
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_inference_matches_refits(interface, estimator, window):
    frame, weights = make_serial_returns(55, gaps=0.02), None if interface == "wide" else "w"
    accessor, target = build_accessor(interface, frame, **window)
    actual = list_inference(accessor.fit(estimator, target, X, weights=weights))
    expected = oracles.compute_jackknife(frame, estimator, "q", X, weights=weights, **window)
    for result, values in zip(actual, expected, strict=True):
        assert_close(arrange_by_target(interface, result)[1], values, 1e-9)


@pytest.mark.parametrize(
    ("estimator", "x"),
    [
        (PCR("cv"), X),
        (PLSR(0.8), X),
        (TLS(intercept=False), X),
        (TLS(scale=True), X),
        (TLS(), ["a"]),
        (OLS(intercept=False), X),
    ],
    ids=repr,
)
def test_estimator_options_match_refits(estimator, x):
    frame = make_returns(60, seed=3)
    frame[Y] += np.random.default_rng(1).normal(0, 0.6, (60, 2))
    expected = oracles.compute_jackknife(frame, estimator, "p", x, window=48)
    for result, values in zip(
        list_inference(frame.pcareg.rolling(48).fit(estimator, "p", x)), expected, strict=True
    ):
        assert_close(result, values, 1e-9)


@pytest.mark.parametrize("window", [{}, {"halflife": 400}, {"window": 2500}], ids=str)
def test_long_windows_match_refits(window):
    frame = make_serial_returns(5000, gaps=0.002)
    fit = apply_window(frame.pcareg, min_periods=20, **window).fit(TLS(), Y, X)
    errors, durbin_watson, half_life = (
        fit.bse.xs("q", axis=1, level=1),
        fit.durbin_watson["q"],
        fit.half_life["q"],
    )
    for row, (x, y, weights) in enumerate(oracles.iterate_windows(frame, "q", X, **window)):
        if row % 499 == 498:
            params = oracles.fit_coefficients(TLS(), x, y, weights)
            e = y - params[0] - x @ params[1:]
            blocks = oracles.list_jackknife_blocks(e, weights, "halflife" in window)
            assert_close(
                errors.iloc[row], oracles.compute_inference(TLS(), x, y, weights, None, blocks)[0]
            )
            assert_close(durbin_watson.iloc[row], weights[1:] @ np.diff(e) ** 2 / (weights @ e**2))
            slope = np.polyfit(e[:-1], e[1:], 1, w=np.sqrt(weights[1:]))[0]
            assert_close(half_life.iloc[row], -1 / np.log2(slope) if slope > 0 else 0.0, 1e-9)


@parametrize_estimator
@pytest.mark.parametrize("weights", [None, "w"])
def test_repeated_times_stay_in_one_block(estimator, weights):
    panel = convert_to_long(make_returns(33, y=list("pqrs")), list("pqrs"))[5:]
    x, y = panel[X].to_numpy(), panel["ret"].to_numpy()
    values = panel["w"].to_numpy() if weights else np.ones(len(y))
    blocks = oracles.list_jackknife_blocks(y, values, bool(weights), times=panel["time"])
    n = getattr(estimator, "n_components", None)
    n = oracles.select_penalty(estimator, x, y, values)[0] if isinstance(estimator, Ridge) else n
    expected = oracles.compute_inference(estimator, x, y, values, n, blocks)
    shuffled = panel.sample(frac=1, random_state=0)
    for data in shuffled, shuffled.set_index("time"), shuffled.astype({"time": str}):
        actual = list_inference(data.pcareg.fit(estimator, "ret", X, weights=weights))
        np.testing.assert_allclose(actual, expected, rtol=1e-9)
    counts = [data.pcareg.fit(PLSR("cv"), "ret", X).params for data in (panel, shuffled)]
    assert_close(*counts)


def test_cross_section_interleaves_its_blocks():
    rows = make_returns(90).sort_values("p").reset_index().assign(time=pd.Timestamp("2020-01-31"))
    blocks = [np.arange(g, 90, 20) for g in range(20)]
    expected = oracles.compute_inference(
        OLS(), rows[X].to_numpy(), rows["p"].to_numpy(), np.ones(90), None, blocks
    )
    assert_close(rows.pcareg.groupby("time").fit(OLS(), "p", X).bse.iloc[0], expected[0])


@given(
    st.sampled_from([1e17, 1e-30, 1e200]),
    st.integers(0, 30),
    st.sampled_from([None, 50]),
    st.integers(-90, 90),
)
def test_errors_depend_on_neither_outside_weights_nor_units(weight, row, halflife, exponent):
    frame = make_serial_returns(90)
    changed = frame.assign(w=frame["w"].mask(np.arange(90) == row, weight) * 10.0**exponent)
    expected, actual = (
        f.pcareg.rolling(40, halflife=halflife).fit(OLS(), "q", X, weights="w").bse
        for f in (frame, changed)
    )
    assert_close(actual[row + 40 :], expected[row + 40 :], 1e-9)


def test_singular_refit_affects_only_unidentified_terms():
    frame = make_returns(80).assign(event=np.arange(80) == 7)
    fit = frame.pcareg.fit(OLS(), "p", [*X, "event"])
    design = np.column_stack([np.ones(80), frame[[*X, "event"]].astype(float)])
    blocks = oracles.list_jackknife_blocks(fit.resid.to_numpy(), np.ones(80), False)
    refits = [
        np.linalg.lstsq(np.delete(design, b, 0), np.delete(frame["p"].to_numpy(), b))[0]
        for b in blocks
    ]
    assert_close(fit.bse, [*np.sqrt((len(blocks) - 1) * np.var(refits, axis=0))[:4], np.inf])
    assert (fit.pvalues["event"], fit.tvalues["event"], fit.conf_int()[0]["event"]) == (
        1,
        0,
        -np.inf,
    )
    assert "infinite, because a refit" in fit.summary()
    # Without the base sector, the other dummies are collinear with the intercept.
    sectors = frame.assign(u=np.arange(80) % 2 == 0, v=np.arange(80) % 2 == 1)
    sectors.loc[frame.index[4:6], ["u", "v"]] = False
    errors = sectors.pcareg.fit(OLS(), "p", [*X, "u", "v"]).bse
    assert np.isinf(errors).to_dict() == {
        "const": True,
        "a": False,
        "b": False,
        "c": False,
        "u": True,
        "v": True,
    }


def test_infinite_intervals_are_explained_and_drawn():
    levels = make_returns(200, seed=2).assign(p=np.random.default_rng(0).normal(size=200)).cumsum()
    fit = levels.pcareg.rolling(60).fit(OLS(), "p", "a")
    assert np.isinf(fit.bse["a"]).mean() > 0.2
    assert (fit.bse.isna() == fit.params.isna()).all(axis=None)
    assert "too few independent rows" in fit.window(np.isinf(fit.bse["a"]).idxmax()).summary()
    ax = fit.plot(bands=True)
    assert np.isfinite(ax.get_ylim()).all() and "infinite interval" in ax.get_title()
    table = fit.to_long(alpha=0.05).query("term == 'a'")
    assert_close(
        table[["lower", "upper"]], np.column_stack([limit["a"] for limit in fit.conf_int()])
    )
    assert 'cov_type="HC0"' in levels.reset_index(drop=True).pcareg.fit(OLS(), "p", "a").summary()


def test_covariance_matrix_matches_refits():
    frame = make_returns(80)
    fit = frame.pcareg.fit(PLSR(2), "p", X)
    blocks = oracles.list_jackknife_blocks(fit.resid.to_numpy(), np.ones(80), False)
    refits = [frame.drop(frame.index[b]).pcareg.plsr("p", X, n_components=2) for b in blocks]
    assert_close(fit.cov_params(), (len(blocks) - 1) * pd.DataFrame(refits).cov(ddof=0))


@pytest.mark.parametrize("df", [1, 2, 3, 19, 246, 9000, 50_000, np.inf])
def test_pvalues_match_scipy(df):
    tvalues = np.concatenate([[0, np.nan, np.inf, 1e-4, 30], np.linspace(-8, 8, 333)])
    expected = 2 * stats.t.sf(abs(tvalues), df)
    np.testing.assert_allclose(
        compute_pvalues(tvalues, np.array([df], float)), expected, 1e-10, 1e-150
    )
