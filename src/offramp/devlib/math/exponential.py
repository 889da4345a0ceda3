"""exp, exp2 and expm1.

With k the integer nearest to x / ln 2 and r = x - k ln 2, exp(x) is 2**k exp(r), and r is small enough for a short
polynomial. Results that overflow or are subnormal leave the common path only for the last step, `scale`.
"""

from math import inf

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, from_bits, select, to_bits
from offramp.devlib.math.formats import constants
from offramp.devlib.math.representation import times_large_power_of_two
from offramp.devlib.math.wide import ordered_sum, polynomial, wide_fma

# A whole number k, and 2**k. The power is meaningless where it is not a normal number.
Exponent = tuple[float, float]


@native(inline=True)
def _nearest_exponent(x: float, factor: float, offset: int = 0) -> Exponent:
    """The integer k nearest to `x * factor`, and 2**(k + offset)."""
    c = constants(x)
    # The sum rounds to an integer and has the biased exponent in its low bits, ready to be shifted into place.
    shift = type(x)(1.5 * c.whole + c.bias + offset)
    shifted = fma(x, type(x)(factor), shift)
    return shifted - shift, from_bits(to_bits(shifted) << c.fraction_bits)


@native(inline=True)
def scale(value: float, exponent: Exponent, offset: int = 0) -> float:
    """`value * 2**(k + offset)`. Far beyond overflow or underflow, it is inf or 0 whatever `value` is."""
    c = constants(value)
    k, power = exponent
    result = value * power
    if abs(k) > c.bias - 2:
        result = times_large_power_of_two(value, k + type(k)(offset))
        if abs(k) > 2 * c.bias - 4:
            result = select(k > 0, type(k)(inf), type(k)(0))
    return result


@native(inline=True)
def exp_parts(x: float, offset: int = 0) -> tuple[float, Exponent]:
    """exp(x) as a number near 1 and a power of two."""
    c = constants(x)
    k, power = _nearest_exponent(x, c.log2_e[0], offset)
    r = fma(k, -c.ln_2[1], fma(k, -c.ln_2[0], x))
    return polynomial(r, c.exp), (k, power)


@native(inline=True)
def wide_exp_parts(high: float, low: float) -> tuple[float, float, Exponent]:
    """exp(high + low) as (1 + r + tail) * 2**k, good to about a tenth of an ULP."""
    c = constants(high)
    k, power = _nearest_exponent(high, c.log2_e[0])
    r = fma(k, -c.ln_2[0], high)  # exact
    r_low = fma(k, -c.ln_2[1], low)
    square, series = r * r, polynomial(r, c.exp_tail)
    correction = fma(r_low, fma(square, series, r), r_low)
    return r, fma(square, series, correction), (k, power)


@native(inline=True)
def wide_exp(high: float, low: float) -> float:
    r, tail, exponent = wide_exp_parts(high, low)
    head, error = ordered_sum(type(r)(1), r)
    return scale(head + (error + tail), exponent)


@native(inline=True)
def exp(x: float) -> float:
    value, exponent = exp_parts(x)
    return scale(value, exponent)


@native(inline=True)
def exp2(x: float) -> float:
    c = constants(x)
    k, power = _nearest_exponent(x, 1.0)
    return scale(polynomial(x - k, c.exp2), (k, power))


@native
def expm1(x: float) -> float:
    c = constants(x)
    if x > 2 * c.fraction_bits:
        return exp(x)  # 1 is far below the last place
    r, tail, (_, power) = wide_exp_parts(max(x, type(x)(-2 * c.fraction_bits)), type(x)(-0.0))
    base, base_error = ordered_sum(power, type(x)(-1))
    high, low = wide_fma(power, r, base)
    return copysign(high + fma(power, tail, low + base_error), x)
