"""Give each component a sign that is consistent from one window to the next."""

from typing import Annotated

import numpy as np

from .compiler.jit import entry_point, kernel
from .spec import WRITABLE, FloatArray, IndexArray, OffsetArray, StatusArray

TOLERANCE = 1e-8


@entry_point
def choose_signs(
    vectors: Annotated[FloatArray, 5],
    is_excluded: Annotated[FloatArray, 4],
    output_indices: Annotated[IndexArray, 1],
    group_offsets: Annotated[OffsetArray, 1],
    out: Annotated[StatusArray, 4, WRITABLE],
) -> None:
    """Write ±1 for unit `vectors` of shape (component, term, panel, target, window).

    `is_excluded` flags the terms that each window lacks. `output_indices` lists the windows in time
    order, and `group_offsets` splits that list.
    """
    for component, panel, target in np.ndindex(out.shape[:3]):
        vector_series, signs = vectors[component, :, panel, target], out[component, panel, target]
        for group in range(len(group_offsets) - 1):
            previous = -1
            for i in range(group_offsets[group], group_offsets[group + 1]):
                window = output_indices[i]
                total = inner_product = 0.0
                has_overlap = False
                for j in range(len(vector_series)):
                    if not is_excluded[j, panel, target, window]:
                        total += vector_series[j, window]
                        if previous >= 0 and not is_excluded[j, panel, target, previous]:
                            has_overlap = True
                            inner_product += vector_series[j, window] * vector_series[j, previous]
                if np.isnan(total):  # the window has no solution, or fewer components
                    continue
                if component == 0 and abs(total) > TOLERANCE:
                    criterion = total
                elif has_overlap:
                    criterion = inner_product * signs[previous]
                else:
                    flags = is_excluded[:, panel, target, window]
                    criterion = _find_largest_entry(vector_series[:, window], flags)
                signs[window] = -1 if criterion < 0 else 1
                previous = window


@kernel
def _find_largest_entry(vector: FloatArray, is_excluded: FloatArray) -> float:
    """Of entries that are equal in size to rounding, return the first."""
    largest = 0.0
    for j in range(len(vector)):
        largest = largest if is_excluded[j] else max(largest, abs(vector[j]))
    for j in range(len(vector)):
        if not is_excluded[j] and abs(vector[j]) >= largest - TOLERANCE:
            break
    return vector[j]
