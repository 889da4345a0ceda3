"""float16: stored in 16 bits, and computed in float32 with a rounding after each step, as in NumPy."""

import numpy as np
import pytest
from numpy_properties import agrees
from support import assemble, assert_same, check, define

import offramp
from offramp import jit, omp

EVERY = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@jit
def convert(halves, singles, doubles, widened, narrowed):
    with omp("target teams distribute parallel for"):
        for i in range(len(halves)):
            widened[i] = halves[i]
            narrowed[0, i], narrowed[1, i] = singles[i], doubles[i]


def test_every_value_and_every_tie_converts_as_in_numpy(device):
    with np.errstate(all="ignore"):
        ties = (EVERY.astype(float) + np.roll(EVERY, -1)) / 2
        ties[np.isinf(ties)] = 65520
        for nudge in (0, 1, -1):
            singles, doubles = ties.astype(np.float32) * np.float32(1 + nudge * 2e-7), ties * (1 + nudge * 1e-15)
            widened, narrowed = np.zeros(len(EVERY), np.float32), np.zeros((2, len(EVERY)), np.float16)
            convert(EVERY, singles, doubles, widened, narrowed)
            assert_same((widened, narrowed), (EVERY.astype(np.float32), np.array([singles, doubles], np.float16)))
    assemble(convert.ptx(EVERY, singles, doubles, widened, narrowed, arch="sm_50"), "sm_50")


@jit
def scale(x, factor, counts):
    total, largest, last = np.float32(0), x[0], np.float16(0)
    with omp("target teams distribute parallel for reduction(+: total) reduction(max: largest) lastprivate(last)"):
        for i in range(len(x)):
            x[i] = last = x[i] * factor + 0.1
            total += np.float32(x[i] > 1)
            largest = max(largest, x[i])
            with omp("atomic"):
                counts[i % 2] += 0.5
    return total, largest, last


def test_in_a_region(device):
    check(scale, np.linspace(-3, 3, 77).astype(np.float16), np.float16(1.7), np.zeros(2, np.float16))


def test_lanes_exchange_halves_and_complex_numbers():
    function = define("""
        def f(x, z):
            with omp("target parallel num_threads(32)"):
                i = omp_get_thread_num()
                x[i], z[i] = gpu.shfl_xor(0xFFFFFFFF, x[i], 31), gpu.shfl_xor(0xFFFFFFFF, z[i], 31)
    """)
    x, z = np.linspace(-1, 1, 32, dtype=np.float16), np.exp(np.arange(32) * 1j)
    expected = x[::-1].copy(), z[::-1].copy()
    with offramp.device("vgpu"):
        function(x, z)
    assert_same((x, z), expected)


def test_scalars():
    function = define("""
        def f(x, y):
            return (x + y, x / 3, x // y, x % y, x ** 2, -x, abs(y), x < y, min(x, y), np.float16(0.1) * x, float(x),
                    int(y), math.floor(x), math.sqrt(abs(x)), np.float32(x) * y, round(x, 1), np.sqrt(np.uint8(3)))
    """)
    for x, y in np.random.default_rng(1).normal(0, 40, (30, 2)).astype(np.float16):
        check(function, x, y)
    with pytest.raises(OverflowError):
        function(np.float16(1), np.float16(-np.inf))


@pytest.mark.parametrize(
    "code",
    [
        "a * b - v, a / 3, np.where(mask, a, 1.5), a.astype(np.float16), np.isnan(a), np.maximum(a, v)",
        "a.sum(), a.sum(axis=0), a.mean(), v.max(), v.argmin(), np.sort(v), v @ w, np.sqrt(abs(v))",
    ],
)
def test_against_numpy(code):
    agrees(code, [np.float16], rtol=2e-3, are_tame=True, zeros_have_signs=False, rounds=1)
