"""Results as a few lines and tables, for a terminal or a notebook."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from ..engine.outputs import INFINITE_CAUSES
from ..engine.spec import LAST_SOLVED, RANK_DEFICIENT, STATUSES, BoolArray, FloatArray
from ..estimation import intervals
from ..estimation.baseline import Baseline
from ..estimation.compared_methods import ComparedMethod
from ..estimation.components import build_component_index
from ..estimation.estimates import Estimates
from ..estimation.executors import GroupOrder
from ..estimation.problem import Problem
from ..validation import format_labels

SIGNIFICANCE_LEVEL = 0.05
_MAXIMUM_TABLE_ROWS = 30


class Summary(str):
    """Text, which a notebook renders with HTML tables."""

    _html: str

    @classmethod
    def from_parts(cls, parts: Sequence[str | pd.DataFrame]) -> Self:
        text, markup, format_number = [], [], "{:.4g}".format
        for part in parts:
            if isinstance(part, str):
                text.append(part)
                markup.append(f"<p>{html.escape(part)}</p>" if part else "")
            else:
                text.append(
                    part.to_string(
                        float_format=format_number, na_rep="-", max_rows=_MAXIMUM_TABLE_ROWS
                    )
                    + "\n"
                )
                markup.append(
                    part.to_html(
                        float_format=format_number, na_rep="-", max_rows=_MAXIMUM_TABLE_ROWS
                    )
                )
        summary = cls("\n".join(text).rstrip())
        summary._html = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(markup)}</div>'
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def describe_problem(
    problem: Problem, series: pd.Index | None = None, groups: pd.Index | None = None
) -> str:
    """Name the targets, the regressors and the window: of some `series`, in some `groups`."""
    series = problem.labels.series if series is None else series
    regressors, schedule = problem.regressors, problem.schedule
    x = format_labels(regressors) if len(regressors) <= 5 else f"{len(regressors):,} regressors"
    y = format_labels(series) if len(series) == 1 else f"{len(series):,} targets"
    rows = "whole sample" if schedule.window is None else schedule.window.description
    if schedule.is_full_sample and schedule.window is not None:
        rows = f"one window of {rows}"
    if groups is None and schedule.row_order.groups is not None:
        groups = schedule.row_order.groups.keys
    if groups is not None:
        rows += (
            f", group {format_labels(groups)}" if len(groups) == 1 else f", {len(groups):,} groups"
        )
    if problem.labels.is_paired:
        return f"of {y if len(series) == 1 else f'{len(series):,} pairs'}, {rows}"
    return f"of {x}, {rows}" if problem.labels.target_name is None else f"of {y} on {x}, {rows}"


def _compute_latest(estimates: Estimates, name: str) -> FloatArray:
    """Return an output in each series' and group's last solved window, along one last axis."""
    values = estimates.executor.map_groups(
        _take_latest, None, estimates.select_outputs("status", name)
    )
    return values.reshape(*values.shape[:-3], math.prod(values.shape[-3:]))


def _take_latest(
    group_order: GroupOrder, rows: None, statuses: FloatArray, values: FloatArray
) -> FloatArray:
    order, offsets = group_order.window_order, group_order.window_offsets
    if not len(order):
        return np.full((*values.shape[:-1], len(offsets) - 1), np.nan)
    positions = np.where(
        statuses.take(order, -1) <= LAST_SOLVED, np.arange(len(order), dtype=np.int32), -1
    )
    last = np.maximum.accumulate(positions, axis=-1)[..., offsets[1:] - 1]
    latest = np.take_along_axis(
        values, order[last].reshape((1,) * (values.ndim - 3) + last.shape), -1
    )
    return np.where((last >= offsets[:-1]) & (offsets[1:] > offsets[:-1]), latest, np.nan)


def _tabulate_quantiles(values: FloatArray, index: pd.Index) -> pd.DataFrame:
    levels = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}
    rows = [
        np.quantile(kept if len(kept := row[~np.isnan(row)]) else [np.nan], list(levels.values()))
        for row in values
    ]
    return pd.DataFrame(rows, index, list(levels))


def _compute_median(values: FloatArray) -> FloatArray:
    """Reduce the last axis, skipping NaN."""
    rows = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    medians = [np.median(kept) if len(kept := row[~np.isnan(row)]) else np.nan for row in rows]
    return np.reshape(medians, values.shape[:-1])


def _describe_statuses(estimates: Estimates) -> str:
    (statuses,) = estimates.compute_outputs(["status"])
    counts = {name: np.count_nonzero(statuses == i) for i, name in enumerate(STATUSES)}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _count_series(problem: Problem) -> int:
    return len(problem.labels.series) * problem.schedule.row_order.group_count


def _start_summary(estimates: Estimates) -> tuple[list[str | pd.DataFrame], str | None]:
    """Return the heading, and a name for the fits that follow it, or None if none is solved."""
    problem, (statuses,) = estimates.problem, estimates.compute_outputs(["status"])
    parts: list[str | pd.DataFrame] = [
        f"{estimates.estimator!r} {describe_problem(problem)}",
        f"Fits: {_describe_statuses(estimates)}\n",
    ]
    subject = "The fit" if problem.schedule.is_full_sample else "The latest fit"
    return parts, subject if (statuses <= LAST_SOLVED).any() else None


def summarise_decomposition(estimates: Estimates) -> Summary:
    parts, subject = _start_summary(estimates)
    if subject is None:
        return Summary.from_parts(parts)
    names = {"eigenvalue": "eigenvalues", "x_explained": "x_explained"}
    columns = {
        title: _compute_median(_compute_latest(estimates, name)) for title, name in names.items()
    }
    table = pd.DataFrame(columns, build_component_index(estimates)).dropna()
    table["cumulative"] = table["x_explained"].cumsum()
    subject += ", median over the series" * (_count_series(estimates.problem) > 1)
    return Summary.from_parts([*parts, subject, table])


def summarise_fit(estimates: Estimates) -> Summary:
    parts, subject = _start_summary(estimates)
    if subject is None:
        return Summary.from_parts(parts)
    problem, (statuses,) = estimates.problem, estimates.compute_outputs(["status"])
    is_full_sample, series_count = problem.schedule.is_full_sample, _count_series(problem)
    row_count, rsquared = (
        _compute_median(_compute_latest(estimates, name)) for name in ("nobs", "rsquared")
    )
    statistics = f"{row_count:,.0f} rows, R² {rsquared:.3f}"
    if series_count > 1:
        title = f"{subject} of each of {series_count:,} series (median {statistics})"
        table = _tabulate_quantiles(_compute_latest(estimates, "params"), estimates.terms)
        return Summary.from_parts([*parts, title, table])
    order = problem.schedule.output_indices
    latest = estimates.select_window(order[statuses[0, 0, order] <= LAST_SOLVED][-1])
    parts += [
        f"{subject}: {statistics}, {estimates.covariance.name} errors",
        _tabulate_inference(latest),
    ]
    parts += _describe_errors(latest)
    if not is_full_sample:
        (params,) = estimates.compute_outputs(["params"])
        parts += ["Over all windows", _tabulate_quantiles(params, estimates.terms)]
    return Summary.from_parts(parts)


def _describe_errors(estimates: Estimates) -> list[str]:
    """Return the caveats of a single fit's standard errors."""
    lines, schedule = [], estimates.problem.schedule
    if estimates.compute_outputs(["status"])[0].item() == RANK_DEFICIENT:
        terms = estimates.terms[estimates.compute_outputs(["is_excluded"])[0].ravel() > 0]
        lines.append(
            f"Constant or collinear regressors leave {format_labels(terms)} unidentified.\n"
        )
    if np.isinf(estimates.compute_outputs(["bse"])[0]).any():
        cause = INFINITE_CAUSES[int(estimates.compute_outputs(["infinite_cause"])[0].item())]
        lines.append(f"Some errors are infinite, because {cause}.\n")
    has_time = schedule.row_order.times is not None or schedule.undeclared_times is not None
    if estimates.covariance.family == "resampling" and schedule.is_full_sample and not has_time:
        lines.append(
            "The rows have no time, so blocks follow their order. For unordered rows, use OLS with "
            'cov_type="HC0".\n'
        )
    return lines


