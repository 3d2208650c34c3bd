"""External regressors of another frequency, group keys, and the advice in error messages."""

import io
import re
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, TLS
from pcareg_accessor.frontends.dask import expressions
from pcareg_accessor.frontends.dask.row_keys import label_rows
from samples import X, assert_close, convert_to_long, ignore_pcareg_warnings, make_returns

pytestmark = ignore_pcareg_warnings

DAILY = make_returns(700).set_axis(pd.bdate_range("2019-01-01", periods=700, name="time")) / 100
WEEKLY = DAILY.resample("W-FRI").sum()
MONTHLY = DAILY.resample("ME").sum()


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def list_calls(rows, x):
    long = convert_to_long(rows.drop(columns=X))
    return [
        lambda: rows.pcareg.ols("p", x),
        lambda: rows.reset_index().pcareg.rolling(20, on="time").ols("p", x),
        lambda: long.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", x),
        lambda: rows.to_xarray().pcareg.rolling(time=20).ols("p", x),
        lambda: dd.from_pandas(rows, npartitions=3).pcareg.rolling(20).ols("p", x).compute(),
        lambda: (
            dd.from_pandas(long, npartitions=3)
            .pcareg.groupby("ticker")
            .ols("ret", x, on="time")
            .compute()
        ),
    ]


@pytest.mark.parametrize(
    ("rows", "x", "spacings"),
    [
        (WEEKLY, DAILY["a"], "7 days.*1 days"),
        (DAILY, WEEKLY["a"], "1 days.*7 days"),
        (DAILY, MONTHLY["a"].to_period("M"), "1 days.*30 days"),
        (MONTHLY, WEEKLY["a"], "30 days.*7 days"),
    ],
)
def test_other_frequency_raises(rows, x, spacings):
    for call in list_calls(rows, x):
        with pytest.raises(ValueError, match=f"{spacings}.*resample.*reindex"):
            call()


def test_frequency_advice_gives_the_compounded_beta():
    monthly = (1 + DAILY).resample("ME").prod(min_count=1) - 1
    market = (1 + DAILY["a"]).resample("ME").prod(min_count=1) - 1
    assert monthly.pcareg.ols("p", market).equals(monthly.pcareg.ols("p", "a"))
    intended = WEEKLY.pcareg.ols("p", DAILY["a"].reindex(WEEKLY.index.unique()))
    assert intended.equals(WEEKLY[["p"]].join(DAILY["a"]).pcareg.ols("p"))


@pytest.mark.parametrize("x", [DAILY["a"].asfreq("D", fill_value=0.0), DAILY["a"][DAILY["a"] < 0]])
def test_seven_day_calendar_and_down_days_match_trading_days(x):
    results = [call() for call in list_calls(DAILY, x)]
    assert results[0].equals(DAILY[["p"]].join(x).pcareg.ols("p"))


def test_staggered_monthly_groups_match_monthly_periods():
    shifted = {day: MONTHLY[["p"]].shift(-day, freq="D") for day in range(9)}
    panel, x = pd.concat(shifted, names=["ticker"]).reset_index(), MONTHLY["a"].to_period("M")
    expected = np.tile(MONTHLY.pcareg.ols("p", "a"), (9, 1))
    assert_close(panel.pcareg.groupby("ticker").ols("p", x, on="time"), expected)
    lazy = dd.from_pandas(panel, npartitions=3).pcareg.groupby("ticker").ols("p", x, on="time")
    assert_close(lazy.compute(), expected)


def test_column_labelled_like_external_x_is_not_an_implied_target():
    frame, lagged = DAILY[["a", "p"]], DAILY["a"].shift()
    assert frame.pcareg.ols(x=lagged).index.tolist() == ["p"]
    assert frame.to_xarray().pcareg.ols(x=lagged)["target"].values.tolist() == ["p"]
    assert dd.from_pandas(frame, npartitions=2).pcareg.ols(x=lagged).compute().index.tolist() == [
        "p"
    ]


