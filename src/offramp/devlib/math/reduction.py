"""Reduces an angle to a count of quarter turns and what is left, between about -pi / 4 and pi / 4.

The count comes back as an integer of which only the two lowest bits mean anything. What is left comes back as r and
its excess, by which r is too large: a result within an ULP needs the bits that r cannot hold.
"""

from math import inf, nan, pi
from typing import Any

import numpy as np

from offramp.core.native import native
from offramp.core.primitives import fma, multiply_high, to_bits
from offramp.devlib.math.constants import FLOAT64, TWO_OVER_PI
from offramp.devlib.math.formats import constants
from offramp.devlib.math.wide import multiply, ordered_sum

Reduced = tuple[int, float, float]


@native(inline=True)
def reduce_moderate(x: float) -> Reduced:
    """Cody and Waite's method, for |x| below `reduction_limit`: subtract the multiple of pi / 2 in three parts."""
    c = constants(x)
    shifted = fma(x, 2 / pi, 1.5 * c.whole)  # rounds to an integer, which is in the low bits
    turns = shifted - 1.5 * c.whole
    first = fma(turns, -c.half_pi[0], x)  # exact
    r = first - turns * c.half_pi[1]
    return to_bits(shifted), r, fma(turns, c.half_pi[2], fma(turns, c.half_pi[1], r - first))


@native(inline=True)
def reduce_huge(x: float) -> Reduced:
    """Payne and Hanek's method: multiply, as integers, by just those bits of 2 / pi that matter modulo 4."""
    if not abs(x) < inf:
        return type(to_bits(x))(0), type(x)(nan), type(x)(nan)
    turns, high, low = _reduce_positive(np.float64(abs(x)))
    if x < 0:
        turns, high, low = -turns, -high, -low
    r = type(x)(high)
    return type(to_bits(x))(turns), r, type(x)((np.float64(r) - high) - low)


@native
def _reduce_positive(x: float) -> tuple[int, float, float]:
    bits = int(to_bits(x))
    significand = np.uint64((bits & (2**52 - 1)) | 2**52)
    # x is significand * 2**exponent. Bits of 2 / pi worth 2**(2 - exponent) or more only add whole turns.
    exponent = (bits >> 52) - 1075
    start = exponent + 62
    first, second, third = _window(start), _window(start + 64), _window(start + 128)

    # The top 128 bits of the product: two of quarter turns, and 126 of fraction, of which 61 can cancel.
    partial = significand * second
    lower = partial + _upper_half(significand, third)
    upper = significand * first + _upper_half(significand, second) + np.uint64(lower < partial)
    turns = int(np.int64((upper + 2**61) >> 62))
    fraction = int(np.int64(upper << 2)) >> 2

    # Three pieces that float64 holds exactly, in units of 2**-62.
    middle = ((fraction & 0x7FF) << 42) | int(np.int64(lower >> 22))
    high, low = ordered_sum(np.float64(fraction & ~0x7FF), np.float64(middle) * 2.0**-42)
    low += np.float64(lower & (2**22 - 1)) * 2.0**-64
    high, low = multiply((high, low), (FLOAT64.half_pi[0] * 2.0**-62, FLOAT64.half_pi[1] * 2.0**-62))
    high, low = ordered_sum(high, low)
    return turns, high, low


@native(inline=True)
def _window(start: int) -> np.uint64:
    """64 bits of the table, from bit `start` on."""
    word, offset = start >> 6, np.uint64(start & 63)
    return np.uint64((TWO_OVER_PI[word] << offset) | (TWO_OVER_PI[word + 1] >> 1 >> (63 - offset)))


@native(inline=True)
def _upper_half(a: Any, b: Any) -> np.uint64:
    return np.uint64(multiply_high(a, b))
