"""Multiply each window's coefficients by rows, with a rule for the terms that a window lacks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..engine.data import find_finite_targets, is_valid_weight, replace_infinities
from ..engine.rounding import is_rounded_zero
from ..engine.spec import BoolArray, Bounds, FloatArray
from .estimates import Estimates
from .executors import RowMapping, Rows


def read_targets(rows: Rows) -> FloatArray:
    return replace_infinities(rows.data.read_targets())


@dataclass(frozen=True)
class Predictor:
    """For a fit whose solved windows have every term.

    Its methods take the `outputs`: finite coefficients, with any intercept first, and then any
    ``is_excluded``.
    """

    outputs: ClassVar[tuple[str, ...]] = ("params",)

    def annotate_rows(self, mapping: RowMapping, bounds: Bounds) -> RowMapping:
        """Add what the rule needs to know about the rows that the fit was given."""
        return mapping

    def compute_predictions(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        total = self._sum_slopes(rows, *outputs)
        if _has_intercept(rows, outputs[0]):
            total += rows.align(outputs[0][0], mask=False)
        return total

    def compute_contributions(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        """Return the terms of `compute_predictions`. All are NaN if a row lacks a regressor."""
        terms = rows.align(outputs[0]).copy("K")
        slopes = terms[-rows.data.regressor_count :]
        for term, column in zip(slopes, self._iterate_regressors(rows, *outputs), strict=True):
            term *= column
        np.copyto(terms, np.nan, where=np.isnan(self._sum_slopes(rows, *outputs)))
        return terms

    def compute_residuals(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        return read_targets(rows) - self.compute_predictions(rows, *outputs)

    def compute_hedged_returns(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        return read_targets(rows) - self._sum_slopes(rows, *outputs)

    def _iterate_regressors(self, rows: Rows, *outputs: FloatArray) -> Iterator[FloatArray]:
        return rows.data.iterate_regressors()

    def _sum_slopes(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        return _sum_products(rows, outputs[0])


class RankDeficientPredictor(Predictor):
    """An unidentified coefficient times 0 is 0, and times anything else it is NaN.

    The exception is a row that the window was fitted to, where every solution has the same value.
    """

    outputs = ("solution", "is_excluded")

    def annotate_rows(self, mapping: RowMapping, bounds: Bounds) -> RowMapping:
        if not len(bounds.start):
            return mapping
        rows = np.arange(mapping.data.shape[2]) if mapping.rows is None else mapping.rows
        windows = slice(None) if mapping.windows is None else mapping.windows
        is_inside = (bounds.start[windows] <= rows) & (rows < bounds.end[windows])
        return mapping._replace(is_inside=is_inside if is_inside.any() else None)

    def compute_predictions(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        total, is_excluded = super().compute_predictions(rows, *outputs), outputs[1]
        if is_excluded.any() and (is_outside := ~_find_fitted_rows(rows) & ~np.isnan(total)).any():
            is_unknown = _uses_excluded_slope(rows, is_excluded)
            total[is_outside & (is_unknown | _lacks_intercept(rows, is_excluded))] = np.nan
        return total

    def compute_contributions(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        terms, is_excluded = super().compute_contributions(rows, *outputs), outputs[1]
        if is_excluded.any():
            is_unknown, regressors = rows.align(is_excluded) > 0, rows.data.read_regressors()
            is_unknown[-len(regressors) :] &= ~is_rounded_zero(regressors)
            terms[is_unknown] = np.nan
        return terms

    def compute_hedged_returns(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        hedged, is_excluded = super().compute_hedged_returns(rows, *outputs), outputs[1]
        if is_excluded.any():
            is_known = _find_fitted_rows(rows) & ~_lacks_intercept(rows, is_excluded)
            hedged[_uses_excluded_slope(rows, is_excluded) & ~is_known] = np.nan
        return hedged


class DroppedColumnPredictor(Predictor):
    """A dropped regressor adds nothing, and a row that lacks any other regressor is NaN."""

    outputs: ClassVar[tuple[str, ...]] = ("solution", "is_excluded")

    def _get_fill_values(self, is_excluded: FloatArray, *others: FloatArray) -> FloatArray:
        return np.where(is_excluded, 0.0, np.nan)

    def _iterate_regressors(self, rows: Rows, *outputs: FloatArray) -> Iterator[FloatArray]:
        fill_values = self._get_fill_values(*outputs[1:])[-rows.data.regressor_count :]
        for column, fill in zip(rows.data.iterate_regressors(), fill_values, strict=True):
            is_missing = np.isnan(column)
            yield np.where(is_missing, rows.align(fill), column) if is_missing.any() else column

    def _sum_slopes(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        slopes = outputs[0][-rows.data.regressor_count :]
        total = rows.align(np.zeros_like(slopes[0]))
        for slope, column in zip(slopes, self._iterate_regressors(rows, *outputs), strict=True):
            total += rows.align(slope, mask=False) * column
        return total


class MeanFillingPredictor(DroppedColumnPredictor):
    """A regressor that a row lacks takes its mean in the window, unless the row lacks them all."""

    outputs = ("solution", "is_excluded", "means")

    def _get_fill_values(self, is_excluded: FloatArray, *others: FloatArray) -> FloatArray:
        return others[0]

    def _sum_slopes(self, rows: Rows, *outputs: FloatArray) -> FloatArray:
        total = super()._sum_slopes(rows, *outputs)
        is_empty, is_excluded = ~np.isnan(total), outputs[1][-rows.data.regressor_count :]
        for column, flags in zip(rows.data.iterate_regressors(), is_excluded, strict=True):
            if not is_empty.any():
                break
            is_empty &= np.isnan(column) | (rows.align(flags, mask=False) > 0)
        total[is_empty] = np.nan
        return total


def create_predictor(
    estimates: Estimates, fills_gaps: bool = True, is_new: bool = False
) -> Predictor:
    """If `is_new`, it is for other rows than those that the fit was given."""
    if estimates.options.drops_columns and (is_new or estimates.may_have_gaps):
        return MeanFillingPredictor() if fills_gaps else DroppedColumnPredictor()
    return RankDeficientPredictor() if estimates.may_be_rank_deficient else Predictor()


def _has_intercept(rows: Rows, by_term: FloatArray) -> bool:
    return len(by_term) > rows.data.regressor_count


def _lacks_intercept(rows: Rows, is_excluded: FloatArray) -> BoolArray:
    """Return where the window has an intercept, and does not identify it."""
    return (rows.align(is_excluded[0]) > 0) & _has_intercept(rows, is_excluded)


def _uses_excluded_slope(rows: Rows, is_excluded: FloatArray) -> BoolArray:
    return _sum_products(rows, is_excluded, lambda column: ~is_rounded_zero(column)) > 0


def _find_fitted_rows(rows: Rows) -> BoolArray:
    """Return where a row, if it has its regressors, entered the fit of the window that applies."""
    if rows.is_inside is None:
        return np.zeros((), bool)
    is_fitted, weights = rows.is_inside & find_finite_targets(rows.data), rows.data.read_weights()
    return is_fitted if weights is None else is_fitted & is_valid_weight(weights)[:, np.newaxis]


def _sum_products(
    rows: Rows,
    by_term: FloatArray,
    transform: Callable[[FloatArray], FloatArray | BoolArray] = np.asarray,
) -> FloatArray:
    """Sum each slope, by window, times its regressor, by row. Numbers are first transformed."""

    def iterate_terms() -> Iterator[FloatArray]:
        data, j = rows.data, len(by_term) - rows.data.regressor_count
        for part, count in data.iterate_x():
            values = data.flatten_rows(replace_infinities(part.gather()))
            if count:
                yield _look_up_categories(rows, by_term[j : j + count], values)
            else:
                for i in range(values.shape[1]):
                    yield rows.align(by_term[j + i], mask=not i) * transform(values[:, i : i + 1])
            j += count or values.shape[1]

    terms = iterate_terms()
    total = next(terms)
    for term in terms:
        total += term
    return total


def _look_up_categories(rows: Rows, slopes: FloatArray, codes: FloatArray) -> FloatArray:
    """Return the slope of each row's category, which is 0 for the baseline."""
    if not slopes.shape[-1]:
        return rows.align(slopes[0])
    windows = np.arange(codes.shape[-1]) if rows.window_indices is None else rows.window_indices
    table = np.stack([0.0 * slopes[0], *slopes, np.full_like(slopes[0], np.nan)], axis=-1)
    size = table.shape[-1]
    # A missing code, and a row with no window, both read a last entry.
    positions = np.fmin(codes + 1, size - 1).astype(np.intp) + size * windows.astype(np.intp)
    flat = table.reshape(*table.shape[:2], size * table.shape[2])
    return np.take_along_axis(flat, np.maximum(positions, -1), axis=-1)
