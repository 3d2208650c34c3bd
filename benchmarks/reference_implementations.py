"""The peers, each used as an expert would. They get their own library's data, made beforehand."""

import numbagg
import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import polars_ols  # noqa: F401
import screamer
import statsmodels.api as sm
from ikpls.numpy import PLS
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import eigh
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.regression.rolling import RollingOLS
from threadpoolctl import threadpool_limits


def fit_with_numbagg(x, y, window, orthogonal):
    """Intercepts and slopes of (ticker, day) returns on one regressor."""
    sxx, sxy = numbagg.move_var(x, window=window), numbagg.move_cov(x, y, window=window)
    if orthogonal:
        half = 0.5 * (numbagg.move_var(y, window=window) - sxx)
        slope = (half + np.sqrt(half * half + sxy * sxy)) / sxy
    else:
        slope = sxy / sxx
    return numbagg.move_mean(y, window=window) - slope * numbagg.move_mean(x, window=window), slope


def compute_screamer_slopes(pairs, window, orthogonal):
    """Slopes alone, as a list of arrays, for each (target, regressor) in `pairs`."""
    operator = screamer.RollingTLSBeta if orthogonal else screamer.RollingBeta
    return [operator(window)(y, x) for y, x in pairs]


def fit_with_screamer(frame, ys, xs, window):
    """OLS intercepts and slopes, from a DataFrame to a DataFrame for each target."""
    regressors, fits = [frame[x].to_numpy() for x in xs], []
    for y in ys:
        if len(xs) == 1:
            operator, columns = screamer.RollingLinearRegression(window), slice(1, None, -1)
        else:
            operator, columns = screamer.RollingMultiRegression(window, len(xs)), slice(3, None)
        values = operator(frame[y].to_numpy(), *regressors)[:, columns]
        fits.append(pd.DataFrame(values, frame.index, ["const", *xs], copy=False))
    return fits


def _build_polars_ds_expression(y, xs, window):
    fit = polars_ds.rolling_lin_reg(*xs, target=y, window_size=window, add_bias=True)
    return fit.struct.field("coeffs").alias(y)


def _build_polars_ols_expression(y, xs, window):
    options = {"window_size": window, "min_periods": window, "mode": "coefficients"}
    return pl.col(y).least_squares.rolling_ols(*xs, add_intercept=True, **options).alias(y)


POLARS = {"polars-ds": _build_polars_ds_expression, "polars-ols": _build_polars_ols_expression}


def fit_with_polars(library, table, ys, xs, window, over=None):
    fits = [POLARS[library](y, xs, window) for y in ys]
    return table.select([fit.over(over) for fit in fits] if over else fits)


def extract_polars_slopes(column):
    """As (row, regressor). Both libraries put the intercept last."""
    parts = column.struct.unnest() if column.dtype == pl.Struct else None
    if parts is None:
        width = column.list.len().max()
        parts = pl.DataFrame({str(j): column.list.get(j, null_on_oob=True) for j in range(width)})
    return parts.to_numpy()[:, :-1]


def _iterate_windows(x, y, window):
    return zip(sliding_window_view(x, window, 0).mT, sliding_window_view(y, window), strict=True)


def fit_with_ikpls(x, y, window, n):
    slopes = []
    for xs, ys in _iterate_windows(x, y, window):
        model = PLS(algorithm=1)
        model.fit(xs, ys, n)
        slopes.append(model.B[-1, :, 0] * model.Y_std[0, 0] / model.X_std[0])
    return np.array(slopes)


def fit_plsr_with_sklearn(x, y, window, n):
    return np.array(
        [PLSRegression(n).fit(*rows).coef_[0] for rows in _iterate_windows(x, y, window)]
    )


def fit_pcr_with_sklearn(x, y, window, n):
    slopes = []
    for rows in _iterate_windows(x, y, window):
        steps = StandardScaler(), PCA(n, svd_solver="full"), LinearRegression()
        scaler, pca, ols = make_pipeline(*steps).fit(*rows)
        slopes.append(ols.coef_ @ pca.components_ / scaler.scale_)
    return np.array(slopes)


def fit_ridge_with_sklearn(x, y, window):
    """It selects by leave-one-out error, so its penalties are close to ours but not equal."""
    penalties = window * np.logspace(-4, 2, 25)
    return [
        RidgeCV(penalties).fit(xs / xs.std(axis=0), ys).coef_
        for xs, ys in _iterate_windows(x, y, window)
    ]


def fit_pooled_with_sklearn(x, y, rows_per_date, window, n):
    ends = range(window * rows_per_date, len(y) + 1, rows_per_date)
    spans = (slice(end - window * rows_per_date, end) for end in ends)
    return np.array([PLSRegression(n).fit(x[rows], y[rows]).coef_[0] for rows in spans])


def compute_pca_residuals(x, window, n, thread_count):
    """Each window's last residual, from the leading eigenpairs of the rows' Gram matrix."""
    residuals, subset = np.full(x.shape, np.nan), [window - n, window - 1]
    with threadpool_limits(thread_count):
        for last in range(window - 1, len(x)):
            rows = x[last - window + 1 : last + 1]
            is_complete = ~np.isnan(rows.sum(axis=0))
            scaled = rows.compress(is_complete, axis=1)
            scaled -= scaled.mean(axis=0)
            scaled /= (norms := np.sqrt(np.einsum("ij,ij->j", scaled, scaled)))
            options = {"subset_by_index": subset, "overwrite_a": True, "check_finite": False}
            vectors = eigh(scaled @ scaled.T, **options)[1]
            residuals[last, is_complete] = (scaled[-1] - vectors @ vectors[-1] @ scaled) * norms
    return residuals


def neutralise_with_statsmodels(frame, y, xs):
    def compute_residuals(rows):
        return sm.OLS(rows[y], pd.get_dummies(rows[xs], dtype=float)).fit().resid

    return frame.groupby("date", group_keys=False).apply(compute_residuals)


def neutralise_with_lstsq(frame, y, xs, thread_count):
    """The last of `xs` is categorical."""
    numbers, targets, sectors = frame[xs[:-1]].to_numpy(), frame[y].to_numpy(), frame[xs[-1]].cat
    codes, indicators = sectors.codes.to_numpy(), np.eye(len(sectors.categories))
    residuals = np.empty(len(frame))
    with threadpool_limits(thread_count):
        for rows in frame.groupby("date").indices.values():
            design = np.hstack([numbers[rows], indicators[codes[rows]]])
            residuals[rows] = targets[rows] - design @ np.linalg.lstsq(design, targets[rows])[0]
    return residuals


def compute_hac_errors(x, y, window, maxlags):
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": maxlags}}
    windows = _iterate_windows(sm.add_constant(x), y, window)
    return np.array([sm.OLS(ys, xs).fit(**options).bse for xs, ys in windows])


def compute_correlations(x, window):
    return np.array([np.corrcoef(rows) for rows in sliding_window_view(x, window, 0)])


def fit_with_statsmodels(frame, y, xs, window, errors=False):
    model = RollingOLS(frame[y], frame[xs].assign(const=1.0), window)
    return (model.fit().bse if errors else model.fit(params_only=True).params)[xs]
