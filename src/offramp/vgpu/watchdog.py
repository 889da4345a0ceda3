"""Tells a kernel that spins for ever from one that only takes long.

While memory does not change, a warp's future depends only on where its paths are, on its local memory, and on the
registers that steer its loops. If every warp comes back to a state that it has been in since the last change, none
will ever do anything new. A register that merely counts the turns of a spin does not steer it.

A spin may also change memory. If its loops look only at fixed addresses, all of memory that matters to them shows in
their steering registers, so they too are hopeless once they have repeated for a long time.
"""

import ctypes
from collections import defaultdict
from typing import Any

import numpy as np

from offramp.vgpu import inspection
from offramp.vgpu.engine.code import Routine
from offramp.vgpu.loader.program import Body, Program

_REMEMBERED_STATES = 1000  # of one warp
# While memory changes: the instructions between two looks, and how many looks in a row must show nothing new.
_INTERVAL = 1 << 21
_LOOKS = 4


class Watchdog:
    def __init__(self, program: Program, launch: Any, tally: Any) -> None:
        self.program = program
        self.launch = launch
        self.tally = tally
        self.patience = launch.patience
        self.progress = self.changes = self.next_look = self.repeats = 0
        self.seen: dict[int, set[int]] = defaultdict(set)
        self.is_quiet = False  # whether all that has been seen was since the last change

    def is_hopeless(self) -> bool:
        """To be asked after each slice."""
        launch, now = self.launch, self.tally.warp_instructions
        is_quiet, self.changes = launch.changes == self.changes, launch.changes
        if launch.progress != self.progress:
            self.progress, launch.patience, self.next_look = launch.progress, self.patience, now + _INTERVAL
            self._forget()
            return False
        if not is_quiet and now < self.next_look:
            self.is_quiet = False
            return False
        if is_quiet and not self.is_quiet:
            self._forget()
        self.is_quiet, self.next_look = is_quiet, now + _INTERVAL
        warps = [warp for block in inspection.blocks(launch) for warp in inspection.warps(launch, block)]
        has_repeated = [self._repeats(warp) for warp in warps]
        self.repeats = self.repeats + 1 if all(has_repeated) else 0
        if not (self.repeats if is_quiet else self.repeats >= _LOOKS and all(map(self._watches_fixed_places, warps))):
            return False
        if launch.patience == 0 and (launch.resident_count == launch.capacity or launch.started == launch.block_count):
            return True
        # Before giving up, let in every block that fits, and give every path its turn.
        launch.patience, launch.resident_wanted = 0, launch.capacity
        self._forget()
        return False

    def _forget(self) -> None:
        self.seen.clear()
        self.repeats = 0

    def _repeats(self, warp: Any) -> bool:
        seen, state = self.seen[ctypes.addressof(warp)], self._state(warp)
        if state in seen:
            return True
        if len(seen) == _REMEMBERED_STATES:
            seen.clear()
        seen.add(state)
        return False

    def _body(self, frame: Any) -> Body:
        return self.program.bodies[int(inspection.view(Routine, frame.routine).number)]

    def _watches_fixed_places(self, warp: Any) -> bool:
        frames = (frame for path in inspection.paths(warp) for frame in inspection.frames(path))
        return all(self._body(frame).loops.watch_fixed_places for frame in frames)

    def _state(self, warp: Any) -> int:
        parts: set[object] = set()
        for path in inspection.paths(warp):
            calls = []
            for frame in inspection.frames(path):
                size = inspection.view(Routine, frame.routine).register_bytes
                words = np.frombuffer(
                    inspection.array(np.uint32, inspection.register(frame, -size), size // 4), np.uint32
                )
                calls.append((frame.call, words[self._body(frame).steering_words].tobytes()))
            parts.add((path.next, path.lanes, *calls))
        if min(warp.stack_tops) < self.launch.stack_size:
            for lane in inspection.members(warp.live):
                origin, used = inspection.stack(self.launch, warp, lane)
                parts.add((lane, ctypes.string_at(origin + used.start, len(used))))
        return hash(frozenset(parts))
