"""Move consecutive values of each lane's series between an array and a buffer of vectors.

Whole blocks are loaded, transposed in registers and stored, which takes a fraction of the
instructions of a gather or a scatter.
"""

from collections.abc import Iterator

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Context
from numba.extending import intrinsic

from .buffers import MatrixBufferType
from .simd import DOUBLE, INT32, INT64, Intrinsic, call_llvm, define_intrinsic

# One call moves this many values for each lane, or nothing if there are fewer lanes than this.
BLOCK_LENGTH = 8

_PREFETCH_BYTES = 320
_BLOCK_ROW = ir.VectorType(DOUBLE, BLOCK_LENGTH)


def _transpose_rows(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """Transpose 8 × 8 values by swapping the off-diagonal quarters of blocks of size 2, 4, 8."""
    for distance in 1, 2, 4:
        lower = [i + (BLOCK_LENGTH - distance) * bool(i & distance) for i in range(BLOCK_LENGTH)]
        masks = [
            ir.Constant(ir.VectorType(INT32, BLOCK_LENGTH), [i + shift for i in lower])
            for shift in (0, distance)
        ]
        rows = [
            builder.shuffle_vector(
                rows[i & ~distance], rows[i | distance], masks[bool(i & distance)]
            )
            for i in range(BLOCK_LENGTH)
        ]
    return rows


def _iterate_blocks(
    builder: ir.IRBuilder, width: int, addresses: ir.Value, offset: ir.Value, buffer: ir.Value
) -> Iterator[tuple[list[ir.Value], list[ir.Value]]]:
    """Yield pointers to the rows of each square block: in the array, and in the buffer."""
    data, stride = cgutils.unpack_tuple(builder, buffer, 2)
    pointer_type = _BLOCK_ROW.as_pointer()
    for group in range(width // BLOCK_LENGTH):
        in_array, in_buffer = [], []
        for i in range(BLOCK_LENGTH):
            address = builder.extract_element(addresses, INT32(group * BLOCK_LENGTH + i))
            series = builder.inttoptr(builder.fptosi(address, INT64), DOUBLE.as_pointer())
            in_array.append(builder.bitcast(builder.gep(series, [offset]), pointer_type))
            vector = builder.gep(data, [builder.mul(stride, INT64(i))])
            in_buffer.append(builder.gep(builder.bitcast(vector, pointer_type), [INT64(group)]))
        yield in_array, in_buffer


def _define_transposition(addresses: types.Type, buffer: MatrixBufferType, load: bool) -> Intrinsic:
    def emit(builder: ir.IRBuilder, *arguments: ir.Value) -> ir.Value:
        for pointers in _iterate_blocks(builder, buffer.variant.width, *arguments):
            sources, destinations = pointers if load else pointers[::-1]
            rows = _transpose_rows(builder, [builder.load(row, align=8) for row in sources])
            for row in pointers[0]:  # The hardware prefetcher cannot track this many series.
                address = cgutils.pointer_add(builder, row, _PREFETCH_BYTES, cgutils.voidptr_t)
                # The flags of llvm.prefetch are: is a write, locality, is data.
                flags = INT32(int(not load)), INT32(3 if load else 2), INT32(1)
                call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *flags])
            for row, destination in zip(rows, destinations, strict=True):
                builder.store(row, destination, align=8)
        return cgutils.get_null_value(cgutils.voidptr_t)

    return define_intrinsic(types.none(addresses, types.int64, buffer), emit)


@intrinsic
def load_block(
    typing_context: Context, addresses: types.Type, offset: types.Type, buffer: MatrixBufferType
) -> Intrinsic:
    """Set ``buffer[i, 0]`` to the float that is ``offset + i`` after each lane's address."""
    return _define_transposition(addresses, buffer, load=True)


@intrinsic
def store_block(
    typing_context: Context, addresses: types.Type, offset: types.Type, buffer: MatrixBufferType
) -> Intrinsic:
    """Do the reverse of `load_block`."""
    return _define_transposition(addresses, buffer, load=False)


@intrinsic
def get_address(typing_context: Context, array: types.Array) -> Intrinsic:
    """Return the address of an array's first element as a float, which holds it exactly."""

    def lower(
        context: Context, builder: ir.IRBuilder, _: object, values: list[ir.Value]
    ) -> ir.Value:
        data = context.data_model_manager[array].get(builder, values[0], "data")
        return builder.sitofp(builder.ptrtoint(data, INT64), DOUBLE)

    return types.float64(array), lower
