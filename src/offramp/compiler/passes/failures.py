"""Numbers the checks and callbacks, and turns them into calls that record or serve that number.

What is left of a check is a jump to the end of the enclosing `Guard` or function.
"""

from typing import Any, NamedTuple

from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import slot_count
from offramp.compiler.ir.types import BOOL, Pointer, Type
from offramp.compiler.ir.values import FALSE, Const, convert
from offramp.core.errors import Span
from offramp.core.native import Address
from offramp.devlib import failures


class Site(NamedTuple):
    """A place where compiled code hands values to Python. `action` takes the span and those values."""

    action: Any
    span: Span
    types: tuple[Type, ...]
    result_types: tuple[Type, ...] = ()


class Sites(list[Site]):
    def number(self, site: Site) -> Const:
        self.append(site)
        return Const(len(self))

    def numbered(self, number: int) -> Site:
        return self[number - 1]


def check_stack(function: ir.Function) -> ir.Body:
    """Makes runaway recursion an error, not a crash."""
    emit = library_emitter(function.span)
    emit.check(
        emit.compute(failures.has_stack_left),
        ir.Message(RecursionError, f"maximum recursion depth exceeded in '{function.span.function}'"),
    )
    return emit.body + function.body


def record_failures(body: ir.Body, sites: Sites) -> ir.Body:
    def change(statement: ir.Statement) -> ir.Body | None:
        emit = library_emitter(statement.span)
        match statement:
            case ir.Check(condition, error, values) if error:
                with emit.when(convert(~condition, BOOL), rare=True):
                    site = sites.number(Site(error, statement.span, tuple(value.type for value in values)))
                    room = emit.compute(failures.claim, site)
                    with emit.when(room.differs(0)):
                        emit.store_slots(room, values)
                    emit.check(FALSE, None)
            case ir.Callback(targets, request, operands):
                types = (tuple(value.type for value in group) for group in (operands, targets))
                site, slots = (
                    sites.number(Site(request, statement.span, *types)),
                    emit.pack(operands, slot_count(targets)),
                )
                emit.check(emit.compute(failures.call_python, site, convert(slots, Pointer(Address))), None)
                emit.load_slots(slots, targets)
            case _:
                return None
        return emit.body

    return walk.rewrite(body, lambda part: change(part) if isinstance(part, ir.Check | ir.Callback) else None)
