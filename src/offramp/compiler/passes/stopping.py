"""Makes threads leave their loops once another has failed.

Looking costs a load, so only two kinds of loop do it: one that may be waiting for the failed thread, and the main
loops of a kernel that calls the host, where an exception is how Python stops it.
"""

from dataclasses import replace

from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.devlib import contexts


def stop_after_failure(body: ir.Body, on_gpu: bool) -> ir.Body:
    if not (on_gpu or walk.contains(body, ir.Atomic, ir.Exclusive)):
        return body
    everything = list(walk.reachable(body))
    if not any(isinstance(statement, ir.Check | ir.Index | ir.Callback) for statement in everything):
        return body
    calls_host = on_gpu and any(isinstance(statement, ir.Callback) for statement in everything)
    return _with_looks(body, calls_host, is_nested=False)


def _with_looks(body: ir.Body, calls_host: bool, is_nested: bool) -> ir.Body:
    def change(statement: ir.Statement) -> ir.Statement:
        if not isinstance(statement, ir.Loop | ir.For | ir.Spread):
            return walk.map_bodies(statement, lambda inner: _with_looks(inner, calls_host, is_nested))
        emit = library_emitter(statement.span)
        is_main = calls_host and not (is_nested and isinstance(statement, ir.For))
        # A call to the host looks for itself.
        if _may_wait(statement) or (is_main and not any(isinstance(part, ir.Callback) for part in statement.body)):
            emit.check(~emit.compute(contexts.is_in_vain), None)
        return replace(statement, body=emit.body + _with_looks(statement.body, calls_host, is_nested=True))

    return [change(statement) for statement in body]


def _may_wait(loop: ir.Statement) -> bool:
    parts = walk.reachable([loop]) if isinstance(loop, ir.Loop) else ()
    return any(isinstance(part, ir.Atomic | ir.Exclusive) for part in parts)
