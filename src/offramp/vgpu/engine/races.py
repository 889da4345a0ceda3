"""Finds data races: two accesses to one byte, at least one a write, that nothing orders and that are not both atomic.

Each four bytes of memory have a cell of four records of earlier accesses. From the top bits down, a record is the
block, the block's time, the thread, the instruction, and flags. A new access is compared with each record, and
then takes the place of the one least likely to reveal a race later. Forgetting can hide a race, but never makes
one up. Of unordered readers, those furthest apart are kept, since no writer can be close to both.

A write that leaves the value as it was counts as a read, and as agreeing with the write before it.
"""

from offramp.core.native import Address, Pointer, native
from offramp.core.primitives import reinterpret
from offramp.devlib.libc import memset
from offramp.vgpu.engine.clocks import knows, thread_number
from offramp.vgpu.engine.code import LANES, Action, Instruction, Reach, Space, Words
from offramp.vgpu.engine.findings import fail_with
from offramp.vgpu.engine.ordering import clocks_of, order_fence, order_read, order_write
from offramp.vgpu.engine.state import Launch, Problem, Region, View, Warp
from offramp.vgpu.engine.storage import take_for_checker
from offramp.vgpu.engine.values import has_lane, lane_bit, pop_lane

BYTES = 0b1111  # which of the cell's four the access touched
WRITE = 1 << 4
ATOMIC = 1 << 5
SITE_SHIFT = 6
RECORD_BITS = 63

RECORDS = 4
CHUNK_BITS = 8  # cells are made for 256 bytes of memory at a time
CHUNK_SIZE = (1 << CHUNK_BITS) // 4 * RECORDS * 8

# What keeping a record is worth. That of an unordered read is its distance from the new access, which is less.
OTHER_BYTES = (1 << RECORD_BITS) - 1
LAST_WRITE = OTHER_BYTES - 1

Chunks = Pointer[Pointer[int]]


@native(inline=True)
def _chunk_count(region: Region) -> int:
    return (region.size >> CHUNK_BITS) + 1


@native(cold=True)
def _new_chunk(launch: Launch) -> Pointer[int]:
    chunk = launch.spare_chunks
    if not chunk:
        return reinterpret(Words, take_for_checker(launch, CHUNK_SIZE))
    launch.spare_chunks = reinterpret(Words, chunk[0])
    memset(reinterpret(Address, chunk), 0, CHUNK_SIZE)
    return chunk


@native
def forget_region(launch: Launch, region: Region) -> None:
    """Empties the cells of memory whose life is over."""
    if region.shadow_owner == launch.number:
        for index in range(_chunk_count(region)):
            chunk = region.shadow[index]
            if chunk:
                chunk[0] = reinterpret(int, launch.spare_chunks)
                launch.spare_chunks = chunk
                region.shadow[index] = reinterpret(Words, 0)


@native(inline=True)
def _field(record: int, low: int, high: int) -> int:
    return (record & ~(-1 << (high & 63))) >> (low & 63)


@native(inline=True)
def _instruction(launch: Launch, record: int) -> Instruction:
    return launch.code + _field(record, SITE_SHIFT, launch.thread_shift)


@native
def _is_ordered(warp: Warp, lane: int, earlier: int) -> bool:
    """Whether something other than a barrier of the whole block puts another thread's access before this lane's."""
    launch = warp.launch
    block, time = earlier >> launch.block_shift, _field(earlier, launch.time_shift, launch.block_shift)
    thread = _field(earlier, launch.thread_shift, launch.time_shift)
    if block == warp.block.number and thread & -LANES == warp.first_thread and time < warp.synced:
        return True
    return knows(clocks_of(warp, lane)[View.KNOWN], thread_number(block, thread), time)


@native
def _is_race(warp: Warp, earlier: int, record: int) -> bool:
    """For two unordered accesses, of which one is a write."""
    mode = warp.instruction.mode
    if mode.action == Action.STORE and record & WRITE == 0:
        return False
    if earlier & record & ATOMIC == 0:
        return True
    if earlier >> warp.launch.block_shift == warp.block.number:
        return False
    return mode.reach != Reach.DEVICE or _instruction(warp.launch, earlier).mode.reach != Reach.DEVICE


@native(cold=True)
def _report(warp: Warp, lane: int, earlier: int, is_first_write: bool) -> None:
    """A read of unwritten memory is held back, in case it proves to be one that came too early for its write."""
    launch = warp.launch
    if is_first_write and launch.finding.problem == Problem.UNINITIALIZED:
        launch.finding.problem = Problem.NONE
    if launch.finding.problem == Problem.NONE:
        block, thread = earlier >> launch.block_shift, _field(earlier, launch.thread_shift, launch.time_shift)
        fail_with(warp, lane, Problem.RACE, warp.addresses[lane], block, thread, _instruction(launch, earlier))


