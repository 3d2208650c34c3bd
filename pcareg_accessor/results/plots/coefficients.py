"""Draw coefficients: lines through time, or bars for a whole sample."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ...engine.spec import BoolArray, FloatArray
from . import axes as style
from .selection import Selection, compute_quantiles


def draw_lines(
    ax: Axes,
    times: pd.Index,
    paths: FloatArray,
    labels: Iterable[object],
    colors: Sequence[str] | None = None,
    bands: FloatArray | None = None,
) -> list[Artist]:
    """Draw each of `paths`, between its lower and upper `bands` if there are any."""
    handles: list[Artist] = []
    for i, (path, label) in enumerate(zip(paths, labels, strict=True)):
        color = colors[i] if colors else f"C{i % 10}"
        handles += ax.plot(times, path, color=color, linewidth=1.1, label=style.escape_label(label))
        if bands is not None:
            ax.fill_between(times, bands[0][i], bands[1][i], color=color, alpha=0.18, linewidth=0)
            shade_times(ax, times, np.isinf(bands[1][i]), color, 0.06)
    style.format_time_axis(ax, times)
    return handles


def shade_times(ax: Axes, times: pd.Index, flags: BoolArray, color: str, alpha: float) -> None:
    """Shade the full height of the axes where `flags` is set."""
    if flags.any():
        # Each run extends to the next time, so that a single window is visible.
        is_shaded = (flags | np.append(False, flags[:-1])).tolist()
        ax.fill_between(
            times,
            0,
            1,
            is_shaded,
            color=color,
            alpha=alpha,
            linewidth=0,
            transform=ax.get_xaxis_transform(),
        )


def draw_quantile_bands(ax: Axes, times: pd.Index, paths: FloatArray, color: str) -> list[Artist]:
    """Draw the median, the 25-75% range and the 5-95% range of many paths."""
    low, lower, median, upper, high = quantiles = compute_quantiles(
        paths, [0.05, 0.25, 0.5, 0.75, 0.95]
    )
    outer = ax.fill_between(times, low, high, color=color, alpha=0.15, linewidth=0)
    inner = ax.fill_between(times, lower, upper, color=color, alpha=0.3, linewidth=0)
    (line,) = draw_lines(ax, times, median[np.newaxis], ["median"], [color])
    style.clip_outliers(ax, quantiles[::2])
    return [line, inner, outer]


def draw_bars(
    ax: Axes,
    terms: pd.Index,
    heights: FloatArray,
    labels: Sequence[object],
    colors: Sequence[str] | None = None,
    bands: FloatArray | None = None,
) -> None:
    """Draw a bar for each (label, term) of `heights`, with whiskers to its `bands`."""
    width, handles = 0.8 / len(heights), []
    for i, height in enumerate(heights):
        positions = np.arange(len(terms)) + (i - (len(heights) - 1) / 2) * width
        handles.append(
            ax.bar(positions, height, width, color=colors[i] if colors else f"C{i % 10}")
        )
        if len(missing := positions[np.isnan(height)]):  # no bar would look like a value of 0
            ax.plot(missing, np.zeros(len(missing)), "x", color="#777777", clip_on=False)
        if bands is not None:
            is_infinite = np.isinf(bands[1][i])
            lower, upper = (np.where(is_infinite, np.nan, limit[i]) for limit in bands)
            ax.vlines(positions, lower, upper, color="#999999", linewidth=1.5)
            for position in positions[is_infinite]:
                ax.axvline(position, color="#999999", linewidth=1.5, linestyle=":")
    ax.axhline(0, color="black", linewidth=0.6)
    style.set_tick_labels(ax.xaxis, list(terms))
    ax.set(
        xlabel="term" + " (×: no estimate)" * bool(np.isnan(heights).any()), ylabel="coefficient"
    )
    if len(heights) > 1:
        style.add_legend(ax, handles, labels)


def draw_whole_sample(
    ax: Axes,
    selection: Selection,
    terms: pd.Index,
    values: FloatArray,
    bands: FloatArray | None,
    color: str,
) -> None:
    """Draw `values` of shape (term, name, 1): a bar for each name, or the median of many."""
    if len(selection.names) > style.MAXIMUM_LINES:
        quantiles = compute_quantiles(values, [0.5, 0.25, 0.75])[:, np.newaxis, :, 0]
        return draw_bars(ax, terms, quantiles[0], ["median"], [color], quantiles[1:])
    whiskers = None if bands is None else bands[..., 0].swapaxes(1, 2)
    colors = [color] if len(selection.names) == 1 else None
    draw_bars(ax, terms, values[..., 0].T, list(selection.names), colors, whiskers)


def draw_one_series(
    ax: Axes,
    times: pd.Index,
    terms: pd.Index,
    values: FloatArray,
    bands: FloatArray | None,
    color: str,
) -> None:
    """Draw `values` of shape (term, time) in one panel."""
    handles = draw_lines(ax, times, values, terms, [color] if len(terms) == 1 else None, bands)
    style.add_legend(ax, handles, list(terms))
    style.clip_outliers(ax, values if bands is None else np.concatenate([values, *bands]), values)
    ax.set_ylabel("coefficient")


def draw_many_series(
    ax: Axes,
    times: pd.Index,
    names: pd.Index,
    values: FloatArray,
    bands: FloatArray | None,
    color: str,
    with_legend: bool,
) -> None:
    """Draw one term's `values` of shape (name, time)."""
    if len(names) > style.MAXIMUM_LINES:
        handles = draw_quantile_bands(ax, times, values, color)
        labels = ["median", "25-75%", "5-95%"]
    else:
        handles, labels = draw_lines(ax, times, values, names, bands=bands), list(names)
        style.clip_outliers(ax, values)
    if with_legend:
        style.add_legend(ax, handles, labels)
