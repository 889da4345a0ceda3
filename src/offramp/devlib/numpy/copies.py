"""What an assignment to a whole array needs when the target may overlap a source. It is kept out of line."""

from typing import Any

from offramp.core.native import native
from offramp.core.primitives import arch, data_of
from offramp.devlib import libc
from offramp.devlib.overlap import is_same_view, may_share


@native
def clashes(target: Any, source: Any, is_in_step: bool) -> bool:
    """Whether writing the target may change an element of the source before it is read.

    A source is in step if each of its elements is read only for the target's element with the same indices.
    """
    if is_in_step and source.itemsize == target.itemsize and is_same_view(target, source):
        return False
    return may_share(target, source)


@native
def copy_rows(target: Any, source: Any) -> None:
    """For arrays of one shape and type that share no memory."""
    if target.ndim == 0:
        target[()] = source[()]
    elif target.ndim == 1 and arch() == 0 and target.strides == source.strides == (target.itemsize,):
        libc.memmove(data_of(target), data_of(source), target.nbytes)
    else:
        for position in range(len(target)):
            if target.ndim == 1:
                target[position] = source[position]
            else:
                copy_rows(target[position], source[position])
