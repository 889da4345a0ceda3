"""The functions for which a GPU has approximate float32 instructions, which `fastmath=True` lets it use.

In every other case each is the exact function. docs/gpu.md has the error bounds.
"""

import math
from collections.abc import Callable

import numpy as np

from offramp.core.native import native
from offramp.core.primitives import approximate, arch, fastmath, fma, rint
from offramp.devlib.math import exponential, logarithm, power, trigonometric

Function = Callable[[float], float]

_LOG2_E, _LN_2, _LOG10_2 = math.log2(math.e), math.log(2), math.log10(2)
_TURN = float(np.float32(math.tau))
_REST_OF_TURN = math.tau - _TURN
_LARGEST_ANGLE = 2.0**20  # up to which those two parts are enough


def _instead_of(exact: Function) -> Callable[[Function], Function]:
    def combined(rough: Function) -> Function:
        rough = native(inline=True)(rough)

        @native(inline=True)
        def either(x: float) -> float:
            return rough(x) if fastmath() and isinstance(x, np.float32) and arch() else exact(x)

        either.__name__ = exact.__name__
        return either

    return combined


@_instead_of(exponential.exp2)
def exp2(x: float) -> float:
    return approximate("ex2", x)


@_instead_of(exponential.exp)
def exp(x: float) -> float:
    return approximate("ex2", x * _LOG2_E)


@_instead_of(logarithm.log2)
def log2(x: float) -> float:
    return approximate("lg2", x)


@_instead_of(logarithm.log)
def log(x: float) -> float:
    return approximate("lg2", x) * _LN_2


@_instead_of(logarithm.log10)
def log10(x: float) -> float:
    return approximate("lg2", x) * _LOG10_2


@native(cold=True)
def _out_of_line(exact: Function, x: float) -> float:
    return exact(x)


@native(inline=True)
def _periodic(opcode: str, exact: Function, x: float) -> float:
    """The instructions are accurate only within a turn of zero."""
    if abs(x) >= _LARGEST_ANGLE:
        return _out_of_line(exact, x)
    turns = rint(x * (1 / math.tau))
    return approximate(opcode, fma(turns, -_REST_OF_TURN, fma(turns, -_TURN, x)))


@_instead_of(trigonometric.sin)
def sin(x: float) -> float:
    return _periodic("sin", trigonometric.sin, x)


@_instead_of(trigonometric.cos)
def cos(x: float) -> float:
    return _periodic("cos", trigonometric.cos, x)


@native(inline=True)
def pow(x: float, y: float) -> float:
    if fastmath() and isinstance(x, np.float32) and arch() and (x > 0) & (x < math.inf) & (abs(y) < math.inf):
        return approximate("ex2", y * approximate("lg2", x))
    return power.pow(x, y)
