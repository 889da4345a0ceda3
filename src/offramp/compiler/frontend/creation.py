"""New arrays: `np.empty` and its kin. The work is done by `devlib.arrays`."""

import functools

import numpy as np

from offramp.compiler.frontend import conversions, members
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.limits import check_rank
from offramp.compiler.frontend.numpy import lazy, nests
from offramp.compiler.frontend.numpy.broadcasting import as_lazy
from offramp.compiler.frontend.numpy.table import element_type, known_choice
from offramp.compiler.frontend.promotion import promote
from offramp.compiler.frontend.registry import implements
from offramp.compiler.frontend.values import NONE, Static, Value, as_tuple, describe, type_of
from offramp.compiler.ir.types import FLOAT64, INT, INT64, Array
from offramp.compiler.ir.values import FALSE, ONE, TRUE, ZERO, Expr, shape
from offramp.devlib import arrays

_C_ORDER = Static("C")


def _array(emit: Emitter, value: Value) -> Expr:
    if not (isinstance(value, Expr) and isinstance(value.type, Array)):
        raise emit.error(f"an array is needed here, not {describe(type_of(value))}", "pass a NumPy array")
    return value


@implements(np.empty)
def empty(emit: Emitter, shape: Value, dtype: Value = NONE, order: Value = _C_ORDER, *, zeroed: Expr = FALSE) -> Expr:
    given = as_tuple(shape)
    sizes = tuple(
        conversions.integer(emit, size, "a size") for size in (given if isinstance(given, tuple) else (given,))
    )
    check_rank(emit, len(sizes))
    known_choice(emit, order, "the order", "C", "F")
    return emit.compute(
        arrays.empty,
        sizes,
        Static(element_type(emit, dtype, FLOAT64).dtype),
        order,
        zeroed,
        TRUE if emit.uses_global_heap else FALSE,
    )


implements(np.ndarray)(lambda emit, shape, dtype=NONE, *, order=_C_ORDER: empty(emit, shape, dtype, order))


@implements(np.zeros)
def _zeros(emit: Emitter, shape: Value, dtype: Value = NONE, order: Value = _C_ORDER) -> Expr:
    return empty(emit, shape, dtype, order, zeroed=TRUE)


@implements(np.ones)
def _ones(emit: Emitter, shape: Value, dtype: Value = NONE, order: Value = _C_ORDER) -> Expr:
    return full(emit, shape, ONE, Static(element_type(emit, dtype, FLOAT64).dtype), order)


@implements(np.full)
def full(emit: Emitter, shape: Value, fill_value: Value, dtype: Value = NONE, order: Value = _C_ORDER) -> Expr:
    if lazy.is_number(fill_value):
        array = empty(emit, shape, Static(element_type(emit, dtype, fill_value.scalar).dtype), order)
        fill_value = fill_value if array.scalar.record else conversions.cast(emit, fill_value, array.scalar)
    else:
        array = empty(emit, shape, dtype if dtype != NONE else Static(as_lazy(emit, fill_value).element.dtype), order)
    members.store(emit, array, fill_value)
    return array


def _like(emit: Emitter, prototype: Value, dtype: Value) -> tuple[Value, Value, Value]:
    """The shape, dtype and order of an array modelled on another."""
    model = _array(emit, prototype)
    is_fortran = model.array.ndim > 1 and model.array.unit_axis == 0
    return shape(model), Static(element_type(emit, dtype, model.scalar).dtype), Static("F" if is_fortran else "C")


@implements(np.empty_like)
def empty_like(emit: Emitter, prototype: Value, dtype: Value = NONE) -> Expr:
    return empty(emit, *_like(emit, prototype, dtype))


@implements(np.zeros_like)
def _zeros_like(emit: Emitter, a: Value, dtype: Value = NONE) -> Expr:
    return _zeros(emit, *_like(emit, a, dtype))


@implements(np.ones_like)
def _ones_like(emit: Emitter, a: Value, dtype: Value = NONE) -> Expr:
    return _ones(emit, *_like(emit, a, dtype))


@implements(np.full_like)
def full_like(emit: Emitter, a: Value, fill_value: Value, dtype: Value = NONE) -> Expr:
    sizes, element, order = _like(emit, a, dtype)
    return full(emit, sizes, fill_value, element, order)


@implements(np.copy)
def copy(emit: Emitter, a: Value) -> Expr:
    array = _array(emit, a)
    return nests.computed(emit, lazy.of_array(array), nests.memory_order(array))


@implements(np.ndarray.copy)
def _copy_method(emit: Emitter, array: Expr, /, order: Value = _C_ORDER) -> Expr:
    axes = range(array.array.ndim)
    return nests.computed(
        emit, lazy.of_array(array), axes[::-1] if known_choice(emit, order, "the order", "C", "F") == "F" else axes
    )


@implements(np.arange)
def _arange(emit: Emitter, start: Value, stop: Value = NONE, step: Value = ONE, dtype: Value = NONE) -> Expr:
    given = [emit.number(x, "a bound") for x in ((ZERO, start, step) if stop == NONE else (start, stop, step))]
    common = functools.reduce(promote, [number.scalar.strong for number in given], INT64)
    element = element_type(emit, dtype, common)
    bounds = [emit.once(conversions.cast(emit, number, common if common.kind == "f" else INT)) for number in given]
    emit.require(bounds[2].differs(0), ZeroDivisionError, "the step of arange is zero")
    return emit.compute(arrays.arange, *bounds, Static(element.dtype))
