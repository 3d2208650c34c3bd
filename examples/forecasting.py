"""Forecasting next year's market return from thirty collinear predictors.

The target looks twelve months ahead, so without `horizon` every window trains on returns that had
not happened yet. The data are from Kenneth French's data library, as shipped in linearmodels.
"""

from linearmodels.datasets import french

from pcareg_accessor import PCR, PLSR

data = french.load().set_index("dates").rename_axis("month")
past_year = data.loc[:, "NoDur":].rolling(12).sum()
table = past_year.assign(next_year=data["MktRF"].rolling(12).sum().shift(-12))
methods = {"pcr": PCR(3), "pcr_cv": PCR("cv"), "plsr": PLSR(1)}

for title, horizon in ("With look-ahead", 0), ("Without look-ahead", 12):
    window = table.pcareg.expanding(min_periods=240, horizon=horizon)
    comparison = window.compare("next_year", estimators=methods, score_from="1975")
    print(f"{title}, horizon={horizon}")
    print(comparison.scores[["n", "rmse", "r2_vs_ols", "r2_vs_mean", "dm_pvalue"]].round(3), "\n")

comparison.plot.errors().figure.savefig("forecasting.png", dpi=110)
