"""Chooses the size of a launch's grid and blocks."""

from collections.abc import Sequence
from typing import NamedTuple

from offramp.core.layouts import TEAM_HEAP_SIZE
from offramp.core.targets import WARP_SIZE
from offramp.runtime.accelerator import Accelerator, Shape
from offramp.runtime.kernel_runs import Arrangement, Loaded
from offramp.runtime.slots import View

MAX_BLOCKS = 2**31 - 1
WAVES = 32  # of resident blocks; past these, threads loop
COPIES_BUDGET = 128 << 20  # bytes, for all threads' copies of the arrays under reduction


class Work(NamedTuple):
    teams: int  # 0 leaves it to us
    threads: int
    iterations: int
    spreads_over_threads: bool


def choose(device: Accelerator, loaded: Loaded, work: Work, arrays: Sequence[View]) -> Arrangement:
    layout = loaded.layout
    threads = min(work.threads, loaded.function.max_threads // layout.lane_stride)
    block = -(-threads * layout.lane_stride // WARP_SIZE) * WARP_SIZE
    shared = (TEAM_HEAP_SIZE + 8) * layout.has_heap
    sizes = [0 if at is None else arrays[at].size * arrays[at].type.element.size for (at,) in layout.scratch]
    blocks = min(work.teams, MAX_BLOCKS)
    if not blocks:
        resident = device.resident_blocks(loaded.function, block, shared)
        needed = -(-work.iterations // (threads if work.spreads_over_threads else 1)) or resident
        affordable = COPIES_BUDGET // (sum(sizes) * block) if any(sizes) else MAX_BLOCKS
        blocks = max(min(needed, resident if sizes else resident * WAVES, affordable), 1)
    scratch = [blocks * max(size * block, 8) for size in sizes]
    return Arrangement(Shape((blocks, 1, 1), (block, 1, 1), shared), threads, scratch)
