"""Weighted means and centred cross products of a set of rows, and the union of two such sets.

Nothing is subtracted, so a set's moments do not depend on any other row. A state is a header and
then, for each regressor and each target: an anchor, which is the value on one of the set's rows;
the mean minus the anchor; the products with earlier regressors; the sum of squares. The anchor
preserves the precision of price levels, and makes a constant column's variance exactly zero.
"""

from typing import NamedTuple

import numpy as np

from ..compiler.buffers import MatrixBuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference
from ..compiler.simd import exp2, maximum, minimum, reduce_any, where

# VARIANCE_DIVISOR is Σw - Σw²/Σw. Under decay, a row at NEWEST_TIME has its full weight.
COUNT, WEIGHT, VARIANCE_DIVISOR, OLDEST_TIME, NEWEST_TIME, HEADER_SIZE = range(6)

# After this many half-lives with no row, the earlier rows weigh under 1e-150 and are discarded.
RESTART_HALFLIVES = 498.0


class MomentLayout(NamedTuple):
    """Only the first k columns have cross products: the regressors, or none for a row solver."""

    k: int
    q: int  # the other columns
    regressor_count: int
    droppable_count: int  # the leading columns in which a missing value does not exclude its row
    state_size: int
    decay_rate: float  # half-lives per unit of time
    mean_differences: MatrixBuffer  # k + 1 temporaries
    is_included: MatrixBuffer  # 1 for each regressor in this window, and 0 for a dropped one
    may_have_residues: bool  # set once a regressor is within rounding error of 0 in some window


@inlined
def get_state_size(k: int, q: int) -> int:
    return HEADER_SIZE + k * (k + 5) // 2 + q * (k + 3)


@kernel
def clear_state(state: MatrixBuffer, size: int) -> None:
    for i in range(size):
        state[i] = 0.0
    state[OLDEST_TIME] = np.inf
    state[NEWEST_TIME] = -np.inf


@inlined
def combine_states(
    out: MatrixBuffer,
    a: MatrixBuffer,
    b: MatrixBuffer,
    moment_layout: Reference[MomentLayout],
    b_is_row: bool,
) -> None:
    """Write the union of two disjoint sets to `out`, which may be `a`.

    If `b_is_row`, `b` is a single row, and only its header and anchors are read.
    """
    weight_a, weight_b = a[WEIGHT], b[WEIGHT]
    both_nonempty = minimum(weight_a, weight_b) > 0.0
    anchors_from_a = weight_b * a[COUNT] <= weight_a * b[COUNT]
    if moment_layout.decay_rate > 0 or reduce_any(~(both_nonempty & anchors_from_a)):
        _apply_update(out, a, b, moment_layout, b_is_row, False)
    else:
        _apply_update(out, a, b, moment_layout, b_is_row, True)


@inlined
def _apply_update(
    out: MatrixBuffer,
    a: MatrixBuffer,
    b: MatrixBuffer,
    moment_layout: Reference[MomentLayout],
    b_is_row: bool,
    is_fast_path: bool,
) -> None:
    """Apply Chan, Golub and LeVeque's update.

    `is_fast_path` is a constant that asserts no decay, no empty set and anchors from `a` in every
    lane. The compiler then removes the `where` calls, and the result is the same to the last bit.
    """
    k, rate, differences = moment_layout.k, moment_layout.decay_rate, moment_layout.mean_differences
    count_a, count_b = a[COUNT], b[COUNT]
    decay_a = decay_b = 1.0
    if rate > 0 and not is_fast_path:
        a_first = a[NEWEST_TIME] < b[NEWEST_TIME]
        interval = where(a_first, b[OLDEST_TIME] - a[NEWEST_TIME], a[OLDEST_TIME] - b[NEWEST_TIME])
        keeps_both = interval * rate <= RESTART_HALFLIVES
        decay_factor = where(keeps_both, exp2(-abs(b[NEWEST_TIME] - a[NEWEST_TIME]) * rate), 0.0)
        decay_a, decay_b = where(a_first, decay_factor, 1.0), where(a_first, 1.0, decay_factor)
        count_a = where(keeps_both | ~a_first, count_a, 0.0)
        count_b = where(keeps_both | a_first, count_b, 0.0)
        later_start = where(a_first, b[OLDEST_TIME], a[OLDEST_TIME])
        out[OLDEST_TIME] = where(keeps_both, minimum(a[OLDEST_TIME], b[OLDEST_TIME]), later_start)
        out[NEWEST_TIME] = maximum(a[NEWEST_TIME], b[NEWEST_TIME])

    weight_a, weight_b = decay_a * a[WEIGHT], decay_b * b[WEIGHT]
    total = weight_a + weight_b
    inverse_total = 1.0 / maximum(total, 1e-305)
    fraction_a, fraction_b = weight_a * inverse_total, weight_b * inverse_total
    cross_weight = weight_a * fraction_b
    both_nonempty = ((weight_a > 0.0) & (weight_b > 0.0)) | is_fast_path
    out[VARIANCE_DIVISOR] = (
        decay_a * a[VARIANCE_DIVISOR] * where(both_nonempty, fraction_a, 1.0)
        + decay_b * b[VARIANCE_DIVISOR] * where(both_nonempty, fraction_b, 1.0)
        + 2.0 * cross_weight
    )
    out[COUNT], out[WEIGHT] = count_a + count_b, total

    # The anchor comes from the set of greater mean weight: a decayed outlier would cost precision.
    from_b = (weight_b * count_a > weight_a * count_b) | (~both_nonempty & (weight_b > 0.0))
    from_b &= not is_fast_path
    mean_step = where(from_b, -fraction_a, fraction_b)
    offset = HEADER_SIZE
    for column in range(k + moment_layout.q):
        mean_b = 0.0 if b_is_row else b[offset + 1]
        difference = where(both_nonempty, (b[offset] - a[offset]) + (mean_b - a[offset + 1]), 0.0)
        out[offset] = where(from_b, b[offset], a[offset])
        out[offset + 1] = where(from_b, mean_b, a[offset + 1]) + mean_step * difference
        weighted_difference = cross_weight * difference
        earlier_count = min(column, k)
        differences[earlier_count] = difference
        offset += 2
        for j in range(earlier_count + 1):
            product = weighted_difference * differences[j] + decay_a * a[offset + j]
            out[offset + j] = product if b_is_row else product + decay_b * b[offset + j]
        offset += earlier_count + 1


@kernel
def merge_states(
    out: MatrixBuffer, a: MatrixBuffer, b: MatrixBuffer, moment_layout: Reference[MomentLayout]
) -> None:
    combine_states(out, a, b, moment_layout, False)
