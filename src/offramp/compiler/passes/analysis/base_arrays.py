"""Restates an access through a view, such as `a[i][j]`, as one to the array that the view is of."""

import math

from offramp.compiler.ir.values import Expr, Op, Var, data, shape, strides
from offramp.compiler.passes.analysis.dependence import Access
from offramp.compiler.passes.analysis.polynomials import Polynomial
from offramp.compiler.passes.analysis.trace import Trace


def in_base_array(access: Access, trace: Trace) -> Access:
    """The access is left as it is if the view cannot be followed, or if its shape differs between iterations."""
    if isinstance(access.array, Var) or not (found := _located(access, trace)):
        return access
    base, distance = found
    indices = _indices(base, distance) if base.scalar == access.array.scalar else None
    return access._replace(array=base, indices=indices) if indices else access


def in_base_records(access: Access, trace: Trace) -> Access:
    """As `in_base_array`, but an access to records gets one more index: how many bytes into its record it lies.

    So an element of a field that is itself an array can be compared with any other use of those records.
    """
    found = _located(access, trace)
    if not (found and found[0].scalar.record):
        return in_base_array(access, trace)
    base, distance = found
    outer, inner = Polynomial.of(0), Polynomial.of(access.bytes.start)
    for number, factors in distance:
        product = math.prod(map(Polynomial.of, factors), start=Polynomial.of(1))
        is_whole = not set(factors).isdisjoint(strides(base))
        within = 0 if is_whole else number % base.scalar.size
        outer, inner = outer + product * (number - within), inner + product * within
    indices = _indices(base, outer)
    if indices is None:
        return access._replace(indices=(*access.indices, inner)) if access.array is base else access
    return access._replace(array=base, indices=(*indices, inner))


def _located(access: Access, trace: Trace) -> tuple[Var, Polynomial] | None:
    """The array that the access is to a view of, and how many bytes into that the element lies."""
    view = access.array
    if not all(trace.is_invariant(size.variables) for size in shape(view)):
        return None
    start, distance = data(view), Polynomial.of(0)
    while isinstance(start, Op) and start.name == "offset":
        distance += Polynomial.of(start.operands[1])
        start = start.operands[0]
    for index, stride in zip(access.indices, strides(view), strict=True):
        distance += index * Polynomial.of(stride)
    match start:
        case Op("data", (Var() as base,)):
            return base, distance
    return None


def _indices(array: Expr, distance: Polynomial) -> tuple[Polynomial, ...] | None:
    """Those of the element that lies so many bytes in."""
    steps, size = strides(array), array.scalar.size
    indices = [Polynomial.of(0)] * len(steps)
    for number, factors in distance:
        axes = [steps.index(factor) for factor in factors if factor in steps]
        if not axes and array.array.unit_axis is not None and number % size == 0:
            axes, number = [array.array.unit_axis], number // size
        if len(axes) != 1:
            return None
        term = Polynomial.of(number)
        for factor in factors:
            term *= 1 if factor in steps else Polynomial.of(factor)
        indices[axes[0]] += term
    return tuple(indices)
