"""The special registers. A function's frame holds the ones that it reads, filled in when the frame is made."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.vgpu.engine.code import LANES

Triple = tuple[int, int, int]

# The registers that locate the shared memory which the driver sets aside, for cooperative groups.
RESERVED_SHARED = "%reserved_smem_offset_"
RESERVED_SHARED_SIZE = 1024


class Geometry(NamedTuple):
    """What the special registers of a launch are computed from. `thread` counts through a block."""

    thread: NDArray[np.int64]
    grid: Triple
    block: Triple
    static_shared: int
    dynamic_shared: int
    multiprocessors: int
    workspace: int

    @property
    def own_bit(self) -> NDArray[np.int64]:
        return 1 << self.thread % LANES


# Those that are the same for a whole block, by their place in `Block.values`.
OF_BLOCK = {"%ctaid.x": 0, "%ctaid.y": 1, "%ctaid.z": 2, "%smid": 3}

GRID_WORKSPACE: dict[str, Callable[[Geometry], Any]] = {
    "%envreg1": lambda g: g.workspace >> 32,
    "%envreg2": lambda g: g.workspace % 2**32,
}
GRID_WORKSPACE_SIZE = 8

OF_THREAD: dict[str, Callable[[Geometry], Any]] = {
    "%tid.x": lambda g: g.thread % g.block[0],
    "%tid.y": lambda g: g.thread // g.block[0] % g.block[1],
    "%tid.z": lambda g: g.thread // (g.block[0] * g.block[1]),
    "%ntid.x": lambda g: g.block[0],
    "%ntid.y": lambda g: g.block[1],
    "%ntid.z": lambda g: g.block[2],
    "%nctaid.x": lambda g: g.grid[0],
    "%nctaid.y": lambda g: g.grid[1],
    "%nctaid.z": lambda g: g.grid[2],
    "%laneid": lambda g: g.thread % LANES,
    "%warpid": lambda g: g.thread // LANES,
    "%nwarpid": lambda _: 64,
    "%nsmid": lambda g: g.multiprocessors,
    "%gridid": lambda _: 1,
    "%lanemask_eq": lambda g: g.own_bit,
    "%lanemask_lt": lambda g: g.own_bit - 1,
    "%lanemask_le": lambda g: 2 * g.own_bit - 1,
    "%lanemask_gt": lambda g: -2 * g.own_bit,
    "%lanemask_ge": lambda g: -g.own_bit,
    "%dynamic_smem_size": lambda g: g.dynamic_shared,
    "%total_smem_size": lambda g: g.static_shared + g.dynamic_shared,
    **{f"{RESERVED_SHARED}{name}": lambda _: 0 for name in ("begin", "0", "1")},
    **{f"{RESERVED_SHARED}{name}": lambda _: RESERVED_SHARED_SIZE for name in ("end", "cap")},
    **{f"%envreg{number}": lambda _: 0 for number in range(32)},
    **GRID_WORKSPACE,
}

# Those that are read afresh each time: which clock, and the bit that they start at.
CLOCKS = {
    "%clock": ("cycles", 0),
    "%clock_hi": ("cycles", 32),
    "%clock64": ("cycles", 0),
    "%globaltimer": ("nanoseconds", 0),
    "%globaltimer_lo": ("nanoseconds", 0),
    "%globaltimer_hi": ("nanoseconds", 32),
}
