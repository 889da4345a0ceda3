"""Files, and strings that are not known until run time, on every device."""

import gc
import io
import os
import sys
import tracemalloc

import numpy as np
import pytest
from support import check, define, refusal

import offramp
from offramp import jit, omp


@jit
def round_trip(folder, name, a, back):
    path = f"{folder}/{name}"
    with omp("target map(from: total, head, size)"):
        with open(path + ".txt", "w", encoding="utf-8") as text, open(path, "w+b") as binary:
            for i in range(50):
                text.write(f"{i},{a[i]:.3f},é\n")
            print("# end", len(a), file=text)
            size = binary.write(a) + binary.write(b"tail")
            binary.seek(a.itemsize)
            size += binary.readinto(back) + binary.tell() + len(binary.read(3)) + binary.read()[-1]
        total = 0.0
        file = open(path + ".txt", encoding="utf-8")
        head = file.readline().strip()
        for line in file:
            if line.startswith("#"):
                continue
            index, value, _ = line.split(",")
            total += int(index) * float(value)
        file.seek(0)
        total += len(file.read()) + (file.readline() == "") + text.closed
        file.close()
    return total, head, size


def test_files_hold_what_python_would_write(device, tmp_path):
    a = np.random.default_rng(1).random(20_000)
    ours, theirs = np.zeros((2, len(a) - 2))
    assert round_trip(tmp_path, "ours", a, ours) == round_trip.py_func(tmp_path, "theirs", a, theirs)
    np.testing.assert_array_equal(ours, a[1:-1])
    for suffix in ("", ".txt"):
        assert (tmp_path / f"ours{suffix}").read_bytes() == (tmp_path / f"theirs{suffix}").read_bytes()


@jit
def log_all(path, source, n, bad):
    log = open(path, "w")
    with omp("target teams distribute parallel for"):
        for i in range(n):
            log.write(f"{i}\n")
    with omp("target"):
        other = open(path + "2", "w")
        other.write("unflushed")
        with open(source) as file:
            other.write(file.read())
        assert not bad


def open_files(folder):
    files = (each for each in gc.get_objects() if type(each) is io.FileIO)
    return [file for file in files if str(folder) in str(file.name) and not file.closed]


def test_files_are_flushed_and_closed_however_the_call_ends(device, tmp_path):
    path, source = tmp_path / "log", tmp_path / "source"
    with pytest.raises(FileNotFoundError) as caught:
        log_all(str(path), str(source), 300, False)
    assert caught.value.filename == str(source)
    assert caught.traceback[-1].lineno + 1 == log_all.py_func.__code__.co_firstlineno + 9
    assert sorted(map(int, path.read_text().split())) == list(range(300))
    assert (tmp_path / "log2").read_text() == "unflushed"
    source.write_text(" and more")
    with pytest.raises(AssertionError) as caught:
        log_all(str(path), str(source), 0, True)
    assert (tmp_path / "log2").read_text() == "unflushed and more"
    log_all(str(path), str(source), 0, False)
    assert not open_files(tmp_path)


def test_with_closes_on_every_way_out(tmp_path):
    @jit
    def f(path, stream):
        for i in range(5):
            with open(path / f"{i}", "w") as file:
                file.write("x" * i)
                if i == 1:
                    continue
                if i == 3:
                    break
        for i in range(4):
            with open(path / str(i)) as file:
                stream.write(file.read() + ";")
        sys.stdout.flush()
        with open(path / "3") as file:
            return file, open(path / "2")

    stream = io.StringIO()
    closed, kept = f(tmp_path, stream)
    assert stream.getvalue() == ";x;xx;xxx;" and closed.closed
    with kept:
        assert kept.read() == "xx"


def test_a_string_is_compiled_in_only_if_it_must_be():
    @jit
    def f(label, dtype, mode):
        if (mode or "size") == "size":
            return f"{label}: {np.zeros(2, dtype).nbytes}"
        return label, len(label)

    with offramp.profile(show=False) as profile:
        check(f, "a", "f4", "size")
        compiling = profile.compile_seconds
        for label in ("b", "", "c" * 10_000):
            check(f, label, "f4", "size")
    assert profile.compile_seconds == compiling > 0
    check(f, "a", "f8", "size")
    assert f("abc", "f8", "other") == ("abc", 3)


def test_strings_behave_as_pythons():
    @jit
    def f(text, n):
        data = text.encode()
        words, joined, last = text.split(), "", "none"
        for position, word in enumerate(words):
            if word.isdigit() or "x" in word:
                joined += word.upper()[::-1] + str(position)
            last = word if word > last else last
        key, _, value = text.partition("=")
        assert isinstance(key, str) and type(data) is bytes
        found = key in ("a", "b"), (key, 1) == ("a", 1), key != value, bool(value), value or "empty"
        return (
            joined,
            last,
            found,
            "-".join(words[1:]),
            text[n],
            data.decode() * 2,
            data[0],
            ord(text[0]),
            np.int8(str(n)),
        )

    for text in ("a=12 xyz 345 zebra", "plain"):
        assert f(text, -1) == f.py_func(text, -1)
    check(f, "short", 99)


@jit
def share(name, n):
    last, marks = "", ""
    with omp("target teams distribute parallel for lastprivate(last) map(tofrom: marks)"):
        for i in range(n):
            last = f"{name}{i}"
            with omp("critical"):
                marks += name
    with omp("target parallel num_threads(4)"):
        with omp("single"):
            for i in range(n):
                label = last + str(i)
                with omp("task"):
                    print(label)
    return last, marks


def test_threads_share_strings_as_they_do_numbers(device, capsys):
    assert share("x", 70) == ("x69", "x" * 70)
    assert sorted(capsys.readouterr().out.split()) == sorted(f"x69{i}" for i in range(70))


def test_a_loop_lets_go_of_its_strings_and_files(tmp_path):
    @jit
    def f(path, n, sink):
        total, text = 0, ""
        for i in range(n):
            line = f"{i:1000}"
            text = line[:500] + text[:5]
            total += len(line) + len(open(path).read())
        with omp("parallel num_threads(1)"):
            for i in range(n):
                with omp("task if(False)"):
                    own = f"{i:1000}"
                    sink.write(own)
        return total, text

    (tmp_path / "a").write_text("abc")
    with open(os.devnull, "w") as sink:
        f(tmp_path / "a", 1, sink)
        tracemalloc.start()
        result = f(tmp_path / "a", 2000, sink)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert result == (2000 * 1003, " " * 505) and peak < 300_000


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("open(s, f'{n}')", "mode must be a string that is known at compile time"),
        ("open(s).redline()", "did you mean 'readline'"),
        ("s.uper()", "did you mean 'upper'"),
        ("s + n", "does not apply to"),
        ("np.zeros(3, f'f{n}')", "cannot take a string"),
        ("\n t = str(n)\n with omp('parallel reduction(+: t)'): t += s", "a string, which '+' cannot reduce"),
        ("\n with omp('parallel'):\n  with omp('atomic'): s += 'x'", "not on a string"),
        ("open(s).name", "attribute 'name' of a text file"),
    ],
)
def test_mistakes_are_refused(statement, cause):
    assert cause in str(refusal(define(f"def f(s, n): {statement}"), "name", 4))
