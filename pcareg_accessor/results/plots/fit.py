"""``Fit.plot``."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ...engine.spec import WEAK, FloatArray
from ...estimation import components, intervals
from ...estimation.estimates import Estimates
from ...estimation.problem import build_index
from .. import lookup
from ..base import require_output
from ..lookup import LabelOrList
from . import axes as style
from . import coefficients, geometry
from .axes import Panels
from .selection import Selection, Terms, compute_quantiles, select_terms


class FitPlots:
    """The plots of a `Fit`. A few series get a line each, and many get their median."""

    def __init__(self, estimates: Estimates) -> None:
        self._estimates, self._estimator = estimates, estimates.estimator

    def __call__(
        self,
        terms: Terms = None,
        *,
        bands: bool = False,
        alpha: float = 0.05,
        target: LabelOrList = None,
        group: LabelOrList = None,
        ax: Panels | None = None,
        figsize: tuple[float, float] | None = None,
        **coords: LabelOrList,
    ) -> Panels:
        """Plot the coefficients through time, or as bars for a whole sample.

        Windows whose status is ``weak`` are shaded.

        Parameters
        ----------
        terms : label or list of labels, optional
            The terms to show. By default up to the ten largest slopes.
        bands : bool, default False
            Add confidence intervals, for up to ten series.
        alpha : float, default 0.05
            The intervals have the nominal coverage 1 - `alpha`.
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
        >>> from pcareg_accessor import PLSR
        >>> from pcareg_accessor.sample import factors, returns
        >>> fit = returns.pcareg.rolling(120).fit(PLSR(2), "Utils", factors)
        >>> fit.plot(bands=True).get_ylabel()
        'coefficient'
        """
        estimates, color = self._estimates, self._estimator.color
        selection = Selection(estimates.problem, target, group, coords)
        times, has_many = selection.times, len(selection.names) > style.MAXIMUM_LINES
        if bands and has_many:
            raise ValueError(
                f"bands=True needs at most {style.MAXIMUM_LINES} series. Select some with target= "
                "or group=."
            )
        (params,) = estimates.compute_outputs(["params"])
        first = int(
            estimates.options.intercept and terms is None
        )  # its units differ from a slope's
        maximum_count = None if times is None else style.MAXIMUM_LINES
        indices = [
            first + i
            for i in select_terms(estimates.terms[first:], terms, params[first:], maximum_count)
        ]
        shown, values, limits = (
            estimates.terms[indices],
            selection.arrange_values(params[indices]),
            None,
        )
        if bands:
            limits = selection.arrange_values(
                intervals.compute_intervals(estimates, alpha)[:, indices]
            )
        is_single = len(selection.names) == 1
        panels = style.create_panels(1 if is_single or times is None else len(indices), ax, figsize)
        if times is None:
            coefficients.draw_whole_sample(panels[0], selection, shown, values, limits, color)
        elif is_single:
            limits = None if limits is None else limits[:, :, 0]
            coefficients.draw_one_series(panels[0], times, shown, values[:, 0], limits, color)
        else:
            for i, panel in enumerate(panels):
                panel.set_ylabel(style.escape_label(shown[i]))
                term_limits = None if limits is None else limits[:, i]
                coefficients.draw_many_series(
                    panel, times, selection.names, values[i], term_limits, color, i == 0
                )
        if times is not None and not has_many:
            is_weak = (
                selection.arrange_values(estimates.compute_outputs(["status"])[0]) == WEAK
            ).any(axis=0)
            for panel in panels:
                coefficients.shade_times(panel, times, is_weak, "#777777", 0.15)
        else:
            is_weak = np.zeros(0, bool)
        title = selection.build_title(repr(self._estimator), "median and spread of" * has_many)
        if terms is None and len(indices) < len(estimates.problem.regressors):
            title += f"\nthe {len(indices)} largest slopes"
        has_infinite = limits is not None and bool(np.isinf(limits).any())
        infinite_note = "dotted" if times is None else "pale full-height band"
        notes = ["grey: weak"] * bool(is_weak.any()) + [
            f"{infinite_note}: infinite interval"
        ] * has_infinite
        title += f"\n({'; '.join(notes)})" * bool(notes)
        return style.finish_panels(panels, title, ax is None)

    def loadings(
        self,
        component: int | list[int] | None = None,
        *,
        kind: Literal["line", "heatmap"] | None = None,
        target: LabelOrList = None,
        group: LabelOrList = None,
        ax: Panels | None = None,
        figsize: tuple[float, float] | None = None,
        **coords: LabelOrList,
    ) -> Panels:
        """Plot the loadings through time, or as a heat map for a whole sample.

        Parameters
        ----------
        component : int or list of int, optional
            The components to show, from 1. By default the first three.
        kind : {"line", "heatmap"}, optional
            By default up to ten terms get lines, and more get a heat map.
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
        >>> from pcareg_accessor.sample import industries, returns
        >>> len(returns.pcareg.rolling(120).pca(industries, n_components=2).plot.loadings())
        2
        """
        if kind not in (None, "line", "heatmap"):
            raise ValueError(f'kind must be "line" or "heatmap", not {kind!r}.')
        require_output(self._estimator, "x_loadings", "plot.loadings")
        estimates = self._estimates
        selection = Selection(estimates.problem, target, group, coords)
        loadings, times = components.compute_signed_output(estimates, "x_loadings"), selection.times
        terms, numbers = (
            list(components.build_component_terms(estimates)),
            components.build_component_index(estimates),
        )
        if component is None:
            used = np.flatnonzero(np.isfinite(loadings).any(axis=(1, 2, 3, 4))).tolist() or [0]
            indices = used[: style.MAXIMUM_PANELS if times is None else 3]
        else:
            indices = [
                lookup.get_label_index(numbers, c, "component", "a component")
                for c in np.ravel(component)
            ]
        values = compute_quantiles(selection.arrange_values(loadings[indices]), 0.5)
        panels = style.create_panels(1 if times is None else len(indices), ax, figsize, height=2.8)
        if times is None:
            style.draw_heat_map(
                panels[0], values[..., 0].T, terms, list(numbers[indices]), "loading"
            )
            panels[0].set(xlabel="component", ylabel="term")
        else:
            for panel, index, paths in zip(panels, indices, values, strict=True):
                panel.set_ylabel(f"component {index + 1}")
                if kind == "heatmap" or (kind is None and len(terms) > style.MAXIMUM_LINES):
                    style.draw_heat_map(panel, paths, terms, times, "loading")
                    continue
                handles = coefficients.draw_lines(panel, times, paths, terms)
                if panel is panels[0]:
                    style.add_legend(panel, handles, terms)
        title = selection.build_title(f"Loadings: {self._estimator!r}", "median of")
        return style.finish_panels(panels, title, ax is None)

    def explained(
        self,
        *,
        target: LabelOrList = None,
        group: LabelOrList = None,
        ax: Panels | None = None,
        figsize: tuple[float, float] | None = None,
        **coords: LabelOrList,
    ) -> Panels:
        """Plot the fraction of variance that each component explains, and their total.

        Parameters
        ----------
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
        >>> from pcareg_accessor.sample import industries, returns
        >>> returns.pcareg.pca(industries, n_components=5).plot.explained().get_xlabel()
        'component'
        """
        estimator = self._estimator
        require_output(estimator, "x_loadings", "plot.explained")
        selection = Selection(self._estimates.problem, target, group, coords)
        subjects = {
            "x_explained": "all columns"
            if estimator.components_include_target
            else "the regressors"
        }
        if "y_explained" in estimator.outputs:
            subjects["y_explained"] = "the target"
        panels = style.create_panels(len(subjects), ax, figsize, height=2.8)
        outputs = self._estimates.compute_outputs(list(subjects))
        for panel, subject, values in zip(panels, subjects.values(), outputs, strict=True):
            self._draw_fractions(
                panel, selection, compute_quantiles(selection.arrange_values(values), 0.5)
            )
            panel.set(ylabel=f"variance of {subject}", ylim=(0, 1.02))
            panel.yaxis.set_major_formatter(PercentFormatter(1))
        panels[0].legend(fontsize="small", ncols=2)
        title = selection.build_title(f"Variance explained: {estimator!r}", "median of")
        return style.finish_panels(panels, title, ax is None)

    def _draw_fractions(self, panel: Axes, selection: Selection, fractions: FloatArray) -> None:
        fractions = fractions[: max(1, np.isfinite(fractions).any(axis=1).sum())]
        totals = np.where(np.isnan(fractions[0]), np.nan, np.nancumsum(fractions, axis=0))
        if selection.times is None:
            positions = np.arange(len(fractions))
            panel.bar(positions, fractions[:, 0], color=self._estimator.color, label="each")
            panel.plot(
                positions, totals[:, 0], "o-", color="black", markersize=3, label="cumulative"
            )
            style.set_tick_labels(panel.xaxis, (positions + 1).tolist())
            panel.set_xlabel("component")
            return
        labels = [f"component {i + 1}" for i in range(min(len(fractions), 5))]
        layers = np.where(np.isnan(totals[0]), np.nan, np.nan_to_num(fractions))
        panel.stackplot(selection.times, layers, labels=labels, alpha=0.7)
        coefficients.draw_lines(panel, selection.times, totals[-1:], ["cumulative"], ["black"])

    def geometry(self, *, ax: Axes | None = None) -> Axes:
        """Plot the OLS and TLS lines with their residuals, or the TLS plane of two regressors.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            Where to draw. By default a new figure.

        Returns
        -------
        Axes or array of Axes
            An array if there are several panels.

        Raises
        ------
        ValueError
            If this is not one solved whole-sample fit. Select one with ``fit.window(time)``.

        Examples
        --------
        >>> from pcareg_accessor import TLS
        >>> from pcareg_accessor.sample import returns
        >>> returns["2012":].pcareg.fit(TLS(), "Manuf", "Chems").plot.geometry().get_ylabel()
        'Manuf'
        """
        return geometry.draw_fit(geometry.GeometryData(self._estimates, "plot.geometry()"), ax)

    def objective(self, term: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """Plot the OLS and TLS losses against one slope.

        Parameters
        ----------
        term : label, optional
            The regressor whose slope varies. By default the first.
        ax : Axes or array of Axes, optional
            Where to draw. By default a new figure.

        Returns
        -------
        Axes or array of Axes
            An array if there are several panels.

        Raises
        ------
        ValueError
            If this is not one solved whole-sample fit. Select one with ``fit.window(time)``.

        Examples
        --------
        >>> from pcareg_accessor import TLS
        >>> from pcareg_accessor.sample import returns
        >>> returns.pcareg.fit(TLS(), "Manuf", "Chems").plot.objective().get_xlabel()
        'slope on Chems'
        """
        data = geometry.GeometryData(self._estimates, "plot.objective()")
        terms, description = build_index(data.names[:-1], "term"), "a regressor with a slope"
        index = 0 if term is None else lookup.get_label_index(terms, term, "term", description)
        return geometry.draw_objective(data, index, ax)

    def covariance(self, *, ax: Panels | None = None) -> Panels:
        """Plot the covariance matrix of the regressors and the target, and its eigenvectors.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            Where to draw. By default a new figure.

        Returns
        -------
        Axes or array of Axes
            An array if there are several panels.

        Raises
        ------
        ValueError
            If this is not one solved whole-sample fit. Select one with ``fit.window(time)``.

        Examples
        --------
        >>> from pcareg_accessor import TLS
        >>> from pcareg_accessor.sample import factors, returns
        >>> len(returns.pcareg.fit(TLS(), "Manuf", factors).plot.covariance())
        2
        """
        return geometry.draw_covariance(
            geometry.GeometryData(self._estimates, "plot.covariance()"), ax
        )


class DecompositionPlots(FitPlots):
    """The plots of a `PCAFit`, which has no coefficients."""

    __call__ = FitPlots.explained  # type: ignore[assignment]