@native(inline=True)
def _record(
    warp: Warp, lane: int, cell: Pointer[int], record: int, context: tuple[int, int, int, bool], fresh: int
) -> bool:
    """Checks an access against a cell and enters it. Says whether all writes there came before the last barrier."""
    block_start, settled_end, identity, has_syncs = context
    victim, least, writes_are_settled = 0, OTHER_BYTES, True
    for slot in range(RECORDS):
        earlier = cell[slot]
        worth = 0 if earlier == 0 else OTHER_BYTES
        if earlier & record & BYTES:
            distance = (earlier ^ record) & identity
            is_settled = block_start <= earlier < settled_end
            writes_are_settled &= is_settled or earlier & WRITE == 0
            if is_settled or distance == 0 or (has_syncs and _is_ordered(warp, lane, earlier)):
                # Whatever would race with the earlier access races with one that covers it, too.
                is_covered = (earlier & ~record & (BYTES | WRITE)) | (record & ~earlier & ATOMIC) == 0
                worth = 0 if is_covered else LAST_WRITE if earlier & WRITE else 1
            elif (earlier | record) & WRITE == 0:
                worth = distance
            elif _is_race(warp, earlier, record):
                _report(warp, lane, earlier, has_lane(fresh, lane))
            else:
                # The write has been seen, or agreed with, and so counts as ordered before what follows.
                worth = 0 if earlier & WRITE else distance
            if worth == 0:
                cell[slot] = 0
        if worth < least:
            victim, least = slot, worth
    cell[victim] = record
    return writes_are_settled


@native
def _check_lanes(warp: Warp, region: Region, lanes: int, changed: int, fresh: int) -> None:
    launch, block, mode = warp.launch, warp.block, warp.instruction.mode
    size, thread_shift = mode.size * mode.count, launch.thread_shift & 63
    block_start = block.number << launch.block_shift
    identity = (-1 << launch.block_shift) | ((1 << launch.time_shift) - (1 << thread_shift))
    context = (
        block_start,
        block_start + (block.synced << launch.time_shift),
        identity,
        warp.has_clocks or warp.synced > block.synced,
    )
    stamp = block_start | block.now << launch.time_shift | warp.first_thread << thread_shift
    stamp |= warp.instruction.site << SITE_SHIFT | (ATOMIC if mode.reach else 0)
    touched, cell_count, start, shadow = BYTES >> max(4 - size, 0), (size + 3) >> 2, region.start, region.shadow
    previous, repeats = -1, 0
    while lanes:
        lane, lanes = pop_lane(lanes)
        offset = warp.addresses[lane] - start
        if offset != previous:
            previous, repeats = offset, 0
        elif repeats >= 2 and not changed:
            continue  # two lanes have read here already, and a third can show nothing new
        chunk = shadow[offset >> CHUNK_BITS]
        if not chunk:
            chunk = _new_chunk(launch)
            if not chunk:
                return
            shadow[offset >> CHUNK_BITS] = chunk
        record = stamp | lane << thread_shift | (WRITE if has_lane(changed, lane) else 0) | touched << (offset & 3)
        cell = chunk + ((offset & ((1 << CHUNK_BITS) - 1)) >> 2) * RECORDS
        is_quiet = True
        for index in range(cell_count):
            is_quiet &= _record(warp, lane, cell + index * RECORDS, record, context, fresh)
        repeats += int(is_quiet)


@native
def check(warp: Warp, region: Region, lanes: int, changed: int, fresh: int) -> None:
    """Checks the warp's current access. `changed` lanes altered memory, and `fresh` ones were first to write it."""
    launch, mode = warp.launch, warp.instruction.mode
    if warp.block.now >> (launch.block_shift - launch.time_shift):
        return  # the block's time no longer fits in a record
    if region.shadow_owner != launch.number:
        region.shadow = reinterpret(Chunks, take_for_checker(launch, 8 * _chunk_count(region)))
        if not region.shadow:
            return
        region.shadow_owner = launch.number
    if mode.reach == Reach.NONE:
        _check_lanes(warp, region, lanes, changed, fresh)
        return
    if mode.releases:
        order_fence(warp, lanes, mode.reach)
    if not launch.signals and not warp.has_clocks:
        _check_lanes(warp, region, lanes, changed, fresh)
        return
    while lanes:
        lane, lanes = pop_lane(lanes)
        if mode.acquires:
            order_read(warp, lane, mode)
        _check_lanes(warp, region, lane_bit(lane), changed, fresh)
        if mode.action != Action.LOAD:
            order_write(warp, lane, mode, region.space == Space.SHARED)
