"""`PCAFit`: the result of ``pca``, which models its own columns and has no target."""

from functools import partial
from typing import cast, override

import xarray as xr

from ..estimation import prediction, projection
from ..estimation.executors import RowMapping
from ..estimation.problem import Labels
from .fit import AnyArray, AnyTable, Fit
from .summary import Summary, summarise_decomposition
from .tables import build_decomposition_dataset
lazy from .plots.fit import DecompositionPlots

_ROW_FUNCTIONS = frozendict(
    fittedvalues=projection.compute_projections,
    predicted=projection.compute_projections,
    resid=projection.compute_residuals,
    zscore=projection.compute_residuals,
)


class PCAFit[ByTerm = AnyTable, ByWindow = AnyArray | float | str, ByRow = AnyArray](
    Fit[ByTerm, ByWindow, ByRow]
):
    """Principal components over every window, as returned by ``pca``.

    `fittedvalues` and `predict` project each row on the components. They, `resid`, `resid_std` and
    `zscore` have a value for each column. It has no coefficients.

    Examples
    --------
    >>> from pcareg_accessor.sample import industries, returns
    >>> returns.pcareg.rolling(60).pca(industries, n_components=2).resid.shape
    (819, 12)
    """

    @property
    @override
    def resid_std(self) -> ByWindow:
        """The weighted standard deviation of each column's residuals."""
        values, terms = self._estimates.copy_output("column_resid_std"), self._problem.build_terms()
        return cast(ByWindow, self._labels.label_array(values, [terms], "resid_std"))

    @override
    def _evaluate_rows(
        self, name: str, mapping: RowMapping, labels: Labels, by_row: bool, is_new: bool = False
    ) -> ByRow:
        function = _ROW_FUNCTIONS[name]
        inputs = [*projection.OUTPUTS, *self._estimates.mask_outputs]
        if name == "zscore":
            function = partial(prediction.compute_zscores, function)
            inputs.insert(0, "column_resid_std")
        values = prediction.evaluate_rows(self._estimates, function, mapping, inputs)
        terms = self._problem.build_terms()
        return cast(ByRow, labels.label_array(values, [terms], name, by_row=by_row))

    @override
    def _summarise(self) -> Summary:
        return summarise_decomposition(self._estimates)

    @override
    def _build_dataset(self) -> xr.Dataset:
        return build_decomposition_dataset(self._estimates)

    @property
    @override
    def plot(self) -> DecompositionPlots:
        """The plots: call it for the explained variance, or call one of its methods."""
        self._problem.require_in_memory("A plot")
        return DecompositionPlots(self._estimates)
