"""The modifiers and routines that came with OpenMP 5, and PyOMP's names."""

import os

import numpy as np
import pytest
from support import python

import offramp
from offramp import jit, njit, omp, omp_get_num_teams, openmp_context


def test_modifiers():
    @njit
    def f(steps, firsts, seen):
        j, first = 1, -1
        with openmp_context("parallel for linear(j: val, step(2)) schedule(monotonic, simd: static)"):
            for i in range(len(steps)):
                steps[i] = j
                j += 2
        with omp("target teams num_teams(2: 3) device(device_num: offramp.omp_initial_device)"):
            seen[3] = omp_get_num_teams()
        teams = seen[3]
        with omp("parallel num_threads(3)"), omp("single"):
            with omp("taskloop grainsize(strict: 4) firstprivate(first)"):
                for i in range(len(firsts)):
                    first = i if first < 0 else first
                    firsts[i] = first
            for i in range(3):
                with omp("task depend(out: seen[i])"):
                    seen[i] = np.sin(np.arange(20_000.0)).max() > 0
            omp("taskwait nowait depend(in: seen[0]) depend(out: steps)")
            with omp("task depend(inout: omp_all_memory)"):
                seen[3] = seen[:3].sum()
        return teams

    steps, firsts, seen = (np.zeros(size, int) for size in (4, 10, 4))
    assert f(steps, firsts, seen) == 3
    assert (list(steps), list(firsts), seen[3]) == ([1, 3, 5, 7], [0] * 4 + [4] * 4 + [8] * 2, 3)


def test_compiled_code_asks_about_devices():
    @jit
    def f(x, number):
        offramp.omp_set_default_device(number)
        with omp("target data map(x[:2])"):
            found = offramp.omp_target_is_present(x[:2], number), offramp.omp_target_is_present(x)
        return found

    with offramp.device("vgpu:sm_61"):
        assert offramp.find_device_ids(type="gpu", arch="sm_61") == [0]
        assert offramp.get_device_type(1) == "host"
        assert f(np.zeros(4), 0) == (True, False)
        with pytest.raises(offramp.DeviceError, match="'device' clause"):
            f(np.zeros(4), 1)


_SETTINGS = """
import numpy as np
from offramp import *

@jit
def f(ids):
    omp_get_place_proc_ids(0, ids)
    omp_set_teams_thread_limit(5)
    teams = threads = 0
    with omp("target teams reduction(max: teams, threads)"):
        teams = omp_get_num_teams()
        with omp("parallel num_threads(9) reduction(max: threads)"):
            threads = omp_get_num_threads()
    return teams, threads, omp_get_max_teams(), omp_get_place_num_procs(0), omp_get_place_num_procs(99), int(ids[0])

for name in ("cpu", "vgpu"):
    with device(name):
        print(*f(np.full(1, -1)), omp_get_teams_thread_limit(), omp_get_place_num_procs(0))
"""


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="places are for Linux")
def test_settings_for_teams_and_places(tmp_path):
    (script := tmp_path / "settings.py").write_text(_SETTINGS)
    result = python(script, OMP_NUM_TEAMS="3", OMP_PLACES="threads")
    assert result.stdout == f"3 5 3 1 0 {min(os.sched_getaffinity(0))} 5 1\n" * 2, result.stderr


def test_allocators_and_default_maps_in_full():
    @jit
    def f():
        total = 1.0
        with omp(
            "target uses_allocators(omp_low_lat_mem_alloc) allocate(allocator(omp_low_lat_mem_alloc): row) "
            "private(row) defaultmap(tofrom: all)"
        ):
            row = np.ones(3)
            total += row.sum()
        return total

    assert f() == 4
