"""What the lanes of a warp do together. `offramp.gpu` offers these functions to users.

Off a GPU a thread is a warp of one lane, lane 0. That arm of each function is also what plain Python runs, so
compiled and plain code cannot disagree.

A mask has bit n set for lane n. Every lane that `mask` names must make the same call, with the same mask.
"""

from typing import Any, TypeVar

import numpy as np

from offramp.core.intrinsics import instruction
from offramp.core.native import native
from offramp.core.primitives import arch, demand, from_bits, to_bits
from offramp.core.targets import WARP_SIZE
from offramp.devlib.failures import any_recorded

T = TypeVar("T")

FULL_MASK = (1 << WARP_SIZE) - 1

_FLOATS: Any = (float, np.float32, np.float16)
_SIGNED = (int, np.signedinteger)
_PART_BITS = 22  # a third of 64 bits, and narrow enough for 32 parts to add up in 32 bits


@native(inline=True)
def lane_id() -> int:
    """This thread's number in its warp."""
    return int(instruction("lane_id")) if arch() else 0


@native(inline=True)
def lanemask_eq() -> int:
    """The mask of this lane."""
    return int(instruction("lanemask_eq")) if arch() else 1


@native(inline=True)
def lanemask_lt() -> int:
    """The mask of the lanes below this one."""
    return int(instruction("lanemask_lt")) if arch() else 0


@native(inline=True)
def lanemask_le() -> int:
    """The mask of this lane and those below it."""
    return int(instruction("lanemask_le")) if arch() else 1


@native(inline=True)
def lanemask_gt() -> int:
    """The mask of the lanes above this one."""
    return int(instruction("lanemask_gt")) if arch() else FULL_MASK - 1


@native(inline=True)
def lanemask_ge() -> int:
    """The mask of this lane and those above it."""
    return int(instruction("lanemask_ge")) if arch() else FULL_MASK


@native(inline=True)
def activemask() -> int:
    """The mask of the lanes that happen to be here together."""
    return int(instruction("activemask")) if arch() else 1


@native(inline=True)
def syncwarp(mask: int = FULL_MASK) -> None:
    """Waits for the lanes of `mask`, which then see each other's earlier writes."""
    if arch():
        instruction("syncwarp", mask)


@native(inline=True)
def elect(mask: int) -> bool:
    """True in one lane of `mask`."""
    return bool(instruction("elect", mask)[1]) if arch() else True


# The instructions move words. A word here is a value's bits as a uint32, or as a uint64 if it needs that many.


@native(inline=True)
def _word(value: Any) -> Any:
    demand(isinstance(value, (int, float, np.generic)), "lanes exchange one number at a time", "pass a number")
    bits = to_bits(value) if isinstance(value, _FLOATS) else value
    return np.uint64(bits) if np.dtype(type(value)).itemsize == 8 else np.uint32(bits)


@native(inline=True)
def _value(word: Any, like: Any) -> Any:
    word = np.uint16(word) if isinstance(like, np.float16) else word
    return type(like)(from_bits(word) if isinstance(like, _FLOATS) else word)


@native(inline=True)
def _by_halves(name: str, mask: int, word: Any, *others: int) -> Any:
    low = instruction(name, mask, word, *others)
    if isinstance(word, np.uint32):
        return low
    return np.uint64(instruction(name, mask, word >> 32, *others)) << 32 | low


@native(inline=True)
def _shuffle(name: str, mask: int, value: Any, lane: int, width: int) -> Any:
    if isinstance(value, (complex, np.complex64)):
        real, imaginary = _shuffle(name, mask, value.real, lane, width), _shuffle(name, mask, value.imag, lane, width)
        return type(value)(real, imaginary)
    # The last operand holds the bits that number a segment, above the lane that bounds it.
    bounds = (WARP_SIZE - int(width)) << 8 | (0 if name == "shfl_up" else WARP_SIZE - 1)
    return _value(_by_halves(name, mask, _word(value), lane, bounds), value)


@native(inline=True)
def shfl(mask: int, value: T, lane: int, width: int = WARP_SIZE) -> T:
    """The `value` of that lane."""
    return _shuffle("shfl", mask, value, lane, width) if arch() else value


@native(inline=True)
def shfl_up(mask: int, value: T, delta: int, width: int = WARP_SIZE) -> T:
    """The `value` of the lane `delta` below; the lowest lanes keep their own."""
    return _shuffle("shfl_up", mask, value, delta, width) if arch() else value


@native(inline=True)
def shfl_down(mask: int, value: T, delta: int, width: int = WARP_SIZE) -> T:
    """The `value` of the lane `delta` above; the highest lanes keep their own."""
    return _shuffle("shfl_down", mask, value, delta, width) if arch() else value


