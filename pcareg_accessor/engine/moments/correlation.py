"""Standardise a window's moments to the correlations that solvers read."""

from typing import NamedTuple

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, Mask, maximum, minimum, reduce_any, sqrt, where
from ..linalg.dense import dot, multiply_symmetric
from ..rounding import MAXIMUM_RELATIVE_DEVIATION, RETURN_ERROR, ROUNDING_ERROR
from ..spec import OutputLayout
from .state import HEADER_SIZE, VARIANCE_DIVISOR, WEIGHT, MomentLayout

# These index the rows of `WindowCorrelation.columns`. NORM is the root of the sum of squares, or
# NaN if that sum is close to overflow or underflow.
MEAN, NORM, INVERSE_NORM, COLUMN_STATISTIC_COUNT = range(4)
_MINIMUM_SQUARES, _MAXIMUM_SQUARES = 1e-290, 1e295


class WindowCorrelation(NamedTuple):
    """One window's k regressors and then its q targets, each of norm 1, or 0 if constant."""

    k: int
    q: int
    correlation: MatrixBuffer  # (column, regressor), written only up to the diagonal
    columns: MatrixBuffer
    moments: MatrixBuffer
    output_layout: Reference[OutputLayout]
    moment_layout: Reference[MomentLayout]
    rows: MatrixBuffer  # from the `window_rows` stage: k values and a weight, which may be 0
    is_rank_deficient: bool  # in some lane


def get_correlation_size(k: int, q: int) -> int:
    """Return the workspace that `allocate_correlation` takes."""
    return (k + q) * (k + 1 + COLUMN_STATISTIC_COUNT)


@inlined
def allocate_correlation(
    moment_layout: Reference[MomentLayout],
    output_layout: Reference[OutputLayout],
    moments: MatrixBuffer,
    workspace: MatrixBuffer,
) -> tuple[WindowCorrelation, MatrixBuffer]:
    k = moment_layout.regressor_count
    q = moment_layout.k + moment_layout.q - k
    correlation, workspace = allocate_buffer(workspace, k + q, k + 1)
    columns, workspace = allocate_buffer(workspace, COLUMN_STATISTIC_COUNT, k + q)
    window = WindowCorrelation(
        k, q, correlation, columns, moments, output_layout, moment_layout, moments, False
    )
    return window, workspace


@kernel
def standardise_moments(window: Reference[WindowCorrelation], intercept: bool) -> None:
    k, moments, columns, correlation = window.k, window.moments, window.columns, window.correlation
    offset, has_small_variance = HEADER_SIZE, False
    rounding_squares = 2 * RETURN_ERROR**2 * moments[VARIANCE_DIVISOR]
    for column in range(k + window.q):
        earlier_count = min(column, window.moment_layout.k)
        columns[MEAN, column] = mean = moments[offset] + moments[offset + 1]
        squares, varies = moments[offset + 2 + earlier_count], moments[offset + 1] != 0.0
        if column < k:
            has_small_variance |= squares < rounding_squares * (1.0 + mean * mean)
        weighted_sum = moments[WEIGHT] * mean
        if not intercept:
            squares += weighted_sum * mean
            varies |= mean != 0.0
        in_range = (squares > _MINIMUM_SQUARES) & (squares < _MAXIMUM_SQUARES)
        norm = sqrt(squares)
        columns[NORM, column] = where(in_range | ((squares == 0.0) & ~varies), norm, np.nan)
        columns[INVERSE_NORM, column] = inverse = where(in_range, 1.0 / norm, 0.0)
        for j in range(earlier_count):
            product = moments[offset + 2 + j]
            if not intercept:
                product += weighted_sum * columns[MEAN, j]
            correlation[column, j] = product * inverse * columns[INVERSE_NORM, j]
        correlation[column, earlier_count] = where(in_range, 1.0, 0.0)
        offset += earlier_count + 3
    if reduce_any(has_small_variance):
        _clear_rounded_columns(window, intercept)
    if window.moment_layout.droppable_count:
        _clear_dropped_columns(window)


