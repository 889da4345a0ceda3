"""Puts what the engine found into words: what happened, to which memory, and where each thread concerned was."""

import itertools
import linecache
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from offramp.core.errors import DeviceError
from offramp.vgpu import inspection
from offramp.vgpu.engine.code import SHARED_SLOT_BITS, WINDOW_BITS, Action, Space
from offramp.vgpu.engine.state import Block, Problem, Status
from offramp.vgpu.errors import Fault
from offramp.vgpu.isa.special import Triple
from offramp.vgpu.loader.program import Program
from offramp.vgpu.ptx.syntax import Function

_VERBS = {Action.LOAD: "read", Action.STORE: "write", Action.ATOMIC: "atomic update"}
_LISTED_PLACES = 6

# For each problem: its kind, what happened, and what the first and the second thread did.
_WORDING = {
    Problem.OUTSIDE: ("out-of-bounds", "{access} at {place}", "by", ""),
    Problem.WRONG_SPACE: (
        "out-of-bounds",
        "{access} at {place}, which is not in the instruction's state space",
        "by",
        "",
    ),
    Problem.READ_ONLY: ("out-of-bounds", "{access} at {place}, which is read-only", "by", ""),
    Problem.BAD_FREE: ("out-of-bounds", "free of {place}, which is not a live block from malloc", "by", ""),
    Problem.BAD_CALL: (
        "out-of-bounds",
        "call of {value:#x}, which is no function that takes these arguments",
        "by",
        "",
    ),
    Problem.BAD_SWITCH: ("out-of-bounds", "index {value} is beyond the list of branch targets", "in", ""),
    Problem.STACK_OVERFLOW: ("out-of-bounds", "stack overflow: a thread has {stack} bytes", "in", ""),
    Problem.MISALIGNED: ("misaligned", "{access} at {place}, which is not a multiple of that size", "by", ""),
    Problem.UNINITIALIZED: ("uninitialized", "{access} at {place}, which nothing has written", "by", ""),
    Problem.RACE: ("race", "nothing orders two accesses to {place}", "{verb} by", "earlier {other_verb} by"),
    Problem.SPLIT_BARRIER: (
        "divergence",
        "threads that must meet at one barrier are at different ones",
        "one is",
        "another is",
    ),
    Problem.SKIPPED_BARRIER: (
        "divergence",
        "some threads of the block went round a barrier",
        "reached by",
        "skipped by",
    ),
    Problem.BAD_BARRIER: (
        "divergence",
        "a barrier's number must be below 16, and its count a multiple of 32",
        "in",
        "",
    ),
    Problem.OUTSIDE_OWN_MASK: ("divergence", "a lane is not in its own member mask, {value:#010x}", "in", ""),
    Problem.NOT_TOGETHER: (
        "divergence",
        "lanes {lanes} of the mask {value:#010x} are elsewhere; before sm_70 all must execute it together",
        "in",
        "",
    ),
    Problem.UNDEFINED_VALUE: (
        "divergence",
        "a value is used that a shuffle read from an absent lane",
        "used by",
        "the shuffle did not include",
    ),
    Problem.TRAP: ("trap", "the kernel executed a trap", "in", ""),
}

_WAITS = {Status.AT_BARRIER: "at a barrier", Status.AT_COLLECTIVE: "for the rest of their mask"}


