"""Counts pairs of points by their distance, on a Dask cluster: python examples/dask_pairs.py [POINTS]

The compiled function travels with the tasks, and each worker compiles it for its own device.
"""

import math
import sys

import numpy as np
from distributed import Client, LocalCluster

import offramp
from offramp import jit, omp

BINS, REACH = 10, 0.5


@jit
def count_pairs(some, others):
    """In a unit cube whose opposite faces are joined."""
    counts = np.zeros(BINS, np.int64)
    with omp("target teams distribute parallel for reduction(+: counts)"):
        for i in range(len(some)):
            for j in range(len(others)):
                square = 0.0
                for axis in range(3):
                    gap = abs(some[i, axis] - others[j, axis])
                    square += min(gap, 1 - gap) ** 2
                if 0 < square < REACH**2:
                    counts[min(int(math.sqrt(square) * BINS / REACH), BINS - 1)] += 1
    return counts


if __name__ == "__main__":
    points = np.random.default_rng(1).random((int(sys.argv[1]) if len(sys.argv) > 1 else 20_000, 3))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": "CRITICAL"}
    # Dask sets OMP_NUM_THREADS=1 for its workers, so that they do not crowd each other.
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        everything = client.scatter(points, broadcast=True)
        counts = sum(client.gather(client.map(count_pairs, np.array_split(points, 8), others=everything)))
        print("the workers used", *client.run(offramp.current_device).values())
    shells = np.diff(4 / 3 * np.pi * np.linspace(0, REACH, BINS + 1) ** 3)
    print(f"{counts.sum() // 2} pairs are within {REACH}")
    print("as a share of what evenly spread points would have:", np.round(counts / shells / len(points) ** 2, 2))
