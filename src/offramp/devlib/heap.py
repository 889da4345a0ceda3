"""A GPU team's low-latency heap, in shared memory. What does not fit goes to the driver's global heap.

One word has a bit for each of its 64 blocks, so a run of them is taken with one compare-and-swap and no lock.
"""

from offramp.core.layouts import TEAM_HEAP_SIZE
from offramp.core.native import Address, Pointer, native
from offramp.core.primitives import atomic_add, atomic_load, compare_exchange, reinterpret, team_heap, trailing_zeros
from offramp.devlib import libc
from offramp.devlib.waiting import order

BLOCKS = 64
BLOCK_SIZE = TEAM_HEAP_SIZE // BLOCKS  # the word of taken blocks comes after the last
_HEADER = 16  # which holds the bits of its run


@native(inline=True)
def taken(heap: Address) -> Pointer[int]:
    return reinterpret(Pointer[int], heap + BLOCK_SIZE * BLOCKS)


@native(inline=True)
def allocate(size: int, is_global: bool) -> Address:
    return libc.malloc(size) if is_global else _allocate(team_heap(), size)


@native(inline=True)
def free(memory: Address) -> None:
    _free(team_heap(), memory)


@native
def _allocate(heap: Address, size: int) -> Address:
    count = (size + _HEADER + BLOCK_SIZE - 1) // BLOCK_SIZE
    while count < BLOCKS:
        seen = atomic_load(taken(heap))
        starts = ~seen
        for _ in range(1, count):
            starts &= starts >> 1 & (1 << BLOCKS - 1) - 1
        if starts == 0:
            break
        first = trailing_zeros(starts)
        run = (1 << count) - 1 << first
        if compare_exchange(taken(heap), seen, seen | run) == seen:
            order()
            reinterpret(Pointer[int], heap + first * BLOCK_SIZE)[0] = run
            return heap + (first * BLOCK_SIZE + _HEADER)
    return libc.malloc(size)


@native
def _free(heap: Address, memory: Address) -> None:
    if 0 <= reinterpret(int, memory) - reinterpret(int, heap) < TEAM_HEAP_SIZE:
        run = reinterpret(Pointer[int], memory + -_HEADER)[0]
        order()
        atomic_add(taken(heap), -run)
    else:
        libc.free(memory)
