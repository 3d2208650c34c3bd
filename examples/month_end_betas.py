"""Month-end betas of a long panel, by ticker, from a year of daily returns.

The data are daily prices as shipped in arch. Oil trades on other days than shares do, and the VIX
starts late, so the panel is ragged.
"""

import pandas as pd
from arch.data import nasdaq, sp500, vix, wti

from pcareg_accessor import OLS

market = sp500.load()["Adj Close"].pct_change().rename("S&P 500")
prices = {
    "NASDAQ": nasdaq.load()["Adj Close"],
    "WTI": wti.load()["DCOILWTICO"],
    "VIX": vix.load()["vix"],
}
returns = {ticker: series.dropna().pct_change()["1999":"2018"] for ticker, series in prices.items()}
panel = pd.concat(returns, names=["ticker", "date"]).rename("ret").reset_index()

window = panel.pcareg.groupby("ticker").rolling("365D", on="date", min_periods=120, at="ME")
fit = window.fit(OLS(), "ret", market)
print(fit.params["S&P 500"].unstack("ticker").tail(6).round(2))

fit.plot(bands=True).figure.savefig("month_end_betas.png", dpi=110)
