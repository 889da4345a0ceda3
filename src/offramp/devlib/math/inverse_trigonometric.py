"""asin, acos, atan and atan2.

Each is a whole number of right angles plus or minus an odd polynomial of a small argument. The right angle is kept
as a product of two floats, so that a single fused multiply-add adds more bits of it than one float holds.
"""

from math import inf

from offramp.core.native import native
from offramp.core.primitives import copysign, fma, select, sqrt
from offramp.devlib.math.formats import constants
from offramp.devlib.math.representation import is_negative
from offramp.devlib.math.wide import polynomial


@native(inline=True)
def _plus_right_angles(count: float, angle: float) -> float:
    """`count` is 0, 1 or 2."""
    c = constants(angle)
    return fma(type(angle)(count) * c.half_pi_factors[0], c.half_pi_factors[1], angle)


@native(inline=True)
def asin(x: float) -> float:
    c = constants(x)
    z, w = x * x, abs(x)
    head = w
    if w > 0.5:  # asin(w) is pi / 2 - 2 asin(sqrt((1 - w) / 2))
        z = fma(w, -0.5, 0.5)
        w = -2 * sqrt(z)
        head = _plus_right_angles(1.0, w)
    return copysign(fma(w * z, polynomial(z, c.asin), head), x)


@native(inline=True)
def acos(x: float) -> float:
    c = constants(x)
    z, w, right_angles = x * x, -x, type(x)(1)
    if abs(x) > 0.5:  # acos(|x|) is 2 asin(sqrt((1 - |x|) / 2))
        z = fma(abs(x), -0.5, 0.5)
        w = copysign(2 * sqrt(z), x)
        right_angles = select(x < 0, type(x)(2), type(x)(0))
    return fma(w * z, polynomial(z, c.asin), _plus_right_angles(right_angles, w))


@native(inline=True)
def _small_atan(t: float) -> float:
    """For |t| <= 1."""
    c = constants(t)
    z = t * t
    return fma(t * z, polynomial(z, c.atan), t)


@native
def atan(x: float) -> float:
    steep = abs(x) > 1
    angle = _small_atan(select(steep, 1 / abs(x), abs(x)))
    return copysign(select(steep, _plus_right_angles(1.0, -angle), angle), x)


@native
def atan2(y: float, x: float) -> float:
    steep = abs(y) > abs(x)
    smaller, larger = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    ratio = smaller / larger
    if ratio != ratio:  # two zeros, two infinities, or a NaN
        ratio = select(smaller == larger, select(larger == inf, type(x)(1), type(x)(0)), ratio)
    angle = _small_atan(ratio)
    right_angles = select(steep, type(x)(1), select(is_negative(x), type(x)(2), type(x)(0)))
    return copysign(_plus_right_angles(right_angles, select(steep != is_negative(x), -angle, angle)), y)
