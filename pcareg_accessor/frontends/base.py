"""The estimator methods, written once for every library, with or without groups and windows."""

from collections.abc import Mapping
from typing import Unpack, cast

from ..estimation.covariance import Jackknife, create_covariance_estimator
from ..estimators import (
    OLS,
    PCA,
    PCR,
    PLSR,
    TLS,
    ComponentCount,
    ErrorRatio,
    Estimator,
    Missing,
    Penalty,
    Ridge,
)
from ..results.comparison import AnyFit, Check, ComparisonOptions
from ..results.fit import Fit
from ..windows.times import TimeLabel
from .builder import build_problem
from .evaluation import ProblemEvaluator
from .source import DataSource, Evaluator
from .variables import Arguments, DataOptions, LabelSelection, Methods, Pairs, Regressors


class EstimatorMethods[Coefficients, FitType, ComparisonType]:
    """Data, with any groups and window, to which an estimator can be applied."""

    def __init__(self, source: DataSource) -> None:
        self._source = source

    def __repr__(self) -> str:
        return f"<pcareg {self._source.describe() or 'accessor'}>"

    def _create_evaluator(self, arguments: Arguments, methods: Methods) -> Evaluator:
        source = self._source
        if (lazy := source.create_lazy_evaluator(arguments, methods)) is not None:
            return lazy
        table = source.open_table(arguments.options)
        if arguments.x is None and source.target_label is not None:
            raise TypeError("The object is the target, so pass the regressors as x.")
        variables = source.resolve_variables(table, arguments, methods)
        return ProblemEvaluator(build_problem(source, table, variables, methods))

    def _compute_coefficients(
        self,
        estimator: Estimator,
        y: LabelSelection,
        x: Regressors,
        options: DataOptions,
        pairs: Pairs = None,
    ) -> Coefficients:
        evaluator = self._create_evaluator(Arguments(y, x, options, pairs), Methods([estimator]))
        return cast(Coefficients, evaluator.compute_coefficients(estimator))

    def ols(
        self,
        y: LabelSelection = None,
        x: Regressors = None,
        *,
        intercept: bool = True,
        pairs: Pairs = None,
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate OLS coefficients of `y` on `x` in each window.

        Parameters
        ----------
        y : label or list of labels, optional
            The targets. By default, every column that the call does not otherwise use.
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
        intercept : bool, default True
            Whether to fit the term ``const``.
        pairs : list of (target, regressor) labels or "all", optional
            In place of `x`: fit each pair, with the terms ``const`` and ``slope``. "all" is each
            pair of the columns in `y`. Under xarray it can name a dimension.
        weights : label, array, or pandas or xarray object, optional
            Row weights, each at least 0. A DataFrame has a column for each target.
        on : label, optional
            With no window: the column or index level that holds time.
        dim : label, optional
            Under xarray, with no window: the dimension of the rows, if it is not that of time.
        feature_dim : label, optional
            Under xarray: the dimension along which a variable of `x` holds several regressors.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window, term and target, with NaN where a fit fails.

        Raises
        ------
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> returns.pcareg.rolling(60).ols("Utils", "MktRF").tail(1).round(3)
        term        const  MktRF
        date
        2017-03-01  0.005  0.359
        """
        return self._compute_coefficients(OLS(intercept=intercept), y, x, options, pairs)

    def tls(
        self,
        y: LabelSelection = None,
        x: Regressors = None,
        *,
        intercept: bool = True,
        error_ratio: ErrorRatio = 1.0,
        scale: bool = False,
        pairs: Pairs = None,
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate total least squares coefficients of `y` on `x` in each window.

        Parameters
        ----------
        y : label or list of labels, optional
            The targets. By default, every column that the call does not otherwise use.
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
        intercept : bool, default True
            Whether to fit the term ``const``.
        error_ratio : float or mapping, default 1.0
            The variance of the target's error over that of a regressor's. A mapping is by
            regressor, with 1 for those that it omits. ``inf`` marks a regressor as exact.
        scale : bool, default False
            Standardise every column, including the target, within each window.
        pairs : list of (target, regressor) labels or "all", optional
            In place of `x`: fit each pair, with the terms ``const`` and ``slope``. "all" is each
            pair of the columns in `y`. Under xarray it can name a dimension.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window, term and target, with NaN where a fit fails.

        Raises
        ------
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> returns.pcareg.tls("Manuf", "Chems").round(3).to_dict()
        {'const': -0.001, 'Chems': 1.132}
        """
        estimator = TLS(intercept=intercept, error_ratio=error_ratio, scale=scale)
        return self._compute_coefficients(estimator, y, x, options, pairs)

    def pcr(
        self,
        y: LabelSelection = None,
        x: Regressors = None,
        *,
        n_components: ComponentCount,
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate principal component regression coefficients of `y` on `x` in each window.

        Parameters
        ----------
        y : label or list of labels, optional
            The targets. By default, every column that the call does not otherwise use.
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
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
            The coefficients by window, term and target, with NaN where a fit fails.

        Raises
        ------
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor.sample import factors, industries, returns
        >>> betas = returns.pcareg.rolling(60).pcr(industries, factors, n_components=3)
        >>> betas["MktRF"].shape  # months, industries
        (819, 12)
        """
        estimator = PCR(n_components, intercept=intercept, scale=scale, missing=missing)
        return self._compute_coefficients(estimator, y, x, options)

    def plsr(
        self,
        y: LabelSelection = None,
        x: Regressors = None,
        *,
        n_components: ComponentCount,
        intercept: bool = True,
        scale: bool = True,
        joint: bool = False,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate partial least squares coefficients of `y` on `x` in each window.

        Parameters
        ----------
        y : label or list of labels, optional
            The targets. By default, every column that the call does not otherwise use.
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
        n_components : int, float or "cv"
            A count; a fraction of the regressors' variance to reach; or the count with the least
            held-out error. The last two are selected in each window.
        intercept : bool, default True
            Whether to fit the term ``const``.
        scale : bool, default True
            Standardise the regressors and the targets within each window.
        joint : bool, default False
            Fit one model to all the targets (PLS2), on the rows where all have a value.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

        Returns
        -------
        DataFrame, Series or Dataset
            The coefficients by window, term and target, with NaN where a fit fails.

        Raises
        ------
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor.sample import factors, returns
        >>> returns.pcareg.ewm(halflife=36).plsr("Utils", factors, n_components=2).columns.tolist()
        ['const', 'MktRF', 'SMB', 'HML', 'Mom']
        """
        estimator = PLSR(
            n_components, intercept=intercept, scale=scale, joint=joint, missing=missing
        )
        return self._compute_coefficients(estimator, y, x, options)

    def ridge(
        self,
        y: LabelSelection = None,
        x: Regressors = None,
        *,
        penalty: Penalty = "gcv",
        intercept: bool = True,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> Coefficients:
        """Estimate ridge coefficients of `y` on `x` in each window.

        Parameters
        ----------
        y : label or list of labels, optional
            The targets. By default, every column that the call does not otherwise use.
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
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
            The coefficients by window, term and target, with NaN where a fit fails.

        Raises
        ------
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor.sample import industries, returns
        >>> returns.pcareg.rolling(36).ridge("Money", industries[:10]).shape
        (819, 11)
        """
        estimator = Ridge(penalty, intercept=intercept, scale=scale, missing=missing)
        return self._compute_coefficients(estimator, y, x, options)

    def fit(
        self,
        estimator: Estimator,
        y: LabelSelection = None,
        x: Regressors = None,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        pairs: Pairs = None,
        **options: Unpack[DataOptions],
    ) -> FitType:
        """Fit one model in each window, with its statistics, predictions and plots.

        Parameters
        ----------
        estimator : Estimator
            Such as ``OLS()``, ``TLS()``, ``PCR(3)``, ``PLSR(2)`` or ``Ridge()``.
        y : label or list of labels, optional
            The targets. By default, every column that the call does not otherwise use.
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
        cov_type : {"jackknife", "nonrobust", "HC0", "HAC", "cluster"}, default "jackknife"
            The covariance estimator. All but the first are for OLS only, and equal statsmodels'.
        cov_kwds : dict, optional
            ``{"maxlags": 6}`` for "HAC". ``{"groups": label}`` for "cluster", with one column
            label or a list of two.
        pairs : list of (target, regressor) labels or "all", optional
            In place of `x`: fit each pair, with the terms ``const`` and ``slope``. "all" is each
            pair of the columns in `y`. Under xarray it can name a dimension.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

        Returns
        -------
        Fit
            Its attributes are computed on first use.

        Raises
        ------
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor import PLSR
        >>> from pcareg_accessor.sample import factors, returns
        >>> fit = returns.pcareg.rolling(60).fit(PLSR(2), "Utils", factors)
        >>> fit.status.iloc[[0, -1]].tolist()
        ['too_few_rows', 'ok']
        """
        _check_estimator(estimator)
        covariance = create_covariance_estimator(estimator, cov_type, cov_kwds)
        methods = Methods([estimator], covariance)
        evaluator = self._create_evaluator(Arguments(y, x, options, pairs), methods)
        return cast(FitType, evaluator.create_fit(estimator, covariance))

    def pca(
        self,
        x: Regressors = None,
        *,
        n_components: float,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> FitType:
        """Find the principal components of `x` in each window.

        Parameters
        ----------
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
        n_components : int or float
            A count, or a fraction of the variance to reach.
        scale : bool, default True
            Standardise the columns within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        **options
            ``weights``, ``on``, ``dim`` and ``feature_dim``, as for `ols`.

        Returns
        -------
        PCAFit
            It has the components, and each column's `fittedvalues`, `resid` and `zscore`.

        Raises
        ------
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor.sample import industries, returns
        >>> returns.pcareg.pca(industries, n_components=2).x_explained.round(2).to_dict()
        {1: 0.69, 2: 0.07}
        """
        estimator = PCA(n_components, scale=scale, missing=missing)
        evaluator = self._create_evaluator(Arguments(None, x, options), Methods([estimator]))
        return cast(FitType, evaluator.create_fit(estimator, Jackknife()))

    def compare(
        self,
        y: LabelSelection = None,
        x: Regressors = None,
        n_components: ComponentCount | None = None,
        estimators: Mapping[str, Estimator | AnyFit] | None = None,
        check: Check = "auto",
        score_from: TimeLabel | None = None,
        **options: Unpack[DataOptions],
    ) -> ComparisonType:
        """Compare TLS, PCR and PLSR with OLS out of sample, and check OLS against statsmodels.

        Parameters
        ----------
        y : label or list of labels, optional
            The targets. By default, every column that the call does not otherwise use.
        x : label, list, dict, array, or pandas or xarray object, optional
            The regressors: labels, data that are matched by time, or a dict of either by term, in
            which a DataFrame has a column for each target. By default, every unused column.
            A categorical one becomes indicators, and is never implied.
        n_components : int, float or "cv", optional
            For PCR and PLSR. With one regressor they equal OLS, and are omitted.
        estimators : mapping of names to estimators or fits, optional
            The methods to compare with OLS instead. A `Fit` of the same rows and targets keeps
            its own window and regressors.
        check : int, "auto" or "all", default "auto"
            The maximum number of windows that statsmodels fits, spread over targets, groups and
            times. "auto" is 250, or fewer if the windows are very large.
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
        KeyError
            If a label is not in the data.
        TypeError
            If an argument has the wrong type, or a column is not numeric.
        ValueError
            If an argument is out of range, the times are ambiguous, or the result is too large.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> comparison = returns.pcareg.rolling(120).compare("Manuf", "MktRF")
        >>> comparison.scores["rmse"].round(4).to_dict()
        {'ols': 0.0189, 'tls': 0.0189}
        """
        if estimators is not None and not isinstance(estimators, Mapping):
            raise TypeError(
                f'estimators must be a dict such as {{"pcr": PCR(2)}}, not {estimators!r}.'
            )
        given = [method for method in (estimators or {}).values() if not isinstance(method, Fit)]
        for estimator in given:
            _check_estimator(estimator)
        given += [] if "ols" in (estimators or {}) else [OLS()]
        evaluator = self._create_evaluator(Arguments(y, x, options), Methods(given, Jackknife()))
        copied = None if estimators is None else dict(estimators)
        settings = ComparisonOptions(n_components, copied, check, score_from)
        return cast(ComparisonType, evaluator.create_comparison(settings))


def _check_estimator(estimator: object) -> None:
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"An estimator is an object such as OLS(), TLS(), PCR(3) or PLSR(2), not {estimator!r}."
        )
