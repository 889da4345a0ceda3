"""Clocks and sleeping."""

import math
import time

import numpy as np
import pytest
from gpu_support import LANES, kernel
from support import check, define

CLOCKS = {"time.perf_counter()": 1, "omp_get_wtime()": 1, "time.monotonic_ns()": 1e9, "gpu.globaltimer()": 1e9}


def test_a_sleep_lasts_as_long_as_asked_by_every_clock(device):
    starts = "".join(f"start{at} = {clock}\n" for at, clock in enumerate(CLOCKS))
    ends = "".join(f"out[i, {at}] = {clock} - start{at}\n" for at, clock in enumerate(CLOCKS))
    f, out = kernel(f"{starts}time.sleep(x[i])\n{ends}", threads=2), np.zeros((2, len(CLOCKS)))
    f(out, np.zeros(2))
    lengths, start = np.array([0.01, 0.05]), time.perf_counter()
    f(out, lengths)
    assert time.perf_counter() - start >= 0.05
    assert (out >= np.outer(lengths, list(CLOCKS.values()))).all()


def test_the_cycle_counter_moves_on(device):
    out = np.zeros(1, int)
    kernel("start = gpu.clock()\ntime.sleep(1e-4)\nout[0] = gpu.clock() - start", threads=1)(out, LANES)
    assert out[0] > 0


@pytest.mark.parametrize(("arch", "naps"), [("sm_61", False), ("sm_70", True)])
def test_sleep_uses_nanosleep_where_there_is_one(arch, naps):
    ptx = kernel("time.sleep(0.5)").ptx(LANES, LANES, arch=arch, opt=0)
    assert ("nanosleep" in ptx, "%globaltimer" in ptx) == (naps, True)


def test_nanosleep_really_sleeps_on_the_cpu():
    f = define(
        "def f():\n    start = gpu.globaltimer()\n    gpu.nanosleep(500_000)\n    return gpu.globaltimer() - start"
    )
    assert min(f(), f.py_func()) >= 500_000


def test_a_bad_length_is_pythons_error(device):
    f = kernel("time.sleep(x[0])", threads=1)
    errors = [check(f, LANES, np.array([length])) for length in (-1.0, math.nan, math.inf)]
    assert list(map(type, errors)) == [ValueError, ValueError, OverflowError]


def test_a_loop_that_sleeps_is_not_too_short_for_threads():
    f = define(
        """
        def f(n):
            with omp("parallel for"):
                for i in range(n):
                    time.sleep(0.001)
    """,
        time=time,
    )
    assert "threads take chunks" in f.explain(4)
