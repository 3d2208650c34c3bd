"""Two-sided p-values of Student's t, from the incomplete beta function's continued fraction."""

import numpy as np
from scipy import special

from ..compiler.buffers import MatrixBuffer
from ..compiler.jit import compile_entry_point
from ..compiler.simd import reduce_any, where
from ..spec import FloatArray, KernelVariant

_WIDTH = 16
_MAXIMUM_DEGREES_OF_FREEDOM = 10_000  # Beyond this the continued fraction converges too slowly.
_LOG_BETAS = special.betaln(np.arange(_MAXIMUM_DEGREES_OF_FREEDOM + 1) / 2, 0.5)


def compute_pvalues(tvalues: FloatArray, degrees_of_freedom: FloatArray) -> FloatArray:
    """Return p-values. `degrees_of_freedom` are integers, inf or NaN, and are broadcast."""
    if (degrees_of_freedom > _MAXIMUM_DEGREES_OF_FREEDOM).any():
        if np.isfinite(degrees_of_freedom).any():
            return np.asarray(2 * special.stdtr(degrees_of_freedom, -abs(tvalues)))
        return np.asarray(2 * special.ndtr(-abs(tvalues)))
    integers = np.fmax(degrees_of_freedom, 1.0)
    ratios = np.minimum(tvalues * tvalues, 1e300) / integers
    # p = I(x; df / 2, 1 / 2) at x = 1 / (1 + ratio), with the factor x^a (1 - x)^b / B(a, b).
    exponents = -0.5 * (integers + 1) * np.log1p(ratios) - _LOG_BETAS[integers.astype(np.intp)]
    arrays = np.ones((3, -(-ratios.size // _WIDTH) * _WIDTH))
    for row, values in zip(
        arrays, (ratios, 0.5 * integers, np.exp(exponents) * np.sqrt(ratios)), strict=True
    ):
        row[: ratios.size].reshape(ratios.shape)[...] = values
    evaluate = compile_entry_point(_evaluate_fractions, KernelVariant(_WIDTH))
    evaluate(*(row.ctypes.data for row in arrays), arrays.shape[1] // _WIDTH)
    return arrays[2, : ratios.size].reshape(ratios.shape)


def _evaluate_fractions(
    ratios: MatrixBuffer, shapes: MatrixBuffer, values: MatrixBuffer, count: int
) -> None:
    """Replace each factor x^a (1 - x)^b / B(a, b) in `values` by its p-value."""
    for i in range(count):
        ratio, shape = ratios[i], shapes[i]
        # Below this ratio the continued fraction for 1 - p converges faster.
        is_complement = ratio * (shape + 1.0) < 1.5
        a, b = where(is_complement, 0.5, shape), where(is_complement, shape, 0.5)
        x = where(is_complement, ratio, 1.0) / (1.0 + ratio)
        previous_numerator = previous_denominator = numerator = 1.0
        denominator = 1.0 - (a + b) * x / (a + 1.0)
        fraction = numerator / denominator
        for m in range(1, 1000):
            middle = a + 2.0 * m
            scale = x / ((middle - 1.0) * middle * (middle + 1.0))
            even = m * (b - m) * (middle + 1.0) * scale
            odd = -(a + m) * (a + b + m) * (middle - 1.0) * scale
            previous_numerator = numerator + even * previous_numerator
            previous_denominator = denominator + even * previous_denominator
            inverse = 1.0 / (previous_denominator + odd * denominator)
            numerator, denominator = (previous_numerator + odd * numerator) * inverse, 1.0
            previous_numerator *= inverse
            previous_denominator *= inverse
            is_converging = abs(numerator - fraction) > 1e-14 * numerator
            fraction = numerator
            if not reduce_any(is_converging):
                break
        tail = values[i] * fraction / a
        values[i] = where(is_complement, 1.0 - tail, tail)
