"""Every row of every method against a fresh fit, in every form and under every window."""

import numpy as np
import pandas as pd
import pytest
from odrpack import odr_fit
from sklearn.cross_decomposition import PLSRegression

import oracles
from pcareg_accessor import OLS, PCR, PLSR, TLS
from samples import (
    X,
    Y,
    arrange_by_target,
    assert_close,
    build_accessor,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_estimator,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings

WINDOWS = [
    {"window": 25, "min_periods": 12},
    {"window": 25, "min_periods": 12, "closed": "left", "horizon": 3},
    {"window": 30, "min_periods": 12, "halflife": 8},
    {"window": "60D", "min_periods": 12, "closed": "both"},
    {"window": "60D", "min_periods": 12, "halflife": "20D", "horizon": 2},
    {"window": "3M"},
    {"window": "9W", "min_periods": 12, "closed": "neither"},
    {},
    {"halflife": 10},
    {"halflife": "30D", "horizon": 5},
]


def assert_params_match_oracle(interface, frame, estimator, y=Y, x=X, weights=None, **window):
    accessor, target = build_accessor(interface, frame, y, **window)
    actual = arrange_by_target(
        interface, accessor.fit(estimator, target, x, weights=weights).params, len(y)
    )
    assert_close(
        actual,
        [oracles.compute_params(frame, estimator, t, x, weights=weights, **window) for t in y],
    )


@parametrize_interface
@parametrize_estimator
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_every_window_with_gaps_and_weights(interface, estimator, window):
    assert_params_match_oracle(
        interface, make_returns(70, gaps=0.03), estimator, weights="w", **window
    )


@parametrize_interface
@parametrize_estimator
def test_rolling_window_matches_oracle(interface, estimator):
    assert_params_match_oracle(interface, make_returns(), estimator, window=20)


@pytest.mark.parametrize("window", [{"window": 30}, {"halflife": 15}], ids=str)
@pytest.mark.parametrize(
    "estimator",
    [
        *(OLS(intercept=False), TLS(intercept=False), TLS(scale=True), TLS(error_ratio=4.0)),
        *(kind(2, scale=False) for kind in (PCR, PLSR)),
        *(kind(2, intercept=False) for kind in (PCR, PLSR)),
        *(kind(n) for kind in (PCR, PLSR) for n in (1, 3, 0.8)),
    ],
    ids=repr,
)
def test_estimator_options_match_oracle(estimator, window):
    assert_params_match_oracle("wide", make_returns(), estimator, **window)


@pytest.mark.parametrize(
    "estimator", [TLS(), TLS(scale=True), TLS(error_ratio=0.01), OLS()], ids=repr
)
def test_one_regressor_matches_oracle(estimator):
    assert_params_match_oracle(
        "wide", make_returns(x=["a"], gaps=0.02), estimator, x=["a"], window=20, min_periods=10
    )


@pytest.mark.parametrize("k", [2, 9, 17, 90])
@pytest.mark.parametrize(
    "estimator", [OLS(), TLS(), PCR(2), PCR(0.7), PLSR(2), PCR(2, scale=False)], ids=repr
)
def test_many_regressors_match_oracle(estimator, k):
    x = [f"x{j}" for j in range(k)]
    assert_params_match_oracle(
        "wide", make_returns(4 * k + 30, x), estimator, x=x, window=4 * k + 10
    )


@parametrize_estimator
def test_targets_with_different_gaps_match_oracle(estimator):
    """Complete, empty and partially missing targets take different routes through the engine."""
    y = [f"y{i}" for i in range(29)]
    frame = make_returns(70, y=y)
    for i, name in enumerate(y[5:]):
        frame.loc[frame.index[: 2 * i] if i % 2 else frame.index[70 - 2 * i :], name] = np.nan
    frame.iloc[33, [0, 4]] = np.nan
    assert_params_match_oracle("wide", frame, estimator, y, window=12, min_periods=9)


@parametrize_interface
@pytest.mark.parametrize(
    "window",
    [
        {},
        {"window": 3000, "min_periods": 50},
        {"halflife": 300},
        {"window": "9000D", "halflife": "700D"},
    ],
    ids=str,
)
def test_long_windows_match_oracle(interface, window):
    """These are merged from stored blocks, not read row by row."""
    frame = make_returns(6000, gaps=0.002)
    accessor, target = build_accessor(interface, frame, **window)
    actual = arrange_by_target(interface, accessor.ols(target, X, weights="w"))
    expected = []
    for xs, ys, ws in oracles.iterate_windows(frame, "q", X, "w", **window):
        enough = len(ys) >= oracles.get_min_rows(OLS(), 3, **window)
        design = np.column_stack([np.ones(len(ys)), xs])
        expected.append(
            np.linalg.solve(design.T * ws @ design, design.T @ (ws * ys))
            if enough
            else [np.nan] * 4
        )
    assert_close(actual[1], expected)


@parametrize_estimator
@pytest.mark.parametrize("rows", [40, 30_000])
def test_whole_sample(estimator, rows):
    frame = make_returns(rows, gaps=0.01)
    for name in Y:
        clean = frame[[*X, name, "w"]].replace([np.inf, -np.inf, 0], np.nan).dropna().to_numpy()
        actual = frame.pcareg.fit(estimator, Y, X, weights="w").params.loc[name]
        assert_close(
            actual, oracles.fit_coefficients(estimator, clean[:, :3], clean[:, 3], clean[:, 4])
        )


def test_coefficient_methods_equal_fit_params():
    rolling = make_returns().pcareg.rolling(30)
    for actual, estimator in [
        (rolling.ols(Y, X, intercept=False), OLS(intercept=False)),
        (rolling.tls(Y, X, error_ratio={"a": 2}), TLS(error_ratio={"a": 2})),
        (rolling.pcr(Y, X, n_components=2, scale=False), PCR(2, scale=False)),
        (rolling.plsr(Y, X, n_components=2, joint=True), PLSR(2, joint=True)),
    ]:
        pd.testing.assert_frame_equal(actual, rolling.fit(estimator, Y, X).params, check_exact=True)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("y", [["p", "q"], list("pqrst")])
def test_joint_plsr_against_scikit_learn(scale, y):
    frame = make_returns(60, y=y, gaps=0.01)
    actual = frame.pcareg.rolling(30, 20).plsr(y, X, n_components=2, scale=scale, joint=True)
    expected = np.full(actual.shape, np.nan)
    for row, (xs, ys, _) in enumerate(oracles.iterate_windows(frame, y, X, window=30)):
        if len(ys) >= 20:
            model = PLSRegression(2, scale=scale, tol=1e-28, max_iter=50_000).fit(xs, ys)
            expected[row] = np.vstack([model.predict(np.zeros((1, 3))), model.coef_.T]).ravel()
    assert_close(actual, expected)


@pytest.mark.parametrize("ratios", [(1, 1, 1), (4, 0.5, 1), (np.inf, 2, 1), (np.inf,) * 3], ids=str)
def test_deming_against_odrpack(ratios):
    frame = make_returns(40)
    actual = frame.pcareg.rolling(30).tls("p", X, error_ratio=dict(zip(X, ratios, strict=True)))
    exact = np.isinf(ratios)
    for row in range(29, 40):
        xs, ys = frame[X].to_numpy()[row - 29 : row + 1], frame["p"].to_numpy()[row - 29 : row + 1]
        solution = odr_fit(
            lambda x, b: b[0] + b[1:] @ x,
            xs.T.copy(),
            ys.copy(),
            oracles.fit_coefficients(OLS(), xs, ys),
            weight_x=np.where(exact, 1.0, ratios),
            fix_x=exact,
            diff_scheme="central",
            sstol=1e-15,
            partol=1e-15,
        )
        assert_close(actual.iloc[row], solution.beta, 1e-7)  # as far as its iteration converges


@parametrize_interface
@pytest.mark.parametrize(
    "estimator", [PCR("cv"), PLSR("cv"), PLSR("cv", scale=False, intercept=False)], ids=repr
)
@pytest.mark.parametrize(
    "window",
    [
        {"window": 33, "min_periods": 25},
        {"halflife": 25, "min_periods": 30},
        {"horizon": 4, "min_periods": 30},
    ],
    ids=str,
)
def test_cross_validation_against_refits(interface, estimator, window):
    frame = make_returns(48, gaps=0.01, seed=3)
    frame[Y] += np.random.default_rng(1).normal(0, 5, (48, 2))  # so that the best count varies
    assert_params_match_oracle(interface, frame, estimator, weights="w", **window)
    accessor, target = build_accessor(interface, frame, **window)
    counts = arrange_by_target(
        interface, accessor.fit(estimator, target, X, weights="w").n_components
    )
    assert len(np.unique(counts[counts > 0])) > 1


@pytest.mark.parametrize("n", ["cv", 0.8])
def test_joint_plsr_chooses_one_count_for_all_targets(n):
    frame, estimator = make_returns(50, seed=3), PLSR(n, joint=True)
    frame[Y] += np.random.default_rng(1).normal(0, 5, (50, 2))
    actual = frame.pcareg.rolling(35).fit(estimator, Y, X).params
    assert_close(actual, oracles.compute_params(frame, estimator, Y, X, window=35))


def test_two_thousand_regressors():
    x = [f"x{j}" for j in range(2000)]
    assert_params_match_oracle("wide", make_returns(62, x, ["p"]), PLSR(3), ["p"], x, window=60)
