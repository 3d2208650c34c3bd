"""Write the files that the manual's snippets read to the working directory."""

from pathlib import Path

import numpy as np
import pandas as pd


def write_price_files():
    days = pd.bdate_range("2020", periods=900, name="date")
    changes = np.random.default_rng(0).normal(0, 0.01, (len(days), 4))
    changes[:, 1:] += changes[:, :1]
    prices = (1 + pd.DataFrame(changes, days, ["SPY", "AAPL", "GE", "XOM"])).cumprod()
    prices[["BAC", "JPM", "WMT"]] = (
        1 + changes[:, :1] + np.random.default_rng(1).normal(0, 0.01, (len(days), 3))
    ).cumprod(axis=0)
    prices.drop(columns="SPY").assign(XOM=prices["XOM"][90:])[::-1].to_csv("prices.csv")
    sectors = {"AAPL": "Goods", "GE": "Goods", "XOM": "Energy", "BAC": "Banks", "JPM": "Banks"}
    pd.Series(sectors | {"WMT": "Goods"}, name="sector").to_csv("sectors.csv")
    prices["SPY"][30:].to_csv("spy.csv")
    pd.concat({"Adj Close": prices}, axis=1).rename_axis("Date").to_csv("yfinance.csv")
    percentages = 100 * prices["SPY"][30:].resample("ME").last().pct_change()
    monthly = percentages.round(2).fillna(-99.99).items()
    rows = "".join(f"{month:%Y%m},{value:8}\n" for month, value in monthly)
    Path("F-F_Research_Data_Factors.csv").write_text(
        f"Source\nNote\nNote\n\n,Mkt-RF\n{rows}\n Annual Factors\n,Mkt-RF\n  2020,    1.00\n"
    )


if __name__ == "__main__":
    write_price_files()
