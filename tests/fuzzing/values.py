"""Random expressions of a given type. They avoid only what docs/language.md says differs from plain Python."""

import random

import numpy as np

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float32", "float64", "float16")
NUMPY_TYPES = (*INTEGERS, *FLOATS, "bool_", "complex128")
PYTHON_FLOAT, SMALL = "float", "small"  # the second is a Python int that stays near the range of an index
FUNCTIONS = ("exp", "log", "sin", "tanh", "arctan2", "hypot", "power")


class Values:
    """Each program uses only some of the types and forms, so that those few meet each other often."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.types = list(dict.fromkeys([*self.random.sample(NUMPY_TYPES, self.pick(1, 2, 4)), "float64", "int64"]))
        self.variables = {}  # those that are set, with their types
        self.counters = []
        self.helpers = {}
        self.readable = []  # elements of the outputs that nothing else is writing, as patterns for an index
        self.types_of_texts = {}  # for the shrinker
        self._features = {}

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def uses(self, feature, probability=0.5):
        """The same answer throughout one program."""
        return self._features.setdefault(feature, self.chance(probability))

    def named(self, kind):
        return [name for name, own in self.variables.items() if own == kind]

    def among(self, *kinds):
        return self.pick(*(kind for kind in self.types if kind in kinds))

    def small(self):
        counter = self.pick(*self.counters * 3, *self.named(SMALL), "size")
        other = self.pick(*self.counters, "shift", str(self.random.randint(-3, 3)))
        forms = [counter, counter, other, f"{counter} + {other}", f"{counter} - {other}", f"size - 1 - {counter}"]
        if self.uses("strides"):
            forms += [f"2 * {counter}", f"-{counter}", f"shift * {counter}", f"3 * {other} + 1"]
        if self.uses("bent indices", 0.3):
            forms += [f"({counter} + {other}) % (size + 1)", f"{counter} // 2", f"{counter} ^ 1", f"abs({other})"]
            forms += [f"max({counter} - 1, 0)", f"min({counter} + 1, size - 1)", f"({counter} - 1) % max(size, 1)"]
        return self.pick(*forms)

    def index(self):
        is_data = self.uses("gathers") and self.chance(0.3)
        return f"{self.value(self.among(*INTEGERS), 0)} % 100" if is_data else self.small()

    def value(self, kind, depth=2):
        if kind == SMALL:
            return self.small()
        if depth <= 0 or self.chance(0.2):
            text = self._leaf(kind)
        else:
            text = self.pick(*[self._operation] * 3, self._selection, self._conversion)(kind, depth - 1)
        self.types_of_texts[text] = kind
        return text

    def _leaf(self, kind):
        if self.named(kind) and self.chance(0.6):
            return self.pick(*self.named(kind))
        if kind == PYTHON_FLOAT:
            return self.pick("0.1", "2.5", f"(({self.small()}) / 3)")
        if kind == "float64" and self.readable and self.chance(0.4):
            return self.pick(*self.readable).format(self.small())
        if kind == "float64" and self.uses("matrix") and self.chance(0.5):
            return self.pick("matrix[{}, {}]", "matrix[{}][{}]", "matrix.T[{}, {}]").format(self.small(), self.small())
        if self.uses("records", 0.15) and self.chance(0.5):
            return self.pick("records[{0}]['{1}']", "records['{1}'][{0}]").format(self.index(), kind)
        if self.chance(0.6):
            return f"{kind}s[{self.index()}]"
        return f"np.{kind}({self.pick(f'({self.small()}) % 100', self.random.randint(0, 9), *self._extremes(kind))})"

    def _extremes(self, kind):
        if not self.uses("extremes", 0.3) or kind not in INTEGERS + FLOATS:
            return ()
        return (np.iinfo(kind).min, np.iinfo(kind).max) if kind in INTEGERS else ("np.inf", "np.nan", "-0.0")

    def _operation(self, kind, depth):
        a, b = self.value(kind, depth), self.value(kind, depth)
        if kind == "bool_":
            return self.pick(f"({a} & {b})", f"({a} | {b})", f"({a} ^ {b})", f"(~{a})", f"({a} + {b})")
        if kind == PYTHON_FLOAT:
            return self.pick(f"({a} + {b})", f"({a} * {b})", f"({a} - {self.pick(*self.counters)})", f"min({a}, {b})")
        narrower = self.pick(*(other for other in self.types if np.result_type(other, kind) == kind))
        left, right = self.random.sample([a, self.value(narrower, depth)], 2)
        forms = [f"({left} + {right})", f"({left} - {right})", f"({left} * {right})", f"({a} * 3)", f"(-{a})"]
        if kind == "complex128":
            return self.pick(*forms, f"{a}.conjugate()")
        forms += [f"min({a}, {b})", f"max({a}, {b})", f"abs({a})"]
        if kind in FLOATS:
            forms += [f"({left} / {right})", f"np.sqrt(abs({a}))", f"np.floor({a})", f"np.copysign({a}, {b})"]
            forms += [f"({a} * {self.value(PYTHON_FLOAT, depth)})", f"({a} + ({self.small()}))"]
            forms += [f"({a} % {b})", f"({a} // {b})"] * self.uses("division")
            if self.uses("math", 0.3) and kind != "float16":
                name = self.pick(*FUNCTIONS)
                forms += [f"{name}({', '.join([a, b][: getattr(np, name).nin])})"] * 4
            return self.pick(*forms)
        forms += [f"({left} ^ {right})", f"({left} & {right})", f"(~{a})", f"({a} >> ({b} & 7))", f"({a} << {b})"]
        if self.uses("division"):
            forms += [f"({a} // ({b} | 1))", f"({a} % ({b} | 1))", f"({a} % 7)", f"({a} // 4)", f"({a} ** ({b} & 3))"]
            forms += [f"divmod({a}, 5)[{self.pick(0, 1)}]"]
        return self.pick(*forms)

    def _selection(self, kind, depth):
        if (helpers := [name for name, own in self.helpers.items() if own == kind]) and self.chance(0.7):
            arguments = self.value("float64", depth), self.value("int64", depth), self.pick(*self.counters)
            return f"{self.pick(*helpers)}({', '.join(arguments)}, size, {self.pick('shift', 'shift=shift')})"
        a, b = self.value(kind, depth), self.value(kind, depth)
        forms = [f"({a} if {self.condition(depth)} else {b})"] * 3 + [f"({a} {self.pick('and', 'or')} {b})"]
        forms += [f"({a}, {b})[({self.small()}) % 2]"] * self.uses("tuples", 0.3)
        if self.uses("nested functions", 0.15):
            forms += [f"(lambda given: given if {self.condition(0)} else {b})({a})"] * 2
            forms += [f"max({a} + {kind}s[near] for near in range(({self.small()}) % 3 + 1))"] * (kind in INTEGERS)
        if self.uses("whole arrays", 0.2) and kind in INTEGERS:
            start = f"({self.small()}) % 50"
            forms += [f"({kind}s[{start} :][:5] + {a}).max()", f"{kind}s[: {start}].sum(dtype=np.{kind})"]
        return self.pick(*forms)

    def _conversion(self, kind, depth):
        if kind == "bool_":
            return f"np.bool_({self.condition(depth)})"
        source = self.pick(*self.types)
        value = self.value(source, depth)
        if source == "complex128" and kind != source:
            source, value = "float64", f"{value}.{self.pick('real', 'imag')}"
        if source in FLOATS and kind in INTEGERS:
            return f"np.{kind}(abs({value}) if abs({value}) < 100 else np.{source}(7))"
        return f"float({value})" if kind == PYTHON_FLOAT else f"np.{kind}({value})"

    def condition(self, depth=1):
        if depth > 0 and self.chance(0.3):
            text = f"({self.condition(depth - 1)} {self.pick('and', 'or', 'and not')} {self.condition(depth - 1)})"
        elif self.chance(0.4):
            a, b = self.small(), self.small()
            text = self.pick(f"{a} < {b}", f"({a}) % 3 == 0", "shift > 0", f"0 <= {a} < size", f"{a} in (1, 5, {b})")
        elif "bool_" in self.types and self.chance(0.3):
            text = self.value("bool_", depth - 1)
        else:
            sides = (self.value(self.among(*FLOATS, *INTEGERS), depth - 1) for _ in range(2))
            text = self.pick(" < ", " >= ", " != ", " > ", " == ").join(sides)
        self.types_of_texts.setdefault(text, "bool")
        return text
