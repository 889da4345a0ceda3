"""Marks the functions that stand in for NumPy's in compiled code.

They are ordinary NumPy code, with the checks on, and become part of their callers, whose lines their errors name.
An argument that is a constant bool is passed at compile time, so it may decide the type of the result.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np

from offramp.core.native import Compilable, Options

F = TypeVar("F", bound=Callable[..., Any])
Data = Annotated[Any, "data"]  # of a parameter for which a constant bool is a number like any other

STAND_INS: dict[int, Callable[..., Any]] = {}  # by the identity of NumPy's function


def stands_for(*functions: Any) -> Callable[[F], F]:
    def register(stand_in: F) -> F:
        vars(stand_in)["__offramp__"] = Compilable(stand_in, Options(library=True, inline=True, checked=True))
        STAND_INS.update(dict.fromkeys(map(id, functions), stand_in))
        return stand_in

    return register


helper = stands_for()


def on_host(*arrays: Any) -> bool:
    """Whether this code is running where NumPy can reach these arrays."""
    raise NotImplementedError


def in_numpy(function: Callable[..., Any], results: tuple[Any, ...], *arrays: Any, **options: Any) -> None:
    """Has NumPy itself fill the results from the arrays. The options are integers, constants or tuples of those."""
    raise NotImplementedError


@helper
def inexact(dtype: Any) -> Any:
    return dtype if dtype.kind in "fc" else np.dtype(float)


@helper
def each(function: Any, x: Any) -> Any:
    """A function of a number, applied to a number or to the elements of an array."""
    if isinstance(x, (np.ndarray, tuple)):
        return np.array([function(element) for element in np.ravel(x)]).reshape(np.shape(x))
    return function(x)
