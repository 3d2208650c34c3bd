"""Shapes, labels, dtypes and mistakes in the pandas calls."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from pcareg_accessor import OLS, PCR, PLSR, TLS, pcareg
from samples import X, Y, assert_close, convert_to_long, make_returns

TERMS = ["const", *X]


def test_shapes():
    frame, panel = make_returns(), convert_to_long(make_returns())
    one, several = frame.pcareg.rolling(20).ols("p", X), pcareg(frame).rolling(20).ols(["p"], X)
    assert (one.columns.name, one.columns.tolist()) == ("term", TERMS)
    assert several.columns.names == ["term", "target"]
    assert_frame_equal(several.xs("p", axis=1, level="target"), one)
    assert one.index.equals(frame.index)
    whole = frame.pcareg.ols(pd.Index(Y), X)
    assert (whole.index.name, whole.index.tolist(), whole.columns.tolist()) == ("target", Y, TERMS)
    assert_series_equal(frame.pcareg.ols("q", X), whole.loc["q"], check_names=False)
    assert_frame_equal(panel.pcareg.groupby("ticker").ols("ret", X), whole.rename_axis("ticker"))
    both = panel.pcareg.groupby("ticker").ols(["ret", "w"], X)
    assert (both.shape, both.columns.names) == ((2, 8), ["term", "target"])


def test_omitted_argument_implies_remaining_columns():
    frame, panel = make_returns(), convert_to_long(make_returns())
    assert frame.pcareg.ols(x=X, weights="w").index.tolist() == Y
    assert frame.pcareg.ols(Y, weights="w").columns.tolist() == TERMS
    actual = panel.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", weights="w")
    assert actual.columns.tolist() == TERMS


def test_tuples_and_numbers_are_labels():
    frame = make_returns()
    expected = frame.pcareg.rolling(20).ols(Y, X).to_numpy()
    nested = pd.concat({"close": frame}, axis=1)
    actual = nested.pcareg.rolling(20).ols([("close", y) for y in Y], [("close", x) for x in X])
    np.testing.assert_array_equal(actual, expected)
    assert nested.pcareg.ols(("close", "p"), ("close", "a")).index.tolist() == [
        "const",
        ("close", "a"),
    ]
    numbered = frame.set_axis(range(6), axis=1)
    np.testing.assert_array_equal(numbered.pcareg.rolling(20).ols([3, 4], [0, 1, 2]), expected)


def test_interleaved_tickers_keep_the_inputs_index_and_order():
    frame = make_returns()
    panel = convert_to_long(frame).sample(frac=1, random_state=0)
    panel = pd.concat([panel, panel[:3].assign(ticker=None)]).set_axis(np.arange(183) % 7)
    panel["ticker"] = pd.Categorical(panel["ticker"], ["unused", "q", "p"])
    fit = (
        panel.pcareg.groupby("ticker").rolling("60D", 10, on="time", horizon=1).fit(OLS(), "ret", X)
    )
    panel["beta"] = fit.params["a"]
    wide = frame.pcareg.rolling("60D", 10, horizon=1).ols(Y, X)["a"]
    assert_close(
        panel["beta"][:180], [wide.at[row.time, row.ticker] for row in panel[:180].itertuples()]
    )
    assert panel["beta"][180:].isna().all()
    assert fit.predict()[180:].isna().all()
    assert (fit.status[180:] == "too_few_rows").all()
    assert panel.pcareg.groupby("ticker").ols("ret", X).index.tolist() == ["q", "p"]


def test_group_keys_of_every_kind():
    panel = convert_to_long(make_returns()).assign(venue="x")
    expected = panel.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", X).to_numpy()
    indexed = panel.set_index(["time", "ticker"])
    for grouped in (
        indexed.pcareg.groupby("ticker"),
        indexed.pcareg.groupby(level=1),
        indexed.pcareg.groupby(["venue", "ticker"]),
        indexed.swaplevel().pcareg.groupby(panel["ticker"].to_numpy()),
    ):
        np.testing.assert_array_equal(grouped.rolling(20).ols("ret", X), expected)
    by_index = panel.set_index("ticker").pcareg.groupby("ticker")
    np.testing.assert_array_equal(by_index.rolling(20).ols("ret", X), expected)


def test_cross_sections():
    names = [f"y{i}" for i in range(12)]
    panel = convert_to_long(make_returns(5, y=names), names)
    panel["size"] = np.random.default_rng(0).normal(size=60)
    actual = panel.pcareg.groupby("time").ols("ret", "size")
    assert_close(
        actual, [np.polyfit(day["size"], day["ret"], 1)[::-1] for _, day in panel.groupby("time")]
    )


@pytest.mark.parametrize("x", [X, [f"x{j}" for j in range(10)]])
@pytest.mark.parametrize(
    "dtype",
    [
        "float32",
        "int16",
        "Int64",
        "Float32",
        "int64[pyarrow]",
        "double[pyarrow]",
        object,
        "Sparse[float]",
    ],
)
def test_dtypes(dtype, x):
    frame = (make_returns(x=x) * 100).round()
    frame.iloc[5, 0] = 0 if dtype == "int16" else np.nan
    other = frame.astype(dtype)
    actual = other.pcareg.rolling(30, 20).ols(Y, x, weights="w")
    assert_frame_equal(
        actual, frame.pcareg.rolling(30, 20).ols(Y, x, weights="w"), check_exact=True
    )


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]"])
def test_booleans(dtype):
    frame = make_returns()
    actual = frame.assign(a=(frame.a > 0).astype(dtype)).pcareg.ols("p", X)
    assert actual.equals(frame.assign(a=(frame.a > 0) * 1.0).pcareg.ols("p", X))


def test_layout_and_dtype_do_not_recompile():
    from numba.core import event

    y = [f"y{i}" for i in range(10)]
    frame = make_returns(y=y)
    expected = frame.pcareg.rolling(20).ols(y, X)
    strided = np.repeat(frame.to_numpy(), 2, axis=0)[::2]
    strided.flags.writeable = False
    with event.install_recorder("numba:compile") as compiles:
        for values in strided, np.asfortranarray(strided), np.ascontiguousarray(strided):
            other = pd.DataFrame(values, frame.index, frame.columns, copy=False)
            assert_frame_equal(other.pcareg.rolling(20).ols(y, X), expected, check_exact=True)
        frame.astype("float32").pcareg.rolling(20).ols("y0", "a", weights="w")
    assert not compiles.buffer


def test_result_does_not_alias_input():
    frame = make_returns(gaps=0.02)[-2::-1]
    before = frame.copy()
    result = frame.pcareg.ewm(halflife=9).plsr(Y, X, n_components=2, weights="w")
    result.iloc[:] = 0.0
    result.index.name = "renamed"
    assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f.pcareg.ols("P", X), KeyError, "'P'.*Did you mean 'p'"),
        (lambda f: f.pcareg.ols("p", ["a", "zzz"]), KeyError, "'zzz'"),
        (lambda f: f.pcareg.ols("p", X, weights="zzz"), KeyError, "weights names 'zzz'"),
        (lambda f: f.pcareg.groupby("zzz"), KeyError, "groupby names 'zzz'"),
        (lambda f: f.pcareg.rolling(20, on="zzz").ols("p", X), KeyError, "on names 'zzz'"),
        (lambda f: pd.concat({"k": f}, axis=1).pcareg.ols("k", [("k", "a")]), KeyError, "part of"),
        (lambda f: f.pcareg.ols("p", ["a", "a"]), ValueError, "'a' more than once"),
        (lambda f: f[["p", "a", "a"]].pcareg.ols("p"), ValueError, "'a' is duplicated"),
        (lambda f: f.pcareg.ols("p", ["a", "p"]), ValueError, "'p' is both"),
        (lambda f: f.pcareg.ols("p", f[["a", "p"]]), ValueError, "'p' is both"),
        (lambda f: f.pcareg.ols(), TypeError, "Name the targets"),
        (lambda f: f.pcareg.ols(f.p, X), TypeError, "y must name columns"),
        (lambda f: f.pcareg.ols("p", []), ValueError, "no regressor"),
        (lambda f: f.assign(const=1.0).pcareg.ols("p"), ValueError, "add_constant"),
        (lambda f: f.assign(a=np.nan).pcareg.ols("p"), ValueError, "'a' has no finite value"),
        (lambda f: f.assign(a="1.2%").pcareg.ols("p"), TypeError, "'a'.*'1.2%'.*to_numeric"),
        (lambda f: f.reset_index().pcareg.ols("p"), TypeError, "'time'.*on="),
        (lambda f: f.assign(a=1j).pcareg.ols("p"), TypeError, "'a' is not numeric"),
        (lambda f: f.assign(w=-2).pcareg.ols("p", weights="w"), ValueError, "'w'.*negative.*-2"),
        (lambda f: f.pcareg.pcr("p", X, n_components=4), ValueError, "at most 3"),
        (lambda f: f.pcareg.pcr("p", X), TypeError, "n_components"),
        (lambda f: f.pcareg.tls("p", X, error_ratio={"z": 2}), KeyError, "error_ratio names 'z'"),
        (lambda f: f.pcareg.fit(PCR, "p", X), TypeError, "PCR.3."),
        (
            lambda f: f.pcareg.fit(TLS(), "p", X, cov_type="HC0"),
            ValueError,
            'must be "jackknife" for TLS',
        ),
        (
            lambda f: f.pcareg.ewm(span=9).fit(OLS(), "p", X, cov_type="nonrobust"),
            ValueError,
            "decay",
        ),
        (lambda f: f.pcareg.ols("p", X, scale=True), TypeError, "'scale'"),
        (lambda f: f.pcareg.rolling(9).ols("p", X, on="time"), TypeError, "belongs to the window"),
        (lambda f: f.pcareg.rolling(0), ValueError, "at least 1"),
        (lambda f: f.pcareg.rolling(2.5), TypeError, "rows .252."),
        (lambda f: f.pcareg.rolling("252"), ValueError, "rows .252."),
        (lambda f: f.pcareg.rolling("20B"), ValueError, "'20B'"),
        (lambda f: f.pcareg.rolling("-3D"), ValueError, "longer than 0"),
        (lambda f: f.pcareg.rolling(9, 10), ValueError, "min_periods=10"),
        (lambda f: f.pcareg.rolling(9, center=True), TypeError, "later row"),
        (lambda f: f.pcareg.rolling(9, closed="middle"), ValueError, "'middle'"),
        (lambda f: f.pcareg.rolling(9, step=2, at="ME"), ValueError, "only one"),
        (lambda f: f.pcareg.rolling(9, horizon=-1), ValueError, "horizon"),
        (lambda f: f.pcareg.ewm(span=3, com=2), ValueError, "one of"),
        (lambda f: f.pcareg.ewm(alpha=1.5), ValueError, "alpha"),
        (lambda f: pcareg(f.values), TypeError, "not ndarray"),
    ],
)
def test_invalid_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call(make_returns())


@pytest.mark.parametrize(
    "build",
    [
        *(lambda n=n: PCR(n) for n in (0, 1.0, 2.5, True, "all", None)),
        *(lambda r=r: TLS(error_ratio=r) for r in (0, -1, np.nan, "1", {"a": 0})),
        lambda: TLS(error_ratio=2, scale=True),
        lambda: OLS(intercept="no"),
        lambda: PLSR(2, joint=1),
    ],
)
def test_estimators_check_their_options(build):
    with pytest.raises((TypeError, ValueError)):
        build()


@pytest.mark.parametrize(
    "estimator", [OLS(), TLS(error_ratio={"a": 2}), PCR(0.9), PLSR("cv", joint=True)], ids=repr
)
def test_estimators_are_frozen_values(estimator):
    copy = pickle.loads(pickle.dumps(estimator))
    assert copy == estimator == eval(repr(estimator))
    assert hash(copy) == hash(estimator)
    with pytest.raises(AttributeError):
        estimator.intercept = False


def test_limits():
    with pytest.raises(ValueError, match="4,999 regressors exceed the limit of 4,096"):
        pd.DataFrame(np.ones((3, 5000))).pcareg.plsr(0, n_components=1)
    huge = pd.DataFrame(np.broadcast_to(1.0, (200_000, 30_000)), copy=False)
    with pytest.raises(ValueError, match=r"[\d,.]+ GB.*at=.*fewer targets.*Dask"):
        huge.pcareg.rolling(252).fit(OLS(), x=list(range(2000)))
