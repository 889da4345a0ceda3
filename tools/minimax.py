"""Polynomials of least maximum error whose coefficients are floating-point numbers.

Lawson's method: solve a weighted least-squares problem on a grid, give more weight to the points where the error
is large, and repeat. Unlike Remez's exchange, it does not mind an error that is forced to zero inside the interval.
The coefficients are then rounded one at a time, lowest power first, and the rest refitted to make up for each.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath
from mpmath import mpf

Function = Callable[[mpf], mpf]

POINTS_PER_TERM = 10
ITERATIONS = 25


class Fit(NamedTuple):
    coefficients: list[mpf]  # lowest power first
    error: mpf  # the largest weighted error on the grid


def rounded(value: mpf, bits: int, rounding: str = "n") -> mpf:
    """`value` with that many significant bits: the nearest such number, or for "d" the next towards zero."""
    return mpmath.fadd(value, 0, prec=bits, rounding=rounding)


def fit(function: Function, weight: Function, start: mpf, stop: mpf, bits: list[int]) -> Fit:
    """The polynomial p that minimises the largest `weight * |p - function|`. Its term n has `bits[n]` bits."""
    count = POINTS_PER_TERM * (len(bits) + len(bits) % 2)  # even, so that a removable pole at the centre is missed
    grid = [(start + stop + (stop - start) * mpmath.cospi(mpf(2 * i + 1) / (2 * count))) / 2 for i in range(count)]
    powers = [[x**n for x in grid] for n in range(2 * len(bits) - 1)]
    values = [function(x) for x in grid]
    weights = [abs(weight(x)) for x in grid]

    def errors(coefficients: list[mpf]) -> list[mpf]:
        fitted = (mpmath.fdot(coefficients, column) for column in zip(*powers, strict=True))
        return [w * abs(p - value) for w, p, value in zip(weights, fitted, values, strict=True)]

    emphasis = [w * w for w in weights]
    for _ in range(ITERATIONS):
        trial = _least_squares(powers, values, emphasis, [])
        emphasis = [old * error for old, error in zip(emphasis, errors(trial), strict=True)]

    coefficients: list[mpf] = []
    for precision in bits:
        coefficients.append(rounded(_least_squares(powers, values, emphasis, coefficients)[0], precision))
    return Fit(coefficients, max(errors(coefficients)))


def _least_squares(powers: list[list[mpf]], values: list[mpf], emphasis: list[mpf], fixed: list[mpf]) -> list[mpf]:
    """The best coefficients to follow the `fixed` ones, from the normal equations."""
    moments = [mpmath.fdot(emphasis, row) for row in powers]
    stressed = [e * value for e, value in zip(emphasis, values, strict=True)]
    free = range(len(fixed), (len(powers) + 1) // 2)
    matrix = mpmath.matrix([[moments[i + j] / moments[0] for j in free] for i in free])
    right = [(mpmath.fdot(stressed, powers[i]) - mpmath.fdot(fixed, moments[i:])) / moments[0] for i in free]
    return list(mpmath.lu_solve(matrix, right))
