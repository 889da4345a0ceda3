"""Writes out in full a short loop that lies inside another, so that the one round it can be vectorised by stride."""

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.values import ONE, Const

MAX_TURNS = 7  # more would fill a vector
MAX_STATEMENTS = 200  # in all the turns together


def unroll_short_loops(body: ir.Body, is_nested: bool = False) -> ir.Body:
    result: ir.Body = []
    for statement in body:
        inside = is_nested or isinstance(statement, ir.For | ir.Loop | ir.Spread)
        statement = walk.map_bodies(statement, lambda inner: unroll_short_loops(inner, inside))  # noqa: B023
        match statement:
            case ir.For(counter, Const(start), Const(stop), turn, step) if is_nested and step == ONE:
                if _is_small(turn, stop - start):
                    for value in range(start, stop):
                        result.append(ir.Assign(counter, Const(value, counter.type), span=statement.span))
                        result += walk.rename(turn, {})
                    continue
        result.append(statement)
    return result


def _is_small(turn: ir.Body, count: int) -> bool:
    has_loops = walk.contains(turn, ir.For, ir.Loop, ir.Task, ir.Callback, ir.Intrinsic, *effects.CONSTRUCTS)
    return count <= MAX_TURNS and not has_loops and count * len(walk.statements(turn)) <= MAX_STATEMENTS
