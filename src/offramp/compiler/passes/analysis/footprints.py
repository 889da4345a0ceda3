"""Which arrays a piece of code may read or write, through whatever views, copies and calls."""

from typing import NamedTuple

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import Array
from offramp.compiler.ir.values import Expr, Op, Var
from offramp.core.requests import Request


class Footprint(NamedTuple):
    """Of the arrays that a body starts with, those whose elements it may read and those it may write."""

    read: dict[Var, None]
    written: dict[Var, None]


def roots(body: ir.Body) -> dict[Var, dict[Var, None]]:
    """For each array variable that the body assigns, the variables whose memory it may come to refer to."""
    sources: dict[Var, dict[Var, None]] = {}
    for statement in walk.statements(body):
        if isinstance(statement, ir.Assign | ir.Call):
            origins = [array for operand in walk.operands(statement) for array in memory_of(operand)]
            for target in walk.targets(statement):
                if isinstance(target.type, Array):
                    sources.setdefault(target, {}).update(dict.fromkeys(origins))
    for variable, found in sources.items():
        pending = list(found)
        while pending:
            new = [root for root in sources.get(pending.pop(), ()) if root not in found]
            found.update(dict.fromkeys(new))
            pending += new
        found[variable] = None
    return sources


def memory_of(value: Expr) -> list[Var]:
    """The array variables whose memory an array or a pointer expression may refer to."""
    match value:
        case Var() if isinstance(value.type, Array):
            return [value]
        case Op("view" | "offset" | "data" | "convert", (first, *_)):
            return memory_of(first)
    return []


def footprint(body: ir.Body) -> Footprint:
    aliases, result = roots(body), Footprint({}, {})

    def note(value: Expr, kind: dict[Var, None]) -> None:
        for array in memory_of(value):
            kind.update(aliases.get(array, {array: None}))

    for statement in walk.statements(body):
        match statement:
            case ir.Load(_, source):
                note(source, result.read)
            case ir.Store(destination):
                note(destination, result.written)
            case ir.Atomic(value, place, _, inner):
                note(place, result.read)
                note(place, result.written if value in walk.assigned(inner) else result.read)
            case ir.Intrinsic(_, "pinned", (address,)):
                note(address, result.read)
                note(address, result.written)
            case ir.Callback(_, Request(slots=slots), operands):
                for slot, operand in zip(slots, operands, strict=False):
                    note(operand, result.read)
                    note(operand, result.written if slot.is_written else result.read)
            case ir.Call(_, function, arguments) if not effects.traits(function).is_pure:
                writes = _written_parameters(function)
                for parameter, argument in zip(function.parameters, arguments, strict=True):
                    note(argument, result.read)
                    if parameter in writes:
                        note(argument, result.written)
    return result


def _written_parameters(function: ir.Function) -> set[Var]:
    """The parameters through which a call may store, by way of any of its callees."""
    written: dict[ir.Function, set[Var]] = {callee: set() for callee in walk.callees(function)}
    while True:
        size = sum(map(len, written.values()))
        for callee, found in written.items():
            stored = [store.destination for store in walk.find(callee.body, ir.Store)]
            stored += [atomic.place for atomic in walk.find(callee.body, ir.Atomic)]
            stored += [part.operands[0] for part in walk.find(callee.body, ir.Intrinsic) if part.name == "pinned"]
            stored += footprint(list(walk.find(callee.body, ir.Callback))).written
            for call in walk.find(callee.body, ir.Call):
                pairs = zip(call.function.parameters, call.arguments, strict=True)
                stored += [argument for parameter, argument in pairs if parameter in written[call.function]]
            aliases = roots(callee.body)
            found.update(root for value in stored for array in memory_of(value) for root in aliases.get(array, [array]))
        if size == sum(map(len, written.values())):
            return written[function]
