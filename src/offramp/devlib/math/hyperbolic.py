"""The hyperbolic functions, from exp, and their inverses, from the logarithm.

Near zero the textbook formulas cancel. There sinh and tanh use a polynomial, and the inverses are arranged as the
logarithm of 1 plus a small number that is kept apart from the 1.
"""

from math import inf, nan

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, select, sqrt
from offramp.devlib.math.exponential import exp_parts, scale
from offramp.devlib.math.formats import constants
from offramp.devlib.math.logarithm import log, log_of_parts, split, split_one_plus
from offramp.devlib.math.wide import ordered_sum, polynomial


@native(inline=True)
def _half_exp(x: float) -> float:
    """exp(x) / 2, which is finite for a little longer than exp(x)."""
    value, exponent = exp_parts(x, -1)
    return scale(value, exponent, -1)


@native
def sinh(x: float) -> float:
    c = constants(x)
    a = abs(x)
    if a < 1:
        z = a * a
        result = fma(a * z, polynomial(z, c.sinh), a)
    else:
        half = _half_exp(a)
        result = half - 0.25 / half
    return copysign(result, x)


@native
def cosh(x: float) -> float:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@native
def tanh(x: float) -> float:
    c = constants(x)
    a = abs(x)
    if a < c.tanh_split:
        z = a * a
        result = fma(a * z, polynomial(z, c.tanh), a)
    else:
        value, (_, power) = exp_parts(2 * min(a, type(x)(c.fraction_bits)))  # by then the result is 1
        result = 1 - 2 / fma(value, power, 1)
    return copysign(result, x)


@native(inline=True)
def _log_of_one_plus(x: float) -> float:
    """log1p without its rare path."""
    k, f = split_one_plus(x)
    return log_of_parts(k, f)


@native(cold=True)
def _log_of_twice(x: float) -> float:
    """asinh and acosh of a number whose square may overflow."""
    c = constants(x)
    return log(x) + c.ln_2[0]


@native
def asinh(x: float) -> float:
    c = constants(x)
    a = abs(x)
    result = _log_of_one_plus(fma(a, a / (1 + sqrt(fma(a, a, 1))), a))
    if not a < 0.25 * c.square_limit:
        result = _log_of_twice(a)
    return copysign(result, x)


@native
def acosh(x: float) -> float:
    c = constants(x)
    high, low = ordered_sum(x, sqrt(fma(x, x, -1)))
    k, m = split(high)
    result = select(x >= 1, log_of_parts(k, m - 1, low / high), type(x)(nan))
    if x >= c.square_limit:
        result = _log_of_twice(x)
    return result


@native
def atanh(x: float) -> float:
    a = abs(x)
    result = 0.5 * _log_of_one_plus(fma(a + a, a / (1 - a), a + a))
    if not a < 1:
        result = select(a == 1, type(x)(inf), type(x)(nan))
    return copysign(result, x)
