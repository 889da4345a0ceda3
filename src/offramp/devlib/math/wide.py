"""Polynomials, and arithmetic in twice the precision.

A wide number is a pair (high, low) that stands for the unrounded sum of its parts. The rounding error of a sum or a
product is itself a float, which a few more operations recover; carrying it is how float32 results stay within an
ULP with no help from float64, and float64 results with no help from tables.
"""

from offramp.core.native import native
from offramp.core.primitives import fma, select
from offramp.devlib.math.constants import Pairs, Polynomial, Wide


@native(inline=True)
def polynomial(x: float, coefficients: Polynomial) -> float:
    result = type(x)(coefficients[0])
    for coefficient in coefficients[1:]:
        result = fma(result, x, coefficient)
    return result


@native(inline=True)
def either_polynomial(use_first: bool, x: float, pairs: Pairs) -> float:
    """One of two polynomials. Choosing each coefficient is cheaper than evaluating both where lanes disagree."""
    result = select(use_first, type(x)(pairs[0][0]), type(x)(pairs[0][1]))
    for first, second in pairs[1:]:
        result = fma(result, x, select(use_first, type(x)(first), type(x)(second)))
    return result


@native(inline=True)
def exact_sum(a: float, b: float) -> Wide:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@native(inline=True)
def ordered_sum(larger: float, smaller: float) -> Wide:
    """As `exact_sum`, where the first number is zero or at least as large in magnitude as the second."""
    high = larger + smaller
    return high, (larger - high) + smaller


@native(inline=True)
def exact_product(a: float, b: float) -> Wide:
    high = a * b
    return high, fma(a, b, -high)


@native(inline=True)
def wide_fma(a: float, b: float, c: float) -> Wide:
    """`a * b + c`, where `c` is zero or within a factor of two of the result, so that their difference is exact."""
    high = fma(a, b, c)
    return high, fma(a, b, c - high)


@native(inline=True)
def scaled(number: Wide, factor: float) -> Wide:
    high, low = exact_product(number[0], factor)
    return high, fma(number[1], factor, low)


@native(inline=True)
def multiply(a: Wide, b: Wide) -> Wide:
    high, low = scaled(a, b[0])
    return high, fma(a[0], b[1], low)


@native(inline=True)
def divide(numerator: Wide, denominator: Wide) -> float:
    """The rounded quotient. The low parts need not be tiny: a tenth of the high parts costs a tenth of an ULP."""
    reciprocal = 1.0 / (denominator[0] + denominator[1])
    estimate = (numerator[0] + numerator[1]) * reciprocal
    residual = fma(-estimate, denominator[0], numerator[0]) + fma(-estimate, denominator[1], numerator[1])
    return fma(residual, reciprocal, estimate)
