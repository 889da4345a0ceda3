"""Times programs in ordinary NumPy with only `@jit` added, beside NumPy itself and Numba, and checks every result."""

import statistics
import time
import warnings

import numba
import numpy as np
from polybench_programs import PROGRAMS
from reference import fresh, options

import offramp

# NumPy and Numba each have a BLAS, whose threads spin after a call. This lets them fall asleep before another's turn.
PAUSE = 0.1


def timed(function, arguments):
    """The result, and the time in milliseconds. The programs change their arguments, so each call gets its own."""
    copies = fresh(arguments)
    start = time.perf_counter()
    result = function(*copies)
    return result, 1e3 * (time.perf_counter() - start)


def best_times(name, rounds):
    """Ours, NumPy's and Numba's."""
    program, make_arguments = PROGRAMS[name]
    arguments, functions = make_arguments(), (offramp.jit(program), program, numba.njit(program))
    expected = program(*fresh(arguments))
    best = [float("inf")] * len(functions)
    for _ in range(rounds):
        for position, function in enumerate(functions):
            time.sleep(PAUSE)
            for _ in range(3):  # the first call wakes BLAS's threads, or compiles
                result, elapsed = timed(function, arguments)
                best[position] = min(best[position], elapsed)
            np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-9, err_msg=name)
    return best


def main():
    chosen = options(__doc__, list(PROGRAMS))
    warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
    print(f"{'ms':16}{'offramp':>9}{'NumPy':>9}{'Numba':>9}{'x NumPy':>9}{'x Numba':>9}")
    ratios = []
    with offramp.device(chosen.device):
        for name in chosen.names:
            ours, *theirs = best_times(name, chosen.rounds)
            ratios.append([peer / ours for peer in theirs])
            print(f"{name:16}" + "".join(f"{figure:9.2f}" for figure in (ours, *theirs, *ratios[-1])), flush=True)
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':43}" + "".join(f"{mean:9.2f}" for mean in means))


if __name__ == "__main__":
    main()
