"""`@host` functions and exceptions, on every device."""

import re
import sys
import time
import traceback
from typing import NamedTuple

import numpy as np
import pytest
from support import check, define, refusal

import offramp
from offramp import DeviceError, host, jit, omp, omp_get_team_num, omp_get_thread_num

received = []


@host
def note(*args, **kwargs) -> None:
    received.append(repr((args, kwargs)))


@host
def several(n, scale=2.0) -> "tuple[int, tuple[float, bool], np.float32, np.uint8, str]":
    return n + 1, (n * scale, n > 1), np.float32(n / 3), np.uint8(200), f"<{n}>"


class Wave(NamedTuple):
    value: complex
    level: np.float16


@host
def turned(wave) -> Wave:
    return Wave(wave.value * 1j, wave.level / np.float16(3))


@jit
def exchange(a, name, records):
    with omp("target map(from: total)"):
        note(1, 2.5, True, None, "text", name, (a[0], (name, 3)), np.uint8(a[1]), key=a[::-1])
        count, (scaled, is_large), third, byte, text = several(len(a), scale=0.5)
        note(count, scaled, is_large, third, byte, text + name)
        note(turned(Wave(complex(scaled, 1), np.float16(a[2]))), np.complex64(scaled), records[1], records)
        total = count + scaled + third
    return total


def test_values_keep_their_types_both_ways(device):
    received.clear()
    arguments = np.arange(5, dtype=np.int16), "x", np.array([(1, 2), (3, 4)], "i1, f4")
    assert repr(exchange(*arguments)) == repr(exchange.py_func(*arguments))
    assert received[:3] == received[3:]


@host
def bump(counts, whole, i) -> None:
    counts[0] += 1
    whole[i] = -whole[i]


@host
def rework(first, second, fresh, frozen) -> bool:
    first += 1
    second *= 2
    fresh[:] = 205
    received.append(frozen[1:])
    return frozen.flags.writeable


@jit
def change(counts, a, m, big, frozen):
    with omp("target teams distribute parallel for"):
        for i in range(len(a)):
            bump(counts, a, i)
    with omp("target map(from: result)"):
        fresh = np.empty(11, np.uint8)
        is_writable = rework(m[::2, ::-1], m.T[1:], fresh, frozen)
        rework(big[1:], big[::3], fresh[3:], frozen)
        result = int(fresh[0]) + int(fresh[10]) + is_writable
    return result


def test_changes_to_arrays_come_back(device):
    frozen = np.arange(3.0)
    frozen.flags.writeable = False
    arrays = np.zeros(1, np.int32), np.arange(70, dtype=np.int8), np.arange(20.0).reshape(5, 4)
    received.clear()
    check(change, *arrays, np.arange(40_000, dtype=np.float32), frozen)
    assert received[0].tolist() == [1, 2]


@host
def poke(a, i) -> float:
    a[i] += 10
    return a.sum()


def test_no_access_to_an_array_moves_past_a_call(device):
    @jit
    def f(a, b):
        with omp("target teams distribute parallel for"):
            for i in range(len(a)):
                for j in range(1, a.shape[1]):
                    b[i] += a[i, j - 1] + poke(a[i], j) + a[i, j]
        with omp("target"):
            with omp("teams distribute parallel for"):
                for i in range(len(b)):
                    b[i] += 1
            note(b)
        return b * 2 + poke(b, 0)

    received.clear()
    check(f, np.ones((3, 40)), np.zeros(3))
    assert received[0] == received[1]


def test_an_array_that_is_mapped_in_part_cannot_be_passed_whole():
    @jit
    def f(a, stop):
        with omp("target map(to: a[:4])"):
            note(a[:stop])

    with offramp.device("vgpu"):
        f(np.arange(100), 4)
        with pytest.raises(IndexError, match="outside its mapped section"):
            f(np.arange(100), 5)


class Refused(Exception):
    def __init__(self, code, *, reason):
        super().__init__(code, reason)


RAISED = Refused(7, reason="no")


@host
def vet(i, answer) -> int:
    if i == 300 and answer == "raise":
        raise RAISED
    if i == 300 and answer == "launch":
        fails(np.zeros(1), 0, "")
    return {"text": "3", "large": 2**63, "nothing": None}.get(answer, i) if i == 300 else i


