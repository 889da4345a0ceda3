"""The math library: one source for float32 and float64, and for every device.

It is built from operations that IEEE 754 defines exactly, so every device gives the same bits. A function's common
path is short and has no table; it is usually computed first, for every lane, and a rarely taken branch then
replaces the results that it could not give. docs/math.md has the error bounds. `approximate` holds the one
exception, for a GPU under `fastmath`.

Every function takes float arguments of one type and returns that type. `c` is always the constants of that type.
"""

from collections.abc import Callable
from typing import Any

from offramp.devlib.math.approximate import cos, exp, exp2, log, log2, log10, pow, sin
from offramp.devlib.math.error_function import erf, erfc
from offramp.devlib.math.exponential import expm1
from offramp.devlib.math.gamma import lgamma, tgamma
from offramp.devlib.math.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from offramp.devlib.math.inverse_trigonometric import acos, asin, atan, atan2
from offramp.devlib.math.logarithm import log1p, logaddexp, logaddexp2
from offramp.devlib.math.power import cbrt, hypot
from offramp.devlib.math.remainders import fmod, remainder
from offramp.devlib.math.representation import frexp, ldexp, modf, nextafter, ulp
from offramp.devlib.math.trigonometric import degrees, radians, tan

_ALL: tuple[Callable[..., Any], ...] = (
    *(exp, exp2, expm1, log, log2, log10, log1p, logaddexp, logaddexp2, pow, cbrt, hypot),
    *(sin, cos, tan, asin, acos, atan, atan2, degrees, radians),
    *(sinh, cosh, tanh, asinh, acosh, atanh, erf, erfc, tgamma, lgamma),
    *(fmod, remainder, frexp, ldexp, modf, nextafter, ulp),
)

# By C name.
FUNCTIONS: dict[str, Callable[..., Any]] = {function.__name__: function for function in _ALL}
