"""The estimator methods of a Series or a DataArray, which is itself the target."""

from collections.abc import Hashable, Mapping
from typing import Unpack

from ..estimators import ComponentCount, ErrorRatio, Estimator, Missing, Penalty
from ..results.comparison import AnyFit, Check
from ..windows.times import TimeLabel
from .base import EstimatorMethods
from .source import DataSource
from .variables import DataOptions, Regressors


class TargetMethods[Coefficients, FitType, ComparisonType]:
    """A target, with any groups and window, to which an estimator can be applied."""

    def __init__(self, source: DataSource) -> None:
        self._source = source

    def __repr__(self) -> str:
        return repr(self._methods)

    @property
    def _target(self) -> Hashable:
        return self._source.target_label

    @property
    def _methods(self) -> EstimatorMethods[Coefficients, FitType, ComparisonType]:
        return EstimatorMethods(self._source)

    def ols(
        self, x: Regressors, *, intercept: bool = True, **options: Unpack[DataOptions]
    ) -> Coefficients:
        """Estimate OLS coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray, Dataset, array, list or dict
            The regressors, in any form that a table takes. A label can name a coordinate.
        intercept : bool, default True
            Whether to fit the term ``const``.
        weights : Series, DataArray or array, optional
            Row weights, each at least 0. They are matched as `x` is.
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
        return self._methods.ols(self._target, x, intercept=intercept, **options)

    def tls(
        self,
        x: Regressors,
        *,
        intercept: bool = True,
        error_ratio: ErrorRatio = 1.0,
        scale: bool = False,
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate total least squares coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray, Dataset, array, list or dict
            The regressors, in any form that a table takes. A label can name a coordinate.
        intercept : bool, default True
            Whether to fit the term ``const``.
        error_ratio : float or mapping, default 1.0
            The variance of the target's error over that of a regressor's, as for `TLS`.
        scale : bool, default False
            Standardise every column, including the target, within each window.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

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
        return self._methods.tls(
            self._target, x, intercept=intercept, error_ratio=error_ratio, scale=scale, **options
        )

    def pcr(
        self,
        x: Regressors,
        *,
        n_components: ComponentCount,
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate principal component regression coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray, Dataset, array, list or dict
            The regressors, in any form that a table takes. A label can name a coordinate.
        n_components : int, float or "cv"
            A count; a fraction of the regressors' variance to reach; or the count with the least
            held-out error. The last two are selected in each window.
        intercept : bool, default True
            Whether to fit the term ``const``.
        scale : bool, default True
            Standardise the regressors within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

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
        return self._methods.pcr(
            self._target,
            x,
            n_components=n_components,
            intercept=intercept,
            scale=scale,
            missing=missing,
            **options,
        )

    def plsr(
        self,
        x: Regressors,
        *,
        n_components: ComponentCount,
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate partial least squares coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray, Dataset, array, list or dict
            The regressors, in any form that a table takes. A label can name a coordinate.
        n_components : int, float or "cv"
            A count; a fraction of the regressors' variance to reach; or the count with the least
            held-out error. The last two are selected in each window.
        intercept : bool, default True
            Whether to fit the term ``const``.
        scale : bool, default True
            Standardise the regressors within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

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
        return self._methods.plsr(
            self._target,
            x,
            n_components=n_components,
            intercept=intercept,
            scale=scale,
            missing=missing,
            **options,
        )

    def ridge(
        self,
        x: Regressors,
        *,
        penalty: Penalty = "gcv",
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate ridge coefficients on `x` in each window.

        Parameters
        ----------
        x : Series, DataFrame, DataArray, Dataset, array, list or dict
            The regressors, in any form that a table takes. A label can name a coordinate.
        penalty : float or "gcv", default "gcv"
            The amount added to the diagonal of the regressors' correlation matrix. "gcv" selects
            it in each window.
        intercept : bool, default True
            Whether to fit the term ``const``.
        scale : bool, default True
            Standardise the regressors within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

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
        return self._methods.ridge(
            self._target,
            x,
            penalty=penalty,
            intercept=intercept,
            scale=scale,
            missing=missing,
            **options,
        )

    def fit(
        self,
        estimator: Estimator,
        x: Regressors,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        **options: Unpack[DataOptions],
    ) -> FitType:
        """Fit one model in each window, with its statistics, predictions and plots.

        Parameters
        ----------
        estimator : Estimator
            Such as ``OLS()``, ``TLS()``, ``PCR(3)``, ``PLSR(2)`` or ``Ridge()``.
        x : Series, DataFrame, DataArray, Dataset, array, list or dict
            The regressors, in any form that a table takes. A label can name a coordinate.
        cov_type : {"jackknife", "nonrobust", "HC0", "HAC", "cluster"}, default "jackknife"
            The covariance estimator. All but the first are for OLS only.
        cov_kwds : dict, optional
            ``{"maxlags": 6}`` for "HAC", or ``{"groups": level}`` for "cluster".
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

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
        return self._methods.fit(
            estimator, self._target, x, cov_type=cov_type, cov_kwds=cov_kwds, **options
        )

    def compare(
        self,
        x: Regressors,
        n_components: ComponentCount | None = None,
        estimators: Mapping[str, Estimator | AnyFit] | None = None,
        check: Check = "auto",
        score_from: TimeLabel | None = None,
        **options: Unpack[DataOptions],
    ) -> ComparisonType:
        """Compare methods with OLS out of sample, and check OLS against statsmodels.

        Parameters
        ----------
        x : Series, DataFrame, DataArray, Dataset, array, list or dict
            The regressors, in any form that a table takes. A label can name a coordinate.
        n_components : int, float or "cv", optional
            For PCR and PLSR. With one regressor they equal OLS, and are omitted.
        estimators : mapping of names to estimators or fits, optional
            The methods to compare with OLS instead.
        check : int, "auto" or "all", default "auto"
            The maximum number of windows that statsmodels fits.
        score_from : time, optional
            Score predictions from this time on.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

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
        return self._methods.compare(
            self._target, x, n_components, estimators, check, score_from, **options
        )
