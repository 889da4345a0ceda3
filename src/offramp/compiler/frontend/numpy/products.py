"""`@`, `dot` and other products. `@` is a broadcast multiplication, summed; a large one goes to NumPy's BLAS."""

import numpy as np

from offramp.compiler.frontend import members, subscripts
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.numpy import broadcasting, delegation, lazy, nests, shapes, ufuncs
from offramp.compiler.frontend.numpy.broadcasting import as_lazy
from offramp.compiler.frontend.numpy.folding import fold
from offramp.compiler.frontend.numpy.lazy import Lazy, Operand
from offramp.compiler.frontend.numpy.table import known_axes, known_choice, known_integer, on_arrays
from offramp.compiler.frontend.promotion import promote
from offramp.compiler.frontend.values import NONE, Static
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import FLOAT16, FLOAT32
from offramp.compiler.ir.values import Const, Expr, Var, convert, shape
from offramp.devlib.numpy import compositions

FEWEST_MULTIPLICATIONS_FOR_BLAS = 1 << 18  # about as long as the call into Python takes

_FULL, _TWO = Static("full"), Const(2)


@on_arrays(np.matmul)
def _matmul(emit: Emitter, x1: Operand, x2: Operand, /, out: Operand = NONE) -> Operand:
    left, right = as_lazy(emit, x1), as_lazy(emit, x2)
    if not (left.ndim and right.ndim):
        raise emit.error("'@' needs two arrays, each with at least one axis", "use '*' to multiply by a number")
    summed = -min(right.ndim, 2)
    fits = left.shape[-1].equals(right.shape[summed])
    broadcasting.require_shapes(emit, fits, "shapes {} and {} are not aligned for a product", left.shape, right.shape)
    # With a vector, each element of a matrix is used once, so an expression for it can stay one.
    if right.ndim > 1:
        left = lazy.of_array(nests.in_memory(emit, left))
    if left.ndim > 1:
        right = lazy.of_array(nests.in_memory(emit, right))
    if right.array is not None:  # then the loops need not allow for a stretched axis
        sizes = list(right.shape)
        sizes[summed] = left.shape[-1]
        right = lazy.of_array(subscripts.resized(right.array, sizes))
    element = promote(left.element, right.element)
    terms = _terms(emit, left, right)
    with emit.into([]) as in_loops:
        product = fold(emit, terms, "+", [terms.ndim + summed], finish=lambda _, total: convert(total, element))
    if terms.ndim > 1 and element.dtype.char in "fdFD" and left.array is not None and right.array is not None:
        is_large = lazy.size_of(terms.shape) >= FEWEST_MULTIPLICATIONS_FOR_BLAS
        product = _in_numpy_if(emit, is_large, (left.array, right.array), in_loops, product)
    else:
        emit.emit(*in_loops)
    return ufuncs.into(emit, out, product)


def _terms(emit: Emitter, left: Lazy, right: Lazy) -> Lazy:
    """All the multiplications, with axes for the rows of `left`, for the sum, and for the columns of `right`."""
    if right.ndim > 1:
        if left.ndim > 1:
            right = as_lazy(emit, shapes.expand_dims(emit, right, Const(-3)))
        left = as_lazy(emit, shapes.expand_dims(emit, left, Const(-1)))
    if promote(left.element, right.element) == FLOAT16:  # NumPy rounds only the total
        left = broadcasting.cast(emit, left, FLOAT32)
    return as_lazy(emit, ufuncs.apply(np.multiply, emit, left, right))


def _in_numpy_if(emit: Emitter, is_large: Expr, factors: tuple[Expr, Expr], in_loops: ir.Body, product: Expr) -> Expr:
    """Chooses at run time between NumPy and the loops, which compute `product`."""
    result, sizes = Var(product.type), shape(product)
    with emit.into(in_loops):
        emit.assign(result, product)
    with emit.into([]) as in_numpy:
        emit.assign(result, nests.allocate(emit, sizes, product.scalar, nests.memory_order(product)))
        delegation.ask_numpy(emit, np.matmul, *factors, result)
    emit.emit(ir.If(delegation.are_on_host(*factors) & is_large, in_numpy, in_loops))
    return subscripts.resized(result, sizes)


