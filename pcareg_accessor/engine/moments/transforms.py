"""Replace a loaded row by a function of it and of the previous valid row.

The moments of first differences and of lagged rows then slide as those of the rows themselves do.
"""

from ..compiler.buffers import get_subbuffer
from ..compiler.signatures import Reference, create_reference
from ..compiler.simd import FloatVector, reduce_any, where
from .reader import DIFFERENCES, Reader, load_row
from .state import COUNT, HEADER_SIZE


def transform_row(reader: Reference[Reader], row: FloatVector) -> None:
    """The row keeps its own weight and time. A series' first valid row is left unchanged."""
    loaded, moment_layout = reader.loaded, reader.moment_layout
    previous_reader = create_reference(reader, loaded)
    previous_reader.loaded = previous = get_subbuffer(loaded, 1, 0)
    pending = (loaded[COUNT] > 0.0) & (row > 0.0)
    while reduce_any(pending):
        row -= 1.0
        load_row(previous_reader, row, pending)
        found, offset = previous[COUNT] > 0.0, HEADER_SIZE
        for column in range(moment_layout.k + moment_layout.q):
            lag = previous[offset]
            value = loaded[offset] - lag if reader.source == DIFFERENCES else lag
            loaded[offset] = where(found, value, loaded[offset])
            offset += min(column, moment_layout.k) + 3
        pending &= ~found & (row > 0.0)
