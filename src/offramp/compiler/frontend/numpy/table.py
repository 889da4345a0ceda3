"""The table of functions that take whole arrays, and the arguments that many of them share."""

from collections.abc import Callable
from typing import Any, TypeVar

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.numpy.lazy import Operand, describe_operand, is_number
from offramp.compiler.frontend.values import NONE, Static, as_tuple, scalar_type
from offramp.compiler.ir.types import Scalar
from offramp.compiler.ir.values import Const, Expr

# As the handlers of `registry`, but these may be given lazy values, and may give one.
ArrayHandler = Callable[..., Operand]
H = TypeVar("H", bound=ArrayHandler)

_HANDLERS: dict[int, ArrayHandler] = {}


def on_arrays(*functions: Any) -> Callable[[H], H]:
    def register(handler: H) -> H:
        _HANDLERS.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


def array_handler_for(function: Any) -> ArrayHandler | None:
    return _HANDLERS.get(id(function))


def items_of(given: Operand) -> tuple[Operand, ...]:
    """An argument that may be one thing or a tuple of them."""
    whole = as_tuple(given) if isinstance(given, Static) else given
    return whole if isinstance(whole, tuple) else (whole,)


def known_integer(emit: Emitter, given: Operand, role: str) -> int:
    if not (isinstance(given, Const) and given.type.kind in "biu"):
        cause = f"{role} must be an integer or a bool that is known when the function is compiled"
        raise emit.error(cause, "write a constant, or use a global")
    return int(given.value)


class AxisNotKnown(Exception):
    """Asks `dispatch` to call the handler again, with each constant that the axis may be."""

    def __init__(self, axis: Expr, ndim: int) -> None:
        self.axis, self.ndim = axis, ndim


def known_axis(emit: Emitter, given: Operand, ndim: int) -> int:
    if is_number(given) and not isinstance(given, Const):
        raise AxisNotKnown(given, ndim)
    axis = known_integer(emit, given, "the axis")
    if not -ndim <= axis < ndim:
        raise emit.error(f"axis {axis} is out of bounds for an array of dimension {ndim}", "axes count from 0")
    return axis % ndim


def known_axes(emit: Emitter, given: Operand, ndim: int) -> tuple[int, ...]:
    """None stands for all."""
    axes = tuple(range(ndim) if given == NONE else (known_axis(emit, item, ndim) for item in items_of(given)))
    if len(set(axes)) < len(axes):
        raise emit.error("an axis is repeated", "name each once")
    return axes


def known_choice(emit: Emitter, given: Operand, role: str, *choices: str | None) -> str | None:
    for choice in choices:
        if given == Static(choice):
            return choice
    raise emit.error(f"{role} must be {' or '.join(map(repr, choices))}", "write one of those")


def element_type(emit: Emitter, dtype: Operand, default: Scalar) -> Scalar:
    scalar = default if dtype == NONE else scalar_type(dtype.value) if isinstance(dtype, Static) else None
    if scalar is None:
        raise emit.error(
            f"{describe_operand(dtype)} is not a supported dtype",
            "use a numeric type of NumPy's, or a structured dtype that is a global",
        )
    return scalar.strong
