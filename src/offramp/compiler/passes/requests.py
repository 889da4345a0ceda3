"""Tells each request to the host what only the code round it shows.

That is whether it is in a region, whether anything reads its result, and which strings and files can be let go once it
is served. Any other is held until the call ends.
"""

from dataclasses import replace
from typing import NamedTuple

from offramp.compiler.frontend.values import held_by, holds_file
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.liveness import Liveness, inputs
from offramp.compiler.ir.values import Const, Var
from offramp.core.errors import Span
from offramp.core.requests import Purpose, Request


def request_of(statement: ir.Statement) -> Request | None:
    found = getattr(statement, "request" if isinstance(statement, ir.Callback) else "error", None)
    return found if isinstance(found, Request) else None


def needs_invocation(function: ir.Function) -> bool:
    """Whether a call of this function may use strings, files or Python's services, so that it needs state."""
    return any(
        isinstance(statement, ir.Callback) or any(map(held_by, walk.operands(statement)))
        for statement in walk.reachable(function.body)
        if request_of(statement)
    )


def refine_requests(function: ir.Function) -> ir.Body:
    if not any(map(request_of, walk.statements(function.body))):
        return function.body
    return _Refiner(function).thread(function.body, is_in_region=False)


class _Holder(NamedTuple):
    """Keeps the last handle that one request gave this thread, or null once that has been let go."""

    variable: Var
    handle: Var  # the request's target
    copies: frozenset[Var]  # all that may have its value


class _Refiner:
    def __init__(self, function: ir.Function) -> None:
        self._statements = list(walk.statements(function.body))
        self._liveness = Liveness(function.body, frozenset(function.results))
        self._read = frozenset(function.results).union(*map(walk.uses, self._statements))
        self._seen_by_others = set[Var]().union(*map(_handed_on, self._statements))

    def thread(self, body: ir.Body, is_in_region: bool) -> ir.Body:
        own = walk.statements_outside(body, ir.Region, ir.Task, ir.Offload)  # another thread may run those
        callbacks = (statement for statement in own if isinstance(statement, ir.Callback))
        handles = dict.fromkeys(target for callback in callbacks for target in callback.targets if held_by(target))
        holders = [_Holder(Var(handle.type), handle, self._copies(handle)) for handle in handles]
        holders = [holder for holder in holders if holder.copies.isdisjoint(self._seen_by_others)]
        return [*(_clear(holder, body[0].span) for holder in holders), *self._body(body, is_in_region, holders)]

    def _copies(self, handle: Var) -> frozenset[Var]:
        copies = {handle}
        while new := {
            statement.target
            for statement in self._statements
            if isinstance(statement, ir.Assign) and held_by(statement.target) and copies & statement.value.variables
        }.difference(copies):
            copies |= new
        return frozenset(copies)

    def _body(self, body: ir.Body, is_in_region: bool, holders: list[_Holder]) -> ir.Body:
        refined: ir.Body = []
        for statement in body:
            match statement:
                case ir.Callback(_, Request() as request):
                    refined += self._callback(statement, replace(request, is_in_region=is_in_region), holders)
                case ir.Check(_, Request() as request):
                    refined.append(replace(statement, error=replace(request, is_in_region=is_in_region)))
                case ir.Region() | ir.Task() | ir.Offload():
                    refined.append(replace(statement, body=self.thread(statement.body, is_in_region=True)))
                case _:
                    refined.append(walk.map_bodies(statement, lambda inner: self._body(inner, is_in_region, holders)))
        return refined

    def _callback(self, callback: ir.Callback, request: Request, holders: list[_Holder]) -> ir.Body:
        targets, span = callback.targets, callback.span
        if request.purpose is Purpose.OUTPUT and self._read.isdisjoint(targets):
            targets, request = (), replace(request, result=None)
        live = self._liveness.after[callback].difference(targets)
        spent = [holder for holder in holders if holder.copies.isdisjoint(live) and _may_end(holder, callback)]
        operands = (*callback.operands, *(holder.variable for holder in spent))
        return [
            ir.Callback(targets, replace(request, releases=len(spent)), operands, span=span),
            *(_clear(holder, span) for holder in spent),
            *(ir.Assign(holder.variable, holder.handle, span=span) for holder in holders if holder.handle in targets),
        ]


def _clear(holder: _Holder, span: Span) -> ir.Assign:
    return ir.Assign(holder.variable, Const(0, holder.variable.type), span=span)


def _may_end(holder: _Holder, callback: ir.Callback) -> bool:
    """A string ends with its last use. Letting go of a file closes it, so that waits until another takes its place."""
    is_used = not holder.copies.isdisjoint(walk.uses(callback))
    return holder.handle in callback.targets or (is_used and not holds_file(holder.handle.type))


def _handed_on(statement: ir.Statement) -> set[Var]:
    """The variables whose values this may put where the liveness of variables does not follow them."""
    match statement:
        case ir.Store() | ir.Call() | ir.Intrinsic():
            return set(walk.uses(statement))
        case ir.Region(shared=shared) | ir.Sharing(shared=shared) | ir.Offload(returned=shared):
            return set(shared)
        case ir.Task():
            return {*statement.shared, *inputs(statement.body)}
    return set()
