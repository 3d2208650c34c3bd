"""Independent references: each window is found by plain loops, and fitted afresh from its rows."""

import mpmath
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from sklearn import linear_model
from sklearn.cross_decomposition import PLSRegression

from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge


def standardise(values, weights, intercept=True, scale=True):
    """The centred and scaled values, with the centres and scales."""
    origin = values[np.argmax(weights)] * intercept  # so that levels cost the oracle no digits
    mean = np.average(values - origin, axis=0, weights=weights) * intercept
    centred = values - origin - mean
    degrees_of_freedom = weights.sum() - (weights**2).sum() / weights.sum()
    deviation = np.sqrt(weights @ centred**2 / degrees_of_freedom) if scale else np.ones_like(mean)
    deviation = np.where(deviation > 0, deviation, 1.0)
    return centred / deviation, origin + mean, deviation


def _compute_pls_path(x, y, n):
    """NIPALS with deflation, on weighted rows. The slopes for 1 to n components, and x's shares."""
    e, f, w, p, r, path, fractions = x.copy(), y.copy(), [], [], [], [], []
    for _ in range(n):
        w.append(np.linalg.svd(e.T @ f, full_matrices=False)[0][:, 0])
        t = e @ w[-1]
        p.append(e.T @ t / (t @ t))
        r.append(f.T @ t / (t @ t))
        e, f = e - np.outer(t, p[-1]), f - np.outer(t, r[-1])
        path.append(np.array(w).T @ np.linalg.solve(np.array(p) @ np.array(w).T, np.array(r)))
        fractions.append((t @ t) * (p[-1] @ p[-1]) / (x**2).sum())
    return path, np.array(fractions)


def count_components(estimator, x, y, weights, list_blocks=None, purge=0):
    n = estimator.n_components
    if isinstance(n, int):
        return n
    if n == "cv":
        errors = np.zeros(min(x.shape[1], 20))
        for member_rows in list_blocks(5):
            kept = np.ones(len(x), bool)
            kept[max(member_rows[0] - purge, 0) : member_rows[-1] + 1 + purge] = False
            for i in range(len(errors)):
                b = fit_coefficients(estimator, x[kept], y[kept], weights[kept], i + 1)
                errors[i] += (
                    weights[member_rows] @ (y[member_rows] - b[0] - x[member_rows] @ b[1:]) ** 2
                ).sum()
        return int(errors.argmin()) + 1
    root = np.sqrt(weights)[:, None]
    xs, ys = (
        standardise(v.reshape(len(x), -1), weights, estimator.intercept, estimator.scale)[0] * root
        for v in (x, y)
    )
    if isinstance(estimator, PCR):
        fractions = np.linalg.svd(xs, compute_uv=False) ** 2 / (xs**2).sum()
    else:
        fractions = _compute_pls_path(xs, ys, x.shape[1])[1]
    return int(np.argmax(fractions.cumsum() >= n)) + 1


def _normalise_design(xs):
    """Columns whose mean squared norm is 1, which are the units of a ridge penalty."""
    norm = np.sqrt((xs**2).sum() / xs.shape[1])
    return xs / norm, norm


def select_penalty(estimator, x, y, weights):
    """The penalty and its degrees of freedom, from the two factors of each hat matrix."""
    xs, ys = (
        standardise(v.reshape(len(x), -1), weights, estimator.intercept, estimator.scale)[0]
        * np.sqrt(weights)[:, None]
        for v in (x, y)
    )
    xs, candidates = _normalise_design(xs)[0], []
    size = weights.sum() ** 2 / (weights @ weights) - estimator.intercept
    is_selected = estimator.penalty == "gcv"
    for penalty in 10 ** np.arange(2, -4.1, -0.25) if is_selected else [estimator.penalty]:
        inverse = np.linalg.solve(xs.T @ xs + penalty * np.eye(x.shape[1]), xs.T)
        df = np.trace(inverse @ xs)
        score = (
            ((ys - xs @ (inverse @ ys)) ** 2).sum() / (size - df) ** 2 if df <= size / 2 else np.inf
        )
        candidates.append((score, penalty, df))
    return min(candidates, key=lambda candidate: candidate[0])[1:]


