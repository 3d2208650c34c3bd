"""Plots of a single fit that show what TLS minimises, and how that differs from OLS."""

from itertools import compress

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from mpl_toolkits.mplot3d import Axes3D

from ...engine.spec import FloatArray
from ...estimation.baseline import extract_sample
from ...estimation.covariance import Jackknife
from ...estimation.estimates import Estimates, create_executor
from ...estimation.subsets import restrict_to_regressors
from ...estimators import OLS, PCR, TLS
from ...validation import format_labels
from .. import lookup
from ..base import require_output
from . import axes as style
from .axes import Panels

_MAXIMUM_RESIDUALS = 40
_OLS_COLOR, _TLS_COLOR, _AXES_COLOR = OLS.color, TLS.color, PCR.color


class GeometryData:
    """A fit's rows as points, the target last, with the OLS and TLS planes through them.

    The regressors that a fit drops, or that add nothing to its rank, are `omitted`.
    """

    def __init__(self, estimates: Estimates, operation: str) -> None:
        problem, estimator = estimates.problem, estimates.estimator
        require_output(estimator, "params", operation)
        lookup.require_single_fit(problem, operation)
        is_excluded, solution = estimates.compute_outputs(["is_excluded", "solution"])
        is_omitted = ((is_excluded > 0) & (solution == 0)).ravel()[estimator.intercept :]
        self.omitted = list(compress(problem.regressors, is_omitted))
        if is_omitted.all():
            raise ValueError(f"No regressor varies on these rows, so {operation} has no plane.")
        if self.omitted:
            problem = restrict_to_regressors(problem, ~is_omitted)
        _, x, y, weights = extract_sample(problem.data, problem.schedule.bounds, 0, 0, 0)
        if len(y) < 2:
            raise ValueError(f"{operation} needs valid rows, and this fit has {len(y)}.")
        self.names = [*problem.regressors, problem.labels.series[0]]
        self.points = np.column_stack([x, y])
        self.centre = np.average(self.points, 0, weights) * estimator.intercept
        self.covariance = np.cov(self.points.T, aweights=weights)
        if not estimator.intercept:
            fractions = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
            self.covariance = (
                (self.points.T * fractions) @ self.points / (1 - fractions @ fractions)
            )
        self._executor = create_executor(problem)
        self._tls = estimator if isinstance(estimator, TLS) else TLS(intercept=estimator.intercept)
        # TLS measures distance after dividing each column by its scale, which is 0 with no error.
        options = self._tls.resolve_labels(problem.regressors).build_options(len(self.names) - 1)
        noise = np.append(options.parameters, 1.0)
        self.scales = np.sqrt(np.diag(self.covariance)) if self._tls.scale else noise

    def note_omitted(self, ax: Axes) -> None:
        if self.omitted:
            style.add_note(ax, style.escape_label(f"without {format_labels(self.omitted, 4)}"))

    def compute_normals(self) -> tuple[FloatArray, FloatArray]:
        """Return the OLS and TLS slopes, each with -1 for the target."""
        estimators = OLS(intercept=self._tls.intercept), self._tls
        methods = (Estimates(self._executor, estimator, Jackknife()) for estimator in estimators)
        ols, tls = (m.copy_output("params").ravel()[m.options.intercept :] for m in methods)
        if np.isnan([ols, tls]).any():
            raise ValueError(
                "OLS or TLS has no solution on these rows, so there is nothing to draw."
            )
        return np.append(ols, -1.0), np.append(tls, -1.0)

    def project_points(
        self, normal: FloatArray, scales: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return some of the points, and their projections onto a plane."""
        points = self.points[:: -(-len(self.points) // _MAXIMUM_RESIDUALS)]
        direction = normal * scales**2
        return points, points - np.outer(
            (points - self.centre) @ normal, direction / (direction @ normal)
        )

    def compute_principal_axes(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the covariance in TLS's space, and its eigenpairs in descending order."""
        scales = np.where(self.scales > 0, self.scales, 1.0)
        scaled = self.covariance / np.outer(scales, scales)
        values, vectors = np.linalg.eigh(scaled)
        vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(len(scales))])
        return scaled, np.maximum(values[::-1], 0), vectors[:, ::-1]


def draw_fit(data: GeometryData, ax: Axes | None) -> Axes:
    if len(data.names) > 3:
        raise ValueError(
            f"plot.geometry() draws one or two regressors, not {len(data.names) - 1}. Try "
            "plot.objective() or plot.covariance()."
        )
    panel = _draw_line(data, ax) if len(data.names) == 2 else _draw_plane(data, ax)
    data.note_omitted(panel)
    return panel


def _draw_line(data: GeometryData, ax: Axes | None) -> Axes:
    ols, tls = data.compute_normals()
    ax = plt.figure(figsize=(7.5, 6.5), layout="constrained").add_subplot() if ax is None else ax
    ax.scatter(*data.points.T, s=14, color="#999999", linewidths=0, zorder=2)  # type: ignore[misc]
    for name, normal, scales, color, residuals in (
        ("OLS", ols, np.array([0.0, 1.0]), _OLS_COLOR, "vertical"),
        ("TLS", tls, data.scales, _TLS_COLOR, "orthogonal"),
    ):
        ax.axline(
            tuple(data.centre), slope=normal[0], color=color, label=f"{name}, slope {normal[0]:.3g}"
        )
        segments = np.stack(data.project_points(normal, scales), axis=1)
        ax.add_collection(
            LineCollection(
                list(segments),
                label=f"{residuals} residuals",
                colors=color,
                linewidths=0.8,
                alpha=0.7,
            )
        )
    if data.scales.all():
        _, values, vectors = data.compute_principal_axes()
        endpoints = (2 * np.sqrt(values) * vectors * data.scales[:, np.newaxis]).T
        for endpoint, label in zip(endpoints, ["principal axes, 2 deviations", None], strict=True):
            ends = np.array([data.centre, data.centre + endpoint]).T
            ax.plot(
                *ends, "-o", color=_AXES_COLOR, linewidth=2.5, markevery=[1], label=label, zorder=3
            )
        # This aspect ratio draws the orthogonal residuals at right angles to the line.
        ax.set_aspect(data.scales[0] / data.scales[1], "datalim")
    ax.set(xlabel=style.escape_label(data.names[0]), ylabel=style.escape_label(data.names[1]))
    ax.set_title("OLS minimises vertical distances, and TLS orthogonal ones", fontsize="medium")
    ax.legend(fontsize="small")
    return ax


