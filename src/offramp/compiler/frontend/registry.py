"""The table of functions that compiled code knows by identity: `len`, `math.exp`, `np.zeros` and so on."""

from collections.abc import Callable
from typing import Any, TypeVar

from offramp.compiler.frontend.values import Value

# A handler takes the emitter, then the call's arguments as values. Its signature is the function's.
Handler = Callable[..., Value]
H = TypeVar("H", bound=Handler)

_HANDLERS: dict[int, Handler] = {}


def implements(*functions: Any) -> Callable[[H], H]:
    def register(handler: H) -> H:
        for function in functions:
            _HANDLERS[id(function)] = handler
        return handler

    return register


def handler_for(function: Any) -> Handler | None:
    return _HANDLERS.get(id(function))
