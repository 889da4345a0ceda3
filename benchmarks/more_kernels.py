"""Kernels unlike the reference ones, with only the outer loop marked.

Here and in our other files of kernels, `CASES` gives each kernel's inputs at the benchmark's size, or at another.
"""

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


rng = np.random.default_rng(1)
CASES = {
    stencil_3d: lambda n=100: (np.zeros((n, n, n)), rng.random((n, n, n))),
    convolve_2d: lambda n=700: (
        np.zeros((n, n), np.float32),
        rng.random((n + 6, n + 6), np.float32),
        rng.random((7, 7), np.float32),
    ),
    clamped_blur: lambda n=10**6: (np.zeros(n), rng.random(n), 8),
    life: lambda n=1500: (np.zeros((n, n), np.uint8), rng.integers(0, 2, (n, n), np.uint8)),
    nearest: lambda n=10**5: (np.zeros(n, np.int64), rng.random((n, 4)), rng.random((64, 4))),
    collatz: lambda n=200_000: (np.zeros(n, np.int64),),
    count_primes: lambda n=300_000: (n,),
    hash_chain: lambda n=100_000: (np.zeros(n, np.int64), 100),
    kepler: lambda n=300_000: (np.zeros(n), rng.uniform(0, 6, n), 0.5),
    interpolate: lambda n=2 * 10**6: (np.zeros(n), rng.random(n), rng.random(1000)),
    binary_search: lambda n=500_000: (np.zeros(n, np.int64), rng.random(n), np.sort(rng.random(4000))),
    row_sums: lambda n=2000: (np.zeros(n), rng.random((n, 1000))),
    distances: lambda n=1200: (np.zeros((n, n)), rng.random((n, 8))),
    transpose: lambda n=1500: (np.zeros((n, n)), rng.random((n, n))),
    to_grey: lambda n=1500: (np.zeros((n, n), np.uint8), rng.integers(0, 256, (n, n, 3), np.uint8)),
    gaussians: lambda n=50_000: (np.zeros(n, np.float32), rng.random(n, np.float32), rng.random(100, np.float32)),
}
