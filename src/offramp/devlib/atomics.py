"""Atomics on integers of any width. A GPU has none below 32 bits, so there they act on the word round the integer."""

from typing import Any

import numpy as np

from offramp.core.native import Pointer, native
from offramp.core.primitives import arch, atomic_load, compare_exchange, reinterpret


@native(inline=True)
def _word_round(place: Pointer[Any]) -> tuple[Pointer[np.uint32], int]:
    """And how many bits up in it the integer is."""
    within = reinterpret(int, place) & 3
    return reinterpret(Pointer[np.uint32], reinterpret(Pointer[np.uint8], place) + -within), 8 * within


@native(inline=True)
def load(place: Pointer[Any]) -> Any:
    kind = type(place[0])  # only the type is used, so nothing is loaded
    if np.dtype(kind).itemsize >= 4 or arch() == 0:
        return atomic_load(place)
    word, shift = _word_round(place)
    return kind(atomic_load(word) >> shift)


@native(inline=True)
def swap_if_equal(place: Pointer[Any], expected: Any, value: Any) -> Any:
    """Gives what the place held."""
    if value.itemsize >= 4 or arch() == 0:
        return compare_exchange(place, expected, value)
    word, shift = _word_round(place)
    change = (np.uint32(expected ^ value) & (1 << 8 * value.itemsize) - 1) << shift
    while True:
        seen = atomic_load(word)
        if type(value)(seen >> shift) != expected or compare_exchange(word, seen, seen ^ change) == seen:
            return type(value)(seen >> shift)
