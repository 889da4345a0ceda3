"""Running an expression in every lane of a warp, and handing PTX to NVIDIA's assembler."""

import textwrap
import time

import numpy as np
from support import define, run_ptxas

from offramp import gpu

LANES = np.arange(32)


def kernel(body, threads=32, **names):
    """`f(out, x)`, which runs the body in each thread `i` of one team."""
    return define(
        "def f(out, x):\n"
        f"    with omp('target parallel num_threads({threads})'):\n"
        "        i = omp_get_thread_num()\n" + textwrap.indent(textwrap.dedent(body), " " * 8),
        time=time,
        ALL=gpu.FULL_MASK,
        **names,
    )


def in_each_lane(expressions, x=LANES, dtype=np.int64):
    """A row for each expression, which may use the lane's number `i` and its element `v`."""
    out = np.zeros((len(expressions), 32), dtype)
    kernel("v = x[i]\n" + "".join(f"out[{row}, i] = {text}\n" for row, text in enumerate(expressions)))(out, x)
    return out


def assembler_errors(ptx, arch):
    """What ptxas has against some PTX; "" if it takes it."""
    result = run_ptxas(ptx, arch, "-O0")
    return result.stderr or f"exit status {result.returncode}" if result.returncode else ""
