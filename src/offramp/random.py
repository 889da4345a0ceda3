"""Random numbers with no state, so that any thread of any device, and plain Python, draws the same ones.

Each function gives the number that belongs to a `seed` and a `counter`. A counter is an integer or a pair of them,
such as `(particle, step)`; `i` is short for `(i, 0)`. Give every draw a counter of its own: two draws with one seed
and one counter are not independent, even from different functions. An array of counters gives an array of numbers.

The generator is Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" by Salmon, Moraes, Dror and Shaw.
"""

import math
import operator
from typing import Any

import numpy as np

from offramp.api.jit import jit

__all__ = ["exponential", "integers", "normal", "philox", "uniform"]

_ROUNDS = tuple(range(10))  # a loop over a tuple is unrolled
_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW = 0xFFFFFFFF


@jit
def _halves(number: Any) -> tuple[Any, Any]:
    whole = operator.index(number)
    return np.uint64(whole & _LOW), np.uint64(whole >> 32 & _LOW)


@jit
def _words(seed: Any, counter: Any) -> tuple[Any, Any, Any, Any]:
    """Four of 32 bits, each in a uint64, where its products fit."""
    first, second = counter if isinstance(counter, tuple) else (counter, 0)
    (a, b), (c, d), (key, other_key) = _halves(first), _halves(second), _halves(seed)
    for _ in _ROUNDS:
        product, other = _MULTIPLIERS[0] * a, _MULTIPLIERS[1] * c
        a, b, c, d = other >> 32 ^ b ^ key, other & _LOW, product >> 32 ^ d ^ other_key, product & _LOW
        key, other_key = key + _KEY_STEPS[0] & _LOW, other_key + _KEY_STEPS[1] & _LOW
    return a, b, c, d


@jit
def philox(seed: Any, counter: Any) -> tuple[np.uint32, np.uint32, np.uint32, np.uint32]:
    """The generator's own 128 bits."""
    a, b, c, d = _words(seed, counter)
    return np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)


@jit
def _fraction(high: Any, low: Any) -> float:
    """A multiple of 2**-53 in [0, 1)."""
    return (float(np.int32(high >> 5)) * 2**26 + float(np.int32(low >> 6))) / 2**53


@jit
def _draw(shape: Any, seed: Any, counter: Any, first: Any, second: Any) -> Any:
    """`shape` makes a number of the four words and the two parameters."""
    index, rest = (counter[0], counter[1:]) if isinstance(counter, tuple) else (counter, (0,))
    if not isinstance(index, np.ndarray):
        return shape(_words(seed, (index, *rest)), first, second)
    return np.array([shape(_words(seed, (i, *rest)), first, second) for i in index.ravel()]).reshape(index.shape)


@jit
def _uniform(words: Any, low: float, high: float) -> float:
    return low + (high - low) * _fraction(words[0], words[1])


@jit
def _exponential(words: Any, scale: float, _: None) -> float:
    return scale * (0 - math.log(1 - _fraction(words[0], words[1])))


@jit
def _normal(words: Any, loc: float, scale: float) -> float:
    """Box and Muller's."""
    radius = math.sqrt(_exponential(words, 2.0, None))
    return loc + scale * (radius * math.cos(math.tau * _fraction(words[2], words[3])))


@jit
def _integer(words: Any, low: int, high: int) -> int:
    """All 128 bits, as a fraction, times the span: no number is likelier than another by more than 2**-64."""
    bottom, top = _halves(high - low)
    result = carry = np.uint64(0)
    for word in words[::-1]:
        partial = word * bottom + result
        upper = word * top + carry + (partial >> 32)
        result, carry = upper & _LOW, upper >> 32
    return low + int(carry << 32 | result)


@jit
def uniform(seed: Any, counter: Any, low: float = 0.0, high: float = 1.0) -> Any:
    """A float from `low` up to `high`."""
    return _draw(_uniform, seed, counter, low, high)


@jit
def normal(seed: Any, counter: Any, loc: float = 0.0, scale: float = 1.0) -> Any:
    """A float from the normal distribution with this mean and standard deviation."""
    return _draw(_normal, seed, counter, loc, scale)


@jit
def exponential(seed: Any, counter: Any, scale: float = 1.0) -> Any:
    """A float from the exponential distribution with this mean."""
    return _draw(_exponential, seed, counter, scale, None)


@jit
def integers(seed: Any, counter: Any, low: int, high: int) -> Any:
    """An int from `low` up to, but not including, `high`."""
    if low >= high:
        raise ValueError(f"there is no integer from {low} up to {high}")
    return _draw(_integer, seed, counter, operator.index(low), operator.index(high))
