"""Matrices of SIMD vectors, their allocation from a workspace, and gathers from arrays.

A ``MatrixBuffer`` is a pointer and a row length, with no bounds checks. ``buffer[i]`` is a flat
index and ``buffer[i, j]`` a row and a column. A kernel takes its buffers from the start of a
workspace with `allocate_buffer`, and passes the remainder to its callees, as on a stack.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.pythonapi import NativeValue, _UnboxContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable, unbox

from ..spec import KernelVariant
from .simd import (
    DOUBLE,
    INT32,
    INT64,
    FloatVectorType,
    Intrinsic,
    broadcast_scalar,
    define_intrinsic,
    get_vector_type,
)

type MatrixBuffer = Any  # exists only in compiled code; Python passes an address

# Adding this to an integral float leaves the integer in the low bits of the sum.
_INTEGER_BIAS = 1.5 * 2**52


class MatrixBufferType(types.Type):
    def __init__(self, variant: KernelVariant) -> None:
        self.variant, self.vector = variant, FloatVectorType(variant.width)
        super().__init__(f"MatrixBuffer_{'_'.join(map(str, variant))}")


@register_model(MatrixBufferType)
class _MatrixBufferModel(models.StructModel):
    def __init__(self, manager: object, buffer: MatrixBufferType) -> None:
        members = [("data", types.CPointer(buffer.vector)), ("stride", types.int64)]
        super().__init__(manager, buffer, members)


@unbox(MatrixBufferType)
def _unbox_address(
    buffer: MatrixBufferType, value: ir.Value, unboxer: _UnboxContext
) -> NativeValue:
    pointer_type = get_vector_type(DOUBLE, buffer.variant.width).as_pointer()
    data = unboxer.builder.bitcast(unboxer.pyapi.long_as_voidptr(value), pointer_type)
    return NativeValue(cgutils.make_anonymous_struct(unboxer.builder, [data, INT64(1)]))


def _get_element_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
) -> ir.Value:
    data, stride = cgutils.unpack_tuple(builder, values[0], 2)
    index, index_type = values[1], signature.args[1]
    if isinstance(index_type, types.BaseTuple):
        pairs = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
        i, j = (context.cast(builder, *pair, types.int64) for pair in pairs)
        return builder.gep(data, [builder.add(builder.mul(i, stride), j)], inbounds=True)
    return builder.gep(data, [context.cast(builder, index, index_type, types.int64)], inbounds=True)


@type_callable(operator.getitem)
def _type_load(context: Context) -> Callable[..., types.Type | None]:
    return lambda buffer, index: buffer.vector if isinstance(buffer, MatrixBufferType) else None


@type_callable(operator.setitem)
def _type_store(context: Context) -> Callable[..., types.Type | None]:
    return lambda buffer, index, value: types.none if isinstance(buffer, MatrixBufferType) else None


@lower_builtin(operator.getitem, MatrixBufferType, types.Any)
def _load_element(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
) -> ir.Value:
    return builder.load(_get_element_pointer(context, builder, signature, values), align=8)


@lower_builtin(operator.setitem, MatrixBufferType, types.Any, types.Any)
def _store_element(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
) -> ir.Value:
    vector = context.cast(builder, values[2], signature.args[2], signature.args[0].vector)
    builder.store(vector, _get_element_pointer(context, builder, signature, values), align=8)
    return context.get_dummy_value()


@intrinsic
def get_width(typing_context: Context, buffer: MatrixBufferType) -> Intrinsic:
    """Return the number of SIMD lanes, as a constant."""
    return define_intrinsic(types.int64(buffer), lambda builder, _: INT64(buffer.variant.width))


@intrinsic
def allocate_buffer(
    typing_context: Context, workspace: types.Type, row_count: types.Type, column_count: types.Type
) -> Intrinsic:
    """Return a matrix at the start of `workspace`, and the remaining workspace."""

    def emit(builder: ir.IRBuilder, buffer: ir.Value, rows: ir.Value, stride: ir.Value) -> ir.Value:
        data = builder.extract_value(buffer, 0)
        starts = data, builder.gep(data, [builder.mul(rows, stride)])
        pair = [cgutils.make_anonymous_struct(builder, [start, stride]) for start in starts]
        return cgutils.pack_array(builder, pair)

    return define_intrinsic(types.UniTuple(workspace, 2)(workspace, types.int64, types.int64), emit)


@intrinsic
def get_subbuffer(
    typing_context: Context, buffer: types.Type, i: types.Type, j: types.Type
) -> Intrinsic:
    """Return the matrix that starts at ``buffer[i, j]``."""

    def emit(builder: ir.IRBuilder, matrix: ir.Value, row: ir.Value, column: ir.Value) -> ir.Value:
        data, stride = cgutils.unpack_tuple(builder, matrix, 2)
        start = builder.gep(data, [builder.add(builder.mul(row, stride), column)], inbounds=True)
        return builder.insert_value(matrix, start, 0)

    return define_intrinsic(buffer(buffer, types.int64, types.int64), emit)


@intrinsic
def get_scalar_pointer(typing_context: Context, buffer: types.Type) -> Intrinsic:
    """Return a pointer to the floats: the lanes of ``buffer[0]``, then those of ``buffer[1]``."""

    def emit(builder: ir.IRBuilder, matrix: ir.Value) -> ir.Value:
        return builder.bitcast(builder.extract_value(matrix, 0), DOUBLE.as_pointer())

    return define_intrinsic(types.CPointer(types.float64)(buffer), emit)


@intrinsic
def gather(typing_context: Context, array: types.Array, index: types.BaseTuple) -> Intrinsic:
    """Return ``array[index]`` as floats. Each index entry is an integer or an integral vector.

    Offsets are summed as floats, which hold them exactly, because AVX2 can neither multiply 64-bit
    integers nor convert to them.
    """
    width = next(entry.width for entry in index if isinstance(entry, FloatVectorType))
    element = DOUBLE if array.dtype == types.float64 else INT32

    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        model = context.data_model_manager[array]
        data, strides = (model.get(builder, values[0], name) for name in ("data", "strides"))
        base = builder.ptrtoint(data, INT64)
        offsets = broadcast_scalar(builder, DOUBLE(_INTEGER_BIAS), width)
        entries = cgutils.unpack_tuple(builder, values[1]), cgutils.unpack_tuple(builder, strides)
        for entry_type, entry, stride in reversed([*zip(index, *entries, strict=True)]):
            if isinstance(entry_type, FloatVectorType):
                step = broadcast_scalar(builder, builder.sitofp(stride, DOUBLE), width)
                offsets = builder.fadd(offsets, builder.fmul(entry, step))
            else:
                integer = context.cast(builder, entry, entry_type, types.int64)
                base = builder.add(base, builder.mul(integer, stride))
        return _load_lanes(builder, base, offsets, element, width)

    return FloatVectorType(width)(array, index), lower


@intrinsic
def load_floats(typing_context: Context, addresses: FloatVectorType) -> Intrinsic:
    """Return the float at each lane's address."""

    def emit(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
        bias = broadcast_scalar(builder, DOUBLE(_INTEGER_BIAS), addresses.width)
        return _load_lanes(builder, INT64(0), builder.fadd(values, bias), DOUBLE, addresses.width)

    return define_intrinsic(addresses(addresses), emit)


def _load_lanes(
    builder: ir.IRBuilder, base: ir.Value, biased_offsets: ir.Value, element: ir.Type, width: int
) -> ir.Value:
    """Load an `element` at each lane's offset from the address `base`, and convert it to float."""
    base = builder.sub(base, builder.bitcast(DOUBLE(_INTEGER_BIAS), INT64))
    bits = builder.bitcast(biased_offsets, get_vector_type(INT64, width))
    result = ir.Constant(get_vector_type(element, width), ir.Undefined)
    for lane in range(width):
        offset = bits if width == 1 else builder.extract_element(bits, INT32(lane))
        address = builder.inttoptr(builder.add(base, offset), element.as_pointer())
        scalar = builder.load(address, align=1)
        result = scalar if width == 1 else builder.insert_element(result, scalar, INT32(lane))
    return result if element == DOUBLE else builder.sitofp(result, get_vector_type(DOUBLE, width))
