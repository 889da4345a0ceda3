"""Adding 16-bit floats, for atomics. Their sum in double precision needs only one rounding."""

import math

from offramp.core.native import native
from offramp.core.primitives import from_bits, rint, to_bits

SIGN, MAGNITUDE = 0x8000, 0x7FFF
FRACTION_BITS, BIAS = 52, 1023  # of a double


@native
def add_halves(a: int, b: int, fraction_bits: int) -> int:
    """Each operand is a pair, in its low 32 bits."""
    low = _encoded(_decoded(a, fraction_bits) + _decoded(b, fraction_bits), fraction_bits)
    return low | _encoded(_decoded(a >> 16, fraction_bits) + _decoded(b >> 16, fraction_bits), fraction_bits) << 16


@native(inline=True)
def _least_exponent(fraction_bits: int) -> int:
    return 2 - (1 << (14 - fraction_bits))


@native(inline=True)
def _infinity(fraction_bits: int) -> int:
    return MAGNITUDE >> fraction_bits << fraction_bits


@native(inline=True)
def _power_of_two(exponent: int) -> float:
    return from_bits((exponent + BIAS) << FRACTION_BITS)


@native
def _decoded(bits: int, fraction_bits: int) -> float:
    magnitude = bits & MAGNITUDE
    step = max((magnitude >> fraction_bits) - 1, 0)
    value = (magnitude - (step << fraction_bits)) * _power_of_two(step + _least_exponent(fraction_bits) - fraction_bits)
    if magnitude >= _infinity(fraction_bits):
        value = math.inf if magnitude == _infinity(fraction_bits) else math.nan
    return -value if bits & SIGN else value


@native
def _encoded(value: float, fraction_bits: int) -> int:
    if value != value:
        return MAGNITUDE
    size, least = min(abs(value), 2.0**200), _least_exponent(fraction_bits)
    exponent = max((to_bits(size) >> FRACTION_BITS) - BIAS, least)
    magnitude = ((exponent - least) << fraction_bits) + int(rint(size * _power_of_two(fraction_bits - exponent)))
    return min(magnitude, _infinity(fraction_bits)) | (SIGN if to_bits(value) < 0 else 0)
