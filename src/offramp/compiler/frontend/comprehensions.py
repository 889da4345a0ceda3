"""The comprehensions that need no list: those that Python's `sum` and its kin fold, and those that fill an array."""

import ast
import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from offramp.compiler.frontend.source import as_function

Lift = Callable[[ast.FunctionDef], ast.expr]

TABULATE = object()  # stands for a function of a function and an iterable, which gives an array of the results

# What comes before the loops, in them, and after them.
_EXTREME = (
    "found = False",
    "if not found or item {} total: total, found = item, True",
    "if not found: raise ValueError('{}() of an empty sequence')\nreturn total",
)
_FOLDS = {
    "sum": ("total = 0", "total = total + item", "return total"),
    "any": ("", "if item: return True", "return False"),
    "all": ("", "if not item: return False", "return True"),
    "min": (_EXTREME[0], _EXTREME[1].format("<"), _EXTREME[2].format("min")),
    "max": (_EXTREME[0], _EXTREME[1].format(">"), _EXTREME[2].format("max")),
}
_HIDDEN = {name: f"_comprehension_{name}" for name in ("item", "total", "found")}


def _constant(thing: Any) -> ast.Constant:
    return ast.Constant(thing)


def _statements(text: str, place: ast.expr) -> list[ast.stmt]:
    statements = ast.parse(text).body
    for node in (node for statement in statements for node in ast.walk(statement)):
        ast.copy_location(node, place)
        if isinstance(node, ast.Name):
            node.id = _HIDDEN.get(node.id, node.id)
    return statements


def _lambda(parameters: list[str], body: ast.expr) -> ast.FunctionDef:
    arguments = ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, [])
    return as_function(ast.copy_location(ast.Lambda(arguments, body), body))


def as_loop(call: ast.Call, lift: Lift) -> ast.expr | None:
    """`sum(x for ...)` as a call to a function with a loop, unless `sum` turns out not to be Python's."""
    match call:
        case ast.Call(ast.Name(name) as fold, [ast.GeneratorExp() | ast.ListComp() as items], []) if name in _FOLDS:
            before, body, after = (_statements(text, call) for text in _FOLDS[name])
        case _:
            return None
    body.insert(0, ast.Assign([ast.Name(_HIDDEN["item"], ast.Store())], items.elt))
    for clause in reversed(items.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        body = [ast.For(clause.target, clause.iter, body, [])]
    function = _lambda([], call)
    function.name, function.body = name, [*before, *body, *after]
    call.args = [ast.copy_location(ast.List([], ast.Load()), items)]  # so that its variables are not the caller's
    is_pythons = ast.Compare(fold, [ast.Is()], [_constant(getattr(builtins, name))])
    loop = ast.Call(lift(ast.fix_missing_locations(function)), [], [])
    return ast.fix_missing_locations(ast.copy_location(ast.IfExp(is_pythons, loop, call), call))


def as_table(items: ast.ListComp, lift: Lift) -> ast.expr | None:
    """`[*TABULATE(function, iterable)]`, which is an error unless it is given to a function of NumPy's."""
    if len(items.generators) > 1 or items.generators[0].ifs:
        return None
    function = _lambda([_HIDDEN["item"]], items.elt)
    function.body.insert(0, ast.Assign([items.generators[0].target], ast.Name(_HIDDEN["item"], ast.Load())))
    if isinstance(items.elt, ast.ListComp | ast.List):
        function.body[-1] = ast.Return(ast.Call(_constant(np.asarray), [items.elt], []))
    table = ast.Call(_constant(TABULATE), [lift(ast.fix_missing_locations(function)), items.generators[0].iter], [])
    return ast.fix_missing_locations(ast.copy_location(ast.List([ast.Starred(table, ast.Load())], ast.Load()), items))
