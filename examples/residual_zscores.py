"""Statistical arbitrage: each stock's residual from a rolling PCA of a changing universe.

In this seeded simulation, 150 stocks follow a market and five sectors, list and delist at random,
and reverse a tenth of yesterday's own move.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pcareg_accessor  # noqa: F401

rng = np.random.default_rng(0)
days, rows = pd.bdate_range("2018", periods=1260, name="date"), np.arange(1260)[:, None]
market, sectors, own = (rng.normal(0, 0.01, (1261, count)) for count in (1, 5, 150))
values = market[1:] + sectors[1:, np.arange(150) % 5] + own[1:] - 0.1 * own[:-1]
is_listed = (rows >= rng.integers(-1260, 1000, 150)) & (rows < rng.integers(500, 2520, 150))
returns = pd.DataFrame(values, days).where(is_listed)

pca = returns.pcareg.rolling(126).pca(n_components=5, missing="drop_columns")
zscores = pca.zscore(lag=1)  # under the components of the day before
next_residuals = (returns - pca.predict()).shift(-1)
print(f"Days on which every stock trades: {returns.notna().all(axis=1).sum()}")
print(f"Days with z-scores: {zscores.notna().any(axis=1).sum()}")
table = pd.DataFrame({"z": zscores.stack(), "next": next_residuals.stack()}).dropna()
reversal = 1e4 * table["next"].groupby(table["z"].round().clip(-2, 2) + 0).mean()
print(reversal.round(1).rename("next residual, in basis points"))

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
left.plot(returns.count(axis=1), label="listed")
left.plot(zscores.count(axis=1), label="with a z-score")
left.set(xlabel="date", ylabel="stocks")
left.legend()
pca.plot.explained(ax=middle).set_title("")
reversal.plot.bar(ax=right, rot=0, xlabel="z-score, rounded", ylabel="next residual, basis points")
figure.savefig("residual_zscores.png", dpi=110)
