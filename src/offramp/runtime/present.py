"""The present table: which stretches of host memory have a copy on a device, and how many regions use each.

A copy keeps the host's layout, so every view of a buffer finds its elements at the same offsets in it.
"""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from offramp.compiler.ir.nodes import Motion
from offramp.core.errors import DeviceError
from offramp.runtime.slots import View

_ALIGNMENT = 16  # a copy's address agrees with the host's modulo this


class Memory(Protocol):
    def allocate(self, size: int) -> int: ...
    def free(self, address: int) -> None: ...
    def upload(self, address: int, host_address: int, size: int) -> None: ...
    def download(self, host_address: int, address: int, size: int) -> None: ...


class Mapping(NamedTuple):
    array: View
    section: View  # the part that is copied
    motion: Motion


@dataclass(eq=False)
class _Copy:
    low: int
    high: int
    allocation: int
    users: int = 0

    def translate(self, address: int) -> int:
        return self.allocation + self.low % _ALIGNMENT + address - self.low


class PresentTable:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._copies: list[_Copy] = []  # in order of address, and disjoint
        self._abandoned: list[tuple[Mapping, object]] = []

    def __len__(self) -> int:
        return len(self._copies)

    def _overlapping(self, low: int, high: int) -> _Copy | None:
        position = bisect.bisect_right(self._copies, low, key=lambda copy: copy.high)
        return self._copies[position] if position < len(self._copies) and self._copies[position].low < high else None

    def device_address(self, array: View) -> int:
        """Of the array's data; 0 if it has no copy."""
        copy = self._overlapping(*array.extent) if array.size else None
        return copy.translate(array.data) if copy else 0

    def enter(self, mappings: Sequence[Mapping]) -> None:
        """Makes the arrays present, or none of them. What was present already is not copied again."""
        while self._abandoned:
            mapping, _memory = self._abandoned.pop()
            self.exit([mapping])
        mappings = [mapping for mapping in mappings if mapping.array.size]
        new: list[_Copy] = []
        try:
            for low, high in _merged([mapping.array.extent for mapping in mappings if not self._is_present(mapping)]):
                new.append(_Copy(low, high, self._memory.allocate(high - low + low % _ALIGNMENT)))
                bisect.insort(self._copies, new[-1], key=lambda copy: copy.low)
            incoming = [
                m.section.extent for m in mappings if m.motion.copy_in and m.section.size and self._copy_of(m) in new
            ]
            for low, high in _merged(incoming):
                self._memory.upload(self._translate(low), low, high - low)
        except BaseException:
            for copy in new:
                self._remove(copy)
            raise
        for mapping in mappings:
            self._copy_of(mapping).users += 1

    def exit(self, mappings: Sequence[Mapping], failed: bool = False) -> None:
        """Brings back what no other region still uses. After a failure, that is only what was also copied in."""
        pairs = [(mapping, self._copy_of(mapping)) for mapping in mappings if mapping.array.size]
        for _, copy in pairs:
            copy.users -= 1
        try:
            for (_, section, motion), copy in pairs:
                if not copy.users and motion.copy_out and section.type.writable and (motion.copy_in or not failed):
                    self.fetch(section, section)
        finally:
            for copy in {copy for _, copy in pairs if not copy.users}:
                self._remove(copy)

    def abandon(self, mapping: Mapping, memory: object) -> None:
        """An `exit` for finalisers, which may run at any moment. It is put off, and `memory` is kept until then."""
        self._abandoned.append((mapping, memory))

    def fetch(self, source: View, destination: View) -> None:
        """Copies a present array's elements to host memory of the same layout, and leaves what lies between them."""
        low, high = source.extent
        if not source.size:
            return
        if _is_dense(source):
            self._memory.download(destination.extent[0], self._translate(low), high - low)
            return
        staging = np.empty(high - low, np.uint8)
        self._memory.download(staging.ctypes.data, self._translate(low), high - low)
        destination.numpy()[...] = source._replace(data=staging.ctypes.data + source.data - low).numpy()

    def _translate(self, address: int) -> int:
        copy = self._overlapping(address, address + 1)
        assert copy
        return copy.translate(address)

    def _copy_of(self, mapping: Mapping) -> _Copy:
        copy = self._overlapping(*mapping.array.extent)
        assert copy
        return copy

    def _is_present(self, mapping: Mapping) -> bool:
        low, high = mapping.array.extent
        copy = self._overlapping(low, high)
        if copy and not (copy.low <= low and high <= copy.high):
            raise DeviceError(
                f"only a part of '{mapping.motion.name}' is on the device: map the whole array there first"
            )
        if not copy and mapping.array.type.resident:
            raise DeviceError(f"'{mapping.motion.name}' is on another device: pass its .numpy(), or use that device")
        return copy is not None

    def _remove(self, copy: _Copy) -> None:
        self._copies.remove(copy)
        self._memory.free(copy.allocation)


def _merged(extents: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(extents):
        if merged and low < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged


def _is_dense(array: View) -> bool:
    """Whether its elements fill its extent."""
    step = array.type.element.size
    for stride, size in sorted(
        (abs(stride), size) for size, stride in zip(array.shape, array.strides, strict=True) if size > 1
    ):
        if stride != step:
            return False
        step *= size
    return True
