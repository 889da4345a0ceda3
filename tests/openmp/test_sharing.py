"""Sharing mistakes in less usual spellings, correct programs that look like them, and what a task takes with it."""

import textwrap

import numpy as np
import pytest
from support import check, define, refusal

from offramp import jit, omp, omp_get_num_threads, omp_get_thread_num


def loop_over(statements, directive="parallel for", first=1):
    body = textwrap.indent(statements, " " * 12)
    return define(
        f"def f(a, x, p):\n    with omp({directive!r}):\n        for i in range({first}, len(p) - 1):\n{body}"
    )


def arguments():
    return np.arange(64.0).reshape(8, 8), np.arange(1.0, 17.0), np.arange(0, 16, 2)


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        ("a[i] = a[i - 1] + 1", "a"),
        ("a[i][2] = a[i - 1][2]", "a"),
        ("row, above = a[i], a[i - 1]\nfor j in range(8):\n    row[j] += above[j]", "a"),
        ("x += i", "x"),
        ("x[i % 4] += 1", "x"),
        ("x[i // 2] += 1", "x"),
        ("x[i] /= x[1]", "x"),
        ("x[i] = x[2 * i]", "x"),
        ("x[i] = x[len(p) - 1 - i]", "x"),
        ("for j in range(i):\n    x[j] -= 1", "x"),
        ("for j in range(i + 1, 8):\n    x[j] -= 1", "x"),
        ("k = 0\nwhile p[k] < a[i, 0] / 8:\n    k += 1\nx[k] += 1", "x"),
    ],
)
def test_a_dependence_is_refused(statements, name):
    assert f"'{name}'" in str(refusal(loop_over(statements), *arguments()))


@pytest.mark.parametrize(
    "statements",
    [
        "a[i] += a[0]",
        "x[i] /= x[0]",
        "x[i % 100] += 1",
        "x[i] = x[2 * len(p) - 1 - i]",
        "for j in range(8):\n    if a[i, j] > 3:\n        at = j\nx[i] = at",
        "x[p[i] : p[i + 1]] *= 2",
        "k = p[i]\nwhile k < p[i + 1]:\n    x[k] *= 2\n    k += 1",
        "for j in range(2 * i, 2 * i + 2):\n    x[j] += 1",
    ],
)
def test_what_only_looks_like_a_dependence_runs(statements):
    check(loop_over(statements), *arguments())


def test_a_dependence_is_refused_in_a_taskloop_and_in_a_callee():
    assert "another of its" in str(refusal(loop_over("x[i] = x[i - 1]", "parallel masked taskloop"), *arguments()))
    shift = loop_over("x[i] = x[i - 1]", "for")

    @jit
    def f(a, x, p):
        with omp("parallel"):
            shift(a, x, p)

    assert "another of its" in str(refusal(f, *arguments()))


def test_a_reduced_section_cannot_be_read_beside():
    assert "part of 'x'" in str(refusal(loop_over("x[0] += x[i]", "parallel for reduction(+: x[0])"), *arguments()))
    check(loop_over("x[0] += a[i, 0]", "parallel for reduction(+: x[0])"), *arguments())


def test_one_chosen_thread_or_iteration_may_assign_a_shared_name():
    @jit
    def f(x):
        count, last = 0, 0.0
        with omp("parallel num_threads(4)"):
            if len(x) > 1 and omp_get_thread_num() == 0 and x[0] == 0:
                count += 1
            with omp("for"):
                for i in range(len(x)):
                    if i == len(x) - 1:
                        last = x[i]
        return count, last

    @jit
    def two_threads():
        count = 0
        with omp("parallel num_threads(4)"):
            if omp_get_thread_num() == 0:
                count += 1
            if omp_get_thread_num() == 1:
                count += 1
        return count

    assert f(np.arange(9.0)) == (1, 8.0)
    assert "'count' is shared" in str(refusal(two_threads))


def test_races_between_tasks_are_refused():
    @jit
    def from_every_thread():
        count = 0
        with omp("parallel"), omp("task"):
            count += 1
        return count

    @jit
    def as_a_temporary(x):
        with omp("parallel"), omp("single"):
            for i in range(len(x)):
                with omp("task"):
                    t = x[i]
                    x[i] = t * t
        return t

    assert "several tasks update it" in str(refusal(from_every_thread))
    assert "as a temporary" in str(refusal(as_a_temporary, np.ones(4)))


