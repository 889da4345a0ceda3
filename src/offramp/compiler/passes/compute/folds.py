"""Finds what a loop does with a variable that it carries: folds values into it, or sets it as a flag."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.values import Const, Expr, Op, Var, substitute, uncast
from offramp.compiler.passes.analysis.trace import Trace

_OPERATORS = {"add": "+", "sub": "+", "mul": "*", "min": "min", "max": "max", "and": "&", "or": "|", "xor": "^"}


def is_flag(body: ir.Body, variable: Var) -> bool:
    """Whether the body only ever sets it to one constant."""
    values = set()
    for statement in walk.statements(body):
        if variable in walk.uses(statement):
            return False
        if variable in walk.targets(statement):
            values.add(statement.value if isinstance(statement, ir.Assign) else None)
    return len(values) == 1 and isinstance(values.pop(), Const)


def reduction_operator(trace: Trace, variable: Var) -> str | None:
    """The operator with which the traced body folds values into the variable, if it has no other use for it."""
    return _Folds(trace, variable).operator() if variable.type.kind in "biuf" else None


class _Folds:
    def __init__(self, trace: Trace, variable: Var) -> None:
        self.trace, self.variable = trace, variable

    def _holds_total(self, value: Expr) -> bool:
        return any(self.trace.origins.get(each) is self.variable for each in value.variables)

    def operator(self) -> str | None:
        operators: set[str | None] = set()
        copies: set[Var] = set()  # where the trace has lost one of these, it hides a use of the total
        settled: set[ir.Statement] = set()
        for step in self.trace.steps:
            traced = step.traced
            uses_total = any(map(self._holds_total, walk.operands(traced)))
            if isinstance(step.original, ir.If) and uses_total:
                operators.add(self._conditional_extreme(step.original))
                settled.update(step.original.then)
            elif self.variable in walk.targets(traced) and step.original not in settled:
                operators.add(self._operator_of(traced.value) if isinstance(traced, ir.Assign) else None)
            elif isinstance(traced, ir.Assign) and uses_total:
                copies.add(traced.target)
            elif uses_total:
                return None
        read = (self.trace.origins.get(each) for step in self.trace.steps for each in walk.uses(step.traced))
        return operators.pop() if len(operators) == 1 and copies.isdisjoint(read) else None

    def _operator_of(self, value: Expr) -> str | None:
        match uncast(value):
            case Op("select", (Op("ne", (x, y)), _, other)) if x == y and x.scalar.is_integer:  # np.maximum's NaN test
                return self._operator_of(other)
            case Op("select", (Op("lt" | "le", (smaller, larger)), chosen, other)):
                sides = uncast(smaller), uncast(larger)
                picks = uncast(chosen), uncast(other)
                name = "min" if sides == picks else "max" if sides == picks[::-1] else None
                return self._folded(name, *picks)
            case Op(name, (left, right)) if name in _OPERATORS and not (name == "sub" and self._holds_total(right)):
                return self._folded(_OPERATORS[name], left, right)
        return None

    def _folded(self, operator: str | None, first: Expr, second: Expr) -> str | None:
        if self._holds_total(first) == self._holds_total(second):
            return None
        earlier = uncast(first if self._holds_total(first) else second)
        return operator if isinstance(earlier, Var) or self._operator_of(earlier) == operator else None

    def _conditional_extreme(self, branch: ir.If) -> str | None:
        """As in `if a[i] > top: top = a[i]`."""
        *before, last = branch.then or [branch]
        is_plain = all(isinstance(part, ir.Assign | ir.Index | ir.Load) for part in before) and not branch.otherwise
        if not (is_plain and isinstance(last, ir.Assign) and last.target is self.variable):
            return None
        if any(each.name for each in walk.assigned(before)):
            return None
        traced = {step.original: step.traced for step in self.trace.steps}
        test, value = (self._with_loads_merged(walk.operands(traced[part])[0]) for part in (branch, last))
        match uncast(test):
            case Op("lt" | "le", (smaller, larger)):
                for name, new, old in (("min", smaller, larger), ("max", larger, smaller)):
                    if uncast(new) == uncast(value) and isinstance(uncast(old), Var) and self._holds_total(old):
                        return None if self._holds_total(value) else name
        return None

    def _with_loads_merged(self, value: Expr) -> Expr:
        """Two loads of an element that the loop does not write become one unknown."""
        steps = [step.traced for step in self.trace.steps]
        written = {part.destination for part in steps if isinstance(part, ir.Store)}
        unknowns = {origin: unknown for unknown, origin in self.trace.origins.items()}  # the last of each
        firsts: dict[tuple[Expr, ...], Var] = {}
        same: dict[Var, Expr] = {}
        for load in steps:
            if isinstance(load, ir.Load) and load.source not in written and not load.target.name:
                place = tuple(substitute(part, same) for part in (load.source, *load.indices))
                first = firsts.setdefault(place, unknowns[load.target])
                same |= {each: first for each, origin in self.trace.origins.items() if origin is load.target}
        return substitute(value, same)
