"""Recognise a regressor whose only variation is rounding error."""

import numpy as np

from ..compiler.jit import inlined
from ..compiler.simd import FloatVector, Mask, maximum, minimum

# The rounding error of a return, as a ratio minus 1, is relative to 1 and not to the return.
ROUNDING_ERROR = 8 * float(np.finfo(float).eps)
_MAXIMUM_RELATIVE_DEVIATION = 1e-6


@inlined
def is_rounded_zero(value: FloatVector) -> Mask:
    """Return where a value, or a NumPy array, is 0 or the residue of a ratio of 1 minus 1.

    Such a residue is a multiple of 2⁻⁵³, as its logarithmic form nearly is. A measurement in tiny
    units is not. Adding 0.75 rounds to that multiple.
    """
    size = abs(value)
    return (size <= ROUNDING_ERROR) & (abs((value + 0.75) - 0.75 - value) <= 1e-14 * size)


@inlined
def is_rounded_constant(mean: FloatVector, squares: FloatVector, divisor: FloatVector) -> Mask:
    """Return where the variance, `squares` / `divisor`, is rounding error about a nonzero mean."""
    size = abs(mean)
    limit = minimum(ROUNDING_ERROR * maximum(size, 1.0), _MAXIMUM_RELATIVE_DEVIATION * size)
    return squares < divisor * limit * limit
