"""Restates an access through a view, such as `a[i][j]`, as one to the array that the view is of."""

from offramp.compiler.ir.values import Expr, Op, Var, data, shape, strides
from offramp.compiler.passes.dependence import Access
from offramp.compiler.passes.polynomials import Polynomial
from offramp.compiler.passes.trace import Trace


def in_base_array(access: Access, trace: Trace) -> Access:
    """The access is left as it is if the view cannot be followed, or if its shape differs between iterations."""
    view = access.array
    if not all(trace.is_invariant(size.variables) for size in shape(view)) or isinstance(view, Var):
        return access
    start, distance = data(view), Polynomial.of(0)
    while isinstance(start, Op) and start.name == "offset":
        distance += Polynomial.of(start.operands[1])
        start = start.operands[0]
    for index, stride in zip(access.indices, strides(view), strict=True):
        distance += index * Polynomial.of(stride)
    match start:
        case Op("data", (Var() as base,)) if base.scalar == view.scalar and (indices := _indices(base, distance)):
            return access._replace(array=base, indices=indices)
    return access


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