def test_a_flag_may_be_tested_while_others_set_it(device):
    @jit
    def f(x):
        found = False
        with omp("target teams distribute parallel for map(found)"):
            for i in range(len(x)):
                if not found and x[i] > 50:
                    found = True
        return found

    assert (f(np.arange(99)), f(np.arange(9))) == (True, False)


@pytest.mark.parametrize("clause", ["", "firstprivate(p)"])
def test_a_task_takes_a_shared_scalar_as_it_is(clause):
    @jit
    def f(x):
        p = 0
        with omp("parallel num_threads(3)"), omp("single"):
            while p < len(x):
                with omp(f"task {clause}"):
                    x[p] *= 2
                p += 1

    check(f, np.arange(500))


@jit
def queens(board, row):
    if row == len(board):
        return 1
    total = 0
    for column in range(len(board)):
        is_free = True
        for above in range(row):
            is_free = is_free and board[above] != column and abs(board[above] - column) != row - above
        if is_free:
            board[row] = column
            with omp("task firstprivate(board) shared(total)"):
                found = queens(board, row + 1)
                with omp("atomic"):
                    total += found
    omp("taskwait")
    return total


@jit
def fibonacci(n):
    if n < 2:
        return n
    with omp("task shared(x)"):
        x = fibonacci(n - 1)
    y = fibonacci(n - 2)
    omp("taskwait")
    return x + y


def test_a_task_copies_a_firstprivate_array_when_it_is_made():
    @jit
    def f(board):
        with omp("parallel num_threads(3)"), omp("single"):
            total = queens(board, 0)
        return total

    assert f(np.zeros(7, np.int64)) == 40


def test_tasks_in_a_recursive_callee_share_its_locals(device):
    @jit
    def f(n):
        with omp("target parallel num_threads(4)"), omp("single"):
            result = fibonacci(n)
        return result

    assert f(8) == 21


@pytest.mark.parametrize("inner", ["loop", "distribute parallel for"])
def test_a_reduction_inside_teams_spans_them(device, inner):
    @jit
    def f(x):
        total = 1
        with omp("target teams num_teams(3) map(total)"), omp(f"{inner} reduction(+: total)"):
            for i in range(len(x)):
                total += x[i]
        return total

    assert f(np.arange(100)) == 4951


def test_exit_data_says_that_a_scalar_comes_back(device):
    @jit
    def f(x):
        omp("target enter data map(to: x)")
        with omp("target"):
            x += 1
        omp("target exit data map(from: x)")
        return x

    assert f(3) == 4


def test_a_simd_loop_leaves_its_counter():
    @jit
    def f(x):
        with omp("simd"):
            for i in range(len(x)):
                x[i] += 1
        return i

    assert check(f, np.ones(37)) == 36


def test_print_shows_arrays(capsys):
    @jit
    def f(a):
        print("a:", a.T, a[0] + 1, f"{a[1]}")

    f(np.eye(2, 3))
    compiled = capsys.readouterr().out
    f.py_func(np.eye(2, 3))
    assert compiled == capsys.readouterr().out


def test_a_scalar_that_is_vouched_for_is_not_spread_over_lanes():
    @jit
    def f(x, threads):
        total = 0
        with omp("parallel for shared(total) num_threads(threads)"):
            for i in range(len(x)):
                total += x[i]
        return total

    assert f(np.arange(100), 1) == 4950


def test_a_running_total_cannot_come_from_a_reduction():
    @jit
    def f(x):
        total = 0
        with omp("parallel for reduction(+: total)"):
            for i in range(len(x)):
                total += x[i]
                x[i] = total

    assert "inscan" in str(refusal(f, np.arange(9)))


def test_a_taskloop_over_overlapping_arrays_runs_in_order():
    @jit
    def f(x, y):
        with omp("parallel masked taskloop num_tasks(16)"):
            for i in range(len(x)):
                x[i] = y[i] + 1

    a = np.zeros(3000)
    f(a[1:], a[:-1])
    assert a[-1] == 2999


