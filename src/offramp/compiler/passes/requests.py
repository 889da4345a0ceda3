"""Tells each request to the host what only the code round it shows.

That is whether it is in a region, whether anything reads its result, and whether the string or the file that it gave
last time round a loop can be let go. Any other is held until the call ends.
"""

from dataclasses import replace

from offramp.compiler.frontend.values import held_by
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.liveness import Liveness
from offramp.compiler.ir.values import Const, Var
from offramp.core.requests import Purpose, Request

_THREAD_OF_ITS_OWN = (ir.Region, ir.Task, ir.Offload)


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


class _Refiner:
    def __init__(self, function: ir.Function) -> None:
        self._statements = list(walk.statements(function.body))
        self._liveness = Liveness(function.body, frozenset(function.results))
        self._read = frozenset(function.results).union(*map(walk.uses, self._statements))
        self._seen_by_others = set[Var]().union(*map(_handed_on, self._statements))

    def thread(self, body: ir.Body, is_in_region: bool) -> ir.Body:
        previous: list[Var] = []
        refined = self._body(body, is_in_region, False, previous)
        return [*(ir.Assign(handle, Const(0, handle.type), span=body[0].span) for handle in previous), *refined]

    def _body(self, body: ir.Body, is_in_region: bool, is_in_loop: bool, previous: list[Var]) -> ir.Body:
        refined: ir.Body = []
        for statement in body:
            if request := request_of(statement):
                request = replace(request, is_in_region=is_in_region)
                if isinstance(statement, ir.Callback):
                    refined += self._callback(statement, request, previous if is_in_loop else None)
                else:
                    refined.append(replace(statement, error=request))  # type: ignore[call-arg]
            elif isinstance(statement, _THREAD_OF_ITS_OWN):
                refined.append(replace(statement, body=self.thread(statement.body, is_in_region=True)))
            else:
                repeats = is_in_loop or isinstance(statement, ir.Loop | ir.For | ir.Spread)
                inner = walk.map_bodies(statement, lambda part: self._body(part, is_in_region, repeats, previous))  # noqa: B023
                refined.append(inner)
        return refined

    def _callback(self, callback: ir.Callback, request: Request, previous: list[Var] | None) -> ir.Body:
        if request.purpose is Purpose.OUTPUT and self._read.isdisjoint(callback.targets):
            return [replace(callback, targets=(), request=replace(request, result=None))]
        handles = [target for target in callback.targets if held_by(target)]
        spent = {
            Var(handle.type): handle for handle in handles if previous is not None and self._dies(handle, callback)
        }
        if previous is not None:
            previous += spent
        return [
            replace(callback, request=replace(request, releases=len(spent)), operands=(*callback.operands, *spent)),
            *(ir.Assign(old, new, span=callback.span) for old, new in spent.items()),
        ]

    def _dies(self, handle: Var, source: ir.Callback) -> bool:
        """Whether nothing can still refer to what a request gave, once it has been served again."""
        copies = {handle}
        while new := {
            statement.target
            for statement in self._statements
            if isinstance(statement, ir.Assign) and held_by(statement.target) and copies & statement.value.variables
        }.difference(copies):
            copies |= new
        return copies.isdisjoint(self._seen_by_others | (self._liveness.after[source] - {handle}))


def _handed_on(statement: ir.Statement) -> set[Var]:
    """The variables whose values this may put where the liveness of variables does not follow them."""
    match statement:
        case ir.Store() | ir.Call() | ir.Intrinsic():
            return set(walk.uses(statement))
        case ir.Region(shared=shared) | ir.Sharing(shared=shared) | ir.Offload(returned=shared):
            return set(shared)
        case ir.Task():
            return set(statement.shared).union(*map(walk.uses, walk.statements(statement.body)))
    return set()
