"""Moves the variables that threads or tasks share into memory. After this, what a region assigns is private to it.

A region's cells last as long as it does. Those that tasks share are on the heap, as a task may outlive its maker.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.frontend.values import Static
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import offset, slot_count
from offramp.compiler.ir.types import BOOL, INT, POINTER, Array, Pointer, Scalar
from offramp.compiler.ir.values import FALSE, ZERO, Const, Expr, Var, convert, data, owner, substitute
from offramp.compiler.passes.ownership import count
from offramp.core import native
from offramp.devlib import arrays, atomics, tasks


def share_variables(body: ir.Body) -> ir.Body:
    emit = library_emitter()
    for statement in body:
        emit.span = statement.span
        if isinstance(statement, ir.Region | ir.Task | ir.Sharing):
            _share(emit, statement)
        else:
            emit.body.append(walk.map_bodies(statement, share_variables))
    return emit.body


def _share(emit: Emitter, statement: ir.Region | ir.Task | ir.Sharing) -> None:
    assigned = walk.assigned(statement.body)
    shared = [variable for variable in statement.shared if variable in assigned]
    if isinstance(statement, ir.Sharing):
        unused = set(shared).difference(*map(walk.uses, walk.statements(statement.body)))
        kept = walk.rewrite(
            statement.body, lambda part: [] if isinstance(part, ir.Assign) and part.target in unused else None
        )
        statement, cells = (
            replace(statement, body=kept),
            _on_heap(emit, [variable for variable in shared if variable not in unused]),
        )
    else:
        cells = {variable: emit.intrinsic("cell", POINTER, detail=8 * slot_count([variable])) for variable in shared}
    for variable, cell in cells.items():
        _put(emit, variable, cell, is_first=True)
    inner = share_variables(through_memory(statement.body, cells))
    if not isinstance(statement, ir.Sharing):
        inner = [replace(statement, body=inner, shared=(), trusted=())]
    held = [variable for variable in cells if isinstance(variable.type, Array)]
    failed = Var(BOOL)
    emit.emit(*([ir.Guard(failed, inner)] if held else inner))
    if held and isinstance(statement, ir.Sharing):
        emit.call(tasks.wait_for_children)  # one may yet put an array in a cell, which nobody would then release
    for variable, cell in cells.items():
        emit.load_slots(cell, [variable])
        if variable in held:
            count(emit, arrays.release, owner(variable))
    if held:
        emit.check(~failed, None)


def _on_heap(emit: Emitter, variables: Sequence[Var]) -> dict[Var, Expr]:
    if not variables:
        return {}
    block = emit.compute(
        arrays.empty, (Const(slot_count(variables)),), Static(np.dtype(np.int64)), Static("C"), FALSE, FALSE
    )
    return {variable: offset(data(block), 8 * slot_count(variables[:at])) for at, variable in enumerate(variables)}


def _put(emit: Emitter, value: Var, cell: Expr, is_first: bool = False) -> None:
    """A cell holds a reference to its array."""
    if isinstance(value.type, Array):
        count(emit, arrays.retain, owner(value))
        if not is_first:
            count(emit, arrays.release, emit.load(POINTER, offset(cell, 8)))
    if is_first and value.type.kind in "biu":
        emit.store(cell, ZERO)  # an atomic on a narrow value reads the word round it
    emit.store_slots(cell, [value])


def _word(cell: Expr) -> Expr:
    return convert(cell, Pointer(native.Pointer[int]))


def _watched_flags(body: ir.Body, cells: Mapping[Var, Expr]) -> set[Var]:
    """Those that some iterations of a loop set to a constant while others test them. That takes atomics."""
    flags = set()
    for loop in walk.find(body, ir.Spread):
        tested = frozenset().union(*map(walk.uses, walk.statements(loop.body)))
        for variable in tested.intersection(cells, walk.assigned(loop.body)):
            writes = [part for part in walk.statements(loop.body) if variable in walk.targets(part)]
            are_constant = all(isinstance(part, ir.Assign) and isinstance(part.value, Const) for part in writes)
            if are_constant and isinstance(variable.type, Scalar) and variable.type.kind != "f":
                flags.add(variable)
    return flags


def through_memory(body: ir.Body, cells: Mapping[Var, Expr]) -> ir.Body:
    """The body, with a load for each use of these variables and a store for each assignment."""

    flags = _watched_flags(body, cells) if cells else set()

    def change(statement: ir.Statement) -> ir.Body | None:
        used, assigned = walk.uses(statement), walk.targets(statement)
        if not any(variable in used or variable in assigned for variable in cells):
            return None
        if isinstance(statement, ir.Atomic) and statement.variable:
            return [replace(statement, place=cells[statement.variable], variable=None)]
        if isinstance(statement, ir.Region | ir.Task):
            statement = replace(statement, trusted=())
            used = walk.uses(statement)
        emit = library_emitter(statement.span)
        loaded = {variable: Var(variable.type, variable.name) for variable in cells if variable in used}
        for variable, copy in loaded.items():
            if variable in flags:
                word = emit.compute(atomics.load, _word(cells[variable]))
                emit.assign(copy, convert(convert(word, Scalar("u", 8 * copy.scalar.size)), copy.type))
            else:
                emit.load_slots(cells[variable], [copy])
        new = {variable: Var(variable.type) for variable in assigned if variable in cells}
        statement = walk.map_operands(statement, lambda value: substitute(value, loaded))
        emit.emit(walk.map_targets(statement, lambda target: new.get(target, target)))
        for variable, value in new.items():
            if variable in flags:
                emit.emit(ir.Intrinsic((), "atomic_store", (_word(cells[variable]), convert(value, INT))))
            else:
                _put(emit, value, cells[variable])
        return emit.body

    return walk.rewrite(body, change) if cells else body
