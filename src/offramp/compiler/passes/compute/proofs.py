"""Proves that a loop's iterations may run in any order, perhaps under a condition that the host tests first."""

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.liveness import Live, inputs
from offramp.compiler.ir.types import Array
from offramp.compiler.ir.values import FALSE, TRUE, ZERO, Expr, Var, op
from offramp.compiler.passes.analysis.base_arrays import in_base_array
from offramp.compiler.passes.analysis.dependence import Access, accesses, axis_separation, conflicting, distinct
from offramp.compiler.passes.analysis.footprints import memory_of, roots
from offramp.compiler.passes.analysis.polynomials import Polynomial
from offramp.compiler.passes.analysis.trace import Range, Trace, ranges
from offramp.compiler.passes.compute import folds
from offramp.compiler.passes.independence import apartness, carried_by
from offramp.compiler.passes.safety.loop_races import MAX_REFUSED_DISTANCE

Ranges = tuple[Range, ...]


class Proof(NamedTuple):
    accumulators: tuple[ir.Accumulator, ...]
    flags: tuple[Var, ...]
    test: Callable[[Emitter], Expr]  # emits the condition, in terms of what the whole nest starts with


def prove(loop: ir.For | ir.Spread, holder: ir.Statement, nest: Trace, outliving: Live) -> Proof | str:
    """Or says why not. `holder` is the loop or its `Proposal`, and `nest` traces the outermost parallel loop."""
    is_given = isinstance(loop, ir.For) and loop.independent == TRUE
    if not is_given and (obstacle := _obstacle(loop)):
        return obstacle
    trace, own_ranges, outer = _within(nest, loop)
    accumulators, flags = {each.variable: each for each in loop.accumulators}, []
    for variable in walk.assigned(loop.body):
        if variable in outliving and variable not in accumulators:
            if folds.is_flag(loop.body, variable):
                flags.append(variable)
            elif how := folds.reduction_operator(Trace(loop.body), variable):
                accumulators[variable] = ir.Accumulator(variable, how)
            else:
                return carried_by(variable)
    test = (lambda _: TRUE) if is_given else _memory_test(loop, holder, trace, own_ranges, outer, nest)
    return test if isinstance(test, str) else Proof(tuple(accumulators.values()), tuple(flags), test)


def _obstacle(loop: ir.For | ir.Spread) -> str | None:
    if walk.escapes(loop.body):
        return "it can be left early"
    for statement in walk.statements(loop.body):
        if isinstance(statement, ir.Call) and not effects.traits(statement.function).is_pure:
            name = "the library" if statement.function.options.library else f"'{statement.function.name}'"
            return f"it calls {name}, whose effects cannot be followed"
        if isinstance(statement, ir.Intrinsic | ir.Callback | ir.Guard | ir.Privatize):
            return "it makes arrays, prints, or uses the GPU's intrinsics"
        if isinstance(statement, ir.Store) and not isinstance(statement.destination.type, Array):
            return "it makes arrays"
        if isinstance(statement, ir.Atomic) and not _only_updates(statement):
            return "the order of its atomics may matter"
    return None


def _only_updates(atomic: ir.Atomic) -> bool:
    names = [variable.name for variable in walk.assigned(atomic.body) if variable.name.isidentifier()]
    return atomic.variable is None and not names and atomic.value in inputs(atomic.body)


def _within(nest: Trace, loop: ir.For | ir.Spread) -> tuple[Trace, Ranges, Ranges]:
    """The trace of one loop of a nest, in which the outer loops' values are invariant; its ranges; and theirs."""
    own = nest.step_of(loop)
    inside, assigned, depth = set(walk.statements(loop.body)), walk.assigned([loop]), len(own.loops) + len(ranges(loop))
    trace = copy.copy(nest)
    trace.steps = [step._replace(loops=step.loops[depth:]) for step in nest.steps if step.original in inside]
    trace.changing = {each for each in nest.changing if nest.origins.get(each, each) in assigned}
    return trace, ranges(own.traced), own.loops


