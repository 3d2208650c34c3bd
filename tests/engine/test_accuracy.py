"""Inputs on which add-and-subtract updates, and ordinary eigensolvers, lose their digits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import oracles
from pcareg_accessor import OLS, PCR, PLSR, TLS
from samples import (
    X,
    apply_window,
    assert_close,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_estimator,
    parametrize_identified_estimator,
)

pytestmark = ignore_pcareg_warnings


def test_tls_matches_pearson_reference():
    """Pearson (1901), "On lines and planes of closest fit to systems of points in space"."""
    x = [0.0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4]
    y = [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5]
    actual = pd.DataFrame({"x": x, "y": y}).pcareg.tls("y")
    assert_close(actual, [5.78404377453008495, -0.545561197520964648], 1e-14)


def test_ols_matches_longley_reference():
    """NIST's certified values, from its Statistical Reference Datasets."""
    certified = [
        *(-3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683),
        *(-1.03322686717359, -0.0511041056535807, 1829.15146461355),
    ]
    actual = sm.datasets.longley.load_pandas().data.pcareg.ols("TOTEMP")
    np.testing.assert_allclose(actual, certified, rtol=1e-10)


def test_tenth_degree_polynomial_identifies_no_term():
    x = np.linspace(-8.8, -3.1, 82)  # the range of NIST's Filip
    frame = pd.DataFrame({f"x{p}": x**p for p in range(1, 11)}).assign(y=np.sin(x))
    fit = frame.pcareg.fit(OLS(), "y")
    assert fit.status == "rank_deficient" and fit.params.isna().all()


@parametrize_identified_estimator
@pytest.mark.parametrize("outlier", [1e12, 1e200, np.inf, np.nan])
@pytest.mark.parametrize("column", ["a", "p"])
@pytest.mark.parametrize("row", [19, 20, 27])
def test_outlier_does_not_affect_later_windows(estimator, outlier, column, row):
    clean = make_returns()
    with_outlier = clean.copy()
    with_outlier.loc[with_outlier.index[row], column] = outlier
    expected, actual = (
        frame.pcareg.rolling(20).fit(estimator, "p", X) for frame in (clean, with_outlier)
    )
    untouched = np.r_[:row, row + 20 : len(clean)]
    assert_close(actual.params.iloc[untouched], expected.params.iloc[untouched], 1e-13)
    assert_close(actual.bse.iloc[untouched], expected.bse.iloc[untouched], 1e-12)


@parametrize_estimator
@pytest.mark.parametrize("window", [{"window": 30}, {"halflife": 12}, {}], ids=str)
def test_large_offset_does_not_reduce_precision(estimator, window):
    frame = make_returns() * 0.01 + 1e6
    actual = apply_window(frame.pcareg, **window).fit(estimator, "p", X).params[X]
    assert_close(actual, oracles.compute_params(frame - 1e6, estimator, "p", X, **window)[:, 1:])


@pytest.mark.parametrize("k", [3, 10])
@pytest.mark.parametrize("big", [0, 2, -1])
@pytest.mark.parametrize(
    "estimator",
    [
        OLS(),
        *(TLS(scale=s) for s in (True, False)),
        *(m(2, scale=s) for m in (PCR, PLSR) for s in (True, False)),
    ],
    ids=repr,
)
def test_extreme_column_scale_does_not_reduce_precision(estimator, big, k):
    x = [f"x{j}" for j in range(k)]
    frame = make_returns(43, x, ["p"]).drop(columns="w")
    frame.iloc[:, big] *= 1e9
    actual = frame.pcareg.rolling(40).fit(estimator, "p", x).params[x].to_numpy()[39:]
    for row, slopes in enumerate(actual):
        rows = frame.to_numpy()[row : row + 40]
        np.testing.assert_allclose(
            slopes, oracles.compute_exact_slopes(estimator, rows[:, :-1], rows[:, -1]), rtol=1e-8
        )


