"""Pictures show the fit's own numbers under the user's names."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.axes import Axes

from pcareg_accessor import OLS, PCR, PLSR, TLS
from samples import (
    X,
    Y,
    assert_close,
    build_accessor,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_interface,
)

pytestmark = ignore_pcareg_warnings

MANY = [f"t{i}" for i in range(200)]
ONE = {"wide": {"target": "q"}, "grouped": {"group": "q"}, "xarray": {"ticker": "q"}}


def get_line_values(ax):
    return np.column_stack([line.get_ydata() for line in ax.lines])


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def render_svg(axes):
    figure, out = np.ravel(axes)[0].figure, io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(out, format="svg")
    return out.getvalue()


@parametrize_interface
def test_paths_and_bands(interface):
    accessor, y = build_accessor(interface, make_returns(), window=30)
    ax = accessor.fit(TLS(), y, X).plot(bands=True, **ONE[interface])
    expected = make_returns().pcareg.rolling(30).fit(TLS(), "q", X)
    assert_close(get_line_values(ax), expected.params[X])
    assert get_legend_labels(ax) == X
    assert (ax.get_xlabel(), "'q'" in ax.get_title()) == ("time", True)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    lower, upper = expected.conf_int()
    assert_close([band.min(), band.max()], [lower["a"].min(), upper["a"].max()])


def test_a_few_targets_get_lines_and_many_get_their_median():
    few = make_returns().pcareg.rolling(30).fit(OLS(), Y, X)
    panels = few.plot()
    assert [panel.get_ylabel() for panel in panels] == X
    assert_close(get_line_values(panels[1]), few.params["b"])
    many = make_returns(y=MANY).pcareg.rolling(30).fit(OLS(), MANY, X)
    assert_close(get_line_values(many.plot("b"))[:, 0], many.params["b"].median(axis=1))
    with pytest.raises(ValueError, match="target="):
        many.plot(bands=True)


def test_a_whole_sample_gets_bars():
    fit = make_returns().pcareg.fit(PCR(2), "p", X)
    assert_close([bar.get_height() for bar in fit.plot().patches], fit.params[X])


def test_cross_sections_run_through_time():
    frame = convert_to_long(make_returns(20, y=MANY[:9]), MANY[:9])
    frame["size"] = np.random.default_rng(0).normal(size=len(frame))
    fit = frame.pcareg.groupby("time").fit(OLS(), "ret", "size")
    assert_close(get_line_values(fit.plot()), fit.params[["size"]])


@parametrize_interface
def test_methods_keep_their_colors(interface):
    accessor, y = build_accessor(interface, make_returns(), window=30)
    panels = accessor.compare(y, X, 2, check=0).plot(**ONE[interface])
    expected = make_returns().pcareg.rolling(30).compare("q", X, 2, check=0)
    for panel, term in zip(panels, ["const", *X], strict=True):
        assert panel.get_ylabel() == term
        assert_close(get_line_values(panel), expected.params.xs(term, axis=1, level="term"))
    assert get_legend_labels(panels[0]) == ["ols", "tls", "pcr", "plsr"]
    alone = [fit.plot("a").lines[0].get_color() for fit in expected.fits.values()]
    assert len(set(alone)) == 4
    for ax in *panels, expected.plot.errors():
        assert [line.get_color() for line in ax.lines] == alone


def test_cumulative_errors():
    frame = make_returns()
    comparison = frame.pcareg.rolling(30).compare(Y, X, 2, check=0)
    fits = comparison.fits.values()
    squares = [((frame[Y] - fit.predict()) ** 2).sum(axis=1, skipna=False) for fit in fits]
    expected = np.column_stack([(values - squares[0]).cumsum() for values in squares])
    assert_close(get_line_values(comparison.plot.errors()), expected)


def test_outliers_are_clipped():
    frame = make_returns(300).assign(p=lambda f: 0.02 * f.a + 4 * f.w)
    estimators = {"tls": TLS(), "deming": TLS(error_ratio=100)}
    comparison = frame.pcareg.rolling(20).compare("p", "a", estimators=estimators, check=0)
    for ax in comparison.plot("a"), comparison.plot.errors():
        assert np.ptp(ax.get_ylim()) < np.nanmax(abs(get_line_values(ax))) / 10
        assert "the scale" in ax.texts[0].get_text()


def test_loadings_and_variance_explained():
    fit = make_returns().pcareg.rolling(30).fit(PLSR(2), "p", X)
    assert_close(get_line_values(fit.plot.loadings()[1]), fit.x_loadings[2])
    mesh = fit.plot.loadings(1, kind="heatmap").collections[0].get_array()
    assert_close(mesh.reshape(3, -1).T, fit.x_loadings[1].dropna())
    regressors, target = fit.plot.explained()
    assert_close(get_line_values(regressors)[:, 0], fit.x_explained.sum(axis=1, skipna=False))
    assert_close(get_line_values(target)[:, 0], fit.rsquared)


def test_residuals_are_vertical_for_ols_and_orthogonal_for_tls():
    fit = make_returns(30).pcareg.fit(TLS(), "p", "a")
    ax = fit.plot.geometry()
    vertical, orthogonal = (np.diff(c.get_segments(), axis=1)[:, 0] for c in ax.collections[1:])
    assert not vertical[:, 0].any()
    assert_close(-vertical[:, 1], make_returns(30).pcareg.fit(OLS(), "p", "a").resid)
    assert_close(np.linalg.norm(orthogonal, axis=1), abs(fit.orthogonal_resid))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "p")


def test_geometry_plots_show_fitted_values():
    frame = make_returns()
    fit = frame.pcareg.rolling(40).fit(TLS(), "p", ["a", "b"]).window(frame.index[-1])
    assert fit.plot.geometry().get_zlabel() == "p"
    slopes, loss = fit.plot.objective("b").lines[2].get_data()
    assert abs(slopes[loss.argmin()] - fit.params["b"]) < slopes[1] - slopes[0]
    assert loss.min() == pytest.approx(fit.eigenvalues.iloc[-1], rel=1e-3)
    matrix = fit.plot.covariance()[0].collections[0].get_array().reshape(3, 3)
    assert_close(matrix, frame[["a", "b", "p"]][-40:].cov())


def list_plots(frame, y, x):
    fit, whole = frame.pcareg.rolling(30).fit(PLSR(1), y, x), frame.pcareg.fit(TLS(), y, x).plot
    comparison = frame.pcareg.rolling(30).compare(y, x, estimators={y: TLS()}, check=0).plot
    return [
        *(fit.plot, fit.plot.loadings, fit.plot.explained, comparison, comparison.errors),
        *(whole, whole.loadings, whole.geometry, whole.objective, whole.covariance),
    ]


def test_every_plot_accepts_axes():
    for plot in list_plots(make_returns(), "p", "a"):
        _, ax = plt.subplots()
        axes = np.ravel(plot(ax=ax))
        assert axes[0] is ax
        assert all(isinstance(panel, Axes) and panel.figure is ax.figure for panel in axes)
        assert plt.get_fignums() == [ax.figure.number]
        plt.close()


def test_labels_stay_text():
    y, x = "$a^^b$", "_$x^^y$"  # as mathematics, neither would parse
    for plot in list_plots(make_returns().rename(columns={"p": y, "a": x}), y, x):
        assert x in render_svg(plot())
        plt.close()


def test_unsupported_plots_raise():
    window = make_returns().pcareg.rolling(30)
    with pytest.raises(ValueError, match=r"window\(time"):
        window.fit(TLS(), "p", "a").plot.geometry()
    with pytest.raises(ValueError, match="one or two regressors"):
        make_returns().pcareg.fit(TLS(), "p", X).plot.geometry()
    with pytest.raises(AttributeError, match="belongs to TLS, PCR, PLSR and PCA"):
        window.fit(OLS(), "p", X).plot.loadings()


@pytest.mark.parametrize("rows", [0, 10])
def test_plots_without_solved_windows(rows):
    comparison = make_returns()[:rows].pcareg.rolling(30).compare("p", X, 2)
    plots = comparison.fits["pcr"].plot
    for plot in plots, plots.loadings, plots.explained, comparison.plot, comparison.plot.errors:
        if rows:
            assert "time" in render_svg(plot())
        else:
            with pytest.raises(ValueError, match="no rows"):
                plot()
