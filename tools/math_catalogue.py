"""The math functions whose error is measured: their promised bounds, exact values and most telling arguments."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf

# Draws that many arguments. They need not be of the given type yet.
Sampler = Callable[[np.random.Generator, int, np.finfo], np.ndarray]


def anywhere(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
    """Every finite number is equally likely, so every exponent is."""
    bits = np.dtype(f"i{info.dtype.itemsize}")
    return rng.integers(1, info.max.view(bits), count, bits).view(info.dtype) * rng.choice([-1, 1], count)


def positive(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
    return abs(anywhere(rng, count, info))


def between(start: float, stop: float) -> Sampler:
    return lambda rng, count, info: rng.uniform(start, stop, count)


def near(*points: float) -> Sampler:
    """At every distance from the points, from 1 down to the last place."""

    def sample(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
        return rng.choice(points, count) + rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant - 2, 0, count)

    return sample


def exponents(factor: float) -> Sampler:
    """`factor` times the binary logarithm of any float, and a little beyond underflow and overflow."""
    return lambda rng, count, info: factor * rng.uniform(info.minexp - info.nmant - 3, info.maxexp + 3, count)


def right_angles(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
    """Multiples of pi / 2, where the reduction of an angle cancels most."""
    return np.rint(2 ** rng.uniform(0, 40, count)) * (math.pi / 2)


def erfc_tail(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
    return rng.uniform(0, math.sqrt(-math.log(info.smallest_subnormal)) + 0.5, count)


def powers_in_range(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
    """Bases and exponents whose powers cover the whole range, where an error in the logarithm is magnified most."""
    x = np.concatenate([draw(rng, count, info) for draw in (positive, near(1), between(0.5, 2))])
    x = rng.choice(x, count).astype(info.dtype).astype(float)
    return np.array([x, exponents(1)(rng, count, info) / np.log2(x)])


def whole_powers(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
    return np.array([rng.uniform(-10, 10, count), rng.integers(-40, 40, count)])


def comparable(rng: np.random.Generator, count: int, info: np.finfo) -> np.ndarray:
    """Pairs of any size whose ratio is moderate."""
    y = anywhere(rng, count, info)
    return np.array([y * rng.choice([-1, 1], count) * 2 ** rng.normal(0, info.nmant / 2, count), y])


def pairs(sampler: Sampler) -> Sampler:
    return lambda rng, count, info: sampler(rng, 2 * count, info).reshape(2, count)


@dataclass(frozen=True)
class Entry:
    function: Callable[..., Any]  # as a user calls it
    exact: Callable[..., Any]
    bound: float  # in ULP
    samplers: tuple[Sampler, ...]

    @property
    def arity(self) -> int:
        return len(self.arguments(np.float64, 0, seed=0))

    def arguments(self, dtype: Any, count: int, seed: int) -> np.ndarray:
        """One row for each parameter, and up to `count` columns of finite arguments that are not zero."""
        rng, info = np.random.default_rng(seed), np.finfo(dtype)
        with np.errstate(all="ignore"):
            drawn = [np.atleast_2d(sampler(rng, count // len(self.samplers), info)) for sampler in self.samplers]
            rows = np.hstack(drawn).astype(dtype)
        return np.ascontiguousarray(rows[:, (np.isfinite(rows) & (rows != 0)).all(axis=0)])


def _remainder(to_whole: Callable[[Fraction], int]) -> Callable[[mpf, mpf], mpf]:
    def exact(x: mpf, y: mpf) -> mpf:
        dividend, divisor = Fraction(float(x)), Fraction(float(y))
        rest = dividend - to_whole(dividend / divisor) * divisor
        return mpf(rest.numerator) / rest.denominator

    return exact


def _erfc(x: mpf) -> mpf:
    return mpmath.erfc(min(x, 100))  # far beyond underflow, but within mpmath's reach


def _gamma(x: mpf) -> mpf:
    return mpmath.nan if x < 0 and mpmath.isint(x) else mpmath.gamma(x)


_EXP = (anywhere, near(0), between(-2, 2), exponents(math.log(2)))
_LOG = (positive, near(1), between(0.25, 4))
_ANGLES = (anywhere, between(-7, 7), between(-1e5, 1e5), right_angles)
_UNIT = (near(-1, 0, 1), between(-1, 1))
_LINE = (anywhere, near(0), between(-3, 3), between(-20, 20))
_PLANE = (pairs(anywhere), pairs(between(-2, 2)), comparable)

CATALOGUE = {
    "exp": Entry(math.exp, mpmath.exp, 1, _EXP),
    "exp2": Entry(math.exp2, lambda x: 2**x, 1, (*_EXP, exponents(1))),
    "expm1": Entry(math.expm1, mpmath.expm1, 1, (*_EXP, between(-50, 50))),
    "log": Entry(math.log, mpmath.log, 1, _LOG),
    "log2": Entry(math.log2, lambda x: mpmath.log(x, 2), 1, _LOG),
    "log10": Entry(math.log10, mpmath.log10, 1, _LOG),
    "log1p": Entry(math.log1p, mpmath.log1p, 1, (positive, near(-1, -0.25, 0, 0.5), between(-1, 3))),
    "pow": Entry(math.pow, mpmath.power, 1, (powers_in_range, whole_powers, pairs(between(0, 4)))),
    "cbrt": Entry(math.cbrt, lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), 1, _LINE),
    "hypot": Entry(math.hypot, mpmath.hypot, 1, _PLANE),
    "sin": Entry(math.sin, mpmath.sin, 1, _ANGLES),
    "cos": Entry(math.cos, mpmath.cos, 1, _ANGLES),
    "tan": Entry(math.tan, mpmath.tan, 2, _ANGLES),
    "asin": Entry(math.asin, mpmath.asin, 2, _UNIT),
    "acos": Entry(math.acos, mpmath.acos, 2, _UNIT),
    "atan": Entry(math.atan, mpmath.atan, 2, _LINE),
    "atan2": Entry(math.atan2, mpmath.atan2, 2, _PLANE),
    "sinh": Entry(math.sinh, mpmath.sinh, 2, (*_LINE, exponents(math.log(2)))),
    "cosh": Entry(math.cosh, mpmath.cosh, 2, (*_LINE, exponents(math.log(2)))),
    "tanh": Entry(math.tanh, mpmath.tanh, 1.5, _LINE),
    "asinh": Entry(math.asinh, mpmath.asinh, 2, _LINE),
    "acosh": Entry(math.acosh, mpmath.acosh, 2, (positive, near(1), between(1, 4))),
    "atanh": Entry(math.atanh, mpmath.atanh, 2, _UNIT),
    "erf": Entry(math.erf, mpmath.erf, 2, (anywhere, near(0), between(-2, 2), between(-7, 7))),
    "erfc": Entry(math.erfc, _erfc, 2, (anywhere, between(-2, 2), between(-7, 7), erfc_tail)),
    "gamma": Entry(math.gamma, _gamma, 4, (anywhere, near(*range(-12, 12)), between(-45, 40), between(-190, 175))),
    "lgamma": Entry(math.lgamma, lambda x: mpmath.loggamma(x).real, 4, (positive, near(1, 2), between(0, 12))),
    "fmod": Entry(math.fmod, _remainder(math.trunc), 0, _PLANE),
    "remainder": Entry(math.remainder, _remainder(round), 0, _PLANE),
}
