"""Saves up a CPU call's output, so that its threads do not queue for Python's lock at every line."""

from offramp.core.channel import OUTBOX_WORDS, Outbox
from offramp.core.native import Pointer, native
from offramp.core.primitives import atomic_load, atomic_store, reinterpret
from offramp.devlib.waiting import lock, unlock


@native(inline=True)
def leave(outbox: Outbox, record: Pointer[int], size: int) -> bool:
    """False if the outbox is closed or full."""
    if not atomic_load(outbox.room):
        return False
    lock(outbox.lock)
    fits = outbox.room[0] != 0 and outbox.used + size <= OUTBOX_WORDS
    if fits:
        end = reinterpret(Pointer[int], outbox.room[0]) + outbox.used
        for position in range(size):
            end[position] = record[position]
        outbox.used += size
    unlock(outbox.lock)
    return fits


@native
def swap(outbox: Outbox, room: int) -> int:
    """Gives the outbox empty room, or closes it with 0. Tells how many words the old room holds."""
    lock(outbox.lock)
    used, outbox.used = outbox.used, 0
    atomic_store(outbox.room, room)
    unlock(outbox.lock)
    return used
