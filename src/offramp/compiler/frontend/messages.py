"""`raise`, `assert` and `print`. Compiled code hands over only numbers; Python builds the text, so it is Python's."""

import ast
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from offramp.compiler.frontend import expressions
from offramp.compiler.frontend.numpy import delegation
from offramp.compiler.frontend.scope import Scope
from offramp.compiler.frontend.values import Static, describe, leaves, to_python, type_of
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import Array, Scalar
from offramp.compiler.ir.values import FALSE, Const, Expr
from offramp.core.errors import Span
from offramp.core.layouts import MAX_ERROR_VALUES

_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    -1: lambda value: value,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}

Build = Callable[[Iterator[Any]], Any]  # takes what it needs of the numbers, and gives a Python object


@dataclass(frozen=True)
class Deferred:
    """A call that Python makes later, once it has the numbers."""

    function: Callable[..., Any]
    arguments: list[Build]
    keywords: dict[str, Build]

    def __call__(self, span: Span, *values: Any) -> Any:
        numbers = iter(values)
        arguments = [build(numbers) for build in self.arguments]
        return self.function(*arguments, **{name: build(numbers) for name, build in self.keywords.items()})


def _defer(scope: Scope, node: ast.expr, numbers: list[Expr], shows_arrays: bool) -> Build:
    inner = functools.partial(_defer, scope, numbers=numbers, shows_arrays=shows_arrays)
    match node:
        case ast.JoinedStr(parts):
            builds = list(map(inner, parts))
            return lambda values: "".join(build(values) for build in builds)
        case ast.FormattedValue(shown, conversion, specification):
            build, style = inner(shown), inner(specification or ast.JoinedStr([]))
            return lambda values: format(_CONVERSIONS[conversion](build(values)), style(values))
    value = expressions.lower(scope, node)
    if shows_arrays and isinstance(value, Expr) and isinstance(value.type, Array) and not value.type.resident:
        numbers += delegation.numbers_of(value)
        return functools.partial(delegation.array_from, value.type)
    if not all(isinstance(leaf.type, Scalar) for leaf in leaves(value)):
        with scope.at(node):
            raise scope.emit.error(f"{describe(type_of(value))} cannot be shown", "show its shape or its elements")
    numbers += [leaf for leaf in leaves(value) if not isinstance(leaf, Const)]
    return functools.partial(to_python, value)


def _defer_call(scope: Scope, function: Any, call: ast.Call) -> tuple[Deferred, tuple[Expr, ...]]:
    if any(keyword.arg is None for keyword in call.keywords):
        raise scope.emit.error("'**' in a call is not supported", "name each argument")
    numbers: list[Expr] = []
    is_now = function is _print_whole  # an exception is made later, when its arrays may be gone
    arguments = [_defer(scope, argument, numbers, is_now) for argument in call.args]
    keywords = {keyword.arg: _defer(scope, keyword.value, numbers, is_now) for keyword in call.keywords if keyword.arg}
    return Deferred(function, arguments, keywords), tuple(numbers)


def _fail(scope: Scope, kind: type[BaseException], call: ast.Call) -> None:
    error, numbers = _defer_call(scope, kind, call)
    if len(numbers) > MAX_ERROR_VALUES:
        raise scope.emit.error(f"an exception carries at most {MAX_ERROR_VALUES} numbers", "show fewer")
    scope.emit.check(FALSE, error, *numbers)


def lower_raise(scope: Scope, node: ast.Raise) -> None:
    if node.exc is None or node.cause is not None:
        raise scope.emit.error("this form of 'raise' is not supported", 'write raise SomeError("...")')
    call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
    match expressions.lower(scope, call.func):
        case Static(type() as kind) if issubclass(kind, BaseException):
            _fail(scope, kind, call)
        case other:
            raise scope.emit.error(f"{describe(type_of(other))} is not an exception class", "raise ValueError, say")


def lower_assert(scope: Scope, node: ast.Assert) -> None:
    if not sys.flags.optimize:
        with scope.emit.when(~expressions.condition(scope, node.test), rare=True):
            _fail(scope, AssertionError, ast.Call(node.test, [node.msg] if node.msg else [], []))


def lower_print(scope: Scope, call: ast.Call) -> None:
    request, numbers = _defer_call(scope, _print_whole, call)
    scope.emit.emit(ir.Callback((), request, numbers))


def _print_whole(*items: Any, sep: str | None = None, end: str | None = None, **options: Any) -> None:
    """`print` with one write, so that the lines of different threads do not mix."""
    print((" " if sep is None else sep).join(map(str, items)) + ("\n" if end is None else end), end="", **options)
