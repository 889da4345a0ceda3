"""Functions that work on a float's sign, exponent and fraction. All are exact, or round once."""

from math import inf

from offramp.core.native import native
from offramp.core.primitives import copysign, from_bits, select, to_bits, trunc
from offramp.devlib.math.formats import constants


@native(inline=True)
def is_negative(x: float) -> bool:
    """Whether the sign bit is set, as it is in -0.0."""
    return to_bits(x) < 0


@native(inline=True)
def is_positive_normal(x: float) -> bool:
    c = constants(x)
    return (x >= c.smallest_normal) & (x < inf)


@native(inline=True)
def times_sign(x: float, sign: float) -> float:
    """`x`, negated if the sign bit of `sign` is set."""
    c = constants(x)
    return from_bits(to_bits(x) ^ (to_bits(sign) & (-1 << c.sign_shift)))


@native(inline=True)
def power_of_two(exponent: float) -> float:
    """2**exponent, for a whole exponent of a normal number."""
    c = constants(exponent)
    # Adding a large number leaves the integer in the low bits. Few vector units can convert float64 to int64.
    return from_bits(to_bits(exponent + (1.5 * c.whole + c.bias)) << c.fraction_bits)


@native(inline=True)
def times_large_power_of_two(x: float, exponent: float) -> float:
    """`x * 2**exponent` rounded once, for `x` near 1 and up to nearly twice the exponent of a normal number."""
    half = trunc(0.5 * exponent)
    return x * power_of_two(half) * power_of_two(exponent - half)


@native(inline=True)
def frexp(x: float) -> tuple[float, int]:
    c = constants(x)
    subnormal = abs(x) < c.smallest_normal
    bits = to_bits(select(subnormal, x * c.whole, x))
    exponent = ((bits >> c.fraction_bits) & (2 * c.bias + 1)) - (c.bias - 1)
    fraction = from_bits(bits - (exponent << c.fraction_bits))
    exponent = select(subnormal, exponent - c.fraction_bits, exponent)
    ordinary = (abs(x) > 0) & (abs(x) < inf)
    return select(ordinary, fraction, x), select(ordinary, int(exponent), 0)


@native(inline=True)
def ldexp(x: float, exponent: int) -> float:
    c = constants(x)
    if (exponent > -c.bias) & (exponent <= c.bias):
        return x * from_bits((type(to_bits(x))(exponent) + c.bias) << c.fraction_bits)
    fraction, own = frexp(x)
    # Both clamps lie beyond overflow and underflow. The first keeps the sum from wrapping.
    total = own + max(-4 * c.bias, min(exponent, 4 * c.bias))
    return times_large_power_of_two(fraction, type(x)(max(4 - 2 * c.bias, min(total, 2 * c.bias - 4))))


@native(inline=True)
def modf(x: float) -> tuple[float, float]:
    whole = trunc(x)
    return copysign(select(x == whole, type(x)(0), x - whole), x), whole


@native(inline=True)
def nextafter(x: float, towards: float) -> float:
    bits = to_bits(x)
    neighbour = from_bits(select((x < towards) == (x > 0), bits + 1, bits - 1))
    neighbour = select(x == 0, copysign(from_bits(type(bits)(1)), towards), neighbour)
    return select((x < towards) | (x > towards), neighbour, select(x == towards, towards, x + towards))


@native(inline=True)
def ulp(x: float) -> float:
    c = constants(x)
    binade = from_bits(to_bits(x) & ((2 * c.bias + 1) << c.fraction_bits))
    return select(x == x, max(binade, type(x)(c.smallest_normal)) * (1 / c.whole), x)
