"""Moves out of a loop the arithmetic, and the calls of pure library functions, that every iteration would repeat."""

from collections import Counter

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.values import Var


def move_invariants(function: ir.Function) -> ir.Body:
    counts = walk.assignment_counts(function.body)
    counts.update(function.parameters)

    def change(loop: ir.Statement) -> ir.Body | None:
        if not isinstance(loop, ir.For | ir.Loop):
            return None
        moved: ir.Body = []
        changing = set(walk.assigned([loop]))
        loop = walk.map_bodies(loop, lambda body: _without_invariants(body, changing, counts, moved))
        return [*moved, loop]

    return walk.rewrite(function.body, change)


def _without_invariants(body: ir.Body, changing: set[Var], counts: Counter[Var], moved: ir.Body) -> ir.Body:
    """A variable that nothing else assigns may as well get its value early, even if the loop never runs."""
    kept = []
    for statement in body:
        if isinstance(statement, ir.Block) or (isinstance(statement, ir.If) and not statement.rare):
            statement = walk.map_bodies(statement, lambda inner: _without_invariants(inner, changing, counts, moved))
        elif _only_computes(statement) and changing.isdisjoint(walk.uses(statement)):
            targets = walk.targets(statement)
            if all(counts[target] == 1 for target in targets):
                moved.append(statement)
                changing.difference_update(targets)
                continue
        kept.append(statement)
    return kept


def _only_computes(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Call):  # a user's function might never return
        return statement.function.options.library and effects.traits(statement.function).is_pure
    return isinstance(statement, ir.Assign)
