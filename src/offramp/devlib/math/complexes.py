"""Functions of complex numbers, each of which is passed as `x` and `y`, its real and imaginary parts.

Branch cuts and the signs of zeros are C99's. The inverse functions follow Kahan's "Branch cuts for complex elementary
functions", which builds them from square roots.
"""

import math
from math import inf, nan

import numpy as np

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, select, trunc
from offramp.devlib.math.formats import constants

Pair = tuple[float, float]
MAX_MULTIPLIED_POWER = 100  # as in Python and NumPy
LN_2, LN_10 = math.log(2), math.log(10)


@native(inline=True)
def _multiply(x: float, y: float, u: float, v: float) -> Pair:
    return x * u - y * v, x * v + y * u


@native(inline=True)
def _scaled_quotient(x: float, y: float, u: float, v: float) -> tuple[float, float, float]:
    """Smith's method, which keeps clear of overflow: two numerators and their denominator."""
    is_flat = abs(u) >= abs(v)
    larger, smaller = select(is_flat, u, v), select(is_flat, v, u)
    ratio = smaller / larger
    real, imaginary = select(is_flat, x + y * ratio, x * ratio + y), select(is_flat, y - x * ratio, y * ratio - x)
    is_zero = (u == 0) & (v == 0)
    return select(is_zero, x, real), select(is_zero, y, imaginary), select(is_zero, abs(u), larger + smaller * ratio)


@native(inline=True)
def divide(x: float, y: float, u: float, v: float) -> Pair:
    real, imaginary, denominator = _scaled_quotient(x, y, u, v)
    scale = 1 / denominator
    return real * scale, imaginary * scale


@native(inline=True)
def divide_as_python(x: float, y: float, u: float, v: float) -> Pair:
    real, imaginary, denominator = _scaled_quotient(x, y, u, v)
    return real / denominator, imaginary / denominator


@native(inline=True)
def magnitude_less(x: float, y: float, limit: float) -> float:
    """A number with the sign of `hypot(x, y) - limit`."""
    c = constants(x)
    square = limit * abs(limit)
    gap = x * x + y * y - square
    if not abs(gap) > abs(square) * 16 / c.whole + c.smallest_normal:
        gap = _exact_magnitude_less(x, y, limit)
    return gap


@native(cold=True, spares_registers=True)
def _exact_magnitude_less(x: float, y: float, limit: float) -> float:
    magnitude = type(x)(math.hypot(x, y))
    return select(magnitude == limit, type(x)(0), magnitude - limit)


@native
def power(x: float, y: float, u: float, v: float) -> Pair:
    zero, one = type(x)(0), type(x)(1)
    if (u == 0) & (v == 0):
        return one, zero
    if (x == 0) & (y == 0):
        return select(u > 0, zero, type(x)(nan)), select(u > 0, zero, type(x)(nan))
    if not ((v == 0) & (trunc(u) == u) & (abs(u) < MAX_MULTIPLIED_POWER)):
        real, imaginary = log(x, y)
        return exp(*_multiply(real, imaginary, u, v))
    if u == 1:
        return x, y
    real, imaginary, digits = one, zero, int(abs(u))
    while digits:
        if digits & 1:
            real, imaginary = _multiply(real, imaginary, x, y)
        x, y = _multiply(x, y, x, y)
        digits >>= 1
    return divide(one, zero, real, imaginary) if u < 0 else (real, imaginary)


@native(inline=True)
def _times(factor: float, other: float) -> float:
    """A product in which a factor of 0 wins over an infinity or a NaN."""
    return select((factor == 0) & (not abs(other) < inf), factor * copysign(type(other)(1), other), factor * other)


@native
def sqrt(x: float, y: float) -> Pair:
    c = constants(x)
    size = max(abs(x), abs(y))
    step = type(x)(select(size > c.square_limit, 0.25, select(size < 1 / c.square_limit, c.whole, 1.0)))
    larger = np.sqrt((abs(x) * step * step + np.hypot(x * step * step, y * step * step)) / 2) / step
    larger = select(abs(y) == inf, type(x)(inf), larger)
    smaller = select(abs(y) == inf, larger, select(larger == 0, larger, abs(y) / (2 * larger)))
    return select(x < 0, smaller, larger), copysign(select(x < 0, larger, smaller), y)


@native
def exp(x: float, y: float) -> Pair:
    cosine, sine = np.cos(y), np.sin(y)
    if x > constants(x).bias * LN_2:  # the result may be finite though exp(x) is not
        root = np.exp(x / 2)
        return cosine * root * root, _times(_times(sine, root), root)
    size = np.exp(x)
    return select(x == -inf, _times(size, cosine), size * cosine), select(
        x == -inf, _times(size, sine), _times(sine, size)
    )


@native
def log(x: float, y: float) -> Pair:
    c = constants(x)
    larger, smaller = select(abs(x) < abs(y), abs(y), abs(x)), select(abs(x) < abs(y), abs(x), abs(y))
    if (larger > 0.5) & (larger < 2):  # near the unit circle, rounding the magnitude would lose its logarithm
        square, other = larger * larger, smaller * smaller
        errors = fma(larger, larger, -square) + fma(smaller, smaller, -other)
        return np.log1p((square - 1) + other + errors) / 2, np.arctan2(y, x)
    shift = select(larger > c.square_limit, -1, select(larger < c.smallest_normal, c.fraction_bits, 0))
    scale = type(x)(select(shift < 0, 0.5, select(shift > 0, c.whole, 1.0)))
    return np.log(np.hypot(x * scale, y * scale)) - type(x)(shift * LN_2), np.arctan2(y, x)


