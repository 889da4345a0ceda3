"""Times each math function on one CPU core, beside Numba and NumPy.

    python benchmarks/libm.py [FUNCTION ...]

All three fill an array that stays in the cache. They take turns, and each keeps its best round, so only ratios
within one run mean anything. A ratio above 1 means that offramp is faster.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from offramp import device, jit, omp

SIZE = 8192
ROUNDS = 15
CALLS_PER_ROUND = 5


class Case(NamedTuple):
    function: Callable[..., Any]  # what offramp and Numba compile
    ranges: tuple[tuple[float, float], ...]  # of the arguments, which are uniformly random


CASES = {
    "exp": Case(np.exp, ((-20, 20),)),
    "exp2": Case(np.exp2, ((-20, 20),)),
    "expm1": Case(np.expm1, ((-5, 5),)),
    "log": Case(np.log, ((0.01, 100),)),
    "log2": Case(np.log2, ((0.01, 100),)),
    "log10": Case(np.log10, ((0.01, 100),)),
    "log1p": Case(np.log1p, ((-0.9, 10),)),
    "logaddexp": Case(np.logaddexp, ((-10, 10), (-10, 10))),
    "pow": Case(np.power, ((0.01, 100), (-5, 5))),
    "cbrt": Case(np.cbrt, ((-100, 100),)),
    "hypot": Case(np.hypot, ((-100, 100), (-100, 100))),
    "sin": Case(np.sin, ((-10, 10),)),
    "cos": Case(np.cos, ((-10, 10),)),
    "tan": Case(np.tan, ((-10, 10),)),
    "asin": Case(np.arcsin, ((-1, 1),)),
    "acos": Case(np.arccos, ((-1, 1),)),
    "atan": Case(np.arctan, ((-5, 5),)),
    "atan2": Case(np.arctan2, ((-5, 5), (-5, 5))),
    "sinh": Case(np.sinh, ((-5, 5),)),
    "cosh": Case(np.cosh, ((-5, 5),)),
    "tanh": Case(np.tanh, ((-5, 5),)),
    "asinh": Case(np.arcsinh, ((-10, 10),)),
    "acosh": Case(np.arccosh, ((1, 10),)),
    "atanh": Case(np.arctanh, ((-0.99, 0.99),)),
    "erf": Case(math.erf, ((-4, 4),)),
    "erfc": Case(math.erfc, ((-4, 8),)),
    "gamma": Case(math.gamma, ((0.1, 20),)),
    "lgamma": Case(math.lgamma, ((0.1, 20),)),
    "fmod": Case(np.fmod, ((-1000, 1000), (0.1, 10))),
}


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


def measure(case: Case, dtype: Any) -> dict[str, float]:
    """Nanoseconds for each element, by contender."""
    rng = np.random.default_rng(0)
    arguments = [rng.uniform(start, stop, SIZE).astype(dtype) for start, stop in case.ranges]
    contenders = {
        "offramp": loop_over(case.function, len(arguments), jit),
        "Numba": loop_over(case.function, len(arguments), numba.njit),
    }
    if isinstance(case.function, np.ufunc):
        contenders["NumPy"] = lambda out, *inputs: case.function(*inputs, out=out)

    results = {name: np.empty(SIZE, dtype) for name in contenders}
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            start = time.perf_counter_ns()
            for _ in range(CALLS_PER_ROUND):
                run(results[name], *arguments)
            best[name] = min(best[name], (time.perf_counter_ns() - start) / (CALLS_PER_ROUND * SIZE))
    tolerance = 64 * np.finfo(dtype).eps
    np.testing.assert_allclose(results["offramp"], results["Numba"], rtol=tolerance, atol=tolerance)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", default=list(CASES))
    names = parser.parse_args().functions
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown function {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")

    ratios: dict[tuple[Any, str], list[float]] = {}
    dtypes, peers = (np.float32, np.float64), ("Numba", "NumPy")
    print("| Function | float32, ns | Numba | NumPy | float64, ns | Numba | NumPy |\n|---|" + "--:|" * 6)
    for name in names:
        cells = [f"`{name}`"]
        for dtype in dtypes:
            with device("cpu"):
                times = measure(CASES[name], dtype)
            cells.append(f"{times['offramp']:.2f}")
            for peer in peers:
                if peer in times:
                    ratios.setdefault((dtype, peer), []).append(times[peer] / times["offramp"])
                cells.append(f"{ratios[dtype, peer][-1]:.1f}" if peer in times else "")
        print("|", " | ".join(cells), "|", flush=True)

    means = {key: f"{statistics.geometric_mean(values):.1f}" for key, values in ratios.items()}
    cells = [means.get((dtype, column), "") for dtype in dtypes for column in ("ns", *peers)]
    print("| Geometric mean |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
