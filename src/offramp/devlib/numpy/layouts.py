"""Whether an array can be seen in another shape without a copy."""

from typing import Any

from offramp.core.native import native
from offramp.devlib.arrays import dense_strides


@native(inline=True)
def reshaped_strides(array: Any, shape: tuple[int, ...]) -> tuple[bool, tuple[int, ...]]:
    """Whether a view can have this shape, and its strides if so.

    The old axes fall into runs, in each of which the elements are evenly spaced. No new axis may straddle two runs.
    An *extent* is the number of elements that one step along an axis passes over.
    """
    extents, strides = dense_strides(shape, 1, "C"), dense_strides(shape, array.itemsize, "C")
    fits, extent, expected = True, 1, array.itemsize
    for size, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        if size > 1 and array.size > 0:
            if stride != expected:
                fits = fits and extent in extents
                updated: tuple[int, ...] = ()
                for own, earlier in zip(extents, strides, strict=True):
                    updated += (own // extent * stride if own >= extent else earlier,)
                strides = updated
            extent, expected = extent * size, stride * size
    return fits, strides
