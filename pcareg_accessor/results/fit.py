"""`Fit`: the labelled results of one model."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Self, cast

import pandas as pd
import xarray as xr
lazy from statsmodels.regression.linear_model import RegressionResults

from ..engine.spec import STATUSES
from ..estimation import subsets
from ..estimation.baseline import fit_statsmodels
from ..estimators import Estimator
from ..windows.times import TimeLabel
from . import lookup
from .base import Extent, output
from .components import ComponentResults
from .inference import InferenceResults
from .lookup import LabelOrList
from .predictions import RowResults
from .summary import Summary, describe_problem, summarise_fit
from .tables import build_dataset, build_long_table, compute_row_counts
lazy from .plots.fit import FitPlots

type AnyTable = pd.DataFrame | pd.Series | xr.Dataset
type AnyArray = pd.DataFrame | pd.Series | xr.DataArray


class Fit[ByTerm = AnyTable, ByWindow = AnyArray | float | str, ByRow = AnyArray](
    RowResults[ByTerm, ByWindow, ByRow],
    InferenceResults[ByTerm, ByWindow, ByRow],
    ComponentResults[ByTerm, ByWindow, ByRow],
):
    """One model over every window, as returned by ``fit``.

    Attributes are labelled like `params`. Each is computed on first use, from a copy of the data,
    and returned as a new object. A window with no solution has NaN, and `status` gives the cause.

    Examples
    --------
    >>> from pcareg_accessor import TLS
    >>> from pcareg_accessor.sample import returns
    >>> fit = returns.pcareg.rolling(60).fit(TLS(), "Manuf", "Chems")
    >>> fit
    <Fit TLS() of 'Manuf' on 'Chems', rolling(60)>
    >>> fit.zscore().tail(2).round(2).tolist()
    [-0.42, -0.63]
    """

    def __repr__(self) -> str:
        return f"<Fit {self.estimator!r} {describe_problem(self._problem)}>"

    @property
    def estimator(self) -> Estimator:
        """The estimator that was fitted."""
        return self._estimates.estimator

    @property
    @output(Extent.WINDOW)
    def params(self) -> ByTerm:
        """The coefficients, in the data's units, with the intercept first as ``const``."""
        return self._label_terms(self._estimates.copy_output("params"))

    @property
    @output(Extent.WINDOW)
    def nobs(self) -> ByWindow:
        """The number of valid rows."""
        return self._label_windows(compute_row_counts(self._estimates), "nobs")

    @property
    @output(Extent.WINDOW)
    def status(self) -> ByWindow:
        """Whether each window has an answer, and if not why.

        ``ok``, ``weak`` and ``rank_deficient`` have one. ``too_few_rows``, ``singular``,
        ``not_unique`` and ``stale`` have none.
        """
        codes = self._estimates.copy_output("status")
        return cast(ByWindow, self._labels.label_array(codes, name="status", categories=STATUSES))

    @property
    @output(Extent.WINDOW)
    def rsquared(self) -> ByWindow:
        """R² of the vertical residuals; uncentred if no constant is fitted."""
        return self._label_output("rsquared")

    @property
    @output(Extent.WINDOW)
    def ssr(self) -> ByWindow:
        """The weighted sum of squared vertical residuals."""
        return self._label_output("ssr")

    @property
    @output(Extent.WINDOW)
    def rsquared_adj(self) -> ByWindow:
        """`rsquared`, adjusted for the number of parameters."""
        return self._label_output("rsquared_adj")

    @property
    @output(Extent.WINDOW)
    def df_resid(self) -> ByWindow:
        """`nobs` minus the number of parameters, or of components. Ridge's count is fractional."""
        return self._label_output("df_resid")

    @property
    @output(Extent.WINDOW)
    def resid_std(self) -> ByWindow:
        """The weighted standard deviation of the residuals: the denominator of `zscore`."""
        return self._label_output("resid_std")

    @property
    @output(Extent.WINDOW)
    def penalty(self) -> ByWindow:
        """Ridge: the penalty used, in units of the correlation matrix's diagonal."""
        return self._label_windows(self._estimates.copy_output("hyperparameter"), "penalty")

    @property
    @output(Extent.WINDOW)
    def durbin_watson(self) -> ByWindow:
        """The Durbin-Watson statistic of each window's residuals under its own coefficients."""
        self._problem.schedule.require_serial_rows("durbin_watson")
        return self._label_output("durbin_watson")

    @property
    @output(Extent.WINDOW)
    def half_life(self) -> ByWindow:
        """The rows in which each window's residuals halve; ``inf`` with no mean reversion."""
        self._problem.schedule.require_serial_rows("half_life")
        return self._label_output("half_life")

    def window(
        self, time: TimeLabel, target: Hashable = None, group: Hashable = None, **coords: Hashable
    ) -> Fit:
        """Extract the window that ends at `time`, as a whole-sample fit.

        Parameters
        ----------
        time : time or row label
            The row whose window to extract.
        target : label, optional
            One of several targets. By default all are kept.
        group : label, optional
            Required if the fit is grouped.
        **coords
            Under xarray, a label along each other dimension, such as ``ticker="KO"``.

        Returns
        -------
        Fit
            It has the residuals of every row in the window.

        Raises
        ------
        KeyError
            If no row has that time, or a label is not in the fit.
        ValueError
            If the fit has no windows, or is grouped and `group` is omitted.

        Examples
        --------
        >>> from pcareg_accessor import PCR
        >>> from pcareg_accessor.sample import factors, industries, returns
        >>> fit = returns.pcareg.rolling(60).fit(PCR(2), industries, factors)
        >>> len(fit.window("2008-12-01", target="Money").resid)
        60
        """
        if self._problem.schedule.is_full_sample:
            raise ValueError("A whole-sample fit has no windows to select from.")
        joint = self._estimates.is_joint
        problem = subsets.restrict_to_series(self._problem, target, coords, joint)
        sorted_row = lookup.get_sorted_row(problem.schedule, time, group)
        problem = subsets.restrict_to_rows(problem, *problem.schedule.extract_window(sorted_row))
        problem = replace(problem, data=problem.data.load())
        return cast(Fit, type(self)(self._estimates.replace_problem(problem)))

    def select(
        self, target: LabelOrList = None, group: LabelOrList = None, **coords: LabelOrList
    ) -> Self:
        """Restrict the fit to one series, or to a list of them.

        Parameters
        ----------
        target, group : label or list of labels, optional
            The targets and the groups to keep. A single label drops that level from results.
        **coords
            Under xarray, a label or a list along another dimension, such as ``ticker="KO"``.

        Returns
        -------
        Fit
            The same model and windows, on those series.

        Raises
        ------
        KeyError
            If a label is not in the fit.
        ValueError
            If the fit is not grouped, or the targets belong to a joint model.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import industries, returns
        >>> returns.pcareg.rolling(60).fit(OLS(), industries, "MktRF").select(target="Money")
        <Fit OLS() of 'Money' on 'MktRF', rolling(60)>
        """
        joint = self._estimates.is_joint
        problem = subsets.restrict_to_series(self._problem, target, coords, joint)
        if group is not None:
            groups = lookup.get_group_indices(problem.schedule.row_order, group)
            problem = subsets.restrict_to_rows(
                problem, *problem.schedule.select_groups(groups, lookup.is_label_list(group))
            )
        return (
            self
            if problem is self._problem
            else type(self)(self._estimates.replace_problem(problem))
        )

    @output()
    def to_statsmodels(self, /, **arguments: object) -> RegressionResults:
        """Fit statsmodels' OLS or WLS to the rows of a whole-sample fit with one target.

        Parameters
        ----------
        **arguments
            Passed to statsmodels' ``fit``. By default the covariance is this fit's own; in place
            of the jackknife it is "nonrobust", or "HC0" under decay.

        Returns
        -------
        statsmodels.regression.linear_model.RegressionResults
            The results, with any weights and decay.

        Raises
        ------
        ValueError
            If the fit has windows, groups or several targets.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import factors, returns
        >>> results = returns.pcareg.fit(OLS(), "Utils", factors).to_statsmodels()
        >>> int(results.df_resid)
        814
        """
        lookup.require_single_fit(self._problem, "to_statsmodels()")
        return fit_statsmodels(self._estimates, arguments)

    def summary(
        self, target: LabelOrList = None, group: LabelOrList = None, **coords: LabelOrList
    ) -> Summary:
        """Summarise the fit for a terminal or a notebook.

        Parameters
        ----------
        target, group : label or list of labels, optional
            The series to summarise, as for `select`. By default all.
        **coords
            Under xarray, a label along each other dimension, such as ``ticker="KO"``.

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
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import returns
        >>> print(returns.pcareg.fit(OLS(), "Utils", "MktRF").summary())  # doctest: +ELLIPSIS
        OLS() of 'Utils' on 'MktRF', whole sample
        ...
        """
        self._problem.require_in_memory("summary()")
        return self.select(target, group, **coords)._summarise()

    def _summarise(self) -> Summary:
        return summarise_fit(self._estimates)

    @output()
    def to_long(self, alpha: float | None = None) -> pd.DataFrame:
        """Export the coefficients in long format.

        Parameters
        ----------
        alpha : float, optional
            Add the columns ``bse``, ``lower`` and ``upper``, for intervals of coverage 1 - `alpha`.

        Returns
        -------
        DataFrame
            A row for each group, time, target and term, with its window's statistics.

        Raises
        ------
        NotImplementedError
            If the data are lazy.
        ValueError
            If the table would not fit in memory.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import industries, returns
        >>> returns.pcareg.rolling(60).fit(OLS(), industries, "MktRF").to_long().columns.tolist()
        ['date', 'target', 'term', 'params', 'nobs', 'status', 'rsquared']
        """
        self._problem.require_in_memory("to_long()")
        return build_long_table(self._estimates, alpha)

    def to_dataset(self) -> xr.Dataset:
        """Export the coefficients and each window's statistics as one Dataset.

        Returns
        -------
        Dataset
            ``params`` has a ``term`` dimension. A ``pca`` fit has its components instead.

        Raises
        ------
        ValueError
            If the Dataset would not fit in memory.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import industries, returns
        >>> fit = returns.pcareg.rolling(60).fit(OLS(), industries, "MktRF")
        >>> fit.to_dataset()["params"].dims
        ('date', 'target', 'term')
        """
        return self._build_dataset()

    def _build_dataset(self) -> xr.Dataset:
        return build_dataset(self._estimates)

    @property
    def plot(self) -> FitPlots:
        """The plots: call it for the coefficients, or call one of its methods."""
        self._problem.require_in_memory("A plot")
        return FitPlots(self._estimates)
