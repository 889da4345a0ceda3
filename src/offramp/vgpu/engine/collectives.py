"""Operations among the lanes of a warp: shuffles, votes, matches, reductions and `bar.warp.sync`.

Each lane leaves its member mask and its value with the warp, and waits. The operation happens once every lane of
the mask that has not exited is waiting with the same mask, at the same kind of instruction. Before sm_70 they must
all come at once, except to `bar.warp.sync`.
"""

from offramp.core.native import native
from offramp.core.primitives import trailing_zeros
from offramp.vgpu.engine.code import LANES, Mode, Variant
from offramp.vgpu.engine.findings import fail
from offramp.vgpu.engine.ordering import order_lanes
from offramp.vgpu.engine.paths import detach, lanes_in, rejoin, resume
from offramp.vgpu.engine.state import Path, Problem, Status, Warp
from offramp.vgpu.engine.transfer import combine
from offramp.vgpu.engine.values import (
    has_lane,
    lane_bit,
    pop_lane,
    read_lane,
    read_predicate,
    write_lane,
    write_lanes,
    write_predicate,
)

RESULT, FLAG, VALUE, SOURCE, BOUNDS, MASK = range(6)  # the operands
UNDEFINED_VALUE = 0xCDCD_CDCD


@native(inline=True)
def _is_shuffle(mode: Mode) -> bool:
    return Variant.UP <= mode.variant <= Variant.IDX


@native
def reach_collective(warp: Warp, path: Path) -> None:
    instruction, frame, lanes = path.next, path.frame, path.lanes
    mode = instruction.mode
    absent = 0 if warp.launch.independent or mode.variant == Variant.SYNC else warp.live & ~path.lanes
    while lanes:
        lane, lanes = pop_lane(lanes)
        members = path.lanes if mode.unmasked else read_lane(frame, instruction.operands[MASK], 4, lane)
        if not has_lane(members, lane) or members & absent:
            fail(warp, lane, Problem.NOT_TOGETHER if has_lane(members, lane) else Problem.OUTSIDE_OWN_MASK, members)
            warp.launch.finding.lanes = members & absent
            return
        warp.members[lane] = members
        warp.offers[lane] = read_lane(frame, instruction.operands[VALUE], mode.size, lane)
    if _is_shuffle(mode):
        warp.undefined_offers &= ~path.lanes
        warp.undefined_offers |= path.lanes & read_predicate(frame, instruction.base)
    path.status = Status.AT_COLLECTIVE
    if warp.launch.rejoins or mode.variant == Variant.SYNC:
        rejoin(warp, path)
    settle_collectives(warp)


@native
def settle_collectives(warp: Warp) -> None:
    """Carries out every operation whose lanes are all there."""
    waiting = lanes_in(warp, Status.AT_COLLECTIVE)
    while waiting:
        first = trailing_zeros(waiting)
        members, mode = warp.members[first], _mode_of(warp, first)
        group, candidates = lane_bit(first), waiting & members & _lanes_at(warp, mode)
        while candidates:
            lane, candidates = pop_lane(candidates)
            group |= lane_bit(lane, warp.members[lane] == members)
        waiting &= ~group
        if group == members & warp.live:
            _complete(warp, mode, group)


@native(inline=True)
def _mode_of(warp: Warp, lane: int) -> Mode:
    path = warp.paths
    while not has_lane(path.lanes, lane):
        path = path + 1
    return path.next.mode


@native(inline=True)
def _lanes_at(warp: Warp, mode: Mode) -> int:
    lanes = 0
    for index in range(warp.path_count):
        path = warp.paths + index
        if (
            path.status == Status.AT_COLLECTIVE
            and path.next.mode.variant == mode.variant
            and path.next.mode.size == mode.size
        ):
            lanes |= path.lanes
    return lanes


