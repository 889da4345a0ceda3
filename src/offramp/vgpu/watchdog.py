"""Tells a kernel that spins for ever from one that only takes long.

While memory does not change, a warp's future depends only on where its paths are, on its local memory, and on the
registers that steer its loops. If every warp comes back to a state that it has been in since the last change, none
will ever do anything new. A register that merely counts the turns of a spin does not steer it.
"""

import ctypes
from collections import defaultdict
from typing import Any

from offramp.vgpu import inspection
from offramp.vgpu.engine.code import Routine
from offramp.vgpu.loader.program import Program

_MEMORY = 1000  # states of one warp


class Watchdog:
    def __init__(self, program: Program, launch: Any) -> None:
        self.program = program
        self.launch = launch
        self.changes = -1
        self.seen: dict[int, set[int]] = defaultdict(set)
        self.patience = launch.patience

    def is_hopeless(self) -> bool:
        """To be asked after each slice."""
        launch = self.launch
        if launch.changes != self.changes:
            self.changes, launch.patience = launch.changes, self.patience
            self.seen.clear()
            return False
        warps = [warp for block in inspection.blocks(launch) for warp in inspection.warps(launch, block)]
        if not all([self._repeats(warp) for warp in warps]):  # noqa: C419 (every warp's state must be recorded)
            return False
        if launch.patience == 0 and launch.resident_count == min(
            launch.capacity, launch.resident_count + launch.block_count - launch.started
        ):
            return True
        # Before giving up, let in every block that fits, and give every path its turn.
        launch.patience, launch.resident_wanted = 0, launch.capacity
        self.seen.clear()
        return False

    def _repeats(self, warp: Any) -> bool:
        seen, state = self.seen[ctypes.addressof(warp)], self._state(warp)
        if state in seen:
            return True
        if len(seen) == _MEMORY:
            seen.clear()
        seen.add(state)
        return False

    def _state(self, warp: Any) -> int:
        parts: set[object] = set()
        for path in inspection.paths(warp):
            calls = []
            for frame in inspection.frames(path):
                body = self.program.bodies[inspection.view(Routine, frame.routine).number]
                registers = (
                    ctypes.string_at(inspection.register(frame, operand), size) for operand, size in body.steering
                )
                calls.append((frame.call, b"".join(registers)))
            parts.add((path.next, path.lanes, *calls))
        if min(warp.stack_tops) < self.launch.stack_size:
            for lane in inspection.members(warp.live):
                origin, used = inspection.stack(self.launch, warp, lane)
                parts.add((lane, ctypes.string_at(origin + used.start, len(used))))
        return hash(frozenset(parts))
