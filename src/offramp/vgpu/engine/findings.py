"""Recording what went wrong. The engine only notes the facts; the host puts them into words."""

from offramp.core.native import native
from offramp.core.primitives import reinterpret
from offramp.vgpu.engine.code import Instruction
from offramp.vgpu.engine.state import REPORTED_CALLS, Problem, Warp


@native(cold=True)
def note(warp: Warp, lane: int, problem: int, value: int) -> bool:
    """Records a problem with the warp's current instruction, unless there is an earlier one. Says if it did."""
    finding = warp.launch.finding
    if finding.problem != Problem.NONE:
        return False
    finding.problem = problem
    finding.block = warp.block.number
    finding.thread = warp.first_thread + lane
    finding.instruction = warp.instruction
    finding.value = value
    frame = warp.frame
    for depth in range(REPORTED_CALLS):
        finding.calls[depth] = frame.call if frame else reinterpret(Instruction, 0)
        frame = frame.caller if frame else frame
    return True


@native(cold=True)
def fail(warp: Warp, lane: int, problem: int, value: int) -> None:
    """Records a problem and stops the launch."""
    note(warp, lane, problem, value)
    warp.launch.stopped = True


@native(cold=True)
def fail_with(warp: Warp, lane: int, problem: int, value: int, block: int, thread: int, other: Instruction) -> None:
    """As `fail`, for a problem in which a second thread and its instruction have a part."""
    finding = warp.launch.finding
    if note(warp, lane, problem, value):
        finding.other_block = block
        finding.other_thread = thread
        finding.other_instruction = other
    warp.launch.stopped = True
