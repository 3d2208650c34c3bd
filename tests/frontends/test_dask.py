"""Lazy results equal those in memory, for any partitioning."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR, PLSR, TLS
from samples import (
    ATTRIBUTES,
    ESTIMATORS,
    X,
    Y,
    apply_window,
    assert_close,
    convert_to_dataset,
    convert_to_long,
    ignore_pcareg_warnings,
    list_attributes,
    make_returns,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings

ROWS, TICKERS = 60, ["p", "q", "r"]

selections = st.sampled_from(
    [{}, {}, {"step": 7}, {"at": "ME"}, {"at": ["2020-03-01", "2020-05-05"]}]
)
lengths = st.fixed_dictionaries(
    {"window": st.integers(15, 25) | st.sampled_from(["45D", "2M"])},
    optional={
        "closed": st.sampled_from(["left", "both", "neither"]),
        "halflife": st.sampled_from([9, "25D"]),
    },
) | st.sampled_from([{}, {"halflife": 9}, {"halflife": "25D"}])
windows = st.builds(
    lambda length, get_output, horizon: {
        **length,
        **get_output,
        "horizon": horizon,
        "min_periods": 10,
    },
    *(lengths, selections, st.sampled_from([0, 0, 3])),
)
cuts = st.lists(st.integers(0, ROWS), max_size=6).map(sorted)
outputs = st.sampled_from(["params", "params", "predict", "zscore", "resid", "rsquared", "nobs"])


@pytest.fixture(autouse=True, scope="module")
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(host="127.0.0.1", **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def refuse_to_compute(*_, **__):
    raise AssertionError("computed early")


def build_without_computing(build):
    with dask.config.set(scheduler=refuse_to_compute):
        return build()


def partition_frame(frame, offsets):
    parts = [frame.iloc[a:b] for a, b in zip([0, *offsets], [*offsets, len(frame)], strict=True)]
    return dd.from_delayed(list(map(dask.delayed, parts)), frame.iloc[:0], verify_meta=False)


def chunk_dataset(dataset, offsets, tickers):
    sizes = np.diff(np.unique([0, *offsets, dataset.sizes["time"]]))
    return dataset.chunk(time=tuple(sizes.tolist()), ticker=tickers)


def get_output(result, name):
    value = getattr(result, name)
    return value() if hasattr(value, "__func__") else value


def assert_lazy_equal(actual, expected, ordered=True):
    assert dask.is_dask_collection(actual)
    actual = actual.compute()
    if isinstance(expected, xr.Dataset | xr.DataArray):
        return xr.testing.assert_allclose(actual, expected, 1e-8, 1e-10)
    actual, expected = (pd.DataFrame(r if ordered else r.sort_index()) for r in (actual, expected))
    loose = {"check_index_type": False, "check_freq": False}  # Dask changes the dtype of text
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-8, atol=1e-10, **loose)


@given(st.sampled_from(ESTIMATORS), windows, cuts, st.integers(1, 3), outputs, st.booleans())
def test_any_chunks_of_a_dataset(estimator, window, offsets, tickers, name, newest_first):
    dataset = convert_to_dataset(make_returns(ROWS, y=TICKERS, gaps=0.02), TICKERS)
    dataset = dataset.isel(time=slice(None, None, -1 if newest_first else 1))

    def compute_output(data):
        view = apply_window(data.pcareg, dim=("time",), **window)
        return get_output(view.fit(estimator, "ret", X, weights="w"), name)

    assert_lazy_equal(
        build_without_computing(lambda: compute_output(chunk_dataset(dataset, offsets, tickers))),
        compute_output(dataset),
    )


@settings(max_examples=80)
@given(st.sampled_from(ESTIMATORS), windows, cuts, outputs, st.booleans())
def test_any_partitions_of_a_wide_frame(estimator, window, offsets, name, external):
    frame = make_returns(ROWS, y=TICKERS, gaps=0.02)
    x = frame[X].iloc[3:] if external else X

    def compute_output(data):
        return get_output(
            apply_window(data.pcareg, **window).fit(estimator, TICKERS, x, weights="w"), name
        )

    assert_lazy_equal(
        build_without_computing(lambda: compute_output(partition_frame(frame, offsets))),
        compute_output(frame),
    )


@settings(max_examples=25)
@given(st.sampled_from(ESTIMATORS), windows, cuts, outputs, st.booleans())
def test_any_partitions_of_a_long_frame(estimator, window, offsets, name, shuffled):
    frame = convert_to_long(make_returns(ROWS, y=TICKERS, gaps=0.02), TICKERS)
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame

    def compute_output(data):
        view = apply_window(data.pcareg.groupby("ticker"), on="time", **window)
        return get_output(view.fit(estimator, "ret", X, weights="w"), name)

    by_row = name in ("predict", "zscore") or not {"step", "at"} & set(window)
    assert_lazy_equal(
        build_without_computing(
            lambda: compute_output(partition_frame(frame, [3 * p for p in offsets]))
        ),
        compute_output(frame),
        by_row,
    )


def build_eager_and_lazy(interface, window):
    """A window on data in memory, the same on Dask, and the targets."""
    frame = make_returns(ROWS, gaps=0.01)
    if interface == "xarray":
        both = convert_to_dataset(frame), chunk_dataset(convert_to_dataset(frame), [7, 15, 40], 1)
        views = [
            apply_window(d.pcareg, dim=("time",), **window) if window else d.pcareg for d in both
        ]
        return *views, "ret"
    if interface == "wide":
        views = [data.pcareg for data in (frame, partition_frame(frame, [7, 15, 40]))]
        return *(apply_window(view, **window) if window else view for view in views), Y
    views = [
        d.pcareg.groupby("ticker")
        for d in (convert_to_long(frame), partition_frame(convert_to_long(frame), [15, 80]))
    ]
    return *(apply_window(view, on="time", **window) if window else view for view in views), "ret"


ROLLING = {"window": 25, "min_periods": 22}
parametrize_window = pytest.mark.parametrize("window", [ROLLING, {}], ids=["rolling", "whole"])


@parametrize_interface
@parametrize_window
@pytest.mark.parametrize("estimator", [TLS(), PCR(2), PLSR(2, joint=True)], ids=repr)
def test_every_attribute(interface, window, estimator):
    eager, lazy, y = build_eager_and_lazy(interface, window)
    expected, fit = (
        eager.fit(estimator, y, X),
        build_without_computing(lambda: lazy.fit(estimator, y, X)),
    )
    for name in "status", *ATTRIBUTES:
        if name not in ("status", *list_attributes(estimator)):
            with pytest.raises(AttributeError, match="belongs to"):
                getattr(fit, name)
        elif name == "status" and interface == "xarray":
            xr.testing.assert_identical(fit.status.compute(), expected.status)
        else:
            actual = build_without_computing(lambda name=name: get_output(fit, name))
            assert_lazy_equal(
                actual, get_output(expected, name), ordered=bool(window) or interface == "wide"
            )
    for pair in zip(build_without_computing(fit.conf_int), expected.conf_int(), strict=True):
        assert_lazy_equal(*pair, ordered=bool(window))


@parametrize_interface
def test_estimator_methods_are_lazy(interface):
    eager, lazy, y = build_eager_and_lazy(interface, ROLLING)
    for call in (
        lambda view: view.ols(y, X, intercept=False),
        lambda view: view.tls(y, X, error_ratio={"a": 2.0}),
        lambda view: view.pcr(y, X, n_components=0.9),
        lambda view: view.plsr(y, X, n_components="cv"),
        lambda view: view.pca(X, n_components=2).x_loadings,
    ):
        assert_lazy_equal(build_without_computing(lambda call=call: call(lazy)), call(eager))


@parametrize_interface
@parametrize_window
def test_compare(interface, window):
    eager, lazy, y = build_eager_and_lazy(interface, window)
    expected, actual = (
        eager.compare(y, X, 2),
        build_without_computing(lambda: lazy.compare(y, X, 2)),
    )
    for name in "params", "difference", "statsmodels", "scores":
        ordered = bool(window) and name != "scores"
        assert_lazy_equal(
            build_without_computing(lambda name=name: getattr(actual, name)),
            getattr(expected, name),
            ordered,
        )
    assert_lazy_equal(actual.fits["pcr"].ssr, expected.fits["pcr"].ssr, bool(window))
    assert 0 < build_without_computing(lambda: actual.statsmodels_gap).compute() < 1e-12


@parametrize_interface
def test_eager_only_methods_name_the_alternative(interface):
    _, lazy, y = build_eager_and_lazy(interface, ROLLING)
    fit, comparison = lazy.fit(OLS(), y, X), lazy.compare(y, X, 2)
    for result, name in (fit, "summary"), (fit, "plot"), (fit, "to_long"), (comparison, "summary"):
        with pytest.raises(NotImplementedError, match=r"cannot be lazy.*\.compute\(\)"):
            get_output(result, name)


@parametrize_interface
def test_invalid_arguments_raise_before_computing(interface):
    _, lazy, y = build_eager_and_lazy(interface, ROLLING)
    with pytest.raises(KeyError, match="'A'"):
        build_without_computing(lambda: lazy.ols(y, ["A"]))
    with pytest.raises(ValueError, match="more than the 3"):
        build_without_computing(lambda: lazy.pcr(y, X, n_components=4))


def test_partitions_out_of_time_order_are_refused():
    lazy = partition_frame(make_returns(ROWS)[::-1], [30]).pcareg.rolling(10).ols(Y, X)
    with pytest.raises(ValueError, match="not in time order"):
        lazy.compute()


def test_missing_groupby_raises():
    lazy = (
        partition_frame(convert_to_long(make_returns(ROWS)), [31])
        .pcareg.rolling(10, on="time")
        .ols("ret", X)
    )
    with pytest.raises(ValueError, match="groupby"):
        lazy.compute()


@pytest.mark.parametrize("columns", [None, ["time", "ticker", "ret", *X]], ids=["all", "some"])
def test_results_align_with_parquet_partitions_whose_labels_repeat(columns, tmp_path):
    """Dask merges Parquet partitions when it reads only a few of their columns."""
    frame = convert_to_long(make_returns(200)).reset_index(drop=True)
    frame = frame.assign(**{f"unused_{i}": frame["a"] + i for i in range(20)})
    for i in range(8):
        frame[50 * i : 50 * i + 50].reset_index(drop=True).to_parquet(tmp_path / f"{i}.parquet")

    def combine_with_betas(data):
        betas = data.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", X)["a"]
        return data.assign(beta=betas)["beta"], data["ret"] * betas, data[betas > 0.5]["ret"]

    actual = combine_with_betas(dd.read_parquet(tmp_path, columns=columns))
    for lazy, expected in zip(actual, combine_with_betas(frame), strict=True):
        assert_close(lazy.compute(), expected)


@pytest.mark.parametrize("known", [True, False])
def test_a_result_can_be_assigned(known):
    frame = convert_to_long(make_returns(ROWS)).reset_index(drop=True)
    lazy = dd.from_pandas(frame, npartitions=3)
    lazy = lazy if known else lazy.clear_divisions()

    def assign_beta(data):
        betas = data.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", X)
        return data.assign(beta=betas["a"])[["ret", "beta"]]

    assert_lazy_equal(
        assign_beta(lazy), assign_beta(frame), ordered=known
    )  # or Dask shuffles to align them


def test_a_dask_frame_as_x():
    frame = make_returns(ROWS)
    actual = build_without_computing(
        lambda: (
            partition_frame(frame[Y], [20])
            .pcareg.rolling(15)
            .ols(x=partition_frame(frame[X], [33]))
        )
    )
    assert_lazy_equal(actual, frame.pcareg.rolling(15).ols(Y, X))


def test_a_chunk_reads_only_the_rows_that_it_needs():
    dataset, read = convert_to_dataset(make_returns(ROWS)), []

    def record_read(block, block_id=None):
        read.append(block_id)
        return block

    data = da.from_array(dataset["ret"].values, (10, 1)).map_blocks(
        record_read, meta=np.empty((0, 0))
    )
    lazy = dataset.assign(ret=(("time", "ticker"), data)).pcareg.rolling(time=15).ols("ret", X)
    lazy.isel(time=-1, ticker=0).compute()
    assert sorted(read) == [(3, 0), (4, 0), (5, 0)]


@pytest.mark.parametrize("options", [{"horizon": 3}, {"closed": "left"}, {"step": 7}], ids=str)
def test_even_chunks_stay_even(options):
    lazy = (
        convert_to_dataset(make_returns(ROWS))
        .chunk(time=16)
        .pcareg.rolling(time=15, **options)
        .ols("ret", X)
    )
    assert lazy.chunks["time"] == ((3, 3, 3) if "step" in options else (16, 16, 16, 12))


def test_a_cluster_of_two_processes(client, tmp_path):
    frame = make_returns(200, y=TICKERS, gaps=0.01)
    long = convert_to_long(frame, TICKERS).reset_index(drop=True)
    partition_frame(long, [100, 250, 400]).to_parquet(tmp_path / "long")
    partition_frame(frame, [10, 20, 150]).to_parquet(tmp_path / "wide")

    def fit_groups(data):
        return data.pcareg.groupby("ticker").rolling("90D", on="time").tls("ret", X)

    def fit_columns(data):
        return data.pcareg.rolling(40, min_periods=30).tls(TICKERS, X)["a"]

    def predict_cube(data):
        return data.pcareg.rolling(time=40, min_periods=30).fit(TLS(), "ret", X).predict()

    with dask.config.set(scheduler=client):
        for name, compute_output, data in ("long", fit_groups, long), ("wide", fit_columns, frame):
            compute_output(dd.read_parquet(tmp_path / name)).to_parquet(tmp_path / f"{name}-out")
            assert_lazy_equal(dd.read_parquet(tmp_path / f"{name}-out"), compute_output(data))
        assert_lazy_equal(
            predict_cube(chunk_dataset(convert_to_dataset(frame, TICKERS), [10, 20, 150], 2)),
            predict_cube(convert_to_dataset(frame, TICKERS)),
        )
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@parametrize_interface
def test_a_lazy_fit_survives_pickling(interface):
    eager, lazy, y = build_eager_and_lazy(interface, ROLLING)
    assert_lazy_equal(pickle.loads(pickle.dumps(lazy.fit(OLS(), y, X))).params, eager.ols(y, X))
