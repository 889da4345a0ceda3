"""Working memory for one launch. It is handed out zeroed, from slabs that all go back when the launch ends.

Slabs are fresh pages, so a stack or a table costs only as much as is touched.
"""

import mmap as constants

from offramp.core.native import native
from offramp.core.primitives import reinterpret
from offramp.devlib.libc import mmap, munmap
from offramp.vgpu.engine.code import Words
from offramp.vgpu.engine.state import Launch, Problem

ALIGNMENT = 64
SLAB_SIZE = 16 << 20
PROTECTION = constants.PROT_READ | constants.PROT_WRITE
PRIVATE_PAGES = constants.MAP_PRIVATE | constants.MAP_ANONYMOUS


@native
def take(launch: Launch, size: int) -> int:
    """The address of `size` zero bytes. If the host has none left, it is 0 and the launch stops."""
    size = (size + ALIGNMENT - 1) & -ALIGNMENT
    if not launch.slab or launch.slab_used + size > launch.slab[1]:
        slab_size = SLAB_SIZE + size
        address = mmap(0, slab_size, PROTECTION, PRIVATE_PAGES, -1, 0)
        if address == -1:
            launch.finding.problem = Problem.OUT_OF_MEMORY
            launch.stopped = True
            return 0
        slab = reinterpret(Words, address)
        slab[0] = reinterpret(int, launch.slab)
        slab[1] = slab_size
        launch.slab = slab
        launch.slab_used = ALIGNMENT
    launch.slab_used += size
    return reinterpret(int, launch.slab) + launch.slab_used - size


@native
def take_for_checker(launch: Launch, size: int) -> int:
    launch.tally.checker_bytes += size
    return take(launch, size)


@native
def give_back(launch: Launch) -> None:
    while launch.slab:
        slab = launch.slab
        launch.slab = reinterpret(Words, slab[0])
        munmap(reinterpret(int, slab), slab[1])