def _draw_plane(data: GeometryData, ax: Axes3D | None) -> Axes3D:
    _, normal = data.compute_normals()
    if ax is None:
        ax = plt.figure(figsize=(7.5, 6.5), layout="constrained").add_subplot(projection="3d")
    elif ax.name != "3d":
        raise ValueError('Two regressors are drawn in 3-D. Make ax with projection="3d".')
    scales = np.where(data.scales > 0, data.scales, 1.0)
    unit_normal = -normal * scales / np.linalg.norm(normal * scales)
    # The plane is drawn as a rectangle along the principal axes of the projected points.
    scaled = (data.points - data.centre) / scales
    projected = scaled - np.outer(scaled @ unit_normal, unit_normal)
    plane_basis = np.linalg.svd(projected, full_matrices=False)[2][:2]
    extent = [np.array([index.min(), index.max()]) for index in plane_basis @ projected.T]
    corners = np.stack(np.meshgrid(*extent), axis=-1) @ plane_basis * scales + data.centre
    ax.plot_surface(*corners.T, color=_TLS_COLOR, alpha=0.22, shade=False, label="TLS plane")
    ax.scatter(*data.points.T, s=10, color="#555555")
    for i, segment in enumerate(np.stack(data.project_points(normal, data.scales), axis=2)):
        ax.plot(
            *segment, color=_TLS_COLOR, linewidth=0.8, label=None if i else "orthogonal residuals"
        )
    arrow = 0.35 * np.ptp(extent[0]) * unit_normal * scales
    ax.quiver(*data.centre, *arrow, color=_AXES_COLOR, linewidth=2, label="normal")
    x, y, z = map(style.escape_label, data.names)
    for axis, name in (ax.xaxis, x), (ax.yaxis, y), (ax.zaxis, z):
        axis.set_label_text(name)
        axis.labelpad = 12
    limits = np.array([ax.get_xlim(), ax.get_ylim(), ax.get_zlim()])
    sides = np.ptp(limits, axis=1) / scales
    ax.set_box_aspect(np.maximum(sides, 0.3 * sides.max()), zoom=0.88)
    # View the plane nearly edge-on so that the residuals are visible, but never along an axis.
    quadrant, angle = divmod(np.degrees(np.arctan2(unit_normal[1], unit_normal[0])) + 75, 90)
    ax.view_init(elev=16, azim=90 * quadrant + np.clip(angle, 25, 65))
    ax.locator_params(nbins=4)
    ax.set_title(
        f"TLS: slopes {normal[0]:.3g} on {x} and {normal[1]:.3g} on {y}", fontsize="medium"
    )
    ax.legend(fontsize="small")
    return ax


def draw_objective(data: GeometryData, index: int, ax: Axes | None) -> Axes:
    ols, tls = data.compute_normals()
    (ax,) = style.create_panels(1, ax)
    deviations = np.sqrt(np.diag(data.covariance))
    extent = max(abs(tls[index] - ols[index]), 0.7 * deviations[-1] / deviations[index])
    slopes = np.linspace(
        min(ols[index], tls[index]) - extent, max(ols[index], tls[index]) + extent, 400
    )
    vertical = np.append(np.zeros(len(ols) - 1), 1.0)
    for name, optimum, scales, color in (
        ("OLS: vertical", ols, vertical, _OLS_COLOR),
        ("TLS: orthogonal", tls, data.scales / data.scales[-1], _TLS_COLOR),
    ):
        normals = np.tile(optimum, (len(slopes) + 1, 1))
        normals[:-1, index] = slopes
        loss = (normals @ data.covariance * normals).sum(axis=1) / (normals**2 @ scales**2)
        ax.plot(slopes, loss[:-1], color=color, label=f"{name}, least at {optimum[index]:.3g}")
        ax.plot(optimum[index], loss[-1], "o", color=color)
    ax.set(
        xlabel=f"slope on {style.escape_label(data.names[index])}", ylabel="mean squared distance"
    )
    ax.set_ylim(bottom=0)
    others = ", with the other slopes at each method's best" if len(ols) > 2 else ""
    ax.set_title(f"The loss for {style.escape_label(data.names[-1])}{others}", fontsize="medium")
    data.note_omitted(ax)
    ax.legend(fontsize="small")
    return ax


def draw_covariance(data: GeometryData, ax: Panels | None) -> Panels:
    scaled, values, vectors = data.compute_principal_axes()
    left, right = axes = style.create_panels(2, ax, columns=2, height=4)
    style.draw_heat_map(left, scaled, data.names, data.names, "covariance")
    style.draw_heat_map(right, vectors, data.names, [f"{value:.2g}" for value in values], "entry")
    left.set_title("Covariance, in the space where TLS fits", fontsize="medium")
    right.set_title("Eigenvectors: the last is the TLS normal", fontsize="medium")
    right.set_xlabel("eigenvalue")
    data.note_omitted(left)
    return np.array(axes, object)
