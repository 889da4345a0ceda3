"""The method that the benchmarks share: contestants take turns, and the best time counts. It needs only NumPy."""

import argparse
import functools
import itertools
import math
import time

import numpy as np

# In seconds. The last contestant's threads spin after its calls, PyOMP's for 0.2, and are asleep by the end of the
# pause and the warm-up. Memory takes 0.1 under load to reach its full speed.
PAUSE, WARM_UP, TIMED = 0.05, 0.15, 0.05
SHORTEST_SAMPLE = 1e-4  # quicker calls are timed in batches


def fresh(arguments):
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


def turn(function, arguments):
    """Calls the function again and again. Gives the least time for a call after the warm-up, in milliseconds."""
    batch = 1
    for duration in (WARM_UP, TIMED):
        best, end = math.inf, time.perf_counter() + duration
        while (start := time.perf_counter()) < end or best == math.inf:
            for _ in itertools.repeat(None, batch):
                function(*arguments)
            elapsed = time.perf_counter() - start
            best = min(best, elapsed / batch)
            if elapsed < SHORTEST_SAMPLE:
                batch *= 2
    return 1e3 * best


def race(turns, rounds):
    """The least that each of `turns` gave, a time or a list of times, in interleaved rounds."""
    best = [math.inf] * len(turns)
    for _ in range(rounds):
        for position, take_turn in enumerate(turns):
            time.sleep(PAUSE)
            best[position] = np.minimum(best[position], take_turn())
    return best


def best_times(functions, arguments, rounds):
    return race([functools.partial(turn, function, arguments) for function in functions], rounds)


def agree(result, expected, is_rough=False):
    """Whether two results differ by rounding alone. A rough one comes from fast math."""
    result, expected = np.asarray(result), np.asarray(expected)
    if result.shape != expected.shape:
        return False
    if np.array_equal(result, expected):
        return True
    if expected.dtype.kind != "f":  # a fused multiplication changes a few of Mandelbrot's counts
        return is_rough and np.mean(result != expected) < 1e-3
    if expected.dtype == np.float32 and expected.ndim == 0:
        return np.allclose(result, expected, rtol=0.1)  # the peers add millions of values in float32, left to right
    tolerance = 1e-5 if is_rough or expected.dtype == np.float32 else 1e-9
    return np.allclose(result, expected, rtol=tolerance, atol=tolerance)


def options(description, names):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=names, metavar="KERNEL")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--device", default="cpu")
    return parser.parse_args()