@native(inline=True)
def log2(x: float, y: float) -> Pair:
    real, imaginary = log(x, y)
    return real / LN_2, imaginary / LN_2


@native(inline=True)
def log10(x: float, y: float) -> Pair:
    real, imaginary = log(x, y)
    return real / LN_10, imaginary / LN_10


@native(inline=True)
def log1p(x: float, y: float) -> Pair:
    """NumPy's formula."""
    return np.log(np.hypot(x + 1, y)), np.arctan2(y, x + 1)


@native(inline=True)
def exp2(x: float, y: float) -> Pair:
    return exp(x * LN_2, y * LN_2)


@native
def expm1(x: float, y: float) -> Pair:
    half = np.sin(y / 2)
    return np.expm1(x) * np.cos(y) - 2 * half * half, np.exp(x) * np.sin(y)


@native(inline=True)
def _hyperbolic(x: float, with_sinh: float, with_cosh: float) -> Pair:
    """`sinh(x) * with_sinh` and `cosh(x) * with_cosh`, which may be finite though their factors are not."""
    if abs(x) > constants(x).bias * LN_2:
        root = np.exp(abs(x) / 2)
        return _times(_times(with_sinh, copysign(root / 2, x)), root), _times(_times(with_cosh, root / 2), root)
    sine = np.sinh(x)
    return select(x == 0, _times(sine, with_sinh), _times(with_sinh, sine)), _times(with_cosh, np.cosh(x))


@native
def sinh(x: float, y: float) -> Pair:
    return _hyperbolic(x, np.cos(y), np.sin(y))


@native
def cosh(x: float, y: float) -> Pair:
    imaginary, real = _hyperbolic(x, np.sin(y), np.cos(y))
    return real, imaginary


@native
def tanh(x: float, y: float) -> Pair:
    if abs(x) > constants(x).fraction_bits:
        return copysign(type(x)(1), x), _times(np.exp(-2 * abs(x)), 4 * np.sin(y) * np.cos(y))
    tangent, sine = np.tan(y), np.sinh(x)
    secant_squared = 1 + tangent * tangent
    denominator = 1 + secant_squared * sine * sine
    return secant_squared * np.sqrt(1 + sine * sine) * sine / denominator, select(y == 0, y, tangent / denominator)


@native(inline=True)
def sin(x: float, y: float) -> Pair:
    real, imaginary = sinh(-y, x)
    return imaginary, -real


@native(inline=True)
def cos(x: float, y: float) -> Pair:
    return cosh(-y, x)


@native(inline=True)
def tan(x: float, y: float) -> Pair:
    real, imaginary = tanh(-y, x)
    return imaginary, -real


@native(inline=True)
def _is_far(x: float, y: float) -> bool:
    """Then 1 is nothing beside it, and the inverse functions are logarithms."""
    return (abs(x) > constants(x).whole) | (abs(y) > constants(x).whole)


@native
def asinh(x: float, y: float) -> Pair:
    if _is_far(x, y):
        real, imaginary = log(abs(x), y)
        return copysign(real + LN_2, x), imaginary
    (a, b), (c, d) = sqrt(1 + y, -x), sqrt(1 - y, x)
    return np.arcsinh(a * d - c * b), np.arctan2(y, a * c - b * d)


@native
def acosh(x: float, y: float) -> Pair:
    if _is_far(x, y):
        real, imaginary = log(x, y)
        return real + LN_2, imaginary
    (a, b), (c, d) = sqrt(x - 1, y), sqrt(x + 1, y)
    return np.arcsinh(a * c + b * d), 2 * np.arctan2(b, c)


@native
def atanh(x: float, y: float) -> Pair:
    if _is_far(x, y):
        magnitude = np.hypot(x / 2, y / 2)
        real = select(magnitude == inf, type(x)(0), abs(x) / 4 / magnitude / magnitude)
        return copysign(real, x), select(y == y, copysign(type(x)(math.pi / 2), y), y)
    distance = np.hypot(1 - abs(x), y)
    if distance < 1 / constants(x).whole:  # its square may underflow
        real = (LN_2 - np.log(distance)) / 2
    else:
        real = np.log1p(4 * abs(x) / (distance * distance)) / 4
    return copysign(real, x), np.arctan2(2 * y, (1 - abs(x)) * (1 + abs(x)) - y * y) / 2


@native(inline=True)
def asin(x: float, y: float) -> Pair:
    real, imaginary = asinh(-y, x)
    return imaginary, -real


@native(inline=True)
def acos(x: float, y: float) -> Pair:
    real, imaginary = acosh(x, y)
    return abs(imaginary), -copysign(real, y)


@native(inline=True)
def atan(x: float, y: float) -> Pair:
    real, imaginary = atanh(-y, x)
    return imaginary, -real


@native(inline=True)
def sign(x: float, y: float) -> Pair:
    magnitude, zero = np.hypot(x, y), type(x)(0)
    if magnitude == inf:
        if (abs(x) == inf) & (abs(y) == inf):
            return type(x)(nan), type(x)(nan)
        return (copysign(zero + 1, x), zero) if abs(x) == inf else (zero, copysign(zero + 1, y))
    return select(magnitude == 0, zero, x / magnitude), select(magnitude == 0, zero, y / magnitude)


@native(inline=True)
def is_close(a: complex, b: complex, relative: float, absolute: float) -> bool:
    gap = abs(a - b)
    return a == b or (gap < inf and (gap <= relative * abs(a) or gap <= relative * abs(b) or gap <= absolute))
