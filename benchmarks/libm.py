"""Times each math function on one CPU core, beside Numba and NumPy.

    python benchmarks/libm.py [FUNCTION ...]

All three fill an array that stays in the cache. They take turns, and each keeps its best round, so only ratios
within one run mean anything. A ratio above 1 means that offramp is faster.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from libm_cases import CASES, report

from offramp import device, jit, omp

SIZE = 8192
ROUNDS = 15
CALLS_PER_ROUND = 5


def loop_over(function: Callable[..., Any], arity: int, compiler: Any) -> Any:
    """The same source serves both compilers, apart from the directive."""

    def unary(out, x):
        for i in range(len(out)):
            out[i] = function(x[i])

    def binary(out, x, y):
        for i in range(len(out)):
            out[i] = function(x[i], y[i])

    def unary_simd(out, x):
        with omp("simd"):
            for i in range(len(out)):
                out[i] = function(x[i])

    def binary_simd(out, x, y):
        with omp("simd"):
            for i in range(len(out)):
                out[i] = function(x[i], y[i])

    return compiler(((unary_simd, binary_simd) if compiler is jit else (unary, binary))[arity - 1])


def measure(name: str, dtype: Any) -> dict[str, float]:
    """Nanoseconds for each element, by contender."""
    case = CASES[name]
    arguments = case.arguments(dtype, SIZE)
    contenders = {
        "offramp": loop_over(case.function, len(arguments), jit),
        "Numba": loop_over(case.function, len(arguments), numba.njit),
    }
    if isinstance(case.function, np.ufunc):
        contenders["NumPy"] = lambda out, *inputs: case.function(*inputs, out=out)

    results = {who: np.empty(SIZE, dtype) for who in contenders}
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(ROUNDS):
        for who, run in contenders.items():
            start = time.perf_counter_ns()
            for _ in range(CALLS_PER_ROUND):
                run(results[who], *arguments)
            best[who] = min(best[who], (time.perf_counter_ns() - start) / (CALLS_PER_ROUND * SIZE))
    tolerance = 64 * np.finfo(dtype).eps
    np.testing.assert_allclose(results["offramp"], results["Numba"], rtol=tolerance, atol=tolerance)
    return best


if __name__ == "__main__":
    with device("cpu"):
        report(__doc__, "ns", ["Numba", "NumPy"], measure)
