"""What OLS costs when every window is rank-deficient, against full-rank data of the same shape."""

from functools import partial

import numpy as np
import pandas as pd

from pcareg_accessor import OLS

from . import datasets
from .timing import format_ratio, measure_runtimes

OUTPUTS = {
    "`ols`": lambda window, ys, xs: window.ols(ys, xs),
    "`fit.resid`": lambda window, ys, xs: window.fit(OLS(), ys, xs).resid,
    "`fit.hedged()`": lambda window, ys, xs: window.fit(OLS(), ys, xs).hedged(),
    "`fit.bse`": lambda window, ys, xs: window.fit(OLS(), ys, xs).bse,
}


def make_pegged_returns(row_count):
    rates = np.random.default_rng(0).uniform(1, 1.5, row_count + 1)
    return pd.Series(1.95583 / rates * rates).pct_change()[1:].to_numpy()


def replace_regressors(frame, xs, cause):
    """Make the last regressor, or the last fifth of them, add nothing to the rank."""
    count = max(len(xs) // 5, 1)
    values = {
        "all zero": lambda j: 0.0,
        "collinear": lambda j: frame[xs[j]] - 2 * frame[xs[j + 1]],
        "pegged": lambda j: make_pegged_returns(len(frame)),
    }[cause]
    replaced = frame.assign(**{x: values(j) for j, x in enumerate(xs[-count:])})
    return pd.DataFrame(replaced.to_numpy(), frame.index, frame.columns)


def measure_cost_ratios(day_count, target_count, k, cause):
    frame, ys, xs = datasets.make_wide_frame(day_count, target_count, k)
    windows = [each.pcareg.rolling(252) for each in (frame, replace_regressors(frame, xs, cause))]
    assert (windows[1].fit(OLS(), ys[0], xs).status[251:] == "rank_deficient").all()
    row = {"rows × targets × regressors": f"{day_count:,} × {target_count} × {k}", "cause": cause}
    for name, compute_output in OUTPUTS.items():
        calls = {i: partial(compute_output, window, ys, xs) for i, window in enumerate(windows)}
        times, _ = measure_runtimes(calls, 0.4)
        row[name] = format_ratio(times[1] / times[0])
    return row


CASES = [
    (5040, 100, 1, "all zero"),
    *((5040, 100, 4, cause) for cause in ("all zero", "collinear", "pegged")),
    *((100_000, 1, 4, cause) for cause in ("collinear", "pegged")),
    *((2520, 1, 30, cause) for cause in ("all zero", "collinear")),
]


def build_tables():
    return [pd.DataFrame([measure_cost_ratios(*case) for case in CASES])]
