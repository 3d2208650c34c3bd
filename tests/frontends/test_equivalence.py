"""Every front end, chunked or not, gives the same values, errors and warnings for the same data."""

import warnings
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr
from hypothesis import event, given, settings
from hypothesis import strategies as st

import pcareg_accessor.dask  # noqa: F401
from pcareg_accessor import OLS, PCR, TLS, PcaregWarning
from samples import apply_window, make_returns

ROWS, TICKERS = 48, ["p", "q", "r"]
DAYS = pd.bdate_range("2020-01-01", periods=ROWS, name="time")
PAIRS = [("p", "q"), ("p", "r"), ("q", "r")]

# What each fault does to the market, and what it must cause.
FAULTS = {
    None: (lambda market: market, None),
    "shuffled": (lambda market: market.sample(frac=1, random_state=0), None),
    "stale": (lambda market: market[:-5], f"is on {DAYS[-6]:%Y-%m-%d}"),
    "unmatched": (lambda market: market.drop(DAYS[3:40:4]), "have no date in x"),
    "weekly": (lambda market: market[::5], "span different intervals"),
    "zoned": (lambda market: market.tz_localize("UTC"), "time zone"),
    "repeated": (lambda market: pd.concat([market, market[:1]]), "more than one row"),
    "empty": (lambda market: market * np.nan, "has no finite value"),
}
ALIGNMENT_MESSAGES = [message for _, message in FAULTS.values() if message]


class Case(NamedTuple):
    structure: str  # each ticker on its own, one pool, or pairs
    estimator: object
    window: dict
    output: str
    fault: str | None
    has_sectors: bool  # a regressor for each ticker
    weights: str | None
    order: int  # -1 for newest first
    cuts: list[int]
    seed: int


cases = st.builds(
    Case,
    st.sampled_from(["separate", "separate", "pooled", "pairs"]),
    st.sampled_from([OLS(), TLS(), PCR(1)]),
    st.builds(
        lambda *parts: {"min_periods": 8} | parts[0] | parts[1] | parts[2],
        st.sampled_from([{"window": 14}, {"window": "25D"}, {"window": "2M"}, {}, {"halflife": 9}]),
        st.sampled_from([{}, {}, {"step": 5}, {"at": "W-FRI"}]),
        st.sampled_from([{}, {}, {"horizon": 2}]),
    ),
    st.sampled_from(["params", "params", "predict", "bse", "rsquared"]),
    st.sampled_from([None] * 9 + list(FAULTS)),
    st.booleans(),
    st.sampled_from([None, "shared", "by ticker"]),
    st.sampled_from([1, -1]),
    st.lists(st.integers(1, ROWS - 1), min_size=1, max_size=3, unique=True).map(sorted),
    st.integers(0, 1000),
)


def make_inputs(case):
    """Return the returns, and the arguments of a wide frame."""
    frame = make_returns(ROWS, ["market"], TICKERS, case.seed).set_axis(DAYS)
    rng = np.random.default_rng(case.seed)
    returns = frame[TICKERS].mask(rng.random((ROWS, 3)) < 0.05).rename_axis(columns="ticker")
    returns.iloc[-1] = frame[TICKERS].iloc[-1]
    sectors, weights = (
        pd.DataFrame(rng.uniform(0.5, 2, (ROWS, 3)), DAYS, returns.columns[::-1]) for _ in range(2)
    )
    if case.structure == "pairs":
        return returns, None, case.weights and frame["w"]
    x = {"market": FAULTS[case.fault][0](frame["market"])} | (
        {"sector": sectors} if case.has_sectors else {}
    )
    return returns, x, {None: None, "shared": frame["w"], "by ticker": weights}[case.weights]


def read_output(accessor, case, *arguments, **options):
    value = getattr(accessor.fit(case.estimator, *arguments, **options), case.output)
    value = value() if case.output == "predict" else value
    return value.compute() if dask.is_dask_collection(value) else value


def partition_frame(frame, cuts):
    parts = [frame.iloc[a:b] for a, b in zip([0, *cuts], [*cuts, len(frame)], strict=True)]
    return dd.from_delayed(list(map(dask.delayed, parts)), frame.iloc[:0], verify_meta=False)


def fit_wide(case, is_lazy):
    """Like the others, it returns an array (time, series, term) in time order."""
    returns, x, weights = make_inputs(case)
    data = partition_frame(returns, case.cuts) if is_lazy else returns[:: case.order]
    variables = {"pairs": "all"} if case.structure == "pairs" else {"y": TICKERS, "x": x}
    result = read_output(
        apply_window(data.pcareg, **case.window), case, weights=weights, **variables
    )
    return result.sort_index().to_numpy().reshape(len(result), -1, 3).swapaxes(1, 2)


