"""Ridge against scikit-learn and explicit hat matrices. The shared tests cover its windows."""

import numpy as np
import pytest

import oracles
from pcareg_accessor import OLS, PcaregWarning, Ridge
from samples import X, Y, apply_window, assert_close, make_returns


def make_noisy_returns(row_count, k):
    x = [f"x{j}" for j in range(k)]
    frame = make_returns(row_count, x)
    noise = np.random.default_rng(1).normal(size=(row_count, 2))
    frame[Y] += noise * np.geomspace(0.1, 5 * k, row_count)[:, None]  # so that the penalty varies
    return frame, x


@pytest.mark.parametrize("k", [1, 4, 30, 130])
@pytest.mark.parametrize("window", [{"window": 24}, {"halflife": 8}], ids=str)
@pytest.mark.parametrize(
    "estimator",
    [Ridge(), Ridge(scale=False), Ridge(intercept=False), Ridge(0.3), Ridge(2, scale=False)],
    ids=repr,
)
def test_coefficients_penalty_and_df_match_oracle(estimator, window, k):
    frame, x = make_noisy_returns(45, k)
    fit = apply_window(frame.pcareg, **window).fit(estimator, Y, x, weights="w").select("q")
    assert_close(
        fit.params, oracles.compute_params(frame, estimator, "q", x, weights="w", **window)
    )

    def describe_window(xs, ys, ws, *_):
        penalty, df = oracles.select_penalty(estimator, xs, ys, ws)
        return penalty, len(ys) - df - estimator.intercept

    expected = oracles.map_windows(frame, estimator, "q", x, describe_window, 2, "w", **window)
    np.testing.assert_allclose(np.column_stack([fit.penalty, fit.df_resid]), expected, 1e-10)


def test_selected_penalty_varies_by_window_and_target():
    frame, x = make_noisy_returns(200, 6)
    penalties = frame.pcareg.rolling(30).fit(Ridge(), Y, x).penalty.dropna()
    assert penalties["p"].nunique() > 5 and (penalties["p"] != penalties["q"]).any()


def test_zero_penalty_is_ols():
    rolling = make_returns().pcareg.rolling(20)
    assert_close(rolling.ridge(Y, X, penalty=0, scale=False), rolling.ols(Y, X))
    assert_close(rolling.fit(Ridge(0), Y, X).df_resid, rolling.fit(OLS(), Y, X).df_resid)


def test_constant_and_duplicate_regressors():
    frame = make_returns().assign(constant=3.0, copy=lambda f: f["a"])
    with_constant = frame.pcareg.rolling(30).ridge("p", [*X, "constant"]).dropna()
    assert (with_constant.pop("constant") == 0).all()
    assert_close(with_constant, frame.pcareg.rolling(30).ridge("p", X).dropna())
    betas = frame.pcareg.ridge("p", [*X, "copy"])
    assert_close(betas["a"], betas["copy"])
    with pytest.warns(PcaregWarning, match="Raise penalty"):
        assert frame.pcareg.ridge("p", [*X, "copy"], penalty=0).isna().all()


@pytest.mark.parametrize("penalty", [-1, np.inf, np.nan, "cv", None, True])
def test_invalid_penalty_raises(penalty):
    with pytest.raises((TypeError, ValueError), match="penalty must be"):
        Ridge(penalty)
