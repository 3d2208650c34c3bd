"""A simulation with a known beta of 1.5, where the factor is seen only through a noisy proxy.

The noise shrinks OLS towards zero. TLS recovers the beta, because both columns are equally noisy.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pcareg_accessor  # noqa: F401

BETA, NOISE = 1.5, 0.7

rng = np.random.default_rng(0)
days = pd.bdate_range("2005", periods=5000, name="date")
factor, proxy_noise, asset_noise = rng.normal(size=(3, len(days)))
data = pd.DataFrame(
    {"proxy": factor + NOISE * proxy_noise, "asset": BETA * factor + NOISE * asset_noise}, days
)

comparison = data.pcareg.rolling(252).compare("asset", "proxy")
print(
    f"The true beta is {BETA}, and theory puts OLS at {BETA / (1 + NOISE**2):.2f}. Mean estimates:"
)
print(comparison.params.xs("proxy", axis=1, level="term").mean().round(2).to_string())
print("\nOLS still predicts better, since it is the proxy that a prediction starts from:")
print(comparison.scores["rmse"].round(3).to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")
comparison.plot("proxy", ax=left).axhline(BETA, color="grey", linestyle="--")
comparison.fits["tls"].window(days[-1]).plot.geometry(ax=right)
figure.savefig("noisy_regressor.png", dpi=110)
