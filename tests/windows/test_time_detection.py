"""Which labels are the time, in any spelling, and what happens when that is ambiguous."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import oracles
import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR
from samples import X, assert_close, convert_to_long, ignore_pcareg_warnings, make_returns

FRAME = make_returns()[[*X, "p"]]
EXPECTED = oracles.compute_params(FRAME, OLS(), "p", X, window=20)
MONTHS = pd.date_range("1964-05-31", periods=90, freq="ME")  # across the pivot of two-digit years
PANEL = convert_to_long(make_returns(40, y=list("pqrstu")), list("pqrstu")).sort_values("ticker")


@pytest.mark.parametrize(
    "years",
    [pd.RangeIndex(1930, 2020), pd.Index(np.arange(1930, 2020)), pd.Index(np.arange(1930.0, 2020))],
    ids=lambda years: f"{type(years).__name__} {years.dtype}",
)
def test_years_are_annual_periods(years):
    frame = FRAME.set_axis(years.rename("year"))[::-1]
    for actual in (
        frame.pcareg.rolling("20Y").ols("p"),
        frame.reset_index().pcareg.rolling(20, on="year").ols("p"),
        frame[["p"]].pcareg.rolling(20).ols("p", FRAME[X].set_axis(years)),
        pd.concat({"KO": frame}, names=["firm"]).pcareg.groupby("firm").rolling(20).ols("p"),
        frame.to_xarray().pcareg.rolling(year=20).ols("p").to_dataframe(),
    ):
        assert_close(actual[::-1], EXPECTED)
    assert_close(frame.pcareg.rolling(20).fit(OLS(), "p").window(2018).params, EXPECTED[-2])
    lazy = dd.from_pandas(frame[::-1], npartitions=3).pcareg.rolling("20Y").ols("p")
    assert_close(lazy.compute(), EXPECTED)
    with pytest.raises(ValueError, match="on='year'"):
        frame.reset_index().pcareg.rolling(20).ols("p", X)


@pytest.mark.parametrize("options", [{"pool": True}, {"step": 1}, {"at": range(1930, 2020)}])
def test_results_keep_integer_years(options):
    frame = FRAME.set_axis(pd.Index(np.arange(1930, 2020), name="year"))
    for data in frame[::-1], dd.from_pandas(frame, npartitions=3):
        actual = data.pcareg.rolling(20, **options).ols("p")
        actual = actual if isinstance(actual, pd.DataFrame) else actual.compute()
        pd.testing.assert_index_equal(actual.index, frame.index)
        assert_close(actual, EXPECTED)


def test_levels_of_years_and_months():
    frame = FRAME.set_index([MONTHS.year.rename("year"), MONTHS.month.rename("month")])
    assert_close(frame.pcareg.rolling(20).ols("p"), EXPECTED)
    with pytest.raises(ValueError, match="combine both into dates"):
        frame[::-1].pcareg.rolling(20).ols("p")


def test_two_digit_years_may_span_nearly_a_century():
    text = pd.date_range("1926-07-31", periods=90, freq="13ME").strftime("%d-%b-%y")
    frame = FRAME.reset_index(drop=True).assign(day=text)
    assert_close(frame.pcareg.rolling(20).ols("p", X), EXPECTED)
    for rows in frame[::-1], pd.concat([frame[50:60], frame[40:50]]):
        with pytest.raises(ValueError, match="do not ascend"):
            rows.reset_index(drop=True).pcareg.rolling(5).ols("p", X)


def test_constant_dates_are_not_the_time():
    frame = FRAME.reset_index(drop=True).assign(expiry="Mar 2025")
    assert_close(frame.pcareg.rolling(20).ols("p", X), EXPECTED)
    panel = PANEL.reset_index(drop=True).astype({"time": str})
    expected = panel.pcareg.fit(OLS(), "ret", X, on="time").bse
    downloaded = panel.assign(downloaded=pd.Timestamp("2026-01-02"))
    assert_close(downloaded.pcareg.fit(OLS(), "ret", X).bse, expected)


@pytest.mark.parametrize("use_cftime", [False, True])
def test_coordinates_select_windows(use_cftime):
    time = xr.date_range("1990-01-01", periods=90, use_cftime=use_cftime)
    dataset = FRAME.to_xarray().assign_coords(time=time)
    for rows in [30, 41], 30:
        actual = dataset.pcareg.rolling(time=20, at=dataset["time"][rows]).ols("p", X)
        assert_close(actual.to_dataarray().T, EXPECTED[np.atleast_1d(rows)])
    window = dataset.pcareg.rolling(time=20).fit(OLS(), "p", X).window(dataset["time"][40])
    assert_close(window.params.to_dataarray(), EXPECTED[40])


def test_numbers_near_years_stay_numbers():
    unnamed = FRAME.set_axis(np.arange(2020, 1930, -1))
    assert_close(unnamed.pcareg.rolling(20).ols("p"), EXPECTED)
    plain = FRAME.reset_index(drop=True)
    volumes = np.random.default_rng(0).integers(1800, 2200, 90)
    assert "volume" in plain.assign(volume=volumes).pcareg.rolling(20).ols("p")
    assert_close(plain.assign(sic=2011).pcareg.rolling(20).ols("p", X), EXPECTED)
    dated = FRAME.reset_index().set_axis(pd.Index(volumes, name="ticker"))
    assert_close(dated.pcareg.rolling(20).ols("p", X), EXPECTED)
    # Only the second partition could be years.
    numbered = plain.assign(day=np.arange(1770, 1860))
    lazy = dd.from_pandas(numbered, npartitions=3).pcareg.rolling(20, on="day", at=[1820, 1850])
    assert_close(lazy.ols("p", X).compute(), EXPECTED[[50, 80]])


@pytest.mark.parametrize(
    "text",
    [
        *map(MONTHS.strftime, ["%d-%b-%y", "%b %Y", "%b-%y", "%B %d, %Y", "%Y-%m", "%d/%m/%y"]),
        MONTHS.strftime("%d%b%Y").str.upper(),
        pd.period_range("2000", periods=90, freq="Q").astype(str),
        pd.period_range("2000", periods=90, freq="Q").strftime("%qQ%y"),
        pd.period_range("2000", periods=90, freq="W").astype(str),
    ],
    ids=lambda text: text[0],
)
def test_text_dates_must_ascend(text):
    frame = FRAME.reset_index(drop=True).assign(date=text)
    assert_close(frame.pcareg.rolling(20).ols("p", X), EXPECTED)
    for data in frame[::-1], frame.sample(frac=1, random_state=0):
        with pytest.raises(ValueError, match="on='date'"):
            data.pcareg.rolling(20).ols("p", X)
    dataset = frame[::-1].reset_index(drop=True).to_xarray().chunk(index=40)
    with pytest.raises(ValueError, match="on='date'"):
        dataset.pcareg.rolling(index=20).ols("p", X)


@pytest.mark.parametrize(
    "tickers",
    [
        ["7201", "2834", "1801", "2002", "1999", "9984"],
        ["2002.T", "7201.T", "6758.T", "9984.T", "8306.T", "4502.T"],
        ["200012", "600519", "000001", "300750", "601318", "000858"],
        ["MAY", "SUN", "MAR", "3M", "T10", "10:30"],
    ],
    ids=lambda tickers: tickers[0],
)
def test_identifiers_are_not_times(tickers):
    renamed = PANEL.replace({"ticker": dict(zip("pqrstu", tickers, strict=True))})
    expected = PANEL.pcareg.fit(OLS(), "ret", X, on="time").bse
    as_text = renamed.assign(time=renamed["time"].astype(str))
    for data in renamed, as_text:
        for indexed in data, data.set_index("ticker"), data.set_index(["ticker", "time"]):
            assert_close(indexed.pcareg.fit(OLS(), "ret", X).bse, expected)


@pytest.mark.parametrize("levels", [None, ["time", "month"]], ids=["columns", "levels"])
def test_several_times_are_an_error_only_where_the_time_matters(levels):
    panel = PANEL.assign(month=PANEL["time"].dt.to_period("M"))
    panel = panel.set_index(levels) if levels else panel
    fit = panel.pcareg.fit(OLS(), "ret", X)
    assert_close(fit.params, PANEL.pcareg.ols("ret", X))
    assert panel.pcareg.fit(OLS(), "ret", X, cov_type="HC0").bse.notna().all()
    for call in lambda: fit.bse, lambda: panel.pcareg.fit(PCR("cv"), "ret", X):
        with pytest.raises(ValueError, match=r"'time' and 'month'.*on='time' or on='month'"):
            call()
    expected = PANEL.pcareg.fit(OLS(), "ret", X).bse
    assert_close(panel.pcareg.fit(OLS(), "ret", X, on="time").bse, expected)
    by_month = panel.pcareg.groupby("month")
    assert_close(by_month.fit(OLS(), "ret", X).bse, by_month.fit(OLS(), "ret", X, on="time").bse)


def test_a_datetime_column_beats_text_and_integers():
    panel = PANEL.assign(listed="1999-01-04", month=PANEL["time"].dt.strftime("%Y%m").astype(int))
    assert_close(panel.pcareg.fit(OLS(), "ret", X).bse, PANEL.pcareg.fit(OLS(), "ret", X).bse)


def test_columns_that_all_ascend_are_no_ambiguity():
    frame = FRAME.reset_index().assign(month=FRAME.index.to_period("M"))
    assert_close(frame.pcareg.rolling(20).ols("p", X), EXPECTED)
    with pytest.raises(ValueError, match="on='time' or on='month'"):
        frame[::-1].pcareg.rolling(20).ols("p", X)


def test_whole_sample_refuses_an_uncertain_order():
    incomplete = PANEL.assign(time=PANEL["time"].where(np.arange(240) > 0))
    days = pd.to_datetime([f"2020-{m}-{d}" for m in range(1, 9) for d in range(1, 6)])
    ambiguous = PANEL.assign(time=np.tile(days.strftime("%d/%m/%Y"), 6))
    for panel, message in (incomplete, "no date in 'time'"), (ambiguous, "depends on their format"):
        with pytest.raises(ValueError, match=message):
            _ = panel.pcareg.fit(OLS(), "ret", X).bse


@ignore_pcareg_warnings
@pytest.mark.parametrize("halflife", [None, 60])
def test_date_offset_start_may_step_back(halflife):
    index = pd.date_range("2023-02-20", "2023-04-03", freq="3h")
    frame, offset = make_returns(len(index), gaps=0.02).set_axis(index), pd.DateOffset(months=1)
    assert (np.diff(index.searchsorted(index - offset, "right")) < 0).any()
    lazy = dd.from_pandas(frame, npartitions=len(index) // 7)
    fit, lazy_fit = (
        d.pcareg.rolling(offset, halflife=halflife).fit(OLS(), ["p", "q"], X) for d in (frame, lazy)
    )
    assert_close(lazy_fit.params.compute(scheduler="synchronous"), fit.params)
    for time in index[-55:]:
        rows = frame[(index > time - offset) & (index <= time)]
        fresh = rows.pcareg.rolling(len(rows), 20, halflife=halflife).fit(OLS(), ["p", "q"], X)
        assert_close(fit.params.loc[time], fresh.params.iloc[-1])
        assert_close(fit.bse.loc[time], fresh.bse.iloc[-1], 1e-9)


def test_results_keep_the_local_dates_of_labels_with_offsets():
    days = pd.bdate_range("2020-03-02", periods=90, tz="Europe/London")
    month_ends = [dt.date(2020, *day) for day in [(3, 31), (4, 30), (5, 29), (6, 30), (7, 3)]]
    mixed = [*days[:-1].date, days[-1] + pd.Timedelta(hours=10)]
    for labels in days.astype(str), pd.Index(mixed, object), pd.Index(mixed, object).astype(str):
        actual = FRAME.set_axis(labels)[::-1].pcareg.rolling(20, at="ME").ols("p", X)
        assert [time.date() for time in actual.index] == month_ends
        assert_close(actual, EXPECTED[pd.Index(days.date).get_indexer(month_ends)])


def test_cftime_labels_select_windows():
    time = xr.date_range("1990-01-01", periods=90, freq="10D", calendar="360_day", use_cftime=True)
    dataset = FRAME.to_xarray().assign_coords(time=time).isel(time=slice(None, None, -1))
    fit = dataset.pcareg.rolling(time=20).fit(OLS(), "p", X)
    for label in time[40], "1991-02-11":
        assert_close(fit.window(label).params.to_dataarray(), EXPECTED[40])
    for at, rows in ([time[30], "1991-02-30"], [30, 41]), ("YE", [35, 71, 89]):
        actual = dataset.pcareg.rolling(time=20, at=at).ols("p", X)
        assert_close(actual.to_dataarray().T, EXPECTED[rows])
    assert_close(fit.plot().lines[0].get_xdata(), 1990 + np.arange(90) / 36)
    with pytest.raises(KeyError, match="The last before it is 1991-02-11"):
        fit.window("1991-02-12")


@ignore_pcareg_warnings
@pytest.mark.parametrize("frequency", ["10D", "2W", "2ME", "MS", "100h"])
def test_predictions_use_the_bins_of_the_fit(frequency):
    frame = make_returns(400).set_axis(pd.date_range("2020-01-03 09:00", periods=400, freq="11h"))
    fit = frame[50:].pcareg.groupby(pd.Grouper(freq=frequency)).fit(OLS(), "p", "a")
    assert_close(fit.predict(frame[138:]), fit.fittedvalues[88:])
    assert_close(fit.predict(frame[::-1])[::-1][50:], fit.fittedvalues)
    assert fit.predict(frame[:1].shift(-100, "D")).isna().all()
