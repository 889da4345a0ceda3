"""What a team can hold: serial code, nested and recursive regions, arrays, functions as values, and bare kernels."""

import math

import numpy as np
import pytest
from support import assemble, check, define

import offramp
from offramp import gpu, jit, omp, omp_get_num_threads, omp_get_thread_num


@jit
def halve(a, counts, depth):
    total = 0
    with omp("parallel for num_threads(45) reduction(+: total)"):
        for i in range(len(a)):
            a[i] += 1
            total += a[i]
            counts[depth] = omp_get_num_threads()
    if len(a) > 10:
        total += halve(a[: len(a) // 2], counts, depth + 1) - halve(a[len(a) // 2 :], counts, depth + 1)
    return total


def test_parallel_regions_in_recursion(device):
    @jit
    def f(rows, counts, sums):
        with omp("target teams distribute num_teams(2)"):
            for i in range(len(rows)):
                sums[i] = halve(rows[i], counts[i], 0)

    rows, counts, sums = np.arange(300).reshape(3, 100), np.zeros((3, 5), int), np.zeros(3, int)
    expected = [halve(row, np.zeros(5, int), 0) for row in rows.copy()]
    f(rows, counts, sums)
    assert sums.tolist() == expected
    assert (counts == 45).all()
    assert "Compiling entry" in assemble(f.ptx(rows, counts, sums, arch="sm_61"), "sm_61")


@jit
def smooth(a, b, rounds):
    with omp("for"):
        for i in range(len(a)):
            b[i] = a[i - 1] + a[i]
    if rounds:
        smooth(b, a, rounds - 1)


def test_worksharing_in_recursion(device):
    @jit
    def f(a, b):
        with omp("target parallel num_threads(6)"):
            smooth(a, b, 4)

    check(f, np.arange(50), np.zeros(50, int))


def test_1024_threads(device):
    @jit
    def f():
        count = 0
        with omp("target parallel num_threads(1024) reduction(+: count)"):
            count += 1 + omp_get_thread_num()
        return count

    assert f() == 1024 * 1025 // 2


@pytest.mark.parametrize("levels", [1, 2])
def test_nested_regions(levels, device):
    @jit
    def f(seen, levels):
        with omp("target teams num_teams(1)"):
            offramp.omp_set_max_active_levels(levels)
            with omp("parallel num_threads(2)"), omp("parallel num_threads(3)"):
                row = seen[offramp.omp_get_ancestor_thread_num(1), omp_get_thread_num()]
                row[0], row[1] = offramp.omp_get_level(), offramp.omp_get_active_level()
                row[2], row[3], row[4] = (
                    offramp.omp_get_team_size(1),
                    omp_get_num_threads(),
                    offramp.omp_get_team_size(3),
                )

    seen = np.zeros((2, 3, 5), int)
    f(seen, levels)
    inner = 3 if (levels, device) == (2, "cpu") else 1
    assert seen[:, :inner].reshape(-1, 5).tolist() == [[2, 1 + (inner > 1), 2, inner, -1]] * 2 * inner
    assert not seen[:, inner:].any()


@pytest.mark.parametrize("size", [20, 5000])
def test_a_teams_array_is_shared_by_its_threads(size, device):
    @jit
    def f(out, size):
        with omp("target teams distribute num_teams(2)"):
            for i in range(len(out)):
                tile = np.empty(size)
                with omp("parallel num_threads(5)"):
                    own = np.zeros(2)
                    with omp("for"):
                        for j in range(size):
                            own[0] = j
                            tile[j] = i + own[0]
                    with omp("single"):
                        late = np.full(3, tile[-1])
                    with omp("for"):
                        for j in range(out.shape[1]):
                            out[i, j] = tile[-1 - j] + late[2]

    check(f, np.zeros((5, 9)), size)


def test_an_exhausted_heap(device):
    @jit
    def f(size):
        with omp("target"):
            huge = np.empty(size)
            huge[-1] = 1
            last = huge[-1]
        return last

    with pytest.raises(MemoryError, match="huge = "):
        f(2**50)
    assert f(3) == 1


def test_allocators(device):
    def filling(allocator):
        return define(f"""
            def f(out, scratch):
                with omp("target parallel for num_threads(3) private(scratch) allocate({allocator}: scratch, own)"):
                    for i in range(len(out)):
                        own = np.full(2, i)
                        scratch[0] = own[1]
                        out[i] = scratch[0]
                return out
        """)

    near, far = filling("omp_low_lat_mem_alloc"), filling("omp_large_cap_mem_alloc")
    arguments = np.zeros(9), np.zeros(1)
    assert near(*arguments).tolist() == far(*arguments).tolist() == list(range(9))
    assert ["_allocate" in f.ptx(*arguments, opt=0) for f in (near, far)] == [True, False]


@jit
def double(x):
    return 2 * x


@jit
def negate(x):
    return -x


@jit
def pick(k):
    return double if k % 2 else math.sqrt


STEPS = (negate, double, abs)


def test_functions_as_values(device):
    @jit
    def f(out, choices, last):
        with omp("target teams distribute parallel for"):
            for i in range(len(out)):
                step = STEPS[choices[i]]
                if i % 5 == 0:
                    step = last
                out[i] = pick(i)(1.0 * i) + step(out[i]) + (step is double)

    check(f, np.arange(100.0), np.arange(100) % 3, negate)


def test_a_bare_kernel(device):
    @jit
    def transpose(out, a):
        rows, columns = a.shape
        with omp("target teams ompx_bare num_teams((columns + 3) // 4, (rows + 3) // 4) thread_limit(4, 2, 2)"):
            tile = gpu.shared((4, 4), a.dtype)
            x, y = (
                offramp.ompx_thread_id_x(),
                offramp.ompx_thread_id(1) + offramp.ompx_block_dim_y() * offramp.ompx_thread_id_z(),
            )
            left, top = 4 * offramp.ompx_block_id_x(), 4 * offramp.ompx_block_id_y()
            if top + y < rows and left + x < columns:
                tile[y, x] = a[top + y, left + x]
            offramp.ompx_sync_block()
            if left + y < columns and top + x < rows:
                out[left + y, top + x] = tile[x, y] + offramp.ompx_grid_dim_x()
        return out

    a = np.arange(70, dtype=np.float32).reshape(7, 10)
    assert np.array_equal(transpose(np.zeros((10, 7), np.float32), a), a.T + 3)
