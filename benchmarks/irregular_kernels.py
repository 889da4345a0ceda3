"""Kernels in which the data choose the addresses or the number of steps."""

import numpy as np

from offramp import omp


def take(out, indices, table):
    with omp("parallel for"):
        for i in range(len(indices)):
            out[i] = table[indices[i]]
    return out


def checksums(out, messages, table):
    with omp("parallel for"):
        for i in range(len(messages)):
            crc = 0xFFFFFFFF
            for j in range(messages.shape[1]):
                crc = table[(crc ^ int(messages[i, j])) & 255] ^ (crc >> 8)
            out[i] = crc
    return out


def row_histograms(bins, a):
    with omp("parallel for"):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                bins[i, int(a[i, j] * 16)] += 1
    return bins


def euclid(out, x, y):
    with omp("parallel for"):
        for i in range(len(x)):
            a, b = x[i], y[i]
            while b:
                a, b = b, a % b
            out[i] = a
    return out


def digit_sums(out, x):
    with omp("parallel for"):
        for i in range(len(x)):
            rest, s = x[i], 0
            while rest > 0:
                s += rest % 10
                rest //= 10
            out[i] = s
    return out


def newton_roots(out, x):
    with omp("parallel for"):
        for i in range(len(x)):
            root = x[i]
            while abs(root * root - x[i]) > 1e-9 * x[i]:
                root = 0.5 * (root + x[i] / root)
            out[i] = root
    return out


def row_medians(out, a):
    with omp("parallel for"):
        for i in range(len(a)):
            row = a[i].copy()
            for j in range(1, len(row)):
                value, k = row[j], j - 1
                while k >= 0 and row[k] > value:
                    row[k + 1] = row[k]
                    k -= 1
                row[k + 1] = value
            out[i] = row[len(row) // 2]
    return out


def edit_distances(out, words, target):
    with omp("parallel for"):
        for w in range(len(words)):
            row = np.arange(len(target) + 1)
            for i in range(words.shape[1]):
                diagonal = row[0]
                row[0] = i + 1
                for j in range(len(target)):
                    cost = min(row[j] + 1, row[j + 1] + 1, diagonal + (words[w, i] != target[j]))
                    diagonal = row[j + 1]
                    row[j + 1] = cost
            out[w] = row[-1]
    return out


rng = np.random.default_rng(4)
CASES = {
    take: lambda n=10**6: (np.zeros(n, np.float32), rng.integers(0, 4096, n, np.int32), rng.random(4096, np.float32)),
    checksums: lambda n=20_000: (
        np.zeros(n, np.int64),
        rng.integers(0, 256, (n, 64), np.uint8),
        rng.integers(0, 2**32, 256),
    ),
    row_histograms: lambda n=2000: (np.zeros((n, 16), np.int64), rng.random((n, 500))),
    euclid: lambda n=300_000: (np.zeros(n, np.int64), rng.integers(1, 10**9, n), rng.integers(1, 10**9, n)),
    digit_sums: lambda n=300_000: (np.zeros(n, np.int64), rng.integers(1, 10**12, n)),
    newton_roots: lambda n=300_000: (np.zeros(n), rng.uniform(0, 1000, n)),
    row_medians: lambda n=500: (np.zeros(n), rng.random((n, 100))),
    edit_distances: lambda n=300: (
        np.zeros(n, np.int64),
        rng.integers(0, 4, (n, n // 3), np.uint8),
        rng.integers(0, 4, n // 3, np.uint8),
    ),
}
