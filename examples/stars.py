"""A cluster of stars under its own gravity: python examples/stars.py [STARS] [STEPS]

The arrays stay on the device from one call to the next. Only the energy, which should hardly change, comes back.
"""

import math
import sys

import numpy as np

import offramp
from offramp import jit, omp

SOFTENING = 0.01  # added to squared distances, so that close encounters stay finite


@jit
def offset(position, i, j):
    """From star i to star j, and one over their distance."""
    x, y, z = position[0, j] - position[0, i], position[1, j] - position[1, i], position[2, j] - position[2, i]
    return x, y, z, 1 / math.sqrt(x * x + y * y + z * z + SOFTENING)


@jit
def drift(position, velocity, time):
    with omp("target teams distribute parallel for collapse(2)"):
        for axis in range(3):
            for i in range(position.shape[1]):
                position[axis, i] += time * velocity[axis, i]


@jit
def leapfrog(position, velocity, time):
    stars = position.shape[1]
    drift(position, velocity, time / 2)
    with omp("target teams distribute parallel for"):
        for i in range(stars):
            ax = ay = az = 0.0
            for j in range(stars):
                x, y, z, nearness = offset(position, i, j)
                pull = nearness * nearness * nearness / stars
                ax, ay, az = ax + pull * x, ay + pull * y, az + pull * z
            velocity[0, i] += time * ax
            velocity[1, i] += time * ay
            velocity[2, i] += time * az
    drift(position, velocity, time / 2)


@jit
def energy(position, velocity):
    stars, total = position.shape[1], 0.0
    with omp("target teams distribute parallel for reduction(+: total)"):
        for i in range(stars):
            total += (velocity[0, i] ** 2 + velocity[1, i] ** 2 + velocity[2, i] ** 2) / 2
            for j in range(i):
                total -= offset(position, i, j)[3] / stars
    return total / stars


stars = int(sys.argv[1]) if len(sys.argv) > 1 else 2048
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 100
generator = np.random.default_rng(1)
position, velocity = (offramp.to_device(generator.normal(0, spread, (3, stars))) for spread in (1.0, 0.25))

before = energy(position, velocity)
for _ in range(steps):
    leapfrog(position, velocity, 0.01)
after = energy(position, velocity)
print(f"{stars} stars, {steps} steps on {position.device}")
print(f"the energy went from {before:.5f} to {after:.5f}")
