"""The hedge ratio, spread, z-score and half-life of a pair: the NASDAQ against the S&P 500.

TLS suits a pair because it treats both legs alike. The data are daily prices as shipped in arch.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from arch.data import nasdaq, sp500

from pcareg_accessor import TLS

prices = pd.DataFrame({"NASDAQ": nasdaq.load()["Adj Close"], "SP500": sp500.load()["Adj Close"]})
year = prices.apply(np.log).pcareg.rolling(252)

for method in year.ols, year.tls:
    round_trip = method("NASDAQ", "SP500")["SP500"] * method("SP500", "NASDAQ")["NASDAQ"]
    print(f"{method.__name__}: the two ways round multiply to {round_trip.median():.2f} (median)")

fit = year.fit(TLS(), "NASDAQ", "SP500")
pair = pd.DataFrame({"ratio": fit.params["SP500"], "spread": fit.resid, "z": fit.zscore(lag=1)})
pair["half_life"] = fit.half_life  # in days, of each window's own spread
print(pair.tail().round(3))

figure, (top, middle, bottom, last) = plt.subplots(
    4, figsize=(8, 9), layout="constrained", sharex=True
)
fit.plot(ax=top)
middle.plot(pair["spread"], linewidth=0.7)
middle.set_ylabel("spread, in logs")
bottom.plot(pair["z"], linewidth=0.7)
bottom.set_ylabel("z-score, by yesterday's fit")
last.semilogy(pair["half_life"], linewidth=0.7)
last.set_ylabel("half-life, in days")
figure.savefig("pair_spread.png", dpi=110)
