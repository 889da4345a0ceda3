"""Draws a part of the Mandelbrot set: python examples/mandelbrot.py [PICTURE.png]

Neighbouring pixels leave the inner loop at different times, yet on a CPU they still share vector lanes.
"""

import math
import sys
import time

import numpy as np
from PIL import Image

import offramp
from offramp import jit, omp


@jit
def escape_time(cx, cy, limit):
    """How soon the point's orbit leaves, as a smooth number; 0 if it stays."""
    x = y = 0.0
    for step in range(limit):
        x, y = x * x - y * y + cx, 2 * x * y + cy
        if x * x + y * y > 256:
            return step + 3 - math.log2(math.log(x * x + y * y))
    return 0.0


@jit
def render(times, cx, cy, width, limit):
    rows, columns = times.shape
    pixel = width / columns
    with omp("target teams distribute parallel for collapse(2) map(from: times)"):
        for i in range(rows):
            for j in range(columns):
                times[i, j] = escape_time(cx + (j - columns / 2) * pixel, cy + (rows / 2 - i) * pixel, limit)


times, view = np.empty((240, 400)), (-0.7453, 0.1127, 0.012, 800)
render(times[:1], *view)  # compiles
start = time.perf_counter()
render(times, *view)
print(f"{times.size} pixels in {1e3 * (time.perf_counter() - start):.1f} ms on {offramp.current_device()}")
print(f"{np.mean(times == 0):.1%} of them are in the set")

colours = np.where(times[..., None] > 0, 128 + 127 * np.cos(0.55 * np.sqrt(times[..., None]) + [3.0, 3.6, 4.2]), 0)
Image.fromarray(colours.astype(np.uint8)).quantize(64).save(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.png")
