"""Measures the math library against mpmath, and prints the table of docs/math.md.

    python tools/math_accuracy.py [--samples N] [--every-float32] [FUNCTION ...]

The functions are compiled as a user's would be, and run on the current device. The exit status is 1 if one of them
exceeds its bound.
"""

import argparse
import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath
import numpy as np
from math_catalogue import CATALOGUE, Entry
from mpmath import mpf

from offramp import jit, omp

WORKING_BITS = 100


class Compiled(NamedTuple):
    """Three ways to call a function. All take two arguments, of which it may ignore the second."""

    element: Any
    serial_loop: Any
    parallel_loop: Any


@functools.cache
def compiled(function: Callable[..., Any], arity: int) -> Compiled:
    @jit
    def element(x, y):
        return function(x) if arity == 1 else function(x, y)

    @jit
    def serial_loop(out, x, y):
        for i in range(len(out)):
            out[i] = element(x[i], y[i])

    @jit
    def parallel_loop(out, x, y):
        with omp("target teams distribute parallel for"):
            for i in range(len(out)):
                out[i] = element(x[i], y[i])

    return Compiled(element, serial_loop, parallel_loop)


def evaluate(function: Callable[..., Any], *arguments: np.ndarray, parallel: bool = True) -> np.ndarray:
    """The compiled `function` of each element of one or two arrays."""
    out, forms = np.empty_like(arguments[0]), compiled(function, len(arguments))
    (forms.parallel_loop if parallel else forms.serial_loop)(out, arguments[0], arguments[-1])
    return out


def ulp_error(result: float, exact: Any, info: np.finfo) -> float:
    """How far `result` is from `exact`, in units of the spacing of floats at `exact`."""
    if not isinstance(exact, mpf) or mpmath.isnan(exact):  # a complex value means that the argument is bad
        return 0.0 if math.isnan(result) else math.inf
    if math.isnan(result):
        return math.inf
    # Infinity counts as the power of two after the largest float, and so does all that lies beyond.
    top = mpmath.ldexp(1, info.maxexp)
    found, exact = (max(-top, min(value, top)) for value in (mpf(result), exact))
    exponent = max(mpmath.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
    return float(mpmath.ldexp(abs(found - exact), info.nmant - min(exponent, info.maxexp - 1)))


def worst_error(entry: Entry, arguments: np.ndarray, results: np.ndarray) -> tuple[float, list[float]]:
    """The largest error among the results, and the arguments that give it."""
    info = np.finfo(results.dtype)
    with mpmath.workprec(WORKING_BITS):
        return max(
            (ulp_error(result, entry.exact(*map(mpf, point)), info), point)
            for result, point in zip(results.tolist(), arguments.T.tolist(), strict=True)
        )


def hardest_float32(name: str) -> np.ndarray:
    """From each block of all the float32 numbers, the one whose result is farthest from the float64 function's."""
    function, block, found = CATALOGUE[name].function, 2**18, []
    single = np.finfo(np.float32)
    top, tiny = 2.0**single.maxexp, float(single.smallest_normal)

    @jit
    def compare(errors, x):
        with omp("target teams distribute parallel for"):
            for i in range(len(x)):
                result, exact = np.float64(function(x[i])), function(np.float64(x[i]))
                result, exact = min(max(result, -top), top), min(max(exact, -top), top)
                error = abs(result - exact) / math.ulp(max(abs(exact), tiny))
                errors[i] = error if error == error else (0.0 if math.isnan(result) == math.isnan(exact) else math.inf)

    errors, offsets = np.empty(block), np.arange(block, dtype=np.uint32)
    signs = (0,) if name in ("lgamma", "log", "log2", "log10", "acosh") else (0, 2**31)
    for sign in signs:
        for start in range(0, single.max.view(np.uint32), block):
            x = (offsets + (sign + start)).view(np.float32)
            compare(errors, x)
            found.append(x[errors.argmax()])
    return np.array([[x for x in found if x != 0]])


def measure(name: str, dtype: Any, options: argparse.Namespace) -> float:
    entry = CATALOGUE[name]
    arguments = entry.arguments(dtype, options.samples, options.seed)
    if options.every_float32 and dtype is np.float32 and len(arguments) == 1:
        arguments = hardest_float32(name)
    error, point = worst_error(entry, arguments, evaluate(entry.function, *arguments))
    if error > entry.bound:
        print(f"{name}{tuple(point)} is {error} ULP off in {dtype.__name__}", file=sys.stderr)
    return error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", default=list(CATALOGUE))
    parser.add_argument("--samples", type=int, default=20_000, help="arguments for each function and type")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every-float32", action="store_true", help="try all arguments of one-argument functions")
    options = parser.parse_args()
    if unknown := set(options.functions) - set(CATALOGUE):
        parser.error(f"unknown function {', '.join(sorted(unknown))}; choose from {', '.join(CATALOGUE)}")

    failed = False
    print("| Function | Bound | float32 | float64 |\n|---|--:|--:|--:|")
    for name in options.functions:
        errors = [measure(name, dtype, options) for dtype in (np.float32, np.float64)]
        print(f"| `{name}` | {CATALOGUE[name].bound} | {errors[0]:.2f} | {errors[1]:.2f} |", flush=True)
        failed |= max(errors) > CATALOGUE[name].bound
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
