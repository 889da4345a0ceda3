"""Waves from two sources, on several MPI ranks: mpiexec -n 2 python examples/mpi_waves.py [STEPS] [PICTURE.png]

Each rank keeps a strip of the pond on a device of its own. After each step it trades edge rows with its neighbours,
and only those rows leave the device.
"""

import math
import sys

import numpy as np
from mpi4py import MPI
from PIL import Image

import offramp
from offramp import jit, omp

ROWS, COLUMNS = 240, 400


@jit
def advance(before, now, halos, edges, first_row, step):
    """Turns `before` into the next state. `halos` are the rows above and below the strip; `edges` get its own."""
    rows = len(now)
    with omp("target teams distribute parallel for collapse(2) map(to: halos) map(from: edges)"):
        for i in range(rows):
            for j in range(COLUMNS):
                above = now[i - 1, j] if i > 0 else halos[0, j]
                below = now[i + 1, j] if i < rows - 1 else halos[1, j]
                around = above + below + now[i, max(j - 1, 0)] + now[i, min(j + 1, COLUMNS - 1)]
                height = 2 * now[i, j] - before[i, j] + 0.25 * (around - 4 * now[i, j])
                if first_row + i == ROWS // 2 and abs(j - COLUMNS // 2) == 24:
                    height = math.sin(0.2 * step)
                before[i, j] = height
                if i == 0:
                    edges[0, j] = height
                if i == rows - 1:
                    edges[1, j] = height


def own_device(world):
    """The ranks on one machine take its GPUs in turn."""
    gpus = [name for name in offramp.devices() if name.startswith("cuda:")]
    place = world.Split_type(MPI.COMM_TYPE_SHARED).rank
    return gpus[place % len(gpus)] if offramp.current_device() in gpus else offramp.current_device()


def simulate(world, steps):
    first, stop = (ROWS * rank // world.size for rank in (world.rank, world.rank + 1))
    up, down = world.Create_cart([world.size], periods=[False]).Shift(0, 1)
    before, now = (offramp.to_device(np.zeros((stop - first, COLUMNS))) for _ in range(2))
    halos, edges = np.zeros((2, COLUMNS)), np.empty((2, COLUMNS))
    for step in range(steps):
        advance(before, now, halos, edges, first, step)
        before, now = now, before
        world.Sendrecv(edges[0], up, recvbuf=halos[1], source=down)
        world.Sendrecv(edges[1], down, recvbuf=halos[0], source=up)
    return now.numpy()


world, steps = MPI.COMM_WORLD, int(sys.argv[1]) if len(sys.argv) > 1 else 280
with offramp.device(own_device(world)):
    strips, used = world.gather(simulate(world, steps)), world.gather(offramp.current_device())
    if world.rank == 0:
        pond = np.vstack(strips)
        print(f"{steps} steps on", *used)
        print("the same as on one rank:", np.array_equal(pond, simulate(MPI.COMM_SELF, steps)))
        colours = [40, 110, 170] + np.tanh(5 * pond)[..., None] * [40, 100, 85]
        Image.fromarray(colours.astype(np.uint8)).quantize(32).save(sys.argv[2] if len(sys.argv) > 2 else "waves.png")
