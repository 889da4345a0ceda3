"""sin, cos, tan, degrees and radians.

Once an angle is reduced to quarter turns and a small rest r, its sine is that of r or the cosine of r, with either
sign. Both have the form head - factor * P(r**2), so the lanes of a vector share one evaluation.
"""

from collections.abc import Callable
from math import pi

from offramp.core.native import native
from offramp.core.primitives import fma, from_bits, select, to_bits
from offramp.devlib.math.constants import Wide
from offramp.devlib.math.formats import constants
from offramp.devlib.math.reduction import reduce_huge, reduce_moderate
from offramp.devlib.math.wide import divide, either_polynomial, wide_fma

# A function of a reduced angle: of its quarter turns, the rest, and the excess of that.
Kernel = Callable[[int, float, float], float]


@native(inline=True)
def _whole_range(kernel: Kernel, x: float) -> float:
    c = constants(x)
    turns, r, excess = reduce_moderate(x)
    result = kernel(turns, r, excess)
    if abs(x) >= c.reduction_limit:
        result = _huge(kernel, x)
    return result


@native(cold=True)
def _huge(kernel: Kernel, x: float) -> float:
    turns, r, excess = reduce_huge(x)
    return kernel(turns, r, excess)


@native(inline=True)
def _cosine_or_sine(cosine: bool, r: float, excess: float) -> Wide:
    """A head, and the small amount to subtract from it. Subtracting, not adding, keeps the sign of a zero."""
    c = constants(r)
    z = r * r
    parabola, parabola_low = wide_fma(z, type(r)(-0.5), type(r)(1))
    correction = select(cosine, fma(-r, excess, -parabola_low), excess)
    factor = z * select(cosine, z, r)
    return select(cosine, parabola, r), fma(factor, either_polynomial(cosine, z, c.cos_sin), correction)


@native(inline=True)
def reduced_sin(turns: int, r: float, excess: float) -> float:
    c = constants(r)
    head, rest = _cosine_or_sine(turns & 1 != 0, r, excess)
    return from_bits(to_bits(head - rest) ^ (turns >> 1 << c.sign_shift))


@native(inline=True)
def _reduced_cos(turns: int, r: float, excess: float) -> float:
    return reduced_sin(turns + 1, r, excess)


@native(inline=True)
def _reduced_tan(turns: int, r: float, excess: float) -> float:
    sine, sine_rest = _cosine_or_sine(False, r, excess)
    cosine, cosine_rest = _cosine_or_sine(True, r, excess)
    odd = turns & 1 != 0
    numerator = select(odd, -cosine, sine), select(odd, cosine_rest, -sine_rest)
    denominator = select(odd, sine, cosine), -select(odd, sine_rest, cosine_rest)
    return divide(numerator, denominator)


@native(inline=True)
def sin(x: float) -> float:
    return _whole_range(reduced_sin, x)


@native(inline=True)
def cos(x: float) -> float:
    return _whole_range(_reduced_cos, x)


@native
def tan(x: float) -> float:
    return select(x == 0, x, _whole_range(_reduced_tan, x))


@native(inline=True)
def degrees(x: float) -> float:
    return x * (180 / type(x)(pi))


@native(inline=True)
def radians(x: float) -> float:
    return x * (type(x)(pi) / 180)
