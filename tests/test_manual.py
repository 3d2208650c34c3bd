"""The code in the README, the manual, the docstrings and the examples runs, as printed."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pcareg_accessor
from price_files import write_price_files
from samples import assert_close, ignore_pcareg_warnings

pytestmark = ignore_pcareg_warnings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPET = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
MODULES = [
    "pcareg_accessor",
    *(m.name for m in pkgutil.walk_packages(pcareg_accessor.__path__, "pcareg_accessor.")),
]


@pytest.fixture(autouse=True)
def enter_data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_price_files()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if SNIPPET.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_snippets(page, capsys):
    names = {}
    for snippet, shown in SNIPPET.findall(page.read_text("utf-8")):
        exec(compile(snippet, str(page), "exec"), names)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()


def test_links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists()
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_docstrings():
    modules = (importlib.import_module(name) for name in MODULES)
    results = [doctest.testmod(m, optionflags=doctest.NORMALIZE_WHITESPACE) for m in modules]
    failed, tried = map(sum, zip(*results, strict=True))
    assert tried > 100
    assert not failed


EXPECTED_OUTPUT = {
    "absorption_ratio": "Highest: 90%",
    "forecasting": "0.567",
    "hedge_industries": "plsr         2.66%                      -39%",
    "month_end_betas": "2018-12-31",
    "noisy_regressor": "tls    1.47",
    "pair_spread": "tls: the two ways round multiply to 1.00",
    "pair_screening": "T08    T09               0.83",
    "parquet_panel": "2019-08-01  0.47    1.06  1.49",
    "pooled_forecast": "pcr     29781      0.0076",
    "residual_zscores": "Days with z-scores: 1134",
    "rolling_betas": "statsmodels fitted 250 of 8,400 windows",
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.stem)
def test_examples(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert EXPECTED_OUTPUT[script.stem] in capsys.readouterr().out
    assert all(Path(name).exists() for name in re.findall(r'"(\w+\.png)"', script.read_text()))


def test_recipes_match_direct_computations():
    names = {}
    for snippet, _ in SNIPPET.findall((ROOT / "docs/recipes.md").read_text("utf-8")):
        exec(snippet, names)
    year = names["returns"].assign(SPY=names["market"])[-252:]
    betas = year.cov()["SPY"].drop("SPY") / year["SPY"].var()
    assert_close(names["today"].iloc[0], betas)
    variances = (year.var().drop("SPY") / year["SPY"].var() - betas**2) / 250
    expected = betas.mean() + betas.var() / (betas.var() + variances) * (betas - betas.mean())
    assert_close(names["vasicek"].iloc[-1], expected)
    assert_close(names["factor_betas"]["Mkt-RF"], names["monthly_betas"], 0.01)  # rounded to 0.01%
    month = pd.Period("2022-06")
    expected = smf.ols("momentum ~ beta + sector", names["panel"].loc[month]).fit().resid
    assert_close(names["neutral"].loc[month], expected)
    assert names["premia"].loc["beta", "nobs"] > 20
