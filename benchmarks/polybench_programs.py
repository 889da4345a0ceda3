"""Programs in the style of PolyBench, in ordinary NumPy. Each is listed with a function that makes its arguments."""

import numpy as np

PROGRAMS = {}


def given(make_arguments):
    def register(program):
        PROGRAMS[program.__name__] = program, make_arguments
        return program

    return register


def uniform(*shapes):
    generator = np.random.default_rng(0)
    return [generator.random(shape) for shape in shapes]


def positive_definite(n):
    (noise,) = uniform((n, n))
    return noise @ noise.T / n + n * np.eye(n)


# Products


@given(lambda: [1.5, 1.2, *uniform((400, 450), (400, 500), (500, 450))])
def gemm(alpha, beta, c, a, b):
    c[:] = alpha * a @ b + beta * c
    return c


@given(lambda: uniform((200, 220), (220, 240), (240, 260), (260, 280)))
def three_products(a, b, c, d):
    return (a @ b) @ (c @ d)


@given(lambda: uniform((1400, 1500), 1500))
def atax(a, x):
    return (a @ x) @ a


@given(lambda: [1.5, 1.2, *uniform((1000, 1000), (1000, 1000), 1000)])
def gesummv(alpha, beta, a, b, x):
    return alpha * a @ x + beta * b @ x


@given(lambda: [1.5, 1.2, *uniform((1000, 1000), *[1000] * 8)])
def gemver(alpha, beta, a, u1, v1, u2, v2, w, x, y, z):
    a += np.outer(u1, v1) + np.outer(u2, v2)
    x += beta * (y @ a) + z
    w += alpha * (a @ x)
    return w


@given(lambda: [1.5, 1.2, *uniform((160, 160), (160, 120), (160, 120))])
def syr2k(alpha, beta, c, a, b):
    for i in range(len(c)):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[: i + 1, k] * alpha * b[i, k] + b[: i + 1, k] * alpha * a[i, k]
    return c


@given(lambda: [1.5, *uniform((150, 150), (150, 180))])
def trmm(alpha, a, b):
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    b *= alpha
    return b


@given(lambda: uniform((60, 50, 64), (64, 64)))
def doitgen(a, c):
    for r in range(a.shape[0]):
        for q in range(a.shape[1]):
            a[r, q] = a[r, q] @ c
    return a


# Solvers


@given(lambda: [positive_definite(1500), *uniform(1500)])
def trisolv(lower, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


@given(lambda: [positive_definite(250)])
def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return np.tril(a)


@given(lambda: [positive_definite(300)])
def lu(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


@given(lambda: [0.5 ** np.arange(1, 2001) ** 0.4])
def durbin(r):
    y = np.empty_like(r)
    y[0] = alpha = -r[0]
    beta = 1.0
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.dot(r[:k][::-1], y[:k])) / beta
        y[:k] += alpha * y[:k][::-1]
        y[k] = alpha
    return y


@given(lambda: uniform((200, 140)))
def gram_schmidt(a):
    q, r = np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]))
    for k in range(a.shape[1]):
        r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, a.shape[1]):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return r


# Statistics


@given(lambda: uniform((500, 400)))
def correlation(data):
    n = len(data)
    centred = data - data.sum(axis=0) / n
    deviation = np.sqrt((centred**2).sum(axis=0) / n)
    deviation[deviation <= 0.1] = 1.0
    centred /= np.sqrt(n) * deviation
    result = np.eye(data.shape[1])
    for i in range(data.shape[1] - 1):
        result[i, i + 1 :] = centred[:, i] @ centred[:, i + 1 :]
        result[i + 1 :, i] = result[i, i + 1 :]
    return result


# Stencils


@given(lambda: [500, *uniform(4000, 4000)])
def jacobi_1d(steps, a, b):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) * 0.33333
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) * 0.33333
    return a


@given(lambda: [30, *uniform((300, 300), (300, 300))])
def jacobi_2d(steps, a, b):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])
    return a


@given(lambda: [30, *uniform((44, 44, 44))])
def heat_3d(steps, a):
    b = a.copy()
    for _ in range(steps):
        middle = a[1:-1, 1:-1, 1:-1]
        b[1:-1, 1:-1, 1:-1] = middle + 0.125 * (
            (a[2:, 1:-1, 1:-1] - 2 * middle + a[:-2, 1:-1, 1:-1])
            + (a[1:-1, 2:, 1:-1] - 2 * middle + a[1:-1, :-2, 1:-1])
            + (a[1:-1, 1:-1, 2:] - 2 * middle + a[1:-1, 1:-1, :-2])
        )
        a, b = b, a
    return a


@given(lambda: uniform((250, 300), (250, 300), (250, 300), 40))
def fdtd_2d(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0] = source[t]
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


@given(lambda: [10, *uniform((150, 150))])
def seidel_2d(steps, a):
    for _ in range(steps):
        for i in range(1, len(a) - 1):
            above, below = a[i - 1], a[i + 1]
            a[i, 1:-1] += above[:-2] + above[1:-1] + above[2:] + a[i, 2:] + below[:-2] + below[1:-1] + below[2:]
            for j in range(1, a.shape[1] - 1):
                a[i, j] = (a[i, j] + a[i, j - 1]) / 9
    return a


@given(lambda: [0.25, *uniform((500, 600))])
def deriche(alpha, image):
    decay = np.exp(-alpha)
    down, across = np.zeros_like(image), np.zeros_like(image)
    for i in range(2, image.shape[0]):
        down[i] = (1 - decay) * image[i] + decay * image[i - 1] + decay * down[i - 1] - decay**2 * down[i - 2]
    for j in range(2, image.shape[1]):
        across[:, j] = (1 - decay) * down[:, j] + decay * across[:, j - 1] - decay**2 * across[:, j - 2]
    return across


# Dynamic programming


@given(lambda: [(uniform((220, 220))[0] * 1000).astype(np.int32)])
def floyd_warshall(path):
    for k in range(len(path)):
        path[:] = np.minimum(path, path[:, k : k + 1] + path[k])
    return path


@given(lambda: [(uniform(200)[0] * 4).astype(np.int32)])
def nussinov(bases):
    n = len(bases)
    table = np.zeros((n, n), np.int32)
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            paired = table[i + 1, j - 1] + (j > i + 1 and bases[i] + bases[j] == 3)
            table[i, j] = max(paired, np.max(table[i, i:j] + table[i + 1 : j + 1, j]))
    return table
