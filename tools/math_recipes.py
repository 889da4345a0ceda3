"""How each constant and polynomial of the math library is derived. math_constants.py writes them out.

A recipe is called for float32 and for float64. Its name, return annotation and docstring become a field of the
library's `Constants`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import mpmath
import numpy as np
from minimax import Function, fit, rounded
from mpmath import asin, atan, cos, erf, erfc, exp, expm1, ln2, log, mpf, pi, sin, sqrt

Wide = tuple[float, float]
Polynomial = tuple[float, ...]
Pairs = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Format:
    type: Any
    precision: int
    exponent_bits: int
    errors: list[float] = field(default_factory=list)  # of the fits made, in units of the rounding error

    def choose(self, single: Any, double: Any) -> Any:
        return single if self.type is np.float32 else double

    def round(self, value: mpf) -> mpf:
        return rounded(value, self.precision)

    def split(self, value: mpf, parts: int = 2) -> tuple[mpf, ...]:
        """Numbers of this format whose sum is nearly `value`."""
        first = self.round(value)
        return (first,) if parts == 1 else (first, *self.split(value - first, parts - 1))

    def fit(self, function: Function, weight: Function, start: Any, stop: Any, terms: int, wide: int = 0) -> Any:
        """Coefficients, highest power first. The lowest `wide` of them have twice the precision."""
        bits = [self.precision * (2 if n < wide else 1) for n in range(terms)]
        coefficients, error = fit(function, weight, mpf(start), mpf(stop), bits)
        self.errors.append(float(error * 2**self.precision))
        return tuple(reversed(coefficients))

    def fit_odd(self, function: Function, stop: Any, terms: int) -> Any:
        """P, where `function(x)` is x + x**3 P(x**2) up to `stop`, with the least relative error."""
        return self.fit(
            lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z, lambda z: z**1.5 / function(sqrt(z)), 0, stop**2, terms
        )

    def with_wide_head(self, coefficients: Any, wide: int) -> Any:
        return coefficients[:-wide], tuple(self.split(value) for value in coefficients[-wide:])


RECIPES: list[Callable[[Format], Any]] = []


def constant(recipe: Callable[[Format], Any]) -> Callable[[Format], Any]:
    RECIPES.append(recipe)
    return recipe


def side_by_side(first: Any, second: Any) -> Any:
    """Two polynomials as pairs of coefficients, the shorter one led by zeros."""
    return tuple(zip_longest(first[::-1], second[::-1], fillvalue=mpf(0)))[::-1]


# The format


@constant
def fraction_bits(f: Format) -> int:
    """Stored bits of the significand."""
    return f.precision - 1


@constant
def bias(f: Format) -> int:
    """What is added to a stored exponent; also the largest exponent."""
    return 2 ** (f.exponent_bits - 1) - 1


@constant
def sign_shift(f: Format) -> int:
    """The position of the sign bit."""
    return fraction_bits(f) + f.exponent_bits


@constant
def smallest_normal(f: Format) -> float:
    """Below this, numbers lose precision."""
    return mpf(2) ** (1 - bias(f))


@constant
def whole(f: Format) -> float:
    """From here on, every number is an integer. Also 1 / epsilon."""
    return mpf(2) ** fraction_bits(f)


@constant
def square_limit(f: Format) -> float:
    """A power of two. Between its reciprocal and it, a square and the square's rounding error are normal."""
    return mpf(2) ** (bias(f) // 2 - f.precision)


# Exponentials and logarithms


@constant
def ln_2(f: Format) -> Wide:
    """ln 2."""
    return f.split(+ln2)


@constant
def log2_e(f: Format) -> Wide:
    """1 / ln 2."""
    return f.split(1 / ln2)


@constant
def log10_e(f: Format) -> Wide:
    """1 / ln 10."""
    return f.split(1 / log(10))


@constant
def log10_2(f: Format) -> Wide:
    """log10(2), with a first part so short that its product with any exponent is exact."""
    first = rounded(mpmath.log10(2), f.precision - f.exponent_bits)
    return first, f.round(mpmath.log10(2) - first)


def _fit_exp(f: Format, terms: int) -> Any:
    edge = ln2 / 2 * 1.0001
    return f.fit(lambda r: (expm1(r) - r) / r**2, lambda r: r**2 / exp(r), -edge, edge, terms)


@constant
def exp_(f: Format) -> Polynomial:
    """exp(r), for |r| <= ln(2) / 2."""
    return *_fit_exp(f, f.choose(5, 10)), mpf(1), mpf(1)


@constant
def exp_tail(f: Format) -> Polynomial:
    """(exp(r) - 1 - r) / r**2, for |r| <= ln(2) / 2."""
    return _fit_exp(f, f.choose(6, 11))


@constant
def exp2(f: Format) -> Polynomial:
    """2**r, for |r| <= 1/2."""
    return *f.fit(lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5, f.choose(6, 11)), mpf(1)


def _fit_log(f: Format, top: mpf, terms: int, wide: int = 0) -> Any:
    edge = (top - 1) / (top + 1)
    return f.fit(lambda z: 2 * (mpmath.atanh(sqrt(z)) / sqrt(z) - 1) / z, lambda z: z / 2, 0, edge**2, terms, wide)


@constant
def log_(f: Format) -> Polynomial:
    """(2 atanh(s) - 2 s) / s**3 in s**2, for (1 + s) / (1 - s) between sqrt(1/2) and sqrt(2)."""
    return _fit_log(f, sqrt(2), f.choose(3, 7))


@constant
def log_precise(f: Format) -> tuple[Polynomial, Wide]:
    """The same to a dozen more bits: all terms but the constant one, and that."""
    tail, (head,) = f.with_wide_head(_fit_log(f, sqrt(2), f.choose(4, 8), wide=1), 1)
    return tail, head


@constant
def log1p(f: Format) -> Polynomial:
    """As `log`, for (1 + s) / (1 - s) up to 3/2."""
    return _fit_log(f, mpf(1.5), f.choose(3, 8))


@constant
def cube_root(f: Format) -> Polynomial:
    """p**(-1/3) in 1 - p, for p within 11% of 1, to over half the precision."""
    return f.fit(lambda e: 1 / mpmath.cbrt(1 - e), lambda e: 1, -0.103, 0.103, f.choose(4, 7))


# Trigonometric and hyperbolic functions


@constant
def half_pi(f: Format) -> tuple[float, float, float]:
    """pi / 2. The first part is rounded down so that the second is positive, which keeps the sign of sin(-0)."""
    first = rounded(pi / 2, f.precision, "d")
    return first, *f.split(pi / 2 - first)


@constant
def half_pi_factors(f: Format) -> Wide:
    """Two numbers whose exact product is pi / 2 to ten more bits than one number holds."""
    candidates = (1 + mpf(step) / whole(f) * f.choose(1, 2**20 + 1) for step in range(4096))
    pairs = ((factor, f.round(pi / 2 / factor)) for factor in candidates)
    return min(pairs, key=lambda pair: abs(pair[0] * pair[1] - pi / 2))


@constant
def reduction_limit(f: Format) -> float:
    """Below this, three parts of pi / 2 reduce an angle accurately."""
    return mpf(2) ** f.choose(16, 30)


@constant
def cos_sin(f: Format) -> Pairs:
    """(1 - r**2 / 2 - cos(r)) / r**4 and (r - sin(r)) / r**3 in r**2, for |r| a little over pi / 4."""
    edge, terms = pi / 4 + reduction_limit(f) / whole(f) / 2, f.choose(3, 6)
    cosine = f.fit(lambda z: (1 - z / 2 - cos(sqrt(z))) / z**2, lambda z: z**2 / cos(sqrt(z)), 0, edge**2, terms)
    return side_by_side(cosine, [-value for value in f.fit_odd(sin, edge, terms)])


@constant
def asin_(f: Format) -> Polynomial:
    """(asin(x) - x) / x**3 in x**2, for |x| <= 1/2."""
    return f.fit_odd(asin, 0.5, f.choose(5, 12))


@constant
def atan_(f: Format) -> Polynomial:
    """(atan(x) - x) / x**3 in x**2, for |x| <= 1."""
    return f.fit_odd(atan, 1, f.choose(8, 20))


@constant
def sinh(f: Format) -> Polynomial:
    """(sinh(x) - x) / x**3 in x**2, for |x| <= 1."""
    return f.fit_odd(mpmath.sinh, 1, f.choose(4, 7))


@constant
def tanh_split(f: Format) -> float:
    """Where tanh changes from its polynomial to exp."""
    return mpf(0.6875)


@constant
def tanh(f: Format) -> Polynomial:
    """(tanh(x) - x) / x**3 in x**2, up to `tanh_split`."""
    return f.fit_odd(mpmath.tanh, tanh_split(f), f.choose(5, 12))


# Error and gamma functions


@constant
def erf_split(f: Format) -> float:
    """Where erf changes polynomial: a point at which the constant term of the far one needs hardly any rounding."""
    candidates = (mpf(f.choose(1.15625, 1.3125)) + mpf(step) / 2**16 for step in range(64))
    return min(candidates, key=lambda x: abs(f.split(mpmath.root(erfc(x), 8))[1]))


@constant
def erf_limit(f: Format) -> float:
    """From here on, erf rounds to 1."""
    return mpf(f.choose(4, 6))


def _fit_erf(f: Format, stop: Any, terms: int) -> Any:
    return f.fit(lambda z: erf(sqrt(z)) / sqrt(z) - 1, lambda z: sqrt(z) / erf(sqrt(z)), 0, stop**2, terms)


@constant
def erf_(f: Format) -> Pairs:
    """erf(x) / x - 1 in x**2 below `erf_split`, and erfc(x)**(1/8) in x - `erf_split` above it."""
    split, power = erf_split(f), mpf(1) / 8
    far = f.fit(
        lambda v: erfc(split + v) ** power,
        lambda v: 8 * erfc(split + v) ** (1 - power),
        0,
        erf_limit(f) - split,
        f.choose(7, 16),
    )
    return side_by_side(_fit_erf(f, split, f.choose(7, 15)), far)


@constant
def erfc_near(f: Format) -> Polynomial:
    """erf(x) / x - 1 in x**2, for |x| <= 1/2."""
    return _fit_erf(f, 0.5, f.choose(5, 10))


@constant
def erfc_limit(f: Format) -> float:
    """From here on, erfc rounds to 0."""
    return mpf(f.choose(10.25, 27.5))


@constant
def erfc_centre(f: Format) -> float:
    """The x that is mapped to the middle of `erfc_far`."""
    return mpf(f.choose(2, 3))


@constant
def erfc_far(f: Format) -> Polynomial:
    """(1 + 2 x) exp(x**2) erfc(x) - 1 in (x - centre) / (x + centre), for x from 1/2 to `erfc_limit`."""
    centre = erfc_centre(f)

    def function(t: mpf) -> mpf:
        x = centre * (1 + t) / (1 - t)
        return (1 + 2 * x) * exp(x * x) * erfc(x) - 1

    start, stop = ((x - centre) / (x + centre) for x in (0.5, erfc_limit(f)))
    return f.fit(function, lambda t: 1 / (1 + function(t)), start, stop, f.choose(9, 21))


@constant
def reciprocal_gamma(f: Format) -> tuple[Polynomial, Pairs]:
    """(1 / gamma(1 + r) - 1) / r, for |r| <= 1/2: all terms but the last two, and those in twice the precision."""
    return f.with_wide_head(
        f.fit(lambda r: (mpmath.rgamma(1 + r) - 1) / r, lambda r: 8, -0.5, 0.5, f.choose(9, 16), 2), 2
    )


@constant
def stirling_start(f: Format) -> float:
    """Where the gamma functions change from their recurrence to Stirling's formula."""
    return mpf(f.choose(4, 8))


@constant
def stirling_offset(f: Format) -> Wide:
    """(ln(2 pi) - 1) / 2."""
    return f.split((log(2 * pi) - 1) / 2)


@constant
def stirling(f: Format) -> Polynomial:
    """x (ln gamma(x) - (x - 1/2) ln x + x - ln(2 pi) / 2) in 1 / x**2, from `stirling_start` on."""

    def function(z: mpf) -> mpf:
        x = 1 / sqrt(z)
        return x * (mpmath.loggamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2)

    return f.fit(function, sqrt, 0, stirling_start(f) ** -2, f.choose(3, 6))


def two_over_pi_words() -> list[int]:
    """2 / pi in 64-bit words, from its integer part (0) to as far as the largest float64 needs."""
    words = 20
    with mpmath.workprec(64 * (words + 1)):
        bits = int(mpmath.ldexp(2 / pi, 64 * (words - 1)))
    return [bits >> 64 * n & (2**64 - 1) for n in reversed(range(words))]
