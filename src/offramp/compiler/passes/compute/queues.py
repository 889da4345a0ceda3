"""Makes queued work into tasks, which hidden threads hand to a GPU. On the CPU it is done at once."""

from dataclasses import replace

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.liveness import Liveness
from offramp.compiler.ir.values import FALSE, ONE, ZERO, Const, Expr, select
from offramp.core.standards import NO_QUEUE
from offramp.devlib import tasks

# A queue stands in a task's dependences as an address that no memory has. Queues this far apart are one.
_QUEUES = 2**20
_FIRST_ADDRESS = -(2**40)


def lower_queues(function: ir.Function, offloads: bool) -> ir.Body:
    if not offloads:
        is_used = walk.contains(function.body, ir.Queued)
        return walk.rewrite(function.body, _at_once) if is_used else function.body
    if not _queues_work(function.body):
        return function.body
    liveness = Liveness(function.body, frozenset(function.results))

    def lowered(body: ir.Body) -> ir.Body:
        emit = library_emitter()
        for statement in body:
            emit.span = statement.span
            inner = walk.map_bodies(statement, lowered)
            if isinstance(inner, ir.Queued):
                _queue(emit, inner, has_results=not liveness.after[statement].isdisjoint(walk.assigned(inner.body)))
            elif type(inner) is ir.Data and _queues_work([statement]):  # the data must outlast what uses it
                with emit.into(list(inner.body)) as finished:
                    _wait(emit)
                emit.emit(replace(inner, body=finished))
            else:
                emit.body.append(inner)
        return emit.body

    return lowered(function.body)


def _at_once(statement: ir.Statement) -> ir.Body | None:
    return statement.body if isinstance(statement, ir.Queued) else None


def _queues_work(body: ir.Body) -> bool:
    return any(isinstance(statement, ir.Queued) for statement in walk.reachable(body))


def _wait(emit: Emitter) -> None:
    emit.check(emit.compute(tasks.wait_for_children), None)


def _queue(emit: Emitter, work: ir.Queued, has_results: bool) -> None:
    """Work that assigns variables which the host goes on to use is waited for."""
    if work.queue is None or has_results:
        _wait(emit)
        emit.emit(*work.body)
        return
    dependences = [word for queue in work.awaited for word in (*_addresses(queue), ZERO)]
    dependences += [*_addresses(work.queue), ONE]
    emit.emit(ir.Task(work.body, work.queue.differs(NO_QUEUE), FALSE, ZERO, tuple(dependences), offloads=True))


def _addresses(queue: Expr) -> tuple[Expr, Expr]:
    own = (queue & (_QUEUES - 1)) + _FIRST_ADDRESS
    return select(queue < 0, Const(_FIRST_ADDRESS), own), select(queue < 0, Const(_FIRST_ADDRESS + _QUEUES), own + 1)