def _memory_test(
    loop: ir.For | ir.Spread, holder: ir.Statement, trace: Trace, own: Ranges, outer: Ranges, nest: Trace
) -> Callable[[Emitter], Expr] | str:
    aliases, given = roots([holder]), set(inputs([holder]))
    updates = [Access(step.traced.place, (), True, step) for step in trace.steps if isinstance(step.traced, ir.Atomic)]

    def is_shared(access: Access) -> bool:
        arrays = memory_of(walk.operands(access.step.original)[0])
        return not arrays or any(root in given for array in arrays for root in aliases.get(array, [array]))

    found = [in_base_array(access, trace) for access in filter(is_shared, accesses(trace))]
    found += filter(is_shared, updates)
    if any(access.writes for access in found) and not all(nest.is_invariant(each.array.variables) for each in found):
        return "it makes views of arrays, whose elements cannot be told apart"

    def stays_natural(access: Access, axis: int) -> Expr:
        """A negative index would count from the end."""
        least = _least(access.indices[axis], (*outer, *own, *access.step.loops), nest)
        return FALSE if least is None else least >= 0

    def separation(first: Access, second: Access) -> Expr:
        are_atomic = [isinstance(each.step.traced, ir.Atomic) for each in (first, second)]
        if any(are_atomic):
            return TRUE if all(are_atomic) else FALSE
        condition: Expr = TRUE
        for position, counted in enumerate(own):
            ways = _separations(first, second, counted, own[position + 1 :], _fixing(trace, own[:position]))
            known = (
                way & stays_natural(first, axis) & stays_natural(second, axis)
                for axis, way in ways
                if nest.is_invariant(way.variables)
            )
            condition &= functools.reduce(operator.or_, known, FALSE)
        return condition

    verdict = apartness(conflicting(distinct(found)), trace, separation)
    return verdict if isinstance(verdict, str) else verdict.test


def _fixing(trace: Trace, outer: tuple[Range, ...]) -> Trace:
    fixed = copy.copy(trace)
    fixed.changing = trace.changing - {each.counter for each in outer}
    return fixed


def _separations(
    first: Access, second: Access, loop: Range, collapsed: tuple[Range, ...], trace: Trace
) -> Iterator[tuple[int, Expr]]:
    """Axes, each with a condition under which it keeps two accesses from meeting across iterations, if none wraps."""
    for axis, indices in enumerate(zip(first.indices, second.indices, strict=True)):
        lines = [index.split(loop.counter) for index in indices]
        if not (lines[0] and lines[1]) or _are_neighbours(lines[0], lines[1]):
            continue
        inner = [(*collapsed, *access.step.loops) for access in (first, second)]
        rests = [_reach(line[1], loops, trace) for line, loops in zip((lines[0], lines[1]), inner, strict=True)]
        if not (rests[0] and rests[1]):
            continue
        apart = axis_separation(*indices, loop, trace)
        if apart == FALSE and (lines[0][0] - lines[1][0]).constant == 0 and lines[0][0].constant != 0:
            # As in `a[i * n + j]`, each iteration may keep to a stretch of its own.
            width = op("max", rests[0][1], rests[1][1]) - op("min", rests[0][0], rests[1][0])
            apart = width < op("abs", lines[0][0].expression) if lines[0][0].constant not in (1, -1) else FALSE
        yield axis, apart


def _are_neighbours(first: tuple[Polynomial, Polynomial], second: tuple[Polynomial, Polynomial]) -> bool:
    """As `a[i]` and `a[i - 1]` are. They would be apart only in a loop too short to be worth threads."""
    slope, gap = first[0], first[1] - second[1]
    steps = range(-MAX_REFUSED_DISTANCE, MAX_REFUSED_DISTANCE + 1)
    return (slope - second[0]).constant == 0 != gap.constant and any((gap - slope * n).constant == 0 for n in steps)


def _least(index: Polynomial, loops: Ranges, nest: Trace) -> Expr | None:
    """A bound below an index in the whole nest, whose inner loops may start or stop at the outer ones' counters."""
    while loops and (line := index.split(loops[-1].counter)) and (slope := line[0].constant) is not None:
        end = loops[-1].start if slope > 0 else loops[-1].stop - 1
        index, loops = line[1] + line[0] * Polynomial.of(end) if slope else line[1], loops[:-1]
    reach = _reach(index, loops, nest)
    return reach[0] if reach else None


def _reach(index: Polynomial, loops: tuple[Range, ...], trace: Trace) -> tuple[Expr, Expr] | None:
    """The least and the greatest value that an index takes in some loops, if those can be known beforehand."""
    low: Expr = ZERO
    high: Expr = ZERO
    for counter, start, stop in reversed(loops):
        line = index.split(counter)
        if not line:
            return None
        slope, index = line
        if slope.constant != 0:
            if not trace.is_invariant(slope.variables | start.variables | stop.variables):
                return None
            ends = [(slope * Polynomial.of(end)).expression for end in (start, stop - 1)]
            if slope.constant is None:
                ends = [functools.reduce(functools.partial(op, name), ends) for name in ("min", "max")]
            elif slope.constant < 0:
                ends.reverse()
            low, high = low + ends[0], high + ends[1]
    return (low + index.expression, high + index.expression) if trace.is_invariant(index.variables) else None
