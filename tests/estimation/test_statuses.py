"""Statuses, and the warnings about them."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

import oracles
from pcareg_accessor import OLS, PCR, PLSR, TLS, PcaregWarning
from samples import (
    ATTRIBUTES,
    COMPARED_ESTIMATORS,
    X,
    Y,
    arrange_by_target,
    assert_close,
    build_accessor,
    convert_to_long,
    ignore_pcareg_warnings,
    make_returns,
    parametrize_estimator,
    parametrize_interface,
)


@ignore_pcareg_warnings
@pytest.mark.parametrize("estimator", [OLS(), TLS(), PCR(1), PLSR(1)], ids=repr)
def test_every_window_and_min_periods_on_twelve_rows(estimator):
    frame = make_returns(12)
    frame.iloc[3, 0] = frame.iloc[8, 3] = np.nan
    for window in range(1, 14):
        for min_periods in [None, *range(window + 1)]:
            actual = (
                frame.pcareg.rolling(window, min_periods).fit(estimator, "p", ["a", "b"]).params
            )
            expected = oracles.compute_params(
                frame, estimator, "p", ["a", "b"], window=window, min_periods=min_periods
            )
            np.testing.assert_allclose(actual, expected, rtol=1e-9)


@ignore_pcareg_warnings
@pytest.mark.parametrize("estimator", COMPARED_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("fault", ["halt", "twin"])
def test_singular_windows_do_not_affect_other_groups(estimator, fault):
    panel = convert_to_long(make_returns()).reset_index(drop=True)
    number = panel.groupby("ticker").cumcount()
    faulty = (panel.ticker == "p") & number.between(30, 59)
    panel.loc[faulty, "c"] = 101.3 if fault == "halt" else panel.loc[faulty, "b"]
    inside = (panel.ticker == "p") & number.between(49, 59)
    if isinstance(estimator, PCR | PLSR):
        estimator = type(estimator)(3)
    fit = panel.pcareg.groupby("ticker").rolling(20, on="time").fit(estimator, "ret", X)
    assert fit.status[~inside & (number >= 19)].isin(["ok", "weak"]).all()
    if isinstance(estimator, OLS):
        assert (fit.status[inside] == "rank_deficient").all()
        unidentified = ["const", "c"] if fault == "halt" else ["b", "c"]
        assert (fit.params[inside].isna() == fit.params.columns.isin(unidentified)).all(axis=None)
        return
    if isinstance(estimator, TLS):
        assert (fit.status[inside] == "singular").all()
        assert fit.params[inside].isna().all(axis=None)
        return
    assert (fit.status[inside] == "ok").all()
    assert (fit.n_components[inside] == 2).all()
    two = panel.pcareg.groupby("ticker").rolling(20, on="time").ols("ret", ["a", "b"])[inside]
    expected = two.assign(c=0.0) if fault == "halt" else two.assign(b=two.b / 2, c=two.b / 2)
    assert_close(fit.params[inside], expected)


@pytest.mark.parametrize("kind", [PCR, PLSR])
def test_more_components_than_the_rank_of_wide_data(kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(50, 4)) @ rng.normal(size=(4, 15))).assign(
        y=rng.normal(size=50)
    )
    fit = frame.pcareg.fit(kind(7, scale=False), "y")
    assert fit.n_components == 4
    assert_close(
        fit.params,
        oracles.fit_coefficients(PCR(4, scale=False), frame.to_numpy()[:, :-1], frame.y.to_numpy()),
    )


@ignore_pcareg_warnings
@pytest.mark.parametrize("kind", [PCR, PLSR])
def test_no_regressor_varies(kind):
    assert (
        make_returns().assign(a=1.1, b=0.0).pcareg.fit(kind(1), "p", ["a", "b"]).status
        == "singular"
    )


@parametrize_estimator
def test_a_constant_target(estimator):
    fit = make_returns().assign(p=0.1).pcareg.rolling(20).fit(estimator, "p", X)
    assert (fit.params[19:] == [0.1, 0, 0, 0]).all(axis=None)
    assert (fit.status[19:] == "ok").all()
    assert fit.rsquared.isna().all()
    assert (fit.ssr[19:] == 0).all()


@pytest.mark.parametrize("estimator", [OLS(), TLS(), PCR(3), PLSR(3)], ids=repr)
def test_a_perfect_fit(estimator):
    frame = make_returns().assign(p=lambda f: 1 + 2 * f.a - 3 * f.b)
    fit = frame.pcareg.rolling(20).fit(estimator, "p", X)
    assert_close(fit.params[19:], np.tile([1, 2, -3, 0], (71, 1)), 1e-12)
    assert (fit.status[19:] == "ok").all()
    assert fit.ssr[19:].between(0, 1e-11).all()


ORTHOGONAL = pd.DataFrame(hadamard(16)[:, 1:], dtype=float)


@pytest.mark.parametrize(
    ("estimator", "x", "widths"),
    [
        (TLS(), [0], [1, 2]),  # vertical
        (TLS(), [0], [1, 1]),  # round
        (TLS(), [0, 1], [1, 2, 3]),
        (TLS(), [0, 1], [2, 1, 1]),
        (PCR(1), [0, 1], [1, 1, 1]),
        (PCR(2, scale=False), list(range(12)), [5, 3, 3, *[1] * 10]),
    ],
)
def test_not_unique(estimator, x, widths):
    with pytest.warns(PcaregWarning, match="not_unique") as caught:
        fit = (ORTHOGONAL.iloc[:, : len(widths)] * widths).pcareg.fit(estimator, len(x), x)
    assert len(caught) == 1
    assert fit.status == "not_unique"
    assert fit.params.isna().all()


def test_tie_within_kept_components_is_solved():
    frame = ORTHOGONAL.iloc[:, :12] * [3, 3, *[1] * 10]
    actual = frame.assign(y=frame.sum(axis=1)).pcareg.pcr("y", n_components=2, scale=False)
    assert_close(actual, [0, 1, 1, *[0] * 10])


def test_zero_covariance_gives_zero_slopes():
    assert (ORTHOGONAL * [2, *[1] * 14]).pcareg.tls(1, 0).tolist() == pytest.approx(
        [0, 0], abs=1e-15
    )
    fit = ORTHOGONAL.pcareg.fit(PLSR(2), 0, [1, 2])
    assert (fit.status, fit.n_components, fit.params.tolist()) == ("ok", 0, [0, 0, 0])


@pytest.mark.parametrize("x", [["a"], X])
def test_weak_follows_its_definition(x):
    frame = make_returns(200)
    frame["p"] += np.random.default_rng(5).normal(0, 5, 200)
    with pytest.warns(
        PcaregWarning, match=r"\d+% of the TLS fits are weak.*error_ratio.*PCR"
    ) as caught:
        fit = frame.pcareg.rolling(20).fit(TLS(), "p", x)
    assert [warning.filename for warning in caught] == [__file__]
    expected = []
    for xs, ys, _ in list(oracles.iterate_windows(frame, "p", x, window=20))[19:]:
        s = np.cov(np.column_stack([xs, ys]).T)
        weak = np.linalg.eigvalsh(s)[0] > 0.9 * np.linalg.eigvalsh(s[:-1, :-1])[0]
        expected.append("weak" if weak else "ok")
    assert fit.status[19:].tolist() == expected
    assert set(expected) == {"ok", "weak"}
    assert f"{expected.count('weak') / 181:.0%}" in str(caught[0].message)
    assert_close(fit.params, oracles.compute_params(frame, TLS(), "p", x, window=20))


@parametrize_interface
def test_long_gap_gives_too_few_rows(interface):
    frame = make_returns(1000)
    frame.loc["2021-01-01":"2023-12-31", "p"] = np.nan
    accessor, target = build_accessor(interface, frame, window="365D", min_periods=60)
    fit = accessor.fit(OLS(), target, X)
    counts = frame["p"].rolling("365D").count()
    assert arrange_by_target(interface, fit.nobs)[0, :, 0].tolist() == counts.tolist()
    assert (
        (arrange_by_target(interface, fit.status)[0, :, 0] == "too_few_rows") == (counts < 60)
    ).all()
    assert (
        np.isnan(arrange_by_target(interface, fit.params)[0]).all(axis=1) == (counts < 60)
    ).all()


@parametrize_interface
def test_missing_row_warns_once(interface):
    frame = make_returns()
    frame.loc[frame.index[40], ["b", "q"]] = np.nan
    accessor, target = build_accessor(interface, frame, window=20)
    date = frame.index[40].date()
    with pytest.warns(PcaregWarning, match=f"28% .* {date} in 'b'.*min_periods") as caught:
        accessor.compare(target, X, n_components=2, check=0)
    assert [warning.filename for warning in caught] == [__file__]
    build_accessor(interface, frame, window=20, min_periods=20)[0].ols(target, X)


def test_late_listings_and_rare_gaps_do_not_warn():
    frame = make_returns(200)
    frame.iloc[:120, 3] = frame.iloc[150:, 4] = frame.iloc[70, 4] = np.nan
    assert frame.pcareg.rolling(10).ols(Y, X)["a"].count().tolist() == [71, 131]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.pcareg.rolling(200).ols("p", X), "200 valid rows. Lower min_periods"),
        (lambda f: f.pcareg.rolling(4).ols("p", X), "5 valid rows. Lengthen the window"),
        (lambda f: f[:3].pcareg.pcr("p", X, n_components=2), "lower n_components"),
        (
            lambda f: f.assign(c=f.a).pcareg.rolling(20).compare("p", X, 2),
            "singular.*Drop it from x",
        ),
    ],
)
def test_no_solved_window_warns_once(call, message):
    with pytest.warns(PcaregWarning, match=message) as caught:
        call(make_returns())
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.tls("p", X), r"^20% of the windows .*TLS\(\) \(singular\).* concerns 'c'\.$"),
        (lambda w: w.tls(pairs=[("p", "a"), ("p", "c")]), r"^10% .*singular.* concerns 'c'\.$"),
        (lambda w: w.ols("p", "c"), r"^20% .*no slope .*rank_deficient.* concerns 'c'\.$"),
        (lambda w: w.fit(OLS(), pairs=[("p", "c")]), r"^20% .*no slope .* concerns 'c'\.$"),
        (lambda w: w.ridge("p", "c"), r"^20% .*singular\): no regressor varies.* concerns 'c'\.$"),
    ],
)
def test_many_windows_with_no_answer_warn(call, message):
    frame = make_returns(219).assign(p=lambda f: f.a + f.c + 0.1 * f.p)
    with pytest.warns(PcaregWarning) as caught:
        call(frame.assign(c=frame["c"].mask(np.arange(219) < 59, 0.0)).pcareg.rolling(20))
    (text,) = (str(each.message) for each in caught if "weak" not in str(each.message))
    assert re.search(message, text)


def test_few_windows_with_no_answer_do_not_warn():
    frame = make_returns(219).assign(c=lambda f: f["c"].mask(np.arange(219) < 29, 0.0))
    assert (frame.pcareg.rolling(20).fit(PCR(1), "p", "c").status == "singular").sum() == 10


@parametrize_interface
@pytest.mark.parametrize(
    "window", [{"window": 5}, {"window": "2M", "at": "ME"}, {"halflife": "3D", "step": 2}]
)
def test_empty_input(interface, window):
    accessor, target = build_accessor(interface, make_returns()[:0], **window)
    fit = accessor.fit(PLSR(2), target, X)
    for result in fit.params, fit.status, fit.bse, fit.predict(), fit.x_scores, fit.ssr:
        assert result.sizes["time"] == 0 if interface == "xarray" else len(result) == 0
    assert "no window" in accessor.compare(target, X, 2).summary()


@ignore_pcareg_warnings
@pytest.mark.parametrize("estimator", [OLS(), TLS(), PLSR("cv")], ids=repr)
def test_a_whole_sample_of_no_rows(estimator):
    fit = make_returns()[:0].pcareg.fit(estimator, Y, X)
    assert fit.status.tolist() == ["too_few_rows"] * 2
    for name in set(ATTRIBUTES) - {"nobs"}:
        value = getattr(fit, name, np.nan)
        assert np.isnan(np.asarray(value() if callable(value) else value)).all(), name