def test_dask_checks_row_numbers_over_all_partitions():
    frame = DAILY.reset_index(drop=True)
    rolling = dd.from_pandas(frame[["p"]], npartitions=3).pcareg.rolling(30)
    assert_close(rolling.ols("p", frame["a"]).compute(), frame.pcareg.rolling(30).ols("p", "a"))
    with pytest.raises(ValueError, match="only row numbers"):
        rolling.ols("p", frame["a"][10:].reset_index(drop=True)).compute()


def test_series_key_removes_only_an_equal_column():
    frame = DAILY[["a", "b", "p"]].assign(sign=DAILY["b"] > 0)
    assert frame.pcareg.groupby(frame["sign"]).ols("p").columns.tolist() == ["const", "a", "b"]
    assert "a" in frame.pcareg.groupby(frame["a"] > 0).ols("p")


@pytest.mark.parametrize(
    "options", [{"sort": False}, {"dropna": False}, {"observed": False}], ids=str
)
@pytest.mark.parametrize(
    "by",
    [
        "key",
        ["key", "sign"],
        pd.Grouper(key="time", freq="QE"),
        ["sign", pd.Grouper(key="time", freq="YE")],
    ],
    ids=str,
)
def test_groups_match_pandas(by, options):
    keys = pd.Categorical(np.resize(["z", "m", None], 700), ["unused", "m", "z"])
    frame = DAILY.reset_index().assign(key=keys, sign=np.arange(700) % 2)
    frame = frame[frame["time"].dt.quarter != 2].set_axis(
        ["KO"] * (frame["time"].dt.quarter != 2).sum()
    )[::-1]
    fit = frame.pcareg.groupby(by, **options).fit(OLS(), "p", "a")
    sums = (
        frame.assign(aa=frame.a**2, ap=frame.a * frame.p)
        .groupby(by, **options)[["a", "p", "aa", "ap"]]
        .mean()
    )
    expected = (sums.ap - sums.a * sums.p) / (sums.aa - sums.a**2)
    assert len(fit.params) == len(expected)
    assert_close(fit.params["a"].sort_index(), expected.sort_index())
    if isinstance(by, str):
        assert fit.params.index.equals(expected.index)


def test_exports_keep_keys_named_like_other_columns():
    frame = DAILY[:80].assign(term=np.arange(80) % 2)
    fit = frame.pcareg.groupby([frame.index.month, "term"]).rolling(8).fit(OLS(), "p", "a")
    assert fit.to_long().columns[:4].tolist() == ["time_group", "term_group", "time", "term"]
    assert fit.to_dataset()["params"].sizes["time_group"] == 4


@pytest.mark.parametrize("keys", [np.arange(700) % 2, list(np.arange(700) % 2), DAILY["a"] > 0])
def test_predict_refuses_positional_keys(keys):
    with pytest.raises(ValueError, match="group by their names"):
        DAILY.pcareg.groupby(keys).fit(OLS(), "p", X).predict(DAILY[::-1])


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_dask_assign_keeps_results_on_their_rows(file_format, tmp_path):
    def assign_beta(data):
        betas = data.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", "a")
        return data.assign(beta=betas["a"])

    panel = convert_to_long(DAILY).reset_index(drop=True)
    if file_format == "csv":
        dd.from_pandas(panel, npartitions=6).to_csv(tmp_path / "*.csv", index=False)
        lazy = assign_beta(dd.read_csv(tmp_path / "*.csv", parse_dates=["time"]))
    else:
        dd.from_pandas(panel, npartitions=6).to_parquet(tmp_path, write_index=False)
        lazy = assign_beta(dd.read_parquet(tmp_path))
    expected = assign_beta(panel)
    assert_close(lazy.compute()["beta"], expected["beta"])
    assert_close(lazy[["ret", "beta"]].compute(), expected[["ret", "beta"]])
    assert_close(lazy[lazy["ticker"] == "q"]["beta"].compute(), expected["beta"][1::2])
    assert_close(lazy.head(60)["beta"], expected["beta"][:60])
    assert_close(lazy.tail(9)["beta"], expected["beta"][-9:])


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_dask_selection_after_assign_keeps_results_on_their_rows(is_shuffled):
    def assign_beta(data):
        betas = data.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", "a")
        return data.assign(beta=betas["a"])

    panel = convert_to_long(DAILY[:120]).sample(frac=1, random_state=0, ignore_index=True)
    source = dd.from_pandas(assign_beta(panel).rename(columns={"beta": "expected"}), npartitions=4)
    with dask.config.set(scheduler="threads"):
        lazy = assign_beta((source.shuffle("ticker") if is_shuffled else source).set_index("time"))
        for selection in lazy, lazy.loc["2019-02":"2019-03"], lazy.partitions[1:3]:
            actual = selection.compute()
            assert actual["expected"].count() > 20
            assert_close(actual["beta"], actual["expected"])


