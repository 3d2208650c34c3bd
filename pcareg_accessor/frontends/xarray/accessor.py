"""``Dataset.pcareg`` and ``DataArray.pcareg``."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Unpack, cast

import xarray as xr

from ...estimators import Missing
from ...results.comparison import Comparison
from ...results.fit import Fit
from ...windows import spec
from ...windows.indexers import Closed, Duration
from ...windows.spec import At, TimeOptions, Window, WindowLength, WindowOptions
from ..base import EstimatorMethods
from ..dimensions import Pool
from ..target import TargetMethods
from ..variables import DataOptions
from .source import XarraySource, check_dimension

type DatasetFit = Fit[xr.Dataset, xr.DataArray, xr.DataArray]
type DatasetComparison = Comparison[xr.Dataset, xr.Dataset, DatasetFit]
type WindowedDataset = EstimatorMethods[xr.Dataset, DatasetFit, DatasetComparison]


class DimensionWindowMethods[Windowed](ABC):
    """The choice of a window along one dimension of an xarray object."""

    _source: XarraySource

    @abstractmethod
    def _wrap_window(self, source: XarraySource) -> Windowed: ...

    def _add_window(self, dim: Hashable, window: Window, pool: Pool) -> Windowed:
        return self._wrap_window(XarraySource(self._source.data, dim, window, copy.copy(pool)))

    def rolling(
        self,
        dim: Mapping[str, WindowLength] | Mapping[Hashable, WindowLength] | None = None,
        min_periods: int | None = None,
        *,
        closed: Closed | None = None,
        halflife: float | Duration | None = None,
        pool: Pool = False,
        **arguments: WindowLength | At | Hashable,
    ) -> Windowed:
        """Use a window of fixed length that ends on each time, as in ``rolling(time=252)``.

        Parameters
        ----------
        dim : mapping, optional
            One dimension and its window: rows (``252``), a duration (``"90D"``) or calendar
            periods (``"60M"``). It can be given as a keyword instead.
        min_periods : int, optional
            The valid rows that a fit needs. The default is a full window of a row count, and
            otherwise 20, or twice the number of parameters if that is more.
        closed : {"right", "left", "both", "neither"}, default "right"
            Which ends belong to the window, as in pandas.
        halflife : float or duration, optional
            Weight the window's rows by their age.
        on : label, optional
            The column, index level or coordinate that holds time, if the index does not.
        step : int, optional
            Solve only every nth time.
        at : str or list of dates, optional
            Solve only the last time of each period (``"ME"``), or the last up to each date.
        horizon : int, default 0
            A row's target is known only this many times later, so windows end that much earlier.
        allow_duplicates : bool, default False
            Accept repeated times within a group, in the order given.
        pool : label, list of labels or bool, default False
            Fit one model to all the positions along these dimensions, such as ``"ticker"``. True
            is every dimension but those of time and features.

        Returns
        -------
        EstimatorMethods
            The windowed data, with ``ols``, ``tls``, ``pcr``, ``plsr``, ``fit`` and the others.

        Raises
        ------
        TypeError
            If an argument has the wrong type.
        ValueError
            If an argument is out of range, or conflicts with another.

        Examples
        --------
        >>> from pcareg_accessor.sample import cube
        >>> betas = cube.pcareg.rolling(time=60).ols("ret", "factors", feature_dim="factor")
        >>> betas["factors"].dims
        ('time', 'ticker', 'factor')
        """
        lengths: dict[Hashable, object] = dict(dim.items()) if isinstance(dim, Mapping) else {}
        dims = [name for name in arguments if name in self._source.data.dims]
        # An option may be named like a dimension. It is the window only if nothing else is.
        for name in [n for n in dims if n not in WindowOptions.__optional_keys__] or (
            [] if lengths else dims
        ):
            lengths[name] = arguments.pop(name)
        unmatched = [name for name in arguments if name not in WindowOptions.__optional_keys__]
        if not lengths and unmatched:
            check_dimension(self._source.data, unmatched[0], "The window")
        if len(lengths) != 1 or not isinstance(dim, Mapping | None):
            raise TypeError("Name one dimension with its window, as in rolling(time=252).")
        ((time_dim, length),), options = lengths.items(), _add_pool(arguments, pool)
        window = spec.create_rolling_window(
            cast(WindowLength, length), min_periods, closed, halflife, options
        )
        return self._add_window(time_dim, window, pool)

    def expanding(
        self,
        dim: Hashable = "time",
        min_periods: int | None = None,
        *,
        pool: Pool = False,
        **options: Unpack[TimeOptions],
    ) -> Windowed:
        """Use all the times up to each one.

        Parameters
        ----------
        dim : label, default "time"
            The dimension of the rows.
        min_periods : int, optional
            The valid rows that a fit needs. The default is a full window of a row count, and
            otherwise 20, or twice the number of parameters if that is more.
        **options
            ``on``, ``step``, ``at``, ``horizon``, ``allow_duplicates`` and ``pool``, as for
            `rolling`.

        Returns
        -------
        EstimatorMethods
            The windowed data, with ``ols``, ``tls``, ``pcr``, ``plsr``, ``fit`` and the others.

        Raises
        ------
        TypeError
            If an argument has the wrong type.
        ValueError
            If an argument is out of range, or conflicts with another.

        Examples
        --------
        >>> from pcareg_accessor.sample import cube
        >>> list(cube.pcareg.expanding("time").ols("ret", "MktRF"))
        ['const', 'MktRF']
        """
        return self._add_window(
            dim, spec.create_expanding_window(min_periods, _add_pool(options, pool)), pool
        )

    def ewm(
        self,
        dim: Hashable = "time",
        *,
        halflife: float | Duration | None = None,
        span: float | None = None,
        com: float | None = None,
        alpha: float | None = None,
        min_periods: int | None = None,
        pool: Pool = False,
        **options: Unpack[TimeOptions],
    ) -> Windowed:
        """Use all the times up to each one, with weights that decay exponentially with age.

        Parameters
        ----------
        dim : label, default "time"
            The dimension of the rows.
        halflife : float or duration, optional
            The age at which a row's weight halves, in rows or as a duration.
        span, com, alpha : float, optional
            The decay as pandas defines it. Give exactly one of the four.
        min_periods : int, optional
            The valid rows that a fit needs. The default is a full window of a row count, and
            otherwise 20, or twice the number of parameters if that is more.
        **options
            ``on``, ``step``, ``at``, ``horizon``, ``allow_duplicates`` and ``pool``, as for
            `rolling`.

        Returns
        -------
        EstimatorMethods
            The windowed data, with ``ols``, ``tls``, ``pcr``, ``plsr``, ``fit`` and the others.

        Raises
        ------
        TypeError
            If an argument has the wrong type.
        ValueError
            If an argument is out of range, or conflicts with another.

        Examples
        --------
        >>> from pcareg_accessor.sample import cube
        >>> cube.pcareg.ewm("time", halflife=36).ols("ret", "MktRF")["MktRF"].shape
        (819, 12)
        """
        decay = {"halflife": halflife, "span": span, "com": com, "alpha": alpha}
        return self._add_window(
            dim, spec.create_ewm_window(decay, min_periods, _add_pool(options, pool)), pool
        )


def _add_pool(options: Mapping[str, object], pool: Pool) -> WindowOptions:
    return cast(WindowOptions, options if pool is False else {**options, "pool": True})


class DatasetAccessor(
    DimensionWindowMethods[WindowedDataset],
    EstimatorMethods[xr.Dataset, DatasetFit, DatasetComparison],
):
    """``Dataset.pcareg``: an optional window, then an estimator. Other dimensions broadcast.

    With no window, pass ``dim=`` to the estimator if the rows are not along time.
    """

    _source: XarraySource

    def __init__(self, dataset: xr.Dataset) -> None:
        super().__init__(XarraySource(dataset))

    def _wrap_window(self, source: XarraySource) -> WindowedDataset:
        return EstimatorMethods(source)


class ArrayMethods(TargetMethods[xr.Dataset, DatasetFit, DatasetComparison]):
    """A DataArray with any window. It is the target, or what ``pca`` decomposes."""

    def pca(
        self,
        *,
        n_components: float,
        scale: bool = True,
        missing: Missing = "drop_rows",
        **options: Unpack[DataOptions],
    ) -> DatasetFit:
        """Find the principal components of the array along `feature_dim`, in each window.

        Parameters
        ----------
        n_components : int or float
            A count, or a fraction of the variance to reach.
        scale : bool, default True
            Standardise the columns within each window.
        missing : {"drop_rows", "drop_columns"}, default "drop_rows"
            What a missing value of a regressor excludes from a window: its row or its column.
        weights : Series, DataArray or array, optional
            Row weights, each at least 0. They are matched as `x` is.
        on, dim, feature_dim : label, optional
            As for a DataFrame or a Dataset.

        Returns
        -------
        Fit
            It has the components, and each column's `fittedvalues`, `resid` and `zscore`.

        Raises
        ------
        TypeError
            If `feature_dim` is omitted, or an argument has the wrong type.
        ValueError
            If an argument is out of range.

        Examples
        --------
        >>> from pcareg_accessor.sample import cube
        >>> pca = cube["ret"].pcareg.rolling(time=60).pca(n_components=2, feature_dim="ticker")
        >>> pca.x_explained.dims
        ('time', 'component')
        """
        if options.get("feature_dim") is None:
            raise TypeError('pca needs the dimension to decompose, as in feature_dim="ticker".')
        return self._methods.pca(
            self._target, n_components=n_components, scale=scale, missing=missing, **options
        )


class DataArrayAccessor(DimensionWindowMethods[ArrayMethods], ArrayMethods):
    """``DataArray.pcareg``: as for a Dataset, with the array as the target."""

    _source: XarraySource

    def __init__(self, array: xr.DataArray) -> None:
        super().__init__(XarraySource(array))

    def _wrap_window(self, source: XarraySource) -> ArrayMethods:
        return ArrayMethods(source)
