"""Removes levels of parallelism where a target cannot, or need not, start them."""

from dataclasses import replace

from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.frontend.values import leaves
from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.nodes import Level
from offramp.compiler.ir.types import BOOL
from offramp.compiler.ir.values import ONE, ZERO, Const
from offramp.devlib import block


def without_offloading(body: ir.Body, in_region: bool = False) -> ir.Body:
    """For code that is already where it is to run."""
    result: ir.Body = []
    for statement in body:
        inside = in_region or isinstance(statement, ir.Region)
        statement = walk.map_bodies(statement, lambda inner: without_offloading(inner, inside))  # noqa: B023
        if isinstance(statement, ir.Offload) and in_region:  # its thread starts afresh, as the only one of a team
            result.append(ir.Region(Level.TEAM, statement.body, ONE, shared=statement.returned, span=statement.span))
        else:
            result += statement.body if isinstance(statement, ir.Data) else [statement]
    return result


def without_level(body: ir.Body, level: Level) -> ir.Body:
    """The body as the only team, or the only thread, would run it. An inner region of that level keeps its own."""
    result: ir.Body = []
    for statement in body:
        if not (isinstance(statement, ir.Region) and statement.level == level):
            statement = walk.map_bodies(statement, lambda inner: without_level(inner, level))
        match statement:
            case ir.Reduce(levels) if levels == level:
                result += statement.body
            case ir.Reduce(levels) | ir.Spread(levels):
                result.append(replace(statement, levels=levels & ~level))
            case ir.Barrier() if level == Level.THREAD:
                pass
            case _:
                result.append(statement)
    return result


def is_one_loop(body: ir.Body) -> bool:
    """Whether a region's body is what a combined construct makes: a divided loop, and what prepares and ends it."""
    around = [statement for statement in body if not isinstance(statement, ir.Spread | ir.Reduce | ir.Barrier)]
    is_harmless = all(
        isinstance(part, ir.Assign | ir.Load | ir.Index | ir.Check | ir.If | ir.Block | ir.Exit | ir.Privatize)
        for part in walk.statements(around)
    )
    return is_harmless and sum(isinstance(statement, ir.Spread) for statement in body) == 1


def inner_threads(region: ir.Region) -> ir.Region | None:
    """The parallel region that is all that a region of teams holds."""
    inner = [statement for statement in region.body if not isinstance(statement, ir.Assign | ir.Check)]
    match inner:
        case [ir.Region(Level.THREAD) as threads] if region.level == Level.TEAM:
            return threads
    return None


def for_one_grid(body: ir.Body) -> ir.Body:
    """A kernel's body with one region of teams at most, round everything, and one level of threads inside."""
    match body:
        case [ir.Region(Level.TEAM) as teams]:
            return [_filled(replace(teams, body=serialized(teams.body, Level.THREAD)))]
    return serialized(body, Level.THREAD)


def serialized(body: ir.Body, allowed: Level | None) -> ir.Body:
    """Dissolves the regions that cannot start: all but the outermost of the `allowed` level."""
    result: ir.Body = []
    for statement in body:
        if not isinstance(statement, ir.Region):
            result.append(walk.map_bodies(statement, lambda inner: serialized(inner, allowed)))
        elif statement.level == allowed:
            result.append(replace(statement, body=serialized(statement.body, None)))
        else:
            result += as_lone_member(
                serialized(without_level(statement.body, statement.level), allowed), statement.level
            )
    return result


def as_lone_member(body: ir.Body, level: Level) -> ir.Body:
    """The body, with the context saying for its duration that there is one team or thread."""
    if not effects.asks_where_it_runs(body):
        return body
    emit, which = library_emitter(), Const(level == Level.TEAM, BOOL)
    outer = emit.call(block.swap_identity, which, ZERO, ONE)
    emit.emit(*body)
    emit.call(block.swap_identity, which, *leaves(outer))
    return emit.body


def _filled(teams: ir.Region) -> ir.Region:
    """A bare `teams distribute` would use one lane of each block. If it cannot tell, every lane takes iterations."""
    if teams.count is not None or not is_one_loop(teams.body) or effects.asks_where_it_runs(teams.body):
        return teams
    if not all(Level.TEAM in part.levels for part in teams.body if isinstance(part, ir.Spread)):
        return teams
    body = [
        replace(part, levels=part.levels | Level.THREAD) if isinstance(part, ir.Spread | ir.Reduce) else part
        for part in teams.body
    ]
    return replace(teams, body=[ir.Region(Level.THREAD, body, span=teams.span)])
