"""A device's memory, as the host uses it."""

import contextlib
import ctypes
import operator
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from offramp.core.errors import DeviceError
from offramp.core.native import as_ctypes
from offramp.vgpu.engine import regions
from offramp.vgpu.engine.code import WINDOW_BITS, Space
from offramp.vgpu.engine.entry import compiled
from offramp.vgpu.engine.state import REMEMBERED_FREES, Memory, Region
from offramp.vgpu.inspection import array, view


class Extent(NamedTuple):
    """An allocation that exists, or did."""

    start: int
    size: int
    is_freed: bool

    def distance(self, address: int) -> int:
        return max(self.start - address, address - self.start - self.size + 1, 0)


class DeviceMemory:
    def __init__(self, capacity: int, first_address: int) -> None:
        self._record = as_ctypes(Memory)(available=capacity, next_address=first_address)
        self._attached: dict[int, Any] = {}
        self._lock = threading.RLock()
        self._abandoned: deque[int] = deque()
        self.address = ctypes.addressof(self._record)
        release_all = compiled(regions.release_all)
        weakref.finalize(self, lambda record: release_all(ctypes.addressof(record)), self._record).atexit = False

    @property
    def available(self) -> int:
        with self.held():
            return int(self._record.available)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other threads from changing the allocations."""
        with self._lock:
            while self._abandoned:
                compiled(regions.release)(self.address, self._find(self._abandoned.pop(), 0))
            yield

    def abandon(self, addresses: Iterable[int]) -> None:
        """Frees allocations soon. It takes no lock, so the garbage collector may call it."""
        self._abandoned.extend(addresses)

    def allocate(self, nbytes: int, space: Space = Space.GLOBAL) -> int:
        if operator.index(nbytes) < 0:
            raise ValueError(f"cannot allocate {nbytes} bytes")
        with self.held():
            region = nbytes <= self._record.available and compiled(regions.allocate)(
                self.address, int(nbytes), space, False
            )
            if not region:
                raise DeviceError(f"out of memory: the virtual GPU has {self.available:,} bytes free, not {nbytes:,}")
            return int(view(Region, region).start)

    def attach(self, address: int, memory: memoryview) -> None:
        content = (ctypes.c_char * memory.nbytes).from_buffer(memory)
        with self.held():
            if not 0 < address < 1 << WINDOW_BITS or self.extent(address):
                raise ValueError(f"{address:#x} is not a free address on the host")
            if not compiled(regions.attach)(self.address, address, ctypes.addressof(content), memory.nbytes):
                raise MemoryError
            self._attached[address] = content

    def extent(self, address: int) -> Extent | None:
        with self.held():
            region = self.region_at(address) if 0 <= address < 2**63 else None
            return Extent(region.start, region.size, False) if region else None

    def free(self, address: int) -> None:
        with self.held():
            region = self._find(address, 0)
            if view(Region, region).start != address:
                raise DeviceError(f"cannot free {address:#x}, which is not the start of an allocation")
            compiled(regions.release)(self.address, region)
            self._attached.pop(address, None)

    def write(self, address: int, host_address: int, nbytes: int) -> None:
        with self._bytes(address, nbytes, writes=True) as place:
            ctypes.memmove(place, host_address, nbytes)

    def read(self, host_address: int, address: int, nbytes: int) -> None:
        with self._bytes(address, nbytes, writes=False) as place:
            ctypes.memmove(host_address, place, nbytes)

    def fill(self, address: int, content: bytes, nbytes: int) -> None:
        """Writes some content, and then zeros."""
        with self._bytes(address, nbytes, writes=True) as place:
            ctypes.memset(place, 0, nbytes)
            ctypes.memmove(place, content, min(len(content), nbytes))

    def count_as_written(self, address: int) -> None:
        """All of the allocation that holds an address, if any does."""
        with self.held():
            if extent := self.extent(address):
                compiled(regions.mark_written)(self._find(extent.start, 0), 0, extent.size)

    def shorten(self, address: int, nbytes: int) -> None:
        """Takes the end off the allocation that starts at an address, if any does."""
        with self.held():
            if (extent := self.extent(address)) and extent.start == address and extent.size > nbytes:
                region = self.region_at(address)
                compiled(regions.mark_written)(ctypes.addressof(region), region.size - nbytes, nbytes)
                region.size -= nbytes
                self._record.available += nbytes

    def region_at(self, address: int) -> Any:
        """The `Region` that holds a byte, or None. It is good while the memory is held."""
        region = compiled(regions.find)(self.address, address, 1)
        return view(Region, region) if region else None

    def nearest(self, address: int) -> Extent | None:
        """The allocation, live or lately freed, that a stray address was probably meant to be in."""
        with self.held():
            record = self._record
            live = (view(Region, region) for region in array(int, record.regions, record.count))
            freed = record.freed[: 2 * min(record.frees, REMEMBERED_FREES)]
            extents = [Extent(region.start, region.size, False) for region in live]
            extents += [Extent(start, size, True) for start, size in zip(freed[::2], freed[1::2], strict=True)]
        nearest = min(extents, key=lambda extent: extent.distance(address), default=None)
        return nearest if nearest and nearest.distance(address) < regions.HOST_GAP else None

    def _find(self, address: int, nbytes: int) -> int:
        is_sane = 0 <= address < 2**63 and 0 <= nbytes < 2**62
        if not (region := is_sane and compiled(regions.find)(self.address, int(address), int(nbytes))):
            what = f"the {nbytes} bytes at {address:#x} are" if nbytes else f"{address:#x} is"
            raise DeviceError(f"{what} not within an allocation of the virtual GPU")
        return int(region)

    @contextlib.contextmanager
    def _bytes(self, address: int, nbytes: int, writes: bool) -> Iterator[int]:
        """The host address of some device memory."""
        with self.held():
            region = view(Region, self._find(address, nbytes))
            offset = int(address - region.start)
            yield region.data + offset
            if writes:
                compiled(regions.mark_written)(ctypes.addressof(region), offset, int(nbytes))
