"""Assignment to names, elements and tuples of them."""

import ast

from offramp.compiler.frontend import creation, expressions, operators, subscripts
from offramp.compiler.frontend.scope import Scope
from offramp.compiler.frontend.sequences import Sequence
from offramp.compiler.frontend.subscripts import Place
from offramp.compiler.frontend.values import Static, Value, as_tuple, describe, map_leaves, type_of
from offramp.compiler.ir.types import Array, Scalar
from offramp.compiler.ir.values import Const, Expr, shape

# What `x op= y` may be under each reduction. Anything else would not give the serial answer.
_UPDATES: dict[str, tuple[type[ast.operator], ...]] = {
    "+": (ast.Add, ast.Sub),
    "*": (ast.Mult, ast.Div),
    "&": (ast.BitAnd,),
    "|": (ast.BitOr,),
    "^": (ast.BitXor,),
    "and": (ast.BitAnd,),
    "or": (ast.BitOr,),
}


def lower_assignment(scope: Scope, targets: list[ast.expr], node: ast.expr) -> None:
    assign_all(scope, targets, expressions.lower(scope, node))


def assign_all(scope: Scope, targets: list[ast.expr], value: Value) -> None:
    if len(targets) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
        value = map_leaves(value, scope.emit.snapshot)  # an early target may be what a later one is to get
    for target in targets:
        _assign(scope, target, value)


def _assign(scope: Scope, target: ast.expr, value: Value) -> None:
    with scope.at(target):
        match target:
            case ast.Name(name):
                if isinstance(value, Static) and isinstance(value.value, Sequence):
                    raise scope.emit.error("an iterator cannot be kept in a variable", "write it in the 'for'")
                scope.assign(name, value)
            case ast.Tuple(parts) | ast.List(parts):
                for part, item in zip(parts, _unpack(scope, parts, value), strict=True):
                    _assign(scope, part.value if isinstance(part, ast.Starred) else part, item)
            case ast.Subscript() | ast.Attribute():
                _store(scope, target, expressions.reference(scope, target), value)


def _store(scope: Scope, target: ast.expr, destination: Value | Place, value: Value) -> None:
    match destination, value:
        case Place() as place, _:
            place.store(scope.emit, value)
        case Expr(type=Array()) as view, Expr(type=Scalar()) if isinstance(target, ast.Subscript):
            creation.fill(scope.emit, view, value)
        case _:
            raise scope.emit.error("only an array's elements can be assigned", "write a loop, or use a variable")


def _unpack(scope: Scope, parts: list[ast.expr], value: Value) -> tuple[Value, ...]:
    emit = scope.emit
    stars = [position for position, part in enumerate(parts) if isinstance(part, ast.Starred)]
    match as_tuple(value):
        case tuple() as items if stars and len(items) >= len(parts) - 1:
            end = len(items) - (len(parts) - 1 - stars[0])
            return (*items[: stars[0]], items[stars[0] : end], *items[end:])
        case tuple() as items if len(items) == len(parts):
            return items
        case Expr(type=Array(ndim=1)) as array if not stars:
            length = shape(array)[0]
            emit.require(length.equals(len(parts)), ValueError, f"cannot unpack {{}} values into {len(parts)}", length)
            return tuple(subscripts.Place(array, (Const(position),)).load(emit) for position in range(len(parts)))
    raise emit.error(f"cannot unpack {describe(type_of(value))} into {len(parts)} names", "match the two sides")


def update(scope: Scope, node: ast.AugAssign) -> None:
    emit, target = scope.emit, node.target
    _check_fits_reduction(scope, target, node.op)
    with scope.at(target):
        place = scope.read(target.id) if isinstance(target, ast.Name) else expressions.reference(scope, target)
        old = place.load(emit) if isinstance(place, Place) else place
    new = operators.binary(emit, node.op, old, expressions.lower(scope, node.value))
    if isinstance(target, ast.Name):
        _assign(scope, target, new)
    else:
        _store(scope, target, place, new)


def _check_fits_reduction(scope: Scope, target: ast.expr, kind: ast.operator) -> None:
    while isinstance(target, ast.Subscript):
        target = target.value
    operator = scope.reductions.get(target.id) if isinstance(target, ast.Name) else None
    if isinstance(target, ast.Name) and operator and not isinstance(kind, _UPDATES.get(operator, ())):
        cause = f"this update of '{target.id}' does not match its 'reduction({operator}: {target.id})'"
        raise scope.emit.error(cause, "use the same operator in both")
