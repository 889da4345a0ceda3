"""Refuses levels in the wrong order, and one standard's constructs inside the other's, through any calls."""

from typing import NamedTuple

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.nodes import NO_LEVELS, Level
from offramp.core.errors import CompileError, Span

LEVEL_NAMES = {Level.TEAM: "gang", Level.THREAD: "worker", Level.LANE: "vector"}


def names_of(levels: Level) -> str:
    return " ".join(LEVEL_NAMES[level] for level in levels.members)


class _Place(NamedTuple):
    free: Level = ~NO_LEVELS
    holder: str = ""  # what has taken the other levels
    gang_dimension: int = 0  # of the enclosing gang loop, if that has no other level
    inside: type[ir.Statement] | None = None  # the outermost construct
    call: Span | None = None  # by which the code was reached from its innermost construct


def check_nesting(body: ir.Body) -> None:
    _Check().body(body, _Place())


class _Check:
    def __init__(self) -> None:
        self._seen: set[tuple[ir.Function, _Place]] = set()

    def body(self, body: ir.Body, place: _Place) -> None:
        for statement in body:
            match statement:
                case ir.Call(_, function) if not function.options.library:
                    if (key := (function, place._replace(call=None))) not in self._seen:
                        self._seen.add(key)
                        self.body(function.body, place._replace(call=place.call or statement.span))
                case ir.Proposal():
                    inner = _inside_loop(statement, place)
                    for part in statement.body:
                        self.body(part.body if isinstance(part, ir.Spread) else [part], inner)
                case ir.Compute():
                    _check_compute(statement, place)
                    self.body(statement.body, _Place(inside=ir.Compute))
                case ir.Region() | ir.Offload() | ir.Task() | ir.Barrier() | ir.Spread() if place.inside is ir.Compute:
                    cause = "this calls code with OpenMP's parallel constructs, inside a compute construct"
                    raise CompileError(cause, place.call or statement.span, "use one standard for the whole region")
                case _:
                    is_outermost = isinstance(statement, ir.Region | ir.Offload) and place.inside is not ir.Offload
                    inner = place._replace(inside=type(statement), call=None) if is_outermost else place
                    for name in statement.BODIES:
                        self.body(getattr(statement, name), inner)


def _check_compute(region: ir.Compute, place: _Place) -> None:
    span = place.call or region.span
    if place.inside is ir.Compute:
        cause = "this calls a function with a compute construct, inside another"
        raise CompileError(cause, span, "make that function a 'routine', with only 'loop' directives")
    if place.inside is ir.Offload or (place.inside and region.style is not ir.Style.OF_ARRAYS):
        cause = "this calls a function with a compute construct, inside one of OpenMP's parallel constructs"
        raise CompileError(cause, span, "use one standard for the whole region")


def _inside_loop(loop: ir.Proposal, place: _Place) -> _Place:
    free = place.free | (Level.TEAM if loop.gang_dimension < place.gang_dimension else NO_LEVELS)
    if taken := loop.asked & ~free:
        level = names_of(taken.members[0])
        if place.call:
            cause = f"this calls a '{level}' routine inside {place.holder}"
            fix = "call it from a higher level, or give it and its loops a lower one"
            raise CompileError(cause, place.call, fix)
        cause = f"a '{level}' loop cannot be inside {place.holder}"
        raise CompileError(cause, loop.span, "nest the levels in the order gang, worker, vector, each once")
    if not loop.asked:
        return place
    dimension = loop.gang_dimension if loop.asked == Level.TEAM else 0
    return _Place(loop.asked.finer, f"a '{names_of(loop.asked)}' loop", dimension, place.inside)
