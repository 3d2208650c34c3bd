"""Test statistics and confidence intervals from coefficients and their standard errors.

With interval terms, the interval is Fieller's, as `engine.inference.fieller` defines it.
"""

from functools import partial

import numpy as np
import pandas as pd
lazy from scipy import special

from ..engine.spec import FloatArray
from ..validation import is_number
from .estimates import Estimates
from .executors import Outputs
lazy from ..engine.inference import student


def _select_inputs(estimates: Estimates) -> Outputs:
    return estimates.select_outputs(
        "params", "bse", "degrees_of_freedom", *estimates.interval_outputs
    )


def compute_tvalues(estimates: Estimates) -> FloatArray:
    return estimates.executor.map_windows(
        _compute_ratios, estimates.select_outputs("params", "bse")
    )


def compute_pvalues(estimates: Estimates) -> FloatArray:
    return estimates.executor.map_windows(
        _compute_pvalues, _select_inputs(estimates), has_temporaries=True
    )


def compute_intervals(estimates: Estimates, alpha: float) -> FloatArray:
    """Return the lower and upper limits along a new first axis."""
    if not (is_number(alpha) and 0 < alpha < 1):
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
    return estimates.executor.map_windows(
        partial(_compute_limits, alpha), _select_inputs(estimates), has_temporaries=True
    )


def _compute_ratios(params: FloatArray, standard_errors: FloatArray) -> FloatArray:
    """A perfect fit has standard errors of 0. Its coefficients of 0 get a statistic of 0."""
    with np.errstate(divide="ignore"):
        return params / np.where(params == 0, 1.0, standard_errors)


def _compute_pvalues(
    params: FloatArray, bse: FloatArray, degrees_of_freedom: FloatArray, *interval_terms: FloatArray
) -> FloatArray:
    if interval_terms:  # the test that the interval inverts
        variance, covariance, ratio_variance = interval_terms
        variance = variance + params * (2 * covariance + params * ratio_variance)
        bse = np.where(bse < np.inf, np.sqrt(abs(variance)), bse)
    return student.compute_pvalues(_compute_ratios(params, bse), degrees_of_freedom)


def _compute_limits(
    alpha: float,
    params: FloatArray,
    bse: FloatArray,
    degrees_of_freedom: FloatArray,
    *interval_terms: FloatArray,
) -> FloatArray:
    critical = _compute_critical_values(alpha, degrees_of_freedom)
    margin = critical * bse
    if interval_terms:
        variance, covariance, ratio_variance = (critical**2 * term for term in interval_terms)
        is_bounded = (bse < np.inf) & (ratio_variance < 1)
        leading = np.where(is_bounded, 1 - ratio_variance, np.nan)
        margin = np.where(
            is_bounded, np.sqrt(covariance**2 + leading * variance) / leading, bse + np.inf
        )
        params = params - np.where(is_bounded, covariance / leading, 0.0)
    return np.stack([params - margin, params + margin])


def _compute_critical_values(alpha: float, degrees_of_freedom: FloatArray) -> FloatArray:
    """Return two-sided critical values of Student's t, once for each distinct argument."""
    codes, distinct = pd.factorize(degrees_of_freedom.ravel(), use_na_sentinel=False)
    return special.stdtrit(distinct, 1 - alpha / 2)[codes].reshape(degrees_of_freedom.shape)
