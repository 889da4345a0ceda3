"""The reference kernels as a Taichi user would write them, on NumPy arrays, which its CPU back end does not copy."""

import os

import numpy as np
import taichi as ti

ti.init(arch=ti.cpu, default_fp=ti.f64, offline_cache=False, log_level=ti.ERROR)
Array = ti.types.ndarray()


def returns_first(kernel):
    """A Taichi kernel cannot return an array."""

    def call(out, *inputs):
        kernel(out, *inputs)
        return out

    return call


@returns_first
@ti.kernel
def triad(a: Array, b: Array, c: Array, scale: float):
    for i in a:
        a[i] = b[i] + scale * c[i]


@ti.kernel
def pi(steps: int) -> float:
    width = 1.0 / steps
    area = 0.0
    for i in range(steps):
        x = (i + 0.5) * width
        area += 4.0 / (1.0 + x * x)
    return area * width


@ti.kernel
def total(x: Array) -> float:
    s = 0.0
    for i in x:
        s += x[i]
    return s


@ti.kernel
def dot(x: Array, y: Array) -> ti.f32:
    s = ti.f32(0.0)
    for i in x:
        s += x[i] * y[i]
    return s


@ti.func
def normal_cdf(x):
    """Taichi has no erf. This is formula 26.2.17 of Abramowitz and Stegun, which is good to seven digits."""
    t = 1 / (1 + 0.2316419 * abs(x))
    series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = 0.3989422804014327 * ti.exp(-0.5 * x * x) * series
    return ti.select(x > 0, 1 - tail, tail)


@returns_first
@ti.kernel
def black_scholes(price: Array, spot: Array, strike: Array, years: Array, rate: float, volatility: float):
    for i in price:
        spread = volatility * ti.sqrt(years[i])
        d = (ti.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
        price[i] = spot[i] * normal_cdf(d) - strike[i] * ti.exp(-rate * years[i]) * normal_cdf(d - spread)


@returns_first
@ti.kernel
def haversine(km: Array, lat1: Array, lon1: Array, lat2: Array, lon2: Array):
    for i in km:
        p = ti.sin(0.5 * (lat2[i] - lat1[i]))
        q = ti.sin(0.5 * (lon2[i] - lon1[i]))
        km[i] = 12742.0 * ti.asin(ti.sqrt(p * p + ti.cos(lat1[i]) * ti.cos(lat2[i]) * q * q))


@returns_first
@ti.kernel
def mandelbrot(counts: Array, limit: int):
    for i, j in counts:
        re, im = -2 + 3 * j / counts.shape[1], -1.5 + 3 * i / counts.shape[0]
        x, y, k = 0.0, 0.0, 0
        while k < limit and x * x + y * y <= 4.0:
            x, y = x * x - y * y + re, 2 * x * y + im
            k += 1
        counts[i, j] = k


@ti.kernel
def sweep(a: Array, b: Array):
    for i in range(1, a.shape[0] - 1):  # by rows: `ndrange` divides for every element
        for j in range(1, a.shape[1] - 1):
            b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def jacobi(a, b, sweeps):
    for _ in range(sweeps):
        sweep(a, b)
        a, b = b, a
    return a


@returns_first
@ti.kernel
def nbody(force: Array, x: Array, y: Array, z: Array, mass: Array):
    for i in x:
        fx, fy, fz = 0.0, 0.0, 0.0
        for j in range(x.shape[0]):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + 1e-3
            pull = mass[j] / (r2 * ti.sqrt(r2))
            fx += dx * pull
            fy += dy * pull
            fz += dz * pull
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


@returns_first
@ti.kernel
def matmul(c: Array, a: Array, b: Array):
    for i, j in c:
        s = 0.0
        for k in range(a.shape[1]):
            s += a[i, k] * b[k, j]
        c[i, j] = s


@returns_first
@ti.kernel
def spmv(y: Array, starts: Array, columns: Array, values: Array, x: Array):
    for i in y:
        s = 0.0
        for k in range(starts[i], starts[i + 1]):
            s += values[k] * x[columns[k]]
        y[i] = s


@ti.kernel
def count_by_rows(rows: Array, x: Array):
    share = (x.shape[0] - 1) // rows.shape[0] + 1
    for row in range(rows.shape[0]):
        for i in range(row * share, min((row + 1) * share, x.shape[0])):
            k = int(x[i] * rows.shape[1])
            rows[row, k] = rows[row, k] + 1  # `+=` would be atomic


def histogram(bins, x):
    # Atomic additions to the bins are many times slower than rows of counts. A thread takes 512 iterations or more.
    rows = np.zeros((512 * os.cpu_count(), len(bins)), np.int32)
    count_by_rows(rows, x)
    bins += rows.sum(axis=0)
    return bins


@returns_first
@ti.kernel
def softmax(out: Array, x: Array):
    for i in range(x.shape[0]):
        top = x[i, 0]
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        norm = ti.f32(0.0)
        for j in range(x.shape[1]):
            out[i, j] = ti.exp(x[i, j] - top)
            norm += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] = out[i, j] / norm
