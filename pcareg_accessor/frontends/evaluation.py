"""Turn a problem into coefficients, a `Fit` or a `Comparison`."""

from typing import NamedTuple

import numpy as np

from ..estimation import subsets
from ..estimation.covariance import CovarianceEstimator
from ..estimation.diagnostics import emit_diagnostics
from ..estimation.estimates import Estimates, compute_coefficients, create_executor
from ..estimation.problem import Labelled, Problem
from ..estimators import PCA, Estimator
from ..results.comparison import Comparison, ComparisonOptions
from ..results.fit import Fit
from ..results.pca import PCAFit
from ..windows.row_order import Groups, RowOrder, invert_permutation
from .matching import match_labels


class ProblemEvaluator(NamedTuple):
    problem: Problem

    def compute_coefficients(self, estimator: Estimator) -> Labelled:
        return compute_coefficients(self.problem, estimator)

    def create_fit(self, estimator: Estimator, covariance: CovarianceEstimator) -> Fit:
        self.problem.check_result_size(len(self.problem.regressors) + 1)
        estimates = Estimates(create_executor(self.problem.copy_data()), estimator, covariance)
        emit_diagnostics([estimates.solve()])
        return (PCAFit if isinstance(estimator, PCA) else Fit)(estimates)

    def create_comparison(self, options: ComparisonOptions) -> Comparison:
        if options.estimators is None:
            return Comparison(self.problem, options)
        aligned = {
            name: _align_fit(name, method, self.problem) if isinstance(method, Fit) else method
            for name, method in options.estimators.items()
        }
        return Comparison(self.problem, options._replace(estimators=aligned))


def _align_fit(name: str, fit: Fit, problem: Problem) -> Fit:
    """Return a `Fit` with a comparison's order of rows and targets. Refuse one of other data."""
    estimates, argument = fit._estimates, f"estimators[{name!r}]"
    other, series, own_order = estimates.problem, problem.labels.series, problem.schedule.row_order
    for candidate in problem, other:
        candidate.require_in_memory("A comparison with a Fit")
    if isinstance(fit, PCAFit):
        raise TypeError(f"{argument} has no target, so it predicts nothing to compare.")
    is_subset = series.nlevels == 1 and len(series) > 1 and series.isin(other.labels.series).all()
    if is_subset and match_labels(series, other.labels.series, "target", argument) is not None:
        other = subsets.restrict_to_series(other, list(series), {}, estimates.is_joint)
    if (rows := _match_sorted_rows(own_order, other.schedule.row_order)) is not None:
        groups = other.schedule.row_order.groups
        groups = groups and Groups(groups.codes[rows], groups.keys)
        schedule = other.schedule.take_rows(rows, groups)
        other = subsets.restrict_to_rows(other, rows, schedule)
    if subject := _find_difference(problem, other, estimates.is_joint):
        raise ValueError(
            f"{argument} was fitted to other {subject}. Fit it to the same data, y and groups."
        )
    if other.schedule.is_full_sample != problem.schedule.is_full_sample:
        raise ValueError(
            f"{argument} and the comparison must both have windows, or neither: a whole-sample "
            "fit has seen the rows that it would predict."
        )
    if other.schedule.horizon < problem.schedule.horizon:
        raise ValueError(
            f"{argument} has horizon={other.schedule.horizon}, so it uses targets that are unknown "
            f"under horizon={problem.schedule.horizon}. Fit it with that horizon."
        )
    return fit if other is estimates.problem else Fit(estimates.replace_problem(other))


def _match_sorted_rows(own: RowOrder, other: RowOrder) -> np.ndarray | None:
    """Return each of the comparison's rows' position in a fit that has them in another order."""
    if len(own) != len(other) or own.group_count != other.group_count:
        return None
    positions = np.arange(len(own), dtype=np.int32)
    rows = invert_permutation(other.get_input_rows(positions), own.order)
    is_ambiguous = own.times is None or own.time_indices is not None
    if is_ambiguous and other.index.is_unique and own.index.isin(other.index).all():
        rows = other.index.get_indexer(own.index).astype(np.int32)
    return None if (rows == positions).all() else rows


def _find_difference(problem: Problem, other: Problem, joint: bool) -> str | None:
    own, theirs = problem.schedule.row_order, other.schedule.row_order
    if not (own.labels.equals(theirs.labels) or own.index.equals(theirs.index)):
        return "rows"
    (panels, targets, _), shape = problem.data.shape, other.data.shape[:2]
    is_transposed = shape == (targets, panels) and 1 in shape and not joint
    if not problem.labels.series.equals(other.labels.series):
        return "targets"
    if shape != (panels, targets) and not is_transposed:
        return "dimensions of the regressors"
    other_values = other.data.read_targets().reshape(problem.data.shape)
    if not np.array_equal(problem.data.read_targets(), other_values, equal_nan=True):
        return "target values"
    positions = np.arange(len(own))
    is_same_order = np.array_equal(own.sort(positions), theirs.sort(positions))
    has_same_groups = np.array_equal(own.group_offsets, theirs.group_offsets)
    return None if is_same_order and has_same_groups else "groups or times"
