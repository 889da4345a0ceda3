"""Times the 13 reference kernels beside Numba, in interleaved rounds, and checks every result."""

import argparse
import statistics
import time

import kernels
import numba_kernels
import numpy as np

import offramp

# Each runtime's threads spin for a while after a call. This lets them fall asleep before another's turn.
PAUSE = 0.02


def fresh(arguments):
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


def check(name, result, expected):
    # Numba adds a float32 sum in float32, from left to right, which is good to only a few digits.
    tolerance = 1e-9 if np.asarray(result).dtype != np.float32 else 0.1 if np.ndim(expected) == 0 else 1e-4
    np.testing.assert_allclose(result, expected, rtol=tolerance, atol=1e-9, err_msg=name)


def best_times(functions, arguments, rounds):
    """The least time that each function took, in milliseconds."""
    best = [float("inf")] * len(functions)
    for _ in range(rounds):
        for position, function in enumerate(functions):
            time.sleep(PAUSE)
            for _ in range(2):  # the first call wakes the threads and fills the caches
                start = time.perf_counter()
                function(*arguments)
                best[position] = min(best[position], 1e3 * (time.perf_counter() - start))
    return best


def compare(cases, rounds):
    """`cases` gives a name, the arguments, and our function followed by Numba's without and with fastmath."""
    print(f"{'ms':16}{'offramp':>9}{'Numba':>9}{'fastmath':>9}{'ratio':>9}{'fastmath':>9}")
    ratios = []
    for name, arguments, functions in cases:
        ours, *theirs = (function(*fresh(arguments)) for function in functions)
        check(name, ours, theirs[0])
        ours, *theirs = best_times(functions, arguments, rounds)
        ratios.append([peer / ours for peer in theirs])
        print(f"{name:16}" + "".join(f"{figure:9.2f}" for figure in (ours, *theirs, *ratios[-1])), flush=True)
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':43}" + "".join(f"{mean:9.2f}" for mean in means))


def options(description, names):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=names, metavar="KERNEL")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--device", default="cpu")
    return parser.parse_args()


if __name__ == "__main__":
    chosen = options(__doc__, kernels.NAMES)
    peers = [numba_kernels.compiled(fastmath) for fastmath in (False, True)]
    with offramp.device(chosen.device):
        compare(
            (
                (name, kernels.arguments(name), [getattr(kernels, name), *(peer[name] for peer in peers)])
                for name in chosen.names
            ),
            chosen.rounds,
        )
