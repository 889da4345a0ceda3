"""Lets the host run ahead of a GPU where the program cannot tell.

Where kernels follow one another with only arithmetic between them, as in a loop of time steps, each may be queued
while the last still runs. The host waits once, at the end of that stretch.
"""

import itertools
from dataclasses import replace

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.build import Builder
from offramp.compiler.ir.types import BOOL
from offramp.compiler.ir.values import Var
from offramp.compiler.passes.offload import Launch, Wait

_QUIET = (ir.Assign, ir.Load, ir.Store, ir.Index, ir.Check, ir.If, ir.Block, ir.Exit, ir.Loop, ir.For)


def queue_launches(body: ir.Body) -> ir.Body:
    if not _launches(body):
        return body
    out = Builder()
    for is_quiet, group in itertools.groupby(body, _is_quiet):
        stretch = list(group)
        launches = _launches(stretch)
        is_repeated = any(
            _launches(loop.body) for loop in walk.statements(stretch) if isinstance(loop, ir.For | ir.Loop)
        )
        if not is_quiet:
            out.body += [walk.map_bodies(statement, queue_launches) for statement in stretch]
        elif is_repeated or len(launches) > 1:
            out.span, failed = launches[-1].span, Var(BOOL)
            out.emit(ir.Guard(failed, walk.rewrite(stretch, _queued)), ir.Callback((), Wait(), ()))
            out.check(~failed, None)
        else:
            out.body += stretch
    return out.body


def _launches(body: ir.Body) -> list[ir.Callback]:
    return [callback for callback in walk.find(body, ir.Callback) if isinstance(callback.request, Launch)]


def _is_quiet(statement: ir.Statement) -> bool:
    """Whether it cannot read a clock, talk to anyone, or jump past the wait."""
    return not walk.escapes([statement]) and all(
        isinstance(part, _QUIET)
        or (isinstance(part, ir.Call) and effects.traits(part.function).is_pure)
        or (isinstance(part, ir.Callback) and isinstance(part.request, Launch))
        for part in walk.statements([statement])
    )


def _queued(statement: ir.Statement) -> ir.Body | None:
    if isinstance(statement, ir.Callback):
        return [replace(statement, request=replace(statement.request, may_queue=True))]
    return None