@on_arrays(np.dot, np.ndarray.dot)
def _dot(emit: Emitter, a: Operand, b: Operand, out: Operand = NONE) -> Operand:
    left, right = as_lazy(emit, a), as_lazy(emit, b)
    if not (left.ndim and right.ndim):
        return ufuncs.apply(np.multiply, emit, left, right, out=out)
    if left.ndim > 1 and right.ndim > 2:
        return ufuncs.into(emit, out, _tensor_dot(emit, left, right, (Const(-1), Const(-2))))
    return _matmul(emit, left, right, out)


@on_arrays(np.tensordot)
def _tensor_dot(emit: Emitter, a: Operand, b: Operand, axes: Operand = _TWO) -> Operand:
    """A product of two matrices, each with the summed axes made into one and the others into another."""
    if not isinstance(axes, tuple):
        count = known_integer(emit, axes, "'axes'")
        axes = tuple(map(Const, range(-count, 0))), tuple(map(Const, range(count)))
    if len(axes) != 2:
        raise emit.error("'axes' must be a number or a pair", "write it as in axes=([1], [0])")
    matrices, kept, summed = [], [], []
    for operand, given in zip((a, b), axes, strict=True):
        array = broadcasting.as_array(emit, operand)
        inner = known_axes(emit, given, array.array.ndim)
        outer = [axis for axis in range(array.array.ndim) if axis not in inner]
        kept.append(tuple(shape(array)[axis] for axis in outer))
        summed.append(tuple(shape(array)[axis] for axis in inner))
        sizes = emit.once(lazy.size_of(kept[-1])), emit.once(lazy.size_of(summed[-1]))
        matrices.append(shapes.reshaped(emit, subscripts.permuted(array, [*outer, *inner]), sizes))
    broadcasting.require_shapes(emit, broadcasting.same_shape(*summed), "cannot sum over shapes {} and {}", *summed)
    product = _matmul(emit, matrices[0], subscripts.permuted(matrices[1], [1, 0]))
    return shapes.reshaped(emit, product, kept[0] + kept[1])


@on_arrays(np.inner)
def _inner(emit: Emitter, a: Operand, b: Operand, /) -> Operand:
    right = as_lazy(emit, b)
    return _dot(emit, a, shapes.move_axis(emit, right, Const(-1), Const(-2)) if right.ndim > 1 else right)


def _in_one_type(emit: Emitter, *operands: Operand) -> list[Expr]:
    parts = [as_lazy(emit, operand) for operand in operands]
    element = broadcasting.common_element([part.element for part in parts])
    return [nests.in_memory(emit, broadcasting.cast(emit, part, element)) for part in parts]


@on_arrays(np.cross)
def _cross(emit: Emitter, a: Operand, b: Operand) -> Expr:
    first, second = _in_one_type(emit, a, b)
    if not (first.array.ndim and second.array.ndim):
        raise emit.error("a cross product needs two arrays, each with at least one axis", "pass vectors of 3 elements")
    sizes = broadcasting.broadcast_shapes(emit, [shape(first)[:-1], shape(second)[:-1]])
    product = nests.allocate(emit, (*sizes, Const(3)), first.scalar)
    emit.call(compositions.cross, first, second, product)
    return product


@on_arrays(np.convolve)
def _convolve(emit: Emitter, a: Operand, v: Operand, mode: Operand = _FULL) -> Expr:
    vectors = _in_one_type(emit, a, v)
    if any(vector.array.ndim != 1 for vector in vectors):
        raise emit.error("np.convolve takes two 1-d arrays", "loop over the rows")
    return emit.compute(
        compositions.convolve, *vectors, Static(known_choice(emit, mode, "'mode'", "full", "same", "valid"))
    )


@on_arrays(np.vdot)
def _vdot(emit: Emitter, a: Operand, b: Operand, /) -> Operand:
    return _matmul(emit, members.conjugate(emit, _as_vector(emit, a)), _as_vector(emit, b))


@on_arrays(np.outer)
def _outer(emit: Emitter, a: Operand, b: Operand, out: Operand = NONE) -> Operand:
    return ufuncs.outer_of(emit, Static(np.multiply), _as_vector(emit, a), _as_vector(emit, b), out=out)


def _as_vector(emit: Emitter, a: Operand) -> Operand:
    values = as_lazy(emit, a)
    return values if values.ndim == 1 else shapes.ravel(emit, values)
