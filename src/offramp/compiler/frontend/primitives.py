"""Calls to the names in `core.primitives`, which only library code makes."""

import functools
import typing
from collections.abc import Sequence

from offramp.compiler.frontend import conversions, pointers
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.registry import implements
from offramp.compiler.frontend.values import NONE, Static, Value, leaves, scalar_type
from offramp.compiler.ir import build
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.primitives import EFFECTS
from offramp.compiler.ir.types import BOOL, INT, POINTER, Array, Pointer, Scalar
from offramp.compiler.ir.values import ONE, Const, Expr, Op, convert, data, op, select
from offramp.core import native, primitives
from offramp.core.layouts import Context


def _operation(name: str, emit: Emitter, *operands: Value) -> Expr:
    numbers = conversions.promoted(emit, [emit.number(operand, f"an argument of {name}") for operand in operands])
    if name in ("quotient", "remainder"):
        result: Expr = getattr(build, name)(*map(emit.once, numbers))
        return result
    return op(name, *numbers)


for _name in ("fma", "sqrt", "floor", "ceil", "trunc", "rint", "copysign", "quotient", "remainder", "multiply_high"):
    implements(getattr(primitives, _name))(functools.partial(_operation, _name))
for _name in ("count_ones", "leading_zeros", "trailing_zeros"):
    implements(getattr(primitives, _name))(functools.partial(_operation, _name))


def _effect(name: str, emit: Emitter, *operands: Expr) -> Value:
    """An effect whose row gives its signature."""
    row = EFFECTS[name]
    converted = tuple(convert(operand, kind) for operand, kind in zip(operands, row.parameters, strict=True))
    if row.result:
        return emit.intrinsic(name, row.result, *converted)
    emit.emit(ir.Intrinsic((), name, converted))
    return NONE


for _name in EFFECTS:
    if hasattr(primitives, _name):
        implements(getattr(primitives, _name))(functools.partial(_effect, _name))


def _atomic(name: str, emit: Emitter, place: Expr, *operands: Expr) -> Value:
    element = pointers.pointee(place)
    converted = tuple(convert(operand, element) for operand in operands)
    if name != "atomic_store":
        return emit.intrinsic(name, element, place, *converted)
    emit.emit(ir.Intrinsic((), name, (place, *converted)))
    return NONE


for _name in ("atomic_load", "atomic_store", "atomic_add", "atomic_exchange", "compare_exchange"):
    implements(getattr(primitives, _name))(functools.partial(_atomic, _name))
implements(primitives.atomic_update)(lambda emit, how, place, value: _atomic(f"atomic_{how.value}", emit, place, value))


def _room(name: str, emit: Emitter, kind: Static, count: Value = ONE) -> Expr:
    if not isinstance(count, Const):
        raise emit.error("the count must be a constant")
    return emit.intrinsic(name, Pointer(kind.value), detail=pointers.referent_size(kind.value) * count.value)


implements(primitives.stack)(functools.partial(_room, "stack"))
implements(primitives.team_memory)(functools.partial(_room, "team_memory"))


@implements(primitives.to_bits)
def _to_bits(emit: Emitter, x: Expr) -> Expr:
    return op("bitcast", x, type=Scalar("i", x.scalar.bits))


@implements(primitives.from_bits)
def _from_bits(emit: Emitter, bits: Expr) -> Expr:
    return op("bitcast", bits, type=Scalar("f", bits.scalar.bits))


@implements(primitives.select)
def _select(emit: Emitter, condition: Value, if_true: Expr, if_false: Expr) -> Expr:
    arms = [if_true, if_false] if isinstance(if_true.type, Pointer) else conversions.promoted(emit, [if_true, if_false])
    return select(conversions.truth(emit, condition), *arms)


@implements(primitives.reinterpret)
def _reinterpret(emit: Emitter, kind: Static, value: Expr) -> Expr:
    return convert(value, pointers.annotated_type(kind.value))


@implements(native.sizeof)
def _sizeof(emit: Emitter, kind: Static) -> Expr:
    return Const(native.sizeof(kind.value))


@implements(primitives.function_address)
def _function_address(emit: Emitter, function: Static) -> Expr:
    return Op("address", (), Pointer(native.Address), annotated_instance(emit, function.value))


def annotated_instance(emit: Emitter, function: typing.Any) -> ir.Function:
    """A library function, compiled for the types that its annotations give."""
    hints = typing.get_type_hints(function)
    types = tuple(pointers.annotated_type(hint) for name, hint in hints.items() if name != "return")
    return emit.instantiate(function.__offramp__, types, False).function


@implements(primitives.call_address)
def _call_address(emit: Emitter, address: Expr, result: Static, *arguments: Expr) -> Value:
    return call_c(emit, None, result, (convert(address, POINTER), *arguments))


def call_c(emit: Emitter, name: str | None, result: Static, operands: Sequence[Expr]) -> Value:
    if result != NONE:
        return emit.intrinsic("c_call", pointers.annotated_type(result.value), *operands, detail=name)
    emit.emit(ir.Intrinsic((), "c_call", tuple(operands), name))
    return NONE


@implements(primitives.give_up_unless)
def _give_up_unless(emit: Emitter, condition: Expr) -> Value:
    emit.check(condition, None)
    return NONE


def _query(name: str, emit: Emitter) -> Expr:
    """A user's is pinned: the host, which checks indices and sizes launches ahead of a GPU, has another answer."""
    return op(name, type=INT) if emit.options.library else emit.pinned(op(name, type=INT))


@implements(primitives.demand)
def _demand(emit: Emitter, holds: Const, cause: Static, fix: Static) -> Value:
    if not holds.value:
        raise emit.error(cause.value, fix.value)
    return NONE


implements(primitives.arch)(lambda emit: _query("arch", emit))
implements(primitives.ptx_version)(lambda emit: _query("ptx_version", emit))
implements(primitives.approximate)(lambda emit, opcode, x: op(f"approximate_{opcode.value}", x))
implements(primitives.context)(lambda emit: op("context", type=Pointer(Context)))
implements(primitives.fastmath)(lambda emit: Const(emit.wants_fastmath, BOOL))
implements(primitives.data_of)(lambda emit, array: convert(data(array), Pointer(native.Address)))
implements(primitives.data_for_atomics)(lambda emit, array: convert(emit.pinned(data(array)), Pointer(native.Address)))
implements(primitives.combine)(lambda emit, operator, first, second: build.combine(operator.value, first, second))


@implements(primitives.identity)
def _identity(emit: Emitter, operator: Static, kind: Static) -> Expr:
    return build.identity(operator.value, pointers.annotated_type(kind.value))


@implements(primitives.make_array)
def _make_array(
    emit: Emitter, dtype: Static, data: Expr, owner: Expr, shape: Value, strides: Value, unit_axis: Value
) -> Expr:
    element, sizes = scalar_type(dtype.value), [convert(size, INT) for size in leaves(shape)]
    assert element
    kind = Array(element.strong, len(sizes), unit_axis.value if isinstance(unit_axis, Const) else None)
    return op("view", data, owner, *sizes, *(convert(stride, INT) for stride in leaves(strides)), type=kind)
