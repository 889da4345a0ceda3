"""Counts the PTX instructions that each math function executes on the virtual GPU, beside NVIDIA's libdevice.

    python benchmarks/libm_gpu.py [FUNCTION ...]

The count is of warp instructions for 32 results, so both sides of a divergent branch are paid for, less that of a
kernel that only copies or adds its arguments. A ratio above 1 means that offramp executes fewer. This is not a
time: a real GPU expands some instructions, such as division, into many.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from cuda_c import compile_ptx
from libm_cases import CASES, report

from offramp import device, jit, omp, vgpu

SIZE, BLOCK, WARP = 4096, 128, 32

IN_C = {
    "gamma": "tgamma(x[i])",
    "logaddexp": "fmax(x[i], y[i]) + log1p(exp(-fabs(x[i] - y[i])))",
}


def ours(function: Callable[..., Any], arguments: list[np.ndarray]) -> tuple[int, np.ndarray]:
    arity = len(arguments)

    @jit
    def fill(out, x, y):
        with omp("target teams distribute parallel for"):
            for i in range(len(out)):
                out[i] = function(x[i]) if arity == 1 else function(x[i], y[i])

    out, launch = np.empty_like(arguments[0]), vgpu.Module.launch_raw
    with device("vgpu"), mock.patch.object(vgpu.Module, "launch_raw", autospec=True, side_effect=launch) as spy:
        fill(out, arguments[0], arguments[-1])
    return spy.call_args.args[0].counters.warp_instructions, out


def theirs(expression: str, arguments: list[np.ndarray]) -> tuple[int, np.ndarray]:
    out = np.empty_like(arguments[0])
    real = "float" if out.dtype == np.float32 else "double"
    source = f"""extern "C" __global__ void fill({real} *out, const {real} *x, const {real} *y) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        out[i] = {expression};
    }}"""
    counters = vgpu.load(compile_ptx(source)).launch("fill", SIZE // BLOCK, BLOCK, out, arguments[0], arguments[-1])
    return counters.warp_instructions, out


def measure(name: str, dtype: Any) -> dict[str, float]:
    arguments = CASES[name].arguments(dtype, SIZE)
    is_unary = len(arguments) == 1
    call = IN_C.get(name, f"{name}(x[i])" if is_unary else f"{name}(x[i], y[i])")
    our_count, our_results = ours(CASES[name].function, arguments)
    their_count, their_results = theirs(call, arguments)
    tolerance = 64 * np.finfo(dtype).eps
    np.testing.assert_allclose(our_results, their_results, rtol=tolerance, atol=tolerance)

    our_count -= ours(dtype if is_unary else np.add, arguments)[0]
    their_count -= theirs("x[i]" if is_unary else "x[i] + y[i]", arguments)[0]
    return {"offramp": our_count * WARP / SIZE, "libdevice": their_count * WARP / SIZE}


if __name__ == "__main__":
    report(__doc__, "instructions", ["libdevice"], measure)
