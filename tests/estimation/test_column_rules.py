"""``missing="drop_columns"`` across holidays and delistings, and its errors and warnings."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import PCR, PLSR, PcaregWarning, Ridge
from samples import (
    arrange_by_target,
    assert_close,
    build_accessor,
    convert_to_dataset,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
)

DROP = frozendict(missing="drop_columns")
X = [f"x{j}" for j in range(8)]


def make_holidays():
    """A frame with stray quotes on some rows, and one in which those rows are empty."""
    sparse = make_returns(x=X)
    empty = sparse.copy()
    sparse.iloc[[30, 44, 45, 68], 3:8] = empty.iloc[[30, 44, 45, 68], :8] = np.nan
    return sparse, empty


@parametrize_interface
@pytest.mark.parametrize("weights", [None, "w"])
def test_sparse_row_costs_one_row(interface, weights):
    fits = []
    for frame in make_holidays():
        accessor, target = build_accessor(interface, frame.iloc[::-1], window=25, min_periods=20)
        fits.append(accessor.fit(PLSR("cv", **DROP), target, X, weights=weights))
    for name in "params", "nobs", "bse", "resid", "vip":
        assert_close(*(arrange_by_target(interface, getattr(fit, name)) for fit in fits))


def test_sparse_rows_stay_excluded_in_every_subset():
    sparse, empty = make_holidays()
    fit, expected = (f.pcareg.rolling(25, 20).fit(Ridge(**DROP), "p", X) for f in (sparse, empty))
    window = fit.window(sparse.index[54])  # its first row is sparse
    assert_close(window.params, expected.params.iloc[54])
    assert type(window.to_statsmodels().model).__name__ == "OLS"
    assert window.to_statsmodels().nobs == 22
    shuffled = sparse.reset_index().sample(frac=1, random_state=0).reset_index(drop=True)
    assert_close(shuffled.pcareg.ridge("p", X, **DROP), empty.pcareg.ridge("p", X, **DROP))
    lazy = dd.from_pandas(sparse, chunksize=11).pcareg.rolling(25, 20).ridge("p", X, **DROP)
    assert_close(lazy.compute(), expected.params)
    cube = convert_to_dataset(sparse.iloc[::-1]).chunk(time=11)
    lazy = cube.pcareg.rolling(time=25, min_periods=20).fit(Ridge(**DROP), "ret", X)
    assert_close(arrange_by_target("xarray", lazy.bse)[0, ::-1], expected.bse)


@ignore_pcareg_warnings
@given(st.lists(st.sampled_from([0, 1, 2, 3, 4, 8, 8]), min_size=24, max_size=24), st.booleans())
def test_sparse_rows_follow_their_definition(counts, repeats_a_time):
    times = np.tile(np.arange(12), 2) - repeats_a_time * (np.arange(24) == 5)
    frame = make_returns(24, X).reset_index(drop=True).assign(time=times, group=np.arange(24) // 12)
    frame[X] = frame[X].where(np.arange(8) < np.array(counts)[:, None])
    is_unique = ~frame.duplicated(["group", "time"], keep=False).to_numpy()
    is_valid = []
    for row, count in enumerate(counts):
        earlier = [counts[r] for r in range(max(row - 5, row // 12 * 12), row) if is_unique[r]]
        is_valid.append(count > 0 and not (is_unique[row] and count < max(earlier, default=0) / 2))
    window = frame.pcareg.groupby("group").expanding(on="time", allow_duplicates=True)
    expected = pd.Series(is_valid).groupby(frame["group"]).cumsum()
    assert window.fit(Ridge(**DROP), "p", X).nobs.tolist() == expected.tolist()


@parametrize_interface
@pytest.mark.parametrize(
    "estimator", [Ridge(0.1, **DROP), PCR(2, intercept=False, **DROP)], ids=repr
)
def test_missing_regressor_takes_its_window_mean(interface, estimator):
    frame = make_returns(x=X)
    frame.iloc[50:, 1] = frame.iloc[:28, 2] = frame.iloc[70, :8] = frame.iloc[80, 2:8] = np.nan
    values, window = frame[X].to_numpy(), {"window": 25, "min_periods": 20, "halflife": 15}
    terms, deviations = np.full((len(frame), 9), np.nan), np.full(len(frame), np.nan)
    accessor, target = build_accessor(interface, frame, **window)
    fit = accessor.fit(estimator, target, X, weights="w")
    for row, (members, decay) in enumerate(oracles.list_window_members(frame.index, **window)):
        is_valid = ~np.isin(members, [70, 80])
        rows, weights = members[is_valid], (decay * frame["w"].to_numpy()[members])[is_valid]
        if len(rows) >= 20 and row + 3 < len(frame) and row + 3 != 70:
            used = np.isfinite(values[rows]).all(axis=0)
            xs, later = values[rows][:, used], values[row + 3, used]
            b = oracles.fit_coefficients(estimator, xs, frame["p"].to_numpy()[rows], weights)
            filled = np.where(np.isnan(later), np.average(xs, 0, weights), later)
            terms[row + 3] = 0.0
            terms[row + 3, [True, *used]] = b * [1, *filled]
    deviations[3:] = arrange_by_target(interface, fit.resid_std)[0, :-3, 0]
    for actual, expected in (
        (fit.contributions(lag=3), terms[:, 1 - estimator.intercept :]),
        (fit.predict(lag=3), terms.sum(axis=1)),
        (fit.hedged(lag=3), frame["p"] - terms[:, 1:].sum(axis=1)),
        (fit.zscore(lag=3), (frame["p"] - terms.sum(axis=1)) / deviations),
    ):
        assert_close(arrange_by_target(interface, actual)[0].squeeze(), expected, 1e-9)


@ignore_pcareg_warnings
def test_new_rows_and_comparisons_fill_too():
    frame = make_returns(x=X)
    fit = frame.pcareg.fit(Ridge(**DROP), "p", X)
    filled = frame.assign(x1=frame["x1"].mean())
    assert_close(fit.predict(frame.assign(x1=np.nan)), fit.predict(filled))
    frame.iloc[50:, 1] = np.nan
    window = frame.pcareg.rolling(25, at="ME")
    fit = window.fit(Ridge(**DROP), "p", X)
    scores = window.compare("p", "x0", estimators={"ridge": fit}).scores
    errors = (frame["p"] - fit.predict()).dropna()
    assert errors.index.equals(frame.index[-len(errors) :])
    assert scores.loc["ridge", "n"] == len(errors)
    assert_close(scores.loc["ridge", "rmse"], np.sqrt((errors**2).mean()))


@pytest.mark.parametrize("rows", [slice(10), slice(40, 41)], ids=["listing", "gap"])
def test_ewm_refuses_a_column_that_could_never_enter(rows):
    frame = make_returns(x=X)
    frame.iloc[rows, 4] = np.nan
    cube = xr.DataArray(frame[X], dims=["time", "ticker"], name="ret").chunk(time=20)
    options = {"n_components": 2, **DROP}
    for call in (
        lambda: frame.pcareg.ewm(halflife=12).pca(X, **options),
        lambda: dd.from_pandas(frame, 3).pcareg.ewm(halflife=12).pcr("p", X, **options).compute(),
        cube.pcareg.ewm("time", halflife=12).pca(feature_dim="ticker", **options).nobs.compute,
    ):
        with pytest.raises(ValueError, match=r"never use 'x4' .*rolling\(n, halflife="):
            call()


def test_ewm_accepts_delistings_holidays_and_gaps_of_the_target():
    frame, _ = make_holidays()
    frame.iloc[60:, 1] = frame.iloc[:10, [4, 8]] = np.nan
    panel = pd.concat([frame.assign(ticker=ticker) for ticker in "AB"])
    params = panel.pcareg.groupby("ticker").ewm(halflife=12).ridge("p", X, **DROP)
    assert params.iloc[-1].isna().to_dict() == {term: term == "x1" for term in params}


def test_windows_that_leave_out_many_columns_warn():
    frame = make_returns(200, X)
    frame.iloc[[100, 101], :3] = np.nan
    first, second, third = (time.date() for time in frame.index[100:103])
    message = f"^10% of the windows leave out .* row {third}\\. .* on {first}, {second}\\. Drop"
    with pytest.warns(PcaregWarning, match=message) as caught:
        frame.iloc[::-1].pcareg.rolling(20).pcr(["p", "q"], X, n_components=2, **DROP)
    assert len(caught) == 1
    with pytest.warns(PcaregWarning, match=f"^50% .* group 'B', .* on {first}, .*those rows\\.$"):
        frame.pcareg.groupby(np.repeat(["A", "B"], [90, 110])).pca(X, n_components=2, **DROP)
    frame.pcareg.rolling(8).pca(X, n_components=2, **DROP)
    frame.drop(frame.index[100:102]).pcareg.rolling(20).pca(X, n_components=2, **DROP)
    frame.pcareg.rolling(20).pca([*X[1:], "p"], n_components=2, **DROP)  # a quarter exactly
