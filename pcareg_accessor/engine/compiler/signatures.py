"""Derive numba types from annotations, and pass structures and functions by pointer.

numba passes a named tuple field by field, and compiles a function again into each of its callers.
A `Reference` is one pointer, and an `indirect` function is compiled once for all of its callers.
"""

import functools
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple, TypeAliasType

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing import Context, Signature
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model

from .. import spec
from ..spec import KernelVariant
from .buffers import MatrixBuffer, MatrixBufferType
from .simd import FloatVector, FloatVectorType, Intrinsic, Mask, MaskType

type Reference[Structure] = Structure  # a pointer to a named tuple, whose fields are assignable

_SCALAR_TYPES = frozendict({int: types.int64, float: types.float64, bool: types.boolean})
_ELEMENT_TYPES = frozendict(
    {
        spec.FloatArray: types.float64,
        spec.IndexArray: types.int32,
        spec.OffsetArray: types.int64,
        spec.BoolArray: types.boolean,
        spec.StatusArray: types.int8,
    }
)


def _get_annotations(owner: object) -> dict[str, object]:
    annotations = typing.get_type_hints(owner, include_extras=True)
    return {name: annotation for name, annotation in annotations.items() if name != "return"}


def resolve_signature(owner: object, variant: KernelVariant) -> tuple[types.Type, ...]:
    """Return the types of a function's parameters or of a named tuple's fields."""
    return tuple(resolve_type(item, variant) for item in _get_annotations(owner).values())


def resolve_type(annotation: object, variant: KernelVariant) -> types.Type:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is MatrixBuffer:
        return MatrixBufferType(variant)
    if annotation is FloatVector or annotation is Mask:
        return (MaskType if annotation is Mask else FloatVectorType)(variant.width)
    if origin is Reference:
        return ReferenceType(arguments[0], variant)
    if origin is Annotated:
        alias, dimension_count, *flags = arguments
        readonly = spec.WRITABLE not in flags
        return types.Array(_ELEMENT_TYPES[alias], dimension_count, "A", readonly=readonly)
    if origin is tuple:
        return types.Tuple([resolve_type(argument, variant) for argument in arguments])
    if isinstance(annotation, TypeAliasType):
        return resolve_type(annotation.__value__, variant)
    if annotation in _SCALAR_TYPES:
        return _SCALAR_TYPES[annotation]
    return types.BaseTuple.from_types(resolve_signature(annotation, variant), annotation)


class ReferenceType(types.Type):
    def __init__(self, structure: type[NamedTuple], variant: KernelVariant) -> None:
        self.structure, self.variant = structure, variant
        super().__init__(f"{structure.__name__}Reference_{'_'.join(map(str, variant))}")


@functools.cache
def _get_field_types(reference: ReferenceType) -> dict[str, types.Type]:
    field_types = resolve_signature(reference.structure, reference.variant)
    return dict(zip(reference.structure._fields, field_types, strict=True))


register_model(ReferenceType)(models.OpaqueModel)


def _get_structure_type(context: BaseContext, reference: ReferenceType) -> ir.Type:
    return ir.LiteralStructType(map(context.get_value_type, _get_field_types(reference).values()))


def _get_field_pointer(
    context: BaseContext, builder: ir.IRBuilder, reference: ReferenceType, base: ir.Value, name: str
) -> ir.Value:
    pointer = builder.bitcast(base, _get_structure_type(context, reference).as_pointer())
    return cgutils.gep_inbounds(builder, pointer, 0, reference.structure._fields.index(name))


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = ReferenceType

    def generic_resolve(self, reference: ReferenceType, name: str) -> types.Type | None:
        return _get_field_types(reference).get(name)


@lower_getattr_generic(ReferenceType)
def _load_field(
    context: BaseContext, builder: ir.IRBuilder, reference: ReferenceType, base: ir.Value, name: str
) -> ir.Value:
    if constant := reference.variant._asdict().get(name):
        return context.get_constant(types.int64, constant)
    return builder.load(_get_field_pointer(context, builder, reference, base, name))


@lower_setattr_generic(ReferenceType)
def _store_field(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    values: Sequence[ir.Value],
    name: str,
) -> None:
    reference, value_type = signature.args
    value = context.cast(builder, values[1], value_type, _get_field_types(reference)[name])
    builder.store(value, _get_field_pointer(context, builder, reference, values[0], name))


@intrinsic
def create_reference(typing_context: Context, source: types.Type, buffer: types.Type) -> Intrinsic:
    """Copy a named tuple or a `Reference` to the stack. The result must not be returned.

    `buffer` is any buffer, and gives the variant.
    """
    is_copy = isinstance(source, ReferenceType)
    reference = source if is_copy else ReferenceType(source.instance_class, buffer.variant)

    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        storage = cgutils.alloca_once(builder, _get_structure_type(context, reference))
        if is_copy:
            builder.store(builder.load(builder.bitcast(values[0], storage.type)), storage)
        else:
            for index, field_type in enumerate(_get_field_types(reference).values()):
                field = builder.extract_value(values[0], index)
                field = context.cast(builder, field, source[index], field_type)
                builder.store(field, cgutils.gep_inbounds(builder, storage, 0, index))
        return builder.bitcast(storage, cgutils.voidptr_t)

    return reference(source, buffer), lower


def indirect[F: Callable[..., None]](prototype: F) -> F:
    """Declare a call to an address from `compile_to_address`, which is the first parameter."""

    @intrinsic
    def call_address(typing_context: Context, *given: types.Type) -> Intrinsic:
        variant = next(item.variant for item in given if hasattr(item, "variant"))
        declared = resolve_signature(prototype, variant)

        def lower(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            triples = zip(cgutils.unpack_tuple(builder, values[0]), given, declared, strict=True)
            address, *arguments = (context.cast(builder, *triple) for triple in triples)
            function_type = context.call_conv.get_function_type(types.none, declared[1:])
            callee = builder.inttoptr(address, function_type.as_pointer())
            convention = context.call_conv
            status, _ = convention.call_function(
                builder, callee, types.none, declared[1:], arguments
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return context.get_dummy_value()

        return types.none(types.StarArgTuple.from_types(given)), lower

    call_address.__wrapped__ = prototype
    return call_address
