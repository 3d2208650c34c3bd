"""Rolling factor betas of twelve industries by TLS, PCR and PLSR, beside statsmodels' OLS.

The data are monthly returns from Kenneth French's data library, as shipped in linearmodels.
"""

from linearmodels.datasets import french

import pcareg_accessor  # noqa: F401

data = french.load().set_index("dates").rename_axis("month")
factors = data[["MktRF", "SMB", "HML", "Mom"]]
excess_returns = data.loc[:, "NoDur":"Other"].sub(data["RF"], axis=0)

comparison = excess_returns.pcareg.rolling(120).compare(x=factors, n_components=3)
print(comparison.summary())

print("\nEach industry's market beta over the last ten years")
latest = comparison.params.iloc[-1].xs("MktRF", level="term")
print(latest.unstack("method", sort=False).round(2))

panels = comparison.plot(list(factors), target="Manuf")
panels[0].figure.savefig("rolling_betas.png", dpi=110)
print("\nSaved rolling_betas.png")
