"""The results of a `Fit` that have a value for each row."""

from functools import partial
from typing import cast

from ..estimation import prediction
from ..estimation.executors import ArrayFunction, RowMapping
from ..estimation.predictors import create_predictor
from ..estimation.problem import Labels
from ..validation import check_integer, is_integer
from .base import Extent, NewData, ResultBase, output


class RowResults[ByTerm, ByWindow, ByRow](ResultBase[ByTerm, ByWindow, ByRow]):
    def _evaluate_rows(
        self, name: str, mapping: RowMapping, labels: Labels, by_row: bool, is_new: bool = False
    ) -> ByRow:
        """If `is_new`, the rows are not those that the fit was given."""
        predictor = create_predictor(self._estimates, name not in ("fittedvalues", "resid"), is_new)
        functions: dict[str, ArrayFunction] = {
            "fittedvalues": predictor.compute_predictions,
            "predicted": predictor.compute_predictions,
            "resid": predictor.compute_residuals,
            "hedged": predictor.compute_hedged_returns,
            "zscore": partial(prediction.compute_zscores, predictor.compute_residuals),
        }
        if not is_new:
            mapping = predictor.annotate_rows(mapping, self._problem.schedule.bounds)
        inputs = [*["resid_std"] * (name == "zscore"), *predictor.outputs]
        values = prediction.evaluate_rows(self._estimates, functions[name], mapping, inputs)
        return cast(ByRow, labels.label_array(values, name=name, by_row=by_row))

    def _evaluate_in_sample(self, name: str) -> ByRow:
        mapping, schedule = prediction.map_in_sample_rows(self._problem), self._problem.schedule
        return self._evaluate_rows(name, mapping, self._labels, schedule.has_many_rows_per_window)

    def _map_lagged_rows(self, lag: int | None) -> RowMapping:
        schedule = self._problem.schedule
        if lag is not None and check_integer("lag", lag, 0) and schedule.is_full_sample:
            raise ValueError(
                f"A whole-sample fit has no earlier coefficients for lag={lag}. Omit lag, or use "
                "a window."
            )
        return prediction.map_lagged_rows(
            self._problem, schedule.default_lag if lag is None else int(lag)
        )

    def _evaluate_lagged(self, name: str, lag: int | None) -> ByRow:
        return self._evaluate_rows(name, self._map_lagged_rows(lag), self._labels, by_row=True)

    @property
    @output(Extent.IN_SAMPLE_ROW)
    def fittedvalues(self) -> ByRow:
        """Each row's regressors times its own window's coefficients. ``pca``: its projection."""
        return self._evaluate_in_sample("fittedvalues")

    @property
    @output(Extent.IN_SAMPLE_ROW)
    def resid(self) -> ByRow:
        """The target minus `fittedvalues`: a pair's spread."""
        return self._evaluate_in_sample("resid")

    @property
    @output(Extent.IN_SAMPLE_ROW)
    def orthogonal_resid(self) -> ByRow:
        """TLS: the distance to the plane, in the space where it was fitted, signed like `resid`."""
        distances = prediction.compute_orthogonal_residuals(self._estimates)
        return self._label_in_sample(distances, "orthogonal_resid")

    @output()
    def predict(
        self,
        data: NewData | int | None = None,
        lag: int | None = None,
    ) -> ByRow:
        """Predict each row's target out of sample, from earlier coefficients.

        For ``pca``, project each row on earlier components instead.

        Parameters
        ----------
        data : DataFrame, Series, Dataset, DataArray, array or dict, optional
            New rows to apply a whole-sample fit to.
        lag : int, optional
            The age of the coefficients, in distinct times of the row's group. By default 1, or 0
            under a ``horizon``. With ``step`` or ``at``, the latest solved window by then applies.

        Returns
        -------
        Series, DataFrame or DataArray
            A prediction for every row and target.

        Raises
        ------
        ValueError
            If `lag` is negative, or positive for a whole-sample fit.
            Also if `data` is given to a fit with windows.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import factors, returns
        >>> fit = returns[:"2016"].pcareg.fit(OLS(), "Utils", factors)
        >>> fit.predict(returns["2017":]).round(3).tolist()
        [0.01, 0.023, -0.006]
        """
        if is_integer(data) and lag is None:
            return self.predict(lag=data)
        if data is None:
            return self._evaluate_lagged("predicted", lag)
        self._map_lagged_rows(lag)
        return self._evaluate_rows(
            "predicted", *self._map_new_rows(data, "predict"), by_row=True, is_new=True
        )

    @output()
    def hedged(self, lag: int | None = None) -> ByRow:
        """Subtract earlier slopes times the regressors from the target. For returns, not levels.

        Parameters
        ----------
        lag : int, optional
            The age of the coefficients, in distinct times of the row's group. By default 1, or 0
            under a ``horizon``. With ``step`` or ``at``, the latest solved window by then applies.

        Returns
        -------
        Series, DataFrame or DataArray
            A hedged return for every row and target.

        Raises
        ------
        ValueError
            If `lag` is negative, or positive for a whole-sample fit.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import returns
        >>> hedged = returns.pcareg.rolling(60).fit(OLS(), "Manuf", "MktRF").hedged()
        >>> bool(hedged.std() < returns["Manuf"].std() / 2)
        True
        """
        return self._evaluate_lagged("hedged", lag)

    @output()
    def zscore(self, lag: int = 0) -> ByRow:
        """Divide each residual by the residual standard deviation of the window that gave it.

        Parameters
        ----------
        lag : int, default 0
            The age of the window, in distinct times of the row's group.

        Returns
        -------
        Series, DataFrame or DataArray
            A z-score for every row and target.

        Raises
        ------
        ValueError
            If `lag` is negative, or positive for a whole-sample fit.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import returns
        >>> z = returns.pcareg.rolling(60).fit(OLS(), "Manuf", "MktRF").zscore(lag=1)
        >>> round(float(z.std()), 1)
        1.1
        """
        return self._evaluate_lagged("zscore", lag)

    @output()
    def contributions(self, lag: int | None = None) -> ByTerm:
        """Split each prediction into its terms: each coefficient times its regressor.

        Parameters
        ----------
        lag : int, optional
            The age of the coefficients, in distinct times of the row's group. By default 1, or 0
            under a ``horizon``. With ``step`` or ``at``, the latest solved window by then applies.

        Returns
        -------
        DataFrame or Dataset
            For every row and target, terms that sum to ``predict(lag=lag)``.

        Raises
        ------
        ValueError
            If `lag` is negative, or positive for a whole-sample fit.

        Examples
        --------
        >>> from pcareg_accessor import OLS
        >>> from pcareg_accessor.sample import factors, returns
        >>> returns.pcareg.rolling(60).fit(OLS(), "Utils", factors).contributions().shape
        (819, 5)
        """
        predictor, mapping = create_predictor(self._estimates), self._map_lagged_rows(lag)
        values = prediction.evaluate_rows(
            self._estimates, predictor.compute_contributions, mapping, predictor.outputs
        )
        return cast(ByTerm, self._labels.label_array(values, [self._estimates.terms], by_row=True))
