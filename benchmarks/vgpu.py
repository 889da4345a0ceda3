"""How fast the virtual GPU runs CUDA C on one core, beside Numba's simulator and gcc -O2.

Times are the best of a few interleaved rounds of this thread's CPU time, with the data already on the device.
"""

import ctypes
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cuda_c import TILED_MATMUL, compile_ptx

from offramp import vgpu

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
from numba import cuda

ROUNDS = 5
N = 1 << 20
SIDE = 256

SOURCE = """
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL naive_matmul(const float* a, const float* b, float* c, int n) {
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

KERNEL saxpy(const float* a, const float* b, float* c, int n) {
    if (INDEX < n) c[INDEX] = 2 * a[INDEX] + b[INDEX];
}

KERNEL libm(const float* a, const float* b, float* c, int n) {
    if (INDEX < n) c[INDEX] = exp(double(a[INDEX])) * sin(double(b[INDEX]));
}

KERNEL reduction(const float* a, const float* b, float* c, int n) {
    __shared__ float sums[8];
    float sum = INDEX < n ? a[INDEX] * b[INDEX] : 0;
    for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(-1, sum, distance);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) for (int warp = 0; warp < 8; warp++) c[blockIdx.x] += sums[warp];
}

KERNEL histogram(const float* a, const float* b, float* c, int n) {
    if (INDEX < n) atomicAdd(c + int(a[INDEX] * 255), 1);
}
"""

C_MATMUL = """
void matmul(const float* a, const float* b, float* c, int n) {
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) {
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
            c[row * n + column] = sum;
        }
}"""

A, B = np.random.default_rng(0).random((2, N), np.float32)
PRODUCT = (A[: SIDE**2].reshape(SIDE, SIDE) @ B[: SIDE**2].reshape(SIDE, SIDE)).ravel()
SQUARE, LINE = ((SIDE // 16,) * 2, (16, 16), SIDE), (N // 256, 256, N)
KERNELS = {
    "tiled_matmul": (SQUARE, PRODUCT),
    "naive_matmul": (SQUARE, PRODUCT),
    "saxpy": (LINE, 2 * A + B),
    "libm": (LINE, np.exp(A) * np.sin(B)),
    "reduction": (LINE, (A * B).reshape(-1, 256).sum(axis=1)),
    "histogram": (LINE, np.bincount((A * 255).astype(int))),
}


def timed(action):
    start = time.thread_time()
    result = action()
    return time.thread_time() - start, result


def launcher(name, checks):
    """A function that runs a kernel, checks its answer, and gives the time and the counters."""
    (grid, block, n), expected = KERNELS[name]
    gpu = vgpu.VirtualGpu(checks=checks)
    module, addresses = gpu.load(compile_ptx(TILED_MATMUL + SOURCE)), [gpu.allocate(4 * N) for _ in range(3)]

    def launch():
        out = np.zeros(N, np.float32)
        for address, array in zip(addresses, (A, B, out), strict=True):
            gpu.write(address, array.ctypes.data, array.nbytes)
        measured = timed(lambda: module.launch_raw(name, grid, block, struct.pack("QQQi", *addresses, n)))
        gpu.read(out.ctypes.data, addresses[2], out.nbytes)
        np.testing.assert_allclose(out[: len(expected)], expected, rtol=1e-4)
        return measured

    return launch


def gcc_matmul(folder):
    library = f"{folder}/matmul.so"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", library], input=C_MATMUL, text=True, check=True)
    out = np.zeros(N, np.float32)
    return lambda: timed(lambda: ctypes.CDLL(library).matmul(A.ctypes, B.ctypes, out.ctypes, SIDE))


def simulator_threads_per_second():
    @cuda.jit
    def saxpy(a, b, c):
        i = cuda.grid(1)
        if i < len(c):
            c[i] = 2 * a[i] + b[i]

    out, start = np.zeros(8192, np.float32), time.process_time()  # it starts a Python thread for each GPU thread
    saxpy[len(out) // 256, 256](A[: len(out)], B[: len(out)], out)
    return len(out) / (time.process_time() - start)


def load_seconds(folder):
    """Of a module of 10,000 instructions, in a new process whose disk cache is warm: first load, and second."""
    calls = ["sin", "exp", "log", "erf", "atan", "cbrt", "sinf", "tanhf", "asinf", "log1pf"]
    for count in range(100, 1000, 10):
        body = "".join(f"x[{i}] = {calls[i % len(calls)]}(x[{i + 1}]);" for i in range(count))
        text = compile_ptx(f'extern "C" __global__ void many(double* x) {{ {body} }}')
        if sum(line.lstrip()[:1] not in "./" and line.endswith(";") for line in text.splitlines()) >= 10_000:
            break
    Path(folder, "large.ptx").write_text(text)
    script = f"""if True:
        import time
        from offramp import vgpu
        text = open({f"{folder}/large.ptx"!r}).read()
        for _ in range(2):
            start = time.thread_time()
            vgpu.load(text)
            print(time.thread_time() - start)"""
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(1 + ROUNDS)]
    return np.array(runs[1:], float).min(axis=0)


def main():
    with tempfile.TemporaryDirectory() as folder:
        contenders = {(name, checks): launcher(name, checks) for name in KERNELS for checks in ("memory", "all")}
        contenders["gcc"] = gcc_matmul(folder)
        rounds = [{key: run() for key, run in contenders.items()} for _ in range(ROUNDS)]
        first_load, second_load = load_seconds(folder)
    seconds = {key: min(results[key][0] for results in rounds) for key in contenders}

    print("Billions of thread-instructions a second\n")
    print("| Kernel | Memory checks | All checks | Lane use |\n|---|--:|--:|--:|")
    for name in KERNELS:
        counters = rounds[0][name, "all"][1]
        rates = [f"{counters.thread_instructions / seconds[name, checks] / 1e9:.2f}" for checks in ("memory", "all")]
        print(f"| {name} | {' | '.join(rates)} | {counters.lane_use:.0%} |")
    simulated = simulator_threads_per_second()
    print(f"\ngcc -O2 takes {seconds['gcc'] * 1e3:.1f} ms for the matrix product")
    print(f"Numba's simulator runs {simulated:,.0f} threads of saxpy a second")
    for checks in ("memory", "all"):
        slower, faster = seconds["tiled_matmul", checks] / seconds["gcc"], N / seconds["saxpy", checks] / simulated
        print(f"checks={checks!r}: {slower:.1f} times as long as gcc, {faster:,.0f} times as fast as the simulator")
    print(f"The race checker takes {rounds[0]['saxpy', 'all'][1].checker_bytes / (12 * N):.2f} times saxpy's data")
    print(f"10,000 instructions load in {first_load:.3f} s in a new process, and again in {second_load:.3f} s")


if __name__ == "__main__":
    main()
