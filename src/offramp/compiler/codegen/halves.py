"""Conversions to and from float16, for CPUs: not all have instructions for them, and none from float64."""

import numpy as np

from offramp.compiler.ir.types import FLOAT32, UINT32, Scalar, like
from offramp.compiler.ir.values import Expr, constant, convert, op, select

_SIGN, _INFINITY, _NAN, _SMALLEST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x400
_FRACTION_BITS, _BIAS = 10, 15


def widened(half: Expr) -> Expr:
    """The float32 that these bits stand for."""
    bits, floats = convert(half, like(half.type, UINT32)), like(half.type, FLOAT32)
    magnitude, rebias = bits & (_SIGN - 1), (127 - _BIAS) << 23
    normal = op("shift_left", magnitude, 23 - _FRACTION_BITS) + rebias
    subnormal = op("bitcast", convert(magnitude, floats) * 2.0**-24, type=bits.type)
    unsigned = select(magnitude < _SMALLEST_NORMAL, subnormal, select(magnitude < _INFINITY, normal, normal + rebias))
    return op("bitcast", unsigned | op("shift_left", bits & _SIGN, 16), type=floats)


def narrowed(x: Expr) -> Expr:
    """The bits of the nearest float16; of two that are as near, the even one."""
    format, integers = np.finfo(x.scalar.dtype), like(x.type, Scalar("u", x.scalar.bits))
    magnitude, dropped = op("abs", x), format.nmant - _FRACTION_BITS
    bits = op("bitcast", magnitude, type=integers)
    rebiased = bits - ((format.maxexp - 1 - _BIAS) << format.nmant)
    rounded = rebiased + ((1 << dropped - 1) - 1) + (op("shift_right", bits, dropped) & 1)
    normal = op("min", op("shift_right", rounded, dropped), _INFINITY)
    # Adding a number whose last bit is worth the least float16 makes the hardware do the rounding.
    large = constant(2.0 ** (format.nmant - 24), x.type)
    subnormal = op("bitcast", magnitude + large, type=integers) & (2 * _SMALLEST_NORMAL - 1)
    unsigned = select(x.equals(x), select(magnitude < 2.0 ** (1 - _BIAS), subnormal, normal), _NAN)
    sign = op("shift_right", op("bitcast", x, type=integers), x.scalar.bits - 16) & _SIGN
    return convert(unsigned | sign, like(x.type, Scalar("u", 16)))
