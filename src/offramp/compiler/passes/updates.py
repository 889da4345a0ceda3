"""Finds `a[k] += x` where data choose `k`. Lanes may collide there, so they take turns at that and share the rest."""

from collections.abc import Iterable
from dataclasses import replace

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.passes.analysis.dependence import Access, by_element
from offramp.compiler.passes.analysis.trace import Trace

Update = tuple[Access, Access]  # its load and its store


def scattered_updates(loop: ir.For, found: list[Access], trace: Trace) -> list[Update]:
    """Those that are their array's only use in the loop, and whose order in the lanes gives the serial result."""
    updates = []
    for group in by_element(found):
        is_chosen_by_data = not trace.origins.keys().isdisjoint(group[0].index_variables)
        if not is_chosen_by_data or [access.writes for access in group] != [False, True]:
            continue
        load, store = group
        is_alone = all(other.array != load.array or other.is_other_field(load) for other in found if other not in group)
        if is_alone and not load.step.loops and _steps_of(loop.body, (load, store)):
            updates.append((load, store))
    return updates


def _steps_of(body: ir.Body, update: Update) -> ir.Body:
    """The load, the arithmetic on what it gives, and the store; nothing, if other code needs their values."""
    load, store = (access.step.original for access in update)
    homes = [
        body,
        *(inner for part in walk.statements(body) if isinstance(part, ir.If | ir.Block) for inner in walk.bodies(part)),
    ]
    home = next((home for home in homes if load in home and store in home), [])
    if not home or any(load in walk.statements(part.body) for part in walk.find(body, ir.Loop)):
        return []
    between = home[home.index(load) + 1 : home.index(store)]
    steps, values = [load], set(walk.targets(load))
    for statement in between:
        if isinstance(statement, ir.Assign) and not values.isdisjoint(walk.uses(statement)):
            steps.append(statement)
            values.add(statement.target)
    steps.append(store)
    # The steps move down to the store, past whatever else lies between.
    for position, statement in enumerate(between):
        earlier = [step for step in steps if step is load or step in between[:position]]
        needed = {variable for step in earlier for variable in walk.uses(step)}
        if statement not in steps and not needed.isdisjoint(walk.assigned([statement])):
            return []
    others = (part for part in walk.statements(body) if part not in steps)
    return steps if all(values.isdisjoint([*walk.uses(part), *walk.targets(part)]) for part in others) else []


def in_turns(loop: ir.For, updates: Iterable[Update]) -> ir.For:
    changes: dict[ir.Statement, ir.Body] = {}
    for update in updates:
        steps = _steps_of(loop.body, update)
        changes |= {step: [] for step in steps} | {steps[-1]: [ir.InTurn(steps, span=steps[-1].span)]}
    return replace(loop, body=walk.replaced(loop.body, changes)) if changes else loop
