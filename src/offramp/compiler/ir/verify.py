"""Checks the rules that every pass relies on, so that a broken pass is caught where it ran."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.primitives import EFFECTS, OPERATIONS
from offramp.compiler.ir.types import BOOL, INT, Array, Type, like, machine_type
from offramp.compiler.ir.values import Expr, Op

_MIXED_OPERANDS = {"select", "offset", "view", "extract", "insert"}


class InvalidIRError(Exception):
    """A fault in the compiler, never in the user's program."""


def verify(function: ir.Function) -> None:
    _verify_body(function.body, frozenset())


def _require(holds: bool, rule: str, statement: ir.Statement) -> None:
    if not holds:
        raise InvalidIRError(f"{type(statement).__name__} from {statement.span} breaks the rule: {rule}")


def _same(*types: Type) -> bool:
    return len({machine_type(type) for type in types}) <= 1


def _verify_body(body: ir.Body, labels: frozenset[ir.Label]) -> None:
    for statement in body:
        for operand in walk.operands(statement):
            _verify_expression(operand, statement)
        _verify_statement(statement, labels)
        inside = labels | {statement.label} if isinstance(statement, ir.Block) else labels
        for inner in walk.bodies(statement):
            _verify_body(inner, frozenset() if isinstance(statement, ir.Region | ir.Task | ir.Data) else inside)


def _verify_statement(statement: ir.Statement, labels: frozenset[ir.Label]) -> None:
    match statement:
        case ir.Assign(target, value):
            _require(_same(target.type, value.type), "a variable keeps its type", statement)
        case ir.Load(element, array, indices) | ir.Store(array, indices, element) if isinstance(array.type, Array):
            _require(len(indices) == array.type.ndim, "there is one index for each axis", statement)
            _require(_same(INT, *(index.type for index in indices)), "an index is an int64", statement)
            if array.type.element.is_compound:
                _require(statement.part is not None, "an access names one part of a compound", statement)
            else:
                _require(_same(element.type, array.type.element), "elements have the array's type", statement)
        case ir.If(condition) | ir.Check(condition):
            _require(_same(condition.type, BOOL), "a condition is one bool", statement)
        case ir.Exit(label):
            _require(label in labels, "an exit leaves an enclosing block of its own region", statement)
        case ir.For(counter, start, stop, body, step):
            _require(_same(counter.type, start.type, stop.type, step.type), "bounds have the counter's type", statement)
            _require(counter not in walk.assigned(body), "only its loop assigns a counter", statement)
        case ir.Call(targets, function, _, 0):
            _require(bool(function.results) == bool(targets), "a call takes its function's results", statement)
        case ir.Intrinsic(_, name):
            _require(name in EFFECTS, "an intrinsic is in the table", statement)


def _verify_expression(value: Expr, statement: ir.Statement) -> None:
    for part in walk.subexpressions(value):
        _require(not part.type.is_compound, "a statement holds the parts of a compound", statement)
        if isinstance(part, Op):
            types = [operand.type for operand in part.operands]
            if part.name == "select":
                _require(_same(part.type, *types[1:]), "the arms of a select agree", statement)
            elif part.name not in _MIXED_OPERANDS:
                _require(_same(*types), f"the operands of {part.name} agree", statement)
            if OPERATIONS[part.name].compares:
                _require(_same(part.type, like(types[0], BOOL)), "a comparison gives a bool", statement)
