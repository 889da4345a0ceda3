"""Kernels on signals, images and grids: filters, stencils and resampling."""

import math

import numpy as np

from offramp import omp


def fir_filter(out, x, taps):
    with omp("parallel for"):
        for i in range(len(out)):
            s = 0.0
            for k in range(len(taps)):
                s += taps[k] * x[i + k]
            out[i] = s
    return out


def padded_convolve(out, image, weights):
    height, width = image.shape
    half = len(weights) // 2
    with omp("parallel for"):
        for i in range(height):
            for j in range(width):
                s = np.float32(0)
                for p in range(-half, half + 1):
                    for q in range(-half, half + 1):
                        if 0 <= i + p < height and 0 <= j + q < width:
                            s += image[i + p, j + q] * weights[p + half, q + half]
                out[i, j] = s
    return out


def colour_blur(out, a):
    with omp("parallel for"):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                for c in range(a.shape[2]):
                    round_it = a[i - 1, j, c] + a[i + 1, j, c] + a[i, j - 1, c] + a[i, j + 1, c]
                    out[i, j, c] = round_it * np.float32(0.25)
    return out


def small_stencil(out, a):
    with omp("parallel for"):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                for k in range(1, a.shape[2] - 1):
                    across = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
                    out[i, j, k] = across + a[i, j, k - 1] + a[i, j, k + 1]
    return out


def periodic_upwind(out, a):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[i, j] = a[i - 1, j] + a[i, j - 1] - 2 * a[i, j]  # the index -1 wraps round
    return out


def flat_stencil(out, a, n):
    with omp("parallel for"):
        for k in range(n * n):
            i, j = k // n, k % n
            if 0 < i < n - 1 and 0 < j < n - 1:
                out[k] = a[k - 1] + a[k + 1] + a[k - n] + a[k + n]
    return out


def max_pool(out, a):
    with omp("parallel for"):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] = max(a[2 * i, 2 * j], a[2 * i, 2 * j + 1], a[2 * i + 1, 2 * j], a[2 * i + 1, 2 * j + 1])
    return out


def rotate(out, a, angle):
    n = len(a)
    cosine, sine = math.cos(angle), math.sin(angle)
    with omp("parallel for"):
        for i in range(n):
            for j in range(n):
                x, y = cosine * i - sine * j, sine * i + cosine * j
                p, q = math.floor(x), math.floor(y)
                if 0 <= p < n - 1 and 0 <= q < n - 1:
                    u, v = x - p, y - q
                    upper = (1 - v) * a[p, q] + v * a[p, q + 1]
                    lower = (1 - v) * a[p + 1, q] + v * a[p + 1, q + 1]
                    out[i, j] = (1 - u) * upper + u * lower
    return out


def recolour(out, image, palette):
    with omp("parallel for"):
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                out[i, j] = palette[image[i, j]]
    return out


def _out_and_in(*shape):
    return np.zeros(shape, np.float32), rng.random(shape, np.float32)


rng = np.random.default_rng(3)
CASES = {
    fir_filter: lambda n=10**6: (np.zeros(n), rng.random(n + 30), rng.random(31)),
    padded_convolve: lambda n=600: (*_out_and_in(n, n), rng.random((5, 5), np.float32)),
    colour_blur: lambda n=500: _out_and_in(n, n, 3),
    small_stencil: lambda n=40: _out_and_in(n, n, n),
    periodic_upwind: lambda n=700: (np.zeros((n, n)), rng.random((n, n))),
    flat_stencil: lambda n=700: (np.zeros(n * n), rng.random(n * n), n),
    max_pool: lambda n=500: (np.zeros((n, n), np.float32), rng.random((2 * n, 2 * n), np.float32)),
    rotate: lambda n=700: (*_out_and_in(n, n), 0.3),
    recolour: lambda n=1000: (
        np.zeros((n, n), np.uint8),
        rng.integers(0, 256, (n, n), np.uint8),
        rng.integers(0, 256, 256, np.uint8),
    ),
}
