"""What an access would cost a real GPU: sectors of global memory, and conflicts between shared memory's banks."""

import numpy as np

from offramp.core.native import native
from offramp.core.primitives import count_ones, stack
from offramp.vgpu.engine.code import ALL_LANES, LANES, Words
from offramp.vgpu.engine.state import Warp
from offramp.vgpu.engine.values import Bytes, lane_bit, pop_lane

SECTOR_BITS = 5
BANKS = 32
BANK_BITS = 2


@native
def _distinct(warp: Warp, lanes: int, shift: int) -> int:
    """One lane for each aligned unit of `2 ** shift` bytes that the lanes touch."""
    units = stack(Words, LANES)
    found, count, highest, previous = 0, 0, -1, -1
    while lanes:
        lane, lanes = pop_lane(lanes)
        unit = warp.addresses[lane] >> (shift & 63)
        index = count if unit > highest else -1 if unit == previous else 0
        while 0 <= index < count:
            index = -1 if units[index] == unit else index + 1
        if index == count:
            units[count] = unit
            count += 1
            found |= lane_bit(lane)
        highest, previous = max(highest, unit), unit
    return found


@native(inline=True)
def sectors(warp: Warp, lanes: int) -> int:
    span = (warp.highest >> SECTOR_BITS) - (warp.lowest >> SECTOR_BITS) + 1
    if lanes == ALL_LANES and warp.stride >= 0:
        return min(span, LANES)
    return span if span <= 2 else count_ones(_distinct(warp, lanes, SECTOR_BITS))


@native(inline=True)
def bank_conflicts(warp: Warp, lanes: int, size: int) -> int:
    """How many more passes an access takes than its amount of data calls for."""
    if (warp.highest >> BANK_BITS) - (warp.lowest >> BANK_BITS) < BANKS or warp.stride == size:
        return 0
    return _count_conflicts(warp, lanes, size)


@native
def _count_conflicts(warp: Warp, lanes: int, size: int) -> int:
    shift = BANK_BITS + (size >> 3)  # a wide access takes a group of two or four banks
    groups = BANKS >> (size >> 3)
    lanes = _distinct(warp, lanes, shift)
    fewest, most = (count_ones(lanes) + groups - 1) // groups, 0
    loads = stack(Bytes, BANKS)
    for group in range(BANKS):
        loads[group] = np.uint8(0)
    while lanes:
        lane, lanes = pop_lane(lanes)
        group = (warp.addresses[lane] >> shift) & (groups - 1)
        load = int(loads[group]) + 1
        loads[group] = np.uint8(load)
        most = max(most, load)
    return most - fewest
