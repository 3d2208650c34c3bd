"""The results of a `Fit` that describe its components."""

from typing import cast

import pandas as pd

from ..estimation import components
from ..estimation.prediction import map_in_sample_rows
from ..estimation.problem import Array
from .base import Extent, NewData, ResultBase, output


class ComponentResults[ByTerm, ByWindow, ByRow](ResultBase[ByTerm, ByWindow, ByRow]):
    @property
    def _component_index(self) -> pd.Index:
        return components.build_component_index(self._estimates)

    def _label_components(self, values: Array, name: str, shared: bool) -> ByRow:
        return cast(
            ByRow, self._labels.label_array(values, [self._component_index], name, shared=shared)
        )

    def _label_scalars(self, name: str) -> ByRow:
        return self._label_components(
            self._estimates.copy_output(name), name, self._estimates.is_joint
        )

    def _label_target_scalars(self, name: str) -> ByRow:
        return self._label_components(
            components.compute_signed_output(self._estimates, name), name, False
        )

    def _label_vectors(self, name: str) -> ByTerm:
        estimates = self._estimates
        values = components.compute_signed_output(estimates, name)
        axes = [self._component_index, components.build_component_terms(estimates)]
        return cast(ByTerm, self._labels.label_array(values, axes, shared=estimates.is_joint))

    def _label_scores(self, values: Array, name: str) -> ByRow:
        return self._label_in_sample(
            values, name, self._component_index, shared=self._estimates.is_joint
        )

    @property
    @output(Extent.WINDOW)
    def n_components(self) -> ByWindow:
        """PCR, PLSR: the number of components used."""
        counts = self._label_windows(self._estimates.copy_output("hyperparameter"), "n_components")
        return cast(ByWindow, int(counts)) if isinstance(counts, float) and counts >= 0 else counts

    @property
    @output(Extent.WINDOW)
    def x_explained(self) -> ByRow:
        """PCR, PLSR: each component's fraction of the regressors' variance."""
        return self._label_scalars("x_explained")

    @property
    @output(Extent.WINDOW)
    def y_explained(self) -> ByRow:
        """PCR, PLSR: each component's fraction of the target's variance."""
        return self._label_scalars("y_explained")

    @property
    @output(Extent.WINDOW)
    def eigenvalues(self) -> ByRow:
        """TLS (all), PCR (those kept): the components' variances, descending."""
        return self._label_scalars("eigenvalues")

    @property
    @output(Extent.WINDOW, needs_history=True)
    def x_loadings(self) -> ByTerm:
        """TLS (with the target last), PCR, PLSR: each column's coefficient on each score."""
        return self._label_vectors("x_loadings")

    @property
    @output(Extent.IN_SAMPLE_ROW, needs_history=True)
    def x_scores(self) -> ByRow:
        """TLS, PCR, PLSR: each row's coordinates along its own window's components."""
        return self._label_scores(
            components.compute_x_scores(self._estimates, map_in_sample_rows(self._problem)),
            "x_scores",
        )

    @output()
    def transform(self, data: NewData) -> ByRow:
        """Compute the component scores of new rows, under a whole-sample fit.

        Parameters
        ----------
        data : DataFrame, Series, Dataset, DataArray, array or dict
            The new rows, with the regressors under the labels that the fit used.

        Returns
        -------
        DataFrame or DataArray
            Labelled like `x_scores`.

        Raises
        ------
        KeyError
            If `data` lacks a regressor.
        ValueError
            If the fit has windows.

        Examples
        --------
        >>> from pcareg_accessor.sample import industries, returns
        >>> pca = returns[:"2016"].pcareg.pca(industries, n_components=2)
        >>> pca.transform(returns["2017":]).shape
        (3, 2)
        """
        mapping, labels = self._map_new_rows(data, "transform")
        scores = components.compute_x_scores(self._estimates, mapping)
        axes, shared = [self._component_index], self._estimates.is_joint
        return cast(ByRow, labels.label_array(scores, axes, "x_scores", by_row=True, shared=shared))

    @property
    @output(Extent.WINDOW, needs_history=True)
    def y_loadings(self) -> ByRow:
        """PCR, PLSR: the target's coefficients on the scores."""
        return self._label_target_scalars("y_loadings")

    @property
    @output(Extent.WINDOW, needs_history=True)
    def x_weights(self) -> ByTerm:
        """PLSR: the unit directions onto which the deflated regressors are projected."""
        return self._label_vectors("x_weights")

    @property
    @output(Extent.WINDOW, needs_history=True)
    def x_rotations(self) -> ByTerm:
        """PLSR: the matrix that maps the centred and scaled regressors to the scores."""
        return self._label_vectors("x_rotations")

    @property
    @output(Extent.WINDOW, needs_history=True)
    def y_weights(self) -> ByRow:
        """PLSR: the unit directions onto which the deflated targets are projected."""
        return self._label_target_scalars("y_weights")

    @property
    @output(Extent.IN_SAMPLE_ROW, needs_history=True)
    def y_scores(self) -> ByRow:
        """PLSR: each row's deflated targets, projected onto `y_weights`."""
        return self._label_scores(components.compute_y_scores(self._estimates), "y_scores")

    @property
    @output(Extent.WINDOW)
    def vip(self) -> ByTerm:
        """PLSR: each regressor's variable importance in projection. The squares average 1."""
        estimates, terms = self._estimates, self._problem.build_terms()
        values = components.compute_vip(estimates)
        return cast(
            ByTerm, self._labels.label_array(values, [terms], "vip", shared=estimates.is_joint)
        )
