"""Settles which loops of a compute construct may run in parallel: those claimed to, and those proved to."""

from dataclasses import replace
from typing import NamedTuple

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.liveness import Live, Liveness
from offramp.compiler.ir.nodes import Level
from offramp.compiler.ir.values import FALSE, ONE, TRUE
from offramp.compiler.passes.analysis.trace import Trace, ranges
from offramp.compiler.passes.compute.proofs import Proof, prove
from offramp.compiler.passes.remarks import Remarks


def loop_of(proposal: ir.Proposal) -> ir.Spread:
    return next(statement for statement in proposal.body if isinstance(statement, ir.Spread))


def with_loop(proposal: ir.Proposal, loop: ir.Spread) -> ir.Proposal:
    return replace(proposal, body=[loop if isinstance(part, ir.Spread) else part for part in proposal.body])


def dissolved(proposal: ir.Proposal, keeps_lanes: bool = False) -> ir.Body:
    """As one thread runs it; if it `keeps_lanes`, with what it promises to the vectoriser."""
    body: ir.Body = []
    for part in proposal.body:
        if isinstance(part, ir.Spread) and keeps_lanes:
            body.append(replace(part, levels=Level.LANE))
        elif isinstance(part, ir.Spread):
            nest = part.body
            for counter, start, stop in reversed(ranges(part)):
                nest = [ir.For(counter, start, stop, nest, accumulators=part.accumulators, span=part.span)]
            body += nest
        else:
            body += part.body if isinstance(part, ir.Reduce) else [part]
    return body


def in_order(body: ir.Body) -> ir.Body:
    return walk.rewrite(body, lambda part: dissolved(part) if isinstance(part, ir.Proposal) else None)


def discover(body: ir.Body, style: ir.Style, live_after: Live, remarks: Remarks) -> ir.Body:
    body = _without_dead_branches(body)
    if style is ir.Style.SERIAL:
        return in_order(body)
    return _Search(Liveness(body, live_after), style.proves, remarks).body(body, None)


def _without_dead_branches(body: ir.Body) -> ir.Body:
    """Those that the arguments of an inlined call rule out would seem to use arrays, and to need kernels."""
    branches = (step for step in Trace(body).steps if isinstance(step.traced, ir.If))
    dead = {step.original for step in branches if walk.operands(step.traced) == [FALSE]}

    def taken(branch: ir.Statement) -> ir.Body | None:
        return _without_dead_branches(walk.bodies(branch)[1]) if branch in dead else None

    return walk.rewrite_outermost(body, taken)


class _Nest(NamedTuple):
    """The outermost parallel loop, before which the tests for all its loops are made."""

    trace: Trace
    before: Emitter


class _Search:
    def __init__(self, liveness: Liveness, proves_all: bool, remarks: Remarks) -> None:
        self.liveness, self.proves_all, self.remarks = liveness, proves_all, remarks

    def body(self, body: ir.Body, nest: _Nest | None) -> ir.Body:
        emit = library_emitter()
        for statement in body:
            emit.span = statement.span
            if isinstance(statement, ir.Proposal) and statement.body:
                found = self._proposal(statement, nest or _Nest(Trace([statement]), emit), nest)
            elif isinstance(statement, ir.For) and self._is_candidate(statement):
                found = self._loop(statement, nest or _Nest(Trace([statement]), emit), nest)
            else:
                found = [walk.map_bodies(statement, lambda inner: self.body(inner, nest))]
            emit.body += found
        return emit.body

    def _is_candidate(self, loop: ir.For) -> bool:
        return loop.step == ONE and not loop.is_sequential and (self.proves_all or loop.independent == TRUE)

    def _proof(self, loop: ir.For | ir.Spread, holder: ir.Statement, nest: _Nest) -> Proof | None:
        proof = prove(loop, holder, nest.trace, self.liveness.outliving(loop))
        if isinstance(proof, str):
            if _is_written_out(loop):
                self.remarks.add(loop.span, f"kept in order: {proof}")
            return None
        for variable, operator in proof.accumulators:
            if variable.name and variable not in dict(loop.accumulators):
                self.remarks.add(loop.span, f"found a reduction: {variable.name} ({operator})")
        return proof

    def _proved(self, loop: ir.Spread, proof: Proof, nest: _Nest, looks_inside: bool = True) -> ir.Spread:
        is_safe = nest.before.once(proof.test(nest.before))
        unless = "" if is_safe == TRUE else ", unless a test at run time finds that its arrays or indices overlap"
        if _is_written_out(loop):
            self.remarks.add(loop.span, f"parallel: proved independent{unless}")
        body = self.body(loop.body, nest) if looks_inside else loop.body
        return replace(
            loop, body=body, accumulators=proof.accumulators, in_order=~is_safe, claimed=True, is_proved=True
        )

    def _proposal(self, proposal: ir.Proposal, nest: _Nest, outer: _Nest | None) -> ir.Body:
        loop = loop_of(proposal)
        if proposal.is_claimed:
            return [with_loop(proposal, replace(loop, body=self.body(loop.body, nest)))]
        if not (proof := self._proof(loop, proposal, nest)):
            return dissolved(with_loop(proposal, replace(loop, body=self.body(loop.body, outer))))
        has_own_arrays = len(proposal.body) > 1
        totals = (variable for variable in proposal.shared if variable not in walk.assigned(loop.body))
        proved = replace(self._proved(loop, proof, nest), claimed=not has_own_arrays)
        return [replace(with_loop(proposal, proved), shared=(*proof.flags, *totals))]

    def _loop(self, loop: ir.For, nest: _Nest, outer: _Nest | None) -> ir.Body:
        if not (proof := self._proof(loop, loop, nest)):
            return [loop if _has_own_stack(loop) else replace(loop, body=self.body(loop.body, outer))]
        spread = ir.Spread(
            Level.THREAD | Level.LANE, (loop.counter,), (loop.start,), (loop.stop,), loop.body, span=loop.span
        )
        spread = self._proved(spread, proof, nest, looks_inside=not _has_own_stack(loop))
        return [ir.Proposal(Level.THREAD, [spread], shared=proof.flags, is_implicit=True, span=loop.span)]


def _is_written_out(loop: ir.For | ir.Spread) -> bool:
    """An array statement's loops give no name to their counters."""
    return any(variable.name for variable in walk.assigned(loop.body))


def _has_own_stack(loop: ir.For) -> bool:
    """Such a loop is one step of an algorithm whose inner loops are short, and use memory that no other thread has."""
    inner = {part for other in walk.find(loop.body, ir.For) for part in walk.statements(other.body)}
    return any(part.name == "stack" and part not in inner for part in walk.find(loop.body, ir.Intrinsic))
