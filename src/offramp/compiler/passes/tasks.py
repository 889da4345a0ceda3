"""Makes a task keep its arrays alive until it has run, and a region wait for its tasks."""

import itertools
from dataclasses import replace

from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.liveness import inputs
from offramp.compiler.ir.types import BOOL, Array
from offramp.compiler.ir.values import FALSE, Const, Var, owner, zero
from offramp.compiler.passes.ownership import count
from offramp.devlib import arrays, tasks

HELPERS = 4


def prepare_tasks(body: ir.Body) -> ir.Body:
    def change(statement: ir.Statement) -> ir.Body | None:
        if isinstance(statement, ir.Task):
            return _task(statement)
        if isinstance(statement, ir.Region) and ir.Needs.TASKS in statement.needs:
            return [_finishing(statement)]
        return None

    return walk.rewrite(body, change)


def _task(task: ir.Task) -> ir.Body:
    emit, failed = library_emitter(task.span), Var(BOOL)
    held = [variable for variable in inputs(task.body) if isinstance(variable.type, Array)]
    with emit.into([]) as body:
        emit.emit(ir.Guard(failed, [ir.If(~emit.compute(tasks.is_abandoned), task.body)]))
        for array in held:
            count(emit, arrays.release, owner(array))
        emit.check(~failed, None)
    for array in held:
        count(emit, arrays.retain, owner(array))
    return [*emit.body, replace(task, body=body)]


def _finishing(region: ir.Region) -> ir.Region:
    emit, failed = library_emitter(region.span), Var(BOOL)
    reductions = list(itertools.takewhile(lambda part: isinstance(part, ir.Reduce), reversed(region.body)))
    end = len(region.body) - len(reductions)
    emit.emit(ir.Guard(failed, region.body[:end]))
    emit.check(emit.compute(tasks.finish_region, failed), None)
    return replace(region, body=emit.body + region.body[end:])


def with_helpers(function: ir.Function) -> ir.Body:
    """For the function that Python calls. Hidden threads launch what `target nowait` defers, each in its own stream."""
    if not _defers_offloading(function.body, set()):
        return function.body
    emit = library_emitter(function.span)
    results = {result: Var(result.type, result.name) for result in function.results}
    for result in results:
        emit.assign(result, zero(result.type))
    with emit.into([]) as body, emit.when(emit.compute(tasks.hide_crew)):
        emit.emit(*walk.rename(function.body, results))
        emit.assign_all(list(results), list(results.values()))
    emit.emit(ir.Region(ir.Level.THREAD, body, Const(1 + HELPERS), shared=function.results))
    return emit.body


def _defers_offloading(body: ir.Body, seen: set[ir.Function]) -> bool:
    """Outside any region, whose own threads would do the work."""
    for statement in body:
        if isinstance(statement, ir.Task) and statement.offloads and statement.defers != FALSE:
            return True
        inner = [] if isinstance(statement, ir.Region) else walk.bodies(statement)
        if isinstance(statement, ir.Call) and statement.function not in seen:
            seen.add(statement.function)
            inner = [statement.function.body]
        if any(_defers_offloading(part, seen) for part in inner):
            return True
    return False
