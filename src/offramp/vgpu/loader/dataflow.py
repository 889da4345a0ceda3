"""What depends on what among a function's registers, without regard to the order of its instructions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from offramp.vgpu.engine.code import Action, Space
from offramp.vgpu.loader.operations import BasicBlock, Operation

_ARITHMETIC = ("add", "sub", "mul", "mad", "fma", "min", "max")
_COUNTING = ("add", "sub", "mov", "cvt")


def _closure(start: Iterable[int], edges: Iterable[tuple[list[int], list[int]]]) -> set[int]:
    """All that can be reached, where each of the first registers of a pair leads to each of the second."""
    leads_to: dict[int, list[int]] = defaultdict(list)
    for origins, ends in edges:
        for origin in origins:
            leads_to[origin] += ends
    found = set(start)
    pending = list(found)
    while pending:
        new = set(leads_to[pending.pop()]) - found
        found |= new
        pending += new
    return found


def affected_by(registers: Iterable[int], operations: Iterable[Operation]) -> set[int]:
    return _closure(registers, ((each.reads(), each.writes()) for each in operations))


def affecting(registers: Iterable[int], operations: Iterable[Operation]) -> set[int]:
    return _closure(registers, ((each.writes(), each.reads()) for each in operations))


def operations_of(blocks: Iterable[BasicBlock]) -> list[Operation]:
    return [operation for block in blocks for operation in block.operations]


class Loops(NamedTuple):
    """What the watchdog needs to know of a function.

    `steering` are the registers on which its loops depend for anything but arithmetic. If `watch_fixed_places`,
    those get values from memory only at addresses that the loops never change.
    """

    steering: set[int]
    watch_fixed_places: bool


def _decisive(operations: list[Operation]) -> Iterator[int]:
    """What effects depend on, except for counts that are only stored: whoever waits for one sees each of its steps."""
    counting = [each for each in operations if _counts(each)]
    stores = [each for each in operations if each.form.action == Action.STORE]
    stored = affecting((register for each in stores for register in each.sources()), counting)
    for each in operations:
        if each.form.action == Action.STORE or _counts(each):
            yield from (register for register in (each.guard, each.base) if register < 0)
        elif each.form.action is not None or not stored.isdisjoint(each.writes()):
            yield from each.reads()


def _counts(operation: Operation) -> bool:
    spelling = operation.form.spelling
    return spelling.opcode in _COUNTING and all(kind.kind != "f" for kind in spelling.types)


def study_loops(blocks: list[BasicBlock]) -> Loops:
    looping = operations_of(block for block in blocks if block.is_in_loop)
    effects = [each for each in looping if each.form.action is not None]
    steering = affecting(_decisive(looping), looping)
    writers = Counter(register for each in operations_of(blocks) for register in each.writes())
    unsteady = (register for each in looping for register in each.writes() if writers[register] > 1 or each.form.action)
    varying = affected_by(unsteady, looping)

    def roams(effect: Operation) -> bool:
        return effect.form.action == Action.CALL or (
            effect.base in varying and not steering.isdisjoint(effect.writes())
        )

    return Loops(steering, not any(map(roams, effects)))


def volatile_data_loads(blocks: list[BasicBlock]) -> list[Operation]:
    """The volatile loads that read data and not a flag: their values go into arithmetic, and decide nothing."""
    operations = operations_of(blocks)
    loads = [each for each in operations if each.form.action == Action.LOAD and each.form.spelling.has("volatile")]
    if not loads:
        return []
    decisive, summed = [], set()
    for each in operations:
        is_result = each.form.action == Action.STORE and each.form.space in (Space.GLOBAL, Space.SHARED)
        only_carries = is_result or each.form.action in (None, Action.ATOMIC, Action.COLLECTIVE)
        decisive += [each.guard, each.base] if only_carries else each.reads()
        if each.form.spelling.opcode in _ARITHMETIC:
            summed.update(each.sources())
    data = summed - affecting(decisive, operations)
    return [load for load in loads if data.issuperset(load.writes())]


def widened_loads(blocks: list[BasicBlock], scalars: bool) -> Iterator[tuple[Operation, dict[str, int]]]:
    """Loads that may take in more than the program asked for, and the fields of their `Mode` that say so."""
    operations = operations_of(blocks)
    loads = [each for each in operations if each.form.action == Action.LOAD and (scalars or each.destinations > 1)]
    if not loads:
        return
    stored: set[int] = set()
    used: set[int] = set()
    for each in operations:
        is_store = each.form.action == Action.STORE
        used.update([each.base] if is_store else each.reads())
        stored.update(each.sources() if is_store else ())
    for load in loads:
        idle = [(1 << index, value in stored) for index, value in enumerate(load.writes()) if value not in used]
        copied, unused = (sum(bit for bit, is_stored in idle if is_stored == wanted) for wanted in (True, False))
        if idle and unused != (1 << load.destinations) - 1:
            yield load, {"copied_elements": copied, "unused_elements": unused}
