"""Dates and epochs held as integers, in every position, and numbers that only resemble them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS
from samples import X, assert_close, convert_to_long, make_returns

MONTHS = pd.date_range("2001-01-01", periods=90, freq="MS", name="time")
FRAME = make_returns().set_axis(MONTHS)[[*X, "p"]]
EXPECTED = FRAME.pcareg.rolling(20).ols("p", X)
ENCODINGS = {
    "YYYYMMDD": MONTHS.strftime("%Y%m%d").astype(int),
    "YYYYMM": MONTHS.strftime("%Y%m").astype(int),
    "nullable": MONTHS.strftime("%Y%m%d").astype(int).astype("Int32"),
    "float": MONTHS.strftime("%Y%m").astype(float),
    "epoch": pd.Index(MONTHS.as_unit("s").asi8, name="time"),
}
DATE_ENCODINGS = [name for name in ENCODINGS if name != "epoch"]


def encode_newest_first(encoding):
    return FRAME.set_axis(ENCODINGS[encoding])[::-1]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_integer_times_order_the_rows(encoding):
    frame = encode_newest_first(encoding)
    stacked = pd.concat({"KO": frame}, names=["ticker"])
    for actual in (
        frame.pcareg.rolling(20).ols("p"),
        frame.reset_index().pcareg.rolling(20, on="time").ols("p"),
        stacked.pcareg.groupby("ticker").rolling(20).ols("p"),
        frame.to_xarray().pcareg.rolling(time=20).ols("p").to_dataframe(),
    ):
        assert_close(actual[::-1], EXPECTED)


@pytest.mark.parametrize("encoding", DATE_ENCODINGS)
def test_integer_dates_support_calendar_windows_and_alignment(encoding):
    frame = encode_newest_first(encoding)
    assert_close(frame[["p"]].pcareg.rolling("20M").ols("p", FRAME[X])[::-1], EXPECTED)
    assert_close(FRAME[["p"]].pcareg.rolling(20).ols("p", frame[X]), EXPECTED)
    assert_close(frame.pcareg.rolling(20, at=[frame.index[3]]).ols("p"), EXPECTED[-4:-3])
    lazy = dd.from_pandas(frame[::-1], npartitions=4).pcareg.rolling("20M").ols("p")
    assert_close(lazy.compute(), EXPECTED)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_descending_integer_column_raises(encoding):
    frame = encode_newest_first(encoding).reset_index()
    with pytest.raises(ValueError, match=r"do not ascend. Pass on='time'"):
        frame.pcareg.rolling(20).ols("p", X)
    with pytest.raises(ValueError, match="on='time'"):
        frame.rename_axis("row").to_xarray().pcareg.rolling(row=20).ols("p", X)
    with pytest.raises(ValueError, match="on='time'"):
        dd.from_pandas(frame, npartitions=2).pcareg.rolling(20).ols("p", X).compute()


@pytest.mark.parametrize("encoding", DATE_ENCODINGS)
def test_integer_date_column_is_never_implied(encoding):
    frame = encode_newest_first(encoding)[::-1].reset_index()
    for arguments in {"y": "p"}, {"x": X}:
        for accessor in frame.pcareg, frame.pcareg.rolling(20):
            with pytest.raises(ValueError, match="'time' holds dates"):
                accessor.ols(**arguments)
    assert_close(frame.pcareg.rolling(20).ols("p", X), EXPECTED)


def test_volumes_and_identifiers_stay_numbers():
    dates = ENCODINGS["YYYYMMDD"][::-1].to_numpy()
    plain = FRAME.reset_index(drop=True)
    assert "volume" in FRAME.assign(volume=dates).pcareg.rolling(20).ols("p")
    assert "volume" in plain.assign(volume=dates).pcareg.rolling(20).ols("p", ["volume"])
    plain.assign(volume=dates).pcareg.rolling(20).ols("p", X, weights="volume")
    volumes = np.random.default_rng(0).integers(10**8, 10**9, 90)
    assert "volume" in plain.assign(volume=volumes).pcareg.rolling(20).ols("p")
    assert_close(
        FRAME.set_axis(pd.RangeIndex(10**8 + 90, 10**8, -1)).pcareg.rolling(20).ols("p"), EXPECTED
    )
    panel = convert_to_long(make_returns()).drop(columns="time").replace({"p": 200112, "q": 200101})
    panel = panel.astype({"ticker": int})
    for data in panel, panel.set_index("ticker"):
        actual = data.pcareg.groupby("ticker").rolling(20).ols("ret", X)
        assert_close(actual[::2], EXPECTED)


@pytest.mark.parametrize(
    "options", [{"window": "90D"}, {"window": "3M"}, {"window": 9, "halflife": "3D"}]
)
def test_integers_read_as_nanoseconds_raise(options):
    frame = FRAME.set_axis(pd.to_datetime(ENCODINGS["YYYYMMDD"]))
    with pytest.raises(ValueError, match=r"1970.*format=.*astype\(str\).*unit="):
        frame.pcareg.rolling(**options).ols("p")
    seconds = FRAME.set_axis(pd.to_datetime(np.arange(90), unit="s"))
    assert seconds.pcareg.rolling("20s").fit(OLS(), "p").nobs.max() == 20


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%m-%Y %H:%M"])
def test_ascending_text_dates_are_accepted_in_either_field_order(date_format):
    frame = make_returns().reset_index()
    frame["time"] = frame["time"].dt.strftime(date_format)
    assert_close(frame.pcareg.rolling(20).ols("p", X), EXPECTED)
    with pytest.raises(ValueError, match=r"do not ascend.*format="):
        frame[::-1].pcareg.rolling(20).ols("p", X)
