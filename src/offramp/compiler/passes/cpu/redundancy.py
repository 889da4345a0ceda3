"""Does only once what a path would do twice: the same check of an index, load of an element, or call of pure math."""

from collections.abc import Hashable, Iterable

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.values import Expr, Var, substitute, uncast

_MAX_SIZE = 12  # of an expression that is compared by what it computes


def remove_redundancy(body: ir.Body) -> ir.Body:
    return _Numbering().body(body)


class _Numbering:
    """Each variable's value has a name, which is an expression in values that never change."""

    def __init__(self) -> None:
        self._values: dict[Var, Expr] = {}
        self._done: dict[Hashable, tuple[Var, Expr]] = {}  # the variable that got each result, and that result
        self._memory = 0  # counts what may have changed it

    def body(self, body: ir.Body) -> ir.Body:
        return [self._statement(statement) for statement in body]

    def _named(self, *values: Expr) -> tuple[Expr, ...]:
        return tuple(uncast(substitute(value, self._values)) for value in values)

    def _renew(self, variables: Iterable[Var]) -> None:
        for variable in variables:
            self._values[variable] = Var(variable.type)

    def _statement(self, statement: ir.Statement) -> ir.Statement:
        match statement:
            case ir.Assign(target, value) if value.size <= _MAX_SIZE:
                if (named := substitute(value, self._values)).size <= _MAX_SIZE and named.type == target.type:
                    self._values[target] = named
                    return statement
            case ir.Index(target, index, size, error):
                return self._once(statement, target, ("index", error is None, self._named(index, size)))
            case ir.Load(target, array, indices) if indices:
                key = self._memory, statement.part, target.type, self._named(array, *indices)
                return self._once(statement, target, key)
            case ir.Call((target,), function, arguments) if effects.is_elementwise(function):
                return self._once(statement, target, (function, self._named(*arguments)))
            case _ if statement.BODIES:
                return self._compound(statement)
        self._memory += _may_change_memory(statement)
        self._renew(walk.targets(statement))
        return statement

    def _once(self, statement: ir.Statement, target: Var, key: Hashable) -> ir.Statement:
        if key in self._done:
            holder, result = self._done[key]
            if self._values[holder] is result:
                self._values[target] = result
                return ir.Assign(target, holder, span=statement.span)
        self._renew([target])
        self._done[key] = target, self._values[target]
        return statement

    def _compound(self, statement: ir.Statement) -> ir.Statement:
        def inner(body: ir.Body) -> ir.Body:
            result = self.body(body)
            self._renew(walk.assigned(body))
            return result

        if not isinstance(statement, ir.If | ir.Block):  # it may run again, or later
            self._renew(walk.assigned([statement]))
            self._memory += any(map(_may_change_memory, walk.statements([statement])))
        if isinstance(statement, ir.Region | ir.Task):  # what it would borrow, it would have to be sent
            outside, self._done = self._done, {}
            statement, self._done = walk.map_bodies(statement, inner), outside
        else:
            statement = walk.map_bodies(statement, inner)
        self._memory += _may_change_memory(statement)
        self._renew(walk.targets(statement))
        return statement


def _may_change_memory(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Region) or effects.changes_memory(statement)
