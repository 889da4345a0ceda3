"""Compares the 13 reference kernels written in OpenACC with their OpenMP forms, and checks that they agree.

The figures are the best time on the CPU, and the warp instructions that the virtual GPU runs for small inputs.
"""

import statistics

import kernels
import numpy as np
import openacc_kernels
from gpu_counts import run_ours
from reference import best_times, fresh, options

import offramp


def instructions(function, arguments):
    _, launches, _ = run_ours(function, fresh(arguments))
    return sum(counters.warp_instructions for counters in launches)


def compare(name, rounds):
    """OpenMP's and OpenACC's milliseconds, then their instructions."""
    functions = [getattr(module, name) for module in (kernels, openacc_kernels)]
    counts = [instructions(function, kernels.arguments(name, small=True)) for function in functions]
    with offramp.device("cpu"):
        arguments = kernels.arguments(name, small=not rounds)
        np.testing.assert_allclose(*(function(*fresh(arguments)) for function in functions), rtol=1e-5, err_msg=name)
        return best_times(functions, arguments, rounds or 1), counts


if __name__ == "__main__":
    chosen = options(__doc__, kernels.NAMES)
    print(f"{'':16}{'CPU ms':>10}{'OpenACC':>10}{'ratio':>7}{'GPU instr.':>12}{'OpenACC':>10}{'ratio':>7}")
    ratios = []
    for name in chosen.names:
        times, counts = compare(name, chosen.rounds)
        ratios.append((times[1] / times[0], counts[1] / counts[0]))
        print(
            f"{name:16}{times[0]:10.2f}{times[1]:10.2f}{ratios[-1][0]:7.2f}"
            f"{counts[0]:12}{counts[1]:10}{ratios[-1][1]:7.2f}",
            flush=True,
        )
    on_cpu, on_gpu = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':36}{on_cpu:7.2f}{on_gpu:29.2f}")
