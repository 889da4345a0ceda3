"""The functions and arguments of the two math benchmarks, and the table that both print."""

import argparse
import math
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    function: Callable[..., Any]  # as a user calls it
    ranges: tuple[tuple[float, float], ...]  # of the arguments, which are uniformly random

    def arguments(self, dtype: Any, size: int) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        return [rng.uniform(start, stop, size).astype(dtype) for start, stop in self.ranges]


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


def report(description: str, unit: str, peers: list[str], measure: Callable[[str, Any], dict[str, float]]) -> None:
    """For the functions on the command line, prints offramp's cost and each peer's cost divided by that."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", default=list(CASES))
    names = parser.parse_args().functions
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown function {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")

    dtypes = (np.float32, np.float64)
    ratios: dict[tuple[Any, str], list[float]] = {(dtype, peer): [] for dtype in dtypes for peer in peers}
    headings = [heading for dtype in dtypes for heading in (f"{dtype.__name__}, {unit}", *peers)]
    _row("Function", headings)
    print("|---|" + "--:|" * len(headings))
    for name in names:
        cells = []
        for dtype in dtypes:
            costs = measure(name, dtype)
            cells.append(f"{costs['offramp']:.{2 if costs['offramp'] < 10 else 0}f}")
            for peer in peers:
                if peer in costs:
                    ratios[dtype, peer].append(costs[peer] / costs["offramp"])
                cells.append(f"{ratios[dtype, peer][-1]:.2f}" if peer in costs else "")
        _row(f"`{name}`", cells)
    means = {key: f"{statistics.geometric_mean(values):.2f}" for key, values in ratios.items() if values}
    _row("Geometric mean", [means.get((dtype, column), "") for dtype in dtypes for column in (unit, *peers)])


def _row(label: str, cells: list[str]) -> None:
    print("|", " | ".join([label, *cells]), "|", flush=True)
