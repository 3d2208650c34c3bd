"""``Comparison.plot``."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...engine.spec import FloatArray
from ...estimation import prediction
from ...estimation.compared_methods import ComparedMethod
from ...estimation.scores import compute_mean_errors
from ..lookup import LabelOrList
from . import axes as style
from . import coefficients
from .axes import Panels
from .selection import Selection, Terms, compute_quantiles, select_terms


class ComparisonPlots:
    """The plots of a `Comparison`. Many series are drawn as their median or their sum."""

    def __init__(self, methods: Mapping[str, ComparedMethod], terms: pd.Index) -> None:
        self._methods, self._terms = list(methods.values()), terms
        self._problem, self._names = methods["ols"].estimates.problem, list(methods)
        self._colors = style.assign_colors([method.estimates.estimator for method in self._methods])

    def __call__(
        self,
        terms: Terms = None,
        *,
        target: LabelOrList = None,
        group: LabelOrList = None,
        ax: Panels | None = None,
        figsize: tuple[float, float] | None = None,
        **coords: LabelOrList,
    ) -> Panels:
        """Plot a panel for each term, with a line for each method, or bars for a whole sample.

        Parameters
        ----------
        terms : label or list of labels, optional
            The terms to show. By default up to the twelve largest.
        target, group : label or list of labels, optional
            The series to show. By default all are shown.
        ax : Axes or array of Axes, optional
            Where to draw. By default a new figure.
        figsize : (float, float), optional
            The size of a new figure, in inches.
        **coords
            Under xarray, a label along each other dimension, such as ``ticker="KO"``.

        Returns
        -------
        Axes or array of Axes
            An array if there are several panels.

        Raises
        ------
        KeyError
            If a label is not in the fit.
        ValueError
            If there are no rows, or `ax` has too few panels.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> comparison = returns.pcareg.rolling(120).compare("Manuf", "MktRF")
        >>> [panel.get_ylabel() for panel in comparison.plot()]
        ['const', 'MktRF']
        """
        selection = Selection(self._problem, target, group, coords)
        all_terms, times = self._terms, selection.times
        params = [method.compute_outputs(["aligned_params"])[0] for method in self._methods]
        indices = select_terms(
            all_terms, terms, params[0], None if times is None else style.MAXIMUM_PANELS
        )
        arranged = [selection.arrange_values(values[indices]) for values in params]
        # (quantile, method, term, time)
        values = np.stack([compute_quantiles(each, [0.5, 0.25, 0.75]) for each in arranged], axis=1)
        panels = style.create_panels(1 if times is None else len(indices), ax, figsize)
        if times is None:
            whiskers = values[1:, ..., 0] if len(selection.names) > 1 else None
            coefficients.draw_bars(
                panels[0],
                all_terms[indices],
                values[0, ..., 0],
                self._names,
                self._colors,
                whiskers,
            )
        else:
            is_stable = [not method.estimates.estimator.has_heavy_tails for method in self._methods]
            for i, panel in enumerate(panels):
                paths = values[0, :, i]
                handles = coefficients.draw_lines(panel, times, paths, self._names, self._colors)
                handles[0].set(zorder=3, dashes=(3, 2))  # OLS is on top, and does not hide others
                panel.set_ylabel(style.escape_label(all_terms[indices[i]]))
                style.clip_outliers(panel, paths, paths[is_stable])
                if i == 0:
                    style.add_legend(panel, handles, self._names)
        title = selection.build_title("Coefficients", "median of")
        if terms is None and len(indices) < len(all_terms):
            title += f"\nthe {len(indices)} largest terms"
        return style.finish_panels(panels, title, ax is None)

    def errors(
        self,
        *,
        benchmark: Literal["ols", "mean"] = "ols",
        target: LabelOrList = None,
        group: LabelOrList = None,
        ax: Axes | None = None,
        figsize: tuple[float, float] | None = None,
        **coords: LabelOrList,
    ) -> Axes:
        """Plot each method's cumulative squared prediction error minus that of a benchmark.

        A falling line is predicting better than the benchmark.

        Parameters
        ----------
        benchmark : {"ols", "mean"}, default "ols"
            OLS, or the target's mean over the same window.
        target, group : label or list of labels, optional
            The series to show. By default all are shown.
        ax : Axes or array of Axes, optional
            Where to draw. By default a new figure.
        figsize : (float, float), optional
            The size of a new figure, in inches.
        **coords
            Under xarray, a label along each other dimension, such as ``ticker="KO"``.

        Returns
        -------
        Axes
            One panel, with errors summed over the series.

        Raises
        ------
        KeyError
            If a label is not in the comparison.
        ValueError
            If the comparison has no window.

        Examples
        --------
        >>> from pcareg_accessor.sample import returns
        >>> comparison = returns.pcareg.rolling(120).compare("Manuf", "MktRF")
        >>> comparison.plot.errors().get_xlabel()
        'date'
        """
        if self._problem.schedule.is_full_sample:
            raise ValueError("plot.errors() shows predictions, so it needs a window.")
        selection = Selection(self._problem, target, group, coords, by_row=True)
        assert selection.times is not None
        if benchmark not in ("ols", "mean"):
            raise ValueError(f'benchmark must be "ols" or "mean", not {benchmark!r}.')
        paths = self._compute_excess_errors(selection, benchmark)
        (panel,) = style.create_panels(1, ax, figsize)
        handles = coefficients.draw_lines(panel, selection.times, paths, self._names, self._colors)
        style.add_legend(panel, handles, self._names)
        # One diverging method would flatten the others, so it is clipped.
        sizes = np.nanmax(abs(paths), axis=1, initial=0)
        worst = sizes.argmax()
        if paths[worst, -1] > 10 * np.delete(sizes, worst).max(initial=0) > 0:
            others = np.delete(paths, worst, axis=0)
            low, high = np.nanmin(others), np.nanmax(others)
            panel.set_ylim(low - 0.1 * (high - low), high + 0.3 * (high - low))
            name = style.escape_label(self._names[worst])
            style.add_note(panel, f"{name} leaves the scale, and ends at {paths[worst, -1]:.3g}")
        name = "OLS" if benchmark == "ols" else "the mean"
        panel.set_ylabel(f"cumulative squared error minus that of {name}\n(below 0 is better)")
        style.finish_panels([panel], selection.build_title("Predictions", "sum of"), False)
        return panel

    def _compute_excess_errors(self, selection: Selection, benchmark: str) -> FloatArray:
        """Return cumulative sums as (method, time), over the rows that the scores cover."""
        ols, groups = self._methods[0], self._problem.schedule.row_order.groups
        errors = [
            prediction.evaluate_rows(
                m.estimates, m.predictor.compute_residuals, m.scored_rows, m.predictor.outputs
            )
            for m in self._methods
        ]
        mean_errors = prediction.evaluate_rows(
            ols.estimates, compute_mean_errors, ols.scored_rows, ["target_mean"]
        )
        squares = np.stack([*errors, mean_errors]) ** 2
        is_predicted, row_count = np.isfinite(squares), squares.shape[-1]
        codes = np.zeros(row_count, int) if groups is None else groups.codes
        by_group = pd.DataFrame(is_predicted.reshape(-1, row_count).T).groupby(codes)
        predicts_any_row = by_group.any().loc[codes].to_numpy().T.reshape(squares.shape)
        is_scored = (is_predicted | ~predicts_any_row).all(axis=0) & is_predicted[-1]
        excess = np.where(is_scored, squares[:-1] - squares[0 if benchmark == "ols" else -1], 0.0)
        paths = selection.arrange_values(excess, sums_rows=True).sum(axis=1).cumsum(axis=1)
        counts = selection.arrange_values(is_scored * 1.0, sums_rows=True).sum(axis=0).cumsum()
        return np.where(counts > 0, paths, np.nan)
