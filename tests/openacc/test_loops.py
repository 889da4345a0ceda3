"""`parallel` and `serial`, with their loops, against plain Python."""

import numpy as np
import pytest
from support import check

from offramp import acc, jit

RNG = np.random.default_rng(0)
GRID = RNG.integers(0, 9, (13, 70)).astype(float)  # whole numbers, whose sums are exact in any order


@jit
def reductions(x, k, bins):
    total, product, low, high, bits, mask, parity, every, some = 0, 1.0, 99.0, -99.0, 0, -1, 0, True, False
    wave = 0
    with acc(
        "parallel loop reduction(+: total, bins, wave) reduction(*: product) reduction(min: low) reduction(max: high) "
        "reduction(|: bits) reduction(&: mask) reduction(^: parity) reduction(&&: every) reduction(||: some)"
    ):
        for i in range(len(x)):
            total += x[i]
            product *= 2.0 if x[i] > 7 else 1.0
            low, high = min(low, x[i]), max(high, x[i])
            bits |= k[i]
            mask &= k[i] | 64
            parity ^= k[i]
            every, some = every and x[i] < 8, some or x[i] == 3
            bins[k[i]] += 1
            wave += 1j * x[i]
    return total, product, low, high, bits, mask, parity, every, some, wave


def test_reductions(device):
    check(reductions, GRID.ravel()[:300], RNG.integers(0, 7, 300), np.zeros(7, np.int64), types=False)


@jit
def relax(a, b, limit):
    rows, columns = a.shape
    error, steps = 1e9, 0
    with acc("data copy(a) create(b)"):
        while error > 0.5 and steps < limit:
            error = 0.0
            with acc("parallel loop reduction(max: error)"):
                for i in range(1, rows - 1):
                    with acc("loop"):
                        for j in range(1, columns - 1):
                            b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
                            error = max(error, abs(b[i, j] - a[i, j]))
            with acc("parallel loop gang vector tile(4, *) present(a, b)"):
                for i in range(1, rows - 1):
                    for j in range(1, columns - 1):
                        a[i, j] = b[i, j]
            steps += 1
    return error, steps


def test_time_steps_in_a_data_region(device):
    ours, theirs = GRID.copy(), GRID.copy()
    assert relax(ours, np.zeros_like(GRID), 9) == relax.py_func(theirs, np.zeros_like(GRID), 9)
    assert np.array_equal(ours, theirs)
    text = relax.explain(ours, ours, 9)
    assert text.count("on a GPU: gang worker vector collapse(2)") == 1 and "vectorised: " in text


@jit
def nests(a, rows, planes):
    total, has_seven = 0.0, False
    with acc("parallel loop gang num_workers(3) vector_length(40) reduction(+: total) copy(has_seven)"):
        for i in range(a.shape[0]):
            plane = 0.0
            with acc("loop worker reduction(+: plane)"):
                for j in range(a.shape[1]):
                    if j % 5 == 4:
                        continue
                    row, is_odd = a[i, j, 0], False
                    with acc("loop vector reduction(+: row)"):
                        for k in range(j, a.shape[2]):
                            row += a[i, j, k]
                            total += 1
                            if a[i, j, k] == 7:
                                has_seven = is_odd = True
                    rows[i, j] = row + is_odd
                    plane += row
            planes[i] = plane
    return total, has_seven


def test_reductions_at_and_across_every_level(device):
    check(nests, GRID.reshape(2, 7, 65), np.zeros((2, 7)), np.zeros(2), types=False)


@jit
def parts(x, y, out):
    n, scale = len(x), 2.0
    with acc("parallel"):
        total = 0.0
        with acc("loop reduction(+: total)"):
            for i in range(n):
                y[i] = scale * x[i]
                total += y[i]
        out[0] += total
        with acc("loop vector"):
            for i in range(1, n):
                out[i] = y[n - i] / total
    with acc("serial copy(scale)"):
        for i in range(1, n):
            y[i] += y[i - 1]
        scale = y[-1]
    with acc("serial loop gang reduction(+: total)"):
        for i in range(1, n):
            y[i] -= y[i - 1]
            total += y[i]
    return total, scale


def test_a_region_with_several_parts_gives_the_serial_answer(device):
    check(parts, GRID.ravel(), np.zeros(GRID.size), np.ones(GRID.size), types=False)


@jit
def scratch(a, out, offsets):
    row, shift = np.empty(a.shape[1]), 1.0
    with acc("parallel private(row) firstprivate(offsets, shift)"):
        shift += 1
        with acc("loop gang(static: 2)"):
            for i in range(len(a)):
                acc("cache(readonly: a[i, :])")
                with acc("loop vector"):
                    for j in range(len(row)):
                        row[j] = a[i, j] + offsets[j] + shift
                with acc("loop worker"):
                    for j in range(len(row)):
                        out[i, j] = row[-1 - j]
    with acc("parallel loop private(row[:]) independent"):
        for i in range(len(a)):
            with acc("loop seq"):
                for j in range(len(row)):
                    row[j] = out[i, j] + (row[j - 1] if j else 0.0)
            out[i, 0] = row[-1]
    return out


def test_private_arrays(device):
    check(scratch, GRID, np.zeros_like(GRID), GRID[0])


@jit
def row_sum(a, i):
    acc("routine vector nohost")
    total = 0.0
    with acc("loop reduction(+: total)"):
        for j in range(a.shape[1]):
            total += a[i, j]
    return total


@jit
def halve(x):
    with acc("routine seq"):
        return x / 2


@jit
def normalise(a, sums):
    acc("routine gang")
    with acc("loop gang worker"):
        for i in range(len(a)):
            sums[i] = halve(row_sum(a, i))


@jit
def with_routines(a, sums, others):
    with acc("parallel"):
        normalise(a, sums)
    with acc("parallel loop"):
        for i in range(len(a)):
            others[i] = row_sum(a, i)
    return row_sum(a, 0)


def test_routines(device):
    check(with_routines, GRID, np.zeros(13), np.zeros(13), types=False)


@jit
def atomics(k, counts, kept, last):
    used = 0
    with acc("parallel loop collapse(2) copy(used)"):
        for i in range(k.shape[0]):
            for j in range(k.shape[1]):
                with acc("atomic update"):
                    counts[k[i, j]] += 1
                if k[i, j] == 3:
                    with acc("atomic capture"):
                        slot = used
                        used += 1
                    with acc("atomic read"):
                        value = k[i, j]
                    kept[slot] = value
                    with acc("atomic write"):
                        last[0] = value
    return used


def test_atomics(device):
    check(atomics, GRID.astype(int), np.zeros(9, int), np.zeros(GRID.size, int), np.zeros(1, int))


@jit
def gather(out, a, where):
    with acc("parallel loop gang worker"):
        for i in range(len(out)):
            start = where[i]
            out[i, 0] = a[start]
            with acc("loop vector"):
                for j in range(1, out.shape[1]):
                    out[i, j] = a[start + j]


def test_an_error_at_any_level_reaches_the_caller(device):
    out, a = np.zeros((9, 40)), np.arange(100.0)
    for start, index in ((70, r"1\d\d"), (200, "200")):
        with pytest.raises(IndexError, match=f"index {index} "):
            gather(out, a, np.array([0, 1, 2, start, 4, 5, 6, 7, 8]))
    check(gather, out, a, np.arange(9))


@jit
def running_sum(a):
    acc("routine worker")
    with acc("loop auto"):
        for i in range(1, len(a)):
            a[i] += a[i - 1]


def test_a_routine_called_from_the_host_runs_in_order():
    check(running_sum, GRID[0])
