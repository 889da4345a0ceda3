"""Reading the engine's structures from the host, between the slices of a launch."""

import ctypes
from collections.abc import Iterator
from typing import Any

from offramp.core.native import as_ctypes
from offramp.vgpu.engine.code import LANES
from offramp.vgpu.engine.state import Block, Frame, Path, Warp


def view(kind: Any, address: int) -> Any:
    return as_ctypes(kind).from_address(address)


def array(kind: Any, address: int, count: int) -> Any:
    return (as_ctypes(kind) * count).from_address(address)


def linked(kind: Any, address: int, link: str) -> Iterator[Any]:
    """The structures of a list that runs through one of their fields."""
    while address:
        yield (record := view(kind, address))
        address = getattr(record, link)


def members(lanes: int) -> list[int]:
    return [lane for lane in range(LANES) if lanes >> lane & 1]


def blocks(launch: Any) -> Iterator[Any]:
    return linked(Block, launch.resident, "next")


def warps(launch: Any, block: Any) -> list[Any]:
    """Those that have not exited."""
    return [warp for warp in array(Warp, block.warps, launch.warp_count) if warp.live]


def paths(warp: Any) -> list[Any]:
    return list(array(Path, warp.paths, warp.path_count))


def frames(path: Any) -> Iterator[Any]:
    """From the innermost outwards."""
    return linked(Frame, path.frame, "caller")


def register(frame: Any, operand: int) -> int:
    """The host address of an operand."""
    return operand + ctypes.addressof(frame) if operand < 0 else operand


def stack(launch: Any, warp: Any, lane: int) -> tuple[int, range]:
    """The host address of a thread's local address 0, and the local addresses that are in use."""
    return warp.stacks + lane * launch.stack_size, range(warp.stack_tops[lane], launch.stack_size)
