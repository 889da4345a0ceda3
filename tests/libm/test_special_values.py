"""Zeros, infinities, NaN and the ends of the range follow C99, and a result never depends on how it was computed."""

import ctypes
import ctypes.util
import itertools
import math

import numpy as np
import pytest
from math_accuracy import compiled, evaluate
from math_catalogue import CATALOGUE, anywhere

from offramp import current_device, jit, omp

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.parametrize("dtype", [np.float32, np.float64])]

C_LIBRARY = ctypes.CDLL(ctypes.util.find_library("m"))


def special_values(dtype):
    info = np.finfo(dtype)
    whole = 2.0**info.nmant
    ends = [info.smallest_subnormal, info.smallest_normal / 3, info.smallest_normal, info.max]
    values = np.array([0, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5, 2, 3, 1000, whole + 1, 2 * whole, *ends], dtype)
    payload = (dtype(np.nan).view(f"i{info.dtype.itemsize}") + 0x7A2).view(dtype)
    values = np.append(values, np.array([np.inf, np.nan, payload], dtype))
    return np.concatenate([values, -values])


def special_arguments(dtype, arity):
    return np.array(list(itertools.product(special_values(dtype), repeat=arity))).T.copy()


def mixed_arguments(name, dtype):
    """Shuffled, so that rare and common paths meet in one vector."""
    ordinary = CATALOGUE[name].arguments(dtype, 2000, seed=4)
    together = np.hstack([ordinary, special_arguments(dtype, len(ordinary))])
    return np.random.default_rng(4).permutation(together, axis=1).copy()


def from_c(name, arguments):
    """The platform's float64 function, rounded to the arguments' type."""
    function = C_LIBRARY["tgamma" if name == "gamma" else name]
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * len(arguments)
    with np.errstate(over="ignore"):
        return np.array([function(*point) for point in arguments.T.tolist()]).astype(arguments.dtype)


def assert_same_bits(found, expected):
    """Any NaN stands for any other."""
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found) & (found == found), np.signbit(expected) & (found == found))


@pytest.mark.parametrize("name", CATALOGUE)
def test_special_values_follow_c99(name, dtype):
    entry = CATALOGUE[name]
    arguments = special_arguments(dtype, entry.arity)
    found, expected = evaluate(entry.function, *arguments), from_c(name, arguments)
    prescribed = ~np.isfinite(expected) | np.isin(expected, [-1, 0, 1]) | (entry.bound == 0)
    # An exact result of half the smallest subnormal may round either way.
    prescribed &= abs(found) != np.finfo(dtype).smallest_subnormal
    assert_same_bits(found[prescribed], expected[prescribed])
    info = np.finfo(dtype)
    np.testing.assert_allclose(found, expected, rtol=8 * info.eps, atol=info.smallest_subnormal)


@pytest.mark.parametrize("name", CATALOGUE)
def test_regions_loops_and_single_calls_give_the_same_bits(name, dtype):
    function, arguments = CATALOGUE[name].function, mixed_arguments(name, dtype)
    in_region = evaluate(function, *arguments)
    assert_same_bits(in_region, evaluate(function, *arguments, parallel=False))
    one_at_a_time = list(map(compiled(function, len(arguments)).element, arguments[0], arguments[-1]))
    assert_same_bits(in_region, np.array(one_at_a_time, dtype))


@pytest.mark.parametrize("name", ["exp", "pow", "sin"])
def test_fastmath_does_not_reorder_the_library(name, dtype):
    """These recover rounding errors with expressions that algebra would simplify to zero."""
    if dtype is np.float32 and current_device() != "cpu":
        pytest.skip("a GPU uses its approximate instructions")
    function, arguments = CATALOGUE[name].function, mixed_arguments(name, dtype)
    arity = len(arguments)

    @jit(fastmath=True)
    def loop(out, x, y):
        with omp("target teams distribute parallel for"):
            for i in range(len(out)):
                out[i] = function(x[i]) if arity == 1 else function(x[i], y[i])

    found = np.empty_like(arguments[0])
    loop(found, arguments[0], arguments[-1])
    assert_same_bits(found, evaluate(function, *arguments))


def sample(dtype):
    return np.append(special_values(dtype), anywhere(np.random.default_rng(5), 1000, np.finfo(dtype)).astype(dtype))


@pytest.mark.parametrize("function", [np.degrees, np.radians])
def test_angle_conversions_match_numpy(function, dtype):
    with np.errstate(over="ignore"):
        assert_same_bits(evaluate(function, sample(dtype)), function(sample(dtype)))


def test_nextafter_matches_numpy(dtype):
    x, y = np.hstack([special_arguments(dtype, 2), [sample(dtype), sample(dtype)[::-1]]])
    with np.errstate(over="ignore"):
        assert_same_bits(evaluate(math.nextafter, x, y), np.nextafter(x, y))


def test_ulp_is_the_spacing_of_the_type(dtype):
    x, info = sample(dtype), np.finfo(dtype)
    below_largest = np.minimum(abs(x), np.nextafter(info.max, dtype(0)))
    assert_same_bits(evaluate(math.ulp, x), np.where(np.isinf(x), abs(x), np.spacing(below_largest)))


@jit
def take_apart(x, mantissas, exponents, fractions, wholes):
    with omp("target teams distribute parallel for"):
        for i in range(len(x)):
            mantissas[i], exponents[i] = math.frexp(x[i])
            fractions[i], wholes[i] = math.modf(x[i])


def test_frexp_and_modf_match_numpy(dtype):
    x = sample(dtype)
    mantissas, fractions, wholes = np.empty((3, len(x)), dtype)
    exponents = np.empty(len(x), np.int64)
    take_apart(x, mantissas, exponents, fractions, wholes)
    assert_same_bits(mantissas, np.frexp(x)[0])
    assert exponents.tolist() == [math.frexp(value)[1] for value in x.tolist()]
    assert_same_bits(np.array([fractions, wholes]), np.array(np.modf(x)))


def test_ldexp_rounds_once(dtype):
    x, info, rng = np.tile(sample(dtype), 8), np.finfo(dtype), np.random.default_rng(6)
    # Results on both sides of the subnormals, of overflow, and far beyond.
    targets = rng.choice([info.minexp - info.nmant, info.minexp, 0, info.maxexp], len(x)) + rng.integers(-9, 9, len(x))
    exponents = targets - np.frexp(x)[1]
    exponents[::7] = rng.choice([-(2**63), -(2**32), 2**32, 2**63 - 1], len(exponents[::7]))
    with np.errstate(over="ignore"):
        expected = np.ldexp(x, exponents.clip(-9999, 9999))
    assert_same_bits(evaluate(math.ldexp, x, exponents), expected)
