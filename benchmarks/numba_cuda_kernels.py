"""The reference kernels for numba-cuda, launched by `gpu_peers.py`."""

import math

from gpu_peers import BLOCK
from numba import cuda, float32, float64


@cuda.jit(device=True)
def reduce_block(room, value, is_max):
    """Every thread gets the result."""
    thread, distance = cuda.threadIdx.x, BLOCK // 2
    cuda.syncthreads()
    room[thread] = value
    cuda.syncthreads()
    while distance:
        if thread < distance:
            own, other = room[thread], room[thread + distance]
            room[thread] = max(own, other) if is_max else own + other
        cuda.syncthreads()
        distance //= 2
    return room[0]


@cuda.jit(device=True)
def add_to(total, room, value):
    value = reduce_block(room, value, False)
    if cuda.threadIdx.x == 0:
        cuda.atomic.add(total, 0, value)


@cuda.jit
def triad(a, b, c, scale):
    i = cuda.grid(1)
    if i < len(a):
        a[i] = b[i] + scale * c[i]


@cuda.jit
def pi(area, steps):
    i, room = cuda.grid(1), cuda.shared.array(BLOCK, float64)
    x = (i + 0.5) * (1.0 / steps)
    add_to(area, room, 4.0 / (1.0 + x * x) if i < steps else 0.0)


@cuda.jit
def total(result, x):
    i, room = cuda.grid(1), cuda.shared.array(BLOCK, float64)
    add_to(result, room, x[i] if i < len(x) else 0.0)


@cuda.jit
def dot(result, x, y):
    i, room = cuda.grid(1), cuda.shared.array(BLOCK, float32)
    add_to(result, room, x[i] * y[i] if i < len(x) else float32(0))


@cuda.jit(device=True)
def normal_cdf(x):
    return 0.5 + 0.5 * math.erf(x * 0.7071067811865476)


@cuda.jit
def black_scholes(price, spot, strike, years, rate, volatility):
    i = cuda.grid(1)
    if i < len(price):
        spread = volatility * math.sqrt(years[i])
        d = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
        price[i] = spot[i] * normal_cdf(d) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d - spread)


@cuda.jit
def haversine(km, lat1, lon1, lat2, lon2):
    i = cuda.grid(1)
    if i < len(km):
        p, q = math.sin(0.5 * (lat2[i] - lat1[i])), math.sin(0.5 * (lon2[i] - lon1[i]))
        km[i] = 12742.0 * math.asin(math.sqrt(p * p + math.cos(lat1[i]) * math.cos(lat2[i]) * q * q))


@cuda.jit
def mandelbrot(counts, limit):
    j, i = cuda.grid(2)
    height, width = counts.shape
    if i < height and j < width:
        re, im, x, y, k = -2 + 3 * j / width, -1.5 + 3 * i / height, 0.0, 0.0, 0
        while k < limit and x * x + y * y <= 4.0:
            x, y = x * x - y * y + re, 2 * x * y + im
            k += 1
        counts[i, j] = k


@cuda.jit
def jacobi(b, a):
    j, i = cuda.grid(2)
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@cuda.jit
def nbody(force, x, y, z, mass):
    i = cuda.grid(1)
    if i < len(x):
        fx = fy = fz = 0.0
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + 1e-3
            pull = mass[j] / (r2 * math.sqrt(r2))
            fx, fy, fz = fx + dx * pull, fy + dy * pull, fz + dz * pull
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


@cuda.jit
def matmul(c, a, b):
    j, i = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        s = 0.0
        for k in range(a.shape[1]):
            s += a[i, k] * b[k, j]
        c[i, j] = s


@cuda.jit
def spmv(y, starts, columns, values, x):
    i = cuda.grid(1)
    if i < len(y):
        s = 0.0
        for k in range(starts[i], starts[i + 1]):
            s += values[k] * x[columns[k]]
        y[i] = s


@cuda.jit
def histogram(bins, x):
    i = cuda.grid(1)
    if i < len(x):
        cuda.atomic.add(bins, int(x[i] * len(bins)), 1)


@cuda.jit
def softmax(out, x):
    i, thread, room = cuda.blockIdx.x, cuda.threadIdx.x, cuda.shared.array(BLOCK, float32)
    top, norm = x[i, 0], float32(0)
    for j in range(thread, x.shape[1], BLOCK):
        top = max(top, x[i, j])
    top = reduce_block(room, top, True)
    for j in range(thread, x.shape[1], BLOCK):
        out[i, j] = math.exp(x[i, j] - top)
        norm += out[i, j]
    norm = reduce_block(room, norm, False)
    for j in range(thread, x.shape[1], BLOCK):
        out[i, j] /= norm
