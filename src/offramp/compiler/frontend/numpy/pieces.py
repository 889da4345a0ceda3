"""Views of the parts of an array: the pieces that `split` gives, and sliding windows."""

import functools
import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offramp.compiler.frontend import subscripts
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.numpy import shapes
from offramp.compiler.frontend.numpy.broadcasting import as_array
from offramp.compiler.frontend.numpy.lazy import Operand
from offramp.compiler.frontend.numpy.table import known_axes, known_axis, known_integer, on_arrays
from offramp.compiler.frontend.values import NONE, Value
from offramp.compiler.ir.build import all_of, quotient
from offramp.compiler.ir.values import ZERO, Const, Expr, op, shape, strides

MAX_PIECES = 256  # each is a value of its own in the compiled code


def _split(
    must_be_equal: bool, emit: Emitter, ary: Operand, indices_or_sections: Operand, axis: Operand = ZERO
) -> Value:
    array = as_array(emit, ary)
    along = known_axis(emit, axis, array.array.ndim)
    if isinstance(indices_or_sections, tuple):
        cuts = shapes.integers(emit, indices_or_sections, "an index")
    else:
        count, size = known_integer(emit, indices_or_sections, "the number of pieces"), shape(array)[along]
        if not 0 < count <= MAX_PIECES:
            raise emit.error(f"the number of pieces must be from 1 to {MAX_PIECES}", "use reshape, or slices in a loop")
        least = emit.once(quotient(size, Const(count)))
        if must_be_equal:
            emit.require((least * count).equals(size), ValueError, "array split does not result in an equal division")
        cuts = tuple(emit.once(least * piece + op("min", size - least * count, piece)) for piece in range(1, count))
    ends: list[Value] = [NONE, *cuts, NONE]
    return tuple(shapes.along(emit, array, along, *bounds) for bounds in itertools.pairwise(ends))


on_arrays(np.split)(functools.partial(_split, True))
on_arrays(np.array_split)(functools.partial(_split, False))


@on_arrays(sliding_window_view)
def _windows(emit: Emitter, x: Operand, window_shape: Operand, axis: Operand = NONE) -> Expr:
    array, widths = as_array(emit, x), shapes.integers(emit, window_shape, "a window's size")
    axes = known_axes(emit, axis, array.array.ndim)
    if len(axes) != len(widths):
        raise emit.error("the window's sizes do not match the axes", "give a size for each axis, or pass 'axis'")
    sizes, steps, windows = shape(array), strides(array), dict(zip(axes, widths, strict=True))
    fits = all_of([(width >= 0) & (width <= sizes[at]) for at, width in windows.items()])
    emit.require(fits, ValueError, "a window's size must be from 0 to the array's")
    layout = [(size - windows[at] + 1 if at in windows else size, steps[at]) for at, size in enumerate(sizes)]
    layout += [(width, steps[at]) for at, width in windows.items()]
    return shapes.read_only(subscripts.rearranged(emit, array, ZERO, layout, None))