def fit_coefficients(estimator, x, y, weights=None, n=None):
    """The intercept, which is 0 if there is none, and the slopes. `y` may have several columns.

    `n` is the component count or the penalty, if it is not the estimator's own.
    """
    plain, weights = weights is None, np.ones(len(x)) if weights is None else weights
    scale = getattr(estimator, "scale", False)
    xs, x_mean, x_scale = standardise(x, weights, estimator.intercept, scale)
    ys, y_mean, y_scale = standardise(y.reshape(len(y), -1), weights, estimator.intercept, scale)
    xs, ys = xs * np.sqrt(weights)[:, None], ys * np.sqrt(weights)[:, None]
    n = n or getattr(estimator, "n_components", None)
    if isinstance(estimator, OLS):
        slopes = sm.OLS(ys[:, 0], xs).fit().params[:, None]
    elif isinstance(estimator, TLS):
        stretch = np.sqrt(estimator.error_ratio)
        normal = np.linalg.svd(np.column_stack([xs * stretch, ys]), full_matrices=False)[2][-1]
        slopes = (-normal[:-1] / normal[-1] * stretch)[:, None]
    elif isinstance(estimator, Ridge):
        design, norm = _normalise_design(xs)
        penalty = n or select_penalty(estimator, x, y, weights)[0]
        model = linear_model.Ridge(penalty, fit_intercept=False, solver="svd")
        slopes = model.fit(design, ys[:, 0]).coef_[:, None] / norm
    elif isinstance(estimator, PCR):
        vectors = np.linalg.svd(xs, full_matrices=False)[2][:n].T
        slopes = vectors @ np.linalg.lstsq(xs @ vectors, ys, rcond=None)[0]
    elif plain and estimator.intercept and y.ndim == 1:
        slopes = PLSRegression(n, scale=False).fit(xs, ys).coef_.T
    else:
        slopes = _compute_pls_path(xs, ys, n)[0][-1]
    slopes = slopes * y_scale / x_scale[:, None]
    both = np.vstack([y_mean - x_mean @ slopes, slopes])
    return both[:, 0] if y.ndim == 1 else both


def list_window_members(index, window=None, closed="right", halflife=None, horizon=0, **_):
    """For each row of an ascending index, its window's rows and their decay."""
    left, right = closed in ("left", "both"), closed in ("right", "both")
    rows = np.arange(len(index))
    for row in rows:
        last = row - horizon
        if last < 0:
            yield rows[:0], np.ones(0)
            continue
        if window is None:
            member_rows = rows <= last
        elif isinstance(window, int):
            member_rows = (rows > last - window - left) & (rows < last + right)
        elif window[-1] in "WMQY":
            count, unit = int(window[:-1]) * {"Q": 3, "Y": 12}.get(window[-1], 1), window[-1]
            periods = index.tz_localize(None).to_period("W" if unit == "W" else "M")
            count += left and periods[last] not in periods[:last]
            member_rows = (periods > periods[last] - count) & (rows < last + right)
        else:
            age, span = index[last] - index, pd.Timedelta(window)
            member_rows = ((age <= span) if left else (age < span)) & (rows < last + right)
        member_rows = rows[member_rows]
        if halflife is None or not len(member_rows):
            yield member_rows, np.ones(len(member_rows))
        elif isinstance(halflife, str):
            yield (
                member_rows,
                0.5
                ** np.asarray(
                    (index[member_rows[-1]] - index[member_rows]) / pd.Timedelta(halflife)
                ),
            )
        else:
            yield member_rows, 0.5 ** ((member_rows[-1] - member_rows) / halflife)


def iterate_windows(frame, y, x, weights=None, **window):
    """For each row: its window's valid regressors, targets and weights."""
    xs, ys = frame[x].to_numpy(float), frame[y].to_numpy(float)
    values = np.ones(len(frame)) if weights is None else frame[weights].to_numpy(float)
    valid = np.isfinite(np.column_stack([xs, ys, values])).all(axis=1) & (values > 0)
    for member_rows, decay in list_window_members(frame.index, **window):
        kept = member_rows[valid[member_rows]]
        yield xs[kept], ys[kept], values[kept] * decay[valid[member_rows]]


def count_parameters(estimator, k):
    n = 1 if isinstance(estimator, Ridge) else getattr(estimator, "n_components", k)
    return estimator.intercept + (n if isinstance(n, int) else 1)


