"""A block's named barriers.

A warp arrives once all its lanes that have not exited are at the barrier. A barrier with no count waits for every
warp that has not exited, so a thread may return early; but one that goes round an aligned barrier and carries on
with the code after it has diverged.
"""

from offramp.core.native import native
from offramp.core.primitives import count_ones, trailing_zeros
from offramp.vgpu.engine.code import ALL_LANES, LANES, Instruction, Variant
from offramp.vgpu.engine.findings import fail, fail_with
from offramp.vgpu.engine.ordering import adopt, forget, order_arrival, tick
from offramp.vgpu.engine.paths import rejoin, resume
from offramp.vgpu.engine.state import BARRIERS, VIEWS, Barrier, Path, Problem, Status, Warp
from offramp.vgpu.engine.values import lane_bit, pop_lane, read_lane, read_predicate, write_lanes

RESULT, NUMBER, THREADS, VOTE = range(4)  # the operands


@native
def reach_barrier(warp: Warp, path: Path) -> None:
    instruction, frame, lane = path.next, path.frame, trailing_zeros(path.lanes)
    number = read_lane(frame, instruction.operands[NUMBER], 4, lane)
    threads = read_lane(frame, instruction.operands[THREADS], 4, lane)
    if number >= BARRIERS or threads % LANES or (threads == 0 and instruction.mode.variant == Variant.ARRIVE):
        fail(warp, lane, Problem.BAD_BARRIER, threads)
        return
    if warp.at_barrier:
        other = warp.barrier_instruction
        must_be_same = instruction.mode.aligned or other.mode.aligned or not warp.launch.independent
        if number != warp.barrier or (must_be_same and instruction != other):
            _report_split(warp, lane, warp.first_thread + trailing_zeros(warp.at_barrier), other)
            return
    warp.barrier = number
    warp.barrier_threads = threads
    warp.barrier_instruction = instruction
    warp.at_barrier |= path.lanes
    warp.votes |= path.lanes & read_predicate(frame, instruction.operands[VOTE])
    path.status = Status.AT_BARRIER
    rejoin(warp, path)
    settle_barriers(warp, False)


@native(cold=True)
def _report_split(warp: Warp, lane: int, other_thread: int, other: Instruction) -> None:
    fail_with(warp, lane, Problem.SPLIT_BARRIER, 0, warp.block.number, other_thread, other)


@native
def settle_barriers(warp: Warp, after_exit: bool) -> None:
    """Moves things on after lanes of a warp have reached a barrier, or exited."""
    if warp.at_barrier and warp.at_barrier == warp.live and not warp.arrived:
        _arrive(warp)
    if after_exit and not warp.live:
        for number in range(BARRIERS):
            _try_release(warp, warp.block.barriers + number)


@native
def _arrive(warp: Warp) -> None:
    barrier, instruction = warp.block.barriers + warp.barrier, warp.barrier_instruction
    lane, expected = trailing_zeros(warp.at_barrier), warp.barrier_threads // LANES
    if not barrier.arrived:
        barrier.expected = expected
        barrier.first_thread = warp.first_thread + lane
        barrier.first_instruction = instruction
    other = barrier.first_instruction
    must_be_same = expected == 0 and barrier.expected == 0 and instruction.mode.aligned and other.mode.aligned
    must_be_same &= not warp.launch.is_uniform  # GCC's threads are whole warps, which each have barriers of their own
    every = warp.launch.warp_count
    if (must_be_same and instruction != other) or (expected or every) != (barrier.expected or every):
        warp.instruction = instruction
        _report_split(warp, lane, barrier.first_thread, other)
        return
    if warp.launch.checks_races:
        order_arrival(warp, barrier, expected != 0)
    barrier.arrived += 1
    barrier.threads += count_ones(warp.at_barrier)
    barrier.votes += count_ones(warp.votes)
    if instruction.mode.variant == Variant.ARRIVE:
        _let_go(warp, barrier)
    else:
        warp.arrived = True
        barrier.waiting |= lane_bit(warp.first_thread // LANES)
    _try_release(warp, barrier)


@native
def _try_release(warp: Warp, barrier: Barrier) -> None:
    launch, block = warp.launch, warp.block
    if not barrier.arrived or barrier.arrived < (barrier.expected if barrier.expected else block.live_warps):
        return
    if barrier.expected == 0 and barrier.first_instruction.barriers & block.overtaken:
        waiter = block.warps + barrier.first_thread // LANES
        waiter.instruction = barrier.first_instruction
        waiter.frame = waiter.paths.frame
        lane = barrier.first_thread % LANES
        fail_with(waiter, lane, Problem.SKIPPED_BARRIER, 0, block.number, block.overtaker, block.overtaking_store)
        return
    launch.tally.barriers += 1
    is_whole_block = barrier.expected == 0 or count_ones(barrier.waiting) == launch.warp_count
    if is_whole_block:
        block.synced = tick(block)
    waiting = barrier.waiting
    while waiting:
        index, waiting = pop_lane(waiting)
        if not is_whole_block or barrier.has_clocks:
            adopt(block.warps + index, ALL_LANES, barrier.clocks)
        _let_go(block.warps + index, barrier)
    forget(launch, barrier.clocks, VIEWS)
    barrier.has_clocks = False
    barrier.arrived = 0
    barrier.waiting = 0
    barrier.threads = 0
    barrier.votes = 0


@native
def _let_go(warp: Warp, barrier: Barrier) -> None:
    """Every path of the warp is at the barrier."""
    for index in range(warp.path_count):
        path = warp.paths + index
        mode = path.next.mode
        if mode.variant == Variant.POPC:
            write_lanes(path.frame, path.next.operands[RESULT], 4, path.lanes, barrier.votes)
        elif mode.variant == Variant.AND or mode.variant == Variant.OR:
            holds = barrier.votes >= (barrier.threads if mode.variant == Variant.AND else 1)
            write_lanes(path.frame, path.next.operands[RESULT], 0, path.lanes, int(holds))
        resume(path)
    warp.at_barrier = 0
    warp.votes = 0
    warp.arrived = False
