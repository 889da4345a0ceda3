"""Reads and writes the 8-byte slots in which compiled code passes values to Python."""

import ctypes
import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.compiler.ir.types import Array, Scalar, Type


class View(NamedTuple):
    """An array as compiled code has it."""

    type: Array
    data: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> tuple[int, int]:
        """The addresses of its first byte and of the one after its last."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        low = self.data + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.type.element.size if self.size else low

    @property
    def words(self) -> tuple[int, ...]:
        return self.data, 0, *self.shape, *self.strides

    def numpy(self) -> Any:
        """The host's memory at these addresses."""
        low, high = self.extent
        memory = memoryview((ctypes.c_char * (high - low)).from_address(low))
        return np.ndarray(self.shape, self.type.element.dtype, memory, self.data - low, self.strides)


def slot_count(types: Iterable[Type]) -> int:
    return sum(2 + 2 * kind.ndim if isinstance(kind, Array) else 1 for kind in types)


def read_words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", ctypes.string_at(address, 8 * count))


def write_words(address: int, words: Sequence[int]) -> None:
    ctypes.memmove(address, pack_words(words), 8 * len(words))


def pack_words(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def group(words: Iterable[int], types: Iterable[Type]) -> Iterator[Any]:
    """A `View` for each array, and the raw word of anything else."""
    rest = iter(words)
    for kind in types:
        if isinstance(kind, Array):
            data, _, *layout = itertools.islice(rest, slot_count([kind]))
            yield View(kind, data, tuple(layout[: kind.ndim]), tuple(layout[kind.ndim :]))
        else:
            yield next(rest)


def numbers(words: Iterable[int], types: Iterable[Type]) -> Iterator[Any]:
    """The Python and NumPy scalars that these words hold."""
    for word, kind in zip(words, types, strict=False):
        assert isinstance(kind, Scalar)
        if kind.weak and kind.kind == "i":  # the commonest needs no conversion
            yield word
            continue
        number = np.frombuffer(pack_words([word]), kind.dtype, 1)[0]
        yield number.item() if kind.weak else number
