"""A progress bar that moves while one long kernel runs: it looks for the longest Collatz chain below a limit."""

import sys

from tqdm import tqdm

import offramp
from offramp import host, jit, omp

STRETCH = 10_000  # numbers between two reports


@host
def advance(count) -> None:
    bar.update(count)


@jit
def longest_chain(limit):
    longest = 0
    with omp("target teams distribute parallel for reduction(max: longest)"):
        for start in range(1, limit + 1):
            n, steps = start, 0
            while n > 1:
                n = 3 * n + 1 if n % 2 else n // 2
                steps += 1
            longest = max(longest, steps)
            if start % STRETCH == 0 or start == limit:
                advance((start - 1) % STRETCH + 1)
    return longest


if __name__ == "__main__":
    limit = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000_000
    with tqdm(total=limit, desc=str(offramp.current_device()), unit=" numbers", unit_scale=True) as bar:
        steps = longest_chain(limit)
    print(f"The longest chain from up to {limit:,} has {steps} steps.")
