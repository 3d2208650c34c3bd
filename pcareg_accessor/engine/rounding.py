"""Returns whose only variation is rounding error, such as those of cash or a pegged currency."""

import numpy as np
from numpy.typing import NDArray

from .data import Columns, Data
from .spec import BoolArray, FloatArray

ROUNDING_ERROR = 8 * float(np.finfo(float).eps)  # relative to a value
# The error of a return, as a ratio minus 1, is relative to 1, or to 100 if it is in percent.
RETURN_ERROR = 100 * ROUNDING_ERROR
# A larger deviation than this fraction of the mean is real, as in data of tiny units.
MAXIMUM_RELATIVE_DEVIATION = 1e-6


def is_rounded_zero(values: FloatArray) -> BoolArray:
    flags: BoolArray = values == 0
    flags.flat[_find_residues(values)] = True
    return flags


def _find_residues(values: FloatArray) -> NDArray[np.intp]:
    """Return the flat indices of the nonzero residues of a ratio minus 1, as fractions or percent.

    Such a residue is a multiple of 2⁻⁵³, or nearly so as a logarithm. A measurement in tiny units
    is not. Adding 0.75 rounds to that multiple.
    """
    indices = np.flatnonzero((values <= RETURN_ERROR) & (values >= -RETURN_ERROR) & (values != 0))
    fractions = values.flat[indices] / np.array([[1.0], [100.0]])
    sizes, errors = abs(fractions), abs((fractions + 0.75) - 0.75 - fractions)
    return indices.compress(((sizes <= ROUNDING_ERROR) & (errors <= 1e-14 * sizes)).any(axis=0))


def remove_residues(data: Data) -> Data:
    """Return the data with 0 for each regressor's residues. Other arrays are not copied."""

    def clean_part(part: Columns) -> Columns:
        if not len(indices := _find_residues(part.values)):
            return part
        values = part.values.copy("K")
        values.flat[indices] = 0.0
        return Columns(values, part.indices)

    return data._replace(x=tuple(map(clean_part, data.x)))
