"""The reference kernels of `kernels`, with OpenACC's directives."""

import math

import numpy as np
from kernels import normal_cdf

from offramp import acc, jit


@jit
def triad(a, b, c, scale):
    with acc("parallel loop"):
        for i in range(len(a)):
            a[i] = b[i] + scale * c[i]
    return a


@jit
def pi(steps):
    width = 1.0 / steps
    area = 0.0
    with acc("parallel loop reduction(+: area)"):
        for i in range(steps):
            x = (i + 0.5) * width
            area += 4.0 / (1.0 + x * x)
    return area * width


@jit
def total(x):
    s = 0.0
    with acc("parallel loop reduction(+: s)"):
        for i in range(len(x)):
            s += x[i]
    return s


@jit
def dot(x, y):
    s = np.float32(0)
    with acc("parallel loop reduction(+: s)"):
        for i in range(len(x)):
            s += x[i] * y[i]
    return s


@jit
def black_scholes(price, spot, strike, years, rate, volatility):
    with acc("parallel loop"):
        for i in range(len(price)):
            spread = volatility * math.sqrt(years[i])
            d = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
            price[i] = spot[i] * normal_cdf(d) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d - spread)
    return price


@jit
def haversine(km, lat1, lon1, lat2, lon2):
    with acc("parallel loop"):
        for i in range(len(km)):
            p = math.sin(0.5 * (lat2[i] - lat1[i]))
            q = math.sin(0.5 * (lon2[i] - lon1[i]))
            km[i] = 12742.0 * math.asin(math.sqrt(p * p + math.cos(lat1[i]) * math.cos(lat2[i]) * q * q))
    return km


@jit
def mandelbrot(counts, limit):
    height, width = counts.shape
    with acc("parallel loop collapse(2)"):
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


@jit
def jacobi(a, b, sweeps):
    rows, columns = a.shape
    with acc("data copy(a, b)"):
        for _ in range(sweeps):
            with acc("parallel loop collapse(2)"):
                for i in range(1, rows - 1):
                    for j in range(1, columns - 1):
                        b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
            a, b = b, a
    return a


@jit
def nbody(force, x, y, z, mass):
    with acc("parallel loop"):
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


@jit
def matmul(c, a, b):
    with acc("parallel loop collapse(2)"):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                s = 0.0
                for k in range(a.shape[1]):
                    s += a[i, k] * b[k, j]
                c[i, j] = s
    return c


@jit
def spmv(y, starts, columns, values, x):
    with acc("parallel loop"):
        for i in range(len(y)):
            s = 0.0
            for k in range(starts[i], starts[i + 1]):
                s += values[k] * x[columns[k]]
            y[i] = s
    return y


@jit
def histogram(bins, x):
    with acc("parallel loop reduction(+: bins)"):
        for i in range(len(x)):
            bins[int(x[i] * len(bins))] += 1
    return bins


@jit
def softmax(out, x):
    rows, columns = x.shape
    with acc("parallel loop gang"):
        for i in range(rows):
            top = x[i, 0]
            with acc("loop vector reduction(max: top)"):
                for j in range(columns):
                    top = max(top, x[i, j])
            norm = np.float32(0)
            with acc("loop vector reduction(+: norm)"):
                for j in range(columns):
                    out[i, j] = math.exp(x[i, j] - top)
                    norm += out[i, j]
            with acc("loop vector"):
                for j in range(columns):
                    out[i, j] /= norm
    return out