@jit
def fails(a, mode, answer):
    with omp("target teams distribute parallel for"):
        for i in range(len(a)):
            place = omp_get_team_num(), omp_get_thread_num()
            assert mode != 1 or i != 300, f"team {place[0]}, thread {place[1]} saw {a[i]:.2f} in {answer}"
            if mode == 2 and i == 300:
                raise Refused(i, reason=f"{answer!r}") from None
            if mode == 3 and i == 300:
                raise ValueError(a[:2], i, i, i, i, i, i, i, i, i)
            if mode == 4 and i == 300:
                sys.exit(i // 100)
            a[i] = vet(i, answer)


def caught_from(kind, mode, answer):
    with pytest.raises(kind) as caught:
        fails(np.zeros(600), mode, answer)
    return caught.value, [frame.line for frame in traceback.extract_tb(caught.tb)[1:] if frame.filename == __file__]


def test_raise_and_assert_name_the_line_and_the_thread(device):
    error, (line,) = caught_from(AssertionError, 1, "this")
    place = re.fullmatch(r"(team \d+, thread \d+) saw 0.00 in this", str(error))[1]
    assert error.__notes__ == [f"raised in {place}"]
    assert line.startswith("assert mode")
    error, (line,) = caught_from(Refused, 2, "that")
    assert (error.args, error.__suppress_context__) == ((300, "'that'"), True)
    error, _ = caught_from(ValueError, 3, "")
    assert error.args[0].shape == (2,) and error.args[1:] == (300,) * 9 and error.__notes__ == [f"raised in {place}"]
    assert caught_from(SystemExit, 4, "")[0].code == 3


@jit
def outlasts(flag, spins):
    total = 0
    with omp("target parallel num_threads(33) map(tofrom: flag) reduction(+: total)"):
        if spins and omp_get_thread_num() == 0:
            raise Refused(0, reason="the flag stays clear")
        seen = 0
        while spins and omp_get_thread_num() == 32 and not seen:
            with omp("atomic read"):
                seen = flag[0]
        total += seen
    with omp("target teams distribute parallel for reduction(+: total)"):
        for i in range(10**14):
            total += vet(i, "raise") if i == 300 else i % 7
    return total


@pytest.mark.parametrize("spins", [True, False])
def test_an_exception_stops_threads_that_would_run_for_ever(device, spins):
    with pytest.raises(Refused):
        outlasts(np.zeros(1, int), spins)


def test_an_exception_outside_regions_has_no_note():
    with pytest.raises(KeyError) as caught:
        define("def f(n): raise KeyError(n)")(3)
    assert caught.value.args == (3,) and not hasattr(caught.value, "__notes__")


def test_a_host_functions_exception_reaches_the_caller_as_itself(device):
    RAISED.__traceback__ = None
    error, lines = caught_from(Refused, 0, "raise")
    assert error is RAISED
    assert lines == ["a[i] = vet(i, answer)", "raise RAISED"]
    check(fails, np.zeros(600), 0, "")


@pytest.mark.parametrize(
    ("answer", "kind", "text"),
    [("text", TypeError, "str, where int"), ("nothing", TypeError, "None, where int"), ("large", OverflowError, "9")],
)
def test_a_result_of_the_wrong_type_is_an_error(device, answer, kind, text):
    error, _ = caught_from(kind, 0, answer)
    assert f"'vet' returned {text}" in str(error) and __file__ in str(error)


def test_launching_on_the_device_that_waits_is_an_error(device):
    if device == "cpu":
        check(fails, np.zeros(600), 0, "launch")
    else:
        assert "kernel that called it waits" in str(caught_from(DeviceError, 0, "launch")[0])
        check(fails, np.zeros(600), 0, "")


def test_a_host_function_sees_the_callers_device_from_any_thread():
    @host
    def where() -> str:
        return str(offramp.current_device())

    @jit
    def f():
        with omp("parallel num_threads(3)"):
            note(where())

    received.clear()
    with offramp.device("vgpu:sm_61"):
        f()
    assert received == ["(('vgpu:sm_61',), {})"] * 3


def test_a_method_is_called_on_its_object():
    class Counter:
        total = 0

        @host
        def add(self, amount) -> int:
            self.total += amount
            return self.total

    counter = Counter()
    f = define("def f(n): return counter.add(n) + bound(1)", counter=counter, bound=host(counter.add))
    assert (f(2), f(3), counter.total) == (5, 13, 7)


def test_time_is_the_hosts(device):
    @jit
    def now():
        with omp("target map(from: seconds, nanoseconds)"):
            seconds, nanoseconds = time.time(), time.time_ns()
        return seconds, nanoseconds

    before = time.time()
    seconds, nanoseconds = now()
    assert before <= seconds <= nanoseconds / 1e9 + 1e-6 <= time.time() + 1e-6


@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        ("(x)", "has no return annotation"),
        ("(x) -> np.ndarray", "which compiled code cannot take"),
        ("(x) -> tuple[int, ...]", "which compiled code cannot take"),
        ("(x) -> 'Unknown'", "cannot be evaluated"),
        ("(x, y) -> int", "missing a required argument"),
    ],
)
def test_mistakes_are_refused(signature, cause):
    assert cause in str(refusal(define(f"@host\ndef g{signature}: pass\ndef f(): g(1)")))


def test_host_goes_on_functions():
    with pytest.raises(TypeError, match="goes on a Python function"):
        host(len)
