"""Data clauses, reference counts, queues and the routines."""

import collections
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import check, define, refusal

import offramp
from offramp import *  # noqa: F403
from offramp import DeviceError, acc, jit, omp

# ruff: noqa: F405


@jit
def add_one(a, on_device=True):
    with acc("parallel loop if(on_device) self(len(a) == 3) no_create(a) default(none) firstprivate(on_device)"):
        for i in range(len(a)):
            a[i] += 1 if acc_on_device(acc_device_not_host) else 100


@jit
def counts(a, log):
    acc("init device_type(nvidia) device_num(0)")
    acc("enter data copyin(a)")
    acc("enter data pcreate(a)")
    with acc("data present(a)"):
        add_one(a)
        acc("exit data copyout(a) finalize")  # the region still holds it
        acc("exit data delete(a)")
        log[0] = a[0]
        acc("update self(a[:1])")
        log[1], log[2] = a[0], a[1]
        acc_copyin(a)
    acc_copyin(a)
    acc_copyout(a)
    log[3], was_present = a[1], acc_is_present(a[2:])
    acc("exit data copyout(a)")
    log[4] = a[1]
    acc("update device(a) if_present")
    acc("shutdown")
    acc_init(acc_device_default)
    acc_set_default_async(4)
    chosen = acc_get_default_async()
    acc_set_default_async(acc_async_default)
    return was_present, acc_is_present(a), chosen


def test_structured_and_dynamic_counts(device):
    a, log = np.zeros(5), np.zeros(5)
    assert counts(a, log) == (True, device == "cpu", 4)
    assert list(log) == ([100] * 5 if device == "cpu" else [0, 1, 0, 0, 1])
    assert acc_is_present(a) == (device == "cpu")


def test_routines_in_plain_code_and_the_choice_of_the_host(device):
    a, small, step = np.zeros(5), np.zeros(3), 100 if device == "cpu" else 1
    acc_copyin(a)
    acc_create(a)
    assert acc_is_present(a[1:]) and omp_target_is_present(a)
    add_one(a)
    acc_update_self(a[:2])
    assert list(a[:2]) == [step] * 2 and a[4] == (device == "cpu") * 100
    a[:] = 7
    acc_update_device(a)
    add_one(a)
    acc_copyout_finalize(a)
    assert list(a) == [7 + step] * 5
    add_one(small)
    add_one(a, False)
    assert list(small) == [100] * 3 and list(a) == [107 + step] * 5


@jit
def needs_present(a, b, which):
    if which == 0:
        with acc("serial present(a[1:]) deviceptr(b)"):
            a[1] = b[0]
    elif which == 1:
        acc("update host(a)")
    else:
        with acc("data default(present) copy(b)"), acc("kernels"):
            a[:] = b


@pytest.mark.parametrize("which", range(3))
def test_data_that_must_be_present(which, device):
    a, b = np.zeros(4), offramp.to_device(np.ones(4))
    if device != "cpu":
        with pytest.raises(DeviceError, match="'a' must be present"):
            needs_present(a, b, which)
    acc_copyin(a)
    needs_present(a, b, which)
    acc_copyout(a)
    assert a.sum() == (1, 0, 4)[which]


@jit
def pipeline(a, b, c, d):
    total = 0.0
    acc("set default_async(2)")
    with omp("target data map(to: a)"), acc("data create(zero: b) copyout(c) copy(d)"):
        for half in range(2):
            low = 50 * half
            with acc("parallel loop async(half) present(a, b)"):
                for i in range(low, low + 50):
                    b[i] += a[i]
            with acc("kernels async(half)"):
                c[low : low + 50] = 2 * b[low : low + 50]
        acc("wait(queues: 0) async(1)")
        acc_wait_async(1, 5)
        with acc("parallel loop async(6) wait(5) wait(0, 1)"):
            for i in range(100):
                d[i] = c[99 - i]
        acc("update self(d) async")
        acc("wait")
        first = d[0]
        with acc("parallel loop reduction(+: total) async(acc_async_sync)"):
            for i in range(100):
                total += d[i]
    return first, total, acc_async_test_all()


def test_queues(device):
    a, c, d = np.arange(100.0), np.zeros(100), np.zeros(100)
    assert pipeline(a, np.zeros(100), c, d) == (198, 9900, True)
    assert np.array_equal(c, 2 * a) and np.array_equal(d, c[::-1])


