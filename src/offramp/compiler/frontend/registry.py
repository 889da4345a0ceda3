"""The table of functions that compiled code knows by identity: `len`, `math.exp`, `np.zeros` and so on."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from offramp.compiler.frontend.values import Value
from offramp.compiler.ir.values import Expr

# A handler takes the emitter, then the call's arguments as values. Its signature is the function's.
Handler = Callable[..., Value]
H = TypeVar("H", bound=Handler)

_HANDLERS: dict[int, Handler] = {}
_COMPLEX_HANDLERS: dict[int, Handler] = {}


def implements(*functions: Any) -> Callable[[H], H]:
    return _registrar(_HANDLERS, functions)


def on_complex(*functions: Any) -> Callable[[H], H]:
    """For a function whose other handler takes only real numbers."""
    return _registrar(_COMPLEX_HANDLERS, functions)


def _registrar(table: dict[int, Handler], functions: Iterable[Any]) -> Callable[[H], H]:
    def register(handler: H) -> H:
        table.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


def handler_for(function: Any, arguments: Iterable[Value] = ()) -> Handler | None:
    if id(function) in _COMPLEX_HANDLERS and any(isinstance(x, Expr) and x.type.kind == "c" for x in arguments):
        return _COMPLEX_HANDLERS[id(function)]
    return _HANDLERS.get(id(function))
