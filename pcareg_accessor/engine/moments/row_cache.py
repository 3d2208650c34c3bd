"""Copy the rows that a tile spans to a buffer, from which a row is a few vector loads."""

from ..compiler.buffers import get_subbuffer
from ..compiler.jit import inlined
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, minimum, reduce_maximum
from ..compiler.transpose import BLOCK_LENGTH, get_address, load_block
from .reader import Reader, gather_row


@inlined
def fill_row_cache(reader: Reference[Reader], origin: FloatVector, row_count: int) -> None:
    """Cache `row_count` sorted rows of each lane, from its `origin` on."""
    x, y, weights, series = reader.rows.x, reader.rows.y, reader.rows.weights, reader.series
    k, q, copied_count = reader.layout.k, reader.layout.q, 0
    reader.cache_origin, reader.cached_count = origin, row_count
    if reader.rows.is_contiguous:
        copied_count = min(row_count, x.shape[2] - int(reduce_maximum(origin)))
        copied_count -= copied_count % BLOCK_LENGTH
    for column in range(k + q + (weights.size > 0) if copied_count else 0):
        if column < k:
            addresses = get_address(x) + series[0] * x.strides[0] + column * x.strides[1]
        elif column < k + q:
            addresses = get_address(y) + series[0] * y.strides[0]
            addresses += series[1 + column - k] * y.strides[1]
        else:
            addresses = get_address(weights) + series[0] * weights.strides[0]
        addresses += 8.0 * origin
        for i in range(0, copied_count, BLOCK_LENGTH):
            load_block(addresses, i, get_subbuffer(reader.cache, 1 + i, column))
    for i in range(copied_count, row_count):
        row = minimum(origin + i, x.shape[2] - 1.0)
        gather_row(reader, row, get_subbuffer(reader.cache, 1 + i, 0))
