"""The reference kernels as a PyOMP user would write them."""

import math

import numpy as np
from numba.openmp import njit, omp_get_max_threads
from numba.openmp import openmp_context as openmp


@njit
def triad(a, b, c, scale):
    with openmp("parallel for"):
        for i in range(len(a)):
            a[i] = b[i] + scale * c[i]
    return a


@njit
def pi(steps):
    width = 1.0 / steps
    area = 0.0
    with openmp("parallel for reduction(+:area)"):
        for i in range(steps):
            x = (i + 0.5) * width
            area += 4.0 / (1.0 + x * x)
    return area * width


@njit
def total(x):
    s = 0.0
    with openmp("parallel for reduction(+:s)"):
        for i in range(len(x)):
            s += x[i]
    return s


@njit
def dot(x, y):
    s = np.float32(0)
    with openmp("parallel for reduction(+:s)"):
        for i in range(len(x)):
            s += x[i] * y[i]
    return s


@njit
def normal_cdf(x):
    return 0.5 + 0.5 * math.erf(x * 0.7071067811865476)


@njit
def black_scholes(price, spot, strike, years, rate, volatility):
    with openmp("parallel for"):
        for i in range(len(price)):
            spread = volatility * math.sqrt(years[i])
            d = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
            price[i] = spot[i] * normal_cdf(d) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d - spread)
    return price


@njit
def haversine(km, lat1, lon1, lat2, lon2):
    with openmp("parallel for"):
        for i in range(len(km)):
            p = math.sin(0.5 * (lat2[i] - lat1[i]))
            q = math.sin(0.5 * (lon2[i] - lon1[i]))
            km[i] = 12742.0 * math.asin(math.sqrt(p * p + math.cos(lat1[i]) * math.cos(lat2[i]) * q * q))
    return km


@njit
def mandelbrot(counts, limit):
    height, width = counts.shape
    with openmp("parallel for schedule(static, 1)"):
        for i in range(height):
            for j in range(width):
                re, im = -2 + 3 * j / width, -1.5 + 3 * i / height
                x = y = 0.0
                k = 0
                while k < limit and x * x + y * y <= 4.0:
                    x, y = x * x - y * y + re, 2 * x * y + im
                    k += 1
                counts[i, j] = k
    return counts


@njit
def relax_row(out, above, row, below):
    """In a function of its own this loop is vectorised; in the region it is not."""
    for j in range(len(row) - 2):
        out[j + 1] = 0.25 * (above[j + 1] + below[j + 1] + row[j] + row[j + 2])


@njit
def sweep(a, b):
    with openmp("parallel for"):
        for i in range(1, len(a) - 1):
            relax_row(b[i], a[i - 1], a[i], a[i + 1])


@njit
def jacobi(a, b, sweeps):
    for _ in range(sweeps):
        sweep(a, b)
        a, b = b, a
    return a


@njit
def nbody(force, x, y, z, mass):
    with openmp("parallel for"):
        for i in range(len(x)):
            fx = fy = fz = 0.0
            for j in range(len(x)):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                r2 = dx * dx + dy * dy + dz * dz + 1e-3
                pull = mass[j] / (r2 * math.sqrt(r2))
                fx += dx * pull
                fy += dy * pull
                fz += dz * pull
            force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz
    return force


@njit
def matmul(c, a, b):
    with openmp("parallel for"):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                s = 0.0
                for k in range(a.shape[1]):
                    s += a[i, k] * b[k, j]
                c[i, j] = s
    return c


@njit
def spmv(y, starts, columns, values, x):
    with openmp("parallel for"):
        for i in range(len(y)):
            s = 0.0
            for k in range(starts[i], starts[i + 1]):
                s += values[k] * x[columns[k]]
            y[i] = s
    return y


@njit
def histogram(bins, x):
    # PyOMP has no reduction on arrays, so each thread counts into a row of its own.
    threads = omp_get_max_threads()
    rows = np.zeros((threads, len(bins)), bins.dtype)
    with openmp("parallel for"):
        for thread in range(threads):
            for i in range(thread * len(x) // threads, (thread + 1) * len(x) // threads):
                rows[thread, int(x[i] * len(bins))] += 1
    bins += rows.sum(axis=0)
    return bins


@njit
def softmax(out, x):
    rows, columns = x.shape
    with openmp("parallel for"):
        for i in range(rows):
            top = x[i, 0]
            for j in range(columns):
                top = max(top, x[i, j])
            norm = np.float32(0)
            for j in range(columns):
                out[i, j] = math.exp(x[i, j] - top)
                norm += out[i, j]
            for j in range(columns):
                out[i, j] /= norm
    return out
