"""Order, types and zones of time; chosen times; and regressors that are matched by date."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pcareg_accessor import OLS, PcaregWarning
from samples import (
    X,
    Y,
    assert_close,
    convert_to_dataset,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
)


def count_rows(frame, window, **options):
    return frame.pcareg.rolling(window, 1, **options).fit(OLS(), "p", "a").nobs.tolist()


@pytest.mark.parametrize("window", [20, "45D", "2M"])
@pytest.mark.parametrize(
    "convert",
    [
        *(lambda i, unit=unit: i.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        lambda i: i.tz_localize("Asia/Tokyo"),
        lambda i: i.to_period("D"),
        lambda i: pd.Index(i.date),
        lambda i: i.astype(object),
        lambda i: i.strftime("%Y-%m-%d"),
        lambda i: i.strftime("%Y%m%d").astype(object),
        lambda i: i.strftime("%Y-%m-%dT00:00+09:00"),
        lambda i: pd.CategoricalIndex(i.strftime("%Y-%m-%d")),
        lambda i: i.astype("timestamp[us][pyarrow]"),
        lambda i: pd.Index(i.date, dtype="date32[pyarrow]"),
    ],
)
def test_any_type_of_time_in_any_order(convert, window):
    frame = make_returns()
    expected = frame.pcareg.rolling(window, 10).ols("p", X)
    order = np.random.default_rng(0).permutation(len(frame))
    other = frame.set_axis(convert(frame.index).rename("t")).iloc[order]
    actual = other.pcareg.rolling(window, 10).ols("p", X)
    assert actual.index.equals(other.index)
    np.testing.assert_array_equal(actual, expected.iloc[order])
    np.testing.assert_array_equal(
        other.reset_index().pcareg.rolling(window, 10, on="t").ols("p", X), actual
    )


@ignore_pcareg_warnings
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
@pytest.mark.parametrize("window", ["1D", "6h", "2D"])
@pytest.mark.parametrize("start", ["2021-03-12", "2021-11-05"])
def test_daylight_saving_transition(unit, closed, window, start):
    frame = make_returns(120).set_axis(
        pd.date_range(start, periods=120, freq="h", tz="America/New_York", unit=unit)
    )
    expected = frame["p"].rolling(window, closed=closed).count().fillna(0)
    assert count_rows(frame, window, closed=closed) == expected.tolist()


def test_months_follow_the_local_clock_of_text_with_changing_offsets():
    zoned = make_returns(400).tz_localize("Europe/Berlin")
    text = zoned.set_axis(zoned.index.astype(str))
    assert (
        count_rows(text, "1M")
        == count_rows(zoned, "1M")
        == count_rows(zoned.tz_localize(None), "1M")
    )
    day = str(zoned.index[100].date())
    for frame in text, zoned:
        assert frame.pcareg.rolling(20, at=[day]).ols("p", X).index[0] == zoned.index[100]


def test_timedelta_index_and_numbers_as_on():
    frame = make_returns()
    assert count_rows(frame.set_axis(frame.index - frame.index[0]), "30D") == count_rows(
        frame, "30D"
    )
    numbered = frame.reset_index(drop=True).assign(day=range(90))[::-1]
    actual = numbered.pcareg.rolling(20, on="day").ols("p", X)
    np.testing.assert_array_equal(actual[::-1], frame.pcareg.rolling(20).ols("p", X))


def test_a_plain_index_counts_rows_as_given():
    frame = make_returns()
    plain = frame.reset_index().set_axis(np.arange(90)[::-1])
    np.testing.assert_array_equal(
        plain.pcareg.rolling(20).ols("p", X), frame.pcareg.rolling(20).ols("p", X)
    )


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d", "%m/%d/%Y", "%d %b %Y", "%m/%d/%y"])
def test_unsorted_date_column_raises(date_format):
    frame = make_returns().reset_index()
    frame["time"] = frame["time"].dt.strftime(date_format) if date_format else frame["time"]
    assert frame.pcareg.rolling(20).ols("p", X).shape == (90, 4)
    with pytest.raises(ValueError, match="on='time'"):
        frame[::-1].pcareg.rolling(20).ols("p", X)


def test_repeated_times():
    panel = convert_to_long(make_returns())
    with pytest.raises(ValueError, match=r"more than once.*groupby"):
        panel.pcareg.rolling(20, on="time").ols("ret", X)
    with pytest.raises(ValueError, match="groupby"):
        panel.pcareg.rolling(20).ols("ret", X)
    with pytest.raises(ValueError, match="in group 'p'"):
        pd.concat([panel, panel[:1]]).pcareg.groupby("ticker").rolling(20, on="time").ols("ret", X)
    actual = panel.pcareg.rolling(20, on="time", allow_duplicates=True).ols("ret", X)
    np.testing.assert_array_equal(
        actual, panel.drop(columns="time").pcareg.rolling(20).ols("ret", X)
    )


def test_invalid_times_raise():
    frame = make_returns()
    with pytest.raises(ValueError, match=r"'01/06/2020'.*pd.to_datetime"):
        frame.set_axis(frame.index.strftime("%m/%d/%Y")).pcareg.rolling(20).ols("p", X)
    for index in frame.index, frame.index.astype(str), pd.Index(frame.index.date):
        with pytest.raises(ValueError, match="missing time, at position 5"):
            frame.set_axis(index.where(np.arange(90) != 5)).pcareg.rolling(20).ols("p", X)
    with pytest.raises(ValueError, match=r"no dates.*on="):
        frame.reset_index(drop=True).pcareg.rolling("30D").ols("p", X)


@pytest.mark.parametrize(
    ("options", "select_times"),
    [
        ({"step": 7}, lambda times: times[::7]),
        ({"at": "ME"}, lambda times: times.to_series().groupby(times.to_period("M")).max()),
        ({"at": "W-FRI"}, lambda times: times.to_series().groupby(times.to_period("W-FRI")).max()),
        (
            {"at": ["2020-04-05", "2019-01-01", "2020-03-01", "2030-01-01"]},
            lambda times: [times.asof(day) for day in ("2020-03-01", "2020-04-05", "2030-01-01")],
        ),
    ],
)
def test_step_and_at_align_across_groups(options, select_times):
    frame = make_returns()
    times = pd.DatetimeIndex(select_times(frame.index), name="time")
    every = frame.pcareg.rolling(20, 8).ols(Y, X)
    actual = frame[::-1].pcareg.rolling(20, 8, **options).ols(Y, X)
    assert_frame_equal(actual, every.loc[times], rtol=1e-10, check_freq=False)
    chosen = (
        convert_to_dataset(frame[::-1])
        .pcareg.rolling(time=20, min_periods=8, **options)
        .ols("ret", X)
    )
    assert chosen.indexes["time"].equals(times)
    assert_close(chosen["a"], actual["a"])

    panel = convert_to_long(frame).reset_index(drop=True)
    panel = panel[(panel.ticker == "p") | (panel.index % 10 != 1)].sample(frac=1, random_state=0)
    grouped = panel.pcareg.groupby("ticker")
    every = grouped.rolling(20, 8, on="time").ols("ret", X).set_index([panel.ticker, panel.time])
    expected = every[every.index.isin(times, "time")].sort_index()
    if isinstance(options.get("at"), str):  # a group's last row in the period takes the label
        every = every.sort_index()
        labels = times[times.searchsorted(every.index.get_level_values("time"))]
        every.index = pd.MultiIndex.from_arrays([every.index.get_level_values("ticker"), labels])
        expected = every[~every.index.duplicated(keep="last")]
    assert_frame_equal(
        grouped.rolling(20, 8, on="time", **options).ols("ret", X), expected, rtol=1e-10
    )


def test_decay_arguments_match_pandas():
    frame = make_returns()
    for decay in {"halflife": 9}, {"span": 30}, {"com": 12}, {"alpha": 0.05}:
        moving = frame.ewm(min_periods=20, **decay)
        slope = moving["p"].cov(frame["a"]) / moving["a"].var()
        assert_close(frame.pcareg.ewm(**decay).ols("p", "a")["a"], slope)


@ignore_pcareg_warnings
def test_external_regressors_are_matched_by_date():
    frame = make_returns()
    x = frame[X].drop(frame.index[[30, 31]]).sample(frac=1, random_state=1)
    x.loc[pd.Timestamp("1999-01-01")] = 1.0
    expected = frame[Y].join(x).pcareg.rolling(20, 10).ols(Y, X)
    assert_frame_equal(frame[Y].pcareg.rolling(20, 10).ols(x=x), expected)
    assert_frame_equal(frame[Y].pcareg.rolling(20, 10).ols(x=x.to_period("D")), expected)
    panel = convert_to_long(frame).drop(columns=X)
    grouped = panel.pcareg.groupby("ticker").rolling(20, 10, on="time").ols("ret", x)
    assert_close(grouped["a"].to_numpy().reshape(-1, 2), expected["a"])
    for external in x, x.to_xarray():
        assert_close(
            convert_to_dataset(frame)
            .pcareg.rolling(time=20, min_periods=10)
            .ols("ret", external)["a"],
            expected["a"],
        )


def test_external_series_is_not_an_implied_target():
    frame = make_returns()[["a", "p"]]
    assert frame.pcareg.ols(x=frame["a"]).index.tolist() == ["p"]
    lagged = frame.assign(lag=frame["p"].shift()).pcareg.ols("p", "lag")
    assert frame.pcareg.ols("p", frame["p"].shift()).tolist() == lagged.tolist()


def test_dates_that_do_not_match():
    frame = make_returns(40).set_axis(pd.date_range("2020-01-31", periods=40, freq="ME"))
    starts, trading = (
        frame.index - pd.offsets.MonthBegin(),
        pd.date_range("2020", periods=40, freq="BME"),
    )
    with pytest.raises(ValueError, match=r'no date in common.*to_period\("M"\)'):
        frame.pcareg.ols("p", frame[X].set_axis(starts))
    with pytest.raises(ValueError, match="time zone"):
        frame.pcareg.ols("p", frame[X].tz_localize("UTC"))
    with pytest.warns(PcaregWarning, match="last trading day") as caught:
        frame.pcareg.ols("p", frame[X].set_axis(trading))
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(ValueError, match="more than one row"):
        frame.pcareg.ols("p", pd.concat([frame[X], frame[X]]))
    expected = frame.pcareg.ols("p", X)
    assert frame.to_period("M").pcareg.ols("p", frame[X].set_axis(starts)).equals(expected)
    assert frame.pcareg.ols("p", frame[X].set_axis(trading).to_period("M")).equals(expected)


def test_row_numbers_are_not_matched_as_if_they_were_dates():
    frame = make_returns()
    stocks, market = frame[["p"]].reset_index(), frame["a"][10:].reset_index(drop=True)
    for data in stocks, stocks.drop(index=[3, 8]), stocks[["p"]]:
        for accessor in data.pcareg, data.pcareg.rolling(20):
            with pytest.raises(ValueError, match="only row numbers"):
                accessor.ols("p", market)
    months = frame.set_axis(np.arange(90) ** 2)  # numbers that are labels
    actual = months.pcareg.rolling(20).ols("p", months["a"][10:])
    assert_close(actual[10:], frame[10:].pcareg.rolling(20).ols("p", "a"))
