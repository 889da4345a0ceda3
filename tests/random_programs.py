"""Generates random valid programs whose compiled result must equal plain Python's, bit for bit.

    python tests/random_programs.py FIRST LAST [DEVICE...]

runs those seeds and prints each program that differs.
"""

import random
import sys

import numpy as np
from support import assert_same, copy_of, define, outcome

import offramp

TYPES = {"f": "np.float64", "g": "np.float32", "n": "np.int64", "m": "np.int32", "u": "np.uint8", "p": "np.bool_"}
FLOATS, INTEGERS = "fg", "nmu"
COLUMNS = 9
PARALLEL = [
    "target teams distribute parallel for",
    "target teams distribute parallel for num_teams(3) num_threads(37)",
    "target teams distribute",
    "target parallel for simd",
    "parallel for num_threads(3)",
    "simd",
]


class Generator:
    """A variable's type is fixed by the letter that starts its name. Counters are Python ints, and stay small."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.helpers = []
        self.names = 0
        self.variables, self.counters, self.frozen = [], [], set()
        self.is_serial = False  # then any element of `out` may be used
        self.loop_depth = 0
        self.in_helper = None
        self.own_element = "i"

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def small(self):
        """A Python int."""
        counter = self.pick(*self.counters, "size")
        other = self.pick(*self.counters, "shift", str(self.random.randint(-3, 3)))
        return self.pick(
            counter,
            counter,
            f"{counter} + {other}",
            f"{counter} - {other}",
            f"2 * {counter}",
            other,
            f"size - 1 - {counter}",
        )

    def index(self):
        return self.small() if self.chance(0.75) else f"{self.value(self.pick(*INTEGERS), 1)} % 100"

    def value(self, letter, depth=2):
        """An expression of exactly this type."""
        if letter == "p":
            return f"np.bool_({self.condition(depth)})"
        known = [name for name in self.variables if name[0] == letter]
        if depth <= 0 or self.chance(0.15):
            if known and self.chance(0.6):
                return self.pick(*known)
            if self.chance(0.6):
                return f"{letter}_in[{self.small()}]"
            return f"{TYPES[letter]}({self.pick(f'({self.small()}) % 100', self.random.randint(0, 9))})"
        return self.pick(self.operation, self.operation, self.operation, self.selection, self.conversion)(
            letter, depth - 1
        )

    def operation(self, letter, depth):
        a, b = self.value(letter, depth), self.value(letter, depth)
        forms = [
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {b})",
            f"({a} * 3)",
            f"min({a}, {b})",
            f"max({a}, {b})",
            f"abs({a})",
        ]
        if letter in FLOATS:
            forms += [f"({a} / {b})", f"np.sqrt({a})", f"np.floor({a})", f"({a} % {b})", f"({a} * 0.1)", f"(-{a})"]
        else:
            forms += [
                f"({a} // ({b} | 1))",
                f"({a} % 7)",
                f"({a} ^ {b})",
                f"({a} >> ({b} & 7))",
                f"({a} << {b})",
                f"({a} // 4)",
            ]
        return self.pick(*forms)

    def selection(self, letter, depth):
        callable_helpers = [name for name in self.helpers if name[0] == letter]
        if callable_helpers and self.chance(0.5):
            arguments = self.value("f", depth), self.value("n", depth), self.pick(*self.counters), "size", "shift"
            return f"{self.pick(*callable_helpers)}({', '.join(arguments)})"
        if self.chance(0.4):
            return f"{letter}_in[{self.index()}]"
        if letter == "f" and self.chance(0.5):
            return f"matrix[{self.small()}, {self.small()}]"
        return f"({self.value(letter, depth)} if {self.condition(depth)} else {self.value(letter, depth)})"

    def conversion(self, letter, depth):
        return f"{TYPES[letter]}({self.value(self.pick(*(TYPES if letter in FLOATS else INTEGERS + 'p')), depth)})"

    def condition(self, depth=1):
        if depth > 0 and self.chance(0.3):
            return f"({self.condition(depth - 1)} {self.pick('and', 'or', 'and not')} {self.condition(depth - 1)})"
        if self.chance(0.4):
            return self.pick(
                f"{self.small()} < {self.small()}",
                f"({self.small()}) % 3 == 0",
                "shift > 0",
                f"0 <= {self.small()} < size",
            )
        flags = [name for name in self.variables if name[0] == "p"]
        if flags and self.chance(0.3):
            return self.pick(*flags)
        sides = (self.value(self.pick(*FLOATS, *INTEGERS), depth - 1) for _ in range(2))
        return self.pick(" < ", " >= ", " != ").join(sides)

    def emit(self, indent, line):
        self.lines.append("    " * indent + line)

    def block(self, indent, depth):
        outer = list(self.variables)
        for _ in range(self.random.randint(1, 4)):
            self.statement(indent, depth)
        self.variables = outer

    def statement(self, indent, depth):
        kinds = [self.assignment] * 3 + [self.output] * (0 if self.in_helper else 2)
        kinds += [self.branch, self.branch, self.counted_loop, self.while_loop, self.jump] * (depth > 0)
        self.pick(*kinds, self.jump)(indent, depth - 1)

    def assignment(self, indent, _):
        open_names = [name for name in self.variables if name not in self.frozen]
        name = self.pick(*open_names) if open_names and self.chance(0.7) else self.fresh(self.pick(*TYPES))
        self.emit(indent, f"{name} = {self.value(name[0])}")
        self.variables += [name] * (name not in self.variables)

    def output(self, indent, _):
        column = f"({self.small()}) % {COLUMNS}" if self.chance(0.5) else self.random.randrange(COLUMNS)
        if self.is_serial and self.chance(0.6):
            self.emit(indent, f"out[{self.small()}] = out[{self.small()}] + {self.value('f', 1)}")
            return
        forms = [
            f"out[{self.own_element}] {self.pick('=', '+=')} {self.value('f')}",
            f"table[{self.own_element}, {column}] {self.pick('=', '^=')} {self.value('m')}",
            f"flags[{self.own_element}] = {self.condition()}",
            f"total += {self.value('n')}",
            f"top = max(top, {self.value('m')})",
        ]
        self.emit(indent, self.pick(*forms))

    def branch(self, indent, depth):
        self.emit(indent, f"if {self.condition()}:")
        self.block(indent + 1, depth)
        if self.chance(0.5):
            self.emit(indent, self.pick("else:", f"elif {self.condition()}:"))
            self.block(indent + 1, depth)

    def counted_loop(self, indent, depth):
        near = self.pick(*self.counters)
        bounds = [
            "3",
            "shift + 4",
            f"{near} % 5",
            f"{near} - 1, {near} + 2",
            f"int({self.value('u', 0)} % 6)",
            "6, 0, -2",
            "40",
        ]
        counter = self.fresh("k")
        self.emit(indent, f"for {counter} in range({self.pick(*bounds[: 6 if self.loop_depth else 7])}):")
        self.counters.append(counter)
        self.loop_body(indent, depth)
        self.counters.pop()

    def while_loop(self, indent, depth):
        counter = self.fresh("w")
        self.emit(indent, f"{counter} = 0")
        self.emit(indent, f"while {counter} < 5 and {self.condition()}:")
        self.emit(indent + 1, f"{counter} += 1")
        self.counters.append(counter)
        self.loop_body(indent, depth)
        if not self.in_helper:
            self.emit(indent, f"total += {counter}")
        self.counters.pop()

    def loop_body(self, indent, depth):
        self.loop_depth += 1
        self.block(indent + 1, depth)
        self.loop_depth -= 1

    def jump(self, indent, _):
        jumps = ["continue", "break"] * bool(self.loop_depth) + [
            f"return {self.value(self.in_helper, 1)}" if self.in_helper else "continue"
        ]
        self.emit(indent, f"if {self.condition()}:")
        self.emit(indent + 1, self.pick(*jumps))

    def helper(self):
        self.in_helper = self.pick(*FLOATS, *INTEGERS)
        name = self.fresh(f"{self.in_helper}_helper")
        self.emit(0, "@jit")
        self.emit(0, f"def {name}(f0, n0, i, size, shift):")
        self.variables, self.counters = ["f0", "n0"], ["i"]
        self.block(1, 2)
        self.emit(1, f"return {self.value(self.in_helper)}")
        self.in_helper = None
        self.helpers.append(name)

    def start_variables(self, indent):
        for letter in self.random.sample(list(TYPES), 3):
            name = self.fresh(letter)
            self.emit(indent, f"{name} = {self.value(letter, 1)}")
            self.variables.append(name)

    def finish_variables(self, indent):
        for name in self.variables:
            self.emit(indent, f"out[{self.own_element}] += {name}")

    def program(self):
        for _ in range(self.pick(0, 0, 1, 2)):
            self.helper()
        self.emit(0, "def f(out, table, flags, size, shift):")
        self.emit(1, "total, top = np.int64(0), np.int32(-5)")
        self.variables, self.counters = [], ["i"]
        self.pick(self.flat_loop, self.flat_loop, self.flat_loop, self.serial_loop, self.nested_regions)()
        self.emit(1, "return total, top")
        return "\n".join(self.lines) + "\n"

    def iteration(self, indent):
        self.start_variables(indent)
        self.block(indent, 3)
        self.finish_variables(indent)

    def flat_loop(self):
        self.emit(1, f"with omp('{self.pick(*PARALLEL)} reduction(+: total) reduction(max: top)'):")
        self.emit(2, f"for i in range({self.pick('size', 'size', '1, size', 'size - 1, -1, -1', '0, size, 2')}):")
        self.iteration(3)

    def serial_loop(self):
        self.is_serial = True
        self.emit(1, "for i in range(size):")
        self.iteration(2)

    def nested_regions(self):
        reductions = "reduction(+: total) reduction(max: top)"
        self.emit(1, f"with omp('target teams distribute {reductions}'):")
        self.emit(2, "for i in range(size // 40):")
        self.own_element = "40 * i"
        self.start_variables(3)
        for _ in range(2):
            self.block(3, 2)
            self.frozen, outer = set(self.variables), list(self.variables)
            self.emit(3, f"with omp('parallel for {self.pick('', 'num_threads(5)')} {reductions}'):")
            self.emit(4, "for j in range(40):")
            self.counters, self.own_element = ["i", "j"], "40 * i + j"
            self.iteration(5)
            self.variables, self.counters, self.frozen, self.own_element = outer, ["i"], set(), "40 * i"


def inputs(seed):
    """The captured arrays and the arguments. Now and then they are too small, and an index is out of range."""
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 37, 90, 131]))
    length = size + 1 if rng.random() < 0.1 else 2 * size + 300

    def laid_out(array):
        step = rng.choice([1, 1, 1, 1, -1, 2])
        return np.repeat(array, abs(step), 0)[::step]

    captured = {f"{letter}_in": laid_out(rng.uniform(-50, 50, length).astype(eval(TYPES[letter]))) for letter in FLOATS}
    captured |= {
        f"{letter}_in": laid_out(rng.integers(-99, 99, length).astype(eval(TYPES[letter]))) for letter in INTEGERS
    }
    captured["matrix"] = np.asarray(rng.random((length, length)), order=rng.choice(["C", "F"]))
    outputs = laid_out(np.ones(length)), np.zeros((size, COLUMNS), np.int32), np.zeros(size, bool)
    return captured, (*outputs, size, int(rng.integers(-2, 3)))


def check_seed(seed, devices):
    source = Generator(seed).program()
    captured, arguments = inputs(seed)
    plain, compiled = define(source.replace("@jit\n", ""), **captured).py_func, define(source, **captured)
    theirs = copy_of(arguments)
    expected = outcome(plain, *theirs)
    for device in devices:
        ours = copy_of(arguments)
        try:
            with offramp.device(device):
                result = outcome(compiled, *ours)
            assert_same(result, expected)
            if not isinstance(expected, Exception):
                assert_same(ours[:3], theirs[:3])
        except Exception as error:
            raise AssertionError(f"seed {seed} differs on {device}:\n{source}\n{error}") from error


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check_seed(number, sys.argv[3:] or ["cpu"])
        except AssertionError as mismatch:
            print(mismatch, flush=True)