def fit_series(case, is_lazy):
    returns, x, weights = make_inputs(case)
    calls = [(t, returns[r]) for t, r in PAIRS] if x is None else [(t, x) for t in TICKERS]
    windows = [apply_window(returns[t][:: case.order].pcareg, **case.window) for t, _ in calls]
    results = [
        pd.DataFrame(read_output(window, case, own_x, weights=weights)).sort_index()
        for window, (_, own_x) in zip(windows, calls, strict=True)
    ]
    return np.stack(results, axis=1)


def fit_long(case, is_lazy):
    returns, x, weights = make_inputs(case)
    columns = {"ret": returns, "sector": x.get("sector"), "w": weights}
    panel = pd.DataFrame({n: c.stack() for n, c in columns.items() if isinstance(c, pd.DataFrame)})
    panel = panel.sort_index(ascending=[case.order > 0, True]).reset_index()
    data = partition_frame(panel, [3 * cut for cut in case.cuts]) if is_lazy else panel
    is_pooled = case.structure == "pooled"
    accessor = data.pcareg if is_pooled else data.pcareg.groupby("ticker")
    result = read_output(
        apply_window(accessor, on="time", pool=is_pooled, **case.window),
        case,
        "ret",
        x | ({"sector": "sector"} if case.has_sectors else {}),
        weights=data["w"] if "w" in panel else weights,
    )
    if len(result) == len(panel):
        result = result.set_axis(pd.MultiIndex.from_frame(panel[["time", "ticker"]]))
    elif not is_pooled:
        result = result.swaplevel()
    return result.sort_index().to_numpy().reshape(len(result.index.unique("time")), -1)


def fit_dataset(case, is_lazy):
    returns, x, weights = make_inputs(case)
    data = xr.Dataset({"ret": returns[:: case.order]})
    if isinstance(weights, pd.DataFrame):
        data["w"], weights = xr.DataArray(weights), "w"
    if is_lazy:
        data = data.chunk(time=tuple(np.diff([0, *case.cuts, ROWS]).tolist()), ticker=2)
    pool = "ticker" if case.structure == "pooled" else False
    window = apply_window(data.pcareg, dim=("time",), pool=pool, **case.window)
    variables = {"pairs": "ticker"} if x is None else {"x": x}
    return arrange_cube(read_output(window, case, "ret", weights=weights, **variables))


def fit_array(case, is_lazy):
    returns, x, weights = make_inputs(case)
    x = {term: xr.DataArray(values) for term, values in x.items()}
    weights = None if weights is None else xr.DataArray(weights)
    array = xr.DataArray(returns[:: case.order]).T
    if is_lazy and case.has_sectors:
        x["sector"] = x["sector"].chunk(time=case.cuts[0], ticker=1)
    elif is_lazy:
        array = array.chunk(time=case.cuts[0])
    window = apply_window(
        array.pcareg, dim=("time",), pool=case.structure == "pooled", **case.window
    )
    return arrange_cube(read_output(window, case, x, weights=weights))


def arrange_cube(result):
    array = (
        result.to_dataarray() if isinstance(result, xr.Dataset) else result.expand_dims("variable")
    )
    return array.sortby("time").transpose("time", ..., "variable").values


FRONT_ENDS = {
    "separate": [fit_wide, fit_series, fit_long, fit_dataset, fit_array],
    "pooled": [fit_long, fit_dataset, fit_array],
    "pairs": [fit_wide, fit_series, fit_dataset],
}


def record_outcome(front_end, case, is_lazy):
    """Return the values or the error's type, and the messages about alignment."""
    with warnings.catch_warnings(record=True) as caught, dask.config.set(scheduler="synchronous"):
        warnings.simplefilter("always", PcaregWarning)
        try:
            outcome, texts = front_end(case, is_lazy).ravel(), []
        except ValueError as error:
            outcome, texts = type(error), [str(error)]
    texts += [str(warning.message) for warning in caught]
    return outcome, {text for text in texts if any(m in text for m in ALIGNMENT_MESSAGES)}


@settings(max_examples=50)
@given(cases)
def test_front_ends_agree(case):
    first, *_ = front_ends = FRONT_ENDS[case.structure]
    expected, expected_messages = record_outcome(first, case, False)
    message = None if case.structure == "pairs" else FAULTS[case.fault][1]
    assert [message in text for text in expected_messages] == [True] * (message is not None)
    assert isinstance(expected, type) or np.isfinite(expected).any()
    assert message is not None or not isinstance(expected, type)
    event(f"{case.structure}, {'error' if isinstance(expected, type) else 'values'}")
    for front_end in front_ends:
        for is_lazy in [False] if front_end is fit_series else [False, True]:
            actual, messages = record_outcome(front_end, case, is_lazy)
            name = f"{front_end.__name__}, lazy={is_lazy}"
            assert messages == expected_messages, name
            if isinstance(expected, type) or isinstance(actual, type):
                assert actual is expected, name
            else:
                np.testing.assert_allclose(actual, expected, 1e-7, 1e-9, err_msg=name)
