"""``DataFrame.pcareg`` and ``Series.pcareg``."""

from abc import ABC, abstractmethod
from typing import Unpack

import pandas as pd

from ...results.comparison import Comparison
from ...results.fit import Fit
from ...windows import spec
from ...windows.indexers import Closed, Duration
from ...windows.spec import WindowLength, WindowOptions
from ..base import EstimatorMethods
from ..target import TargetMethods
from .grouping import GroupKeys, GroupOptions, Levels
from .source import FrameSource

type FrameOrSeries = pd.DataFrame | pd.Series
type FrameFit = Fit[pd.DataFrame, FrameOrSeries, FrameOrSeries]
type FrameComparison = Comparison[pd.DataFrame, pd.DataFrame, FrameFit]
type WindowedFrame = EstimatorMethods[pd.DataFrame, FrameFit, FrameComparison]
type SeriesFit = Fit[pd.DataFrame, pd.Series, FrameOrSeries]
type SeriesComparison = Comparison[pd.DataFrame, pd.DataFrame, SeriesFit]
type WindowedSeries = TargetMethods[pd.DataFrame, SeriesFit, SeriesComparison]
type SampleFit = Fit[FrameOrSeries, FrameOrSeries | float | str, FrameOrSeries]
type SampleComparison = Comparison[FrameOrSeries, pd.DataFrame, SampleFit]


class WindowMethods[Windowed](ABC):
    """The choice of a window over the rows of a pandas object."""

    @abstractmethod
    def _add_window(self, window: spec.Window) -> Windowed: ...

    def rolling(
        self,
        window: WindowLength,
        min_periods: int | None = None,
        *,
        closed: Closed | None = None,
        halflife: float | Duration | None = None,
        **options: Unpack[WindowOptions],
    ) -> Windowed:
        """Use a window of fixed length that ends on each row.

        Parameters
        ----------
        window : int, duration, offset or str
            Rows (``252``), a duration (``"90D"``) or calendar periods (``"60M"``).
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
        pool : bool, default False
            Fit one model to all the rows of the window's times, such as those of every ticker.
            Lengths, `halflife`, `step` and `horizon` then count distinct times.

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
        >>> from pcareg_accessor.sample import returns
        >>> returns.pcareg.rolling("60M", at="YE").ols("Utils", "MktRF").tail(2).round(2)
        term        const  MktRF
        date
        2016-12-01   0.00   0.31
        2017-03-01   0.01   0.36
        """
        rolling = spec.create_rolling_window(window, min_periods, closed, halflife, options)
        return self._add_window(rolling)

    def expanding(
        self, min_periods: int | None = None, **options: Unpack[WindowOptions]
    ) -> Windowed:
        """Use all the rows up to each row.

        Parameters
        ----------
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
        >>> from pcareg_accessor.sample import returns
        >>> len(returns.pcareg.expanding(min_periods=800).ols("Utils", "MktRF").dropna())
        20
        """
        return self._add_window(spec.create_expanding_window(min_periods, options))

    def ewm(
        self,
        *,
        halflife: float | Duration | None = None,
        span: float | None = None,
        com: float | None = None,
        alpha: float | None = None,
        min_periods: int | None = None,
        **options: Unpack[WindowOptions],
    ) -> Windowed:
        """Use all the rows up to each row, with weights that decay exponentially with age.

        Parameters
        ----------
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
        >>> from pcareg_accessor.sample import returns
        >>> returns.pcareg.ewm(halflife="730D").tls("Manuf", "Chems").shape
        (819, 2)
        """
        decay = {"halflife": halflife, "span": span, "com": com, "alpha": alpha}
        return self._add_window(spec.create_ewm_window(decay, min_periods, options))


class GroupMethods[Grouped](ABC):
    _source: FrameSource

    @abstractmethod
    def _wrap_groups(self, source: FrameSource) -> Grouped: ...

    def groupby(
        self,
        by: GroupKeys = None,
        level: Levels = None,
        *,
        sort: bool = True,
        dropna: bool = True,
        observed: bool = True,
    ) -> Grouped:
        """Fit each group on its own rows.

        Parameters
        ----------
        by : label, array, Series, Grouper, function or a list of them, optional
            The keys, as pandas' ``groupby`` takes them.
        level : int, label or a list of them, optional
            Index levels to group by instead.
        sort : bool, default True
            Sort the groups in results that are indexed by group.
        dropna : bool, default True
            Give rows with a missing key no fit. If False, they form a group.
        observed : bool, default True
            Omit the categories that no row has.

        Returns
        -------
        FrameWindows or SeriesWindows
            The grouped data, with the window methods and the estimator methods.

        Raises
        ------
        KeyError
            If a key is not a column or an index level.

        Examples
        --------
        >>> from pcareg_accessor.sample import panel
        >>> betas = panel.pcareg.groupby("ticker").rolling(60, on="date").ols("ret", "MktRF")
        >>> betas.index.equals(panel.index)
        True
        """
        options = GroupOptions(sort=sort, dropna=dropna, observed=observed)
        return self._wrap_groups(self._source.add_grouping(by, level, options))


class FrameWindows[Coefficients, FitType, ComparisonType](
    WindowMethods[WindowedFrame], EstimatorMethods[Coefficients, FitType, ComparisonType]
):
    """A DataFrame with any groups. Estimate on the whole sample, or choose a window first."""

    _source: FrameSource

    def _add_window(self, window: spec.Window) -> WindowedFrame:
        return EstimatorMethods(self._source.add_window(window))


class FrameAccessor(
    GroupMethods[FrameWindows[pd.DataFrame, FrameFit, FrameComparison]],
    FrameWindows[FrameOrSeries, SampleFit, SampleComparison],
):
    """``DataFrame.pcareg``: optional groups, then an optional window, then an estimator."""

    _source: FrameSource

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(FrameSource(frame))

    def _wrap_groups(
        self, source: FrameSource
    ) -> FrameWindows[pd.DataFrame, FrameFit, FrameComparison]:
        return FrameWindows(source)


class SeriesWindows[Coefficients, FitType, ComparisonType](
    WindowMethods[WindowedSeries], TargetMethods[Coefficients, FitType, ComparisonType]
):
    """A Series with any groups. Estimate on the whole sample, or choose a window first."""

    _source: FrameSource

    def _add_window(self, window: spec.Window) -> WindowedSeries:
        return TargetMethods(self._source.add_window(window))


class SeriesAccessor(
    GroupMethods[SeriesWindows[pd.DataFrame, SeriesFit, SeriesComparison]],
    SeriesWindows[pd.Series, SampleFit, SampleComparison],
):
    """``Series.pcareg``: as for a DataFrame, with the Series as the target."""

    _source: FrameSource

    def __init__(self, series: pd.Series) -> None:
        super().__init__(FrameSource(series))

    def _wrap_groups(
        self, source: FrameSource
    ) -> SeriesWindows[pd.DataFrame, SeriesFit, SeriesComparison]:
        return SeriesWindows(source)
