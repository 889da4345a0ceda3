"""`print` on every device, and the channel that carries it from a GPU."""

import contextlib
import io
import os
import signal
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from support import assemble, refusal

import offramp
from offramp import acc, host, jit, omp, omp_get_num_threads, omp_get_thread_num

TABLE = {"a": 1}


@jit
def show(a, m, label, n, x):
    with omp("target"):
        print()
        print(label, n, x, a[0], m[1, 1], n > 2, None, (n, (x, "s")), TABLE, np.float32)
        print(n, x, label, sep="{}", end=label)
        print("to stderr", n, file=sys.stderr, flush=True)
        print(f"{x:10.3e}|{n:+#06x}|{label!r:>12}|{x:{n}.{n - 1}f}|{{n}}|{a[1]!r}|{a[1]=}|{m[0, 0]:3d}|{label!a}")
        print("%5d %s" % (n, label), "{} and {k}".format(x, k=n), str(n) + "-" * n, ~np.uint64(n))  # noqa: UP031, UP032
        print(m, m.T[::-1], a[:0], a * 2, f"{a[::2]}")
        print(n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, x)
        print("even" if n % 2 == 0 else "odd", "nothing" if n < 0 else "")


def test_the_text_is_pythons(device, capsys):
    for label, n in (("café \N{SNOWMAN} {0} %s\0", 3), ("", 4)):
        arguments = np.array([0.1, np.nan, -0.0], np.float32), np.array([[1, -2], [3, -128]], np.int8), label, n, 1 / 3
        show.py_func(*arguments)
        expected = capsys.readouterr()
        show(*arguments)
        assert capsys.readouterr() == expected


@host
def twice(i) -> int:
    return 2 * i


@jit
def diverge(out):
    with omp("target teams distribute parallel for"):
        for i in range(len(out)):
            for turn in range(i % 5):
                if (i + turn) % 3:
                    print("left", i, turn)
                else:
                    out[i] += twice(i + turn)
                    print("right", i, turn, out[i])


def assert_in_order_for_each(text, expected):
    assert sorted(text.splitlines(), key=lambda line: int(line.split()[1])) == expected.splitlines()


def test_each_lane_makes_its_own_number_of_calls_from_both_arms(device, capsys):
    ours, theirs = np.zeros((2, 1000), np.int64)
    diverge.py_func(theirs)
    expected = capsys.readouterr().out
    diverge(ours)
    assert_in_order_for_each(capsys.readouterr().out, expected)
    np.testing.assert_array_equal(ours, theirs)


@jit
def crowd(out, low_first):
    with omp("target teams distribute parallel for num_teams(6) thread_limit(1024)"):
        for i in range(len(out)):
            if (i % 32 < 16) == low_first:
                print("half", i)
            for turn in range(i % 3):
                out[i] += turn
            if (i % 2 == 0) == low_first:
                print("one", i)
            else:
                print("other", i, out[i])


@pytest.mark.parametrize("name", ["vgpu:sm_61", "vgpu:sm_90"])
def test_ports_run_out_while_paths_are_shuffled_and_never_rejoin(name, capsys):
    for low_first in (False, True):
        crowd.py_func(np.zeros(6144, np.int64), low_first)
        expected = capsys.readouterr().out
        with offramp.device(name, seed=5, rejoin=False):  # this seed keeps 96 warps resident
            crowd(np.zeros(6144, np.int64), low_first)
        assert_in_order_for_each(capsys.readouterr().out, expected)


@jit
def count(n):
    with omp("target teams distribute parallel for"):
        for i in range(n):
            print(i)


class Tally(io.TextIOBase):
    """Takes whole lines of one number each."""

    lines = total = 0

    def write(self, text):
        self.lines += text.endswith("\n")
        self.total += int(text)


def test_a_million_lines_arrive_in_bounded_memory(device):
    n = {"cpu": 1_000_000, "vgpu:sm_90": 1_000_000}.get(device, 100_000)
    with contextlib.redirect_stdout(Tally()) as tally:
        count(n)
    assert (tally.lines, tally.total) == (n, n * (n - 1) // 2)
    with contextlib.redirect_stdout(Tally()):
        tracemalloc.start()
        count(30_000)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 400_000


def test_several_python_threads_are_served(device, capsys):
    def work():
        with offramp.device(device):
            count(500)

    threads = [threading.Thread(target=work) for _ in range(4)]
    before = threading.active_count()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(map(int, capsys.readouterr().out.splitlines())) == sorted([*range(500)] * 4)
    assert threading.active_count() == before


@jit
def phases(a):
    for i in range(40):
        print("before", i)
    with omp("target parallel num_threads(40)"):
        with omp("masked"):
            print("first")
        omp("barrier")
        with omp("critical"):
            print("middle", omp_get_thread_num() < omp_get_num_threads())
        omp("barrier")
        with omp("single"):
            print("last")
    with omp("target nowait"):
        print("deferred", twice(a[0]))
    omp("taskwait")
    with acc("serial async(1)"):
        print("queued", twice(a[0]))
    acc("wait")
    print("after")


def test_lines_follow_the_programs_order(device, capsys):
    phases(np.array([4]))
    middle = ["first", *["middle True"] * 40, "last", "deferred 8", "queued 8"]
    assert capsys.readouterr().out.splitlines() == [*(f"before {i}" for i in range(40)), *middle, "after"]


def test_the_last_of_many_lines_does_not_wait_for_the_call_to_end():
    seen = np.zeros(1, np.int64)

    class Watcher(io.TextIOBase):
        def write(self, text):
            seen[0] |= text == "99\n"

    @jit
    def f():
        for i in range(100):
            print(i)
        while not seen[0]:
            time.sleep(0.001)

    with contextlib.redirect_stdout(Watcher()):
        f()
    assert seen[0]


def test_an_error_in_writing_reaches_the_caller(device):
    class Full(io.TextIOBase):
        def write(self, text):
            if text == "700\n":
                raise BrokenPipeError

    with contextlib.redirect_stdout(Full()), pytest.raises(BrokenPipeError) as caught:
        count(10**12)
    assert caught.traceback[-2].statement.lines[0].strip() == "print(i)"


def test_ctrl_c_stops_a_kernel_that_prints(device):
    with contextlib.redirect_stdout(Tally()) as tally:
        count(1)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            count(10**15)
        tally.lines = 0
        count(1000)
    assert tally.lines == 1000


def test_only_a_kernel_that_calls_the_host_has_the_channel():
    @jit
    def quiet(a, name):
        print("starting", name)
        with omp("target teams distribute parallel for"):
            for i in range(len(a)):
                assert a[i] >= 0, f"{name}[{i}] is negative"

    @jit
    def loud(a):
        with omp("target"):
            print(twice(1))
            print(a)

    marks = ("membar.sys", "activemask", "ld.volatile")
    assert not any(mark in quiet.ptx(np.ones(3), "a") for mark in marks)
    for arch in ("sm_50", "sm_90"):
        ptx = loud.ptx(np.ones(3), arch=arch)
        assert all(mark in ptx for mark in marks)
        assemble(ptx, arch)


def test_mistakes_are_refused():
    @jit
    def f(which):
        if which == "sep":
            print(1, 2, sep=3)
        elif which == "keyword":
            print(1, ned="")
        else:
            print(range(3))

    assert "sep must be None or a string" in str(refusal(f, "sep"))
    assert "did you mean 'end'" in str(refusal(f, "keyword"))
    assert "iterator" in str(refusal(f, "range"))
