"""Spells out the index checks that no pass has removed."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import Builder, is_below
from offramp.compiler.ir.values import TRUE, Const, Expr, select


def expand_indices(body: ir.Body) -> ir.Body:
    """An index that is plainly in range costs one comparison."""

    def expand(statement: ir.Statement) -> ir.Body | None:
        if not isinstance(statement, ir.Index):
            return None
        out, target, index, size = Builder(statement.span), statement.target, statement.index, statement.size
        wrapped: Expr = select(index < 0, index + size, index)
        if statement.error is None or isinstance(index, Const):
            out.assign(target, wrapped)
            out.check(is_below(target, size) if statement.error else TRUE, statement.error, index, size)
            return out.body
        out.assign(target, index)
        with out.when(~is_below(index, size), rare=True):
            out.assign(target, wrapped)
            out.check(is_below(target, size), statement.error, index, size)
        return out.body

    return walk.rewrite(body, expand)
