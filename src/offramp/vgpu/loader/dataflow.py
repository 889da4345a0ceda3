"""Two questions about how values flow through a function, both answered without regard to order.

Which registers might hold what a shuffle read from an absent lane? Those get trackers (see engine/undefined.py).
And which registers decide whether a loop goes on? If they repeat, the loop will never end (see watchdog.py).
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from offramp.vgpu.engine.code import LANES, MAX_OPERANDS, Action, Space
from offramp.vgpu.loader.lowering import Lowering
from offramp.vgpu.loader.operations import BasicBlock, Operation
from offramp.vgpu.ptx.syntax import PRED


def _closure(start: Iterable[int], edges: dict[int, list[int]]) -> set[int]:
    found = set(start)
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


class Loops(NamedTuple):
    """`steering` are the registers on which a function's loops depend for anything but arithmetic.

    If `watch_fixed_places`, those get values from memory only at addresses that the loops never change.
    """

    steering: set[int]
    watch_fixed_places: bool


def study_loops(blocks: list[BasicBlock]) -> Loops:
    looping = [operation for block in blocks if block.is_in_loop for operation in block.operations]
    writers = Counter(register for block in blocks for each in block.operations for register in each.writes())
    inputs: dict[int, list[int]] = defaultdict(list)
    outputs: dict[int, list[int]] = defaultdict(list)
    used, unsteady = [], []
    for operation in looping:
        is_arithmetic = operation.form.action is None
        used += [] if is_arithmetic else operation.reads()
        unsteady += [register for register in operation.writes() if writers[register] > 1 or not is_arithmetic]
        for source, destination in itertools.product(operation.reads(), operation.writes()):
            inputs[destination].append(source)
            outputs[source].append(destination)
    steering, varying = _closure(used, inputs), _closure(unsteady, outputs)
    roams = (
        each.form.action == Action.CALL or (each.base in varying and steering & {*each.writes()}) for each in looping
    )
    return Loops(steering, not any(roams))


def _is_shuffle(operation: Operation) -> bool:
    return operation.form.spelling.opcode == "shfl"


def _passes_on(operation: Operation) -> bool:
    """Whether its results are undefined if its sources are. Other operations use their sources, or hide them."""
    return operation.form.action is None and not operation.base


def add_trackers(lowering: Lowering, blocks: list[BasicBlock]) -> int:
    """Adds the `track` operations, and gives the size of the trackers, which are the frame's last registers."""
    operations = [operation for block in blocks for operation in block.operations]
    shuffled = [operation.operands[0] for operation in operations if _is_shuffle(operation)]
    if not shuffled:
        return 0
    outputs: dict[int, list[int]] = defaultdict(list)
    for operation in filter(_passes_on, operations):
        for register in operation.sources():
            outputs[register] += operation.writes()
    tracked = sorted(_closure(shuffled, outputs))
    size = len(tracked) * LANES // 8
    start = lowering.operands.layout.reserve(size)
    trackers = dict(zip(tracked, range(start, start + size, LANES // 8), strict=True))
    for block in blocks:
        block.operations = [
            each for operation in block.operations for each in (*_tracks(lowering, operation, trackers), operation)
        ]
    return size


def _tracks(lowering: Lowering, operation: Operation, trackers: dict[int, int]) -> list[Operation]:
    zero, form, sources = lowering.pool.zero, operation.form, operation.sources()

    def of(registers: Iterable[int]) -> list[int]:
        return [trackers.get(register, zero) for register in registers]

    def track(variant: str, operands: list[int], base: int = zero, is_guarded: bool = True) -> Operation:
        padded = operands + [zero] * (MAX_OPERANDS - len(operands))
        made = lowering.make(f"vgpu_track{variant}", padded, operation.statement)
        made.base = base
        if is_guarded:
            made.guard, made.flip = operation.guard, operation.flip
        return made

    found = []
    if operation.guard in trackers:
        found.append(track(".use", [zero, trackers[operation.guard]], is_guarded=False))
    if operation.base in trackers:
        found.append(track(".use", [zero, trackers[operation.base]]))
    publishes = form.action in (Action.STORE, Action.ATOMIC, Action.SWITCH) and form.space != Space.LOCAL
    if publishes and trackers.keys() & sources:
        found.append(
            track(
                ".use", [zero, *of(sources)], operation.base if form.space == Space.GENERIC and operation.base else zero
            )
        )
    if _is_shuffle(operation):
        operation.base, operation.offset = of(sources)[0], trackers[operation.operands[0]]
        return found
    variant, inputs = "", of(sources) if _passes_on(operation) else []
    if form.spelling.opcode == "selp":
        variant, inputs = ".select", [*inputs, sources[2]]
    elif form.spelling.opcode in ("and", "or") and form.spelling.types == (PRED,):
        variant, inputs = f".{form.spelling.opcode}", inputs + sources
    return found + [
        track(variant, [trackers[register], *inputs]) for register in operation.writes() if register in trackers
    ]
