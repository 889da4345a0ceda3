"""log, log2, log10, log1p and logaddexp.

A positive number is 2**k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2). With s = f / (2 + f), ln(1 + f) is
2 atanh(s), an odd series that converges so fast that one division is cheaper than a table. The functions differ in
how much of the rounding error of s they have to recover.
"""

from collections.abc import Callable
from math import inf, nan, sqrt

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, from_bits, select, to_bits
from offramp.devlib.math.constants import Wide
from offramp.devlib.math.exponential import exp, exp2
from offramp.devlib.math.formats import constants
from offramp.devlib.math.representation import is_positive_normal
from offramp.devlib.math.wide import exact_product, polynomial, scaled, wide_fma

SQRT_HALF = sqrt(0.5)

# A logarithm of 2**k * m, given k and m.
Kernel = Callable[[float, float], float]


@native(inline=True)
def split(x: float) -> tuple[float, float]:
    """k and m, where the positive normal `x` is 2**k * m and m is between sqrt(1/2) and sqrt(2)."""
    c = constants(x)
    k = (to_bits(x) - to_bits(type(x)(SQRT_HALF))) >> c.fraction_bits
    return type(x)(k), from_bits(to_bits(x) - (k << c.fraction_bits))


@native(inline=True)
def split_subnormal(x: float) -> tuple[float, float]:
    c = constants(x)
    k, m = split(x * c.whole)
    return k - c.fraction_bits, m


@native(inline=True)
def _whole_range(kernel: Kernel, x: float) -> float:
    k, m = split(x)
    result = kernel(k, m)
    if not is_positive_normal(x):
        result = _unusual(kernel, x)
    return result


@native(cold=True)
def _unusual(kernel: Kernel, x: float) -> float:
    if x > 0 and x < 1:
        k, m = split_subnormal(x)
        return kernel(k, m)
    return select(x == 0, type(x)(-inf), select(x < 0, type(x)(nan), x))


@native(inline=True)
def _natural(k: float, m: float) -> float:
    c = constants(m)
    f = m - 1
    s = f / (m + 1)
    z = s * s
    # 2 s is f - s f. Written so, the leading term is exact and the error of s reaches only a small one.
    return fma(k, c.ln_2[0], f + fma(s, fma(z, polynomial(z, c.log), -f), k * c.ln_2[1]))


@native(inline=True)
def _ratio(m: float) -> tuple[float, float]:
    """s, and what its rounding takes from 2 s."""
    f = m - 1
    s = f / (m + 1)
    residual = fma(-s, f, f - (s + s))
    return s, fma(-s, residual, residual)


@native(inline=True)
def _in_base(whole_part: float, m: float, log_e: Wide) -> Wide:
    """`whole_part` plus the logarithm of `m`, in the base in which e has the logarithm `log_e`."""
    c = constants(m)
    s, lost = _ratio(m)
    z = s * s
    rest = fma(s * z, polynomial(z, c.log), lost)
    high, low = wide_fma(s + s, type(m)(log_e[0]), whole_part)
    return high, fma(rest, log_e[0], fma(s + s, log_e[1], low))


@native(inline=True)
def _binary(k: float, m: float) -> float:
    c = constants(m)
    high, low = _in_base(k, m, c.log2_e)
    return high + low


@native(inline=True)
def _decimal(k: float, m: float) -> float:
    c = constants(m)
    high, low = _in_base(k * c.log10_2[0], m, c.log10_e)
    return high + fma(k, c.log10_2[1], low)


@native(inline=True)
def split_one_plus(x: float) -> tuple[float, float]:
    """k and f, where 1 + x is 2**k (1 + f), for `x` above -1 and below `square_limit`."""
    c = constants(x)
    # f is exact only if k stays 0 until x reaches 1/2, so 1 + f is put between 3/4 and 3/2.
    k = (to_bits(1 + x) - to_bits(type(x)(0.75))) >> c.fraction_bits
    factor = from_bits((c.bias - k) << c.fraction_bits)
    return type(x)(k), fma(x, factor, factor - 1)


@native(inline=True)
def log_of_parts(k: float, f: float, extra: float = -0.0) -> float:
    """ln(2**k (1 + f)) plus a tiny `extra`, over the ranges of both `split` and `split_one_plus`."""
    c = constants(f)
    s = f / (2 + f)
    z, half = s * s, 0.5 * f
    # As in `_natural`, but once more: 2 s is f - f**2 / 2 + s f**2 / 2.
    small = fma(s, fma(half, f, z * polynomial(z, c.log1p)), fma(k, c.ln_2[1], extra))
    return fma(k, c.ln_2[0], f + fma(-half, f, small))


@native(inline=True)
def wide_log(k: float, m: float) -> Wide:
    """ln(2**k * m) to about twelve more bits than a float holds: what an exponential of it needs."""
    c = constants(m)
    s, lost = _ratio(m)
    z, z_low = exact_product(s, s)
    lost = fma(lost, fma(z, z, z), lost)  # the slope of atanh is 1 / (1 - z)
    head = fma(k, c.ln_2[0], s + s)
    head_low = fma(k, c.ln_2[0], -head) + (s + s)

    tail, (first, first_low) = polynomial(z, c.log_precise[0]), c.log_precise[1]
    series, series_low = wide_fma(z, tail, type(m)(first))
    series_low += fma(z_low, tail, first_low)
    cube, cube_low = scaled((z, z_low), s)
    high, low = wide_fma(cube, series, head)
    small = fma(cube, series_low, fma(cube_low, series, fma(k, c.ln_2[1], lost)))
    return high, low + (head_low + small)


@native(inline=True)
def log(x: float) -> float:
    return _whole_range(_natural, x)


@native(inline=True)
def log2(x: float) -> float:
    return _whole_range(_binary, x)


@native(inline=True)
def log10(x: float) -> float:
    return _whole_range(_decimal, x)


@native(inline=True)
def log1p(x: float) -> float:
    c = constants(x)
    k, f = split_one_plus(x)
    result = copysign(log_of_parts(k, f), x)
    if not ((x > -1) & (x < c.square_limit)):
        result = _unusual_log1p(x)
    return result


@native(cold=True)
def _unusual_log1p(x: float) -> float:
    return log(1 + x)


@native
def logaddexp(x: float, y: float) -> float:
    """ln(exp(x) + exp(y)), by NumPy's formula."""
    return max(x, y) + log1p(exp(_gap(x, y)))


@native
def logaddexp2(x: float, y: float) -> float:
    c = constants(x)
    return fma(log1p(exp2(_gap(x, y))), c.log2_e[0], max(x, y))


@native(inline=True)
def _gap(x: float, y: float) -> float:
    """The smaller less the larger, which for two equal infinities is 0."""
    return select(x == y, type(x)(0), -abs(x - y))
