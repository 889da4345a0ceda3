"""Moves the variables that threads share into memory. After this, whatever a region assigns is private to it."""

from collections.abc import Mapping
from dataclasses import replace

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import Builder
from offramp.compiler.ir.types import POINTER
from offramp.compiler.ir.values import Expr, Var, substitute


def share_variables(body: ir.Body) -> ir.Body:
    out = Builder()
    for statement in body:
        out.span = statement.span
        if not isinstance(statement, ir.Region):
            out.body.append(walk.map_bodies(statement, share_variables))
            continue
        assigned = walk.assigned(statement.body)
        cells = {
            variable: out.intrinsic("cell", POINTER, detail=8) for variable in statement.shared if variable in assigned
        }
        for variable, cell in cells.items():
            out.store(cell, variable)
        out.emit(replace(statement, body=share_variables(through_memory(statement.body, cells)), shared=(), trusted=()))
        out.emit(*(ir.Load(variable, cell) for variable, cell in cells.items()))
    return out.body


def through_memory(body: ir.Body, cells: Mapping[Var, Expr]) -> ir.Body:
    """The body, with a load for each use of these variables and a store for each assignment."""

    def change(statement: ir.Statement) -> ir.Body | None:
        used, assigned = walk.uses(statement), walk.targets(statement)
        if not any(variable in used or variable in assigned for variable in cells):
            return None
        out = Builder(statement.span)
        loaded = {variable: out.load(variable.type, cell) for variable, cell in cells.items() if variable in used}
        new = {variable: Var(variable.type) for variable in assigned if variable in cells}
        statement = walk.map_operands(statement, lambda value: substitute(value, loaded))
        out.emit(walk.map_targets(statement, lambda target: new.get(target, target)))
        for variable, value in new.items():
            out.store(cells[variable], value)
        return out.body

    return walk.rewrite(body, change) if cells else body