def get_min_rows(estimator, k, window=None, min_periods=None, closed="right", **_):
    d = count_parameters(estimator, k)
    if min_periods is None and isinstance(window, int):
        min_periods = window + {"both": 1, "neither": -1}.get(closed, 0)
    return max(max(20, 2 * d) if min_periods is None else min_periods, d + 1)


def split_blocks(weights, decays):
    """A function that lists a window's blocks."""

    def list_blocks(count):
        count, rows = min(count, len(weights)), np.arange(len(weights))
        if not decays:
            return np.array_split(rows, count)
        number = np.floor(count * (weights.cumsum() - weights / 2) / weights.sum())
        return [rows[number == g] for g in np.unique(number)]

    return list_blocks


def map_windows(frame, estimator, y, x, compute_output, width, weights=None, **window):
    """`answer(x, y, weights, components, blocks)` in every window that has enough rows."""
    out, is_stale = np.full((len(frame), width), np.nan), np.zeros(len(frame), bool)
    if "window" not in window and "halflife" in window:
        unit_weights = (
            frame
            if weights is None
            else frame.assign(**{weights: np.sign(frame[weights]) + 0 * frame[weights]})
        )
        samples = iterate_windows(unit_weights, y, x, weights, **window)
        is_stale = [decay.max(initial=0) < 0.5 for _, _, decay in samples]
    for row, (xs, ys, ws) in enumerate(iterate_windows(frame, y, x, weights, **window)):
        if len(ys) >= get_min_rows(estimator, len(x), **window) and not is_stale[row]:
            list_blocks, n = split_blocks(ws, window.get("halflife") is not None), None
            if isinstance(estimator, PCR | PLSR):
                purge = max(window.get("horizon", 0) - 1, 0)
                n = count_components(estimator, xs, ys, ws, list_blocks, purge)
            elif isinstance(estimator, Ridge):
                n = select_penalty(estimator, xs, ys, ws)[0]
            out[row] = np.ravel(compute_output(xs, ys, ws, n, list_blocks))
    return out


def compute_params(frame, estimator, y, x, **window):
    def compute_output(xs, ys, ws, n, _):
        return fit_coefficients(estimator, xs, ys, None if (ws == 1).all() else ws, n)[
            1 - estimator.intercept :
        ]

    width = (len(x) + estimator.intercept) * (len(y) if isinstance(y, list) else 1)
    return map_windows(frame, estimator, y, x, compute_output, width, **window)


def list_jackknife_blocks(residuals, weights, is_weighted, horizon=0, times=None):
    """The blocks that the documented rule gives. `times` are needed only if they repeat."""
    n, dependence = weights.sum() ** 2 / (weights @ weights), 1.0
    units = np.arange(len(weights)) if times is None else np.unique(times, return_inverse=True)[1]
    masses = np.bincount(units, weights)
    if times is None:
        dependence = 2 * (weights @ residuals**2) / (weights[1:] @ np.diff(residuals) ** 2)
    else:
        n = masses.sum() ** 2 / (masses @ masses) if is_weighted else len(masses)
    limit = n / (1 + 5 * (max(horizon, dependence, 1) - 1)) * (1 + 1e-9)
    count = next((count for count in (20, 10, 5, 4, 2) if count <= limit), None)
    numbers = np.floor(20 * (masses.cumsum() - masses / 2) / masses.sum() + 1e-9)[units]
    if not is_weighted and times is None and len(weights) >= 20:
        numbers = np.concatenate([[g] * len(b) for g, b in enumerate(np.array_split(units, 20))])
    numbers = numbers // (20 // count) if count else numbers[:0]
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]


def compute_gap_z(eigenvalues, weights):
    larger, smaller = eigenvalues
    return (
        weights.sum()
        / np.linalg.norm(weights)
        * (larger - smaller)
        / (2 * np.sqrt(larger * smaller))
    )


