"""The data environment. On `cpu` nothing is copied, so these run where memory is separate."""

import gc
import weakref

import numpy as np
import pytest
from support import check, define

import offramp
from offramp import DeviceError, jit, omp


@pytest.fixture(autouse=True)
def _gpu(device):
    if device == "cpu":
        pytest.skip("the CPU has no memory of its own")


def move(directive):
    return define(f"def f(a): omp({directive!r})")


@jit
def increment(a):
    with omp("target teams distribute parallel for"):
        for i in range(len(a)):
            a[i] += 1


def test_counts_last_across_calls():
    a = np.zeros(10)
    for _ in range(2):
        move("target enter data map(to: a)")(a)
    increment(a)
    move("target exit data map(from: a)")(a)
    assert offramp.omp_target_is_present(a)
    assert not a.any()
    increment(a)
    move("target exit data map(from: a)")(a)
    assert not offramp.omp_target_is_present(a)
    assert (a == 2).all()


@pytest.mark.parametrize(("kind", "is_left"), [("release", True), ("delete", False)])
def test_release_and_delete(kind, is_left):
    a = np.zeros(3)
    for _ in range(2):
        move("target enter data map(alloc: a)")(a)
    move(f"target exit data map({kind}: a)")(a)
    assert offramp.omp_target_is_present(a) == is_left
    move("target exit data map(delete: a)")(a)


def test_a_mapping_keeps_its_array_alive():
    a = np.zeros(3)
    alive = weakref.ref(a)
    move("target enter data map(to: a)")(a)
    del a
    gc.collect()
    move("target exit data map(delete: a)")(alive())
    assert alive() is None


def test_update_and_always():
    @jit
    def f(a, seen):
        with omp("target data map(to: a)"):
            a[0, 0], a[1, 1] = 10, 20
            omp("target update to(present: a[:, 0])")
            with omp("target"):
                seen[0], seen[1] = a[0, 0], a[1, 1]
                a[2, 0], a[2, 1] = 30, 40
            omp("target update from(a[2, 1]) if(True) nowait")
            omp("taskwait")
            seen[2], seen[3] = a[2, 0], a[2, 1]
            with omp("target map(always, tofrom: a)"):
                a[0, 1] = a[1, 1]
            seen[4] = a[0, 1]
        return seen

    assert f(np.zeros((3, 2)), np.zeros(5)).tolist() == [10, 0, 0, 40, 20]


def test_data_that_must_be_present():
    for clause in ("map(present, to: a)", "defaultmap(present: aggregate)"):
        with pytest.raises(DeviceError, match="'a' must be present"):
            define(f"def f(a):\n with omp('target {clause}'): a[0] = 1")(np.zeros(3))


def test_defaultmap():
    @jit
    def f(a):
        x = 1
        with omp("target defaultmap(tofrom: scalar) defaultmap(to: aggregate)"):
            x += 1
            a[0] = 5
        return x, a[0]

    assert f(np.zeros(1)) == (2, 0)


def test_only_a_section_goes_to_the_device():
    @jit
    def f(a, low, high, stop):
        with omp("target data map(a[low:high])"), omp("target teams distribute parallel for"):
            for i in range(low, stop):
                a[i] = i

    huge = np.lib.stride_tricks.as_strided(np.zeros(100), (2**45,), (8,))
    f(huge, 50, 100, 100)
    assert huge[48:52].tolist() == [0, 0, 50, 51]
    with pytest.raises(IndexError, match="'a' outside its mapped section"):
        f(np.zeros(200), 50, 100, 101)
    with pytest.raises(DeviceError, match="only a part of 'a'"):
        define("def f(a):\n with omp('target data map(a[:2])'), omp('target data map(a)'): pass")(np.zeros(5))


def test_nowait_with_depend():
    @jit
    def f(a, b):
        with omp("parallel num_threads(3)"), omp("single"):
            omp("target enter data map(to: a) nowait depend(out: a)")
            for k in range(4):
                with omp("target teams distribute parallel for nowait depend(inout: a)"):
                    for i in range(len(a)):
                        a[i] = 2 * a[i] + k
            with omp("target nowait depend(in: a) depend(out: b)"):
                last = a[-1]
            omp("target exit data map(from: a) nowait depend(inout: a)")
            with omp("task depend(in: a, b)"):
                b[0] = a[0] + last

    check(f, np.arange(50), np.zeros(1))


def test_host_code_cannot_index_a_device_array():
    with pytest.raises(DeviceError, match=r"\.numpy\(\)"):
        define("def f(a): return a[0]")(offramp.to_device(np.zeros(3)))
