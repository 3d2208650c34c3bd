"""A panel larger than the cluster's memory, from Parquet to Parquet, with a worker killed midway.

It needs about 35 GB in the temporary directory, and 20 minutes.
"""

import logging
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import pcareg_accessor.dask  # noqa: F401

from . import datasets
from .timing import format_duration

WORKERS, OVERSIZE, WINDOW = 2, 4, 252


class Wide:
    """200 tickers' minutes on one factor, partitioned by time."""

    name, memory_limit = "wide, TLS", 0.8e9
    ys = datasets.make_wide_frame(1, 200, 1)[1]

    def make_partition(self, number, rows=12_000):
        frame = datasets.make_wide_frame(rows, len(self.ys), 1, seed=number)[0]
        minutes = np.datetime64("2000", "s") + 60 * (number * rows + np.arange(rows))
        return frame.set_axis(pd.Index(minutes, name="date"))

    def fit_panel(self, data):
        return data.pcareg.rolling(WINDOW).tls(self.ys, "x0")["x0"]


class Long:
    """1,000 tickers' days on regressors of their own, partitioned by time and so shuffled."""

    name, memory_limit = "long, grouped OLS", 1.5e9  # the shuffle's buffers need the extra

    def make_partition(self, number, days=520):
        frame = datasets.make_long_frame(days, 1000, 7, seed=number)[0]
        return frame.assign(date=frame["date"] + pd.Timedelta(days=2 * days * number))

    def fit_panel(self, data):
        return data.pcareg.groupby("ticker").rolling(WINDOW, on="date").ols("ret")[["x0"]]


def write_partitions(panel, directory):
    """Parts, until they are large enough in memory. Returns how many, and that size."""
    directory.mkdir()
    partition_count = size = 0
    while size < OVERSIZE * WORKERS * panel.memory_limit:
        frame = panel.make_partition(partition_count)
        frame.to_parquet(
            directory / f"part.{partition_count}.parquet", compression=None, use_dictionary=False
        )
        partition_count, size = partition_count + 1, size + frame.memory_usage(deep=True).sum()
    return partition_count, size


def compute_largest_difference(panel, source, result, partition_count):
    """Between every row of the result and a fit in memory of its part and the one before."""
    worst, before = 0.0, None
    for number in range(partition_count):
        rows, results = (pd.read_parquet(f / f"part.{number}.parquet") for f in (source, result))
        expected = panel.fit_panel(pd.concat([before, rows]))[-len(rows) :]
        assert results.index.equals(expected.index)
        assert np.array_equal(results.isna(), expected.isna())
        worst, before = max(worst, (results - expected).abs().max().max()), rows
        assert worst < 1e-10
    return worst


def run_panel(panel, directory):
    source, result = directory / "source", directory / "result"
    partition_count, size = write_partitions(panel, source)
    panel.fit_panel(panel.make_partition(0))  # compiles
    options = {
        "memory_limit": panel.memory_limit,
        "local_directory": directory,
        "dashboard_address": None,
    }
    cluster = LocalCluster(
        n_workers=WORKERS, threads_per_worker=1, silence_logs=logging.CRITICAL, **options
    )
    with cluster, Client(cluster) as client:
        start = time.perf_counter()
        lazy = panel.fit_panel(dd.read_parquet(source, split_row_groups=False))
        written = client.compute(lazy.to_parquet(result, compute=False))
        while not written.done() and len(list(result.glob("*"))) < partition_count / 2:
            time.sleep(0.1)
        assert not written.done(), written.result()
        psutil.Process(cluster.workers[0].pid).kill()
        written.result()
        seconds = time.perf_counter() - start
    difference = compute_largest_difference(panel, source, result, partition_count)
    return {
        "panel": panel.name,
        "in memory": f"{size / 1e9:.1f} GB",
        "partitions": partition_count,
        "workers' limits": f"{WORKERS} × {panel.memory_limit / 1e9} GB",
        "time, with a worker killed halfway": format_duration(seconds),
        "largest gap in a slope": f"{difference:.0e}",
    }


def build_tables():
    rows = []
    for panel in Wide(), Long():
        with tempfile.TemporaryDirectory() as directory:
            rows.append(run_panel(panel, Path(directory)))
    return [pd.DataFrame(rows)]