def compute_inference(estimator, x, y, weights, n, blocks, alpha=0.05):
    """The standard errors, p-values, and lower and upper limits, from explicit refits."""
    params = fit_coefficients(estimator, x, y, weights, n)
    infinite = np.array([np.inf, 1.0, -np.inf, np.inf])[:, None] * np.ones(len(params))
    if len(blocks) < 2 or len(y) - max(map(len, blocks)) <= count_parameters(estimator, x.shape[1]):
        return infinite
    kept = [np.delete(np.arange(len(y)), block) for block in blocks]
    refits = np.array(
        [fit_coefficients(estimator, x[rows], y[rows], weights[rows], n) for rows in kept]
    )
    df = len(blocks) - 1
    errors, critical = np.sqrt(df * refits.var(axis=0)), stats.t.isf(alpha / 2, df)
    if isinstance(estimator, PCR | TLS):
        columns = np.column_stack([x, y]) if isinstance(estimator, TLS) else x
        scaled, _, scales = standardise(columns, weights, estimator.intercept, estimator.scale)
        eigenvalues = np.linalg.eigvalsh(scaled.T * weights @ scaled)[::-1]
    if (
        isinstance(estimator, PCR)
        and n < x.shape[1]
        and compute_gap_z(eigenvalues[n - 1 : n + 1], weights) < 2.5
    ):
        return infinite
    if not isinstance(estimator, TLS):
        with np.errstate(invalid="ignore"):  # the absent intercept is 0 / 0
            pvalues = 2 * stats.t.sf(abs(params / errors), df)
        return np.array([errors, pvalues, params - critical * errors, params + critical * errors])

    # Homogeneous coordinates: the coefficients are -v / v_y for the unit normal v.
    normals = np.column_stack([np.vstack([params, refits]), -np.ones(len(refits) + 1)])
    normals /= np.linalg.norm(normals[:, 1:] * scales, axis=1, keepdims=True)
    normals *= np.sign(normals[:, 1:] * scales**2 @ normals[0, 1:])[:, None]
    v, covariance = normals[0], df * np.cov(normals[1:].T, ddof=0)
    if (
        compute_gap_z(eigenvalues[-2:], weights) < 2
        or v[-1] ** 2 <= stats.t.isf(0.025, df) ** 2 * covariance[-1, -1]
    ):
        return infinite
    quadratic = np.outer(v, v) - critical**2 * covariance
    limits = [
        np.sort(np.roots([quadratic[-1, -1], 2 * quadratic[j, -1], quadratic[j, j]]))
        for j in range(len(params))
    ]
    with np.errstate(invalid="ignore"):
        pvalues = 2 * stats.t.sf(abs(v / np.sqrt(np.diag(covariance)))[:-1], df)
    return np.array([errors, pvalues, *np.transpose(limits)])


def compute_jackknife(frame, estimator, y, x, **window):
    """`compute_inference` in every window, as (output, row, term)."""
    is_weighted = window.get("weights") is not None or "halflife" in window

    def compute_output(xs, ys, ws, n, _):
        params = fit_coefficients(estimator, xs, ys, ws, n)
        blocks = list_jackknife_blocks(
            ys - params[0] - xs @ params[1:], ws, is_weighted, window.get("horizon", 0)
        )
        return compute_inference(estimator, xs, ys, ws, n, blocks)[:, 1 - estimator.intercept :]

    term_count = len(x) + estimator.intercept
    outputs = map_windows(frame, estimator, y, x, compute_output, 4 * term_count, **window)
    return outputs.reshape(len(frame), 4, term_count).swapaxes(0, 1)


def compute_exact_slopes(estimator, x, y):
    """The slopes in 80-digit arithmetic."""
    with mpmath.workdps(80):
        data, k = mpmath.matrix(np.column_stack([x, y]).tolist()), x.shape[1]
        data -= mpmath.ones(len(y)) * data / len(y)
        s = data.T * data
        scaled = getattr(estimator, "scale", False)
        units = [mpmath.sqrt(s[j, j]) if scaled else 1 for j in range(k + 1)]
        s = mpmath.diag(units) ** -1 * s * mpmath.diag(units) ** -1
        sxx, sxy = s[:k, :k], s[:k, k]
        if isinstance(estimator, TLS):
            normal = mpmath.eigsy(s)[1][:, 0]
            slopes = -normal[:k, 0] / normal[k]
        else:
            if isinstance(estimator, PCR):
                basis = mpmath.eigsy(sxx)[1][:, k - estimator.n_components :]
            elif isinstance(estimator, PLSR):  # OLS within the Krylov space
                powers = [sxx**i * sxy for i in range(estimator.n_components)]
                basis = mpmath.matrix([list(v / mpmath.norm(v)) for v in powers]).T
            else:
                basis = mpmath.eye(k)
            slopes = basis * mpmath.lu_solve(basis.T * sxx * basis, basis.T * sxy)
        return np.array([float(slopes[j] * units[k] / units[j]) for j in range(k)])
