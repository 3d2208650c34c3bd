"""Calendar windows, offsets, stale fits, selected dates and repeated times."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR
from samples import (
    X,
    arrange_by_target,
    assert_close,
    build_accessor,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings

DAILY = make_returns(600).set_axis(pd.bdate_range("2019-01-01", periods=600, name="time"))


def count_rows(frame, window, **options):
    return frame.pcareg.rolling(window, **options).fit(OLS(), "p", "a").nobs


@pytest.mark.parametrize(("window", "months"), [("1Y", 12), ("8Q", 24), (pd.offsets.YearEnd(), 12)])
def test_years_and_quarters_are_trailing_months(window, months):
    assert count_rows(DAILY, window).equals(count_rows(DAILY, f"{months}M"))


@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
@pytest.mark.parametrize("window", ["3M", "1Q", "9W"])
def test_calendar_windows_match_oracle(window, closed):
    frame, options = make_returns(), {"window": window, "closed": closed, "min_periods": 8}
    expected = oracles.compute_params(frame, OLS(), "p", X, **options)
    assert_close(frame.pcareg.rolling(**options).ols("p", X), expected)


@pytest.mark.parametrize(
    ("closed", "count"), [("right", 36), ("left", 36), ("both", 37), ("neither", 35)]
)
def test_calendar_window_length_on_monthly_rows(closed, count):
    frame = make_returns().set_axis(pd.date_range("2000-01-31", periods=90, freq="ME"))
    assert (count_rows(frame, "36M", closed=closed)[37:] == count).all()


@pytest.mark.parametrize("offset", [pd.DateOffset(years=1), pd.DateOffset(months=1)], ids=str)
def test_date_offset_windows(offset):
    frame = make_returns(900).set_axis(pd.date_range("2019-12-01", periods=900, freq="13h"))
    starts = np.array([(frame.index <= time - offset).sum() for time in frame.index])
    expected = np.arange(1, 901) - starts
    assert count_rows(frame[::-1], offset)[::-1].tolist() == expected.tolist()
    lazy = dd.from_pandas(frame, npartitions=7).pcareg.rolling(offset).fit(OLS(), "p", "a").nobs
    assert lazy.compute().tolist() == expected.tolist()


@pytest.mark.parametrize(
    "window",
    ["3MS", "3m", "1Y-JUN", pd.offsets.MonthBegin(3), pd.offsets.BDay(5), pd.DateOffset(month=3)],
    ids=str,
)
def test_ambiguous_window_raises(window):
    with pytest.raises(ValueError, match="window"):
        DAILY.pcareg.rolling(window)


def test_every_trading_month_has_a_fit():
    short_months = DAILY[DAILY.index.day > 7]["2019":"2020"]
    assert short_months.pcareg.rolling("1M", at="ME").ols("p", "a").notna().all(axis=None)


def test_times_centuries_apart_do_not_overflow():
    index = DAILY.index[1:].insert(0, pd.Timestamp("1700-01-01")).as_unit("ns")
    frame = DAILY.set_axis(index)
    assert count_rows(frame, "30D")[1:].tolist() == count_rows(DAILY[1:], "30D").tolist()
    actual, expected = (f.pcareg.ewm(halflife="30D").ols("p", X) for f in (frame, DAILY[1:]))
    assert_close(actual[1:], expected)


@parametrize_interface
@pytest.mark.parametrize("halflife", [6, "12D"])
def test_ewm_is_stale_after_one_halflife(interface, halflife):
    frame = make_returns()
    frame.iloc[40:65, 4] = np.nan
    accessor, target = build_accessor(interface, frame, halflife=halflife)
    fit = accessor.fit(PCR(2), target, X)
    rows = np.arange(90)
    exceeds_halflife = (
        rows > 45 if halflife == 6 else frame.index - frame.index[39] > pd.Timedelta(halflife)
    )
    is_stale = exceeds_halflife & (rows < 65)
    assert ((arrange_by_target(interface, fit.status)[1, :, 0] == "stale") == is_stale).all()
    for result in fit.params, fit.bse, fit.rsquared, fit.x_loadings, fit.n_components:
        values = arrange_by_target(interface, result)[1]
        assert (np.isnan(values).all(axis=1) == is_stale)[20:].all()
    assert (frame.pcareg.expanding().fit(OLS(), "q", X).status[20:] == "ok").all()


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    "date",
    [
        "2020-03-31",
        "2020-03",
        20200331,
        dt.date(2020, 3, 31),
        pd.Timestamp("2020-03-31"),
        pd.Period("2020-03"),
    ],
    ids=repr,
)
def test_date_includes_its_whole_day(date, zone):
    frame = DAILY.set_axis((DAILY.index + pd.Timedelta("16h")).tz_localize(zone))
    expected = frame.pcareg.rolling(60).ols("p", X).loc["2020-03-31":"2020-03-31"]
    actual = frame.pcareg.rolling(60, at=[date]).ols("p", X)
    assert actual.index.equals(expected.index)
    assert_close(frame.pcareg.rolling(60).fit(OLS(), "p", X).window(date).params, expected.iloc[0])
    assert frame.pcareg.rolling(60, at=["2020-03-31 00:00"]).ols("p", X).index.day == [30]


def test_text_that_is_not_iso_raises():
    with pytest.raises(ValueError, match="ISO 8601"):
        DAILY.pcareg.rolling(60, at=["01/06/2020"]).ols("p", X)
    with pytest.raises(ValueError, match="ISO 8601"):
        DAILY.pcareg.rolling(60).compare("p", "a", score_from="01/06/2020")


def test_group_without_the_month_end_is_solved_at_its_last_row():
    holiday = pd.Timestamp("2020-08-31")
    panel = pd.concat({"US": DAILY, "UK": DAILY.drop(holiday)}, names=["ticker"]).reset_index()
    expected = DAILY[:"2020-08-28"][-60:].pcareg.ols("p", X)
    eager, lazy = (
        data.pcareg.groupby("ticker").rolling(60, on="time", at="ME").fit(OLS(), "p", X)
        for data in (panel, dd.from_pandas(panel, npartitions=3))
    )
    assert_close(eager.params.loc["UK", holiday], expected)
    assert_close(lazy.params.compute().sort_index(), eager.params)
    assert_close(eager.window(holiday, group="UK").params, expected)
    assert eager.to_dataset()["params"].shape == (28, 2, 4)


@given(st.integers(0, 3), st.integers(0, 3), st.integers(30, 89), st.sampled_from([40, "50D"]))
def test_lags_count_distinct_times(horizon, lag, cut, window):
    """No prediction may use a target that is less than `horizon` + `lag` times old."""
    panel = convert_to_long(make_returns()).reset_index(drop=True)
    changed = panel.assign(ret=panel["ret"].mask(panel.index >= 2 * cut, 50.0))
    options = {"on": "time", "horizon": horizon, "allow_duplicates": True}
    before, after = (
        f.pcareg.rolling(window, **options).fit(OLS(), "ret", X).predict(lag=lag)
        for f in (panel, changed)
    )
    first_affected = 2 * (cut + horizon + lag)
    np.testing.assert_array_equal(before[:first_affected], after[:first_affected])
    assert (
        before[first_affected : first_affected + 2] != after[first_affected : first_affected + 2]
    ).all()
    lazy = (
        dd.from_pandas(panel, npartitions=7).pcareg.rolling(window, **options).fit(OLS(), "ret", X)
    )
    assert_close(lazy.predict(lag=lag).compute(), before)


def test_cftime_coordinates_order_the_rows():
    dataset = make_returns().to_xarray()
    times = xr.date_range("2000", periods=90, calendar="360_day", use_cftime=True)
    actual = (
        dataset.assign_coords(time=times)
        .isel(time=slice(None, None, -1))
        .pcareg.rolling(time=20)
        .ols("p", X)
    )
    assert_close(actual["a"][::-1], dataset.pcareg.rolling(time=20).ols("p", X)["a"])
