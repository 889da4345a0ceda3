"""Adds the operations that follow what a shuffle read from an absent lane. engine/undefined.py carries them out."""

from collections.abc import Iterable, Iterator

from offramp.vgpu.engine.code import LANES, Action, Space
from offramp.vgpu.loader.dataflow import affected_by, operations_of
from offramp.vgpu.loader.lowering import Lowering
from offramp.vgpu.loader.operations import BasicBlock, Operation
from offramp.vgpu.ptx.syntax import PRED

_TRACKER_SIZE = LANES // 8
_TRACK_OPERANDS = 5


def add_trackers(lowering: Lowering, blocks: list[BasicBlock]) -> int:
    """Gives the size of the trackers, which are the frame's last registers."""
    operations = operations_of(blocks)
    shuffled = [each.operands[0] for each in operations if _is_shuffle(each)]
    if not shuffled:
        return 0
    tracked = sorted(affected_by(shuffled, filter(_passes_on, operations)))
    size = len(tracked) * _TRACKER_SIZE
    start = lowering.operands.layout.reserve(size)
    trackers = dict(zip(tracked, range(start, start + size, _TRACKER_SIZE), strict=True))
    for block in blocks:
        block.operations = [each for old in block.operations for each in _with_tracks(lowering, old, trackers)]
    return size


def _is_shuffle(operation: Operation) -> bool:
    return operation.form.spelling.opcode == "shfl"


def _passes_on(operation: Operation) -> bool:
    """Whether its results are undefined if its sources are. Other operations use their sources, or hide them."""
    return operation.form.action is None


def _with_tracks(lowering: Lowering, operation: Operation, trackers: dict[int, int]) -> Iterator[Operation]:
    zero, form, sources = lowering.pool.zero, operation.form, operation.sources()

    def of(registers: Iterable[int]) -> list[int]:
        return [trackers.get(register, zero) for register in registers]

    def track(variant: str, operands: list[int], base: int = zero, is_guarded: bool = True) -> Operation:
        padded = operands + [zero] * (_TRACK_OPERANDS - len(operands))
        made = lowering.make(f"vgpu_track{variant}", padded, operation.statement)
        made.base = base
        if is_guarded:
            made.guard, made.flip = operation.guard, operation.flip
        return made

    if operation.guard in trackers:
        yield track(".use", [zero, trackers[operation.guard]], is_guarded=False)
    if operation.base in trackers:
        yield track(".use", [zero, trackers[operation.base]])
    publishes = form.action in (Action.STORE, Action.ATOMIC, Action.SWITCH) and form.space != Space.LOCAL
    if publishes and trackers.keys() & sources:
        might_be_local = form.action == Action.STORE and form.space == Space.GENERIC
        yield track(".use", [zero, *of(sources)], operation.base if might_be_local else zero)

    if _is_shuffle(operation):  # the engine moves its tracker along with its value
        operation.base, operation.offset = of(sources)[0], trackers[operation.operands[0]]
    else:
        variant, inputs = "", of(sources) if _passes_on(operation) else []
        if form.spelling.opcode == "selp":
            variant, inputs = ".select", [*inputs, sources[2]]
        elif form.spelling.opcode in ("and", "or") and form.spelling.types == (PRED,):
            variant, inputs = f".{form.spelling.opcode}", inputs + sources
        yield from (track(variant, [trackers[each], *inputs]) for each in operation.writes() if each in trackers)
    yield operation
