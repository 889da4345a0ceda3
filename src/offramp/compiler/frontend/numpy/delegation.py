"""Hands large arrays on the host to NumPy itself, for work at which its libraries are hard to beat.

That costs a call into Python, so small arrays stay in compiled code, and so does everything on a GPU.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.values import Value, leaves, to_python
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import BOOL, INT, Array
from offramp.compiler.ir.values import Const, Expr, convert, data, op, shape, strides
from offramp.core.errors import Span
from offramp.core.memory import array_at


@dataclass(frozen=True, eq=False)
class _Request:
    """A callback whose operands are the address, shape and strides of each array, and then the options' numbers."""

    function: Callable[..., object]
    types: tuple[Array, ...]
    options: dict[str, Value]

    def __call__(self, span: Span, *numbers: int) -> None:
        rest = iter(numbers)
        with np.errstate(all="ignore"):
            arrays = [array_from(kind, rest) for kind in self.types]
            self.function(*arrays, **{name: to_python(value, rest) for name, value in self.options.items()})


def numbers_of(array: Expr) -> tuple[Expr, ...]:
    return convert(data(array), INT), *shape(array), *strides(array)


def array_from(kind: Array, numbers: Iterator[int]) -> Any:
    """Takes what `numbers_of` gave."""
    address, layout = next(numbers), tuple(itertools.islice(numbers, 2 * kind.ndim))
    return array_at(address, layout[: kind.ndim], layout[kind.ndim :], kind.element.dtype, kind.writable)


def are_on_host(*arrays: Expr) -> Expr:
    return op("arch", type=INT).equals(0) & Const(not any(array.array.resident for array in arrays), BOOL)


def ask_numpy(emit: Emitter, function: Callable[..., object], *arrays: Expr, **options: Value) -> None:
    """Calls a Python function with these arrays. It leaves its result in one of them."""
    numbers = [part for array in arrays for part in numbers_of(array)]
    numbers += [leaf for leaf in leaves(tuple(options.values())) if not isinstance(leaf, Const)]
    emit.emit(ir.Callback((), _Request(function, tuple(array.array for array in arrays), options), tuple(numbers)))
