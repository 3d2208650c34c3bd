"""Fama and MacBeth's second step: the time-series mean of cross-sectional coefficients."""

import numpy as np
import pandas as pd
lazy from statsmodels.regression import linear_model

from ..engine.spec import FloatArray
from ..validation import check_integer
from ..windows.detection import NotTimesError, read_times
from .estimates import Estimates

_USAGE = (
    "fama_macbeth() needs one whole-sample fit for each time: "
    'panel.pcareg.groupby("date").fit(...), or under xarray fit(..., dim="ticker").'
)


def compute_fama_macbeth(estimates: Estimates, maxlags: int) -> pd.DataFrame:
    check_integer("maxlags", maxlags, 0)
    problem, terms, (params,) = (
        estimates.problem,
        estimates.terms,
        estimates.compute_outputs(["params"]),
    )
    groups, series = problem.schedule.row_order.groups, problem.labels.series
    keys, index = series if groups is None else groups.keys, terms
    if (
        not problem.schedule.is_full_sample
        or keys.nlevels > 1
        or (groups is None and keys.name == "target")
    ):
        raise ValueError(_USAGE)
    try:
        order = np.argsort(read_times(keys, repr(keys.name)).ticks)
    except NotTimesError as error:
        raise ValueError(f"{_USAGE} {error}") from None
    if groups is not None and problem.labels.has_series_axis:
        index = pd.MultiIndex.from_product([terms, series])
    rows = [
        _regress_on_constant(values[order], maxlags)
        for values in params.reshape(len(index), len(keys))
    ]
    return pd.DataFrame(rows, index.view(), ["params", "bse", "tvalues", "pvalues", "nobs"])


def _regress_on_constant(
    values: FloatArray, maxlags: int
) -> tuple[float, float, float, float, int]:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return (
            (values[0], np.inf, 0.0, 1.0, 1) if len(values) else (np.nan, np.nan, np.nan, np.nan, 0)
        )
    fit = linear_model.OLS(values, np.ones(len(values))).fit(
        cov_type="HAC", cov_kwds={"maxlags": maxlags}
    )
    return fit.params[0], fit.bse[0], fit.tvalues[0], fit.pvalues[0], len(values)
