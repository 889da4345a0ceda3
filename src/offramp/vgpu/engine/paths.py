"""Divergence: the lanes of a warp as a few paths, and which of them runs next.

The loader lays code out so that every block comes after all that can lead to it, and a loop's exits after its body.
Running the path that is furthest behind then makes lanes rejoin at the first place where they can. A path that waits
at a barrier or a warp operation lets the others run. From sm_70 on, so does one that spins.
"""

from offramp.core.native import native
from offramp.core.primitives import reinterpret
from offramp.vgpu.engine.code import Instruction
from offramp.vgpu.engine.state import POLL_SLOTS, Path, Status, Warp

NO_HORIZON = (1 << 63) - 1


@native(inline=True)
def jump(instruction: Instruction, distance: int) -> Instruction:
    return reinterpret(Instruction, reinterpret(int, instruction) + distance)


@native(inline=True)
def resume(path: Path) -> None:
    """Lets a path go on to its next instruction."""
    path.next = path.next + 1
    path.status = Status.READY


@native(inline=True)
def _copy(to: Path, source: Path) -> None:
    to.next = source.next
    to.frame = source.frame
    to.lanes = source.lanes
    to.status = source.status


@native
def detach(warp: Warp, path: Path, lanes: int) -> Path:
    """A path of just these lanes, which are some or all of another's."""
    if lanes == path.lanes:
        return path
    part = warp.paths + warp.path_count
    warp.path_count += 1
    _copy(part, path)
    part.lanes = lanes
    path.lanes &= ~lanes
    return part


@native
def remove(warp: Warp, path: Path) -> None:
    """The last path takes its place."""
    warp.path_count -= 1
    _copy(path, warp.paths + warp.path_count)


@native
def rejoin(warp: Warp, path: Path) -> Path:
    """Merges a path with all that are at the same place and in the same state, and gives the result."""
    index = 0
    while index < warp.path_count:
        other = warp.paths + index
        if other != path and other.next == path.next and other.frame == path.frame and other.status == path.status:
            path.lanes |= other.lanes
            remove(warp, other)
            path = other if path == warp.paths + warp.path_count else path
        else:
            index += 1
    return path


@native
def choose(warp: Warp) -> Path:
    """The ready path that is furthest behind, or null. The warp's horizon becomes the place of the next one."""
    warp.horizon = NO_HORIZON
    best = reinterpret(Path, 0)
    for index in range(warp.path_count):
        path = warp.paths + index
        if path.status == Status.READY and path.lanes & warp.keeps_running:
            warp.keeps_running = path.lanes
            return path
        if path.status == Status.READY and (not best or _is_behind(path, best)):
            best = path
    # With one program counter, a warp leaves a path only to rejoin another, or because it waits.
    if best and not (warp.launch.independent or warp.launch.rejoins):
        warp.keeps_running = best.lanes
    if best and warp.path_count > 1 and warp.launch.rejoins:
        best = rejoin(warp, best)
        for index in range(warp.path_count):
            path = warp.paths + index
            if path != best and path.status == Status.READY and path.frame == best.frame:
                warp.horizon = min(warp.horizon, reinterpret(int, path.next))
    return best


@native(inline=True)
def _is_behind(a: Path, b: Path) -> bool:
    """Lanes that are still in a call are behind those that have returned from it."""
    if a.frame.depth != b.frame.depth:
        return a.frame.depth > b.frame.depth
    return reinterpret(int, a.next) < reinterpret(int, b.next)


@native
def lanes_in(warp: Warp, status: int) -> int:
    lanes = 0
    for index in range(warp.path_count):
        path = warp.paths + index
        lanes |= path.lanes if path.status == status else 0
    return lanes


@native
def wake(warp: Warp, status: int) -> None:
    """Makes the paths that are in this state ready."""
    for index in range(warp.path_count):
        path = warp.paths + index
        if path.status == status:
            path.status = Status.READY
            warp.horizon = 0


@native(inline=True)
def give_way(warp: Warp) -> None:
    """Makes the running path yield at the end of its loop."""
    warp.spinning = True
    warp.limit = 0


@native
def note_poll(warp: Warp, address: int, changed: bool) -> None:
    """An atomic access that twice leaves one address as it was is spinning. One that changes it may end a spin."""
    slot = warp.instruction.site % POLL_SLOTS
    if changed:
        warp.polled[slot] = 0
        wake(warp, Status.YIELDED)
    elif warp.polled[slot] == address:
        give_way(warp)
    else:
        warp.polled[slot] = address
