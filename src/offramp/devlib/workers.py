"""What the lanes of a worker do together. A worker is one or more whole warps of a GPU block.

Every lane of the worker calls each of these, at the same place. `width` is how many lanes that is.
"""

from typing import Any

from offramp.core.native import native
from offramp.core.primitives import (
    combine,
    context,
    named_barrier,
    quotient,
    team_memory,
    thread_index,
    warp_barrier,
    warp_vote,
)
from offramp.core.targets import MAX_BLOCK_SIZE, WARP_SIZE
from offramp.devlib import block

MAX_WIDE_WORKERS = 15  # each needs one of the hardware's 16 barriers, and the first is the block's
_ALL_LANES = -1


@native(inline=True)
def begin(lanes: int) -> tuple[int, int, int, int, bool]:
    """Renumbers a region's threads as workers. There may be fewer threads than were asked for.

    Gives this thread's worker and lane, a worker's lanes and width, and whether this thread is in a whole worker.
    """
    own = context()
    width = WARP_SIZE if lanes <= WARP_SIZE else min(lanes + WARP_SIZE - 1, own.num_threads) & -WARP_SIZE
    thread = own.thread_num
    own.thread_num, own.num_threads = quotient(thread, width), quotient(own.num_threads, width)
    return own.thread_num, thread - own.thread_num * width, min(lanes, width), width, own.thread_num < own.num_threads


@native(inline=True)
def any_lane(vote: bool, worker: int, width: int) -> bool:
    """A barrier, which also tells whether any lane voted true."""
    warp_barrier(_ALL_LANES)  # without this, the lanes that skipped a block may stay apart from the one that ran it
    return warp_vote(_ALL_LANES, vote) if width == WARP_SIZE else named_barrier(worker + 1, width, vote)


@native(inline=True)
def from_first_lane(value: Any, lane: int) -> Any:
    """For a worker of one warp."""
    return block.exchange(value, lane)


@native(inline=True)
def reduce_lanes(value: Any, operator: str, pointer: Any, worker: int, width: int) -> Any:
    """All lanes' values combined, in the first. `pointer` is the type that points to one."""
    value = block.reduce_warp(value, operator)
    if width > WARP_SIZE:
        thread = int(thread_index())
        slots = team_memory(pointer, MAX_BLOCK_SIZE // WARP_SIZE) + thread // WARP_SIZE
        if thread % WARP_SIZE == 0:
            slots[0] = value
        any_lane(False, worker, width)
        if thread == worker * width:
            for warp in range(1, width // WARP_SIZE):
                value = combine(operator, value, slots[warp])
    return value
