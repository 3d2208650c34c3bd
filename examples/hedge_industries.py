"""Hedge twelve industries with 18 size, value and momentum portfolios, over 36-month windows.

With 18 similar regressors and 36 rows, OLS overfits. The data are monthly returns from Kenneth
French's data library, as shipped in linearmodels.
"""

from linearmodels.datasets import french

from pcareg_accessor import OLS, PCR, PLSR, Ridge

data = french.load().set_index("dates").rename_axis("month")
excess_returns = data.loc[:, "NoDur":].sub(data["RF"], axis=0)
industries, portfolios = excess_returns.loc[:, :"Other"], excess_returns.loc[:, "S1V1":]

window = industries.pcareg.rolling(36)
market_hedge = window.fit(OLS(), x=data["MktRF"])
methods = {"pcr": PCR(3), "plsr": PLSR(3), "ridge": Ridge(), "market only": market_hedge}
comparison = window.compare(x=portfolios, estimators=methods)

scores = comparison.scores.groupby("method", sort=False).median()
table = scores[["rmse"]].map("{:.2%}".format)
table["squared error against ols"] = (0 - scores["r2_vs_ols"]).map("{:+.0%}".format)
print(f"Next month's hedging error, median of 12 industries over {scores['n'].max():.0f} months")
print(table)
print(f"OLS is within {comparison.statsmodels_gap:.0e} of statsmodels in the windows checked.")

comparison.plot.errors().figure.savefig("hedge_industries.png", dpi=110)
print("Saved hedge_industries.png")
