"""`Comparison`: several methods beside OLS, on the same data and windows."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.spec import FloatArray
from ..estimation import scores
from ..estimation.baseline import Baseline, choose_fit_count
from ..estimation.compared_methods import ComparedMethod
from ..estimation.covariance import Jackknife
from ..estimation.diagnostics import emit_diagnostics
from ..estimation.estimates import Estimates, create_executor
from ..estimation.problem import INTERCEPT_LABEL, Problem
from ..estimators import OLS, PCR, PLSR, TLS, ComponentCount, Estimator
from ..validation import check_integer
from ..windows.times import TimeLabel
from .fit import AnyTable, Fit
from .summary import Summary, describe_problem, summarise_comparison
lazy from .plots.comparison import ComparisonPlots

# A fit of any library, whatever its type parameters.
type AnyFit = Fit[Any, Any, Any]
type Check = int | Literal["auto", "all"]


class ComparisonOptions(NamedTuple):
    """The arguments of ``compare`` that do not name data."""

    n_components: ComponentCount | None
    estimators: Mapping[str, Estimator | AnyFit] | None
    check: Check
    score_from: TimeLabel | None

    def count_checked_fits(self, problem: Problem) -> float:
        if not isinstance(self.check, str):
            return check_integer("check", self.check, 0)
        if self.check not in ("auto", "all"):
            raise ValueError(
                f'check must be a number of windows, "auto" or "all", not {self.check!r}.'
            )
        return math.inf if self.check == "all" else choose_fit_count(problem)

    def choose_estimators(self, regressor_count: int) -> dict[str, Estimator | AnyFit]:
        n_components, estimators = self.n_components, self.estimators
        if estimators is not None:
            if n_components is not None:
                raise ValueError(
                    "n_components is for the default methods. Set it in each estimator."
                )
            if not isinstance(estimators.get("ols", OLS()), OLS):
                raise ValueError(
                    f'"ols" names the baseline. Give {estimators["ols"]!r} another name.'
                )
            return {"ols": OLS(), **estimators}
        if regressor_count == 1:
            return {"ols": OLS(), "tls": TLS()}
        if n_components is None:
            raise TypeError(
                f"With {regressor_count} regressors, compare needs n_components for PCR and PLSR, "
                "or estimators= to choose other methods."
            )
        return {"ols": OLS(), "tls": TLS(), "pcr": PCR(n_components), "plsr": PLSR(n_components)}


class Comparison[ByTerm = AnyTable, Scores = pd.DataFrame | xr.Dataset, FitType = Fit]:
    """Several methods beside OLS, as returned by ``compare``.

    Examples
    --------
    >>> from pcareg_accessor.sample import factors, returns
    >>> comparison = returns.pcareg.rolling(120).compare("Manuf", factors, n_components=2)
    >>> comparison.params["plsr"].columns.tolist()
    ['const', 'MktRF', 'SMB', 'HML', 'Mom']
    >>> comparison.statsmodels_gap < 1e-12
    True
    """

    def __init__(self, problem: Problem, options: ComparisonOptions) -> None:
        estimators = options.choose_estimators(len(problem.regressors))
        maximum_fits = options.count_checked_fits(problem)
        if options.score_from is not None and problem.schedule.is_full_sample:
            raise ValueError("score_from needs a window: whole-sample scores are in sample.")
        problem.check_result_size(len(estimators) * (len(problem.regressors) + 1))
        self._problem = problem = problem.copy_data()
        executor = create_executor(problem)
        estimates = {
            name: each._estimates
            if isinstance(each, Fit)
            else Estimates(executor, each, Jackknife())
            for name, each in estimators.items()
        }
        regressors = (label for each in estimates.values() for label in each.problem.regressors)
        self._regressors = list(dict.fromkeys(regressors))
        self._methods = {
            name: ComparedMethod(each, problem, self._regressors, options.score_from)
            for name, each in estimates.items()
        }
        emit_diagnostics([each.solve() for each in estimates.values() if each.problem is problem])
        self._baseline = Baseline(self._ols, maximum_fits)
        self._names = pd.Index(list(estimators), name="method")

    def __repr__(self) -> str:
        return (
            f"<Comparison ({', '.join(map(str, self._names))}) {describe_problem(self._problem)}>"
        )

    @property
    def _ols(self) -> Estimates:
        return self._methods["ols"].estimates

    @property
    def _terms(self) -> pd.Index:
        return pd.Index([INTERCEPT_LABEL, *self._regressors], name="term", tupleize_cols=False)

    def _label_params(self, minus_ols: bool) -> ByTerm:
        methods = self._methods.values()
        first_term = int(not any(method.estimates.options.intercept for method in methods))
        outputs = (method.select_outputs("aligned_params") for method in methods)
        values = self._ols.executor.map_windows(
            partial(_stack_params, first_term, minus_ols), *outputs
        )
        return cast(
            ByTerm,
            self._problem.labels.label_array(values, [self._names, self._terms[first_term:]]),
        )

    @property
    def params(self) -> ByTerm:
        """Every method's coefficients, under an outer level ``method``."""
        return self._label_params(minus_ols=False)

    @property
    def difference(self) -> ByTerm:
        """`params` minus those of OLS."""
        return self._label_params(minus_ols=True)

    @property
    def statsmodels(self) -> ByTerm:
        """The coefficients from statsmodels, with NaN in the windows that it did not fit."""
        return cast(
            ByTerm, self._problem.labels.label_array(self._baseline.params, [self._ols.terms])
        )

    @property
    def statsmodels_gap(self) -> float:
        """The largest difference from this package's OLS, relative to the largest coefficient."""
        return cast(float, self._baseline.largest_difference)

    @cached_property
    def _fits(self) -> dict[str, FitType]:
        return {
            name: cast(FitType, Fit(method.estimates)) for name, method in self._methods.items()
        }

    @property
    def fits(self) -> dict[str, FitType]:
        """Each method's `Fit`, by name."""
        return dict(self._fits)

    @cached_property
    def _scores(self) -> tuple[FloatArray, tuple[str, ...]]:
        methods = list(self._methods.values())
        if self._problem.schedule.is_full_sample:
            return scores.compute_in_sample_scores(methods), scores.IN_SAMPLE
        return scores.compute_out_of_sample_scores(methods), scores.OUT_OF_SAMPLE

    @property
    def scores(self) -> Scores:
        """Out-of-sample scores, on the rows from ``score_from`` that every method predicts.

        A method that predicts no row gets NaN, and is ignored. Rows of weight 0 are not scored.

        ==============  =======================================================================
        ``n``           the number of those rows
        ``rmse``        the root mean squared error of `Fit.predict`
        ``r2_vs_ols``   1 - SSE / OLS's SSE
        ``r2_vs_mean``  the same against the target's mean over the same window
        ``hedged_std``  the standard deviation of `Fit.hedged`
        ``turnover``    the mean summed absolute change in slopes from one fit to the next
        ``dm_pvalue``   a two-sided test of equal squared error with OLS, on blocks of rows
        ``cw_pvalue``   Clark and West's one-sided test against the window's mean
        ==============  =======================================================================

        A whole-sample comparison has ``n`` and the in-sample ``rsquared`` and ``rmse``, on the rows
        that every method has.
        """
        values, names = self._scores
        return cast(Scores, self._problem.labels.label_scores(values.copy(), names, self._names))

    def summary(self) -> Summary:
        """Summarise the scores, the latest coefficients and the check against statsmodels.

        Returns
        -------
        Summary
            A string that a notebook renders with HTML tables.

        Raises
        ------
        NotImplementedError
            If the data are lazy.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> summary = returns.pcareg.rolling(120).compare("Manuf", "MktRF", check="all").summary()
        >>> "statsmodels fitted all 700 windows" in summary
        True
        """
        self._problem.require_in_memory("summary()")
        return summarise_comparison(self._methods, self._terms, *self._scores, self._baseline)

    @property
    def plot(self) -> ComparisonPlots:
        """The plots: call it for the coefficients, or call ``plot.errors()``."""
        self._problem.require_in_memory("A plot")
        return ComparisonPlots(self._methods, self._terms)


def _stack_params(first_term: int, minus_ols: bool, *params: FloatArray) -> FloatArray:
    stacked = np.stack([values[first_term:] for values in params])
    return stacked - stacked[0] if minus_ols else stacked
