"""Programs as people who come from Numba write them, with only `@jit` and a directive added."""

import cmath
import math
from collections import namedtuple

import numpy as np
from support import check

from offramp import jit, omp

generator = np.random.default_rng(0)


@jit
def fft_of_rows(a):
    n = a.shape[1]

    def reverse(x):
        return sum((x >> bit & 1) << (levels - 1 - bit) for bit in range(levels))

    levels = n.bit_length() - 1
    twiddles = np.array([cmath.rect(1, -2 * cmath.pi * i / n) for i in range(n // 2)])
    with omp("target teams distribute parallel for"):
        for row in a:
            for i in range(n):
                if (j := reverse(i)) > i:
                    row[i], row[j] = row[j], row[i]
            for level in range(levels):
                half = 1 << level
                for block, k in np.ndindex(n // half // 2, half):
                    at = 2 * half * block + k
                    turned = row[at + half] * twiddles[k * n // half // 2]
                    row[at], row[at + half] = row[at] + turned, row[at] - turned
    return a


def test_fft(device):
    signal = generator.normal(size=(3, 32, 2)) @ [1, 1j]
    np.testing.assert_allclose(fft_of_rows(signal.copy()), np.fft.fft(signal))


@jit
def lorenz(states, h, steps):
    sigma, rho, beta = 10, 28, 8 / 3

    def slope(state):
        x, y, z = state
        return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])

    def midpoint(f, state):
        return state + h * f(state + h / 2 * f(state))

    with omp("target teams distribute parallel for"):
        for i in range(len(states)):
            for _ in range(steps):
                states[i] = midpoint(slope, states[i])


def test_ode(device):
    check(lorenz, generator.random((5, 3)), 0.01, 10)


Vector, Hit = namedtuple("Vector", "x y z"), namedtuple("Hit", "distance index")
dot = lambda a, b: a.x * b.x + a.y * b.y + a.z * b.z  # noqa: E731


@jit
def nearest_spheres(spheres, size):
    image = np.empty((size, size), np.int8)
    with omp("target teams distribute parallel for"):
        for i, j in np.ndindex(image.shape):
            ray, nearest = Vector(i / size - 0.3, j / size - 0.3, 1.0), Hit(np.inf, -1)
            for index, sphere in enumerate(spheres):
                centre = Vector(*sphere["centre"])
                square = dot(centre, ray) ** 2 - dot(ray, ray) * (dot(centre, centre) - sphere["radius"] ** 2)
                if square > 0:
                    nearest = min(nearest, Hit(dot(centre, ray) - math.sqrt(square), index))
            image[i, j] = nearest.index
    spheres[0]["centre"] = spheres[0]["centre"][::-1] * 2
    return image


def test_ray_casting(device):
    spheres = np.array([((0, 0, 3), 0.8), ((1, 0.5, 4), 1.1)], [("centre", "f8", 3), ("radius", "f4")])
    assert set(check(nearest_spheres, spheres, 8).flat) == {-1, 0, 1}
