"""A short program whose time from start to result is measured. start_numba.py is its twin."""

import math
import sys

import numpy as np

from offramp import jit, omp


@jit
def triad(a, b, c):
    with omp("parallel for"):
        for i in range(len(a)):
            a[i] = b[i] + 3.0 * c[i]
    return a[-1]


@jit
def energy(x):
    total = 0.0
    with omp("parallel for reduction(+: total)"):
        for i in range(len(x)):
            total += math.exp(-(x[i] ** 2))
    return total


x = np.linspace(0, 1, 100_000)
print(energy(x) if sys.argv[1] == "energy" else triad(np.empty_like(x), x, 1 - x), flush=True)