@jit
def doubled(a):
    acc_copyin(a)
    with acc("kernels present(a)"):
        a *= 2
    acc_copyout_async(a, 1)


def test_data_routines_leave_the_plain_function_alone():
    with offramp.device("vgpu"):
        check(doubled, np.ones(5))


def test_the_host_goes_on_while_a_queue_works():
    went_on = threading.Event()

    @offramp.host
    def has_gone_on() -> bool:
        return went_on.wait(60)

    @offramp.host
    def go_on() -> None:
        went_on.set()

    @jit
    def overlap(out):
        with acc("serial async(1)"):
            out[0] = has_gone_on()
        go_on()

    out = np.zeros(1, bool)
    with offramp.device("vgpu"):
        overlap(out)
    assert out[0]


@jit
def where_am_i(kind):
    return acc_get_device_type(), acc_get_num_devices(kind), acc_get_device_num(kind), acc_on_device(acc_device_host)


def test_device_routines():
    with offramp.device("vgpu:sm_61", seed=3):
        assert check(where_am_i, acc_device_nvidia) == (acc_device_nvidia, 1, 0, True)
        assert acc_get_property_string(0, acc_device_nvidia, acc_property_name) == "vgpu:sm_61"
        acc_set_device_type(acc_device_host)
        assert check(where_am_i, acc_device_radeon) == (acc_device_host, 0, -1, True)
        acc_set_device_num(0, acc_device_nvidia)
        assert offramp.current_device() == "vgpu:sm_61"
        with pytest.raises(DeviceError, match="no device 1"):
            acc_set_device_num(1, acc_device_nvidia)


def test_the_environment_chooses_the_device():
    script = """if True:
        import os, offramp
        for name, value in ("TYPE", "Host"), ("TYPE", "nvidia"), ("NUM", "0"), ("NUM", "1"), ("TYPE", "tpu"):
            os.environ["ACC_DEVICE_" + name] = value
            offramp.runtime.devices._default.cache_clear()
            try:
                print(offramp.current_device())
            except Exception as error:
                print(type(error).__name__)
    """
    environment = os.environ | {"OFFRAMP_DEVICE": "vgpu", "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["cpu", "vgpu:sm_90", "vgpu:sm_90", "DeviceError", "ValueError"]


def test_an_overlapping_statement_on_a_device_array():
    @jit
    def shift(a):
        with acc("kernels present(a)"):
            a[1:] = a[:-1]

    with offramp.device("vgpu"):
        a = offramp.to_device(np.arange(4))
        shift(a)
    assert list(a.numpy()) == [0, 0, 1, 2]


Grid = collections.namedtuple("Grid", "step u v")


@jit
def members(grid, pair, points):
    acc_copyin(pair[0], pair[0].nbytes)
    with acc("parallel loop copyin(grid.step, grid.u[:4]) copyout(grid.v) present(pair[0]) copy(points.x)"):
        for i in range(4):
            grid.v[i] = grid.step * grid.u[i] + pair[0][i]
            points[i].x += 1
    acc_delete_async(pair[0], pair[0].nbytes, 1)
    acc("wait")
    if grid.step < 0:
        acc("update self(grid.u)")


def test_clauses_name_members(device):
    def arguments(step):
        points = np.zeros(4, [("x", "f8"), ("y", "f8")]).view(np.recarray)
        return Grid(step, np.arange(6.0), np.zeros(4)), (np.ones(4), 1), points

    grid, pair, points = arguments(2.0)
    members(grid, pair, points)
    assert (grid.v.tolist(), points.tolist()) == ([1, 3, 5, 7], [(1, 0)] * 4)
    if device != "cpu":
        with pytest.raises(DeviceError, match=r"'grid\.u' must be present"):
            members(*arguments(-1.0))
    with pytest.raises(ValueError, match="32 bytes, not 4"):
        acc_copyin(pair[0], 4)


@pytest.mark.parametrize("directive", ['acc("data copy(a)")', 'omp("target data map(a)")'])
@pytest.mark.parametrize("jump", ["return a.sum()", "break", "continue"])
def test_a_jump_out_of_a_data_region_is_refused(directive, jump):
    """A returned sum would be of the host's data, from before the copy back."""
    function = define(f"def f(a):\n for _ in range(2):\n  with {directive}: {jump}")
    assert f"'{jump.split()[0]}' cannot leave" in str(refusal(function, np.ones(3)))
