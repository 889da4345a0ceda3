"""Tasks, on the CPU and on a GPU."""

import numpy as np
import pytest
from support import check

import offramp
from offramp import jit, omp, omp_get_thread_num


@jit
def fibonacci(n):
    if n < 2:
        return n
    with omp("task shared(a) untied mergeable"):
        a = fibonacci(n - 1)
    with omp("task"):
        b = fibonacci(n - 2)
    with omp("taskwait"):
        return a + b


@jit
def merge_sort(a):
    if len(a) < 2:
        return a.copy()
    with omp("task affinity(a)"):
        left = merge_sort(a[: len(a) // 2])
    right = merge_sort(a[len(a) // 2 :])
    omp("taskwait")
    merged, i = np.empty_like(a), 0
    for k in range(len(a)):
        takes_left = i < len(left) and (k - i == len(right) or left[i] <= right[k - i])
        merged[k] = left[i] if takes_left else right[k - i]
        i += takes_left
    return merged


@pytest.mark.parametrize("threads", [1, 4])
def test_recursive_tasks(threads, device):
    @jit
    def f(a, n, threads):
        with omp("target parallel num_threads(threads)"), omp("single"):
            result, ordered = fibonacci(n), merge_sort(a)
            for i in range(len(a)):
                a[i] = ordered[i]
        return result

    a = np.random.default_rng(0).random(40 if "vgpu" in device else 3000)
    expected = np.sort(a)
    assert f(a, 11, threads) == 89 == fibonacci(11)
    assert np.array_equal(a, expected)


@jit
def wait_for(flag):
    seen = 0
    while not seen:
        with omp("atomic read"):
            seen = flag[0]


def test_other_threads_take_tasks(device):
    @jit
    def f(owners, flag):
        with omp("target parallel num_threads(3)"), omp("master"):
            with omp("task"):
                owners[0] = omp_get_thread_num()
                with omp("atomic write"):
                    flag[0] = 1
            wait_for(flag)
            with omp("task if(False)"):
                owners[1] = omp_get_thread_num()
            owners[2] = owners[1]
        return owners

    first, *undeferred = f(np.full(3, -1), np.zeros(1, int))
    assert first in (1, 2)
    assert undeferred == [0, 0]


def test_a_task_takes_values_as_they_were(device):
    @jit
    def f(out):
        with omp("target parallel num_threads(3)"):
            with omp("single"):
                for i in range(len(out)):
                    scratch = np.full(3, i)
                    with omp("task"):
                        i *= 2
                        out[scratch[1]] = i
            with omp("masked"):
                out[0] = out[-1]  # the barrier has waited for every task

    check(f, np.zeros(60))


def test_dependences(device):
    @jit
    def f(grid):
        x = 1
        with omp("target parallel num_threads(4) map(x)"), omp("single"):
            for i in range(1, len(grid)):
                for j in range(1, len(grid)):
                    with omp("task depend(in: grid[i - 1, j], grid[i, j - 1]) depend(out: grid[i, j])"):
                        grid[i, j] = (grid[i - 1, j] + 2 * grid[i, j - 1]) % 1009
                with omp("task depend(inout: x) depend(in: grid[i])"):
                    x = (3 * x + grid[i, -1]) % 1009
            omp("taskwait depend(in: x)")
            grid[0, 0] = x
        return x

    check(f, np.ones((14, 14), int))


def test_priority_and_final(device):
    @jit
    def f(order, finals, flag):
        count = 0
        with omp("target parallel num_threads(2) map(count)"):
            if omp_get_thread_num() == 1:
                wait_for(flag)  # so that thread 0 runs them all
            else:
                for k in (1, 3, 2):
                    with omp("task priority(k) final(k == 3) shared(count)"):
                        order[count] = k
                        count += 1
                        with omp("task"):
                            finals[k] = offramp.omp_in_final()
                omp("taskyield")
                order[3] = count
                omp("taskwait")
                with omp("atomic write"):
                    flag[0] = 1

    order, finals = np.zeros(4, int), np.zeros(4, bool)
    f(order, finals, np.zeros(1, int))
    assert (order.tolist(), finals.tolist()) == ([3, 2, 1, 1], [False, False, False, True])


def test_taskgroup_waits_for_descendants_and_reduces(device):
    @jit
    def f(out, bins):
        total = 5
        with omp("target parallel num_threads(3) map(total)"), omp("single"):
            with omp("taskgroup task_reduction(+: total, bins)"):
                for i in range(len(out) - 1):
                    with omp("task in_reduction(+: total, bins)"):
                        total += i
                        bins[i % 2] += 1
                        with omp("task"):
                            out[i] = i
            for i in range(len(out) - 1):
                out[-1] += out[i] + total
        return total

    check(f, np.zeros(30), np.zeros(2))


@pytest.mark.parametrize(
    ("clause", "tasks"), [("grainsize(10)", 10), ("num_tasks(7)", 7), ("num_tasks(500) collapse(2)", 103)]
)
def test_taskloop(clause, tasks, device):
    @jit
    def f(a):
        total, starts, is_new = 0, 0, True
        with omp("target map(total, starts)"):
            with omp(
                f"parallel masked taskloop num_threads(3) {clause} reduction(+: total, starts) firstprivate(is_new)"
            ):
                for i in range(len(a)):
                    for j in range(2):
                        total += a[i, j]
                        starts += is_new
                        is_new = False
        return total, starts

    assert f(np.ones((103, 2), int)) == (206, tasks)


def test_taskloop_nogroup_does_not_wait(device):
    @jit
    def f(a, flag):
        with omp("target parallel num_threads(2)"), omp("single"):
            with omp("taskloop simd nogroup num_tasks(2)"):
                for i in range(len(a)):
                    wait_for(flag)
                    a[i] = i
            with omp("atomic write"):
                flag[0] = 1
        return a

    assert f(np.zeros(4), np.zeros(1, int)).tolist() == [0, 1, 2, 3]


def test_cancel_taskgroup(device):
    @jit
    def f(ran):
        with omp("target parallel num_threads(2)"), omp("single"), omp("taskgroup"):
            for i in range(len(ran)):
                with omp("task depend(inout: ran)"):
                    omp("cancel taskgroup if(i == 3)")
                    ran[i] = 1
        return ran

    assert f(np.zeros(8)).tolist() == [1, 1, 1, 0, 0, 0, 0, 0]


@jit
def failing(depth, a):
    if depth == 0:
        raise KeyError(len(a))
    for _ in range(3):
        with omp("task"):
            failing(depth - 1, np.zeros(7))
    omp("taskwait")


def test_an_error_in_a_task_reaches_the_caller(device):
    @jit
    def f():
        with omp("target parallel num_threads(3)"), omp("single"), omp("taskgroup"):
            failing(3, np.zeros(1))

    for _ in range(3):
        with pytest.raises(KeyError, match="7"):
            f()


def test_target_nowait_runs_beside_the_host(device):
    @jit
    def f(a, flag):
        with omp("target nowait depend(out: a) if(False)"):
            wait_for(flag)  # which only the code below sets
            a[0] = 5
        with omp("target teams distribute parallel for nowait depend(inout: a)"):
            for i in range(len(a)):
                a[i] += 1
        with omp("task"):
            threads = offramp.omp_get_num_threads(), offramp.omp_get_level()
        with omp("atomic write"):
            flag[0] = 1
        omp("taskwait")
        return a.copy(), threads

    result, threads = f(np.zeros(3), np.zeros(1, int))
    assert (result.tolist(), threads) == ([6, 1, 1], (1, 0))
