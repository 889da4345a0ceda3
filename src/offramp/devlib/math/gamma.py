"""tgamma and lgamma.

Near the origin, gamma(x) follows from gamma(1 + r), where r is the distance from x to the nearest integer, by
multiplying or dividing by numbers that are all exact. Farther out Stirling's formula gives its logarithm, and the
reflection formula covers the negative side. Wide arithmetic throughout makes the factorials exact while they fit.
"""

from math import inf, nan

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, rint, select, to_bits, trunc
from offramp.devlib.math.constants import Wide
from offramp.devlib.math.exponential import scale, wide_exp, wide_exp_parts
from offramp.devlib.math.formats import constants
from offramp.devlib.math.logarithm import log, log_of_parts, split, split_one_plus, wide_log
from offramp.devlib.math.trigonometric import reduced_sin
from offramp.devlib.math.wide import divide, exact_sum, multiply, ordered_sum, polynomial, scaled


@native
def tgamma(x: float) -> float:
    c = constants(x)
    if abs(x) < c.stirling_start:
        steps, excess = _recurrence(x)
        reciprocal = _one_plus(excess)
        one = type(x)(1), type(x)(0)
        if x > 0.5:
            numerator, denominator = steps, reciprocal
        else:
            numerator, denominator = one, multiply(steps, reciprocal)
        result = divide(numerator, denominator)
    else:
        a = min(abs(x), type(x)(c.bias))  # by then the result is inf or 0
        k, m = split(a)
        high, low = _stirling(a, wide_log(k, m))
        result = wide_exp(high, low) if x > 0 else _reflected(x, high, low)
    if not _is_ordinary(x):
        result = select(abs(x) < 1, 1 / x, select(x > 0, x, type(x)(nan)))
    return result


@native
def lgamma(x: float) -> float:
    c = constants(x)
    if abs(x) < c.stirling_start:
        steps, excess = _recurrence(x)
        reciprocal = _one_plus(excess)
        if x > 0.5:
            # gamma(x) - 1 is formed before anything is rounded, for it vanishes at 1 and at 2.
            difference, error = exact_sum(steps[0] - 1, -excess[0])
            k, f = split_one_plus(divide((difference, error + (steps[1] - excess[1])), reciprocal))
        else:
            high, low = multiply(steps, reciprocal)
            k, m = split(abs(high + low))
            f = m - 1
        result = log_of_parts(k, f)
        result = select(x > 0.5, result, -result)
    else:
        high, low = _stirling(abs(x), (log(abs(x)), type(x)(0)))
        result = select(high < inf, high + low, high)
        if x < 0:
            result = -log(abs(x * _sin_pi(x)) * (0.5 / c.half_pi[0])) - result
    if not _is_ordinary(x):
        result = _unusual_lgamma(x)
    return result


@native(inline=True)
def _is_ordinary(x: float) -> bool:
    """Whether `x` is finite, not a pole, and not so small that gamma(x) is 1 / x."""
    c = constants(x)
    return (abs(x) > 1 / c.square_limit) & (x < inf) & ((x > 0) | (trunc(x) != x))


@native(cold=True)
def _unusual_lgamma(x: float) -> float:
    return type(x)(inf) if abs(x) >= 1 else -log(abs(x))


@native(inline=True)
def _one_plus(excess: Wide) -> Wide:
    high, low = ordered_sum(type(excess[0])(1), excess[0])
    return high, low + excess[1]


@native(inline=True)
def _recurrence(x: float) -> tuple[Wide, Wide]:
    """The product that leads from gamma(1 + r) to gamma(x), up or down, and 1 / gamma(1 + r) - 1."""
    c = constants(x)
    r = x - rint(x)
    factor, last = select(x > 0.5, x - 1, r), select(x > 0.5, r + 1, x)
    high, low = type(x)(1), type(x)(0)
    while factor >= last:
        high, low = scaled((high, low), factor)
        factor -= 1

    series = polynomial(r, c.reciprocal_gamma[0]), type(x)(0)
    for head, head_low in c.reciprocal_gamma[1]:
        term, term_low = scaled(series, r)
        total, error = ordered_sum(type(x)(head), term)
        series = total, error + (term_low + head_low)
    return (high, low), scaled(series, r)


@native(inline=True)
def _stirling(x: float, logarithm: Wide) -> Wide:
    """ln gamma(x), as (x - 1/2) (ln x - 1) + (ln(2 pi) - 1) / 2 + a series in 1 / x."""
    c = constants(x)
    product, product_low = scaled((logarithm[0] - 1, logarithm[1]), x - 0.5)
    inverse = 1 / x
    series = inverse * polynomial(inverse * inverse, c.stirling)
    offset, offset_low = ordered_sum(type(x)(c.stirling_offset[0]), series)
    high, low = ordered_sum(product, offset)
    return high, low + (product_low + (offset_low + c.stirling_offset[1]))


@native(inline=True)
def _sin_pi(x: float) -> float:
    """sin(pi x), for an `x` that is not whole."""
    c = constants(x)
    turns = rint(x + x)
    rest = fma(x, 2, -turns)
    r = rest * c.half_pi[0]
    excess = fma(rest, -c.half_pi[1], fma(rest, -c.half_pi[0], r))
    return reduced_sin(type(to_bits(x))(turns), r, excess)


@native(inline=True)
def _reflected(x: float, high: float, low: float) -> float:
    """gamma(x) = pi / (-x sin(pi x) gamma(-x)), for a negative `x`, given ln gamma(-x)."""
    c = constants(x)
    sine = _sin_pi(x)
    r, tail, exponent = wide_exp_parts(-high, -low)
    head, head_low = ordered_sum(type(x)(1), r)
    pi = type(x)(2 * c.half_pi[0]), type(x)(2 * c.half_pi[1])
    numerator = multiply(pi, ordered_sum(head, head_low + tail))
    return copysign(scale(divide(numerator, scaled((-x, type(x)(0)), abs(sine))), exponent), sine)
