"""Follows values through one iteration of a loop, to say what each operand is in terms of the loop's counters.

A variable that the body does not assign stands for itself. What cannot be followed, such as a value loaded from
memory or one that depends on the target, becomes a fresh *unknown*.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.values import ONE, Const, Expr, Var, substitute, uncast

MAX_SIZE = 100  # of an expression that is worth following


class Range(NamedTuple):
    counter: Var
    start: Expr
    stop: Expr


class Step(NamedTuple):
    """A statement, and the same with its operands followed."""

    original: ir.Statement
    traced: ir.Statement
    loops: tuple[Range, ...]  # the counted loops round it, within the body, outermost first
    guards: tuple[Expr, ...]  # conditions that decide whether it runs


class Trace:
    def __init__(self, body: ir.Body, counters: Iterable[Var] = ()) -> None:
        self.steps: list[Step] = []
        self.origins: dict[Var, Var] = {}  # the variable that each unknown is a value of
        self.changing: set[Var] = {*counters, *walk.assigned(body)}
        self._values: dict[Var, Expr] = {}
        self._lose(walk.assigned(body))
        self._body(body, (), ())

    def is_invariant(self, variables: frozenset[Var]) -> bool:
        return self.changing.isdisjoint(variables)

    def step_of(self, original: ir.Statement) -> Step:
        return next(step for step in self.steps if step.original is original)

    def _lose(self, variables: Iterable[Var]) -> None:
        for variable in variables:
            unknown = self._values[variable] = Var(variable.type, variable.name)
            self.origins[unknown] = variable
            self.changing.add(unknown)

    def _body(self, body: ir.Body, loops: tuple[Range, ...], guards: tuple[Expr, ...]) -> None:
        for statement in body:
            traced = walk.map_operands(statement, lambda value: substitute(value, self._values))
            first = len(self.steps)
            self.steps.append(Step(statement, traced, loops, guards))
            self._follow(traced, loops, guards)
            if statement.BODIES and walk.escapes([statement]):
                guards += tuple(step.traced.condition for step in self.steps[first:] if isinstance(step.traced, ir.If))

    def _follow(self, statement: ir.Statement, loops: tuple[Range, ...], guards: tuple[Expr, ...]) -> None:
        match statement:
            case ir.Assign(target, value) if _can_follow(value):
                self._values[target] = uncast(value)
                return
            case ir.Index(target):
                self._values[target] = usual_value(statement)
                return
            case ir.If(condition, then, otherwise):
                before = {variable: self._values[variable] for variable in walk.assigned(then)}
                self._body(then, loops, (*guards, condition))
                self._values |= before
                self._body(otherwise, loops, (*guards, condition))
            case ir.For() | ir.Spread() | ir.Loop():
                self._lose(walk.assigned([statement]))
                inner = ranges(statement)
                self._values |= {loop.counter: loop.counter for loop in inner}
                self._body(statement.body, loops + inner, guards)
            case _:
                for body in walk.bodies(statement):
                    self._body(body, loops, guards)
        self._lose(walk.assigned([statement]))


def _can_follow(value: Expr) -> bool:
    return value.size <= MAX_SIZE and not effects.mentions(value, "arch", "ptx_version")


def ranges(loop: ir.Statement) -> tuple[Range, ...]:
    if isinstance(loop, ir.Spread):
        return tuple(map(Range, loop.counters, loop.starts, loop.stops))
    return (Range(loop.counter, loop.start, loop.stop),) if isinstance(loop, ir.For) and loop.step == ONE else ()


def usual_value(statement: ir.Index) -> Expr:
    """What an index comes to, on the guess that only a negative constant counts from the end."""
    index = statement.guess[0] if statement.guess else statement.index
    return statement.size + index if isinstance(index, Const) and index.value < 0 else index


def dependents(body: ir.Body, given: Iterable[Var]) -> set[Var]:
    """These variables, and those whose values may depend on them."""
    return derived(body, lambda statement: False, given)


def derived(body: ir.Body, is_source: Callable[[ir.Statement], bool], given: Iterable[Var] = ()) -> set[Var]:
    """The variables whose values may depend on `given` or on what a source statement assigns."""
    readers: dict[Var, list[ir.Statement]] = defaultdict(list)
    deciders: dict[ir.Label, list[ir.Statement]] = defaultdict(list)
    pending = list(given)
    for statement in walk.statements(body):
        for variable in walk.uses(statement):
            readers[variable].append(statement)
        if is_source(statement):
            pending += walk.assigned([statement])
        if isinstance(statement, ir.If):
            for label in walk.escapes([statement]):
                deciders[label].append(statement)
    for block in walk.find(body, ir.Block):  # an early exit decides whatever the rest of its block would assign
        for variable in frozenset().union(*map(walk.uses, deciders[block.label])):
            readers[variable].append(block)
    found: set[Var] = set()
    while pending:
        variable = pending.pop()
        if variable not in found:
            found.add(variable)
            for reader in readers[variable]:
                pending += _decided_by(reader)
    return found


def _decided_by(statement: ir.Statement) -> Iterable[Var]:
    """What a statement's operands decide. Under a branch, that is only variables with more than one assignment."""
    if not statement.BODIES:
        return walk.targets(statement)
    return [*walk.targets(statement), *(variable for variable in walk.assigned([statement]) if variable.name)]
