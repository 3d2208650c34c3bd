"""The worst relative error in a rolling OLS slope, against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl

from . import reference_implementations

WINDOW, ROWS, CHECKED = 60, 1100, 100


def compute_exact_slope(x, y):
    x, y = [Fraction(v) for v in x], [Fraction(v) for v in y]
    mean = sum(x) / len(x)
    return float(
        sum((a - mean) * b for a, b in zip(x, y, strict=True)) / sum((a - mean) ** 2 for a in x)
    )


def _wrap_polars(library):
    def compute_slopes(frame):
        fits = reference_implementations.fit_with_polars(
            library, pl.from_pandas(frame), ["y"], ["x"], WINDOW
        )
        return reference_implementations.extract_polars_slopes(fits["y"][-CHECKED:])[:, 0]

    return compute_slopes


TOOLS = {
    "pcareg": lambda f: f.pcareg.rolling(WINDOW).ols("y", "x")["x"],
    "statsmodels RollingOLS": lambda f: reference_implementations.fit_with_statsmodels(
        f, "y", ["x"], WINDOW
    )["x"],
    "screamer": lambda f: reference_implementations.fit_with_screamer(f, ["y"], ["x"], WINDOW)[0][
        "x"
    ],
    **{library: _wrap_polars(library) for library in reference_implementations.POLARS},
    "numbagg": lambda f: reference_implementations.fit_with_numbagg(
        f["x"].values, f["y"].values, WINDOW, False
    )[1],
    "pandas cov/var": lambda f: f["x"].rolling(WINDOW).cov(f["y"]) / f["x"].rolling(WINDOW).var(),
}


def generate_inputs():
    x, noise = 0.01 * np.random.default_rng(0).standard_normal((2, ROWS))
    clean = pd.DataFrame({"x": x, "y": 1.2 * x + 0.5 * noise})
    yield "clean returns", clean
    for tick in "1e4", "1e6", "1e12", "inf":
        with_outlier = clean.copy()
        with_outlier.loc[100, "x"] = float(tick)
        yield f"one tick of {tick}, 900 rows earlier", with_outlier
    yield "levels near 1e6 that move by 0.01", 1e6 + clean.cumsum()


def measure_error(tool, frame, exact):
    try:
        with np.errstate(all="ignore"):
            worst = abs(np.asarray(tool(frame))[-CHECKED:] / exact - 1).max()
    except Exception:
        return "raises"
    return (
        f"{worst:.0e}".replace("e-0", "e-").replace("e+0", "e")
        if np.isfinite(worst)
        else "no number"
    )


def build_tables():
    rows = []
    for name, frame in generate_inputs():
        windows = (frame[end - WINDOW : end] for end in range(ROWS - CHECKED + 1, ROWS + 1))
        exact = np.array([compute_exact_slope(rows["x"], rows["y"]) for rows in windows])
        rows.append(
            {"input": name} | {n: measure_error(tool, frame, exact) for n, tool in TOOLS.items()}
        )
    return [pd.DataFrame(rows)]
