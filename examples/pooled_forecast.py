"""Forecast each ticker's next return from its characteristics, with one model for all tickers.

In this seeded simulation, 40 characteristics are noisy measures of three traits, of which two earn
a premium. Tickers list at different dates.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from pcareg_accessor import PCR, PLSR, Ridge

rng = np.random.default_rng(0)
months = pd.date_range("2005-01-31", periods=240, freq="ME")
index = pd.MultiIndex.from_product([months, range(150)], names=["date", "ticker"])
traits = rng.normal(size=(len(index), 3))
panel = pd.DataFrame(traits @ rng.normal(size=(3, 40)) + rng.normal(size=(len(index), 40)), index)
panel["next_return"] = traits @ [0.006, -0.004, 0] + rng.normal(0, 0.08, len(index))
panel = panel[np.tile(rng.integers(-120, 120, 150), 240) <= index.codes[0]]

# A row's next_return is known one month after its date, so horizon=1.
window = panel.pcareg.rolling(24, pool=True, horizon=1)
methods = {"pcr": PCR(3), "plsr": PLSR(1), "ridge": Ridge()}
comparison = window.compare("next_return", estimators=methods)
print(comparison.scores[["n", "r2_vs_mean", "r2_vs_ols", "dm_pvalue"]].round(4))

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
comparison.plot.errors(benchmark="mean", ax=left)
for name, fit in comparison.fits.items():
    rank = fit.predict().groupby("date").rank(pct=True)
    top, bottom = (
        panel["next_return"][side].groupby("date").mean() for side in (rank > 0.8, rank <= 0.2)
    )
    right.plot((top - bottom).cumsum(), color=fit.estimator.color, label=name)
right.set(
    xlabel="date", ylabel="cumulative return", title="Top fifth of forecasts minus bottom fifth"
)
right.legend()
figure.savefig("pooled_forecast.png", dpi=110)
