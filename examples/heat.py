"""Heat spreading through a plate from one hot edge. The same source runs on a GPU or on all CPU cores."""

import time

import numpy as np

import offramp
from offramp import jit, omp


@jit
def diffuse(plate, steps):
    """Gives the plate after some steps, and the largest change in the last of them."""
    rows, columns = plate.shape
    old, new = plate.copy(), plate.copy()
    change = 0.0
    with omp("target data map(tofrom: old, new)"):
        for _ in range(steps):
            change = 0.0
            with omp("target teams distribute parallel for collapse(2) reduction(max: change)"):
                for i in range(1, rows - 1):
                    for j in range(1, columns - 1):
                        new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])
                        change = max(change, abs(new[i, j] - old[i, j]))
            old, new = new, old
    return old, change


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


plate = np.zeros((400, 400))
plate[0] = 100.0
steps = 5 if "vgpu" in offramp.current_device() else 2000

(compiled, _), compile_time = timed(diffuse, plate, 1)
(plain, _), plain_time = timed(diffuse.py_func, plate, 1)
assert np.array_equal(compiled, plain)
(result, change), run_time = timed(diffuse, plate, steps)

print(f"device:       {offramp.current_device()}")
print(f"first call:   {compile_time:.2f} s, to compile")
print(f"{steps} steps:   {run_time:.3f} s, or {1e6 * run_time / steps:.0f} us a step")
print(f"plain Python: {1e6 * plain_time:.0f} us a step, with the same result")
print(f"10 cells from the hot edge it is {result[10, 200]:.2f} degrees; the last step changed at most {change:.4f}")