@pytest.mark.parametrize(
    "estimator", [OLS(), TLS(), PCR(2, scale=False), PLSR(2, scale=False), PLSR(2)], ids=repr
)
@pytest.mark.parametrize("x", [X, ["a", "b"]])
def test_supported_value_range(estimator, x):
    frame = make_returns(40)
    expected = frame.pcareg.fit(estimator, "p", x).params[x]
    for size in 1e-140, 1e140:
        assert_close((frame * size).pcareg.fit(estimator, "p", x).params[x], expected)
    for size in 1e-170, 1e170:
        assert (frame * size).pcareg.fit(estimator, "p", x).status == "singular"


@pytest.mark.parametrize("size", [1e-120, 1e120])
def test_tls_line_does_not_overflow(size):
    frame = make_returns(40).assign(p=lambda f: f.p * size, a=lambda f: f.a / size)
    limit = frame.pcareg.ols("p", "a")["a"] if size < 1 else 1 / frame.pcareg.ols("a", "p")["p"]
    assert frame.pcareg.tls("p", "a")["a"] == pytest.approx(limit, rel=1e-12, abs=0)


def test_decay_restarts_after_long_gap():
    frame = make_returns(1300)
    frame.iloc[50:1250] = np.nan
    fit = frame.pcareg.ewm(halflife=1, min_periods=5).fit(TLS(), "p", "a")
    after = oracles.compute_params(frame[1250:], TLS(), "p", ["a"], halflife=1, min_periods=5)
    assert_close(fit.params[1250:], after)
    assert fit.nobs[1250:].tolist() == list(range(1, 51))
    before = oracles.compute_params(frame[:50], TLS(), "p", ["a"], halflife=1, min_periods=5)
    assert_close(fit.params[:1250], np.vstack([before, before[-1:], np.full((1199, 2), np.nan)]))


@pytest.mark.parametrize("window", [{}, {"window": 700, "min_periods": 20}], ids=str)
def test_decayed_outlier_does_not_reduce_precision(window):
    frame = make_returns(900)
    frame.iloc[0, 0] = 1e12
    actual = apply_window(frame.pcareg, halflife=3, **window).ols("p", "a")
    assert_close(actual, oracles.compute_params(frame, OLS(), "p", ["a"], halflife=3, **window))


def test_outlier_with_negligible_weight_does_not_reduce_precision():
    frame = make_returns()
    frame.loc[frame.index[[19, 20, 45]], ["a", "w"]] = 1e12, 1e-30
    actual = frame.pcareg.rolling(20).ols("p", X, weights="w")
    assert_close(actual, oracles.compute_params(frame, OLS(), "p", X, weights="w", window=20))


@pytest.mark.parametrize("k", [2, 6])
@pytest.mark.parametrize("target_entry", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("eigenvalue_gap", [0.5, 1e-3])
def test_ill_conditioned_tls_matches_exact_solution(k, target_entry, eigenvalue_gap):
    """`target_entry` belongs to the normal, and the gap separates the two least eigenvalues."""
    rng = np.random.default_rng(k)
    directions = rng.normal(size=(k + 1, k + 1))
    directions[-1, 0] = target_entry
    vectors = np.linalg.qr(directions)[0]
    scores = np.linalg.qr(np.column_stack([np.ones(40), rng.normal(size=(40, k + 1))]))[0][:, 1:]
    rows = scores * np.sqrt([1, 1 + eigenvalue_gap, *range(2, k + 1)]) @ vectors.T
    actual = pd.DataFrame(rows).pcareg.tls(k)[1:]
    # Rounding the moments alone moves the slopes by about 1e-16 / (target_entry * eigenvalue_gap).
    assert_close(
        actual,
        oracles.compute_exact_slopes(TLS(), rows[:, :-1], rows[:, -1]),
        1e-14 / (target_entry * eigenvalue_gap),
    )
