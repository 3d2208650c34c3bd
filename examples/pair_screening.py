"""Screen all 4,950 pairs of 100 tickers for spreads that revert, on the last date.

In this seeded simulation, log prices are random walks with a common market, and T01, T03, ... T09
each follow the ticker before them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from pcareg_accessor import TLS

rng = np.random.default_rng(0)
days = pd.bdate_range("2020", periods=756, name="date")
changes = rng.normal(0, 0.01, (756, 1)) + rng.normal(0, 0.015, (756, 100))
log_prices = pd.DataFrame(changes, days, [f"T{i:02d}" for i in range(100)]).cumsum()
spreads = pd.DataFrame(rng.normal(0, 0.03, (756, 5))).ewm(halflife=2).mean().to_numpy()
log_prices.iloc[:, 1:10:2] = 1.2 * log_prices.iloc[:, 0:10:2].to_numpy() + spreads

fit = log_prices.pcareg.rolling(504, at=days[-1:]).fit(TLS(), pairs="all")
columns = {
    "hedge ratio": fit.params["slope"],
    "z-score": fit.resid / fit.resid_std,
    "half-life": fit.half_life,
    "status": fit.status,
}
screen = pd.DataFrame({name: values.iloc[-1] for name, values in columns.items()})
screen = screen[screen["status"] == "ok"]  # many unrelated pairs are weak, which raises a warning
print(screen.nsmallest(7, "half-life").round(2))

target, regressor = screen["half-life"].idxmin()
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4), layout="constrained")
left.hist(screen["half-life"].clip(upper=1000), np.geomspace(1, 1001, 50), log=True)
left.set(xscale="log", xlabel="half-life in days", ylabel="pairs")
right.plot(fit.window(days[-1], target, regressor=regressor).resid, linewidth=0.8)
right.set(xlabel="date", ylabel=f"spread of {target} on {regressor}")
right.tick_params("x", rotation=30)
figure.savefig("pair_screening.png", dpi=110)