class Reporter:
    def __init__(
        self,
        program: Program,
        kernel: Function,
        launch: Any,
        block: Triple,
        describe: Callable[[int], str | None] | None,
    ) -> None:
        self.program = program
        self.kernel = kernel
        self.launch = launch
        self.block = block
        self.describe = describe

    def fault(self, finding: Any) -> DeviceError:
        if finding.problem == Problem.OUT_OF_MEMORY:
            return DeviceError(f"the host ran out of memory while it ran kernel '{self.kernel.name}'")
        if finding.problem == Problem.STUCK:
            return self._stuck(inspection.view(Block, finding.value))
        kind, what, first, second = _WORDING[finding.problem]
        form = self.program.operation_at(finding.instruction)[0].form
        facts = {
            "value": finding.value % 2**64,
            "stack": self.launch.stack_size,
            "lanes": _ranges(inspection.members(finding.lanes)),
        }
        if form.action in _VERBS:
            size = form.spelling.types[0].size * form.spelling.vector
            facts |= {"verb": _VERBS[form.action], "access": f"{_VERBS[form.action]} of {_bytes(size)}"}
        if "{place}" in what:
            facts["place"] = self._place(finding.value % 2**64)
        calls = itertools.takewhile(bool, finding.calls)
        lines = [
            f"{first.format(**facts)} {self._thread(finding.block, finding.thread)}",
            *self._trace([finding.instruction, *calls]),
        ]
        if second:
            other = self.program.operation_at(finding.other_instruction)[0].form.action
            role = second.format(other_verb=other and _VERBS.get(other))
            lines.append(f"{role} {self._thread(finding.other_block, finding.other_thread)}")
            lines += self._trace([finding.other_instruction])
        return self._make(kind, what.format(**facts), lines)

    def at_path(self, warp: Any, path: Any, lane: int, kind: str, what: str) -> Fault:
        thread = self._thread(inspection.view(Block, warp.block).number, warp.first_thread + lane)
        return self._make(kind, what, [f"in {thread}", *self._trace(_instructions(path))])

    def spinning(self) -> Fault:
        launch = self.launch
        lines = self._whereabouts(inspection.blocks(launch))
        if unstarted := launch.block_count - launch.started:
            lines.append(
                f"{unstarted} more blocks cannot start until one of the {launch.resident_count} that fit has finished"
            )
        if not launch.independent and any(line.startswith("waiting to rejoin") for line in lines):
            lines.append("before sm_70, lanes that spin keep the rest of their warp from running")
        return self._make("deadlock", "threads spin for ever, and nothing changes what they wait for", lines)

    def _stuck(self, block: Any) -> Fault:
        statuses = {path.status for warp in inspection.warps(self.launch, block) for path in inspection.paths(warp)}
        if Status.AT_COLLECTIVE in statuses:
            return self._make(
                "divergence", "lanes wait at a warp operation for others that never come", self._whereabouts([block])
            )
        return self._make("deadlock", "threads wait at barriers that can never complete", self._whereabouts([block]))

    def _make(self, kind: str, what: str, lines: list[str]) -> Fault:
        return Fault(kind, "\n  ".join([f"{kind} in kernel '{self.kernel.name}': {what}", *lines]))

    # Threads and code

    def _thread(self, block: int, thread: int) -> str:
        return f"block {_coordinates(block, self.launch.grid)}, thread {_coordinates(thread, self.block)}"

    def _whereabouts(self, blocks: Iterable[Any]) -> list[str]:
        """Where threads are, with those at one place together."""
        groups: dict[tuple[str, tuple[int, ...]], list[tuple[int, int]]] = defaultdict(list)
        for block in blocks:
            for warp in inspection.warps(self.launch, block):
                for path in inspection.paths(warp):
                    doing = f"waiting {_WAITS[path.status]}" if path.status in _WAITS else "spinning"
                    if doing == "spinning" and not self.program.is_in_loop(_instructions(path)):
                        doing = "waiting to rejoin"
                    threads = [(block.number, warp.first_thread + lane) for lane in inspection.members(path.lanes)]
                    groups[doing, tuple(_instructions(path))] += threads
        lines = []
        for (doing, instructions), threads in itertools.islice(groups.items(), _LISTED_PLACES):
            others = f", and {len(threads) - 1} more" if len(threads) > 1 else ""
            lines += [f"{doing}: {self._thread(*min(threads))}{others}", *self._trace(instructions)]
        return lines

    def _trace(self, instructions: Iterable[int]) -> list[str]:
        """The lines of an instruction and of the calls that led to it."""
        lines: list[str] = []
        for address in instructions:
            operation, unit = self.program.operation_at(address)
            if unit.is_built_in:
                continue
            line, position = operation.statement.line, operation.statement.position
            lines.append(f"  {'called from ' if lines else ''}PTX line {line}: {unit.text(line)}")
            lead = ""
            while position and position.line:
                file = unit.files.get(position.file, "?")
                source = _source_line(file, position.line)
                lines.append(f'  {lead}File "{file}", line {position.line}' + (source and f": {source}"))
                position, lead = position.inlined_at, "inlined at "
        return lines

    # Memory

    def _place(self, address: int) -> str:
        space, offset = divmod(address, 1 << WINDOW_BITS)
        if space == Space.SHARED:
            slot = (offset + (1 << SHARED_SLOT_BITS - 1)) >> SHARED_SLOT_BITS  # the nearest
            if variable := self.program.shared_variables(self.kernel).get(slot):
                size = inspection.array(int, self.launch.shared_sizes, slot + 1)[slot]
                name = f"{'' if variable.is_defined else 'dynamic '}shared array '{variable.name}'"
                return _within(offset - (slot << SHARED_SLOT_BITS), size, name)
        if Space.SHARED <= space <= Space.PARAM:
            return f"{Space(space).name.lower()} address {offset:#x}"
        if not (extent := self.program.symbols.memory.nearest(address)):
            return f"address {address:#x}" + (" (a null pointer?)" if address < 1 << 16 else " (not device memory)")
        names = {start: f"variable '{variable.name}'" for variable, start in self.program.symbols.addresses.items()}
        name = names.get(extent.start, "a freed allocation" if extent.is_freed else "an allocation")
        where = f"address {address:#x}, {_within(address - extent.start, extent.size, name)}"
        described = self.describe and not extent.is_freed and self.describe(address)
        return f"{described} ({where})" if described else where


def _instructions(path: Any) -> list[int]:
    return [path.next, *(frame.call for frame in inspection.frames(path) if frame.call)]


def _source_line(file: str, line: int) -> str:
    """PTX can name anything as a file, a pipe or a device included."""
    return linecache.getline(file, line).strip() if file in linecache.cache or os.path.isfile(file) else ""


def _coordinates(number: int, sizes: Any) -> str:
    return str((number % sizes[0], number // sizes[0] % sizes[1], number // sizes[0] // sizes[1]))


def _bytes(count: int) -> str:
    return f"{count} byte{'s' * (count != 1)}"


def _within(offset: int, size: int, name: str) -> str:
    return f"offset {offset} in {name} of {_bytes(size)}"


def _ranges(numbers: list[int]) -> str:
    runs = (
        [number for _, number in run]
        for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    )
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
