"""Lets one algorithm serve both floating-point formats."""

import numpy as np

from offramp.core.native import native
from offramp.devlib.math.constants import FLOAT32, FLOAT64, Constants


@native(inline=True)
def constants(x: float) -> Constants:
    """Those of the type of `x`. They are chosen at compile time, and become immediate operands."""
    return FLOAT32 if isinstance(x, np.float32) else FLOAT64
