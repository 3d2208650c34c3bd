"""How often the default 95% intervals hold the true slope, over seeded independent samples."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

from pcareg_accessor import OLS, PCR, PLSR, TLS

SAMPLE_COUNT = 4000
LOADINGS = np.array(
    [[1.0, 0.9, 0.8, 0.7], [0.6, 0.2, -0.3, -0.7], [0.2, -0.2, 0, 0], [0, 0, 0.2, -0.2]]
)
BETA = np.array([0.8, 0.5, -0.2, 0.3])


class Sample(NamedTuple):
    x: np.ndarray  # (sample, row, regressor)
    y: np.ndarray
    slopes: dict  # the first slope that each estimator converges to
    weights: np.ndarray | None = None
    times: np.ndarray | None = None  # if they repeat
    window: dict | None = None  # the options of a window that ends on the last row


class Design(NamedTuple):
    name: str
    draw: Callable[..., Sample]  # from a generator and a sample count
    is_regular: bool = False  # independent rows and a well-identified model


class Result(NamedTuple):
    estimator: object
    coverage: float
    width_ratio: float  # the mean finite width over that of the estimates' central 95%
    infinite_fraction: float


def filter_ar(shocks, persistence):
    """A stationary AR(1) of variance 1 along the rows, or a random walk."""
    if persistence == 1:
        return shocks.cumsum(axis=1)
    shocks = shocks.copy()
    shocks[:, 1:] *= np.sqrt(1 - persistence**2)
    return lfilter([1], [1, -persistence], shocks, axis=1)


def compute_population_slopes(sxx, sxy, component_counts):
    scales = np.sqrt(np.diag(sxx))
    rxx, rxy = sxx / np.outer(scales, scales), sxy / scales

    def solve_within(basis):
        return (basis @ np.linalg.solve(basis.T @ rxx @ basis, basis.T @ rxy) / scales)[0]

    slopes = {OLS(): solve_within(np.eye(len(sxy)))}
    for n in component_counts:
        slopes[PCR(n)] = solve_within(np.linalg.eigh(rxx)[1][:, -n:])
        slopes[PLSR(n)] = solve_within(
            np.column_stack([np.linalg.matrix_power(rxx, i) @ rxy for i in range(n)])
        )
    return slopes


def build_factor_sample(shocks, noise=0.1, **options):
    """Two strong factors and two weak ones, with equal noise in every column."""
    true = shocks[..., :4] @ LOADINGS
    x, y = true + noise * shocks[..., 4:8], true @ BETA + noise * shocks[..., 8]
    covariance = LOADINGS.T @ LOADINGS
    slopes = compute_population_slopes(covariance + noise**2 * np.eye(4), covariance @ BETA, [2])
    return Sample(x, y, slopes | {TLS(): BETA[0]}, **options)


def draw_independent(rng, count, rows, **options):
    return build_factor_sample(rng.standard_normal((count, rows, 9)), **options)


def draw_two_regressors(rng, count, rows):
    shocks, loadings = rng.standard_normal((count, rows, 5)), np.array([[1.0, 1.0], [0.35, -0.35]])
    true, covariance = shocks[..., :2] @ loadings, loadings.T @ loadings
    slopes = compute_population_slopes(covariance + 0.05**2 * np.eye(2), covariance @ BETA[:2], [1])
    return Sample(
        true + 0.05 * shocks[..., 2:4],
        true @ BETA[:2] + 0.05 * shocks[..., 4],
        slopes | {TLS(): BETA[0]},
    )


def draw_fat_tails(rng, count, rows):
    return build_factor_sample(
        rng.standard_normal((count, rows, 9)) * np.sqrt(4 / rng.chisquare(6, (count, rows, 1)))
    )


def draw_garch(rng, count, rows):
    shocks, variance = rng.standard_normal((count, rows, 9)), np.ones(count)
    for row in range(rows):
        shocks[:, row] *= np.sqrt(variance)[:, None]
        variance = 0.02 + 0.08 * shocks[:, row, 0] ** 2 + 0.90 * variance
    return build_factor_sample(shocks)


def draw_value_weights(rng, count, rows, unit):
    return draw_independent(rng, count, rows, weights=unit * rng.lognormal(0, 1.2, (count, rows)))


def draw_pooled(rng, count, dates, tickers=40):
    common = rng.standard_normal((count, dates, 1, 9))
    shocks = (0.6 * common + 0.8 * rng.standard_normal((count, dates, tickers, 9))).reshape(
        count, -1, 9
    )
    return build_factor_sample(shocks, times=np.arange(dates).repeat(tickers))


def draw_sorted_cross_section(rng, count, rows):
    sample = draw_independent(rng, count, rows, times=np.zeros(rows, int))
    order = sample.y.argsort(axis=1)
    return sample._replace(
        x=np.take_along_axis(sample.x, order[..., None], 1),
        y=np.take_along_axis(sample.y, order, 1),
    )


def draw_dummies(rng, count, rows):
    x, noise = rng.standard_normal((2, count, rows))
    dummies = [np.arange(rows) == rows // 3, np.arange(rows) < rows // 25, np.arange(rows) % 3 == 0]
    columns = np.stack(np.broadcast_arrays(x, *dummies), axis=-1)
    return Sample(columns, columns.sum(axis=-1) + noise, {OLS(): 1.0})


def draw_overlapping(rng, count, rows, horizon):
    """The window ends `horizon` rows before the last."""
    shocks = filter_ar(rng.standard_normal((count, rows + horizon, 9)), 0.95)
    returns = rng.standard_normal((count, rows + 2 * horizon)).cumsum(axis=1)
    shocks[..., 8] = (returns[:, horizon:] - returns[:, :-horizon]) / np.sqrt(horizon)
    return build_factor_sample(shocks, window={"horizon": horizon})


def draw_random_walks(rng, count, rows):
    x, y = rng.standard_normal((2, count, rows)).cumsum(axis=2)
    return Sample(x[..., None], y, {OLS(): 0.0})


def draw_cointegrated(rng, count, rows, persistence):
    level, u, v = (
        filter_ar(rng.standard_normal((count, rows)), p) for p in (1, persistence, persistence)
    )
    return Sample((level + u)[..., None], 1.5 * level + v, {TLS(): 1.5})


def draw_noisy_regressor(rng, count, rows, signal):
    factor, u, v = rng.standard_normal((3, count, rows))
    return Sample((signal * factor + u)[..., None], 1.5 * signal * factor + v, {TLS(): 1.5})


def draw_close_eigenvalues(rng, count, rows, ratio):
    correlation = (ratio - 1) / (ratio + 1)
    sxx = np.array([[1, correlation], [correlation, 1]])
    x = rng.standard_normal((count, rows, 2)) @ np.linalg.cholesky(sxx).T
    slope = compute_population_slopes(sxx, sxx @ [1.0, 0.2], [1])[PCR(1)]
    return Sample(x, x @ [1.0, 0.2] + rng.standard_normal((count, rows)), {PCR(1): slope})


DESIGNS = [
    *(
        Design(f"{n} independent rows", partial(draw_two_regressors, rows=n), True)
        for n in (24, 36, 60)
    ),
    Design("252 independent rows", partial(draw_independent, rows=252), True),
    Design("252 rows, t(6)", partial(draw_fat_tails, rows=252), True),
    Design(
        "half-life of 87 rows", partial(draw_independent, rows=700, window={"halflife": 87}), True
    ),
    *(Design(f"GARCH, {n:,} rows", partial(draw_garch, rows=n)) for n in (252, 1260)),
    Design("lognormal weights, in billions", partial(draw_value_weights, rows=500, unit=1e9)),
    Design("40 tickers × 60 dates, common shocks", partial(draw_pooled, dates=60)),
    Design("cross-section sorted by return", partial(draw_sorted_cross_section, rows=300), True),
    Design("event and sector dummies", partial(draw_dummies, rows=252), True),
    *(
        Design(f"{n:,} rows, horizon={h}", partial(draw_overlapping, rows=n, horizon=h))
        for n, h in ((120, 12), (240, 12), (1260, 63))
    ),
    Design("independent random walks, 252 rows", partial(draw_random_walks, rows=252)),
    *(
        Design(
            f"cointegrated, AR({p}) errors, 504 rows",
            partial(draw_cointegrated, rows=504, persistence=p),
        )
        for p in (0.9, 0.98)
    ),
    *(
        Design(
            f"noisy regressor, signal/noise {s}", partial(draw_noisy_regressor, rows=252, signal=s)
        )
        for s in (1, 0.3, 0.1)
    ),
    *(
        Design(
            f"eigenvalue ratio {r} at the cut", partial(draw_close_eigenvalues, rows=252, ratio=r)
        )
        for r in (1.1, 1.25, 1.6)
    ),
]


def simulate_design(design, count):
    sample = design.draw(np.random.default_rng(0), count)
    row_count = sample.y.shape[1]
    dataset = xr.Dataset(
        {"x": (("sample", "time", "factor"), sample.x), "y": (("sample", "time"), sample.y)},
        {
            "time": pd.Timestamp("2000")
            + pd.to_timedelta(np.arange(row_count) if sample.times is None else sample.times, "D")
        },
    )
    weights = None
    if sample.weights is not None:
        dataset["w"], weights = (("sample", "time"), sample.weights), "w"
    accessor = dataset.pcareg
    if sample.window:
        accessor = accessor.rolling(
            time=row_count, min_periods=20, at=dataset["time"].values[-1:], **sample.window
        )
    for estimator, slope in sample.slopes.items():
        fit = accessor.fit(estimator, "y", "x", feature_dim="factor", weights=weights)
        estimates, lower, upper = (
            each["x"].values[..., 0].ravel() for each in (fit.params, *fit.conf_int())
        )
        widths = (upper - lower)[np.isfinite(upper)]
        width_ratio = (
            widths.mean() / np.ptp(np.quantile(estimates, [0.025, 0.975]))
            if len(widths)
            else np.nan
        )
        yield Result(
            estimator,
            ((lower <= slope) & (slope <= upper)).mean(),
            width_ratio,
            np.isinf(upper).mean(),
        )


def simulate_test_sizes(rows, horizon, count):
    """Rejection rates at 5% under each null hypothesis, with overlapping returns.

    For `dm_pvalue` two predictors are equally useful, and for `cw_pvalue` they are useless.
    """
    rng, dims, sizes = np.random.default_rng(0), ("sample", "time"), []
    total = rng.standard_normal((count, rows + horizon)).cumsum(axis=1)
    noise = (total[:, horizon:] - total[:, :-horizon]) / np.sqrt(horizon)
    a, b = (filter_ar(rng.standard_normal((count, rows)), 0.5) for _ in range(2))
    for name, slope in ("dm_pvalue", 0.5), ("cw_pvalue", 0.0):
        variables = {"y": noise + slope * (a + b), "a": a, "b": b}
        dataset = xr.Dataset({label: (dims, values) for label, values in variables.items()})
        window = dataset.pcareg.rolling(time=120, horizon=horizon)
        contender = {"other": window.fit(OLS(), "y", "b")}
        scores = window.compare("y", "a", estimators=contender, check=0).scores
        sizes.append(float((scores[name].sel({"method": "other"}) < 0.05).mean()))
    return sizes


def build_tables():
    intervals, tests = [], []
    for design in DESIGNS:
        intervals.append({"design": design.name} | dict.fromkeys(["OLS", "TLS", "PCR", "PLSR"], ""))
        for estimator, coverage, width_ratio, infinite_fraction in simulate_design(
            design, SAMPLE_COUNT
        ):
            width = f"{width_ratio:.2f}" if np.isfinite(width_ratio) else "–"
            intervals[-1][type(estimator).__name__] = (
                f"{100 * coverage:.1f} / {width} / {100 * infinite_fraction:.3g}"
            )
    for rows, horizon in (240, 1), (1260, 1), (480, 12), (1260, 21):
        sizes = simulate_test_sizes(rows, horizon, SAMPLE_COUNT)
        tests.append(
            {
                "rows": f"{rows:,}",
                "horizon": horizon,
                "`dm_pvalue` < 0.05": f"{sizes[0]:.1%}",
                "`cw_pvalue` < 0.05": f"{sizes[1]:.1%}",
            }
        )
    return [pd.DataFrame(intervals), pd.DataFrame(tests)]
