"""fmod and remainder, which are exact.

While the quotient fits in the significand, one fused multiply-add gives the exact remainder, and the rounding of
the division can at worst make it one divisor off. Larger quotients are taken a significand at a time.
"""

from math import inf, nan

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, rint, select, trunc
from offramp.devlib.math.formats import constants
from offramp.devlib.math.representation import frexp, ldexp, times_sign


@native(inline=True)
def fmod(x: float, y: float) -> float:
    result = _truncated(abs(x), abs(y))
    if not _is_short(abs(x), abs(y)):
        result = _long_fmod(abs(x), abs(y))
    return copysign(result, x)


@native(inline=True)
def remainder(x: float, y: float) -> float:
    result = _nearest(abs(x), abs(y))
    if not _is_short(abs(x), abs(y)):
        result = _long_remainder(abs(x), abs(y))
    return times_sign(result, x)


@native(inline=True)
def _is_short(x: float, y: float) -> bool:
    """Whether one step will do: `y` is finite, and the quotient has a bit to spare for telling ties."""
    c = constants(x)
    return (x / y < c.whole) & (y < inf)


@native(inline=True)
def _truncated(x: float, y: float) -> float:
    rest = fma(-trunc(x / y), y, x)
    return select(rest < 0, rest + y, rest)


@native(inline=True)
def _nearest(x: float, y: float) -> float:
    rest = fma(-rint(x / y), y, x)
    return select(2 * abs(rest) > y, rest - copysign(y, rest), rest)


@native(cold=True)
def _long_fmod(x: float, y: float) -> float:
    c = constants(x)
    if not (x < inf and y > 0):
        return type(x)(nan)
    while x >= y:
        excess = frexp(x)[1] - frexp(y)[1] - (c.fraction_bits - 1)
        x = _truncated(x, ldexp(y, max(excess, 0)))
    return x


@native(cold=True)
def _long_remainder(x: float, y: float) -> float:
    rest = _long_fmod(x, 2 * y)  # removes an even multiple, so ties still go to the even quotient
    return _nearest(rest, y) if y < inf else rest
