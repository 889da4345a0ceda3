"""Folds an array's elements along some of its axes. The order of the operations is fixed, so all devices agree.

Integers give the same result in any order, so the vectoriser may choose it. The least or greatest float is found among
integers that sort as the floats do. A sum of floats goes in an order that is written out here.

The operators are those of a directive's reduction, and also "fmin" and "fmax", which pass over NaNs.
"""

import math
from collections.abc import Callable, Sequence

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.numpy import broadcasting, lazy, nests
from offramp.compiler.frontend.numpy.lazy import Lazy, Position
from offramp.compiler.frontend.numpy.nests import Nest, loop, moved
from offramp.compiler.frontend.values import leaves
from offramp.compiler.ir.build import combine, identity
from offramp.compiler.ir.types import FLOAT16, FLOAT32, FLOAT64, POINTER, Array, Scalar
from offramp.compiler.ir.values import NULL, ONE, ZERO, Const, Expr, components, compound, constant, convert, op, select
from offramp.devlib.numpy import sums

# As in NumPy, whose bits a sum of up to one stretch therefore has.
WAYS = 8  # running sums, side by side
STRETCH = 128  # elements between one emptying of those and the next

Finish = Callable[[Emitter, Expr], Expr]


def fold(
    emit: Emitter,
    values: Lazy,
    operator: str,
    axes: Sequence[int],
    keeps_axes: bool = False,
    finish: Finish = lambda _, total: total,
) -> Expr:
    """A number, if no axis is left, or else a new array. `finish` maps each total."""
    kept = [axis for axis in range(values.ndim) if axis not in axes]
    shown = list(range(values.ndim)) if keeps_axes else kept
    nest = Nest.over(values.shape, values.order)
    if not kept:
        nest = nest.merged(emit, values)
    if not shown:
        return finish(emit, _total(emit, values, operator, nest, axes, nest.origin))
    with emit.into([]) as filling, nest.loops(emit, kept, are_independent=True) as position:
        total = finish(emit, _total(emit, values, operator, nest, axes, position))
        sizes = tuple(values.shape[axis] if axis in kept else ONE for axis in shown)
        with emit.into([]) as allocation:  # only now is the result's type known
            result = nests.allocate(
                emit, sizes, total.scalar, [shown.index(axis) for axis in nest.order if axis in shown]
            )
        nests.store(emit, result, tuple(position[axis] for axis in shown), total)
    emit.emit(*allocation, *filling)
    return result


def _total(emit: Emitter, values: Lazy, operator: str, nest: Nest, axes: Sequence[int], outer: Position) -> Expr:
    element = values.element
    if element.kind == "f" and operator.endswith(("min", "max")):
        keys = broadcasting.lifted(emit, lambda emit, x: _sort_key(x, operator), values)
        return op("bitcast", _flipped(_total(emit, keys, operator, nest, axes, outer)), type=element)
    if element.kind == "f" and operator == "+" and emit.reorders_sums and len(axes) == values.ndim:
        wide = emit.variable(constant(0, FLOAT64))
        with nest.loops(emit, axes, outer) as position:
            emit.assign(wide, wide + convert(values.at(emit, position), FLOAT64))
        return convert(wide, element)
    if element == FLOAT16 and operator in ("+", "*") and axes and nest.order[-1] in axes:  # as NumPy does
        return convert(_total(emit, broadcasting.cast(emit, values, FLOAT32), operator, nest, axes, outer), element)
    if element.kind in "fc" and operator == "+" and axes and nest.order[-1] in axes:
        return _accurate_sum(emit, values, nest, axes, outer)
    total = emit.variable(constant(0, element) if operator == "+" else neutral(operator, element))
    with nest.loops(emit, axes, outer) as position:
        emit.assign(total, combine(operator.removeprefix("f"), total, values.at(emit, position)))
    return total


def neutral(operator: str, element: Scalar) -> Expr:
    if operator.startswith("f") and element.kind == "f":
        return constant(math.nan, element)
    return identity(operator.removeprefix("f"), element)


def _sort_key(x: Expr, operator: str) -> Expr:
    """An integer that sorts as the float does. A NaN's lies at one end, and stands for a NaN."""
    bits = op("bitcast", x, type=Scalar("i", x.scalar.bits))
    return select(
        x.equals(x), _flipped(bits), bits.scalar.highest if operator in ("max", "fmin") else bits.scalar.lowest
    )


def _flipped(bits: Expr) -> Expr:
    """Reverses the order of the negative ones. It is its own inverse."""
    return op("xor", bits, op("shift_right", bits, bits.scalar.bits - 1) & bits.scalar.highest)


def _accurate_sum(emit: Emitter, values: Lazy, nest: Nest, axes: Sequence[int], outer: Position) -> Expr:
    """Adds each stretch of a row in the elements' own type, and the stretches in float64, keeping the error."""
    inner = nest.order[-1]
    length = nest.counts[inner]
    running = [[emit.variable(constant(0, FLOAT64)) for _ in ("total", "error")] for _ in values.element.parts]
    stretches = emit.once(op("shift_right", length + (STRETCH - 1), STRETCH.bit_length() - 1))
    with (
        nest.loops(emit, [axis for axis in axes if axis != inner], outer) as row,
        loop(emit, ZERO, stretches) as number,
    ):
        start = emit.once(number * STRETCH)
        count = emit.once(op("min", length - start, STRETCH))
        part = _stretch_sum(emit, values.element, count, lambda at: values.at(emit, moved(row, inner, start + at)))
        for pair, term in zip(running, components(part), strict=True):
            emit.assign_all(pair, list(leaves(emit.call(sums.add, *pair, convert(term, FLOAT64)))))
    totals = [convert(emit.compute(sums.corrected, *pair), values.element.real) for pair in running]
    return compound(values.element, totals)


def _stretch_sum(emit: Emitter, element: Scalar, count: Expr, item: Callable[[Expr], Expr]) -> Expr:
    total, rounds = emit.variable(constant(0, element)), emit.once(op("shift_right", count, WAYS.bit_length() - 1))
    with emit.when(rounds > 0):
        ways = [_running_sums(emit, part) for _, part in element.parts]
        with loop(emit, ZERO, rounds) as turn, loop(emit, ZERO, Const(WAYS), is_independent=True) as way:
            for own, term in zip(ways, components(item(turn * WAYS + way)), strict=True):
                emit.store(own, emit.load(own.scalar, own, (way,)) + term, (way,))
        parts = [compound(element, [emit.load(own.scalar, own, (Const(way),)) for own in ways]) for way in range(WAYS)]
        while len(parts) > 1:
            parts = [first + second for first, second in zip(parts[::2], parts[1::2], strict=True)]
        emit.assign(total, parts[0])
    with loop(emit, emit.once(rounds * WAYS), count) as position:
        emit.assign(total, total + item(position))
    return total


def _running_sums(emit: Emitter, element: Scalar) -> Expr:
    """Once the vectoriser has made the loop over the ways one operation, LLVM keeps this array in a register."""
    room = emit.intrinsic("stack", POINTER, detail=WAYS * element.size)
    ways = op("view", room, NULL, Const(WAYS), Const(element.size), type=Array(element, 1, 0))
    nests.write(emit, ways, lazy.of_number(constant(0, element)))
    return ways
