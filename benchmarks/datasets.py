"""Seeded, correlated, fat-tailed returns, in each form that a call can take."""

import numpy as np
import pandas as pd
import xarray as xr


def make_dates(days):
    frequency = "B" if days < 50_000 else "min"
    return pd.date_range("1990-01-01", periods=days, freq=frequency, name="date")


def make_factors(rng, rows, k):
    common = rng.standard_t(5, (rows, 1))
    return 0.01 * (0.7 * common + rng.standard_t(5, (rows, k)) * np.linspace(0.6, 1.2, k))


def make_wide_frame(days, targets, k, seed=0):
    """A frame of regressors and targets, and the names of each."""
    rng = np.random.default_rng(seed)
    x = make_factors(rng, days, k)
    y = x @ rng.uniform(0.2, 1.2, (k, targets)) / k**0.5 + 0.006 * rng.standard_t(
        5, (days, targets)
    )
    xs, ys = [f"x{j}" for j in range(k)], [f"T{t:05d}" for t in range(targets)]
    return pd.DataFrame(np.hstack([x, y]), make_dates(days), [*xs, *ys]), ys, xs


def make_universe(days, tickers, seed=0):
    """Returns from a market, 11 sectors, 4 weak styles, and noise with over half the variance."""
    rng = np.random.default_rng(seed)
    market, styles = rng.uniform(0.5, 1.5, (1, tickers)), rng.normal(0, 0.25, (4, tickers))
    sectors = 0.6 * (rng.integers(11, size=tickers) == np.arange(11)[:, None])
    common = rng.standard_t(5, (days, 16)) @ np.vstack([market, sectors, styles])
    values = 0.008 * (common + 1.4 * rng.standard_t(5, (days, tickers)))
    return pd.DataFrame(values, make_dates(days), [f"T{t:05d}" for t in range(tickers)])


def make_changing_universe(days, tickers, seed=0):
    """`make_universe`, in which a fifth of the tickers list late and each replaces another."""
    frame, count = make_universe(days, tickers, seed), tickers // 5
    is_listed = np.ones(frame.shape, bool)
    has_changed = np.arange(days)[:, None] >= np.random.default_rng(seed).integers(days, size=count)
    is_listed[:, :count], is_listed[:, -count:] = has_changed, ~has_changed
    return frame.where(is_listed)


def make_long_frame(days, tickers, k, seed=0):
    """Rows in date order, where each ticker has regressors of its own, and their names."""
    rng = np.random.default_rng(seed)
    x, xs = make_factors(rng, days * tickers, k), [f"x{j}" for j in range(k)]
    frame = pd.DataFrame(x, columns=xs).assign(
        ret=x @ rng.uniform(0.2, 1.2, k) + 0.006 * rng.standard_t(5, len(x)),
        date=make_dates(days).repeat(tickers),
        ticker=np.tile([f"T{t:05d}" for t in range(tickers)], days),
    )
    return frame, xs


def convert_to_dataset(frame, ys):
    """A wide frame as a Dataset with its targets in `ret`."""
    others = {name: ("date", frame[name].to_numpy()) for name in frame.columns.difference(ys)}
    ret = ("date", "ticker"), np.ascontiguousarray(frame[ys])
    return xr.Dataset({"ret": ret, **others}, {"date": frame.index, "ticker": ys})


def remove_values(frame, ys, scattered, seed=0):
    """A quarter of the targets' values missing: late listings and delistings, or at random."""
    rng, rows = np.random.default_rng(seed), np.arange(len(frame))[:, None]
    if scattered:
        missing = rng.random((len(frame), len(ys))) < 0.25
    else:
        listed, delisted = rng.uniform(0, 0.25 * len(frame), (2, len(ys)))
        missing = (rows < listed) | (rows >= len(frame) - delisted)
    values = frame.to_numpy(copy=True)
    values[:, frame.columns.get_indexer(ys)] = np.where(missing, np.nan, frame[ys])
    return pd.DataFrame(values, frame.index, frame.columns)
