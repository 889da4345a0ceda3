"""How a CPU thread waits for another: it spins, then yields its core, then naps."""

from offramp.core.native import Pointer, native
from offramp.core.primitives import atomic_exchange, atomic_load, atomic_store, relax, stack
from offramp.devlib import libc

SPINS = 200  # some microseconds: as long as threads with a core each take to meet
YIELDS = 2_000  # about a millisecond if no other thread wants the core
_NAP_NANOSECONDS = 50_000


@native
def back_off(attempt: int) -> int:
    """Passes some time, the more the later the attempt. Gives the number of the next."""
    if attempt < SPINS:
        relax()
    elif attempt < SPINS + YIELDS:
        libc.sched_yield()
    else:
        nap = stack(Pointer[int], 2)
        nap[0], nap[1] = 0, _NAP_NANOSECONDS
        libc.nanosleep(nap, 0)
    return attempt + 1


@native
def lock(word: Pointer[int]) -> None:
    attempt = 0
    while atomic_load(word) or atomic_exchange(word, 1):
        attempt = back_off(attempt)


@native(inline=True)
def unlock(word: Pointer[int]) -> None:
    atomic_store(word, 0)
