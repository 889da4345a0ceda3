"""Round trips to Python and printed lines a second, beside plain Python's own calls and `print`.

    python benchmarks/host_calls.py [DEVICE...]

Lines go to the null device through an ordinary buffered text file. Each figure is the best of interleaved rounds.
"""

import contextlib
import os
import sys
import time

import offramp
from offramp import host, jit, omp

ROUNDS = 5


@host
def successor(n) -> int:
    return n + 1


@jit
def calls_from_one_thread(n):
    with omp("target map(from: count)"):
        count = 0
        while count < n:
            count = successor(count)
    return count


@jit
def calls_from_all_threads(n):
    total = 0
    with omp("target teams distribute parallel for reduction(+: total)"):
        for i in range(n):
            total += successor(i)
    return total


@jit
def lines_from_one_thread(n):
    with omp("target"):
        for i in range(n):
            print("step", i, i * 0.25)


@jit
def lines_from_all_threads(n):
    with omp("target teams distribute parallel for"):
        for i in range(n):
            print("step", i, i * 0.25)


@jit
def formatted_lines_from_all_threads(n):
    with omp("target teams distribute parallel for"):
        for i in range(n):
            print(f"step {i:8d} of {n}: {i / n:.3f}")


CASES = {
    calls_from_one_thread: 20_000,
    calls_from_all_threads: 100_000,
    lines_from_one_thread: 20_000,
    lines_from_all_threads: 200_000,
    formatted_lines_from_all_threads: 200_000,
}


def seconds_each(function, count):
    start = time.perf_counter()
    function(count)
    return (time.perf_counter() - start) / count


def measure(case, count):
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
        case(100)
        rounds = [(seconds_each(case, count), seconds_each(case.py_func, count)) for _ in range(ROUNDS)]
    return map(min, zip(*rounds, strict=True))


def main():
    print(f"{'':34}{'device':12}{'a second':>12}{'us each':>10}{'Python us':>11}{'ratio':>8}")
    for name in sys.argv[1:] or offramp.devices():
        for case, count in CASES.items():
            with offramp.device(name):
                ours, theirs = measure(case, count)
            title = case.__name__.replace("_", " ")
            print(f"{title:34}{name:12}{1 / ours:12,.0f}{ours * 1e6:10.2f}{theirs * 1e6:11.2f}{ours / theirs:8.1f}")


if __name__ == "__main__":
    main()
