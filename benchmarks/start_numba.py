"""A short program whose time from start to result is measured. start_offramp.py is its twin."""

import math
import sys

import numpy as np
from numba import njit, prange


@njit(parallel=True, cache=True)
def triad(a, b, c):
    for i in prange(len(a)):
        a[i] = b[i] + 3.0 * c[i]
    return a[-1]


@njit(parallel=True, cache=True)
def energy(x):
    total = 0.0
    for i in prange(len(x)):
        total += math.exp(-(x[i] ** 2))
    return total


x = np.linspace(0, 1, 100_000)
print(energy(x) if sys.argv[1] == "energy" else triad(np.empty_like(x), x, 1 - x), flush=True)
