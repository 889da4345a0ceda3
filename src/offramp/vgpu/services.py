"""What the host does for a running kernel: `printf`, and a failed `assert`."""

import ctypes
import functools
import re
import struct
import sys
from collections.abc import Callable
from typing import Any

from offramp.vgpu import inspection
from offramp.vgpu.engine.code import LANES, SHARED_SLOT_BITS, WINDOW_BITS, Instruction, Space
from offramp.vgpu.engine.state import Block, Frame, Region, Status, Warp
from offramp.vgpu.loader import library
from offramp.vgpu.loader.frames import aligned
from offramp.vgpu.memory import DeviceMemory
from offramp.vgpu.report import Reporter

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh?|ll?|[zjt])?([diouxXcspeEfFgGaA%])")
_INTEGER_CODES = {"hh": "b", "h": "h", None: "i"}  # any other length is 64 bits
_WIDEST_FIELD = 9999


class _Request:
    """One lane's request, and the memory that it can see."""

    def __init__(self, launch: Any, memory: DeviceMemory, reporter: Reporter, warp: Any, path: Any, lane: int) -> None:
        self.launch, self.memory, self.warp, self.lane = launch, memory, warp, lane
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

    def string(self, address: int, limit: int = sys.maxsize) -> str:
        content = b""
        while len(content) < limit and b"\0" not in content:
            start = address + len(content)
            content += self.read(start, max(min(self._span(start)[1], 256), 1))
        return content.partition(b"\0")[0][:limit].decode(errors="replace")


def _print(request: _Request, text: int, arguments: int, *_: int) -> int:
    offset = count = 0

    def take(code: str, size: int) -> Any:
        nonlocal offset, count
        offset, count = aligned(offset, size) + size, count + 1
        return struct.unpack_from(code, request.read(arguments + offset - size, size))[0]

    def convert(match: re.Match[str]) -> str:
        flags, width, precision, length, kind = match.groups()
        if kind == "%":
            return "%"
        width, precision = (
            max(min(take("i", 4), _WIDEST_FIELD), -_WIDEST_FIELD) if each == "*" else each
            for each in (width, precision)
        )
        digits = None if precision is None or int(precision or 0) < 0 else int(precision or 0)
        if kind in "diouxX":
            code = _INTEGER_CODES.get(length, "q")
            value = take(code if kind in "di" else code.upper(), 8 if code == "q" else 4)
        elif kind == "s":
            value = (
                request.string(address, sys.maxsize if digits is None else digits)
                if (address := take("Q", 8))
                else "(null)"
            )
        elif kind in "cp":
            value, kind = chr(take("B", 4)) if kind == "c" else hex(take("Q", 8)), "s"
        elif kind in "aA":
            value = re.sub(r"\.?0*p", "p", take("d", 8).hex())
            value, kind, digits = value.upper() if kind == "A" else value, "s", None
        else:
            value = take("d", 8)
        return str(f"%{flags}{width}{'' if digits is None else f'.{digits}'}{kind}" % value).replace(
            "0o" if kind == "o" else "\0", "0"
        )

    sys.stdout.write(_CONVERSION.sub(convert, request.string(text)))
    return count


def _fail_assertion(request: _Request, text: int, file: int, line: int, function: int) -> int:
    place = f"{request.string(file)}, line {line}, in {request.string(function)}"
    raise request.fault("trap", f"the assertion `{request.string(text)}` failed ({place})")


_SERVICES: dict[int, Callable[..., int]] = {library.PRINT: _print, library.FAIL_ASSERTION: _fail_assertion}


def answer_requests(launch: Any, memory: DeviceMemory, reporter: Reporter) -> None:
    """Carries out the `vgpu_host` instructions that lanes are waiting at."""
    with memory.held():
        for warp in inspection.linked(Warp, launch.first_request, "next_request"):
            waiting = [path for path in inspection.paths(warp) if path.status == Status.AT_HOST]
            for path in waiting:
                frame, operands = inspection.view(Frame, path.frame), inspection.view(Instruction, path.next).operands
                results, *sources = (
                    (ctypes.c_uint64 * LANES).from_address(inspection.register(frame, each)) for each in operands
                )
                for lane in inspection.members(path.lanes):
                    service, *arguments = (source[lane] for source in sources)
                    results[lane] = _SERVICES[service](_Request(launch, memory, reporter, warp, path, lane), *arguments)
