"""The data in the docstrings' examples, in each form. It needs the package's examples extra.

These are monthly returns from 1949 to 2017 from Kenneth French's data library, as shipped in
linearmodels.
"""

import xarray as xr
from linearmodels.datasets import french

factors = ["MktRF", "SMB", "HML", "Mom"]
industries = [
    *("NoDur", "Durbl", "Manuf", "Enrgy", "Chems", "BusEq"),
    *("Telcm", "Utils", "Shops", "Hlth", "Money", "Other"),
]

returns = french.load().set_index("dates").rename_axis("date")[factors + industries]
panel = returns.reset_index().melt(["date", *factors], var_name="ticker", value_name="ret")
cube = xr.Dataset(
    {
        "ret": (("time", "ticker"), returns[industries]),
        "factors": (("time", "factor"), returns[factors]),
        "MktRF": ("time", returns["MktRF"]),
    },
    {"time": returns.index.to_numpy(), "ticker": industries, "factor": factors},
)
