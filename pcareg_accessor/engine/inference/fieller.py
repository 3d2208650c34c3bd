"""Fieller's interval for TLS, whose coefficients are ratios of the entries of a unit normal v.

For refit g let d = v_y(g) / v_y with the signs of the normals aligned, and a = d (b(g) - b). The
interval is the set of b + δ with δ² ≤ t² Var(a - δ d), which is bounded only if t² Var(d) < 1.
"""

import numpy as np
from scipy.special import stdtrit

from ..compiler.buffers import MatrixBuffer, gather, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, maximum, sqrt, where
from ..context import WindowContext
from ..moments.correlation import INVERSE_NORM, NORM
from ..outputs import IDENTIFIED, SLOPES
from .jackknife import BLOCK_COUNT

# The standard errors are infinite if the 95% interval is unbounded.
_CRITICAL_VALUES = stdtrit(np.maximum(np.arange(BLOCK_COUNT), 1), 0.975)


def describe_interval(
    context: Reference[WindowContext],
    t: int,
    deviations: MatrixBuffer,
    block_count: FloatVector,
    workspace: MatrixBuffer,
) -> None:
    """Write Var(a) and Cov(a, d) for each term, and then Var(d)."""
    window, options, record = context.window, context.options, get_subbuffer(context.outputs, t, 0)
    k, term_count, ratios = window.k, window.k + 1, workspace
    mean_ratio = 0.0
    for g in range(BLOCK_COUNT):
        fit_squares = refit_squares = product = 1.0
        for j in range(k):
            scale = options.parameters[j]
            if options.scale:
                scale = window.columns[NORM, j] * window.columns[INVERSE_NORM, k + t]
            slope = scale * record[SLOPES + j]
            refit = scale * (record[SLOPES + j] + deviations[g, 1 + j])
            fit_squares += slope * slope
            refit_squares += refit * refit
            product += slope * refit
        ratio = sqrt(fit_squares / refit_squares)
        ratios[g] = where(product < 0.0, -ratio, ratio)
        mean_ratio += deviations[g, term_count] * ratios[g] / block_count
    terms = get_subbuffer(record, 0, window.output_layout.interval_terms)
    factor = (block_count - 1.0) / block_count
    for j in range(term_count):
        mean = variance = covariance = 0.0
        for g in range(BLOCK_COUNT):
            mean += ratios[g] * deviations[g, j] / block_count
        for g in range(BLOCK_COUNT):
            centred = deviations[g, term_count] * (ratios[g] * deviations[g, j] - mean)
            variance += centred * centred
            covariance += centred * (ratios[g] - mean_ratio)
        terms[j], terms[term_count + j] = factor * variance, factor * covariance
    variance = 0.0
    for g in range(BLOCK_COUNT):
        variance += (
            factor * deviations[g, term_count] * (ratios[g] - mean_ratio) * (ratios[g] - mean_ratio)
        )
    terms[2 * term_count] = variance
    critical = gather(_CRITICAL_VALUES, (maximum(block_count - 1.0, 0.0),))
    record[IDENTIFIED] = where(critical * critical * variance >= 1.0, 0.0, record[IDENTIFIED])
