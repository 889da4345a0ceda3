"""Conversions between vectors of 64-bit integers and of float64, for AVX2, where LLVM would make them lane by lane.

A float64 from 2^52 up has a whole number in its low bits, so each half of an integer passes through one of those.
"""

from offramp.compiler.ir.types import FLOAT64, UINT64, Type, Vector, like
from offramp.compiler.ir.values import Expr, convert, op

_LOW_HALF = (1 << 32) - 1
_BITS_OF_2_52, _BITS_OF_2_84 = 0x433 << 52, 0x453 << 52


def conversion(value: Expr, target: Type) -> Expr | None:
    """If it is one of these."""
    if not isinstance(target, Vector) or value.type.kind not in "iuf" or target.kind not in "iuf":
        return None
    kinds = value.type.kind, target.kind
    if kinds == ("i", "f") and value.scalar.bits == 64 and target.element.size == 8:
        return _to_float(value, target)
    return _to_integer(value, target) if kinds[0] == "f" != kinds[1] and target.element.size == 8 else None


def _to_float(integer: Expr, target: Type) -> Expr:
    bits = convert(integer, like(target, UINT64))
    low = op("bitcast", bits & _LOW_HALF | _BITS_OF_2_52, type=target)
    high = op("bitcast", op("xor", op("shift_right", bits, 32), _BITS_OF_2_84 | 1 << 31), type=target)
    return high - (2.0**84 + 2.0**63 + 2.0**52) + low  # only the last step rounds


def _to_integer(number: Expr, target: Type) -> Expr:
    whole = op("trunc", convert(number, like(target, FLOAT64)))
    high = op("floor", whole * 2.0**-32)
    high_bits, low_bits = (op("bitcast", half + 1.5 * 2.0**52, type=target) for half in (high, whole - high * 2.0**32))
    return op("shift_left", high_bits, 32) | low_bits & _LOW_HALF
