"""Python expressions to values. Whatever touches memory, calls or may fail is emitted as a statement on the way."""

import ast
from collections.abc import Callable

from offramp.compiler.frontend import calls, conversions, operators, subscripts
from offramp.compiler.frontend.captures import ABSENT
from offramp.compiler.frontend.emitter import Unreachable
from offramp.compiler.frontend.scope import Scope
from offramp.compiler.frontend.subscripts import Key, Place, Slice
from offramp.compiler.frontend.values import (
    NONE,
    Static,
    Value,
    as_tuple,
    describe,
    fresh,
    from_python,
    leaves,
    type_of,
    variables_in,
)
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import Array, Scalar
from offramp.compiler.ir.values import FALSE, Const, Expr, select
from offramp.core.errors import did_you_mean

_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.List: ("a list", "use a tuple or a NumPy array"),
    ast.Dict: ("a dict", "use NumPy arrays"),
    ast.Set: ("a set", "use a tuple or a NumPy array"),
    ast.ListComp: ("a comprehension", "fill a NumPy array in a loop"),
    ast.SetComp: ("a comprehension", "fill a NumPy array in a loop"),
    ast.DictComp: ("a comprehension", "fill a NumPy array in a loop"),
    ast.GeneratorExp: ("a generator expression", "write a loop"),
    ast.Lambda: ("a lambda", "define a @jit function outside this one"),
    ast.NamedExpr: ("':='", "assign on a line of its own"),
    ast.JoinedStr: ("an f-string here", "use it directly in print, raise or assert"),
    ast.Yield: ("'yield'", "fill a NumPy array and return it"),
}


def lower(scope: Scope, node: ast.expr) -> Value:
    with scope.at(node):
        result = _lower(scope, node)
        return result.load(scope.emit) if isinstance(result, Place) else result


def reference(scope: Scope, node: ast.Subscript | ast.Attribute) -> Value | Place:
    """A subscript or attribute, not yet read."""
    base = lower(scope, node.value)
    if isinstance(node, ast.Subscript):
        return subscripts.subscript(scope.emit, base, _key(scope, node.slice))
    return _attribute(scope, base, node.attr)


def condition(scope: Scope, node: ast.expr) -> Expr:
    """An expression of which only the truth matters, so that its parts need not share a type."""
    with scope.at(node):
        match node:
            case ast.BoolOp(kind, operands):
                return _truth_of(scope, _short_circuit(scope, kind, operands, condition))
            case ast.UnaryOp(ast.Not(), operand):
                return ~condition(scope, operand)
        return _truth_of(scope, lower(scope, node))


def _truth_of(scope: Scope, value: Value) -> Expr:
    return conversions.truth(scope.emit, value)


def _lower(scope: Scope, node: ast.expr) -> Value | Place:
    emit = scope.emit
    match node:
        case ast.Constant(complex()):
            raise emit.error("complex numbers are not supported", "keep the real and imaginary parts apart")
        case ast.Constant(value):
            return from_python(value)
        case ast.Name(name):
            return scope.read(name)
        case ast.Tuple(items):
            return _items(scope, items)
        case ast.Subscript() | ast.Attribute():
            return reference(scope, node)
        case ast.BinOp(left, kind, right):
            return operators.binary(emit, kind, lower(scope, left), lower(scope, right))
        case ast.UnaryOp(ast.Not()):
            return condition(scope, node)
        case ast.UnaryOp(kind, operand):
            return operators.unary(emit, kind, lower(scope, operand))
        case ast.BoolOp(kind, operands):
            return _short_circuit(scope, kind, operands, lower)
        case ast.Compare(left, kinds, rights):
            return _comparisons(scope, lower(scope, left), kinds, rights)
        case ast.IfExp(test, body, orelse):
            return _choose(scope, condition(scope, test), lambda: lower(scope, body), lambda: lower(scope, orelse))
        case ast.Call():
            return _call(scope, node)
    what, fix = _UNSUPPORTED.get(type(node), ("this expression", "docs/language.md lists what is"))
    raise emit.error(f"{what} is not supported in compiled code", fix)


