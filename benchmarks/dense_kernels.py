"""Kernels on the rows of matrices and on sets of points: products, statistics, scans and searches."""

import math

import numpy as np

from offramp import omp


def matvec(y, a, x):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            s = 0.0
            for j in range(a.shape[1]):
                s += a[i, j] * x[j]
            y[i] = s
    return y


def matmul_by_rows(c, a, b):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            for k in range(a.shape[1]):
                for j in range(b.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]
    return c


def matmul_in_place(c, a, b):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                for k in range(a.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]
    return c


def matmul_batched(c, a, b):
    with omp("parallel for"):
        for n in range(len(a)):
            for i in range(a.shape[1]):
                for j in range(b.shape[2]):
                    s = 0.0
                    for k in range(a.shape[2]):
                        s += a[n, i, k] * b[n, k, j]
                    c[n, i, j] = s
    return c


def gram(c, a):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            for j in range(a.shape[0]):
                s = np.float32(0)
                for k in range(a.shape[1]):
                    s += a[i, k] * a[j, k]
                c[i, j] = s
    return c


def column_sums(out, a):
    with omp("parallel for"):
        for j in range(a.shape[1]):
            s = 0.0
            for i in range(a.shape[0]):
                s += a[i, j]
            out[j] = s
    return out


def row_variance(out, a):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            mean = np.float32(0)
            for j in range(a.shape[1]):
                mean += a[i, j]
            mean /= np.float32(a.shape[1])
            squares = np.float32(0)
            for j in range(a.shape[1]):
                squares += (a[i, j] - mean) * (a[i, j] - mean)
            out[i] = squares / np.float32(a.shape[1])
    return out


def row_maximum(out, a):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            top = a[i, 0]
            for j in range(a.shape[1]):
                if a[i, j] > top:
                    top = a[i, j]
            out[i] = top
    return out


def running_sums(out, a):
    with omp("parallel for"):
        for i in range(len(a)):
            s = 0.0
            for j in range(a.shape[1]):
                s += a[i, j]
                out[i, j] = s
    return out


def moving_average(out, a):
    with omp("parallel for"):
        for i in range(len(a)):
            out[i, 0] = a[i, 0]
            for j in range(1, a.shape[1]):
                out[i, j] = 0.9 * out[i, j - 1] + 0.1 * a[i, j]
    return out


def horner(out, x, coefficients):
    with omp("parallel for"):
        for i in range(len(x)):
            s = 0.0
            for k in range(len(coefficients) - 1, -1, -1):
                s = s * x[i] + coefficients[k]
            out[i] = s
    return out


def unit_vectors(out, v):
    with omp("parallel for"):
        for i in range(len(v)):
            length = math.sqrt(v[i, 0] ** 2 + v[i, 1] ** 2 + v[i, 2] ** 2)
            for k in range(3):
                out[i, k] = v[i, k] / length
    return out


def gravity(force, p, mass):
    with omp("parallel for"):
        for i in range(len(p)):
            for j in range(len(p)):
                if i != j:
                    dx, dy, dz = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
                    pull = mass[j] / (dx * dx + dy * dy + dz * dz + 0.01) ** 1.5
                    force[i, 0] += pull * dx
                    force[i, 1] += pull * dy
                    force[i, 2] += pull * dz
    return force


def close_pairs(p, radius):
    count = 0
    with omp("parallel for reduction(+: count)"):
        for i in range(len(p)):
            for j in range(i + 1, len(p)):
                distance = 0.0
                for k in range(3):
                    distance += (p[i, k] - p[j, k]) ** 2
                if distance < radius * radius:
                    count += 1
    return count


def nearest_in_3d(out, queries, points):
    with omp("parallel for"):
        for i in range(len(queries)):
            best, index = np.float32(np.inf), 0
            for j in range(len(points)):
                distance = np.float32(0)
                for k in range(queries.shape[1]):
                    gap = queries[i, k] - points[j, k]
                    distance += gap * gap
                if distance < best:
                    best, index = distance, j
            out[i] = index
    return out


def nearest_in_32d(out, queries, points):
    with omp("parallel for"):
        for i in range(len(queries)):
            best, index = 1e300, 0
            for j in range(len(points)):
                distance = 0.0
                for k in range(queries.shape[1]):
                    gap = queries[i, k] - points[j, k]
                    distance += gap * gap
                if distance < best:
                    best, index = distance, j
            out[i] = index
    return out


rng = np.random.default_rng(2)
CASES = {
    matvec: lambda n=2000: (np.zeros(n), rng.random((n, 500)), rng.random(500)),
    matmul_by_rows: lambda n=300: (np.zeros((n, n)), rng.random((n, n)), rng.random((n, n))),
    matmul_in_place: lambda n=300: (np.zeros((n, n)), rng.random((n, n)), rng.random((n, n))),
    matmul_batched: lambda n=20_000: (np.zeros((n, 4, 4)), rng.random((n, 4, 4)), rng.random((n, 4, 4))),
    gram: lambda n=400: (np.zeros((n, n), np.float32), rng.random((n, n // 2), np.float32)),
    column_sums: lambda n=1000: (np.zeros(n), rng.random((n, n))),
    row_variance: lambda n=4000: (np.zeros(n, np.float32), rng.random((n, 300), np.float32)),
    row_maximum: lambda n=4000: (np.zeros(n), rng.random((n, 300))),
    running_sums: lambda n=2000: (np.zeros((n, 500)), rng.random((n, 500))),
    moving_average: lambda n=2000: (np.zeros((n, 500)), rng.random((n, 500))),
    horner: lambda n=10**6: (np.zeros(n), rng.random(n), rng.random(12)),
    unit_vectors: lambda n=500_000: (np.zeros((n, 3)), rng.random((n, 3))),
    gravity: lambda n=2000: (np.zeros((n, 3)), rng.random((n, 3)), rng.random(n)),
    close_pairs: lambda n=2000: (rng.random((n, 3)), (2 / n) ** (1 / 3)),
    nearest_in_3d: lambda n=4000: (
        np.zeros(n, np.int64),
        rng.random((n, 3), np.float32),
        rng.random((n // 2, 3), np.float32),
    ),
    nearest_in_32d: lambda n=1000: (np.zeros(n, np.int64), rng.random((n, 32)), rng.random((n // 2, 32))),
}
