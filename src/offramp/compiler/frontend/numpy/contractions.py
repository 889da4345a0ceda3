"""`einsum`: the operands, each seen with an axis for every label, are multiplied and summed in one nest of loops."""

import functools
import re

import numpy as np

from offramp.compiler.frontend import subscripts
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.numpy import broadcasting, ufuncs
from offramp.compiler.frontend.numpy.broadcasting import as_array, as_lazy
from offramp.compiler.frontend.numpy.folding import fold
from offramp.compiler.frontend.numpy.lazy import Operand
from offramp.compiler.frontend.numpy.table import on_arrays
from offramp.compiler.frontend.values import NONE, Static
from offramp.compiler.ir.build import all_of
from offramp.compiler.ir.values import FALSE, ZERO, Expr, shape, strides

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_SUBSCRIPTS = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
_DOTTED = "".join(map(chr, range(256, 256 + 64)))  # labels for the axes that "..." stands for, matched from the last


@on_arrays(np.einsum)
def _einsum(
    emit: Emitter, text: Operand, /, *operands: Operand, out: Operand = NONE, optimize: Operand = FALSE
) -> Operand:
    arrays = [as_array(emit, operand) for operand in operands]
    terms, kept = _labels(emit, text, [array.array.ndim for array in arrays])
    labels = "".join(dict.fromkeys(kept + "".join(terms)))
    views = [_aligned(emit, array, term, labels) for array, term in zip(arrays, terms, strict=True)]
    if len(views) == 1 and kept == labels != "":  # which is a view in NumPy too
        return ufuncs.into(emit, out, views[0])
    element = broadcasting.common_element([view.scalar for view in views])
    factors: list[Operand] = [broadcasting.cast(emit, as_lazy(emit, view), element) for view in views]
    product = as_lazy(emit, functools.reduce(functools.partial(ufuncs.apply, np.multiply, emit), factors))
    return ufuncs.into(emit, out, fold(emit, product, "+", range(len(kept), len(labels))))


def _labels(emit: Emitter, text: Operand, ndims: list[int]) -> tuple[list[str], str]:
    """One for each axis of each operand, and of the result."""
    found = _SUBSCRIPTS.fullmatch(str(text.value).replace(" ", "")) if isinstance(text, Static) else None
    if not found or found[1].count(",") + 1 != len(ndims):
        cause = "np.einsum needs subscripts that are known when the function is compiled, with a term for each array"
        raise emit.error(cause, "write it as in np.einsum('ij,jk->ik', a, b)")
    terms = []
    for term, ndim in zip(found[1].split(","), ndims, strict=True):
        terms.append(term.replace("...", _DOTTED[len(_DOTTED) - (ndim - len(term) + 3) :]))
        if len(terms[-1]) != ndim:
            raise emit.error(f"the subscripts '{term}' do not fit an array of {ndim} axes", "give a letter for each")
    used = "".join(terms)
    dotted = "".join(label for label in _DOTTED if label in used)
    if found[2] is None:
        return terms, dotted + "".join(sorted(label for label in used if label.isascii() and used.count(label) == 1))
    kept = found[2].replace("...", dotted)
    if len(set(kept)) < len(kept) or not set(dotted) <= set(kept) <= set(used):
        raise emit.error(f"the result cannot have the subscripts '{found[2]}'", "use the operands', each at most once")
    return terms, kept


def _aligned(emit: Emitter, array: Expr, term: str, labels: str) -> Expr:
    """A view with an axis for each label. One that the term repeats runs along the diagonal."""
    own = list(dict.fromkeys(term))
    if len(own) < len(term):
        sizes, steps = shape(array), strides(array)
        fits = all_of([size.equals(sizes[term.index(label)]) for size, label in zip(sizes, term, strict=True)])
        broadcasting.require_shapes(emit, fits, f"the subscripts '{term}' do not fit the shape {{}}", sizes)
        axes = [
            (sizes[term.index(label)], sum((steps[at] for at, each in enumerate(term) if each == label), ZERO))
            for label in own
        ]
        array = subscripts.rearranged(emit, array, ZERO, axes, None)
    return subscripts.permuted(array, [own.index(label) if label in own else None for label in labels])
