"""What the branches round a statement say about integers: under `if 0 < i < n`, `i` is from 1 to `n - 1`."""

from typing import NamedTuple

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.types import INT, machine_type
from offramp.compiler.ir.values import Const, Expr, Op, uncast
from offramp.compiler.passes.analysis.polynomials import Polynomial
from offramp.compiler.passes.analysis.trace import Range, Trace


class Fact(NamedTuple):
    """`low <= high`, provided that neither wraps."""

    low: Polynomial
    high: Polynomial


def facts_at_indices(body: ir.Body, trace: Trace) -> dict[ir.Statement, list[Fact]]:
    steps = {step.original: step for step in trace.steps}
    found: dict[ir.Statement, list[Fact]] = {}

    def visit(statements: ir.Body, known: list[Fact]) -> None:
        for statement in statements:
            step = steps[statement]
            if isinstance(statement, ir.Index):
                found[statement] = known
            elif isinstance(statement, ir.If) and isinstance(step.traced, ir.If):
                if_true, if_false = (_implied(step.traced.condition, holds, step.loops) for holds in (True, False))
                visit(statement.then, known + if_true)
                visit(statement.otherwise, known + if_false)
                known = (
                    known + if_false * walk.never_ends(statement.then) + if_true * walk.never_ends(statement.otherwise)
                )
            else:
                for inner in walk.bodies(statement):
                    visit(inner, known)

    visit(body, [])
    return found


def _implied(condition: Expr, holds: bool, loops: tuple[Range, ...]) -> list[Fact]:
    match uncast(condition):
        case Op("xor", (inner, Const(True))):
            return _implied(inner, not holds, loops)
        case Op("and" | "or" as name, (first, second)) if (name == "and") == holds:
            return _implied(first, holds, loops) + _implied(second, holds, loops)
        case Op("select", (test, if_true, if_false)):  # Python's `and` and `or`
            for arm, other, is_taken in ((if_true, if_false, True), (if_false, if_true, False)):
                if _value_when(other, test, not is_taken) == (not holds):
                    return _implied(test, is_taken, loops) + _implied(arm, holds, loops)
        case Op("lt" | "le" | "eq" | "ne" as name, (first, second)) if machine_type(first.type) == machine_type(INT):
            left, right = Polynomial.of(first), Polynomial.of(second)
            if name in ("lt", "le"):
                return [Fact(left + int(name == "lt"), right) if holds else Fact(right + int(name == "le"), left)]
            if (name == "eq") != holds:
                return _off_the_ends(left, right, loops) + _off_the_ends(right, left, loops)
    return []


def _value_when(value: Expr, test: Expr, outcome: bool) -> bool | None:
    """What a bool is where a test has this outcome, if that decides it."""
    value, test = uncast(value), uncast(test)
    match value, test:
        case Const(known), _:
            return bool(known)
        case _, Op("xor", (inner, Const(True))) if value != test:
            return _value_when(value, inner, not outcome)
    return outcome if value == test else None


def _off_the_ends(one: Polynomial, other: Polynomial, loops: tuple[Range, ...]) -> list[Fact]:
    """A counter that differs from its first value is above it, and likewise for its last."""
    for counter, start, stop in loops:
        if (one - Polynomial.of(counter)).constant == 0:
            if (other - Polynomial.of(start)).constant == 0:
                return [Fact(other + 1, one)]
            if (other - Polynomial.of(stop)).constant == -1:
                return [Fact(one + 1, other)]
    return []
