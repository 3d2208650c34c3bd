"""SIMD vector types for numba, in which each lane holds an independent problem.

``FloatVector`` has the usual operators, so a kernel reads as the mathematics of one window.
A comparison gives a ``Mask``; lanes cannot branch separately, so they select with `where`. At width
1 the same kernels compile to scalars, and LLVM vectorises them along matrix rows instead, which
suits large matrices.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Context, Signature
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

# Values of these two types exist only in compiled code.
type FloatVector = Any
type Mask = Any
type Emitter = Callable[..., ir.Value]
type Intrinsic = tuple[Signature, Emitter] | None

DOUBLE, BIT, INT32, INT64 = ir.DoubleType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)

# AVX2 has no mask registers, and LLVM would pack and unpack a vector of bits at every branch. There
# a mask's lanes are as wide as a float's, and a fence keeps LLVM from narrowing them again.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_AVX512 = "+avx512f" in _FEATURES
MASK_ELEMENT = INT64 if "+avx2" in _FEATURES and not HAS_AVX512 else BIT


def get_vector_type(element: ir.Type, width: int) -> ir.Type:
    return element if width == 1 else ir.VectorType(element, width)


class _VectorType(types.Type):
    element: ir.Type
    scalar: types.Type

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"{type(self).__name__}{width}")

    def unify(self, context: Context, other: types.Type) -> types.Type | None:
        """Let a variable start as a scalar, as in ``total = 0.0``."""
        return self if isinstance(other, types.Number | types.Boolean) else None


class FloatVectorType(_VectorType):
    element, scalar = DOUBLE, types.float64


class MaskType(_VectorType):
    element, scalar = MASK_ELEMENT, types.boolean


@register_model(FloatVectorType)
@register_model(MaskType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, vector: _VectorType) -> None:
        super().__init__(manager, vector, get_vector_type(vector.element, vector.width))


def broadcast_scalar(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    if width == 1:
        return value
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INT32, width), None))


@lower_cast(types.Number, FloatVectorType)
@lower_cast(types.IntegerLiteral, FloatVectorType)
@lower_cast(types.Boolean, MaskType)
@lower_cast(types.BooleanLiteral, MaskType)
def _cast_to_vector(
    context: BaseContext,
    builder: ir.IRBuilder,
    source: types.Type,
    vector: _VectorType,
    value: ir.Value,
) -> ir.Value:
    scalar = context.cast(builder, value, source, vector.scalar)
    element = builder.sext(scalar, MASK_ELEMENT) if scalar.type == BIT else scalar
    return broadcast_scalar(builder, element, vector.width)


def call_llvm(
    builder: ir.IRBuilder, name: str, result: ir.Type, values: Sequence[ir.Value]
) -> ir.Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def define_intrinsic(signature: Signature, emit: Emitter) -> Intrinsic:
    """Return what ``@intrinsic`` expects, for an ``emit(builder, *arguments)``."""
    return signature, lambda context, builder, _, values: emit(builder, *values)


def _register_operation(
    function: Callable[..., object],
    arity: int,
    operand: type[_VectorType],
    result: type[_VectorType],
    emit: Emitter,
) -> None:
    """Define `function` on vectors, with any scalar argument broadcast."""

    def find_width(argument_types: Sequence[types.Type]) -> int | None:
        return next((item.width for item in argument_types if type(item) is operand), None)

    def infer_result(*argument_types: types.Type) -> types.Type | None:
        return result(width) if (width := find_width(argument_types)) else None

    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        common = operand(find_width(signature.args))  # type: ignore[arg-type]
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *pair, common) for pair in pairs))

    if arity == 1:
        type_callable(function)(lambda context: lambda a: infer_result(a))
        lower_builtin(function, operand)(lower)
        return
    type_callable(function)(lambda context: lambda a, b: infer_result(a, b))
    scalar = types.Number if operand is FloatVectorType else types.Boolean
    for pair in (operand, operand), (operand, scalar), (scalar, operand):
        lower_builtin(function, *pair)(lower)


def _emit_instruction(name: str) -> Emitter:
    return lambda builder, *values: getattr(builder, name)(*values)


def _emit_llvm_call(name: str) -> Emitter:
    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        suffix = "f64" if value.type == DOUBLE else f"v{value.type.count}f64"
        return call_llvm(builder, f"llvm.{name}.{suffix}", value.type, [value])

    return emit


def _emit_comparison(name: str, symbol: str) -> Emitter:
    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        mask_type = get_vector_type(MASK_ELEMENT, getattr(a.type, "count", 1))
        mask = builder.sext(getattr(builder, name)(symbol, a, b), mask_type)
        if MASK_ELEMENT == BIT or a.type == DOUBLE:
            return mask
        fenced = _emit_llvm_call("arithmetic.fence")(builder, builder.bitcast(mask, a.type))
        return builder.bitcast(fenced, mask_type)

    return emit


def _emit_selection(symbol: str) -> Emitter:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _convert_to_bits(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", mask, ir.Constant(mask.type, None))


def _convert_to_integer(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    bit_field = ir.IntType(getattr(mask.type, "count", 1))
    return builder.zext(builder.bitcast(_convert_to_bits(builder, mask), bit_field), INT64)


def sqrt(value: FloatVector) -> FloatVector:
    """Return the square root."""


def floor(value: FloatVector) -> FloatVector:
    """Round toward minus infinity."""


def exp2(value: FloatVector) -> FloatVector:
    """Return two to the power of `value`."""


def log2(value: FloatVector) -> FloatVector:
    """Return the binary logarithm."""


def maximum(a: FloatVector, b: FloatVector) -> FloatVector:
    """Return the greater argument, or `b` if either is NaN."""


def minimum(a: FloatVector, b: FloatVector) -> FloatVector:
    """Return the lesser argument, or `b` if either is NaN."""


def _register_operations() -> None:
    number, mask = FloatVectorType, MaskType
    for name, instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
        for function in getattr(operator, name), getattr(operator, f"i{name}"):
            _register_operation(function, 2, number, number, _emit_instruction(instruction))
    for name, symbol in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="):
        emit = _emit_comparison("fcmp_ordered", symbol)
        _register_operation(getattr(operator, name), 2, number, mask, emit)
    _register_operation(operator.ne, 2, number, mask, _emit_comparison("fcmp_unordered", "!="))
    for name, instruction in ("and_", "and_"), ("iand", "and_"), ("or_", "or_"), ("ior", "or_"):
        _register_operation(getattr(operator, name), 2, mask, mask, _emit_instruction(instruction))
    _register_operation(operator.invert, 1, mask, mask, _emit_instruction("not_"))
    _register_operation(operator.neg, 1, number, number, _emit_instruction("fneg"))
    _register_operation(abs, 1, number, number, _emit_llvm_call("fabs"))
    for function in sqrt, floor, exp2, log2:
        _register_operation(function, 1, number, number, _emit_llvm_call(function.__name__))
    _register_operation(maximum, 2, number, number, _emit_selection(">"))
    _register_operation(minimum, 2, number, number, _emit_selection("<"))


_register_operations()


@intrinsic
def where(
    typing_context: Context, mask: types.Type, if_true: types.Type, if_false: types.Type
) -> Intrinsic:
    """Return `if_true` in the lanes where `mask` is true, and `if_false` in the others."""
    if not isinstance(mask, MaskType):
        return None  # numba retries once type inference has widened a scalar `mask` to a vector.
    result = FloatVectorType(mask.width)

    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        choices = (context.cast(builder, values[i], signature.args[i], result) for i in (1, 2))
        return builder.select(_convert_to_bits(builder, values[0]), *choices)

    return result(mask, if_true, if_false), lower


@intrinsic
def full_like(typing_context: Context, vector: types.Type, value: types.Type) -> Intrinsic:
    """Return a vector or mask of the same type as `vector`, with `value` in every lane."""
    if not isinstance(vector, _VectorType):
        return None
    # numba broadcasts `value` when it casts it to the second parameter's type.
    return define_intrinsic(vector(vector, vector), lambda builder, _, filled: filled)


@intrinsic
def count_true(typing_context: Context, mask: types.Type) -> Intrinsic:
    """Return the number of true lanes."""
    return define_intrinsic(
        types.int64(mask), lambda builder, value: builder.ctpop(_convert_to_integer(builder, value))
    )


@intrinsic
def reduce_maximum(typing_context: Context, vector: types.Type) -> Intrinsic:
    """Return the greatest lane, none of which may be NaN."""
    if not isinstance(vector, FloatVectorType):
        return None

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        if vector.width == 1:
            return value
        result = call_llvm(builder, f"llvm.vector.reduce.fmax.v{vector.width}f64", DOUBLE, [value])
        result.fastmath.add("nnan")
        return result

    return define_intrinsic(types.float64(vector), emit)


@intrinsic
def reduce_any(typing_context: Context, mask: types.Type) -> Intrinsic:
    """Return whether any lane is true."""
    if not isinstance(mask, MaskType):
        return None

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return builder.icmp_unsigned("!=", _convert_to_integer(builder, value), INT64(0))

    return define_intrinsic(types.boolean(mask), emit)
