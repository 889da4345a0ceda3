"""Compares generated loop nests under `kernels` with plain Python: `random_loops.py FIRST LAST [DEVICE...]`.

Their indices collide, wrap and overlap in many ways, so a proof that is wrong gives another answer, or a race.
"""

import random
import sys

import numpy as np
from support import assert_same, define, outcome

import offramp

SIZE = 40
SCALARS = ["s += {}", "s -= {}", "s = s + 1 + {}", "t = max(t, {})", "t = min({}, t)", "s ^= {}", "t = {}", "t = 3"]


class Writer:
    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []

    def index(self, counters):
        one, other = (self.random.choice(counters or ["0"]) for _ in range(2))
        plain = [counters[-1], one, one] * 3 if counters else []
        odd = [f"{one} - 1", f"{one} + k", f"2 * {one}", f"n - 1 - {one}", f"-{one}", f"{one} + {other}", "k", "-1"]
        return self.random.choice([*plain, *odd, f"{one} * n + {other}", f"{one} * 3 + {other}", f"{one} // 2"])

    def element(self, counters):
        if self.random.random() < 0.6:
            return f"{self.random.choice('abc')}[{self.index(counters)}]"
        return f"m[{self.index(counters[:1])}, {self.index(counters)}]"

    def value(self, counters):
        terms = [self.element(counters), self.element(counters), *counters, "1", "k"]
        return " + ".join(self.random.sample(terms, 2) + ["s"] * (self.random.random() < 0.05))

    def statement(self, counters, depth):
        indent, kind = "  " * depth, self.random.random()
        if kind < (0.9, 0.4, 0.1, 0)[len(counters)]:
            counter = "ijl"[len(counters)]
            bounds = self.random.choice(["n", "n", "1, n", "-2, n", "n - 1, -1, -1", "0, n, 2", *counters])
            directive = self.random.choice(["", "", "", "loop", "loop seq", "loop auto"])
            if directive:
                self.lines.append(f"{indent}with acc({directive!r}):")
                depth += 1
            self.lines.append(f"{'  ' * depth}for {counter} in range({bounds}):")
            for _ in range(self.random.choice([1, 1, 2])):
                self.statement([*counters, counter], depth + 1)
        elif kind < 0.5:
            self.lines.append(f"{indent}if {self.value(counters)} > {self.random.choice(['t', '6'])}:")
            self.statement(counters, depth + 1)
        elif kind < 0.7:
            self.lines.append(indent + self.random.choice(SCALARS).format(self.value(counters)))
        else:
            self.lines.append(
                f"{indent}{self.element(counters)} {self.random.choice(['=', '+='])} {self.value(counters)}"
            )

    def source(self):
        for _ in range(3):
            self.statement([], 2)
        return "\n".join(
            ["def f(a, b, c, m, n, k):", "  s, t = 0, 4", "  with acc('kernels'):", *self.lines, "  return s, t"]
        )


def run(function, seed, overlap, k):
    memory = np.random.default_rng(seed).integers(0, 7, 4 * SIZE + SIZE**2)
    a, b, c = (memory[start : start + SIZE] for start in overlap)
    return outcome(function, a, b, c, memory[4 * SIZE :].reshape(SIZE, SIZE), 5, k), memory


def compare(seed, devices):
    source = Writer(seed).source()
    function = define(source)
    for overlap, k in (((0, SIZE, 2 * SIZE), 0), ((0, SIZE, 2 * SIZE), 7), ((0, 0, 1), 2), ((0, SIZE, 0), -3)):
        expected = run(function.py_func, seed, overlap, k)
        for name in devices:
            with offramp.device(name):
                try:
                    assert_same(run(function, seed, overlap, k), expected, types=False)
                except AssertionError as error:
                    raise AssertionError(f"seed {seed} on {name}, at {overlap} with k = {k}:\n{source}") from error


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        compare(number, sys.argv[3:] or ["cpu", "vgpu"])