def test_a_team_reduces_into_an_array_of_its_own(device):
    @jit
    def f(a, counts):
        with omp("target teams distribute"):
            for i in range(len(a)):
                own = np.zeros(3, np.int64)
                with omp("parallel for reduction(+: own) num_threads(5)"):
                    for j in range(a.shape[1]):
                        own[a[i, j] % 3] += 1
                counts[i] = own

    check(f, np.arange(44).reshape(4, 11), np.zeros((4, 3), np.int64))


@pytest.mark.parametrize(
    ("outer", "inner", "cause"),
    [
        ('with omp("single"):', "for", "every thread"),
        ('with omp("task"):', "for nowait", "every thread"),
        ("if omp_get_thread_num() == 0:", "for", "every thread"),
        ('with omp("critical"):', "critical", "same name"),
    ],
)
def test_illegal_nesting_through_a_call_is_refused(outer, inner, cause):
    source = f'def f(a, x, p):\n    with omp("parallel"):\n        {outer}\n            callee(a, x, p)'
    assert cause in str(refusal(define(source, callee=loop_over("x[i] = 0", inner)), *arguments()))


def test_teams_cannot_be_ordered():
    assert "teams" in str(refusal(loop_over("x[i] = 0", "target teams distribute parallel for ordered"), *arguments()))


def test_a_name_that_an_iteration_may_leave_unset_carries_nothing():
    with pytest.raises(UnboundLocalError, match="'t'"):
        loop_over("if i == 1:\n    t = x[i]\nx[i] = t")(*arguments())
    assert "'t' is shared" in str(refusal(loop_over("if i > 1:\n    x[i] = t\nt = p[i]"), *arguments()))


def test_totals_and_the_threads_that_share_them(device):
    @jit
    def f(x):
        both, summed, outer, last = 0, 0, 7, -1
        with omp("target parallel num_threads(5) reduction(+: both) map(summed, last)"):
            own = 0
            for _ in range(2):
                total = 0
                with omp("for reduction(+: total, both) lastprivate(conditional: last)"):
                    for i in range(len(x)):
                        total, both, own = total + x[i], both + 1, own + i
                        if x[i] % 17 == 3:
                            last = i
            with omp("single"):
                both, own = both + total, own + 1
            with omp("atomic"):
                summed += own
        with omp("target teams loop"):
            for i in range(len(x)):
                row = 0
                with omp("loop reduction(+: row)"):
                    for j in range(i):
                        row += j
                x[i] = row
        with omp("target"), omp("parallel firstprivate(outer)"):
            outer += 0
        return both, summed, total, last, outer

    check(f, np.arange(50), types=False)


def test_tasks_take_part_in_the_reductions_round_them(device):
    @jit
    def f(x):
        total, counts = 0, np.zeros(3)
        with omp("target parallel num_threads(3) reduction(task, +: total, counts)"), omp("single"):
            for i in range(len(x)):
                total += 1
                with omp("task in_reduction(+: total, counts)"):
                    counts[i % 3] += 1
                    with omp("task in_reduction(+: total)"):
                        total += x[i]
            with omp("taskloop reduction(+: total) grainsize(strict: 7)"):
                for j in range(len(x)):
                    total += j
        return total, counts

    check(f, np.arange(20), types=False)


def test_each_threads_locals_get_what_the_team_worked_out(device):
    @jit
    def summary(x):
        counts, last, odd = np.zeros(3), -1, -1
        with omp("for reduction(+: counts) lastprivate(last) lastprivate(conditional: odd)"):
            for i in range(len(x)):
                counts[i % 3] += x[i]
                last = x[i]
                if x[i] % 9 == 1:
                    odd = i
        return counts[1] + last + odd

    @jit
    def f(x, out):
        total, row = 0, np.zeros(2)
        with omp("target parallel num_threads(4) private(row) map(total)"):
            found, own = summary(x), 0
            for i in range(omp_get_thread_num(), len(x), omp_get_num_threads()):
                own += x[i]
            with omp("single copyprivate(row)"):
                row[:] = 5
                own += 100
            with omp("atomic"):
                total += own
            with omp("for"):
                for i in range(len(out)):
                    out[i] = found + row[1]
        return total

    check(f, np.arange(25), np.zeros(8), types=False)
