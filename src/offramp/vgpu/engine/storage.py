"""Working memory for one launch. It is handed out zeroed, from slabs that all go back when the launch ends.

Slabs are fresh pages, so a stack or a table costs only as much as is touched. The checker fills its slabs densely,
and asks for huge pages once it has used a little, since page faults would otherwise cost more than its work.
"""

import mmap as constants

from offramp.core.native import Pointer, native
from offramp.core.primitives import reinterpret
from offramp.devlib.libc import madvise, mmap, munmap
from offramp.vgpu.engine.state import Launch, Problem, Slab

ALIGNMENT = 64
SLAB_SIZE = 32 << 20
SMALL_PAGES_SIZE = 1 << 20
PAGE_SIZE = constants.PAGESIZE
PROTECTION = constants.PROT_READ | constants.PROT_WRITE
PRIVATE_PAGES = constants.MAP_PRIVATE | constants.MAP_ANONYMOUS
HUGE_PAGES = getattr(constants, "MADV_HUGEPAGE", constants.MADV_NORMAL)


@native(inline=True)
def prefer_huge_pages(address: int, size: int) -> None:
    start = (address + PAGE_SIZE - 1) & -PAGE_SIZE
    madvise(start, address + size - start, HUGE_PAGES)


@native
def _take(launch: Launch, slabs: Pointer[Slab], size: int, is_dense: bool) -> int:
    size, slab = (size + ALIGNMENT - 1) & -ALIGNMENT, slabs[0]
    if not slab or slab.used + size > slab.size:
        slab_size = (SMALL_PAGES_SIZE if is_dense and not slab else SLAB_SIZE) + size
        address = mmap(0, slab_size, PROTECTION, PRIVATE_PAGES, -1, 0)
        if address == -1:
            launch.finding.problem = Problem.OUT_OF_MEMORY
            launch.stopped = True
            return 0
        if is_dense and slab:
            prefer_huge_pages(address, slab_size)
        slab = reinterpret(Slab, address)
        slab.previous = slabs[0]
        slab.size = slab_size
        slab.used = ALIGNMENT
        slabs[0] = slab
    slab.used += size
    return reinterpret(int, slab) + slab.used - size


@native
def take(launch: Launch, size: int) -> int:
    """The address of `size` zero bytes. If the host has none left, it is 0 and the launch stops."""
    return _take(launch, launch.slabs, size, False)


@native
def take_for_checker(launch: Launch, size: int) -> int:
    launch.tally.checker_bytes += size
    return _take(launch, launch.slabs + 1, size, True)


@native
def give_back(launch: Launch) -> None:
    for kind in range(2):
        while launch.slabs[kind]:
            slab = launch.slabs[kind]
            launch.slabs[kind] = slab.previous
            munmap(reinterpret(int, slab), slab.size)
