"""erf and erfc.

erf needs no exponential. Away from zero it is 1 - erfc, where erfc only has to be right in absolute terms, and the
eighth root of erfc is flat enough to be a polynomial hardly longer than the one that serves near zero. So all lanes
share one evaluation, with their own coefficients.

erfc itself has to be right in relative terms, down to the subnormals. It is exp(-x**2) / (1 + 2 x) times a
function that stays between 1.1 and 1.3.
"""

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, select
from offramp.devlib.math.exponential import scale, wide_exp_parts
from offramp.devlib.math.formats import constants
from offramp.devlib.math.wide import divide, either_polynomial, exact_product, ordered_sum, polynomial


@native(inline=True)
def erf(x: float) -> float:
    c = constants(x)
    a = min(abs(x), type(x)(c.erf_limit))
    near = a < c.erf_split
    value = either_polynomial(near, select(near, a * a, a - c.erf_split), c.erf)
    square = value * value
    fourth = square * square
    return copysign(select(near, fma(a, value, a), fma(-fourth, fourth, 1)), x)


@native
def erfc(x: float) -> float:
    c = constants(x)
    if abs(x) < 0.5:
        high, low = ordered_sum(type(x)(1), -x)
        return high + fma(-x, polynomial(x * x, c.erfc_near), low)
    tail = _far_erfc(min(abs(x), type(x)(c.erfc_limit)))
    return select(x < 0, 2 - tail, tail)


@native(inline=True)
def _far_erfc(x: float) -> float:
    c = constants(x)
    shape = polynomial((x - c.erfc_centre) / (x + c.erfc_centre), c.erfc_far)
    square, square_low = exact_product(-x, x)
    r, tail, exponent = wide_exp_parts(square, square_low)
    # (1 + r + tail) (1 + shape), with the two largest sums kept exact.
    head, head_low = ordered_sum(type(x)(1), r)
    rest = head_low + tail
    high = fma(head, shape, head)
    low = fma(head, shape, head - high) + fma(rest, shape, rest)
    return scale(divide((high, low), ordered_sum(x + x, type(x)(1))), exponent)
