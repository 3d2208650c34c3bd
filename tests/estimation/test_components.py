"""Loadings, scores and signs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression

import oracles
from pcareg_accessor import PCR, PLSR, TLS
from samples import (
    X,
    Y,
    arrange_by_target,
    assert_close,
    build_accessor,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings


@given(
    st.integers(0, 10**6),
    st.integers(2, 6),
    st.integers(1, 4),
    st.booleans(),
    st.booleans(),
    st.data(),
)
def test_pls_identities_hold(seed, k, m, scale, weighted, data):
    x, y, n = [f"x{j}" for j in range(k)], [f"y{j}" for j in range(m)], data.draw(st.integers(1, k))
    frame = make_returns(30, x, y, seed)
    weights = frame["w"].to_numpy() if weighted else np.ones(30)
    estimator = PLSR(n, scale=scale, joint=m > 1)
    fit = frame.pcareg.fit(estimator, y if m > 1 else y[0], x, weights="w" if weighted else None)
    root = np.sqrt(weights)[:, None]
    e, f = (
        [oracles.standardise(frame[c].to_numpy(), weights, True, scale)[0] * root] for c in (x, y)
    )
    w, p, t, u = (
        fit.x_weights.values,
        fit.x_loadings.values,
        fit.x_scores.values * root,
        fit.y_scores.values * root,
    )
    v, r = fit.y_weights.values.reshape(m, n), fit.y_loadings.values.reshape(m, n)
    for i in range(n):
        e.append(e[i] - np.outer(t[:, i], p[:, i]))
        f.append(f[i] - np.outer(t[:, i], r[:, i]))

    def assert_equal(a, b):
        np.testing.assert_allclose(a, b, atol=1e-8)

    def sum_squares(a):
        return (a**2).sum()

    projection = np.eye(k)
    for i in range(n):
        size = np.linalg.norm(e[i].T @ f[i], 2)
        assert_equal(v[:, i] * size, f[i].T @ t[:, i])  # 1
        assert_equal(w[:, i] * size, e[i].T @ u[:, i])
        for j in range(i + 1, n + 1):
            assert_equal(t[:, i] @ e[j], 0)  # 2 and 4
            assert_equal(e[j] @ w[:, i], 0)  # 6
        assert_equal(t[:, i] @ t[:, i + 1 :], 0)  # 3
        assert_equal(w[:, i] @ p[:, i], 1)  # 5
        assert_equal(w[:, i] @ p[:, i + 1 :], 0)  # 7
        assert_equal(
            sum_squares(e[i]), sum_squares(e[i + 1]) + sum_squares(t[:, i]) * sum_squares(p[:, i])
        )  # 9
        assert np.linalg.matrix_rank(e[i + 1], 1e-8) == k - i - 1  # 10
        assert_equal(
            fit.x_explained[i + 1], sum_squares(t[:, i]) * sum_squares(p[:, i]) / sum_squares(e[0])
        )
        assert_equal(
            fit.y_explained[i + 1], sum_squares(t[:, i]) * sum_squares(r[:, i]) / sum_squares(f[0])
        )
        assert_equal(t[:, i], e[0] @ projection @ w[:, i])  # 11
        projection = projection @ (np.eye(k) - np.outer(w[:, i], p[:, i]))
    assert_equal(w.T @ w, np.eye(n))  # 8
    assert_equal(fit.x_rotations, w @ np.linalg.inv(p.T @ w))


@parametrize_interface
def test_rolling_plsr_against_scikit_learn(interface):
    frame = make_returns(45)
    accessor, target = build_accessor(interface, frame, window=30)
    fit = accessor.fit(PLSR(2), target, X)
    names = "x_weights", "x_loadings", "x_rotations", "x_scores", "y_loadings", "vip"
    actual = {name: arrange_by_target(interface, getattr(fit, name))[1] for name in names}
    for row in range(29, 45):
        model = PLSRegression(2).fit(frame[X][row - 29 : row + 1], frame["q"][row - 29 : row + 1])
        signs = np.sign(model.y_loadings_[0])
        for name in names[:3]:
            assert_close(actual[name][row], (getattr(model, f"{name}_") * signs).T.ravel())
        assert_close(actual["x_scores"][row], model.x_scores_[-1] * signs)
        assert_close(actual["y_loadings"][row], model.y_loadings_[0] * signs)
        explained = model.y_loadings_[0] ** 2 * (model.x_scores_**2).sum(axis=0)
        assert_close(
            actual["vip"][row], np.sqrt(3 * model.x_weights_**2 @ explained / explained.sum())
        )
    assert all(np.isnan(values[:29]).all() for values in actual.values())


def apply_sign_convention(path):
    """The rule, on (window, component, term)."""
    previous = {}
    for vectors in path:
        for a, vector in enumerate(vectors):
            if np.isnan(vector[0]):
                continue
            if a == 0:
                vector *= np.sign(vector.sum())
            else:
                vector *= np.sign(
                    vector @ previous[a] if a in previous else vector[abs(vector).argmax()]
                )
            previous[a] = vector
    return path


@parametrize_interface
@pytest.mark.parametrize(
    "estimator",
    [PCR(2), PCR(3, scale=False), TLS(), TLS(scale=True), TLS(error_ratio=3.0)],
    ids=repr,
)
def test_eigenvectors_in_every_window(interface, estimator):
    frame, window = make_returns(70, gaps=0.02), {"window": 15, "min_periods": 13, "halflife": 20}
    accessor, target = build_accessor(interface, frame, **window)
    fit = accessor.fit(estimator, target, X, weights="w")
    plane = isinstance(estimator, TLS)
    n, k = (4, 4) if plane else (estimator.n_components, 3)
    stretch = [*[np.sqrt(estimator.error_ratio)] * 3, 1] if plane else 1

    def compute_output(xs, ys, ws, *_):
        columns = (np.column_stack([xs, ys]) if plane else xs) * stretch
        scaled, centre, scale = oracles.standardise(columns, ws, True, estimator.scale)
        values, vectors = np.linalg.eigh(np.cov(scaled.T, aweights=ws))
        return [*values[::-1][:n], *centre, *scale, *vectors.T[::-1][:n].ravel()]

    found = oracles.map_windows(
        frame, estimator, "q", X, compute_output, n + k * (n + 2), "w", **window
    )
    values, centres, scales, vectors = np.split(found, [n, n + k, n + 2 * k], axis=1)
    vectors = apply_sign_convention(vectors.reshape(70, n, k))
    columns = frame[[*X, "q"][:k]].replace([np.inf, -np.inf], np.nan).to_numpy() * stretch
    scores = np.einsum("rak,rk->ra", vectors, (columns - centres) / scales)
    assert_close(arrange_by_target(interface, fit.eigenvalues)[1], values)
    assert_close(arrange_by_target(interface, fit.x_loadings)[1], vectors.reshape(70, -1))
    assert_close(arrange_by_target(interface, fit.x_scores)[1], scores)
    if plane:
        assert_close(
            arrange_by_target(interface, fit.orthogonal_resid)[1, :, 0],
            scores[:, -1] * np.sign(vectors[:, -1, -1]),
        )
    else:
        fitted = (scores * arrange_by_target(interface, fit.y_loadings)[1]).sum(axis=1)
        means = oracles.map_windows(
            frame, estimator, "q", X, lambda _, y, w, *__: w @ y / w.sum(), 1, "w", **window
        )
        assert_close(arrange_by_target(interface, fit.fittedvalues)[1, :, 0], fitted + means[:, 0])
        assert_close(
            arrange_by_target(interface, fit.y_explained)[1].sum(axis=1),
            arrange_by_target(interface, fit.rsquared)[1, :, 0],
        )


def test_joint_signs_do_not_flip_and_follow_time_not_row_order():
    frame = make_returns(80)
    weights = frame[::-1].pcareg.rolling(15).fit(PLSR(2, joint=True), Y, X).x_weights[::-1]
    path = weights.to_numpy().reshape(80, 2, 3)
    np.testing.assert_array_equal(path, apply_sign_convention(path.copy()))


def test_sign_of_zero_sum_first_component():
    frame = make_returns().assign(b=lambda f: -f.b)
    loadings = frame.pcareg.rolling(40).pca(["a", "b"], n_components=1).x_loadings[1].dropna()
    assert_close(loadings, np.tile([0.5**0.5, -(0.5**0.5)], (51, 1)))


def test_pca():
    x = [f"x{j}" for j in range(12)]
    frame = make_returns(x=x)[x]
    fit = frame.pcareg.pca(n_components=0.8)
    values = np.linalg.eigvalsh(frame.corr())[::-1]
    n = int(np.argmax(values.cumsum() >= 0.8 * 12)) + 1
    assert fit.n_components == n
    assert_close(fit.x_explained, np.where(np.arange(12) < n, values / 12, np.nan))
    assert_close(fit.x_scores.var(), fit.eigenvalues)
    assert (fit.x_loadings.index.tolist(), fit.x_loadings.columns.tolist()) == (
        x,
        list(range(1, 13)),
    )
    assert "cumulative" in fit.summary()
    assert_close(fit.to_dataset()["eigenvalues"], fit.eigenvalues)
    with pytest.raises(AttributeError, match="PCA has no params"):
        _ = fit.params


def test_exact_regressor_has_infinite_eigenvalue():
    frame = make_returns()
    fit = frame.pcareg.fit(TLS(error_ratio={"b": np.inf}), "p", X)
    partial = frame.pcareg.fit(TLS(error_ratio=np.inf), ["a", "c", "p"], "b").resid
    assert fit.eigenvalues[1] == np.inf
    assert_close(fit.eigenvalues.iloc[1:], np.linalg.eigvalsh(partial.cov())[::-1])
    assert fit.orthogonal_resid.var() == pytest.approx(fit.eigenvalues[4], rel=1e-10)
    assert isinstance(fit.x_loadings, pd.DataFrame)
