"""A seeded sample of every function stays within its bound, and the results that should be exact are.

One device is enough here: test_special_values.py shows that all give the same bits.
"""

import math

import mpmath
import numpy as np
import pytest
from math_accuracy import evaluate, ulp_error, worst_error
from math_catalogue import CATALOGUE

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.mark.parametrize("name", CATALOGUE)
def test_error_is_within_the_bound(name, dtype):
    entry = CATALOGUE[name]
    arguments = entry.arguments(dtype, 1200, seed=1)
    error, point = worst_error(entry, arguments, evaluate(entry.function, *arguments))
    assert error <= entry.bound, point


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_closest_to_a_right_angle(name, dtype):
    """In each binade, the continued fraction of pi / 2 finds an argument that cancels as far as any can."""
    info, angles = np.finfo(dtype), []
    with mpmath.workprec(info.maxexp + 200):
        for exponent in range(1 - info.nmant, info.maxexp - info.nmant):
            rest, previous, current = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while current < 2 ** (info.nmant + 1):
                previous, current, rest = current, int(1 / rest) * current + previous, mpmath.frac(1 / rest)
            angles.append(math.ldexp(previous, exponent))
    entry, arguments = CATALOGUE[name], np.array([angles], dtype)
    error, point = worst_error(entry, arguments, evaluate(entry.function, *arguments))
    assert error <= entry.bound, point


def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers, exponents = np.ldexp(dtype(1), exponents), exponents.astype(dtype)
    assert (evaluate(math.exp2, exponents) == powers).all()
    assert (evaluate(math.pow, np.full_like(powers, 2), exponents) == powers).all()
    assert (evaluate(math.log2, powers) == exponents).all()


def test_whole_results_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    x, y, power = np.array([(x, y, x**y) for x in range(-99, 99) for y in range(40) if abs(x**y) < limit], dtype).T
    assert (evaluate(math.pow, x.copy(), y.copy()) == power).all()

    whole = np.arange(-255, 256, dtype=dtype)
    assert (evaluate(math.cbrt, whole * whole * whole) == whole).all()
    assert (evaluate(math.hypot, 3 * whole, 4 * whole) == 5 * abs(whole)).all()

    tens = np.array([10**n for n in range(23) if 5**n < limit], float).astype(dtype)
    assert evaluate(math.log10, tens).tolist() == list(range(len(tens)))

    factorials = [math.factorial(n) for n in range(23) if float(dtype(math.factorial(n))) == math.factorial(n)]
    assert evaluate(math.gamma, np.arange(1, len(factorials) + 1, dtype=dtype)).tolist() == factorials


def test_lgamma_of_negative_numbers_has_a_small_absolute_error(dtype):
    rng = np.random.default_rng(2)
    x = -np.concatenate([rng.uniform(0, 30, 600), 2 ** rng.uniform(-100, np.finfo(dtype).nmant, 300)]).astype(dtype)
    x = x[x != np.trunc(x)]
    for point, result in zip(x.tolist(), evaluate(math.lgamma, x).tolist(), strict=True):
        with mpmath.workprec(100):
            exact = mpmath.loggamma(point).real
            assert abs(result - exact) <= 4 * float(np.finfo(dtype).eps) * max(1, abs(exact)), point


@pytest.mark.parametrize("function", [np.logaddexp, np.logaddexp2])
def test_logaddexp_matches_numpy(function, dtype):
    limits = np.array(np.meshgrid(*[[-np.inf, -1e30, 0, 1e30, np.inf, np.nan]] * 2)).reshape(2, -1)
    x, y = np.hstack([np.random.default_rng(3).uniform(-30, 30, (2, 1000)), limits]).astype(dtype)
    tolerance = 2 * np.finfo(dtype).eps
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(evaluate(function, x, y), function(x, y), rtol=tolerance, atol=tolerance)


def test_the_measure_itself(dtype):
    info, one = np.finfo(dtype), mpmath.mpf(1)
    assert ulp_error(1 + 3 * float(info.eps), one, info) == 3
    assert ulp_error(2 * float(info.smallest_subnormal), 0 * one, info) == 2
    assert ulp_error(math.inf, mpmath.mpf(float(info.max)), info) == 1
    assert ulp_error(math.nan, one, info) == ulp_error(1.0, mpmath.sqrt(-1), info) == math.inf
