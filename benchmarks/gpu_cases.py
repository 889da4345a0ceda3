"""The GPU benchmarks' cases: each kernel with its inputs, and the launches that do the same with `baseline.cu`."""

import inspect
import linecache
from pathlib import Path
from typing import NamedTuple

import kernels
import more_kernels
import numpy as np
from cuda_c import compile_ptx

import offramp

REFERENCE = kernels.NAMES
OTHERS = (
    *("stencil_3d", "convolve_2d", "clamped_blur", "life", "nearest", "collatz", "count_primes", "hash_chain"),
    *("kepler", "interpolate", "binary_search", "row_sums", "distances", "transpose", "to_grey", "gaussians"),
)
BLOCK, TILE = 256, (32, 8, 1)
ELEMENTS, SIDE = 40_000, 128


def baseline_ptx(fastmath, arch="sm_90"):
    source = Path(__file__).with_name("baseline.cu").read_text()
    return compile_ptx(source, arch, () if fastmath else ("-fmad=false",), "baseline.cu")


def ours(name, fastmath=False):
    """The other kernels are marked for the host's threads, on their outer loops. Here that mark is offloaded."""
    module = kernels if name in REFERENCE else more_kernels
    function = getattr(module, name)
    if module is more_kernels:
        source, file = (
            inspect.getsource(function).replace('"parallel', '"target teams distribute parallel'),
            f"<{name}>",
        )
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        namespace = dict(vars(module))
        exec(compile(source, file, "exec"), namespace)
        function = namespace[name]
    return offramp.jit(function, fastmath=fastmath)


def arguments(name):
    if name in REFERENCE:
        return kernels.arguments(name)
    return more_kernels.CASES[getattr(more_kernels, name)]()


def shrunk(name):
    """Inputs for the virtual GPU, which stands for one multiprocessor of a large one."""
    given = arguments(name) if name != "spmv" else None
    match name:
        case "pi" | "count_primes":
            return (ELEMENTS if name == "pi" else 5000,)
        case "spmv":
            rng, rows = np.random.default_rng(1), 4096
            starts = np.concatenate([[0], np.cumsum(rng.integers(8, 41, rows))]).astype(np.int32)
            return (
                np.zeros(rows),
                starts,
                rng.integers(0, rows, starts[-1], np.int32),
                rng.random(starts[-1]),
                rng.random(rows),
            )
        case "jacobi":
            return *(grid[:SIDE, :SIDE].copy() for grid in given[:2]), 2
        case "mandelbrot":
            return given[0][:SIDE, :SIDE].copy(), given[1]
        case "convolve_2d":
            return given[0][:SIDE, :SIDE].copy(), given[1][: SIDE + 6, : SIDE + 6].copy(), given[2]
    limits = {
        "nbody": (256, 3), "matmul": (96, 96), "softmax": (32, 1024), "stencil_3d": (34, 34, 66), "nearest": (2048, 4),
        "collatz": (2048,), "hash_chain": (2048,), "kepler": (8192,), "row_sums": (256, 500), "gaussians": (4096,),
    }.get(name, (ELEMENTS,) if given[0].ndim == 1 else (SIDE, SIDE, 3))  # fmt: skip
    return tuple(
        each[tuple(map(slice, limits[: each.ndim]))].copy() if isinstance(each, np.ndarray) else each for each in given
    )


class Launch(NamedTuple):
    grid: tuple
    block: tuple
    arguments: tuple  # arrays, and NumPy scalars


def _over(sizes, *arguments):
    """One thread for each element. `sizes` start with the slowest axis; an int is C's."""
    block = TILE if len(sizes) > 1 else (BLOCK, 1, 1)
    grid = tuple(-(-size // threads) for size, threads in zip((*sizes[::-1], 1, 1), block, strict=False))
    as_c = {int: np.int32, float: np.float64}
    return Launch(grid, block, tuple(as_c.get(type(each), lambda same: same)(each) for each in arguments))


def baseline(name, *given):
    """The launches, the array that then holds the result, and a factor for that."""
    first, *rest = given
    match name:
        case "pi":
            area = np.zeros(1)
            return [_over([first], area, 1 / first, first)], area, 1 / first
        case "count_primes":
            count = np.zeros(1, np.int64)
            return [_over([first], count, first)], count, 1
        case "total" | "dot":
            total = np.zeros(1, first.dtype)
            return [_over(first.shape, total, *given, len(first))], total, 1
        case "jacobi":
            pair, sweeps = given[:2], given[2]
            inner = [size - 2 for size in first.shape]
            launches = [_over(inner, pair[1 - sweep % 2], pair[sweep % 2], *first.shape) for sweep in range(sweeps)]
            return launches, pair[sweeps % 2], 1
        case "softmax":
            launch = _over([len(first) * BLOCK], *given, first.shape[1])
        case "histogram":
            launch = _over(rest[0].shape, *given, len(first), len(rest[0]))
        case "nbody":
            launch = _over([len(first)], *given, len(first))
        case _:
            launch = _over(first.shape, *given, *_sizes(name, first, *rest))
    return [launch], first, 1


def _sizes(name, out, *inputs):
    match name:
        case "matmul":
            return *out.shape, inputs[0].shape[1]
        case "convolve_2d" | "nearest":
            return *out.shape, *inputs[1].shape
        case "interpolate" | "binary_search" | "gaussians":
            return len(inputs[1]), len(out)
        case "row_sums" | "distances":
            return inputs[0].shape
    return out.shape


def check(name, result, expected):
    # A float32 sum by atomics, as the baseline's, is good to only a few digits.
    is_single = np.asarray(expected).dtype == np.float32
    tolerance = 1e-9 if not is_single else 1e-3 if np.size(expected) == 1 else 1e-4
    if name in ("mandelbrot", "to_grey"):  # a fused product changes a few values
        assert np.mean(result != expected) < 2e-3, name
    else:
        np.testing.assert_allclose(np.squeeze(result), np.squeeze(expected), rtol=tolerance, atol=1e-9, err_msg=name)
