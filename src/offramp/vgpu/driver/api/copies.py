"""Copying and filling memory. An address tells where it is, so every direction is the same operation.

As with NVIDIA's driver, only pinned and device memory are copied asynchronously: ordinary host memory has been read,
or written, by the time that the call returns.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

from offramp.vgpu.device import VirtualGpu
from offramp.vgpu.driver.api.memory import allocation_at
from offramp.vgpu.driver.entries import Unsigned, entry
from offramp.vgpu.driver.objects import Caller, Context, Stream
from offramp.vgpu.driver.status import Status, require

_HOST, _ARRAY = 1, 3  # types of memory
_SIDE_OF_RECTANGLE = "QQIQQQQ"


class _Rectangle(NamedTuple):
    """One side of a `CUDA_MEMCPY2D`."""

    x: int
    y: int
    memory_type: int
    host: int
    device: int
    array: int
    pitch: int

    def row(self, number: int) -> int:
        require(self.memory_type != _ARRAY, Status.NOT_SUPPORTED, "the virtual GPU has no CUDA arrays")
        return (self.host if self.memory_type == _HOST else self.device) + (self.y + number) * self.pitch + self.x


def _gpu_for(caller: Caller, address: int, size: int, side: str) -> VirtualGpu | None:
    """A GPU that can reach these bytes, or None if they are ordinary host memory."""
    allocation = allocation_at(caller.process, address)
    fits = address + size <= allocation.start + allocation.size if allocation else side != "D"
    require(fits, explanation=f"the {size} bytes at {address:#x} are not within an allocation on a device")
    is_misplaced = side == "H" and allocation and not allocation.pinned
    require(not is_misplaced, explanation=f"{address:#x} is on a device, not on the host")
    return allocation.device.gpu if allocation else None


def _read(gpu: VirtualGpu, address: int, size: int) -> bytearray:
    content = bytearray(size)
    gpu.read(_start(content), address, size)
    return content


def _write(gpu: VirtualGpu, address: int, content: bytearray) -> None:
    gpu.write(address, _start(content), len(content))


def _start(content: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(content))


def _copy(caller: Caller, to: int, source: int, size: int, stream: Stream, direction: str = "?to?") -> None:
    """`direction` is as in the entry points' names: an H is an address on the host, and a D one on a device."""
    if not size:
        return
    reader, writer = (
        _gpu_for(caller, source, size, direction[0]),
        _gpu_for(caller, to, size, direction[3]),
    )
    fetch: Callable[[], bytearray] = (
        functools.partial(_read, reader, source, size)
        if reader
        else functools.partial(lambda content: content, caller.remote.read(source, size))
    )
    if writer:
        stream.enqueue(lambda: _write(writer, to, fetch()))
    else:
        caller.remote.write(to, stream.complete(fetch))


def _define_copies(direction: str) -> None:
    name = "cuMemcpy" + direction.replace("?to?", "")

    @entry(f"{name}Async")
    def copy(caller: Caller, to: int, source: int, size: int, stream: Stream) -> None:
        _copy(caller, to, source, size, stream, direction)

    @entry(name)
    def copy_and_wait(caller: Caller, to: int, source: int, size: int) -> None:
        copy(caller, to, source, size, caller.stream(0))
        caller.stream(0).complete()


@entry("cuMemcpyPeerAsync")
def _copy_to_peer(
    caller: Caller, to: int, to_context: Context, source: int, source_context: Context, size: int, stream: Stream
) -> None:
    _copy(caller, to, source, size, stream, "DtoD")


@entry("cuMemcpyPeer")
def _copy_to_peer_and_wait(
    caller: Caller, to: int, to_context: Context, source: int, source_context: Context, size: int
) -> None:
    to_context.wait()
    source_context.wait()
    _copy(caller, to, source, size, caller.stream(0), "DtoD")
    caller.stream(0).complete()


@entry("cuMemcpy2DAsync")
def _copy_rows(caller: Caller, description: int, stream: Stream) -> None:
    *sides, width, height = caller.remote.unpack(2 * _SIDE_OF_RECTANGLE + "QQ", description)
    source, to = _Rectangle(*sides[: len(sides) // 2]), _Rectangle(*sides[len(sides) // 2 :])
    for row in range(height):
        _copy(caller, to.row(row), source.row(row), width, stream)


@entry("cuMemcpy2D cuMemcpy2DUnaligned")
def _copy_rows_and_wait(caller: Caller, description: int) -> None:
    _copy_rows(caller, description, caller.stream(0))
    caller.stream(0).complete()


def _define_fills(bits: int) -> None:
    size = bits // 8

    @entry(f"cuMemsetD{bits}Async")
    def fill(caller: Caller, to: int, value: Unsigned, count: int, stream: Stream) -> None:
        require(to % size == 0)
        if count and (gpu := _gpu_for(caller, to, size * count, "D")):
            stream.enqueue(lambda: _write(gpu, to, bytearray(value.to_bytes(4, "little")[:size]) * count))

    @entry(f"cuMemsetD2D{bits}Async")
    def fill_rows(
        caller: Caller, to: int, pitch: int, value: Unsigned, width: int, height: int, stream: Stream
    ) -> None:
        for row in range(height):
            fill(caller, to + row * pitch, value, width, stream)

    @entry(f"cuMemsetD2D{bits}")
    def fill_rows_and_wait(caller: Caller, to: int, pitch: int, value: Unsigned, width: int, height: int) -> None:
        fill_rows(caller, to, pitch, value, width, height, caller.stream(0))
        caller.stream(0).complete()

    @entry(f"cuMemsetD{bits}")
    def fill_and_wait(caller: Caller, to: int, value: Unsigned, count: int) -> None:
        fill_rows_and_wait(caller, to, 0, value, count, 1)


for _direction in ("?to?", "HtoD", "DtoH", "DtoD"):
    _define_copies(_direction)
for _bits in (8, 16, 32):
    _define_fills(_bits)
