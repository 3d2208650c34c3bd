"""Rolling PCA of an xarray cube, and the absorption ratio.

The ratio is the share of variance in the first fifth of the components: how much everything moves
as one. The data are from Kenneth French's data library, as shipped in linearmodels.
"""

import xarray as xr
from linearmodels.datasets import french

import pcareg_accessor  # noqa: F401

industries = french.load().set_index("dates").loc[:, "NoDur":"Other"]
cube = xr.Dataset({"ret": xr.DataArray(industries, dims=["time", "industry"])})

pca = cube.pcareg.rolling(time=60).pca("ret", n_components=2, scale=False, feature_dim="industry")
absorption = pca.x_explained.sum("component", skipna=False).to_series()
print(f"Highest: {absorption.max():.0%}, in the five years to {absorption.idxmax():%B %Y}")
print(f"Lowest: {absorption.min():.0%}, in the five years to {absorption.idxmin():%B %Y}")
print(pca.x_loadings["ret"].isel(time=-1).to_pandas().round(2).T)

pca.plot.explained().figure.savefig("absorption_ratio.png", dpi=110)
pca.plot.loadings()[0].figure.savefig("absorption_loadings.png", dpi=110)
