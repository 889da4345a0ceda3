"""Complex numbers, float16 and random numbers, each beside the obvious alternative.

    OMP_NUM_THREADS=1 python benchmarks/value_types.py

Each figure is the best of interleaved rounds, in milliseconds.
"""

import timeit

import numpy as np

from offramp import jit, omp, random

ROUNDS, TURNS = 15, 256


@jit
def escape_with_reals(c):
    x = y = 0.0
    for turn in range(TURNS):
        x, y = x * x - y * y + c.real, 2 * x * y + c.imag
        if x * x + y * y > 4:
            return turn
    return TURNS


@jit
def escape_with_parts(c):
    z = 0j
    for turn in range(TURNS):
        z = z * z + c
        if z.real**2 + z.imag**2 > 4:
            return turn
    return TURNS


@jit
def escape_with_abs(c):
    z = 0j
    for turn in range(TURNS):
        z = z * z + c
        if abs(z) > 2:
            return turn
    return TURNS


@jit
def mandelbrot(escape, image):
    with omp("parallel for"):
        for i in range(len(image)):
            for j in range(len(image)):
                image[i, j] = escape(complex(2.5 * j / len(image) - 2, 2.5 * i / len(image) - 1.25))


@jit
def multiply_add(out, a, b):
    out[:] = a * b + a


@jit
def draw(distribution, out):
    with omp("parallel for"):
        for i in range(len(out)):
            out[i] = distribution(1, i)


def comparisons():
    """A name, our way, and the other."""
    generator, image, drawn = np.random.default_rng(0), np.zeros((512, 512), np.int32), np.zeros(10**6)
    for escape in (escape_with_parts, escape_with_abs):
        yield (
            f"{escape.__name__}, and with reals",
            lambda escape=escape: mandelbrot(escape, image),
            lambda: mandelbrot(escape_with_reals, image),
        )
    for dtype in (np.complex128, np.complex64, np.float16):
        arrays = generator.random((3, 10**5)).astype(dtype)
        yield (
            f"a * b + a of {dtype.__name__}, and NumPy",
            lambda arrays=arrays: multiply_add(*arrays),
            lambda arrays=arrays: multiply_add.py_func(*arrays),
        )
    yield "a million uniform, and NumPy", lambda: draw(random.uniform, drawn), lambda: generator.random(out=drawn)
    yield (
        "a million normal, and NumPy",
        lambda: draw(random.normal, drawn),
        lambda: generator.standard_normal(out=drawn),
    )


if __name__ == "__main__":
    for name, *ways in comparisons():
        ours, theirs = 1e3 * np.min([[timeit.timeit(way, number=1) for way in ways] for _ in range(ROUNDS)], axis=0)
        print(f"{name:40} {ours:8.2f} {theirs:8.2f}")