def _items(scope: Scope, nodes: list[ast.expr]) -> tuple[Value, ...]:
    items: list[Value] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            items.append(lower(scope, node))
        elif isinstance(unpacked := as_tuple(lower(scope, node.value)), tuple):
            items += unpacked
        else:
            raise scope.emit.error(f"'*' unpacks a tuple, not {describe(type_of(unpacked))}", "list the items")
    return tuple(items)


def _key(scope: Scope, node: ast.expr) -> Key:
    def item(part: ast.expr) -> Value | Slice:
        if isinstance(part, ast.Slice):
            return Slice(*(lower(scope, bound) if bound else NONE for bound in (part.lower, part.upper, part.step)))
        return lower(scope, part)

    if isinstance(node, ast.Tuple) and any(isinstance(part, ast.Slice) for part in node.elts):
        return list(map(item, node.elts))
    whole = item(node)
    return list(whole) if type(whole) is tuple else [whole]


def _attribute(scope: Scope, base: Value, name: str) -> Value | Place:
    if isinstance(base, Expr):
        return subscripts.attribute(scope.emit, base, name)
    value = scope.captures.attribute(base.value, name) if isinstance(base, Static) else ABSENT
    if value == ABSENT:
        fix = did_you_mean(name, dir(base.value) if isinstance(base, Static) else (), "check the spelling")
        raise scope.emit.error(f"{describe(type_of(base))} has no attribute '{name}'", fix)
    return value


def _call(scope: Scope, node: ast.Call) -> Value:
    receiver: tuple[Value, ...] = ()
    if isinstance(node.func, ast.Attribute):
        base = lower(scope, node.func.value)
        with scope.at(node.func):
            if isinstance(base, Expr) and isinstance(base.type, Array):
                callee, receiver = calls.array_method(scope.emit, node.func.attr), (base,)
            else:
                found = _attribute(scope, base, node.func.attr)
                callee = found.load(scope.emit) if isinstance(found, Place) else found
    else:
        callee = lower(scope, node.func)
    if any(keyword.arg is None for keyword in node.keywords):
        raise scope.emit.error("'**' in a call is not supported", "name each argument")
    arguments = receiver + _items(scope, node.args)
    keywords = {keyword.arg: lower(scope, keyword.value) for keyword in node.keywords if keyword.arg}
    return calls.call(scope, callee, arguments, keywords)


def _short_circuit(
    scope: Scope, kind: ast.boolop, nodes: list[ast.expr], evaluate: Callable[[Scope, ast.expr], Value]
) -> Value:
    first = evaluate(scope, nodes[0])
    if len(nodes) == 1:
        return first
    kept = scope.emit.once(first) if isinstance(first, Expr) else first
    is_true = _truth_of(scope, kept)
    decides = ~is_true if isinstance(kind, ast.And) else is_true
    return _choose(scope, decides, lambda: kept, lambda: _short_circuit(scope, kind, nodes[1:], evaluate))


def _comparisons(scope: Scope, left: Value, kinds: list[ast.cmpop], nodes: list[ast.expr]) -> Value:
    right = lower(scope, nodes[0])
    holds = operators.compare(scope.emit, kinds[0], left, right)
    if len(kinds) == 1:
        return holds
    return _choose(scope, holds, lambda: _comparisons(scope, right, kinds[1:], nodes[1:]), lambda: FALSE)


def _choose(scope: Scope, test: Expr, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
    """The value of whichever arm the test picks. Only that arm runs."""
    emit = scope.emit
    if isinstance(test, Const):
        return if_true() if test.value else if_false()
    branch = ir.If(test, [], [])
    arms: list[tuple[ir.Body, Value]] = []
    for body, evaluate in ((branch.then, if_true), (branch.otherwise, if_false)):
        with emit.into(body):
            try:
                arms.append((body, evaluate()))
            except Unreachable:
                continue
    if not arms:
        raise Unreachable
    common = conversions.joined_type(emit, [value for _, value in arms], "this expression")
    widened: list[Expr] = []
    for body, value in arms:
        with emit.into(body):
            widened += leaves(conversions.widen(emit, value, common))
    if isinstance(common, Scalar) and len(arms) == 2 and not (branch.then or branch.otherwise):
        return select(test, *widened)
    result = fresh(common)
    targets = variables_in(result)
    for position, (body, _) in enumerate(arms):
        with emit.into(body):
            emit.assign_all(targets, widened[position * len(targets) :][: len(targets)])
    emit.emit(branch)
    return result
