"""``missing="drop_columns"``, and PCA as a model, against fresh fits of each window."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.decomposition import PCA

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import PCR, PLSR, PCAFit, PcaregWarning, Ridge
from pcareg_accessor.estimation import programs
from samples import (
    X,
    apply_window,
    arrange_by_target,
    assert_close,
    build_accessor,
    make_returns,
    parametrize_interface,
)

# With so few columns, three gaps are over a quarter of them.
pytestmark = pytest.mark.filterwarnings("ignore:.* of the windows leave out")

DROP = frozendict(missing="drop_columns")
WINDOWS = [{"window": 25, "min_periods": 20}, {"window": "70D", "halflife": 12}]


def make_ragged_returns(k=9, row_count=70):
    """Columns that list late, delist or have one gap, a holiday, and gaps in `p` and `w`."""
    x = [f"x{j}" for j in range(k)]
    frame = make_returns(row_count, x)
    frame[x] += 2 * np.random.default_rng(1).normal(size=(row_count, 1))
    frame.iloc[:18, 0] = frame.iloc[50:, 1] = frame.iloc[33, 2] = frame.iloc[40, :k] = np.nan
    frame.iloc[28, 3] = np.inf
    frame.iloc[45, [4, k]] = frame.iloc[55, [5, k + 2]] = np.nan  # these cost a row, not a column
    return frame, x


def iterate_ragged_windows(frame, x, y=None, **window):
    """Each solved row, its complete columns, and their values, targets and weights."""
    frame = frame.replace(np.inf, np.nan)
    valid = (frame[x].notna().any(axis=1) & frame[[y or "w", "w"]].notna().all(axis=1)).to_numpy()
    for row, (members, decay) in enumerate(oracles.list_window_members(frame.index, **window)):
        if len(rows := frame.iloc[members[valid[members]]]) >= 20:
            used = rows[x].notna().all().to_numpy()
            weights = rows["w"].to_numpy() * decay[valid[members]]
            yield row, used, rows[x].to_numpy()[:, used], rows[y or "w"].to_numpy(), weights


@parametrize_interface
@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize(
    "estimator",
    [
        *(PCR(1, **DROP), PCR("cv", **DROP), PLSR(2, **DROP), PLSR(0.7, scale=False, **DROP)),
        *(Ridge(**DROP), Ridge(scale=False, intercept=False, **DROP)),
    ],
    ids=repr,
)
def test_regressions_use_only_complete_columns(interface, window, estimator):
    frame, x = make_ragged_returns()
    params, errors = np.full((2, len(frame), len(x) + 1), np.nan)
    fitted = np.full(len(frame), np.nan)
    for row, used, xs, ys, ws in iterate_ragged_windows(frame, x, "p", **window):
        if isinstance(estimator, Ridge):
            n = oracles.select_penalty(estimator, xs, ys, ws)[0]
        else:
            folds = oracles.split_blocks(ws, "halflife" in window)
            n = oracles.count_components(estimator, xs, ys, ws, folds)
        params[row, [True, *used]] = b = oracles.fit_coefficients(estimator, xs, ys, ws, n)
        blocks = oracles.list_jackknife_blocks(ys - b[0] - xs @ b[1:], ws, True)
        errors[row, [True, *used]] = oracles.compute_inference(estimator, xs, ys, ws, n, blocks)[0]
        fitted[row] = b[0] + frame[x].to_numpy()[row, used] @ b[1:]
    accessor, target = build_accessor(interface, frame, **window)
    fit, first = accessor.fit(estimator, target, x, weights="w"), 1 - estimator.intercept
    assert_close(arrange_by_target(interface, fit.params)[0], params[:, first:])
    assert_close(arrange_by_target(interface, fit.bse)[0], errors[:, first:], 1e-9)
    assert_close(arrange_by_target(interface, fit.fittedvalues)[0, :, 0], fitted)


@pytest.mark.parametrize("k", [9, 40, 150, 300])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_pca_model_matches_svd(k, scale, window):
    frame, x = make_ragged_returns(k)
    values = frame[x].replace(np.inf, np.nan).to_numpy()
    fitted, predicted, deviations = np.full((3, len(frame) + 1, k), np.nan)
    for row, used, xs, _, ws in iterate_ragged_windows(frame, x, **window):
        scaled, centres, scales = oracles.standardise(xs, ws, scale=scale)
        vectors = np.linalg.svd(scaled * np.sqrt(ws)[:, None], full_matrices=False)[2][:3]
        projector = vectors.T @ vectors
        for out, at in (fitted, row), (predicted, row + 1):
            own = (values[min(at, len(frame) - 1), used] - centres) / scales
            if (is_present := np.isfinite(own)).sum() > 3:
                scores = np.linalg.lstsq(vectors.T[is_present], own[is_present])[0]
                out[at, used] = scores @ vectors * scales + centres
        squares = np.average(((scaled - scaled @ projector) * scales) ** 2, 0, ws)
        deviations[row, used] = np.sqrt(squares * len(ws) / (len(ws) - 4))
    options = {"n_components": 3, "scale": scale, "weights": "w", **DROP}
    pca = apply_window(frame.pcareg, **window).pca(x, **options)
    assert pca.resid.columns.tolist() == x
    assert_close(pca.fittedvalues, fitted[:-1], 1e-9)
    assert_close(pca.predict(), predicted[:-1], 1e-9)
    assert pca.zscore(lag=1).iloc[50].notna().any()  # the first row after a delisting
    assert_close(pca.resid, values - fitted[:-1], 1e-9)
    assert_close(pca.resid_std, deviations[:-1], 1e-9)
    assert_close(pca.zscore(), (values - fitted[:-1]) / deviations[:-1], 1e-9)

    array = xr.DataArray(frame[x], dims=["time", "ticker"], name="ret")
    options |= {"weights": xr.DataArray(frame["w"]), "feature_dim": "ticker"}
    cube_pca = apply_window(array.pcareg, dim=("time",), **window).pca(**options)
    assert_close(cube_pca.zscore()["ret"], pca.zscore())


@pytest.mark.parametrize(
    ("n_components", "unit", "rank"), [(4, 1, 99), (0.8, 1, 99), (4, 1e8, 99), (6, 1, 3)]
)
def test_decomposing_the_rows_matches_svd_and_the_columns(n_components, unit, rank, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(50, rank)) @ rng.normal(size=(rank, 70)) + 1000)
    frame[0], frame[1] = frame[0] * unit, 5.0
    frame.iloc[:8, 2] = np.nan
    options = {"n_components": n_components, "scale": False, **DROP}
    by_rows = frame.pcareg.rolling(30).pca(**options)
    monkeypatch.setattr(programs, "_ROW_SOLVER_RATIO", 0.0)
    by_columns = frame.pcareg.rolling(30).pca(**options)
    assert by_rows._estimates.options.row_capacity > by_columns._estimates.options.row_capacity
    assert by_rows.n_components.equals(by_columns.n_components)
    assert_close(by_rows.x_loadings, by_columns.x_loadings, 1e-9)
    assert_close(by_rows.x_scores, by_columns.x_scores, 1e-9)
    for row in range(29, 50):
        values = frame[row - 29 : row + 1].dropna(axis=1)
        expected = np.linalg.svdvals(values - values.mean()) ** 2 / 29
        actual = by_rows.eigenvalues.iloc[row].dropna()
        np.testing.assert_allclose(actual, expected[: len(actual)], 1e-7)
        fractions = expected.cumsum() / expected.sum()
        count = min(n_components, rank) if n_components > 1 else (fractions < 0.8).sum() + 1
        assert len(actual) == count


def test_lanczos_on_the_rows_matches_svd():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(140, 2)) @ rng.normal(size=(2, 230)) + rng.normal(size=(140, 230))
    )
    pca = frame.pcareg.rolling(135).pca(n_components=2)
    assert isinstance(pca, PCAFit) and isinstance(pca.window(139), PCAFit)
    for row in range(134, 140):
        scaled, _, scales = oracles.standardise(frame[row - 134 : row + 1].to_numpy(), np.ones(135))
        vectors = np.linalg.svd(scaled, full_matrices=False)[2][:2]
        assert_close(pca.resid.iloc[row], (scaled - scaled @ vectors.T @ vectors)[-1] * scales)


def test_signs_persist_as_columns_enter_and_leave():
    x = [f"x{j}" for j in range(12)]
    frame, rng = make_returns(200, x), np.random.default_rng(0)
    frame[x] += 3 * rng.normal(size=(200, 1)) * np.resize([1, -1], 12) + 5 * rng.normal(
        size=(200, 1)
    )
    for j in range(4):
        frame.iloc[: 30 * j, j] = frame.iloc[200 - 30 * j :, 4 + j] = np.nan
    loadings = frame.pcareg.rolling(40).pca(x, n_components=2, **DROP).x_loadings[39:]
    assert loadings.isna().any(axis=None)
    for component in 1, 2:
        assert ((loadings[component] * loadings[component].shift()).sum(axis=1)[1:] > 0.7).all()


@pytest.mark.parametrize("multiplicity", [2, 3])
def test_tied_eigenvalues_of_large_matrices_are_found(multiplicity):
    rng = np.random.default_rng(0)
    scores = np.linalg.qr(np.column_stack([np.ones(200), rng.normal(size=(200, 150))]))[0][:, 1:]
    spectrum = np.concatenate([[100], [50] * multiplicity, np.geomspace(10, 1, 149 - multiplicity)])
    frame = pd.DataFrame(
        scores * np.sqrt(199 * spectrum) @ np.linalg.qr(rng.normal(size=(150, 150)))[0]
    )
    assert_close(frame.pcareg.pca(n_components=5, scale=False).eigenvalues, spectrum[:5])
    with pytest.warns(PcaregWarning, match="not_unique"):
        frame.pcareg.pca(n_components=2, scale=False)


def test_transform_and_predict_match_scikit_learn():
    frame = make_returns()
    train, test = frame[:60], frame[60:]
    pca, model = train.pcareg.pca(X, n_components=2, scale=False), PCA(2).fit(train[X])
    assert_close(abs(pca.transform(test)), abs(model.transform(test[X])))
    assert_close(pca.predict(test[X[::-1]]), model.inverse_transform(model.transform(test[X])))
    for estimator in PCR(2), PLSR(2):
        fit = train.pcareg.fit(estimator, "p", X)
        assert_close(fit.transform(train), fit.x_scores)
    with pytest.raises(ValueError, match=r"window\(time\).transform"):
        frame.pcareg.rolling(30).pca(X, n_components=2).transform(test)


def test_columns_that_cost_many_windows_are_named():
    frame, x = make_ragged_returns()
    frame["x6"] = frame["x6"].where(np.arange(70) > 60)
    for min_periods in None, 15:
        with pytest.warns(PcaregWarning, match="in 'x6', .* missing=\"drop_columns\""):
            frame.pcareg.rolling(20, min_periods).pca(x, n_components=2)
    absent = frame.assign(x6=np.nan).pcareg.rolling(20, 15).pcr("p", x, n_components=2, **DROP)
    assert absent["x6"].isna().all() and absent["x7"].notna().any()


def test_dask_equals_memory():
    frame, x = make_ragged_returns()
    lazy, expected = (
        each.pcareg.rolling(25, 20).pca(x, n_components=2, **DROP)
        for each in (dd.from_pandas(frame, npartitions=3), frame)
    )
    assert_close(lazy.resid.compute(), expected.resid)
    assert_close(lazy.zscore(lag=1).compute(), expected.zscore(lag=1))
    array = xr.DataArray(frame[x], dims=["time", "ticker"], name="ret").chunk(time=20)
    lazy = array.pcareg.rolling(time=25, min_periods=20).pca(
        n_components=2, feature_dim="ticker", **DROP
    )
    assert_close(lazy.zscore(lag=1)["ret"].compute(), expected.zscore(lag=1))