@kernel
def _clear_rounded_columns(window: Reference[WindowCorrelation], intercept: bool) -> None:
    """Give each regressor whose variation is only rounding error the statistics of a constant."""
    moments, columns, moment_layout = window.moments, window.columns, window.moment_layout
    offset, product_count = HEADER_SIZE, moment_layout.k
    for j in range(window.k):
        anchor, shift = moments[offset], moments[offset + 1]
        offset += min(j, product_count) + 3
        size, squares = abs(anchor + shift), moments[offset - 1]
        deviation = sqrt(squares / moments[VARIANCE_DIVISOR])
        # Moments cannot tell residues about 0 from data in tiny units, so the driver tests values.
        if reduce_any((deviation > 0.0) & (size + deviation <= 2 * RETURN_ERROR)):
            moment_layout.may_have_residues = True
        limit = minimum(
            maximum(ROUNDING_ERROR * size, RETURN_ERROR), MAXIMUM_RELATIVE_DEVIATION * size
        )
        is_constant = (squares < moments[VARIANCE_DIVISOR] * limit * limit) & intercept
        if moment_layout.decay_rate > 0:
            # The rows on which it was last nonzero, as an event dummy was, may have underflowed.
            is_constant |= (squares <= _MINIMUM_SQUARES) & (size < 1e10 * _MINIMUM_SQUARES)
        if not reduce_any(is_constant):
            continue
        columns[MEAN, j] = where(is_constant, anchor, columns[MEAN, j])
        for statistic in range(NORM, COLUMN_STATISTIC_COUNT):
            columns[statistic, j] = where(is_constant, 0.0, columns[statistic, j])
        for i in range(product_count + window.q):
            row, column = max(i, j), min(i, j)
            window.correlation[row, column] = where(
                is_constant, 0.0, window.correlation[row, column]
            )


@kernel
def _clear_dropped_columns(window: Reference[WindowCorrelation]) -> None:
    """Zero the correlations and statistics of each regressor that is not `is_included`."""
    k, correlation, is_included = window.k, window.correlation, window.moment_layout.is_included
    for i in range(k + window.q):
        has_row = is_included[min(i, k - 1)] + int(i >= k) > 0.0
        for j in range(min(i + 1, window.moment_layout.k)):
            correlation[i, j] = where(has_row & (is_included[j] > 0.0), correlation[i, j], 0.0)
        for statistic in range(COLUMN_STATISTIC_COUNT):
            window.columns[statistic, i] = where(has_row, window.columns[statistic, i], 0.0)


@kernel
def compute_residual_squares(
    window: Reference[WindowCorrelation], t: int, slopes: MatrixBuffer, workspace: MatrixBuffer
) -> FloatVector:
    """Return the sum of squares of target `t` minus `slopes` times the regressors.

    The slopes are in the data's units. The workspace holds 2 k vectors.
    """
    k, norm = window.k, window.columns[NORM, window.k + t]
    scaled, product = allocate_buffer(workspace, 1, k)
    for j in range(k):
        scaled[j] = slopes[j] * window.columns[NORM, j]
    multiply_symmetric(window.correlation, scaled, product, k)
    covariance = dot(scaled, get_subbuffer(window.correlation, k + t, 0), k)
    return maximum(0.0, norm * (norm - 2.0 * covariance) + dot(scaled, product, k))


@kernel
def compute_column_scales(
    window: Reference[WindowCorrelation], first: int, n: int, scale: bool, scales: MatrixBuffer
) -> tuple[FloatVector, Mask]:
    """Write the norms that `n` columns have in a decomposition, up to a common factor.

    Return that factor, and where the norms differ too much for their squares to be representable.
    """
    smallest, largest = np.inf, 0.0
    for j in range(n):
        norm = window.columns[NORM, first + j]
        smallest = minimum(where(norm > 0.0, norm, np.inf), smallest)
        largest = maximum(norm, largest)
    if scale:
        factor = sqrt(window.moments[VARIANCE_DIVISOR])
    else:
        factor = where(largest > 0.0, sqrt(smallest) * sqrt(largest), 1.0)
    for j in range(n):
        norm = window.columns[NORM, first + j]
        scales[j] = where(norm > 0.0, 1.0 if scale else norm / factor, 0.0)
    return factor, (largest > 1e140 * smallest) & (not scale)


@inlined
def compute_effective_count(window: Reference[WindowCorrelation]) -> FloatVector:
    """Return (Σw)² / Σw², which is the row count if the weights are equal."""
    return window.moments[WEIGHT] / (window.moments[WEIGHT] - window.moments[VARIANCE_DIVISOR])


@kernel
def compute_minimum_eigenvalue_ratio(window: Reference[WindowCorrelation], z: float) -> FloatVector:
    """Return the ratio a / b at which √n (a - b) / (2 √(a b)) equals `z`."""
    half_eigengap = z / sqrt(compute_effective_count(window))
    root = half_eigengap + sqrt(1.0 + half_eigengap * half_eigengap)
    return root * root
