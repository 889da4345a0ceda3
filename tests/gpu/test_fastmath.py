"""`fastmath=True` on a GPU: the approximate instructions, and the bounds that docs/gpu.md gives for them.

The virtual GPU rounds those instructions correctly, so each bound is tested less the error that PTX allows them.
"""

import functools
import math

import numpy as np
import pytest
from support import define

import offramp

RNG = np.random.default_rng(0)
POSITIVE = np.exp2(RNG.uniform(-149, 127, 2048))
ANGLES = RNG.uniform(-1, 1, 2048) * np.exp2(RNG.uniform(-3, 24, 2048))
SPECIAL = np.array([0.0, 1.0, -1.0, -2.0, math.inf, -math.inf, math.nan], np.float32)


def ulp(result):
    return np.spacing(np.abs(result).astype(np.float32)).astype(float)


def of_logarithms(result, x):
    return (2.0**-21 - 2.0**-22) * np.maximum(1, np.abs(result))


def of_powers(result, x, y):
    return result * ((2.0**-21 - 2.0**-22) + (2.0**-21 - 2.0**-22) * np.abs(y) * np.maximum(1, np.abs(np.log2(x))))


# By NumPy's name: the instruction, the arguments, and the bound in terms of the exact result and those.
CASES = {
    "exp2": ("ex2", [RNG.uniform(-149, 127, 2048)], lambda result, x: 0.5 * ulp(result)),
    "exp": ("ex2", [RNG.uniform(-103, 88, 2048)], lambda result, x: (0.5 + 1.25 * np.abs(x)) * ulp(result)),
    "log2": ("lg2", [POSITIVE], of_logarithms),
    "log": ("lg2", [POSITIVE], of_logarithms),
    "log10": ("lg2", [POSITIVE], of_logarithms),
    "sin": ("sin", [ANGLES], lambda result, x: 2.0**-20 - 2.0**-20.5),
    "cos": ("cos", [ANGLES], lambda result, x: 2.0**-20 - 2.0**-20.5),
    "power": ("lg2", [RNG.uniform(0.01, 100, 2048), RNG.uniform(-15, 15, 2048)], of_powers),
    "divide": ("div", [RNG.uniform(1, 9, 2048), RNG.uniform(1, 9, 2048)], lambda result, x, y: 0.5 * ulp(result)),
    "sqrt": ("sqrt", [POSITIVE], lambda result, x: 0.5 * ulp(result)),
}


@functools.cache
def loop(name, fastmath=True):
    return define(f"""
        @jit(fastmath={fastmath})
        def f(out, x, y):
            with omp("target teams distribute parallel for"):
                for i in range(len(out)):
                    out[i] = np.{name}({"x[i], y[i]" if len(CASES[name][1]) == 2 else "x[i]"})
    """)


def on_a_gpu(name, arguments):
    out = np.empty_like(arguments[0])
    with offramp.device("vgpu:sm_61"):
        loop(name)(out, arguments[0], arguments[-1])
    return out


@pytest.mark.parametrize("name", CASES)
def test_only_float32_under_fastmath_is_approximate(name):
    def ptx(dtype, fastmath):
        return loop(name, fastmath).ptx(*np.ones((3, 4), dtype))

    assert f"{CASES[name][0]}.approx.f32" in ptx(np.float32, True)
    assert "approx" not in ptx(np.float32, False) + ptx(np.float64, True)


@pytest.mark.parametrize("name", CASES)
def test_the_cpu_still_vectorises(name):
    assert "    vectorised" in loop(name).explain(*np.ones((3, 4), np.float32))


@pytest.mark.parametrize("name", CASES)
def test_the_error_is_within_its_bound(name):
    _, samples, bound = CASES[name]
    arguments = [sample.astype(np.float32) for sample in samples]
    wide = [argument.astype(float) for argument in arguments]
    exact = getattr(np, name)(*wide)
    assert (np.abs(on_a_gpu(name, arguments) - exact) <= bound(exact, *wide)).all()


@pytest.mark.parametrize("name", CASES)
def test_special_values_keep_their_results(name):
    arguments = [grid.ravel() for grid in np.meshgrid(*[SPECIAL] * len(CASES[name][1]))]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_a_gpu(name, arguments), getattr(np, name)(*arguments), rtol=1e-6)
