"""Run-time tests of whether arrays share memory. Each may say yes in doubt, but is never wrong to say no."""

from typing import Any

from offramp.core.native import native
from offramp.core.primitives import data_of, reinterpret
from offramp.devlib.numbers import gcd


@native(inline=True)
def extent(array: Any) -> tuple[int, int]:
    """The addresses of the first byte and of the one after the last."""
    low = reinterpret(int, data_of(array))
    high = low + array.itemsize
    for size, stride in zip(array.shape, array.strides, strict=True):
        reach = (size - 1) * stride
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@native(inline=True)
def extents_meet(first: Any, second: Any) -> bool:
    (low, high), (other_low, other_high) = extent(first), extent(second)
    return low < other_high and other_low < high


@native(inline=True)
def is_same_view(first: Any, second: Any) -> bool:
    """Whether equal indices reach the same element of both."""
    return data_of(first) == data_of(second) and first.strides == second.strides and first.shape == second.shape


@native(cold=True)
def _may_interleave(distance: int, layout: tuple[int, ...], other_layout: tuple[int, ...]) -> bool:
    """For arrays whose extents meet, false if they are sure to share no byte, as two columns of a matrix are.

    `distance` is from the first's data to the second's. A layout is an item size, a shape and strides.
    """
    # Seen modulo the strides of their outer axes, each array covers one stretch, and these may lie apart.
    for period in layout[1 + len(layout) // 2 :] + other_layout[1 + len(other_layout) // 2 :]:
        common = _common_stride(other_layout, abs(period), _common_stride(layout, abs(period), 0))
        if common > 0:
            low, high = _stretch(layout, abs(period))
            other_low, other_high = _stretch(other_layout, abs(period))
            gap = (distance + other_low - low) % common
            if high - low <= gap and gap + other_high - other_low <= common:
                return False
    return True


@native(inline=True)
def _common_stride(layout: tuple[int, ...], period: int, common: int) -> int:
    for stride in layout[1 + len(layout) // 2 :]:
        if abs(stride) >= period:
            common = gcd(common, stride)
    return common


@native(inline=True)
def _stretch(layout: tuple[int, ...], period: int) -> tuple[int, int]:
    """The bytes that the axes with strides below `period` reach."""
    low, high, ndim = 0, layout[0], len(layout) // 2
    for size, stride in zip(layout[1 : 1 + ndim], layout[1 + ndim :], strict=True):
        reach = (size - 1) * stride if abs(stride) < period else 0
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@native(inline=True)
def may_share(first: Any, second: Any) -> bool:
    """False only if no byte belongs to both arrays."""
    distance = reinterpret(int, data_of(second)) - reinterpret(int, data_of(first))
    return extents_meet(first, second) and _may_interleave(
        distance, (first.itemsize, *first.shape, *first.strides), (second.itemsize, *second.shape, *second.strides)
    )


@native(inline=True)
def may_repeat(array: Any) -> bool:
    """False only if no two indices reach the same byte, which takes stride tricks."""
    for axis, (size, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        within = array.itemsize
        for other, (other_size, other_stride) in enumerate(zip(array.shape, array.strides, strict=True)):
            if other != axis and abs(other_stride) <= abs(stride):
                within += (other_size - 1) * abs(other_stride)
        if size > 1 and abs(stride) < within:
            return True
    return False


@native(inline=True)
def storage(array: Any) -> tuple[int, int]:
    """The addresses that stand for an array in a dependence. Tiles interleave, so one with gaps is its first byte."""
    low, high = extent(array)
    return low, high if high - low == array.nbytes else low + min(array.size, 1)