def _tabulate_inference(estimates: Estimates) -> pd.DataFrame:
    """Return the coefficient table of a single fit."""
    columns = [
        *estimates.compute_outputs(["params", "bse"]),
        intervals.compute_tvalues(estimates),
        intervals.compute_pvalues(estimates),
        *intervals.compute_intervals(estimates, 0.05),
    ]
    names = ["coef", "std err", "t", "P>|t|", "[0.025", "0.975]"]
    return pd.DataFrame(np.column_stack([c.ravel() for c in columns]), estimates.terms, names)


def summarise_comparison(
    methods: Mapping[str, ComparedMethod],
    terms: pd.Index,
    scores: FloatArray,
    score_names: Sequence[str],
    baseline: Baseline,
) -> Summary:
    problem, names = methods["ols"].estimates.problem, pd.Index(list(methods), name="method")
    is_full_sample, series_count = problem.schedule.is_full_sample, _count_series(problem)
    median = f", median over {series_count:,} series" if series_count > 1 else ""
    by_name = dict(
        zip(score_names, scores.reshape(len(scores), len(names), series_count), strict=True)
    )
    table = pd.DataFrame({name: _compute_median(values) for name, values in by_name.items()}, names)
    table["n"], conclusions = table["n"].map("{:,.0f}".format), []
    if not is_full_sample:
        is_significant, gains = by_name["dm_pvalue"] < SIGNIFICANCE_LEVEL, by_name["r2_vs_ols"]
        better, worse = is_significant & (gains > 0), is_significant & (gains < 0)
        if series_count > 1:
            table = table.drop(columns=["dm_pvalue", "cw_pvalue"])
            table = table.assign(better=better.sum(axis=1), worse=worse.sum(axis=1))
        conclusions = [*_describe_scores(names, by_name, better, worse), ""]
    latest = {name: _compute_latest_params(method) for name, method in methods.items()}
    parts: list[str | pd.DataFrame] = [
        f"Comparison {describe_problem(problem)}\n",
        ("In sample" if is_full_sample else "Out of sample") + median,
        table,
        *conclusions,
        ("Coefficients" if is_full_sample else "Latest coefficients") + median,
        pd.DataFrame(latest, terms),
        *(f"{name}: {_describe_method(m)}" for name, m in methods.items()),
        _describe_baseline(baseline),
    ]
    return Summary.from_parts(parts)


