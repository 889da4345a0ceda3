"""Which variables may still be read, at each statement."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.values import Var

Live = frozenset[Var]


class Liveness:
    """`before` and `after` give the live variables round each statement of a body that has no shared statements."""

    def __init__(self, body: ir.Body, at_end: Live = frozenset(), at_exits: dict[ir.Label, Live] | None = None) -> None:
        self.before: dict[ir.Statement, Live] = {}
        self.after: dict[ir.Statement, Live] = {}
        self.at_label = dict(at_exits or {})
        self._on_failure: Live = frozenset()
        self._at_head: dict[ir.Statement, Live] = {}
        self.at_start = self._body(body, at_end)

    def _body(self, body: ir.Body, live: Live) -> Live:
        for statement in reversed(body):
            self.after[statement] = live
            live = self.before[statement] = self._through(statement, live) | walk.uses(statement)
        return live

    def _through(self, statement: ir.Statement, live: Live) -> Live:
        match statement:
            case ir.If(_, then, otherwise):
                return self._body(then, live) | self._body(otherwise, live)
            case ir.Block(label, body):
                self.at_label[label] = live
                return self._body(body, live)
            case ir.Exit(label):
                return self.at_label.get(label, frozenset())
            case ir.Loop(body):
                return self._loop(statement, body, frozenset())
            case ir.For() | ir.Spread():
                return self._loop(statement, statement.body, live)
            case ir.Guard(failed, body):
                outer, self._on_failure = self._on_failure, live - {failed}
                live = self._body(body, self._on_failure)
                self._on_failure = outer
                return live
            case ir.Region() | ir.Data() | ir.Reduce() | ir.Exclusive() | ir.Sharing() | ir.Queued() | ir.InTurn():
                return self._body(statement.body, live)
            case ir.Atomic(value, _, _, body):
                return self._body(body, live | {value}) - {value}
            case ir.Task(body):
                return self._body(body, live) | live
            case ir.Check() | ir.Index() | ir.Call() | ir.Callback():
                return live.difference(walk.targets(statement)) | self._on_failure
        return live.difference(walk.targets(statement))

    def _loop(self, loop: ir.Statement, body: ir.Body, at_exit: Live) -> Live:
        # Starting from the last answer keeps nested loops from multiplying the work.
        head = self._at_head.get(loop, frozenset()) | at_exit
        while not (needed := self._body(body, head).difference(walk.targets(loop))) <= head:
            head |= needed
        self._at_head[loop] = head
        return head


def inputs(body: ir.Body) -> list[Var]:
    """The variables whose values on entry the body may read, in a repeatable order."""
    return walk.in_order_of_use(Liveness(body).at_start, body)
