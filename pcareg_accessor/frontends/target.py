"""The estimator methods of a Series or a DataArray, which is itself the target."""

from collections.abc import Hashable, Mapping
from typing import TypedDict, Unpack, cast

import pandas as pd
import xarray as xr

from ..estimators import ComponentCount, ErrorRatio, Estimator, Missing, Penalty
from ..results.comparison import AnyFit, Check
from ..windows.times import TimeLabel
from .base import EstimatorMethods
from .source import DataSource
from .variables import DataOptions, Regressors


class TargetOptions(TypedDict, total=False, closed=True):
    """`DataOptions`, with weights that are values."""

    weights: pd.Series | xr.DataArray | Hashable
    on: Hashable
    dim: Hashable
    feature_dim: Hashable


class TargetMethods[Coefficients, FitType, ComparisonType]:
    """A target, with any groups and window, to which an estimator can be applied."""

    def __init__(self, source: DataSource, target: Hashable) -> None:
        self._source, self._target = source, target

    def __repr__(self) -> str:
        return repr(EstimatorMethods(self._source))

    def _bind_options(
        self, x: Regressors, options: TargetOptions
    ) -> tuple[EstimatorMethods[Coefficients, FitType, ComparisonType], DataOptions]:
        if x is None:
            raise TypeError("The object is the target, so pass the regressors as x.")
        source, named = self._source, cast(DataOptions, options.copy())
        if isinstance(weights := options.get("weights"), pd.Series | xr.DataArray):
            named["weights"] = f"weights of {self._target}"
            source = source.assign_values(named["weights"], weights)
        return EstimatorMethods(source), named

    def ols(
        self, x: Regressors, *, intercept: bool = True, **options: Unpack[TargetOptions]
    ) -> Coefficients:
        """Estimate OLS coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray or Dataset
            The regressors, which are matched by time. For a DataArray, also a coordinate's label.
        intercept : bool, default True
            Whether to fit the term ``const``.
        weights : Series or DataArray, optional
            Row weights, each at least 0, labelled like the target.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window and term, with NaN where a fit fails.

        Raises
        ------
        TypeError
            If an argument has the wrong type, or the values are not numeric.
        ValueError
            If an argument is out of range, or the times of `x` do not match the target's.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> returns["Utils"].pcareg.ols(returns["MktRF"]).round(3).to_dict()
        {'const': 0.006, 'MktRF': 0.535}
        """
        methods, named = self._bind_options(x, options)
        return methods.ols(self._target, x, intercept=intercept, **named)

    def tls(
        self,
        x: Regressors,
        *,
        intercept: bool = True,
        error_ratio: ErrorRatio = 1.0,
        scale: bool = False,
        **options: Unpack[TargetOptions],
    ) -> Coefficients:
        """Estimate total least squares coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray or Dataset
            The regressors, which are matched by time. For a DataArray, also a coordinate's label.
        intercept : bool, default True
            Whether to fit the term ``const``.
        error_ratio : float or mapping, default 1.0
            The variance of the target's error over that of a regressor's, as for `TLS`.
        scale : bool, default False
            Standardise every column, including the target, within each window.
        weights : Series or DataArray, optional
            Row weights, each at least 0, labelled like the target.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window and term, with NaN where a fit fails.

        Raises
        ------
        TypeError
            If an argument has the wrong type, or the values are not numeric.
        ValueError
            If an argument is out of range, or the times of `x` do not match the target's.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> returns["Manuf"].pcareg.rolling(60).tls(returns["Chems"]).shape
        (819, 2)
        """
        methods, named = self._bind_options(x, options)
        return methods.tls(
            self._target, x, intercept=intercept, error_ratio=error_ratio, scale=scale, **named
        )

    def pcr(
        self,
        x: Regressors,
        *,
        n_components: ComponentCount,
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[TargetOptions],
    ) -> Coefficients:
        """Estimate principal component regression coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray or Dataset
            The regressors, which are matched by time. For a DataArray, also a coordinate's label.
        n_components : int, float or "cv"
            A count; a fraction of the regressors' variance to reach; or the count with the least
            held-out error. The last two are selected in each window.
        intercept : bool, default True
            Whether to fit the term ``const``.
        scale : bool, default True
            Standardise the regressors within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        weights : Series or DataArray, optional
            Row weights, each at least 0, labelled like the target.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window and term, with NaN where a fit fails.

        Raises
        ------
        TypeError
            If an argument has the wrong type, or the values are not numeric.
        ValueError
            If an argument is out of range, or the times of `x` do not match the target's.

        Examples
        --------
        >>> from pcareg_accessor.sample import factors, returns
        >>> returns["Utils"].pcareg.rolling(60).pcr(returns[factors], n_components=2).shape
        (819, 5)
        """
        methods, named = self._bind_options(x, options)
        return methods.pcr(
            self._target,
            x,
            n_components=n_components,
            intercept=intercept,
            scale=scale,
            missing=missing,
            **named,
        )

    def plsr(
        self,
        x: Regressors,
        *,
        n_components: ComponentCount,
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[TargetOptions],
    ) -> Coefficients:
        """Estimate partial least squares coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray or Dataset
            The regressors, which are matched by time. For a DataArray, also a coordinate's label.
        n_components : int, float or "cv"
            A count; a fraction of the regressors' variance to reach; or the count with the least
            held-out error. The last two are selected in each window.
        intercept : bool, default True
            Whether to fit the term ``const``.
        scale : bool, default True
            Standardise the regressors within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        weights : Series or DataArray, optional
            Row weights, each at least 0, labelled like the target.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window and term, with NaN where a fit fails.

        Raises
        ------
        TypeError
            If an argument has the wrong type, or the values are not numeric.
        ValueError
            If an argument is out of range, or the times of `x` do not match the target's.

        Examples
        --------
        >>> from pcareg_accessor.sample import factors, returns
        >>> returns["Utils"].pcareg.rolling(60).plsr(returns[factors], n_components=2).shape
        (819, 5)
        """
        methods, named = self._bind_options(x, options)
        return methods.plsr(
            self._target,
            x,
            n_components=n_components,
            intercept=intercept,
            scale=scale,
            missing=missing,
            **named,
        )

    def ridge(
        self,
        x: Regressors,
        *,
        penalty: Penalty = "gcv",
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[TargetOptions],
    ) -> Coefficients:
        """Estimate ridge coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray or Dataset
            The regressors, which are matched by time. For a DataArray, also a coordinate's label.
        penalty : float or "gcv", default "gcv"
            The amount added to the diagonal of the regressors' correlation matrix. "gcv" selects
            it in each window.
        intercept : bool, default True
            Whether to fit the term ``const``.
        scale : bool, default True
            Standardise the regressors within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        weights : Series or DataArray, optional
            Row weights, each at least 0, labelled like the target.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window and term, with NaN where a fit fails.

        Raises
        ------
        TypeError
            If an argument has the wrong type, or the values are not numeric.
        ValueError
            If an argument is out of range, or the times of `x` do not match the target's.

        Examples
        --------
        >>> from pcareg_accessor.sample import factors, returns
        >>> returns["Utils"].pcareg.rolling(60).ridge(returns[factors]).shape
        (819, 5)
        """
        methods, named = self._bind_options(x, options)
        return methods.ridge(
            self._target,
            x,
            penalty=penalty,
            intercept=intercept,
            scale=scale,
            missing=missing,
            **named,
        )

    def fit(
        self,
        estimator: Estimator,
        x: Regressors,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        **options: Unpack[TargetOptions],
    ) -> FitType:
        """Fit one model in each window, with its statistics, predictions and plots.

        Parameters
        ----------
        estimator : Estimator
            Such as ``OLS()``, ``TLS()``, ``PCR(3)``, ``PLSR(2)`` or ``Ridge()``.
        x : Series, DataFrame, DataArray or Dataset
            The regressors, which are matched by time. For a DataArray, also a coordinate's label.
        cov_type : {"jackknife", "nonrobust", "HC0", "HAC", "cluster"}, default "jackknife"
            The covariance estimator. All but the first are for OLS only.
        cov_kwds : dict, optional
            ``{"maxlags": 6}`` for "HAC", or ``{"groups": level}`` for "cluster".
        weights : Series or DataArray, optional
            Row weights, each at least 0, labelled like the target.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        Fit
            Its attributes are computed on first use.

        Raises
        ------
        TypeError
            If an argument has the wrong type, or the values are not numeric.
        ValueError
            If an argument is out of range, or the times of `x` do not match the target's.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import returns
        >>> returns["Utils"].pcareg.rolling(60).fit(OLS(), returns["MktRF"])
        <Fit OLS() of 'Utils' on 'MktRF', rolling(60)>
        """
        methods, named = self._bind_options(x, options)
        return methods.fit(
            estimator, self._target, x, cov_type=cov_type, cov_kwds=cov_kwds, **named
        )

    def compare(
        self,
        x: Regressors,
        n_components: ComponentCount | None = None,
        estimators: Mapping[str, Estimator | AnyFit] | None = None,
        check: Check = "auto",
        score_from: TimeLabel | None = None,
        **options: Unpack[TargetOptions],
    ) -> ComparisonType:
        """Compare methods with OLS out of sample, and check OLS against statsmodels.

        Parameters
        ----------
        x : Series, DataFrame, DataArray or Dataset
            The regressors, which are matched by time. For a DataArray, also a coordinate's label.
        n_components : int, float or "cv", optional
            For PCR and PLSR. With one regressor they equal OLS, and are omitted.
        estimators : mapping of names to estimators or fits, optional
            The methods to compare with OLS instead.
        check : int, "auto" or "all", default "auto"
            The maximum number of windows that statsmodels fits.
        score_from : time, optional
            Score predictions from this time on.
        weights : Series or DataArray, optional
            Row weights, each at least 0, labelled like the target.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        Comparison
            The methods' coefficients, scores and fits.

        Raises
        ------
        TypeError
            If an argument has the wrong type, or the values are not numeric.
        ValueError
            If an argument is out of range, or the times of `x` do not match the target's.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> list(returns["Manuf"].pcareg.rolling(120).compare(returns["MktRF"]).fits)
        ['ols', 'tls']
        """
        methods, named = self._bind_options(x, options)
        return methods.compare(
            self._target, x, n_components, estimators, check, score_from, **named
        )
