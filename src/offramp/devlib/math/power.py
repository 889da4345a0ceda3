"""pow, cbrt and hypot."""

from math import inf, nan

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, from_bits, select, sqrt, to_bits, trunc
from offramp.devlib.math.exponential import wide_exp
from offramp.devlib.math.formats import constants
from offramp.devlib.math.logarithm import split, split_subnormal, wide_log
from offramp.devlib.math.representation import is_negative, is_positive_normal
from offramp.devlib.math.wide import exact_product, polynomial, scaled


@native
def pow(x: float, y: float) -> float:
    """exp(y ln |x|) in wide arithmetic, and then C99's rules for the other signs and the limits."""
    c = constants(x)
    magnitude = abs(x)
    k, m = split(magnitude)
    result = _power(k, m, y)
    if not (is_positive_normal(x) & (abs(y) < inf)):
        if (magnitude == 0) | (magnitude == inf):
            result = select((magnitude == 0) == (y > 0), type(x)(0), type(x)(inf))
        elif magnitude < c.smallest_normal:
            result = _power_of_subnormal(magnitude, y)
        whole = trunc(y) == y
        result = select(is_negative(x) & whole & (trunc(0.5 * y) != 0.5 * y), -result, result)
        undefined = (x != x) | (y != y) | ((x < 0) & (x > -inf) & (not whole))
        result = select(undefined, type(x)(nan), result)
        result = select((y == 0) | (x == 1) | ((x == -1) & (abs(y) == inf)), type(x)(1), result)
    return result


@native(inline=True)
def _power(k: float, m: float, y: float) -> float:
    high, low = scaled(wide_log(k, m), y)
    return wide_exp(high, low)


@native(cold=True)
def _power_of_subnormal(x: float, y: float) -> float:
    k, m = split_subnormal(x)
    return _power(k, m, y)


@native
def cbrt(x: float) -> float:
    c = constants(x)
    magnitude = abs(x)
    result = _cube_root(magnitude)
    if not ((magnitude >= c.smallest_normal * c.whole * c.whole) & (magnitude < inf)):
        result = _unusual_cube_root(magnitude)
    return copysign(result, x)


@native(inline=True)
def _cube_root(x: float) -> float:
    """An estimate of x**(-1/3), which needs no division to refine, and one Newton step with an exact residual."""
    c = constants(x)
    inverse = _rough_inverse_cube_root(x)
    inverse *= polynomial(fma(-x * inverse, inverse * inverse, 1), c.cube_root)
    slope = inverse * inverse
    root = x * slope
    square, square_low = exact_product(root, root)
    residual = fma(-square_low, root, fma(-square, root, x))
    return fma(residual, slope * (1 / 3), root)


@native(inline=True)
def _rough_inverse_cube_root(x: float) -> float:
    """Within 3.5%. The bits of a float are nearly its logarithm, so take a third of them and negate it."""
    c = constants(x)
    # Floats from `whole` up hold an integer in their fraction, which lets one fused multiply-add do the division.
    shift = c.sign_shift + 1 - c.fraction_bits
    logarithm = from_bits((to_bits(x) >> shift) | to_bits(type(x)(c.whole)))
    offset = (4 / 3 * c.bias - 0.0662) / (1 << shift)  # restores the bias, and centres the error
    return from_bits(to_bits(fma(logarithm, -1 / 3, (4 / 3 + offset) * c.whole)) << shift)


@native(cold=True)
def _unusual_cube_root(x: float) -> float:
    c = constants(x)
    if x > 0 and x < 1:
        return _cube_root(x * (c.whole * c.whole * c.whole)) * (1 / c.whole)
    return x


@native
def hypot(x: float, y: float) -> float:
    c = constants(x)
    swap = abs(x) < abs(y)
    larger, smaller = select(swap, abs(y), abs(x)), select(swap, abs(x), abs(y))
    result = _length(larger, smaller)
    if not ((larger > 1 / c.square_limit) & (larger < c.square_limit) & (smaller == smaller)):
        step = c.square_limit * c.whole * c.whole * 16  # brings either end of the range within the limits
        down, up = type(x)(1 / step), type(x)(step)
        factor = select(larger > 1, down, up)
        result = _length(larger * factor, smaller * factor) * select(larger > 1, up, down)
        result = select((larger == inf) | (smaller == inf), type(x)(inf), result)
    return result


@native(inline=True)
def _length(larger: float, smaller: float) -> float:
    """The sum of squares is rounded only once, which keeps its root within an ULP."""
    square, square_low = exact_product(larger, larger)
    total = fma(smaller, smaller, square)
    return sqrt(total + (fma(smaller, smaller, square - total) + square_low))
