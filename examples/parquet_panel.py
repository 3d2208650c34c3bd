"""A long panel from Parquet to Parquet on Dask, grouped by ticker.

The data are a seeded simulation with known betas of 0.5, 1 and 1.5.
"""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import pcareg_accessor.dask  # noqa: F401

rng = np.random.default_rng(0)
days = pd.bdate_range("2010", periods=2500, name="date")
market = pd.Series(rng.normal(0, 0.01, len(days)), days, name="market")
betas = {"low": 0.5, "middle": 1.0, "high": 1.5}
returns = {name: beta * market + rng.normal(0, 0.005, len(days)) for name, beta in betas.items()}
panel = pd.concat(returns, names=["ticker"]).rename("ret").reset_index()

with tempfile.TemporaryDirectory() as directory:
    source, result = Path(directory, "returns"), Path(directory, "betas")
    dd.from_pandas(panel, npartitions=6).to_parquet(source)

    yearly = dd.read_parquet(source).pcareg.groupby("ticker").rolling("2Y", on="date", at="YE")
    yearly.ols("ret", market).reset_index().to_parquet(result, write_index=False)

    table = pd.read_parquet(result).pivot(index="date", columns="ticker", values="market")
    print(table[list(betas)].tail(3).round(2))
