"""What a Python expression stands for while it is being compiled: an IR value, a tuple, or a Python object."""

import enum
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from offramp.compiler.ir.types import BOOL, FLOAT, INT, Array, Pointer, Scalar, Type, scalar_of
from offramp.compiler.ir.values import Const, Expr, Var


@dataclass(frozen=True, eq=False)
class Static:
    """An object that only the compiler handles: a function, module, type, string or None. It is its own type."""

    value: Any

    def _key(self) -> Any:
        return (type(self.value), self.value) if isinstance(self.value, str | np.dtype) else id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


Value: TypeAlias = Expr | Static | tuple["Value", ...]
ValueType: TypeAlias = Type | Static | tuple["ValueType", ...]

NONE = Static(None)
_PYTHON_SCALARS = {bool: BOOL, int: INT, float: FLOAT}


def type_of(value: Value) -> ValueType:
    if isinstance(value, tuple):
        return tuple(map(type_of, value))
    return value if isinstance(value, Static) else value.type


def leaves(value: Value) -> Iterator[Expr]:
    """The IR values inside a value, in order."""
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, Expr):
        yield value


def variables_in(value: Value) -> tuple[Var, ...]:
    return tuple(leaf for leaf in leaves(value) if isinstance(leaf, Var))


def map_leaves(value: Value, change: Callable[[Expr], Expr]) -> Value:
    if isinstance(value, tuple):
        return tuple(map_leaves(item, change) for item in value)
    return change(value) if isinstance(value, Expr) else value


def fresh(type: ValueType, name: str = "") -> Value:
    """New variables to hold a value of this type."""
    if isinstance(type, tuple):
        return tuple(fresh(item, name) for item in type)
    return type if isinstance(type, Static) else Var(type, name)


def describe(type: ValueType) -> str:
    """A type, in a user's words."""
    match type:
        case tuple():
            return f"a tuple ({', '.join(describe(item).removeprefix('a ').removeprefix('an ') for item in type)})"
        case Static(None):
            return "None"
        case Static(value):
            return f"'{value.__name__}'" if hasattr(value, "__name__") else f"a {value.__class__.__name__}"
        case Pointer(Alternatives()):
            return "a function chosen at run time"
        case Array(element, ndim):
            return f"a {ndim}-d array of {element}"
    return f"{'an' if str(type).startswith('i') else 'a'} {type}"


def scalar_type(kind: Any) -> Scalar | None:
    """The type that `float`, `np.int8`, "f4" or a dtype stands for."""
    if not isinstance(kind, type | str | np.dtype):
        return None
    try:
        return (
            _PYTHON_SCALARS[kind] if isinstance(kind, type) and kind in _PYTHON_SCALARS else scalar_of(np.dtype(kind))
        )
    except (TypeError, ValueError, SyntaxError):
        return None


def array_type(array: Any) -> Array | None:
    """The type of a NumPy array. `devlib.calls.unbox_array` makes the same distinctions."""
    element = scalar_of(array.dtype)
    if element is None or isinstance(array, np.matrix) or hasattr(array, "mask"):
        return None
    unit_axis = max((axis for axis, stride in enumerate(array.strides) if stride == element.size), default=None)
    return Array(
        element, array.ndim, unit_axis, array.flags.writeable, array.flags.aligned, hasattr(array, "is_resident")
    )


def from_python(thing: Any, array: Callable[[Any, Array], Expr] | None = None) -> Value:
    """A Python object as a constant. `array` supplies the value of each array in it."""
    if isinstance(thing, enum.IntEnum | enum.IntFlag):
        return Const(int(thing))
    if type(thing) in _PYTHON_SCALARS:
        return Const(thing, _PYTHON_SCALARS[type(thing)])
    if isinstance(thing, np.generic) and (scalar := scalar_of(thing.dtype)):
        return Const(thing.item(), scalar)
    if type(thing) is tuple:
        return tuple(from_python(item, array) for item in thing)
    if array and isinstance(thing, np.ndarray) and (kind := array_type(thing)):
        return array(thing, kind)
    return Static(thing)


def as_tuple(value: Value) -> Value:
    """A constant named tuple as a plain one; anything else as it is."""
    return from_python(tuple(value.value)) if isinstance(value, Static) and isinstance(value.value, tuple) else value


def to_python(value: Value, numbers: Iterator[Any]) -> Any:
    """The Python object for a value, given what those of its leaves that are not constant held at run time."""
    if isinstance(value, tuple):
        return tuple(to_python(item, numbers) for item in value)
    if isinstance(value, Const):
        return value.value if value.scalar.weak else value.scalar.dtype.type(value.value)
    return value.value if isinstance(value, Static) else next(numbers)


class Alternatives(NamedTuple):
    """The annotation of a pointer that stands for one of these functions. Its value is that one's position."""

    functions: tuple[Static, ...]


def alternatives(type: ValueType) -> tuple[Static, ...]:
    """The functions that a value of this type may be; none, if it is not a function."""
    if isinstance(type, Static):
        return (type,) if callable(type.value) and not inspect.isclass(type.value) else ()
    return type.annotation.functions if isinstance(type, Pointer) and isinstance(type.annotation, Alternatives) else ()
