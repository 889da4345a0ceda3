"""Library code's raw memory: `native.Pointer` and `native.Struct`."""

import typing
from typing import Any

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.values import scalar_type
from offramp.compiler.ir.build import offset
from offramp.compiler.ir.types import Pointer, Scalar
from offramp.compiler.ir.values import Expr, convert
from offramp.core import native
from offramp.core.errors import did_you_mean


def annotated_type(annotation: Any) -> Scalar | Pointer:
    if typing.get_origin(annotation) is native.Pointer or native.is_struct(annotation):
        return Pointer(annotation)
    scalar = scalar_type(annotation)
    if scalar is None:
        raise TypeError(f"compiled code has no type {annotation!r}")
    return scalar


def pointer_to(kind: Any) -> Any:
    """The annotation of a pointer to a scalar type, or to what another annotation names."""
    generic: Any = native.Pointer
    return generic[kind.dtype.type if isinstance(kind, Scalar) else kind]


def _annotation(pointer: Expr) -> Any:
    assert isinstance(pointer.type, Pointer)
    return pointer.type.annotation


def pointee(pointer: Expr) -> Scalar | Pointer:
    return annotated_type(typing.get_args(_annotation(pointer))[0])


def referent_size(annotation: Any) -> int:
    if native.is_struct(annotation):
        return native.sizeof(annotation)
    return annotated_type(typing.get_args(annotation)[0]).size


def advanced(pointer: Expr, count: Expr) -> Expr:
    return offset(pointer, count * referent_size(_annotation(pointer)))


def field(emit: Emitter, struct: Expr, name: str) -> tuple[Expr, bool]:
    """A pointer to a field, and whether the field is an array in place, which that pointer then stands for."""
    annotation = _annotation(struct)
    fields = native.fields(annotation) if native.is_struct(annotation) else {}
    if name not in fields:
        raise emit.error(f"{annotation} has no field '{name}'", did_you_mean(name, fields))
    kind, distance, length = fields[name]
    return convert(offset(struct, distance), Pointer(kind if length else pointer_to(kind))), length > 0