def _compute_latest_params(method: ComparedMethod) -> FloatArray:
    return _compute_median(method.align_terms(_compute_latest(method.estimates, "params")))


def _describe_method(method: ComparedMethod) -> str:
    estimates = method.estimates
    subject = f" {describe_problem(estimates.problem)}" if method.has_own_problem else ""
    return f"{estimates.estimator!r}{subject}, {_describe_statuses(estimates)}"


def _describe_baseline(baseline: Baseline) -> str:
    if not baseline.fitted_count:
        return "statsmodels fitted no window."
    count = (
        "all" if baseline.fitted_count == baseline.solved_count else f"{baseline.fitted_count:,} of"
    )
    return (
        f"statsmodels fitted {count} {baseline.solved_count:,} windows; the largest relative "
        f"difference from the ols column is {baseline.largest_difference:.1e}."
    )


def _describe_scores(
    names: pd.Index, scores: Mapping[str, FloatArray], better: BoolArray, worse: BoolArray
) -> list[str]:
    """Return the conclusions as sentences. The arrays are (method, series)."""
    test, is_scored = f"dm_pvalue below {SIGNIFICANCE_LEVEL}", (scores["n"] > 0).any(axis=0)
    if not is_scored.any():
        return ["No row has a prediction from every method, so there are no scores."]
    if len(is_scored) > 1:
        lines = [f"better, worse: how many of {is_scored.sum():,} series differ from OLS ({test})."]
    else:
        better_names, worse_names = (
            ", ".join(map(str, names[flags[:, 0]])) or "none" for flags in (better, worse)
        )
        lines = [f"Predicts better than OLS: {better_names}. Worse: {worse_names}. ({test})"]
    scope = " in {:,} series" if len(is_scored) > 1 else ""
    remarks = {
        "beats OLS but not the window's mean{}.": (scores["r2_vs_ols"] > 0)
        & (scores["r2_vs_mean"] < 0),
        "has over twice OLS's squared error{}, from a few large errors.": (scores["r2_vs_ols"] < -1)
        & ~worse,
        "predicts no row{}.": (scores["n"] == 0) & is_scored,
    }
    for remark, flags in remarks.items():
        counts = zip(names, flags.sum(axis=1), strict=True)
        lines += [f"{name} {remark.format(scope.format(count))}" for name, count in counts if count]
    return lines