def test_dask_reads_decimals_and_names_the_alternative_to_new_data():
    frame = DAILY.round(6)
    lazy = dd.from_pandas(frame.map(lambda value: Decimal(str(value))), npartitions=2)
    assert_close(
        lazy.pcareg.rolling(30).ols("p", X).compute(), frame.pcareg.rolling(30).ols("p", X)
    )
    with pytest.raises(NotImplementedError, match=r"params.compute\(\)"):
        lazy.pcareg.fit(OLS(), "p", X).predict(frame)


def test_xarray_coordinates_as_regressors_and_options_named_like_dimensions():
    dataset = DAILY.to_xarray()
    expected = dataset.pcareg.rolling(time=20).ols("p", "a")["a"]
    assert_close(dataset.set_coords("a").pcareg.rolling(time=20).ols("p", "a")["a"], expected)
    numbered = (
        dataset.assign_coords(time=np.arange(700) / 2).pcareg.rolling(time=20).ols("p", "time")
    )
    assert numbered["time_slope"][-1] == pytest.approx(
        2 * np.polyfit(range(20), DAILY["p"][-20:], 1)[0]
    )
    dataset["p"] = dataset["p"] * xr.DataArray([1.0, 2.0], dims="horizon")
    assert_close(
        dataset.pcareg.rolling(time=20, horizon=5).ols("p", "a")["a"][5:, 0], expected[:-5]
    )


def test_xarray_duplicate_time_advice():
    dataset = DAILY.to_xarray().isel(time=[0, *range(700)])
    with pytest.raises(ValueError, match=r"drop_duplicates\('time'\)"):
        dataset.pcareg.rolling(time=20).ols("p", X)
    assert dataset.drop_duplicates("time").pcareg.rolling(time=20).ols("p", X).sizes["time"] == 700


def test_const_column_advice_is_to_drop_it():
    with pytest.raises(ValueError, match="Drop that column"):
        DAILY.assign(const=1.0).pcareg.fit(TLS(), "p", ["const", "a"])


@pytest.mark.parametrize("index_col", [0, None])
@pytest.mark.parametrize(
    "options", [{"sep": ";"}, {"sep": "\t"}, {"sep": "|"}, {"decimal": ","}], ids=str
)
def test_misread_file_names_the_reader_argument(options, index_col):
    frame = pd.read_csv(io.StringIO(DAILY.to_csv(**options)), index_col=index_col)
    for call in (
        lambda: frame.pcareg.ols("p", "a"),
        lambda: DAILY[["q"]].pcareg.ols(x=frame.filter(regex="a|;")),
    ):
        with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))}="):
            call()


@pytest.mark.parametrize(("coarse", "fine"), [("h", "30min"), ("2W", "W"), ("2ME", "ME")])
def test_twice_the_frequency_raises(coarse, fine):
    frame = DAILY.set_axis(pd.date_range("1970-02", periods=700, freq=fine, name="time"))
    for rows, x in (frame.resample(coarse).sum(), frame), (frame, frame.resample(coarse).sum()):
        for call in list_calls(rows, x["a"]):
            with pytest.raises(ValueError, match="resample"):
                call()


