"""Schedules, the clauses of loops, sections and single."""

import math

import numpy as np
import pytest
from support import check, define

import offramp
from offramp import jit, omp, omp_get_num_threads, omp_get_team_num, omp_get_thread_num


def owners(clause, size, threads=3):
    """Which thread ran each iteration. Each must run once."""
    f = define(f"""
        def f(owner, runs, threads, chunk):
            with omp("target parallel for num_threads(threads) {clause}"):
                for i in range(len(owner)):
                    owner[i] = omp_get_thread_num()
                    runs[i] += 1
    """)
    owner, runs = np.zeros((2, size), int)
    f(owner, runs, threads, 4)
    assert (runs == 1).all()
    return owner.tolist()


def test_static_schedules(device):
    assert owners("schedule(static)", 10) == [0, 0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert owners("schedule(monotonic: static, chunk)", 18) == [0] * 4 + [1] * 4 + [2] * 4 + [0] * 4 + [1] * 2
    assert owners("schedule(static, 2**63 - 1)", 3) == [0, 0, 0]
    assert owners("schedule(auto)", 0) == []


@pytest.mark.parametrize("threads", [1, 3, 45])
def test_dynamic_and_guided_chunks(threads, device):
    dynamic = owners("schedule(dynamic, chunk)", 402, threads)
    assert all(len(set(dynamic[start : start + 4])) == 1 for start in range(0, 402, 4))
    assert len(set(owners("schedule(guided, chunk)", 900, threads)[: 900 // (2 * threads)])) == 1


@pytest.mark.parametrize("kind", ["dynamic", "guided"])
def test_a_free_thread_takes_the_rest(kind, device):
    @jit
    def f(owner, done):
        with omp("target parallel num_threads(33)"):
            while omp_get_thread_num() == 0:  # it comes late, so it is left nothing
                with omp("atomic read"):
                    seen = done[0]
                if seen == len(owner):
                    break
            with omp(f"for schedule({kind}) nowait"):
                for i in range(len(owner)):
                    owner[i] = omp_get_thread_num()
                    with omp("atomic"):
                        done[0] += 1

    owner = np.zeros(99, int)
    f(owner, np.zeros(1, int))
    assert owner.all()


def test_loops_with_no_barrier_between_them(device):
    @jit
    def f(a):
        with omp("target parallel num_threads(5)"):
            for k in range(len(a)):
                with omp("for schedule(dynamic, 3) nowait"):
                    for i in range(k * 9):
                        a[k, i] += 1
                with omp("for schedule(dynamic)"):
                    for i in range(k * 9, a.shape[1]):
                        a[k, i] += 2

    check(f, np.zeros((12, 100), int))


def test_the_runtime_schedule(device):
    @jit
    def f(owner):
        with omp("target teams num_teams(1)"):
            offramp.omp_set_schedule(offramp.omp_sched_static, 2)
            with omp("parallel for num_threads(2) schedule(runtime)"):
                for i in range(len(owner)):
                    owner[i] = omp_get_thread_num()
        return owner

    assert f(np.zeros(7, int)).tolist() == [0, 0, 1, 1, 0, 0, 1]


def test_dist_schedule(device):
    @jit
    def f(chunked, blocked):
        with omp("target teams distribute parallel for num_teams(2) dist_schedule(static, 3) schedule(dynamic)"):
            for i in range(len(chunked)):
                chunked[i] += 1 + omp_get_team_num()
        with omp("target teams distribute num_teams(2) dist_schedule(static)"):
            for i in range(len(blocked)):
                blocked[i] += 1 + omp_get_team_num()
        return chunked.copy(), blocked.copy()

    chunked, blocked = f(*np.zeros((2, 8), int))
    assert (chunked.tolist(), blocked.tolist()) == ([1, 1, 1, 2, 2, 2, 1, 1], [1, 1, 1, 1, 2, 2, 2, 2])


@pytest.mark.parametrize("schedule", ["", "schedule(dynamic, 2)", "schedule(static, 1) collapse(2)"])
def test_ordered(schedule, device):
    @jit
    def f(out):
        count = 0
        with omp("target parallel num_threads(7) map(count)"):
            for _ in range(2):
                with omp(f"for ordered {schedule}"):
                    for i in range(10):
                        for j in range(3 if "collapse" in schedule else 1):
                            if i % 4 == 1:
                                continue
                            with omp("ordered threads"):
                                out[count] = 10 * i + j
                                count += 1
        return count

    check(f, np.zeros(60, int))


@pytest.mark.parametrize(
    "directive", ["target teams distribute parallel for", "target parallel for schedule(dynamic)", "simd", "taskloop"]
)
def test_lastprivate(directive, device):
    @jit
    def f(a):
        last, offset = -1, 100
        with omp(f"{directive} lastprivate(last, i, fresh)"):
            for i in range(len(a)):
                last = a[i] * 0.5
                fresh = (i, offset)
                if i % 2:
                    continue
                a[i] = last
        return last, i, fresh

    for size in (1, 30_000):
        check(f, np.arange(size * 1.0))


def test_firstprivate_with_lastprivate_and_linear(device):
    @jit
    def f(out, step):
        seed, j = 7, 3
        with (
            omp("target parallel num_threads(4) map(seed, j)"),
            omp("for firstprivate(seed) lastprivate(seed) linear(j: step)"),
        ):
            for i in range(50):
                out[j] = i + seed
                j += step
                if i == 49:
                    seed += 1
        return seed, j

    check(f, np.zeros(200), 3)


@pytest.mark.parametrize("directive", ["target parallel for num_threads(5)", "simd"])
def test_scan(directive, device):
    @jit
    def f(inclusive, exclusive, a):
        total, top = 10, -1
        with omp(f"{directive} reduction(inscan, +: total)"):
            for i in range(len(a)):
                total += a[i]
                omp("scan inclusive(total)")
                inclusive[i] = total
        with omp(f"{directive} reduction(inscan, max: top)"):
            for i in range(len(a)):
                exclusive[i] = top
                with omp("scan exclusive(top)"):
                    top = max(top, a[i])
                    a[i] += 1
        return total, top

    check(f, *np.zeros((2, 203), int), np.random.default_rng(0).integers(0, 999, 203))


def test_simd_clauses():
    @jit
    def f(a, b, distance):
        with omp("simd safelen(4) aligned(a: 8) nontemporal(a)"):
            for i in range(4, len(a)):
                a[i] += a[i - 4] - a[i - distance]
        with omp("simd simdlen(4) order(concurrent)"):
            for i in range(len(b)):
                b[i] *= 2

    check(f, np.arange(99), np.ones(99), 5)
    assert "vectorised: 4 iterations" in f.explain(np.arange(99), np.ones(99), 5)


def test_loop_bindings(device):
    @jit
    def f(owner):
        with omp("target teams loop num_teams(2)"):
            for i in range(2):
                with omp("loop bind(parallel)"):
                    for j in range(owner.shape[1]):
                        with omp("loop bind(thread)"):
                            for k in range(2):
                                owner[i, j, k] += 1 + omp_get_team_num()
        return owner

    assert np.array_equal(f(np.zeros((2, 9, 2))), np.broadcast_to([[[1]], [[2]]], (2, 9, 2)))


def test_default(device):
    f = define("""
        def f(a):
            x = 1
            with omp("target parallel num_threads(2) default(firstprivate)"):
                x += 1
                a[0] += x
            with omp("parallel num_threads(2) default(private)"):
                x = 5
            with omp("parallel for default(none) shared(a, x)"):
                for i in range(len(a)):
                    doubled = 2 * x
                    a[i] += doubled
            return x, a[0]
    """)
    assert f(np.zeros(1)) == (1, 2)


@pytest.mark.parametrize("threads", [1, 2, 40])
def test_sections(threads, device):
    @jit
    def f(owner, threads):
        total = 100
        with (
            omp("target parallel num_threads(threads) map(total)"),
            omp("sections reduction(+: total) lastprivate(last)"),
        ):
            owner[0], last = omp_get_thread_num(), 1
            total += 1
            with omp("section"):
                owner[1], last, only_here = omp_get_thread_num(), 2, 0.5
                total += 2
            with omp("section"):
                owner[2], last = omp_get_thread_num(), 3
        return total, last, only_here

    owner = np.zeros(3, int)
    assert f(owner, threads) == (103, 3, 0.5)
    assert owner.tolist() == [k % threads for k in range(3)]


def test_parallel_sections():
    @jit
    def f(n):
        with omp("parallel sections num_threads(2)"):
            with omp("section"):
                a = np.arange(n)
            with omp("section"):
                b = math.sqrt(n)
        return a, b

    check(f, 9)


@jit
def agreed_value(calls):
    with omp("single"):
        calls[0] += 1
        value = np.full(2, calls[0] * 10)
    return value[1]


@pytest.mark.parametrize("threads", [1, 45])
def test_single_and_masked(threads, device):
    @jit
    def f(seen, calls, threads):
        with omp("target parallel num_threads(threads) private(mine, copied)"):
            me = mine = copied = omp_get_thread_num()
            with omp("single"):
                for_all = omp_get_num_threads()
            with omp("single copyprivate(copied) firstprivate(me)"):
                mine, copied, me = -1, 77, 99
            seen[me, 0], seen[me, 1], seen[me, 2], seen[me, 3] = for_all, mine, copied, agreed_value(calls)
            with omp("single nowait"):
                calls[1] += 1
            with omp("master"):
                calls[2] += 1 + me
            with omp("masked filter(threads - 1)"):
                calls[3] += 1 + me

    seen, calls = np.zeros((threads, 4), int), np.zeros(4, int)
    f(seen, calls, threads)
    assert seen.tolist() == [[threads, me or -1, 77, 10] for me in range(threads)]
    assert calls.tolist() == [1, 1, 1, threads]


@jit
def shared_sum(a):
    total = 1
    with omp("for reduction(+: total)"):
        for i in range(len(a)):
            total += a[i]
    return total


def test_reductions_in_a_called_function_and_in_scope(device):
    @jit
    def f(out, a):
        count = 0
        with omp("target parallel num_threads(len(out)) map(count)"):
            out[omp_get_thread_num()] = shared_sum(a)
            with omp("scope reduction(+: count)"):
                count += 1
        return count

    out = np.zeros(6, int)
    assert f(out, np.arange(100)) == 6
    assert out.tolist() == [4951] * 6 == [shared_sum(np.arange(100))] * 6


@jit
def better(first, second):
    return second if second[0] < first[0] or (second[0] == first[0] and second[1] < first[1]) else first


@jit
def times(a, b):
    return a * b % 1_000_003


def test_reductions_by_functions(device):
    @jit
    def f(a):
        omp("declare reduction(product: times) initializer(omp_priv = 1)")
        best, power = (math.inf, -1), 5
        with omp("""target teams distribute parallel for num_teams(3) num_threads(5)
                    reduction(better: best) reduction(product: power)"""):
            for i in range(len(a)):
                best = better(best, (a[i], i))
                power = times(power, i + 2)
        return best, power

    check(f, np.random.default_rng(0).random(500))
    wrong_start = define(
        """
        def f(power):
            with omp("parallel reduction(times: power)"):
                power = times(power, 2)
            return power
    """,
        times=times,
    )
    with pytest.raises(ValueError, match="initializer"):
        wrong_start(5)


def test_directives_that_only_advise():
    @jit
    def f(scratch):
        omp("declare target")
        omp("declare simd")
        with omp("nothing"), omp("parallel num_threads(1) private(scratch) allocate(omp_low_lat_mem_alloc: scratch)"):
            scratch[0] = 1
        return scratch[0]

    assert f(np.zeros(1)) == 0
