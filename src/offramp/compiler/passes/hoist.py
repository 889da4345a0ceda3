"""Takes index checks out of the CPU's loops.

A loop becomes two copies. The fast one has no checks or wrap-around, and runs the stretch of iterations for which
`bounds` shows them needless. The fallback runs the rest, such as the edges of a stencil or an iteration that fails.
"""

import functools
from dataclasses import replace

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import Builder, all_of, is_below, trip_count
from offramp.compiler.ir.types import INT
from offramp.compiler.ir.values import ONE, TRUE, Const, Expr, convert, op, select
from offramp.compiler.passes.bounds import SafeRange, safe_range
from offramp.compiler.passes.trace import Range

_TOO_SHORT = 4  # iterations


def hoist_checks(body: ir.Body) -> ir.Body:
    result: ir.Body = []
    for statement in body:
        if isinstance(statement, ir.For) and _is_worth_it(statement):
            result += _two_copies(
                statement, safe_range(statement.body, Range(statement.counter, statement.start, statement.stop))
            )
        else:
            result.append(walk.map_bodies(statement, hoist_checks))
    return result


def _is_worth_it(loop: ir.For) -> bool:
    if loop.lanes:
        return True
    inner = [part for part in walk.statements(loop.body) if isinstance(part, ir.For | ir.Loop | ir.Region | ir.Task)]
    return (
        loop.step == ONE and not _is_short(loop) and all(isinstance(part, ir.Loop) or _is_short(part) for part in inner)
    )


def _is_short(loop: ir.Statement) -> bool:
    count = trip_count(loop.start, loop.stop) if isinstance(loop, ir.For) and not loop.lanes else None
    return isinstance(count, Const) and count.value <= _TOO_SHORT


def _two_copies(loop: ir.For, safe: SafeRange) -> ir.Body:
    is_allowed = loop.independent if loop.lanes else TRUE
    if not safe.indices and is_allowed == TRUE:
        return [loop]
    out = Builder(loop.span)
    start, stop = out.snapshot(convert(loop.start, INT)), out.snapshot(convert(loop.stop, INT))
    low = out.once(functools.reduce(functools.partial(op, "max"), [limit.expression for limit in safe.lows], start))
    high = out.once(functools.reduce(functools.partial(op, "min"), [limit.expression for limit in safe.highs], stop))
    is_usable = out.once(all_of([is_allowed, low < high, *safe.conditions]))
    begin, end = out.variable(start), out.variable(select(is_usable, low, stop))
    # Going round twice lets one copy of the fallback serve both ends.
    with out.loop() as done:
        out.emit(ir.If(begin < end, _fallback(replace(loop, start=begin, stop=end)), rare=True))
        out.exit_if(end.equals(stop), done)
        out.emit(replace(loop, start=low, stop=high, body=safe.without_checks(loop.body), independent=TRUE))
        out.assign(begin, high)
        out.assign(end, stop)
    return out.body


def _fallback(loop: ir.For) -> ir.Body:
    def mark(statement: ir.Statement) -> ir.Body | None:
        return (
            [replace(statement, lanes=0, is_fallback=True, independent=TRUE)] if isinstance(statement, ir.For) else None
        )

    return walk.rewrite(walk.rename([loop], {}), mark)


def expand_indices(body: ir.Body) -> ir.Body:
    """Spells out the checks that are left. An index that is plainly in range costs one comparison."""

    def expand(statement: ir.Statement) -> ir.Body | None:
        if not isinstance(statement, ir.Index):
            return None
        out, target, index, size = Builder(statement.span), statement.target, statement.index, statement.size
        wrapped: Expr = select(index < 0, index + size, index)
        if statement.error is None or (isinstance(index, Const) and index.value < 0):
            out.assign(target, wrapped)
            out.check(is_below(target, size) if statement.error else TRUE, statement.error, index, size)
            return out.body
        out.assign(target, index)
        with out.when(~is_below(index, size), rare=True):
            out.assign(target, wrapped)
            out.check(is_below(target, size), statement.error, index, size)
        return out.body

    return walk.rewrite(body, expand)
