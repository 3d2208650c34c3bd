"""The styling that all plots share: colors, panels, labels and scales."""

import math
from collections.abc import Iterable, Sequence

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.container import Container
from numpy.typing import NDArray

from ...engine.spec import FloatArray
from ...estimators import Estimator
from ...windows.times import format_time

type Panels = Axes | NDArray[np.object_]

_FALLBACK_COLORS = ["#CC79A7", "#E69F00", "#56B4E9", "#8C564B", "#7F7F7F", "#9467BD"]

MAXIMUM_LINES = 10
MAXIMUM_PANELS = 12
_MAXIMUM_TICKS = 30


def escape_label(label: object) -> str:
    """Return a label as text that Matplotlib does not parse as mathematics."""
    parts = label if isinstance(label, tuple) else (label,)
    return ", ".join(map(format_time, parts)).replace("$", r"\$")


def assign_colors(estimators: Sequence[Estimator]) -> list[str]:
    """Return each estimator's own color, or a fallback color if it is already used."""
    colors: list[str] = []
    for estimator in estimators:
        unused = [color for color in (estimator.color, *_FALLBACK_COLORS) if color not in colors]
        colors.append(unused[0] if unused else f"C{len(colors)}")
    return colors


def create_panels(
    count: int,
    ax: Panels | None,
    figsize: tuple[float, float] | None = None,
    columns: int | None = None,
    height: float = 2.3,
) -> list[Axes]:
    """Return `count` axes: those given, subdivisions of the one given, or a new figure's."""
    columns = columns or (1 if count <= 3 else 2 if count <= 8 else 3)
    rows = math.ceil(count / columns)
    if ax is None:
        size = 8 + 2.5 * (columns - 1), max(4, height * rows + 0.7)
        ax = plt.figure(figsize=figsize or size, layout="constrained").add_subplot()
    panels = list(np.ravel(np.asarray(ax, object)))
    if len(panels) == 1 and count > 1 and panels[0].get_subplotspec() is not None:
        cells = panels[0].get_subplotspec().subgridspec(rows, columns)
        panels[0].set_subplotspec(cells[0])
        panels += [panels[0].figure.add_subplot(cells[i]) for i in range(1, count)]
    if len(panels) < count:
        raise ValueError(f"This plot has {count} panels, and ax holds {len(panels)}.")
    for axes in panels[:count]:
        axes.spines[["top", "right"]].set_visible(False)
    return panels[:count]


def finish_panels(axes: Sequence[Axes], title: str, owns_figure: bool) -> Panels:
    """Add the title, and return the Axes or an array of them."""
    title = title.replace("$", r"\$")
    if owns_figure and len(axes) > 1:
        axes[0].figure.suptitle(title, fontsize="medium", wrap=True)
    else:
        axes[0].set_title(title, fontsize="medium", wrap=True)
    return axes[0] if len(axes) == 1 else np.array(axes, object)


def add_legend(ax: Axes, handles: Sequence[Artist | Container], labels: Sequence[object]) -> None:
    """Add a legend that keeps every label, even one that starts with an underscore."""
    legend = ax.legend(handles, ["-"] * len(labels), fontsize="small", ncols=1 + (len(labels) > 3))
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set_text(escape_label(label))


def format_time_axis(ax: Axes, times: pd.Index) -> None:
    ax.set_xlabel(escape_label("time" if times.name is None else times.name))
    ax.grid(alpha=0.25)
    if isinstance(times, pd.DatetimeIndex):
        locator = mdates.AutoDateLocator(minticks=3, maxticks=9)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator))


def set_tick_labels(axis: Axis, labels: Sequence[object]) -> None:
    positions = range(0, len(labels), math.ceil(len(labels) / _MAXIMUM_TICKS))
    is_rotated = (
        axis.axis_name == "x" and sum(len(escape_label(labels[i])) + 2 for i in positions) > 50  # type: ignore[attr-defined]
    )
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_rotated else {}
    axis.set_ticks(positions, [escape_label(labels[i]) for i in positions], **style)  # type: ignore[arg-type]


def clip_outliers(ax: Axes, lines: FloatArray, reference_lines: Iterable[FloatArray] = ()) -> None:
    """Set limits that exclude a few extreme values, and note how many they exclude.

    The scale is set by `reference_lines`, if there are any.
    """
    values = [line[np.isfinite(line)] for line in lines if np.isfinite(line).any()]
    reference = [line[np.isfinite(line)] for line in reference_lines if np.isfinite(line).any()]
    if not values:
        return
    deciles = [np.quantile(line, [0.1, 0.9]) for line in reference or values]
    central_quantiles = np.append(deciles, [np.median(line) for line in values])
    all_values, tolerance = np.concatenate(values), 1.5 * np.ptp(central_quantiles)
    lower, upper = central_quantiles.min() - tolerance, central_quantiles.max() + tolerance
    inliers = all_values[(all_values >= lower) & (all_values <= upper)]
    if np.ptp(inliers) > 0 and np.ptp(all_values) > 1.5 * np.ptp(inliers):
        margin = 0.05 * np.ptp(inliers)
        ax.set_ylim(inliers.min() - margin, inliers.max() + margin)
        clipped_count = len(all_values) - len(inliers)
        add_note(ax, f"{clipped_count:,} off the scale, up to {abs(all_values).max():.3g}")


def add_note(ax: Axes, message: str) -> None:
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    # The method of a 3-D axes would take a third coordinate.
    Axes.text(
        ax, 0.99, 0.015, message, transform=ax.transAxes, ha="right", fontsize="x-small", bbox=box
    )


def draw_heat_map(
    ax: Axes,
    values: FloatArray,
    rows: Sequence[object],
    columns: Sequence[object] | pd.Index,
    label: str,
) -> None:
    """Draw signed values, with white at 0. `columns` are labels, or an Index of times."""
    limit = np.nanmax(abs(values), initial=0) or 1
    has_time_axis = isinstance(columns, pd.Index)
    if has_time_axis:  # The times before the first fit have no values to draw.
        first = np.isfinite(values).any(axis=0).argmax()
        values, columns = values[:, first:], columns[first:]  # type: ignore[index]
    positions = columns if has_time_axis else np.arange(len(columns))
    mesh = ax.pcolormesh(
        positions,  # type: ignore[arg-type]
        np.arange(len(rows)),
        values,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        shading="nearest",
        rasterized=True,
    )
    ax.invert_yaxis()
    set_tick_labels(ax.yaxis, rows)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    if has_time_axis:
        format_time_axis(ax, columns)  # type: ignore[arg-type]
        ax.grid(False)
        return
    set_tick_labels(ax.xaxis, columns)  # type: ignore[arg-type]
    if len(rows) <= 15 and len(columns) <= 7:
        for (i, j), value in np.ndenumerate(values):
            color = "white" if abs(value) > 0.6 * limit else "black"
            ax.text(j, i, f"{value:.2g}", ha="center", va="center", color=color, fontsize="small")
