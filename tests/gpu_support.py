"""Running an expression in every lane of a warp, and handing PTX to NVIDIA's assembler."""

import subprocess
import tempfile
import textwrap
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from support import define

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
    ptxas = files(pytest.importorskip("nvidia.cuda_nvcc")) / "bin" / "ptxas"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.ptx").write_text(ptx)
        command = [ptxas, f"-arch={arch}", "-O0", "module.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stderr or f"exit status {done.returncode}" if done.returncode else ""
