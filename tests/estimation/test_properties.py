"""What must hold for any data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcareg_accessor import OLS, PCR, PLSR, TLS
from samples import (
    ESTIMATORS,
    INTERFACES,
    X,
    Y,
    apply_window,
    arrange_by_target,
    build_accessor,
    ignore_pcareg_warnings,
    list_attributes,
    make_returns,
    read_attributes,
)

pytestmark = ignore_pcareg_warnings

seeds = st.integers(0, 10**6)
methods = st.sampled_from(ESTIMATORS)
closed_options = st.sampled_from(["right", "left", "both", "neither"])
common = {"min_periods": st.integers(10, 14), "horizon": st.integers(0, 3)}
halflives = st.sampled_from([7, 20.5, "25D"])
rolling = st.fixed_dictionaries(
    {"window": st.integers(15, 30) | st.sampled_from(["45D", "2M", "8W"]), **common},
    optional={"closed": closed_options, "halflife": halflives},
)
windows = rolling | st.fixed_dictionaries(common, optional={"halflife": halflives})
RESAMPLED_ATTRIBUTES = {"bse", "tvalues", "pvalues", "cov_params", "durbin_watson", "half_life"}


def assert_allclose(a, b, tolerance=1e-9):
    np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), tolerance, tolerance)


@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=40),
    st.integers(1, 12),
    st.booleans(),
    closed_options,
)
def test_window_rows_match_pandas(steps, length, by_time, closed):
    """With y = 2^i, a window's mean and count spell out its rows."""
    index = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.cumsum(steps), "D")
    window = f"{length}D" if by_time else length
    frame = pd.DataFrame({"x": 1.0, "y": 2.0 ** np.arange(len(index))}, index)
    reference = frame["y"].rolling(window, min_periods=0, closed=closed)
    result = frame.pcareg.rolling(window, 0, closed=closed, allow_duplicates=True)
    fit = result.fit(OLS(intercept=False), "y", "x")
    assert fit.nobs.tolist() == reference.count().tolist()
    np.testing.assert_allclose(
        fit.params["x"], reference.mean().where(reference.count() > 1), rtol=1e-13
    )


@given(seeds, methods, windows)
def test_wide_grouped_and_xarray_agree(seed, estimator, window):
    frame, results = make_returns(60, seed=seed, gaps=0.02), []
    for interface in INTERFACES:
        accessor, target = build_accessor(interface, frame, **window)
        results.append(
            arrange_by_target(interface, accessor.fit(estimator, target, X, weights="w").params)
        )
    assert_allclose(results[0], results[1])
    assert_allclose(results[0], results[2])


@given(seeds, methods, windows, st.permutations(range(50)))
def test_row_order_does_not_matter(seed, estimator, window, order):
    frame = make_returns(50, seed=seed, gaps=0.02)
    expected, actual = (
        apply_window(f.pcareg, **window).fit(estimator, Y, X) for f in (frame, frame.iloc[order])
    )
    for get_output in lambda f: f.params, lambda f: f.predict(), lambda f: f.bse, lambda f: f.ssr:
        pd.testing.assert_frame_equal(
            get_output(actual), get_output(expected).iloc[order], check_exact=True
        )


@given(seeds, methods, st.integers(12, 30))
def test_dropping_first_rows_does_not_affect_later_windows(seed, estimator, window):
    frame = make_returns(70, seed=seed)
    whole, later = (
        f.pcareg.rolling(window).fit(estimator, Y, X).params for f in (frame, frame[7:])
    )
    assert_allclose(later[window - 1 :], whole[window + 6 :])


@given(seeds, methods, windows, st.lists(st.floats(-1e3, 1e3), min_size=6, max_size=6))
def test_shifts_change_only_the_intercept(seed, estimator, window, shifts):
    frame = make_returns(50, seed=seed)
    plain, moved = (
        apply_window(f.pcareg, **window).fit(estimator, "p", X) for f in (frame, frame + shifts)
    )
    assert_allclose(moved.params[X], plain.params[X])
    assert_allclose(moved.resid, plain.resid)


@given(
    seeds,
    st.sampled_from([OLS(), TLS(scale=True), PCR(2), PLSR(2)]),
    windows,
    st.lists(st.integers(-60, 60), min_size=6, max_size=6),
)
def test_units_do_not_matter_where_columns_are_scaled(seed, estimator, window, powers):
    frame, units = make_returns(50, seed=seed), 10.0 ** np.array(powers)
    plain, scaled = (
        apply_window(f.pcareg, **window).fit(estimator, "p", X, weights="w")
        for f in (frame, frame * units)
    )
    assert_allclose(scaled.params * [1, *units[:3]] / units[3], plain.params)


@given(seeds)
def test_identities_between_estimators(seed):
    rolling = make_returns(40, seed=seed).pcareg.rolling(20)
    ols = rolling.ols("p", X)
    assert_allclose(rolling.pcr("p", X, n_components=3), ols)
    assert_allclose(rolling.plsr("p", X, n_components=3), ols)
    assert_allclose(rolling.tls("p", X, error_ratio=np.inf), ols)
    assert_allclose(rolling.tls("p", "a")["a"], 1 / rolling.tls("a", "p")["p"])
    assert ((rolling.tls("p", X)[X] ** 2).sum(axis=1) >= (ols[X] ** 2).sum(axis=1)).all()


@pytest.mark.parametrize(
    "estimator", [*ESTIMATORS, PCR("cv"), PLSR(0.8), PLSR(2, joint=True)], ids=repr
)
@settings(max_examples=25)
@given(seed=seeds, window=windows, cut=st.integers(20, 45))
def test_later_rows_do_not_affect_earlier_results(estimator, seed, window, cut):
    frame = make_returns(50, seed=seed, gaps=0.01)
    other = frame.copy()
    other[cut:] = make_returns(50, seed=seed + 1, gaps=0.1).to_numpy()[cut:] * 1e6
    before, after = (
        apply_window(f.pcareg, **window).fit(estimator, Y, X, weights="w") for f in (frame, other)
    )
    assert before.status[:cut].equals(after.status[:cut])
    outputs = read_attributes(before), read_attributes(after)
    for name, old, new in zip(list_attributes(estimator), *outputs, strict=True):
        # Blocks are merged in an order that follows later gaps, which moves the last digits.
        resampled = name in RESAMPLED_ATTRIBUTES
        assert_allclose(new[:cut], old[:cut], 1e-9 if resampled else 0)
