"""Makes the form of a program that the profiler runs, in which the outermost regions tell when they begin and end."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.core import events

_CONCURRENT = (ir.Region, ir.Offload, ir.Task, ir.Spread)


def clock_regions(entry: ir.Function) -> None:
    """Changes the function and its callees, but not those that a region may call: there they are not outermost."""
    functions = [function for function in walk.callees(entry) if not function.options.library]
    regions = [
        part for function in functions for part in walk.statements(function.body) if isinstance(part, _CONCURRENT)
    ]
    inner = {call.function for call in walk.reachable(list(regions)) if isinstance(call, ir.Call)}
    for function in functions:
        if function not in inner:
            function.body, function.traits = _clocked(function.body), None


def _clocked(body: ir.Body) -> ir.Body:
    changed: ir.Body = []
    for statement in body:
        if isinstance(statement, ir.Region | ir.Offload):
            begin, end = (ir.Callback((), f, (), span=statement.span) for f in (events.begin_region, events.end_region))
            changed += [begin, statement, end]
        else:
            changed.append(statement if isinstance(statement, _CONCURRENT) else walk.map_bodies(statement, _clocked))
    return changed
