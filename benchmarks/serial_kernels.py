"""Kernels with no directive, which run on one thread."""

import numpy as np


def shortest_paths(lengths):
    d = lengths.copy()
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] + d[k, j]
    return d


def gauss_seidel(a):
    for i in range(1, len(a) - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
    return a


def sieve(is_prime):
    for i in range(2, len(is_prime)):
        if is_prime[i]:
            for j in range(i * i, len(is_prime), i):
                is_prime[j] = False
    return is_prime


def argmax(x):
    best = 0
    for i in range(len(x)):
        if x[i] > x[best]:
            best = i
    return best


def knapsack(table, weights, values):
    for i in range(1, len(table)):
        for room in range(table.shape[1]):
            table[i, room] = table[i - 1, room]
            if room >= weights[i]:
                table[i, room] = max(table[i, room], table[i - 1, room - weights[i]] + values[i])
    return table


rng = np.random.default_rng(5)
CASES = {
    shortest_paths: lambda n=250: (rng.random((n, n)),),
    gauss_seidel: lambda n=500: (rng.random((n, n)),),
    sieve: lambda n=2 * 10**6: (np.ones(n, np.bool_),),
    argmax: lambda n=10**6: (rng.random(n),),
    knapsack: lambda n=500: (np.zeros((n, 4 * n), np.int64), rng.integers(1, 50, n), rng.integers(1, 50, n)),
}
