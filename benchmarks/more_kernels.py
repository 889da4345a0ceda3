"""Kernels unlike the reference ones, with only the outer loop marked. `CASES` has each with its inputs."""

import math

import numpy as np

from offramp import omp


def stencil_3d(out, a):
    with omp("parallel for"):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                for k in range(1, a.shape[2] - 1):
                    round_it = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k] + a[i, j, k - 1]
                    out[i, j, k] = (round_it + a[i, j, k + 1]) / 6
    return out


def convolve_2d(out, image, weights):
    with omp("parallel for"):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                s = np.float32(0)
                for p in range(weights.shape[0]):
                    for q in range(weights.shape[1]):
                        s += image[i + p, j + q] * weights[p, q]
                out[i, j] = s
    return out


def clamped_blur(out, a, radius):
    with omp("parallel for"):
        for i in range(len(a)):
            s = 0.0
            for k in range(-radius, radius + 1):
                s += a[min(max(i + k, 0), len(a) - 1)]
            out[i] = s
    return out


def life(out, board):
    n, m = board.shape
    with omp("parallel for"):
        for i in range(n):
            for j in range(m):
                up, down, left, right = (i - 1) % n, (i + 1) % n, (j - 1) % m, (j + 1) % m
                live = board[up, left] + board[up, j] + board[up, right] + board[i, left] + board[i, right]
                live += board[down, left] + board[down, j] + board[down, right]
                out[i, j] = live == 3 or (live == 2 and board[i, j] == 1)
    return out


def nearest(labels, points, centres):
    with omp("parallel for"):
        for i in range(len(points)):
            best, label = math.inf, -1
            for c in range(len(centres)):
                distance = 0.0
                for d in range(points.shape[1]):
                    distance += (points[i, d] - centres[c, d]) ** 2
                if distance < best:
                    best, label = distance, c
            labels[i] = label
    return labels


def collatz(steps):
    with omp("parallel for"):
        for i in range(len(steps)):
            n, count = i + 1, 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                count += 1
            steps[i] = count
    return steps


def count_primes(limit):
    count = 0
    with omp("parallel for reduction(+: count)"):
        for n in range(2, limit):
            d = 2
            while d * d <= n and n % d != 0:
                d += 1
            count += d * d > n
    return count


def hash_chain(out, rounds):
    with omp("parallel for"):
        for i in range(len(out)):
            h = i + 1
            for _ in range(rounds):
                h = (h * 1103515245 + 12345) % 1_000_000_007
            out[i] = h
    return out


def kepler(anomaly, mean, eccentricity):
    with omp("parallel for"):
        for i in range(len(mean)):
            e = mean[i]
            for _ in range(50):
                step = (e - eccentricity * math.sin(e) - mean[i]) / (1 - eccentricity * math.cos(e))
                e -= step
                if abs(step) < 1e-10:
                    break
            anomaly[i] = e
    return anomaly


def interpolate(out, x, table):
    with omp("parallel for"):
        for i in range(len(x)):
            position = x[i] * (len(table) - 1)
            k = int(position)
            out[i] = table[k] + (position - k) * (table[k + 1] - table[k])
    return out


def binary_search(out, keys, edges):
    with omp("parallel for"):
        for i in range(len(keys)):
            low, high = 0, len(edges)
            while low < high:
                middle = (low + high) // 2
                if edges[middle] < keys[i]:
                    low = middle + 1
                else:
                    high = middle
            out[i] = low
    return out


def row_sums(out, a):
    with omp("parallel for"):
        for i in range(a.shape[0]):
            s = 0.0
            for j in range(a.shape[1]):
                s += a[i, j] * a[i, j]
            out[i] = math.sqrt(s)
    return out


def distances(out, a):
    with omp("parallel for"):
        for i in range(len(a)):
            for j in range(len(a)):
                s = 0.0
                for d in range(a.shape[1]):
                    s += (a[i, d] - a[j, d]) ** 2
                out[i, j] = math.sqrt(s)
    return out


def transpose(out, a):
    with omp("parallel for"):
        for i in range(a.shape[1]):
            for j in range(a.shape[0]):
                out[i, j] = a[j, i]
    return out


def to_grey(out, rgb):
    with omp("parallel for"):
        for i in range(rgb.shape[0]):
            for j in range(rgb.shape[1]):
                out[i, j] = int(0.299 * rgb[i, j, 0] + 0.587 * rgb[i, j, 1] + 0.114 * rgb[i, j, 2])
    return out


def gaussians(out, x, centres):
    with omp("parallel for"):
        for i in range(len(x)):
            s = np.float32(0)
            for c in centres:
                s += math.exp(-((x[i] - c) ** 2))
            out[i] = s
    return out


def _cases():
    rng = np.random.default_rng(1)
    single = {"dtype": np.float32}
    return {
        stencil_3d: lambda: (np.zeros((100,) * 3), rng.random((100,) * 3)),
        convolve_2d: lambda: (
            np.zeros((700, 700), **single),
            rng.random((706, 706), **single),
            rng.random((7, 7), **single),
        ),
        clamped_blur: lambda: (np.zeros(10**6), rng.random(10**6), 8),
        life: lambda: (np.zeros((1500, 1500), np.uint8), rng.integers(0, 2, (1500, 1500), np.uint8)),
        nearest: lambda: (np.zeros(10**5, np.int64), rng.random((10**5, 4)), rng.random((64, 4))),
        collatz: lambda: (np.zeros(200_000, np.int64),),
        count_primes: lambda: (300_000,),
        hash_chain: lambda: (np.zeros(100_000, np.int64), 100),
        kepler: lambda: (np.zeros(300_000), rng.uniform(0, 6, 300_000), 0.5),
        interpolate: lambda: (np.zeros(2 * 10**6), rng.random(2 * 10**6), rng.random(1000)),
        binary_search: lambda: (np.zeros(500_000, np.int64), rng.random(500_000), np.sort(rng.random(4000))),
        row_sums: lambda: (np.zeros(2000), rng.random((2000, 1000))),
        distances: lambda: (np.zeros((1200, 1200)), rng.random((1200, 8))),
        transpose: lambda: (np.zeros((1500, 1500)), rng.random((1500, 1500))),
        to_grey: lambda: (np.zeros((1500, 1500), np.uint8), rng.integers(0, 256, (1500, 1500, 3), np.uint8)),
        gaussians: lambda: (np.zeros(50_000, **single), rng.random(50_000, **single), rng.random(100, **single)),
    }


CASES = _cases()
