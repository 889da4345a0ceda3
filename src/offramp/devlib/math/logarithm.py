"""log, log2, log10, log1p and logaddexp.

A positive number is 2**k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2). With s = f / (2 + f), ln(1 + f) is
2 atanh(s), an odd series that converges so fast that one division is cheaper than a table. The functions differ in
how much of the rounding error of s they have to recover.
"""

from collections.abc import Callable
from math import inf, nan, sqrt

import numpy as np

from offramp.core.native import native
from offramp.core.primitives import fma, from_bits, select, to_bits
from offramp.devlib.math.constants import FLOAT32, FLOAT64, Wide
from offramp.devlib.math.exponential import exp, exp2
from offramp.devlib.math.representation import is_positive_normal, power_of_two
from offramp.devlib.math.wide import exact_product, exact_sum, multiply, polynomial, scaled, wide_fma

SQRT_HALF = sqrt(0.5)

# A logarithm of 2**k * m, given k and m.
Kernel = Callable[[float, float], float]


@native(inline=True)
def split(x: float) -> tuple[float, float]:
    """k and m, where the positive normal `x` is 2**k * m and m is between sqrt(1/2) and sqrt(2)."""
    c = FLOAT32 if isinstance(x, np.float32) else FLOAT64
    k = (to_bits(x) - to_bits(type(x)(SQRT_HALF))) >> c.fraction_bits
    return type(x)(k), from_bits(to_bits(x) - (k << c.fraction_bits))


@native(inline=True)
def split_subnormal(x: float) -> tuple[float, float]:
    c = FLOAT32 if isinstance(x, np.float32) else FLOAT64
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
    return _limit(x)


@native(inline=True)
def _limit(x: float) -> float:
    """Any logarithm of zero, a negative number, infinity or NaN."""
    return select(x == 0, type(x)(-inf), select(x < 0, type(x)(nan), x))


@native(inline=True)
def _natural(k: float, m: float) -> float:
    c = FLOAT32 if isinstance(m, np.float32) else FLOAT64
    f = m - 1
    s = f / (m + 1)
    z = s * s
    # 2 s is f - s f. Written so, the leading term is exact and the error of s reaches only a small one.
    return fma(k, c.ln_2[0], f + fma(s, fma(z, polynomial(z, c.log), -f), k * c.ln_2[1]))


@native(inline=True)
def _series(f: float, f_low: float) -> Wide:
    """ln(1 + f + f_low) as 2 s and the rest, which is up to a hundredth of it."""
    c = FLOAT32 if isinstance(f, np.float32) else FLOAT64
    s = f / (2 + f)
    z = s * s
    residual = fma(-s, f, f - (s + s)) + fma(-s, f_low, f_low)
    return s + s, fma(s * z, polynomial(z, c.log), fma(z - s, residual, residual))


@native(inline=True)
def _plus_multiple_of_ln_2(k: float, head: float) -> Wide:
    c = FLOAT32 if isinstance(k, np.float32) else FLOAT64
    high = fma(k, c.ln_2[0], head)
    return high, fma(k, c.ln_2[1], fma(k, c.ln_2[0], -high) + head)


@native(inline=True)
def _in_base(whole_part: float, m: float, log_e: Wide) -> Wide:
    """`whole_part` plus the logarithm of `m`, in the base in which e has the logarithm `log_e`."""
    head, rest = _series(m - 1, type(m)(0))
    high, low = wide_fma(head, type(m)(log_e[0]), whole_part)
    return high, fma(rest, log_e[0], fma(head, log_e[1], low))


@native(inline=True)
def _binary(k: float, m: float) -> float:
    c = FLOAT32 if isinstance(m, np.float32) else FLOAT64
    high, low = _in_base(k, m, c.log2_e)
    return high + low


@native(inline=True)
def _decimal(k: float, m: float) -> float:
    c = FLOAT32 if isinstance(m, np.float32) else FLOAT64
    high, low = _in_base(k * c.log10_2[0], m, c.log10_e)
    return high + fma(k, c.log10_2[1], low)


@native(inline=True)
def log_of_wide(high: float, low: float) -> float:
    """ln(high + low), where `high` is positive and normal, and `low` is no more than its rounding error."""
    c = FLOAT32 if isinstance(high, np.float32) else FLOAT64
    k, m = split(high)
    f, f_low = wide_fma(low, power_of_two(-min(k, type(k)(c.bias - 1))), m - 1)
    head, rest = _series(f, f_low)
    total, error = _plus_multiple_of_ln_2(k, head)
    return total + (error + rest)


@native(inline=True)
def wide_log(k: float, m: float) -> Wide:
    """ln(2**k * m) to about twelve more bits than a float holds: what an exponential of it needs."""
    c = FLOAT32 if isinstance(m, np.float32) else FLOAT64
    f = m - 1
    s = f / (m + 1)
    square = exact_product(s, s)
    z = square[0]
    inner = polynomial(z, c.log_precise[0])
    series, series_low = wide_fma(z, inner, type(m)(c.log_precise[1][0]))
    term, term_low = multiply(scaled(square, s), (series, series_low + fma(square[1], inner, c.log_precise[1][1])))
    # What the rounding of s took from the logarithm is residual / (1 + s).
    residual = fma(-s, f, f - (s + s))
    lost = fma(-s, residual, residual)
    lost = fma(lost, fma(z, z, z), lost)
    head, head_low = _plus_multiple_of_ln_2(k, s + s)
    high = head + term
    return high, ((head - high) + term) + (head_low + (term_low + lost))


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
    high, low = exact_sum(type(x)(1), x)
    result = log_of_wide(high, low)
    if not (is_positive_normal(high) & (x != 0)):
        result = select(x == 0, x, _limit(high))
    return result


@native
def logaddexp(x: float, y: float) -> float:
    """ln(exp(x) + exp(y)), by NumPy's formula."""
    return max(x, y) + log1p(exp(_gap(x, y)))


@native
def logaddexp2(x: float, y: float) -> float:
    c = FLOAT32 if isinstance(x, np.float32) else FLOAT64
    return fma(log1p(exp2(_gap(x, y))), c.log2_e[0], max(x, y))


@native(inline=True)
def _gap(x: float, y: float) -> float:
    """The smaller less the larger, which for two equal infinities is 0."""
    return select(x == y, type(x)(0), -abs(x - y))
