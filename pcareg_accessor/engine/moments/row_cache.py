"""Copy the rows that a tile spans to a buffer, from which a row is a few vector loads."""

from ..compiler.buffers import get_subbuffer
from ..compiler.jit import inlined
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, minimum, reduce_maximum
from ..compiler.transpose import BLOCK_LENGTH, load_block
from .reader import FIRST_VALUE, Reader, gather_row


@inlined
def fill_row_cache(reader: Reference[Reader], origin: FloatVector, row_count: int) -> None:
    """Cache `row_count` sorted rows of each lane, from its `origin` on."""
    rows, copied_count = reader.rows, 0
    reader.cache_origin, reader.cached_count = origin, row_count
    if rows.is_contiguous:
        copied_count = min(row_count, rows.row_count - int(reduce_maximum(origin)))
        copied_count -= copied_count % BLOCK_LENGTH
        for column in range(reader.moment_layout.k + reader.moment_layout.q + rows.has_weights):
            addresses = reader.columns[column, FIRST_VALUE] + 8.0 * origin
            for i in range(0, copied_count, BLOCK_LENGTH):
                load_block(addresses, i, get_subbuffer(reader.cache, 1 + i, column))
    for i in range(copied_count, row_count):
        row = minimum(origin + i, rows.row_count - 1.0)
        gather_row(reader, row, get_subbuffer(reader.cache, 1 + i, 0))
