"""`raise` and `assert`. Compiled code hands over only values; Python builds the text, so it is Python's."""

import ast
import sys
from typing import Any

from offramp.compiler.frontend import expressions, requests
from offramp.compiler.frontend.scope import Scope
from offramp.compiler.frontend.values import NONE, Static, describe, type_of
from offramp.core.requests import Apply, caused_by


def lower_raise(scope: Scope, node: ast.Raise) -> None:
    if node.exc is None:
        raise scope.emit.error("a bare 'raise' is not supported", 'write raise SomeError("...")')
    error = _exception(scope, node.exc)
    if node.cause:
        is_none = not isinstance(node.cause, ast.Call) and expressions.lower(scope, node.cause) == NONE
        error = Apply(caused_by, (error, None if is_none else _exception(scope, node.cause)))
    requests.fail(scope.emit, error)


def _exception(scope: Scope, node: ast.expr) -> Any:
    match expressions.lower(scope, node.func if isinstance(node, ast.Call) else node):
        case Static(type() as kind) if issubclass(kind, BaseException):
            return Apply(kind, *expressions.arguments_of(scope, node)) if isinstance(node, ast.Call) else Apply(kind)
        case Static(BaseException()) as instance if not isinstance(node, ast.Call):
            return instance
        case other:
            raise scope.emit.error(f"{describe(type_of(other))} is not an exception class", "raise ValueError, say")


def lower_assert(scope: Scope, node: ast.Assert) -> None:
    if not sys.flags.optimize:
        with scope.emit.when(~expressions.condition(scope, node.test), rare=True):
            requests.fail(scope.emit, Apply(AssertionError, (expressions.lower(scope, node.msg),) if node.msg else ()))