@native(inline=True)
def shfl_xor(mask: int, value: T, lane_mask: int, width: int = WARP_SIZE) -> T:
    """The `value` of lane `lane_id() ^ lane_mask`."""
    return _shuffle("shfl_xor", mask, value, lane_mask, width) if arch() else value


@native(inline=True)
def ballot(mask: int, predicate: Any) -> int:
    """The mask of the lanes whose `predicate` is true."""
    return int(instruction("ballot", mask, predicate)) if arch() else int(bool(predicate))


@native(inline=True)
def has_no_failed_lane(mask: Any) -> bool:
    """A lane may also be missing because its thread is idle, or has finished."""
    return bool(instruction("ballot", mask, True) == mask) or not any_recorded()


@native(inline=True)
def vote_any(mask: int, predicate: Any) -> bool:
    """Whether `predicate` is true in any lane."""
    return bool(instruction("vote_any", mask, predicate) if arch() else bool(predicate))


@native(inline=True)
def vote_all(mask: int, predicate: Any) -> bool:
    """Whether `predicate` is true in every lane."""
    return bool(instruction("vote_all", mask, predicate) if arch() else bool(predicate))


@native(inline=True)
def vote_uni(mask: int, predicate: Any) -> bool:
    """Whether `predicate` is true in every lane or in none."""
    return bool(instruction("vote_uni", mask, predicate)) if arch() else True


@native(inline=True)
def _match(name: str, mask: int, value: Any) -> int:
    word = _word(value)
    return int(instruction(name + ("_32" if isinstance(word, np.uint32) else "_64"), mask, word))


@native(inline=True)
def match_any(mask: int, value: Any) -> int:
    """The mask of the lanes whose `value` has the same bits as this lane's."""
    return _match("match_any", mask, value) if arch() else 1


@native(inline=True)
def match_all(mask: int, value: Any) -> int:
    """The mask of the lanes, if `value` has the same bits in all of them; otherwise 0."""
    return _match("match_all", mask, value) if arch() else 1


@native(inline=True)
def _reduce(name: str, mask: int, value: Any) -> Any:
    is_integer = isinstance(value, (int, np.integer)) and not isinstance(value, bool)
    demand(is_integer, "gpu." + name + " takes an integer", "for floats, use gpu.shfl_xor or a reduction clause")
    word = _word(value)
    if name == "redux_add":
        return _value(_sum(mask, word), value)
    if name in ("redux_min", "redux_max"):
        # Flipping the sign bit puts signed numbers in the order of unsigned ones.
        flip = type(word)(1 << 8 * word.itemsize - 1 if isinstance(value, _SIGNED) else 0)
        return _value(_extreme(name, mask, word ^ flip) ^ flip, value)
    return _value(_by_halves(name, mask, word), value)


@native(inline=True)
def _sum(mask: int, word: Any) -> Any:
    if isinstance(word, np.uint32):
        return instruction("redux_add", mask, word)
    return _sum_of_part(mask, word, 0) + _sum_of_part(mask, word, 1) + _sum_of_part(mask, word, 2)


@native(inline=True)
def _sum_of_part(mask: int, word: Any, part: int) -> Any:
    shift = part * _PART_BITS
    return np.uint64(instruction("redux_add", mask, word >> shift & (1 << _PART_BITS) - 1)) << shift


@native(inline=True)
def _extreme(name: str, mask: int, word: Any) -> Any:
    if isinstance(word, np.uint32):
        return instruction(name, mask, word)
    # Only the lanes that have the best upper half compete with their lower half.
    high = np.uint64(instruction(name, mask, word >> 32))
    loser = np.uint64(FULL_MASK if name == "redux_min" else 0)
    return high << 32 | instruction(name, mask, word if word >> 32 == high else loser)


@native(inline=True)
def redux_add(mask: int, value: T) -> T:
    """The sum of the lanes' integers, which wraps in their type."""
    return _reduce("redux_add", mask, value) if arch() else value


@native(inline=True)
def redux_min(mask: int, value: T) -> T:
    """The least of the lanes' integers."""
    return _reduce("redux_min", mask, value) if arch() else value


@native(inline=True)
def redux_max(mask: int, value: T) -> T:
    """The greatest of the lanes' integers."""
    return _reduce("redux_max", mask, value) if arch() else value


@native(inline=True)
def redux_and(mask: int, value: T) -> T:
    """The lanes' integers combined with `&`."""
    return _reduce("redux_and", mask, value) if arch() else value


@native(inline=True)
def redux_or(mask: int, value: T) -> T:
    """The lanes' integers combined with bitwise or."""
    return _reduce("redux_or", mask, value) if arch() else value


@native(inline=True)
def redux_xor(mask: int, value: T) -> T:
    """The lanes' integers combined with `^`."""
    return _reduce("redux_xor", mask, value) if arch() else value