@native
def _complete(warp: Warp, mode: Mode, group: int) -> None:
    if warp.launch.checks_races and (mode.variant == Variant.SYNC or warp.has_clocks):
        order_lanes(warp, group, mode.variant == Variant.SYNC)
    for index in range(warp.path_count):
        path = warp.paths + index
        if path.lanes & group:
            path = detach(warp, path, path.lanes & group)
            if _is_shuffle(mode):
                _shuffle(warp, path, group)
            elif mode.variant != Variant.SYNC:
                _summarize(warp, path, group)
            resume(path)


@native(inline=True)
def _source_lane(variant: int, lane: int, operand: int, bounds: int) -> tuple[int, bool]:
    """The lane that a shuffle reads, and whether that is within its segment."""
    segment = (bounds >> 8) & (LANES - 1)
    limit = lane & segment | bounds & (LANES - 1) & ~segment
    if variant == Variant.UP:
        return lane - operand, lane - operand >= limit
    source = lane & segment | operand & ~segment
    source = lane + operand if variant == Variant.DOWN else lane ^ operand if variant == Variant.BFLY else source
    return source, source <= limit


@native
def _shuffle(warp: Warp, path: Path, group: int) -> None:
    """Reading an absent lane is no fault in itself. The value is marked as undefined, and using it is."""
    instruction, frame, lanes = path.next, path.frame, path.lanes
    operands, variant, defined = instruction.operands, instruction.mode.variant, group & ~warp.undefined_offers
    in_range, undefined = 0, 0
    while lanes:
        lane, lanes = pop_lane(lanes)
        operand = read_lane(frame, operands[SOURCE], 4, lane) & (LANES - 1)
        source, is_valid = _source_lane(variant, lane, operand, read_lane(frame, operands[BOUNDS], 4, lane))
        source = source if is_valid else lane
        in_range |= lane_bit(lane, is_valid)
        write_lane(
            frame, operands[RESULT], 4, lane, warp.offers[source] if has_lane(group, source) else UNDEFINED_VALUE
        )
        if not has_lane(defined, source):
            undefined |= lane_bit(lane)
            warp.has_undefined = 1
            warp.absent_reads[lane] = warp.absent_reads[source] if has_lane(group, source) else instruction
            warp.absent_lanes[lane] = warp.absent_lanes[source] if has_lane(group, source) else source
    write_predicate(frame, operands[FLAG], path.lanes, in_range)
    write_predicate(frame, instruction.offset, path.lanes, undefined)


@native
def _offering(warp: Warp, lanes: int, value: int) -> int:
    found = 0
    while lanes:
        lane, lanes = pop_lane(lanes)
        found |= lane_bit(lane, warp.offers[lane] == value)
    return found


@native
def _summarize(warp: Warp, path: Path, group: int) -> None:
    """The operations whose results depend on the whole group."""
    frame, operands, mode, lanes = path.frame, path.next.operands, path.next.mode, path.lanes
    variant, first = mode.variant, trailing_zeros(group)
    if variant == Variant.MATCH_ANY:
        while lanes:
            lane, lanes = pop_lane(lanes)
            write_lane(frame, operands[RESULT], 4, lane, _offering(warp, group, warp.offers[lane]))
        return
    result, holds = 0, 0
    if variant == Variant.ELECT:
        result, holds = first, lane_bit(first)
    elif variant == Variant.MATCH_ALL or variant == Variant.UNI:
        holds = group if _offering(warp, group, warp.offers[first]) == group else 0
        result = holds
    elif variant == Variant.BALLOT or variant == Variant.ALL or variant == Variant.ANY:
        result = _offering(warp, group, 1)
        holds = group if result == group or (result != 0 and variant == Variant.ANY) else 0
    else:
        result, others = warp.offers[first], group & (group - 1)
        while others:
            lane, others = pop_lane(others)
            result = combine(mode, result, warp.offers[lane])
    write_lanes(frame, operands[RESULT], 4, lanes, result)
    write_predicate(frame, operands[FLAG], lanes, holds)
