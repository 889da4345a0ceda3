"""What the host does for a running kernel: `printf`, and a failed `assert`."""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from offramp.vgpu import inspection
from offramp.vgpu.engine.code import LANES, SHARED_SLOT_BITS, WINDOW_BITS, Instruction, Space
from offramp.vgpu.engine.state import Block, Frame, Region, Status, Warp
from offramp.vgpu.loader import library
from offramp.vgpu.memory import DeviceMemory
from offramp.vgpu.printf import Formatter
from offramp.vgpu.report import Reporter

_OPERANDS = 6  # of `vgpu_host`: the result, the service and four arguments


class Host:
    """What a running kernel sees of the program that launched it."""

    overlaps_kernels = False  # whether one that spins lets another run, as those of different streams do

    def print(self, text: str) -> None:
        sys.stdout.write(text)

    def poll(self) -> None:
        """Called every few milliseconds. An exception from it ends the launch."""


class _Request:
    """One lane's request, and the memory that it can see."""

    def __init__(self, host: Host, memory: DeviceMemory, reporter: Reporter, warp: Any, path: Any, lane: int) -> None:
        self.host, self.launch, self.memory, self.warp, self.lane = host, reporter.launch, memory, warp, lane
        self.fault = functools.partial(reporter.at_path, warp, path, lane)

    def _span(self, address: int) -> tuple[int, int]:
        """The host address of a generic one, and how many bytes there may be read."""
        space, offset = divmod(address, 1 << WINDOW_BITS)
        if space == Space.LOCAL:
            origin, used = inspection.stack(self.launch, self.warp, self.lane)
            return origin + offset, used.stop - offset if offset in used else 0
        if space == Space.SHARED and offset >> SHARED_SLOT_BITS < self.launch.shared_slots:
            shared = inspection.view(Block, self.warp.block).shared
            region = inspection.array(Region, shared, self.launch.shared_slots)[offset >> SHARED_SLOT_BITS]
        else:
            region = self.memory.region_at(address)
        return (region.data + address - region.start, region.start + region.size - address) if region else (0, 0)

    def read(self, address: int, size: int) -> bytes:
        place, room = self._span(address)
        if room < size:
            raise self.fault("out-of-bounds", f"a string or an argument at {address:#x} is outside the kernel's memory")
        return ctypes.string_at(place, size)

    def string(self, address: int, limit: int | None = None) -> str:
        content = b""
        while b"\0" not in content and (limit is None or len(content) < limit):
            start = address + len(content)
            content += self.read(start, max(min(self._span(start)[1], 256), 1))
        return content.partition(b"\0")[0][:limit].decode(errors="replace")


def _print(request: _Request, template: int, arguments: int, *_: int) -> int:
    formatter = Formatter(arguments, request.read, request.string)
    request.host.print(formatter.format(request.string(template)))
    return formatter.count


def _fail_assertion(request: _Request, text: int, file: int, line: int, function: int) -> int:
    place = f"{request.string(file)}, line {line}, in {request.string(function)}"
    fault = request.fault("trap", f"the assertion `{request.string(text)}` failed ({place})")
    fault.is_assertion = True
    raise fault


_SERVICES: dict[int, Callable[..., int]] = {library.PRINT: _print, library.FAIL_ASSERTION: _fail_assertion}


def answer_requests(launch: Any, host: Host, memory: DeviceMemory, reporter: Reporter) -> None:
    """Carries out the `vgpu_host` instructions that lanes are waiting at."""
    with memory.held():
        for warp in inspection.linked(Warp, launch.first_request, "next_request"):
            waiting = [path for path in inspection.paths(warp) if path.status == Status.AT_HOST]
            for path in waiting:
                frame, instruction = inspection.view(Frame, path.frame), inspection.view(Instruction, path.next)
                places = (inspection.register(frame, operand) for operand in instruction.operands[:_OPERANDS])
                results, *sources = (inspection.array(np.uint64, place, LANES) for place in places)
                for lane in inspection.members(path.lanes):
                    service, *arguments = (source[lane] for source in sources)
                    results[lane] = _SERVICES[service](_Request(host, memory, reporter, warp, path, lane), *arguments)
