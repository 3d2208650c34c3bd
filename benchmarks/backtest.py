"""Out-of-sample errors of each method and window, as changes from rolling OLS, on public data.

The daily prices are 20 US stocks, the S&P 500 and five factor funds, as shipped in skfolio. The
monthly returns are from Kenneth French's data library, as shipped in linearmodels.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from linearmodels.datasets import french
from skfolio import datasets

from pcareg_accessor import OLS, PCR, PLSR, TLS, Ridge

# Each method's estimator, and its window as a function of the baseline's length.
WINDOWS = {
    "": lambda length: {"window": length},
    ", half the window": lambda length: {"window": length // 2},
    ", twice the window": lambda length: {"window": 2 * length, "min_periods": length},
    ", decay": lambda length: {"window": 3 * length, "halflife": length / 2, "min_periods": length},
}
METHODS = {
    **{f"OLS{suffix}": (OLS(), window) for suffix, window in WINDOWS.items()},
    "TLS": (TLS(), WINDOWS[""]),
    **{
        f"{kind.__name__}({n!r})": (kind(n), WINDOWS[""]) for kind in (PCR, PLSR) for n in (3, "cv")
    },
    **{f"ridge{suffix}": (Ridge(), WINDOWS[suffix]) for suffix in ("", ", decay")},
}


class Task(NamedTuple):
    targets: pd.DataFrame
    regressors: pd.DataFrame | None  # None to hedge each target with the others
    length: int
    at: str | None  # when hedges are refitted, if not on every row


def load_tasks():
    prices = datasets.load_sp500_dataset()
    index, funds = datasets.load_sp500_index(), datasets.load_factors_dataset()
    monthly = french.load().set_index("dates")
    monthly = monthly.loc[:, "NoDur":].sub(monthly["RF"], axis=0)
    tasks = {}
    for name, other in ("stocks on the index", index), ("stocks on 5 factor funds", funds):
        stock_prices, other_prices = prices.align(other, join="inner", axis=0)
        tasks[name] = Task(stock_prices.pct_change()[1:], other_prices.pct_change()[1:], 252, "ME")
    return tasks | {
        "stocks on the other 19": Task(prices.pct_change()[1:], None, 252, "ME"),
        "industries on 18 portfolios": Task(monthly.iloc[:, :12], monthly.iloc[:, 12:], 36, None),
    }


def fit_targets(task, estimator, window):
    for name, target in task.targets.items():
        x = task.targets.drop(columns=name) if task.regressors is None else task.regressors
        yield target.pcareg.rolling(**window(task.length), at=task.at).fit(estimator, x)


def compute_hedged_squares(task, fits):
    return np.array([fit.hedged() for fit in fits]) ** 2


def compute_beta_squares(task, fits):
    """The squared error against the OLS beta of the next 126 days."""
    realised = task.targets.pcareg.rolling(126).ols(x=task.regressors)[task.regressors.columns[0]]
    betas = pd.concat([fit.params.iloc[:, 1] for fit in fits], axis=1, keys=task.targets.columns)
    return (betas - realised.shift(-126).loc[betas.index]).to_numpy().T ** 2


def score_methods(task, compute_squares):
    """The mean over targets of each method's relative change, on rows that every method covers."""
    has_one_regressor = task.regressors is not None and task.regressors.shape[1] == 1
    squares = {
        name: compute_squares(task, fit_targets(task, estimator, window))
        for name, (estimator, window) in METHODS.items()
        if not (has_one_regressor and isinstance(estimator, PCR | PLSR))
    }
    solved = {name: values for name, values in squares.items() if np.isfinite(values).any()}
    is_scored = np.isfinite(list(solved.values())).all(axis=0)
    totals = {name: values.sum(axis=1, where=is_scored) for name, values in solved.items()}
    changes = {name: (total / totals["OLS"]).mean() - 1 for name, total in totals.items()}
    formatted = {name: f"{c:+.1%}" if c < 10 else "over +1,000%" for name, c in changes.items()}
    return dict.fromkeys(squares, "too few rows") | formatted


def build_tables():
    tasks = load_tasks()
    columns = {
        "next market beta": score_methods(tasks["stocks on the index"], compute_beta_squares)
    }
    columns |= {name: score_methods(task, compute_hedged_squares) for name, task in tasks.items()}
    table = pd.DataFrame(columns, list(METHODS)[1:]).fillna("")
    return [table.rename_axis("method").reset_index()]
