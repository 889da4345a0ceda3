"""Adding floats while keeping the error that rounding makes."""

import math

from offramp.core.native import native
from offramp.core.primitives import select


@native(inline=True)
def add(total: float, error: float, term: float) -> tuple[float, float]:
    """The new total, and the error so far. It is Knuth's two-sum, which needs no comparison."""
    rounded = total + term
    absorbed = rounded - total
    return rounded, error + ((total - (rounded - absorbed)) + (term - absorbed))


@native(inline=True)
def corrected(total: float, error: float) -> float:
    return select(abs(error) < math.inf, total + error, total)  # an infinite total makes the error a NaN