@pytest.mark.parametrize("x_has_periods", [False, True])
@pytest.mark.parametrize("rows_have_periods", [False, True])
@pytest.mark.parametrize("x_is_finer", [False, True])
def test_frequency_advice_runs_with_periods(x_has_periods, rows_have_periods, x_is_finer):
    def convert_labels(frame, has_periods):
        return frame.to_period("D" if frame is DAILY else "M") if has_periods else frame

    rows = convert_labels(MONTHLY if x_is_finer else DAILY, rows_have_periods)
    x = convert_labels(DAILY if x_is_finer else MONTHLY, x_has_periods)["a"]
    with pytest.raises(ValueError, match="resample") as caught:
        rows.pcareg.ols("p", x)
    resampling, intended = re.search(
        r"as in (.*) for month.*pass (.*), where", str(caught.value)
    ).groups()
    compounded = eval(resampling, {"r": x if x_is_finer else rows["p"]})
    expected = ((1 + DAILY).resample("ME").prod() - 1).assign(
        **{"p" if x_is_finer else "a": MONTHLY["p" if x_is_finer else "a"]}
    )
    target, regressor = (rows["p"], compounded) if x_is_finer else (compounded, x)
    assert_close(target.pcareg.ols(regressor), expected.pcareg.ols("p", "a"))
    assert rows.pcareg.ols("p", eval(intended, {"x": x, "times": rows.index})).notna().all()


DASK_OPERATIONS = {
    "set_index": lambda frame: frame.set_index("time"),
    "sort_values": lambda frame: frame.sort_values("time"),
    "merge": lambda frame: frame.merge(dd.from_pandas(DAILY[9:].reset_index()[["time"]], 3)),
    "shuffle": lambda frame: frame.shuffle("time"),
    "repartition": lambda frame: frame.repartition(npartitions=3),
    "filter": lambda frame: frame[frame["b"] > -0.01],
}


@pytest.mark.parametrize("operation", DASK_OPERATIONS)
@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_dask_results_stay_on_their_rows_after(operation, file_format, tmp_path):
    def compute_betas(data):
        return data.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", "a")["a"]

    panel = convert_to_long(DAILY[:120]).sort_values("ticker").assign(row=range(240))
    written = dd.from_pandas(panel.reset_index(drop=True), npartitions=4)
    if file_format == "csv":
        written.to_csv(tmp_path / "*.csv", index=False)
        source = dd.read_csv(tmp_path / "*.csv", parse_dates=["time"])
    else:  # Dask merges the partitions of a read that omits columns
        written.to_parquet(tmp_path, write_index=False)
        source = dd.read_parquet(tmp_path, columns=["time", "ticker", "ret", "a", "b", "row"])
    source = DASK_OPERATIONS[operation](source)
    expected = compute_betas(source.compute().reset_index().set_index("row"))
    assigned = source.assign(beta=compute_betas(source))
    complete = assigned[["row", "beta"]].compute()
    assert len(complete) == len(expected)
    for actual in complete, assigned.head(40, npartitions=-1), assigned.partitions[1].compute():
        assert_close(actual["beta"], expected[actual["row"]])
    selected = source[compute_betas(source) > 0.5]["row"].compute()
    assert sorted(selected) == sorted(expected.index[expected > 0.5])


def test_dask_looks_up_rows_by_key_and_refuses_other_rows():
    result = pd.Series([1.0, 2.0, 3.0], np.array([10, 20, 30], np.uint64))
    keys = pd.Series(np.array([30, 10], np.uint64), ["first", "second"])
    assert label_rows(keys, result).to_dict() == {"first": 3.0, "second": 1.0}
    with pytest.raises(RuntimeError, match="do not match the groups and times"):
        label_rows(keys + 1, result)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (expressions, "are_co_aligned", lambda *_: False),
        (expressions, "_FilterBarrier", lambda frame, _: frame),
        (expressions._Node, "_projection_columns", ["a"]),
    ],
)
def test_changed_dask_optimiser_is_refused(owner, name, value, monkeypatch):
    expressions._check_optimiser.__wrapped__()
    monkeypatch.setattr(owner, name, value)
    if name == "_projection_columns":
        monkeypatch.setattr(expressions._FilterBarrier, name, value)
    with pytest.raises(ImportError, match="optimiser of Dask"):
        expressions._check_optimiser.__wrapped__()
