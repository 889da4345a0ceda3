"""What OpenMP's constructs cost on the CPU, beside libgomp's (`gcc -fopenmp`), in interleaved rounds."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from offramp import jit, omp, omp_get_thread_num

ROUNDS = 5


@jit
def parallel(cells, n):
    for _ in range(n):
        with omp("parallel"):
            cells[8 * (omp_get_thread_num() % 8)] += 1
    return 0


@jit
def barrier(cells, n):
    with omp("parallel"):
        for _ in range(n):
            omp("barrier")
    return 0


@jit
def reduction(cells, n):
    total = 0
    for _ in range(n):
        with omp("parallel reduction(+: total)"):
            total += omp_get_thread_num()
    return total


@jit
def dynamic(cells, n):
    total = 0
    with omp("parallel for schedule(dynamic) reduction(+: total)"):
        for k in range(n):
            total += k
    return total


@jit
def tasks(cells, n):
    with omp("parallel"), omp("single"):
        for k in range(n):
            with omp("task"):
                cells[8 * (omp_get_thread_num() % 8)] += k
    return 0


@jit
def fibonacci(n):
    if n < 2:
        return n
    with omp("task shared(a)"):
        a = fibonacci(n - 1)
    with omp("task shared(b)"):
        b = fibonacci(n - 2)
    omp("taskwait")
    return a + b


@jit
def recursive_tasks(cells, n):
    with omp("parallel"), omp("single"):
        total = fibonacci(n)
    return total


# Each with its argument, and the number of operations that it makes.
CASES = [
    *((function, 50_000, 50_000) for function in (parallel, barrier, reduction)),
    *((function, 500_000, 500_000) for function in (dynamic, tasks)),
    (recursive_tasks, 25, 2 * 121_392),
]


def ours(function, n):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = function(np.zeros(64), n)
        times.append(time.perf_counter() - start)
    return result, min(times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "overheads")
        subprocess.run(["gcc", "-O2", "-fopenmp", Path(__file__).with_suffix(".c"), "-o", program], check=True)
        print(f"{'ns each':16}{'offramp':>9}{'libgomp':>9}{'ratio':>9}")
        for function, n, operations in CASES:
            best = np.full(2, np.inf)
            for _ in range(ROUNDS):
                result, own_time = ours(function, n)
                time.sleep(0.01)  # until our workers sleep
                expected, their_time = subprocess.check_output([program, function.__name__, str(n)], text=True).split()
                assert result == int(expected)
                best = np.minimum(best, [own_time, float(their_time)])
            each = 1e9 * best / operations
            print(f"{function.__name__:16}{each[0]:9.0f}{each[1]:9.0f}{each[1] / each[0]:9.2f}", flush=True)


if __name__ == "__main__":
    main()
