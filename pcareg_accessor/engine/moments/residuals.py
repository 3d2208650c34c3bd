"""Sums over a window's individual rows, for what its moments cannot give."""

from ..compiler.buffers import MatrixBuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, Mask, exp2, full_like, reduce_any, where
from ..context import WindowContext
from ..outputs import SLOPES
from .reader import load_row
from .state import COUNT, HEADER_SIZE, NEWEST_TIME, WEIGHT

# Below this fraction of the total, a residual sum of squares from moments is mostly rounding error.
NEARLY_EXACT = 1e-8


@inlined
def apply_decay(
    context: Reference[WindowContext], weight: FloatVector, time: FloatVector
) -> FloatVector:
    """Return the weight in the window of a row at `time`. An invalid row's stays 0."""
    rate = context.reader.moment_layout.decay_rate
    if rate == 0:
        return weight
    decay_factor = exp2((time - context.window.moments[NEWEST_TIME]) * rate)
    return where(weight > 0.0, weight * decay_factor, 0.0)


@kernel
def centre_loaded_row(context: Reference[WindowContext], centred: MatrixBuffer) -> FloatVector:
    """Write the loaded row minus the means, and return its weight. Both are 0 if it is invalid."""
    window, loaded = context.window, context.reader.loaded
    moments, intercept, valid = window.moments, context.options.intercept, loaded[COUNT] > 0.0
    offset = HEADER_SIZE
    for column in range(window.k + window.q):
        value = loaded[offset]
        if intercept:
            value = (value - moments[offset]) - moments[offset + 1]
        centred[column] = where(valid & (value == value), value, 0.0)  # A dropped column is NaN.
        offset += min(column, window.k) + 3
    return apply_decay(context, loaded[WEIGHT], loaded[NEWEST_TIME])


@inlined
def compute_residual(
    context: Reference[WindowContext], t: int, centred: MatrixBuffer
) -> FloatVector:
    k, outputs = context.window.k, context.outputs
    residual = centred[k + t]
    for j in range(k):
        residual -= outputs[t, SLOPES + j] * centred[j]
    return residual


@kernel
def sum_residual_products(
    context: Reference[WindowContext], t: int, active_mask: Mask, workspace: MatrixBuffer
) -> tuple[FloatVector, FloatVector, FloatVector]:
    """Return the weighted sums of e² and of (Δe)², and the slope of e on its lag.

    The workspace holds k + q vectors.
    """
    row, end = context.starts[context.step], context.ends[context.step]
    squares = difference_squares = previous = 0.0
    pair_weight = lag_sum = current_sum = lag_squares = products = 0.0
    has_previous = full_like(active_mask, False)
    while reduce_any(active_mask & (row < end)):
        load_row(context.reader, row, active_mask & (row < end))
        row += 1.0
        weight = centre_loaded_row(context, workspace)
        residual = compute_residual(context, t, workspace)
        squares += weight * residual * residual
        valid, weight = weight > 0.0, where(has_previous, weight, 0.0)
        difference_squares += weight * (residual - previous) * (residual - previous)
        pair_weight += weight
        lag_sum += weight * previous
        current_sum += weight * residual
        lag_squares += weight * previous * previous
        products += weight * previous * residual
        previous, has_previous = where(valid, residual, previous), has_previous | valid
    lag_mean = lag_sum / pair_weight
    slope = (products - lag_mean * current_sum) / (lag_squares - lag_mean * lag_sum)
    return squares, difference_squares, slope
