"""`kernels`, `auto` and `workdistribute`: what is proved parallel, and that the rest keeps its order."""

import re

import numpy as np
import pytest
import random_loops
from support import check, define

import offramp
from offramp import acc, jit, omp

RNG = np.random.default_rng(0)
GRID = RNG.integers(0, 9, (9, 40)).astype(float)


@jit
def loops(a, b, c, flat, shift):
    n, m = a.shape
    total, top, count, has_zero = 0.0, -1.0, 0, False
    with acc("kernels"):
        for _ in range(2):
            for i in range(n):
                for j in range(n):
                    s = 0.0
                    for k in range(m):
                        s += a[i, k] * b[j, k]
                    c[i, j] += s
        for i in range(1, n):
            for j in range(m):
                a[i, j] += a[i - 1, j]
        for i in range(n):
            for j in range(m):
                flat[i * m + j] = a[i, j]
                total += a[i, j]
                if a[i, j] > top:
                    top = a[i, j]
                if a[i, j] == 0:
                    has_zero = True
                    count += 1
        for i in range(100):
            flat[i + shift] = flat[i] + 1
        for i in range(len(flat)):
            if flat[i] > top / 2:
                break
    return total, top, count, has_zero, i


def test_loops_give_the_serial_answer(device):
    for shift in (100, 30, -1):
        check(loops, GRID, GRID[::-1].copy(), np.zeros((9, 9)), np.zeros(GRID.size), shift, types=False)
    ours, theirs = GRID / 256, GRID / 256  # the result overlaps an operand
    for function, a in ((loops, ours), (loops.py_func, theirs)):
        function(a, GRID / 64, a, np.zeros(360), 0)
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)


@jit
def arrays(u, v, steps):
    change = 0.0
    with acc("kernels vector_length(64)"):
        for _ in range(steps):
            v[:] = u
            u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
            difference = np.abs(u - v)
            change += difference.sum() + difference.max()
            u, v = v, u
        made = np.zeros(u.shape[1])
        made += u[0]
    return change, made


def test_array_statements(device):
    check(arrays, GRID, np.zeros_like(GRID), 3, types=False)


@jit
def directed(a, k, counts):
    total = 0.0
    with acc("kernels loop gang(4, static: 2) worker(2) reduction(+: total)"):
        for i in range(len(a)):
            with acc("loop independent vector(length: 33)"):
                for j in range(a.shape[1]):
                    a[i, k[j]] = j
                    total += j
    with acc("parallel loop auto"):
        for j in range(1, a.shape[1]):
            a[0, j] += a[0, j - 1]
    with acc("parallel loop auto"):
        for j in range(a.shape[1]):
            total += a[0, j]
    with acc("kernels loop"):
        for j in range(len(k)):
            with acc("atomic"):
                counts[k[j] % 3] += 1
    return total


def test_loops_with_directives(device):
    check(directed, GRID, RNG.permutation(40), np.zeros(3, int), types=False)


@pytest.mark.parametrize(
    ("body", "remark"),
    [
        ("a[i] = 2 * a[i]", "parallel: proved independent$"),
        ("a[i] = b[i + 1]", "parallel: proved independent, unless a test at run time"),
        ("s = max(s, a[i])", r"found a reduction: s \(max\)"),
        ("s *= a[i]", r"found a reduction: s \(\*\)"),
        ("a[i] = a[i - 1]", "kept in order: an iteration may write an element of 'a' that another uses"),
        ("a[int(b[i])] = i", "kept in order: an iteration may write an element of 'a'"),
        ("s = 0.5 * s + a[i]", "kept in order: 's' carries a value"),
        ("s += a[i]; b[i] = s", "kept in order: 's' carries a value"),
        ("s = a[i] - s", "kept in order: 's' carries a value"),
        ("s = a[i]", "kept in order: 's' carries a value"),
    ],
)
def test_explain_says_which_loops_are_parallel_and_why(body, remark):
    function = define(f"""
        def f(a, b):
            s = 1.0
            with acc("kernels"):
                for i in range(1, 90):
                    {body}
            return s
    """)
    assert re.search(remark, function.explain(np.ones(99), np.ones(99)), re.MULTILINE)


@jit
def distributed(x, y, z):
    with omp("target teams workdistribute map(to: x) num_teams(3)"):
        y[:] = 2 * x + y
        z[:] = y[::-1] - y.sum()
    with omp("teams"), omp("workdistribute"):
        z += x
        top = z.max()
    return top


def test_workdistribute(device):
    check(distributed, GRID, GRID + 1, np.zeros_like(GRID))


def test_workdistribute_spreads_each_statement():
    assert distributed.explain(GRID, GRID, GRID).count("on a GPU: gang worker vector collapse(2)") == 2


def test_temporaries_stay_on_the_device():
    u, v = GRID.copy(), np.zeros_like(GRID)
    with offramp.device("vgpu"), offramp.profile() as seen:
        arrays(u, v, 3)
    assert sum(line.bytes_to_device for line in seen.lines) == u.nbytes + v.nbytes
    assert sum(line.bytes_from_device for line in seen.lines) == u.nbytes + v.nbytes + u[0].nbytes


@pytest.mark.parametrize("seed", range(3))
def test_generated_loops(seed):
    random_loops.compare(seed, ["cpu", "vgpu"])


@jit
def flat_and_triangular(flat, square, size, first):
    top = 0
    with acc("kernels"):
        for i in range(size):
            for j in range(first, size):
                flat[i * size + j] += i - j
        for i in range(size):
            for k in range(i + first, size):
                square[i, k] += k
                top = np.maximum(top, k - i)
    return top


def test_inner_loops_whose_indices_start_from_the_outer_counter(device):
    for first in (0, 1, -3):  # the last makes indices that count from the end, and so meet others
        check(flat_and_triangular, np.zeros(49), np.zeros((7, 7)), 7, first)
    assert "kept in order" not in flat_and_triangular.explain(np.zeros(49), np.zeros((7, 7)), 7, 0)
