"""Simple kernels, whose inputs come in any size and in several layouts."""

import math

import numpy as np

from offramp import omp


def scaled_sum(out, a, b):
    with omp("parallel for"):
        for i in range(len(out)):
            out[i] = a[i] + np.float32(2) * b[i]
    return out


def norm(x):
    s = 0.0
    with omp("parallel for reduction(+: s)"):
        for i in range(len(x)):
            s += x[i] * x[i]
    return math.sqrt(s)


def logistic(out, x):
    one = np.float32(1)
    with omp("parallel for"):
        for i in range(len(x)):
            out[i] = one / (one + math.exp(-x[i]))
    return out


def neighbours(out, a):
    with omp("parallel for"):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                out[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
    return out


def _vectors(count, dtype, n, step):
    return tuple(rng.random(n * abs(step), dtype)[::step] for _ in range(count))


def _grids(n, step, order):
    side = math.isqrt(n) * abs(step)
    return tuple(np.asarray(rng.random((side, side)), order=order)[::step, ::step] for _ in range(2))


rng = np.random.default_rng(6)
CASES = {
    scaled_sum: lambda n=10**6, step=1: _vectors(3, np.float32, n, step),
    norm: lambda n=10**6, step=1: _vectors(1, np.float64, n, step),
    logistic: lambda n=10**6, step=1: _vectors(2, np.float32, n, step),
    neighbours: lambda n=10**6, step=1, order="C": _grids(n, step, order),
}
