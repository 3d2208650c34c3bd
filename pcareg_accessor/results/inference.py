"""The results of a `Fit` that measure the uncertainty of its coefficients."""

from typing import cast

import pandas as pd

from ..estimation import intervals
from ..estimation.fama_macbeth import compute_fama_macbeth
from .base import Extent, ResultBase, output


class InferenceResults[ByTerm, ByWindow, ByRow](ResultBase[ByTerm, ByWindow, ByRow]):
    @property
    @output()
    def cov_type(self) -> str:
        """The name of the covariance estimator."""
        return self._estimates.covariance.name

    @property
    @output(Extent.WINDOW)
    def bse(self) -> ByTerm:
        """The standard errors, which are ``inf`` where a window cannot support an interval."""
        return self._label_terms(self._estimates.copy_output("bse"))

    @property
    @output(Extent.WINDOW)
    def tvalues(self) -> ByTerm:
        """The coefficients over their standard errors."""
        return self._label_terms(intervals.compute_tvalues(self._estimates))

    @property
    @output(Extent.WINDOW)
    def pvalues(self) -> ByTerm:
        """Two-sided p-values, from the distribution that goes with `cov_type`."""
        return self._label_terms(intervals.compute_pvalues(self._estimates))

    @output()
    def conf_int(self, alpha: float = 0.05) -> tuple[ByTerm, ByTerm]:
        """Compute confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the nominal coverage 1 - `alpha`.

        Returns
        -------
        lower, upper : DataFrame, Series or Dataset
            The limits, each labelled like `params`. They are infinite where `bse` is.

        Raises
        ------
        ValueError
            If `alpha` is not between 0 and 1.

        Examples
        --------
        >>> from pcareg_accessor import TLS
        >>> from pcareg_accessor.sample import returns
        >>> lower, upper = returns.pcareg.fit(TLS(), "Manuf", "Chems").conf_int()
        >>> round(float(lower["Chems"]), 2), round(float(upper["Chems"]), 2)
        (1.02, 1.25)
        """
        limits = intervals.compute_intervals(self._estimates, alpha)
        return self._label_terms(limits[0]), self._label_terms(limits[1])

    @output()
    def cov_params(self) -> ByTerm:
        """Compute the covariance matrix of the coefficients.

        Returns
        -------
        DataFrame or Dataset
            Term by term for one whole-sample fit. Otherwise it is labelled like `params`, with a
            second ``term`` level or dimension.

        Raises
        ------
        ValueError
            If the result would not fit in memory.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import returns
        >>> fit = returns.pcareg.rolling(60).fit(OLS(), "Utils", "MktRF")
        >>> fit.cov_params()["MktRF"].columns.tolist()
        ['const', 'MktRF']
        """
        terms = self._estimates.terms
        return cast(
            ByTerm,
            self._labels.label_array(self._estimates.copy_output("cov_params"), [terms, terms]),
        )

    @output()
    def fama_macbeth(self, maxlags: int = 0) -> pd.DataFrame:
        """Average cross-sectional coefficients over time, with Newey-West standard errors.

        Parameters
        ----------
        maxlags : int, default 0
            The number of lags in the standard errors.

        Returns
        -------
        DataFrame
            ``params``, ``bse``, ``tvalues``, ``pvalues`` and ``nobs`` for each term, over the
            times that have a fit.

        Raises
        ------
        ValueError
            If the fit is not of whole samples that are grouped by time.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import panel
        >>> lagged = panel.assign(last=panel.groupby("ticker")["ret"].shift())
        >>> fit = lagged.pcareg.groupby("date").fit(OLS(), "ret", "last")
        >>> fit.fama_macbeth(maxlags=6)["nobs"].to_dict()
        {'const': 818, 'last': 818}
        """
        self._problem.require_in_memory("fama_macbeth()")
        return compute_fama_macbeth(self._estimates, maxlags)
