"""Random loop nests like those of numerical code, which are what the optimisers look for."""

from fuzzing.statements import Statements

ELEMENTS = ("float64", "float64", "float32", "float32", "int32", "uint8", "complex128")
DIRECTIVES = (
    "omp('target teams distribute parallel for')",
    "omp('target teams distribute parallel for')",
    "omp('target teams distribute')",
    "omp('parallel for')",
    "acc('parallel loop')",
)


class Nests(Statements):
    """Under a directive, iteration `i` owns `grid[i]` and `out[i]`, and only reads `image` and `spare`."""

    def function(self, element):
        self.element = element
        with self.under("def f(grid, image, out, spare, bins, size, shift):"):
            self.emit("width = grid.shape[1]")
            if self.chance(0.25):
                with self.under(f"for step in range({self.pick(2, 'shift + 2')}):"):
                    self.nest()
                    self.emit(self.pick("grid, image = image, grid", "out, spare = spare, out", "spare[0] += out[1]"))
            else:
                for _ in range(self.pick(1, 1, 2)):
                    self.nest()
            self.emit("return (width,)")

    def nest(self):
        self.is_serial = self.chance(0.45)
        if self.is_serial and self.chance(0.7):
            self.directive = ""
            self.rows()
            return
        self.directive = "acc('kernels')" if self.is_serial else self.pick(*DIRECTIVES)
        with self.under(f"with {self.directive}:"):
            self.rows()

    def rows(self):
        rows = self.pick("size", "size", "1, size", "size, 0, -1", "len(grid) - 3" if self.chance(0.3) else "size")
        with self.under(f"for i in range({rows}):", counters=["i"]):
            self.variables = {}
            for _ in range(self.pick(1, 1, 1, 2, 3)):
                self.pick(self.columns, self.columns, self.columns, self.fold, self.store, self.count)()

    def column_loop(self, counter):
        bounds = ["width", "width", "width", "1, width - 1", "width - 1, 0, -1", "2", "i % width", "0, width, 2"]
        bounds += ["j", "j + 1, width"] * ("j" in self.counters)
        return self.under(f"for {counter} in range({self.pick(*bounds)}):", counters=[*self.counters, counter])

    def columns(self):
        with self.column_loop("k" if "j" in self.counters else "j"):
            if "k" not in self.counters and self.chance(0.4):
                self.pick(self.fold, self.columns)()
                if not self.variables:
                    return
            for _ in range(self.pick(1, 1, 2)):
                self.store()

    def fold(self):
        name = self.fresh("s")
        self.emit(f"{name} = np.{self.element}({self.pick(0, 1)})")
        with self.column_loop("k" if "j" in self.counters else "j"):
            keeps_order = "int" in self.element or "kernels" not in self.directive  # which would find a reduction
            forms = [f"{name} += {self.term()}"] * 3 * keeps_order + [
                f"{name} = {self.damped(f'{name} + {self.read()}')}"
            ]
            self.guarded(self.pick(*forms, *[f"{name} = max({name}, {self.read()})"] * ("complex" not in self.element)))
            if self.uses("breaks", 0.15):
                self.emit(f"if {name}.real > 3: break")
        self.variables[name] = self.element
        if "j" not in self.counters and self.chance(0.5):
            self.emit(f"out[i] += {name}")

    def store(self):
        row = self.row() if self.is_serial and self.chance(0.3) else "i"
        places = [f"grid[{row}, {self.column()}]"] * 2 + [f"out[{row}]", f"grid[i, {(*self.counters[1:2], 0)[0]}]"]
        places += [f"out[{self.column()}]", f"out[2 * {row} + {self.pick(0, 1)}]"] * self.is_serial
        self.guarded(f"{self.pick(*places)} {self.pick('=', '=', '+=')} {self.damped(self.term())}")

    def count(self):
        update = f"bins[int(abs(image[i, {self.column()}].real) > 0.5) + int64s[{self.row()}] % 9] += i"
        if self.is_serial:
            self.guarded(update)
            return
        with self.under(f"with {self.directive[:3]}('atomic'):"):
            self.emit(update)

    def guarded(self, statement):
        conditions = ("i % 3", f"{self.counters[-1]} > 1", f"{self.read()}.real > 0.5", "shift > 0")
        self.emit(f"if {self.pick(*conditions)}: " * (self.uses("guards", 0.3) and self.chance(0.5)) + statement)

    def damped(self, value):
        return value if "int" in self.element else f"({value}) * 0.25"

    def term(self):
        parts = [self.pick(*self.variables, self.read(), self.read()) for _ in range(self.pick(1, 2, 2, 3))]
        return "".join(part + self.pick(" + ", " * ", " - ") for part in parts)[:-3]

    def row(self):
        return self.pick("i", "i", "i - 1", "i + 1", "i + shift", "2", "(i + 1) % (size + 1)", *self.counters[1:])

    def column(self):
        near = self.pick(*self.counters[1:] or ["1"])
        bent = [f"{near} - 1", f"({near} + 1) % width", f"min({near} + 1, width - 1)", f"width - 1 - {near}", "0", "-1"]
        return self.pick(near, near, near, *self.random.sample(bent, 2), *[f"{near} + 1"] * self.uses("overruns", 0.1))

    def read(self):
        row = self.row() if self.is_serial else "i"
        forms = [f"image[{self.row()}, {self.column()}]"] * 3 + [f"grid[{row}, {self.column()}]", f"out[{row}]"]
        return self.pick(*forms, f"spare[{self.counters[-1]}]", f"spare[{self.pick(2, 3)} * {self.counters[-1]} + 1]")
