"""Lays out a function's blocks so that lanes which are behind are always at lower addresses.

The order is topological, with each loop in one piece. Every way back to a loop's start goes through one latch at
its end, where the lanes of an iteration therefore meet. This is Bourdoncle's weak topological order.
"""

import random
from collections import defaultdict
from collections.abc import Callable

from offramp.vgpu.engine.code import Action
from offramp.vgpu.errors import PTXError
from offramp.vgpu.loader.operations import BasicBlock, Operation

_BARRIER_BITS = 63
_DEEPEST_LOOP = 100

Component = list[BasicBlock]


def lay_out(
    entry: BasicBlock, is_kernel: bool, seed: int, make_latch: Callable[[Operation], Operation]
) -> list[BasicBlock]:
    """The blocks that can be reached, in order. A seed shuffles those that could come in either order."""
    shuffle = random.Random(seed).shuffle if seed else list.reverse

    def order(components: list[Component], depth: int) -> list[BasicBlock]:
        if depth > _DEEPEST_LOOP:
            raise PTXError("loops are nested too deeply")
        blocks = []
        for component in components:
            header = component[0]
            if len(component) == 1 and header not in header.successors:
                blocks.append(header)
                continue
            latch = BasicBlock([make_latch(header.operations[0])], is_in_loop=True)
            for block in component:
                block.is_in_loop = True
                block.operations[-1].targets = tuple(latch if each is header else each for each in block.successors)
            blocks += order(_components(header, {*component, latch}, shuffle), depth + 1)
            latch.operations[0].targets = (header,)
        return blocks

    outermost = _components(entry, None, shuffle)
    if is_kernel:
        _mark_barriers(outermost)
    return _exits_first(order(outermost, 0), (Action.EXIT, Action.RETURN) if is_kernel else (Action.EXIT,))


def _exits_first(blocks: list[BasicBlock], exits: tuple[Action, ...]) -> list[BasicBlock]:
    """Lanes with nothing left to do but exit go first, so that a warp operation does not miss them."""
    leaving: set[BasicBlock] = set()
    for block in reversed(blocks):
        action = block.operations[0].form.action
        if action in exits or (action == Action.BRANCH and leaving.issuperset(block.successors)):
            leaving.add(block)
    return sorted(blocks, key=lambda block: block not in leaving)


def _components(
    entry: BasicBlock, within: set[BasicBlock] | None, shuffle: Callable[[list[BasicBlock]], None]
) -> list[Component]:
    """Kosaraju's algorithm: strongly connected components in topological order, each starting where it is entered."""
    predecessors = defaultdict(list)
    finished, seen = [], {entry}

    def successors(block: BasicBlock) -> list[BasicBlock]:
        found = [each for each in block.successors if within is None or each in within]
        for each in found:
            predecessors[each].append(block)
        shuffle(found)
        return found

    trail = [(entry, successors(entry))]
    while trail:
        block, untried = trail[-1]
        if not untried:
            finished.append(trail.pop()[0])
        elif (following := untried.pop()) not in seen:
            seen.add(following)
            trail.append((following, successors(following)))

    components = []
    for root in reversed(finished):
        if root in seen:
            seen.remove(root)
            components.append([root])
            for block in components[-1]:  # it grows as we go
                found = dict.fromkeys(each for each in predecessors[block] if each in seen)
                seen.difference_update(found)
                components[-1] += found
    return components


def _mark_barriers(components: list[Component]) -> None:
    """Gives each aligned barrier a bit, and each write the bits of the barriers that it follows and cannot lead to.

    A thread that makes such a write while others wait at the barrier has gone round it.
    """
    passed: dict[BasicBlock, int] = defaultdict(int)
    count = 0
    for component in components:
        before = 0
        for block in component:
            before |= passed[block]
        after = before
        for operation in (operation for block in component for operation in block.operations):
            action = operation.form.action
            if action in (Action.STORE, Action.ATOMIC):
                operation.barriers = before
            elif action == Action.BARRIER and operation.form.spelling.is_aligned and count < _BARRIER_BITS:
                operation.barriers = 1 << count
                after |= operation.barriers
                count += 1
        for block in component:
            for successor in block.successors:
                passed[successor] |= after
