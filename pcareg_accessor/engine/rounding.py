"""Returns whose only variation is rounding error, such as those of cash or a pegged currency."""

import numpy as np

from .data import Columns, Data
from .spec import BoolArray, FloatArray

# The rounding error of a return, as a ratio minus 1, is relative to 1 and not to the return.
ROUNDING_ERROR = 8 * float(np.finfo(float).eps)
# A larger deviation than this fraction of the mean is real, as in data of tiny units.
MAXIMUM_RELATIVE_DEVIATION = 1e-6


def is_rounded_zero(values: FloatArray) -> BoolArray:
    """Return where a value is 0, or the residue of a ratio of 1 minus 1.

    Such a residue is a multiple of 2⁻⁵³, as its logarithmic form nearly is. A measurement in tiny
    units is not. Adding 0.75 rounds to that multiple.
    """
    flags = abs(values) <= ROUNDING_ERROR
    small = values[flags]
    flags[flags] = abs((small + 0.75) - 0.75 - small) <= 1e-14 * abs(small)
    return flags


def remove_residues(data: Data) -> Data | None:
    """Return the data with 0 for each regressor's residues, or None if there is none."""
    parts = []
    for part in data.x:
        is_residue = is_rounded_zero(part.values) & (part.values != 0)
        has_residues = is_residue.any()
        parts.append(
            Columns(np.where(is_residue, 0.0, part.values), part.indices) if has_residues else part
        )
    is_changed = any(new is not old for new, old in zip(parts, data.x, strict=True))
    return data._replace(x=tuple(parts)) if is_changed else None
