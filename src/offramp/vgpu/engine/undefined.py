"""Follows values that a shuffle read from an absent lane, and reports one that is used.

The loader gives each register that might hold such a value a tracker, which is the set of lanes where it does. It
puts a `track` before each instruction concerned, whose operands are the destination's tracker and then the sources'.
"""

from offramp.core.native import native
from offramp.vgpu.engine.code import WINDOW_BITS, Instruction, Space, Variant
from offramp.vgpu.engine.findings import fail_with
from offramp.vgpu.engine.state import Frame, Problem, Warp
from offramp.vgpu.engine.values import pop_lane, read_lane, read_predicate, write_predicate


@native
def track(warp: Warp, instruction: Instruction, frame: Frame, lanes: int) -> int:
    """Gives 0 if the launch must stop."""
    operands, variant = instruction.operands, instruction.mode.variant
    first, second = read_predicate(frame, operands[1]), read_predicate(frame, operands[2])
    third, fourth = read_predicate(frame, operands[3]), read_predicate(frame, operands[4])
    if variant == Variant.SELECT:  # the third is the condition's tracker, and the fourth the condition
        undefined = first & fourth | second & ~fourth | third
    elif variant == Variant.AND:  # the last two are the sources: one that is false settles the matter
        undefined = first & second | first & fourth | second & third
    elif variant == Variant.OR:
        undefined = first & second | first & ~fourth | second & ~third
    else:
        undefined = first | second | third | fourth  # no instruction has more sources
    if variant == Variant.USE:
        return _check_use(warp, instruction, frame, undefined & lanes)
    write_predicate(frame, operands[0], lanes, undefined)
    return 1


@native
def _check_use(warp: Warp, instruction: Instruction, frame: Frame, lanes: int) -> int:
    """For a store, `base` is its address: keeping a value in a local variable is not using it."""
    while lanes:
        lane, lanes = pop_lane(lanes)
        if read_lane(frame, instruction.base, 8, lane) >> WINDOW_BITS != Space.LOCAL:
            warp.instruction = instruction
            warp.frame = frame
            absent = warp.first_thread + warp.absent_lanes[lane]
            fail_with(warp, lane, Problem.UNDEFINED_VALUE, 0, warp.block.number, absent, warp.absent_reads[lane])
            return 0
    return 1
