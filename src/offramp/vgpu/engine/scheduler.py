"""Decides which block, warp and path runs next.

Work goes in rounds, in which each warp of each resident block takes a turn. As few blocks as possible are resident,
which keeps their registers in the host's cache. More are let in, up to what a GPU could hold, when those that are
there seem to be waiting for them.
"""

from offramp.core.native import Pointer, native
from offramp.core.primitives import call_address, count_ones, reinterpret, trailing_zeros
from offramp.vgpu.engine.blocks import retire, start_block
from offramp.vgpu.engine.code import Action
from offramp.vgpu.engine.control import perform
from offramp.vgpu.engine.findings import fail
from offramp.vgpu.engine.paths import choose, jump, lanes_in, resume, wake
from offramp.vgpu.engine.state import Block, Frame, Launch, Path, Problem, Status, Warp
from offramp.vgpu.engine.storage import take

TURN = 4096  # instructions

Frames = Pointer[Frame]


@native
def run(launch: Launch, instructions: int) -> bool:
    """Runs about this many warp instructions, or until the host has a request to answer. Says if there is more."""
    if not launch.spare_frames:
        launch.spare_frames = reinterpret(Frames, take(launch, 8 * launch.routine_count))
    _resume_requests(launch)
    end = launch.tally.warp_instructions + instructions
    launch.has_signalled = False
    while not (launch.stopped or launch.first_request or launch.has_signalled) and launch.tally.warp_instructions < end:
        _admit(launch)
        if not launch.resident:
            return False
        _round(launch)
    return not launch.stopped


@native
def _resume_requests(launch: Launch) -> None:
    while launch.first_request:
        warp = launch.first_request
        launch.first_request = warp.next_request
        warp.next_request = reinterpret(Warp, 0)
        for index in range(warp.path_count):
            if (warp.paths + index).status == Status.AT_HOST:
                resume(warp.paths + index)
    launch.last_request = reinterpret(Warp, 0)


@native
def _admit(launch: Launch) -> None:
    last = launch.resident
    while last and last.next:
        last = last.next
    while launch.resident_count < launch.resident_wanted and launch.started < launch.block_count:
        block = start_block(launch)
        if launch.stopped:
            return
        if last:
            last.next = block
        else:
            launch.resident = block
        last = block
        launch.resident_count += 1


@native
def _round(launch: Launch) -> None:
    activity, resident_count = launch.changes + launch.progress, launch.resident_count
    launch.is_impatient = launch.rounds_waited >= launch.patience
    launch.saw_spinning = False
    previous, block = reinterpret(Block, 0), launch.resident
    while block and not launch.stopped:
        _run_block(launch, block)
        following = block.next
        if block.live_warps:
            previous = block
        else:
            if previous:
                previous.next = following
            else:
                launch.resident = following
            retire(launch, block)
            launch.resident_count -= 1
        block = following
    launch.rounds_waited += 1
    if launch.resident_count < resident_count:
        launch.progress += 1
        launch.rounds_waited = 0
        launch.resident_wanted = max(launch.resident_count, launch.resident_least)
    elif launch.is_impatient or (launch.saw_spinning and launch.changes + launch.progress == activity):
        launch.rounds_waited = 0 if launch.is_impatient else launch.rounds_waited
        launch.resident_wanted = min(2 * resident_count, launch.capacity)


@native(inline=True)
def _random(launch: Launch) -> int:
    """Knuth's linear congruential generator; always 0 with no seed."""
    if launch.random:
        launch.random = launch.random * 6364136223846793005 + 1442695040888963407
    return (launch.random >> 33) & 0x7FFF_FFFF


@native
def _run_block(launch: Launch, block: Block) -> None:
    count, draw, has_run = launch.warp_count, _random(launch), False
    index, step = (draw >> 1) % count, count - 1 if draw & 1 else 1
    for _ in range(count):
        if not launch.stopped:
            has_run |= _take_turn(block.warps + index, TURN - _random(launch) % TURN)
        index = index + step - (count if index + step >= count else 0)
    if not has_run:
        warp = block.warps
        while not warp.live:
            warp = warp + 1
        warp.instruction = warp.paths.next
        warp.frame = warp.paths.frame
        fail(warp, trailing_zeros(warp.paths.lanes), Problem.STUCK, reinterpret(int, block))


@native
def _take_turn(warp: Warp, length: int) -> bool:
    """Says whether any path could run."""
    launch, tally = warp.launch, warp.launch.tally
    if not lanes_in(warp, Status.READY):
        wake(warp, Status.YIELDED)
    path = choose(warp)
    has_run = bool(path)
    while path:
        warp.limit = 0 if warp.spinning else length
        steps = call_address(path.next.handler, int, path.next, path.frame, path.lanes, warp, 0)
        tally.warp_instructions += steps
        tally.thread_instructions += steps * count_ones(path.lanes)
        length -= steps
        if launch.stopped:
            break
        path.next = warp.instruction
        warp.frame = path.frame
        if path.next.mode.action != Action.LOOP:
            perform(warp, path)
        elif not _repeat(warp, path):
            break
        # Lanes do not run ahead of those that wait for the host, or they would not rejoin.
        if launch.stopped or length <= 0 or (launch.last_request == warp and launch.rejoins):
            break
        path = choose(warp)
    return has_run


@native(inline=True)
def _repeat(warp: Warp, path: Path) -> bool:
    """A path has come to the end of a loop, spinning or out of time. Says whether the warp's others may run now."""
    launch, spinning = warp.launch, warp.spinning
    path.next = jump(path.next, path.next.operands[0])
    warp.spinning = False
    launch.saw_spinning |= spinning
    if launch.independent and (spinning or launch.is_impatient):
        path.status = Status.YIELDED
    return path.status == Status.YIELDED
