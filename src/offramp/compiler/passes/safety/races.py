"""Refuses the sharing mistakes that C compilers accept: races on shared scalars, and dependences in parallel loops.

Only what is sure to be a mistake is refused. The rest is the user's claim.
"""

import itertools
from collections.abc import Iterator, Sequence

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.build import offset
from offramp.compiler.ir.liveness import inputs
from offramp.compiler.ir.types import Array, Pointer
from offramp.compiler.ir.values import FALSE, Const, Expr, Op, Var, op, uncast
from offramp.compiler.passes.analysis.trace import Trace, dependents
from offramp.compiler.passes.safety.loop_races import LoopCheck
from offramp.core.errors import CompileError
from offramp.core.layouts import Context
from offramp.core.native import fields
from offramp.devlib import locks, tasks

_SYNCHRONISED = (ir.Exclusive, ir.Atomic, ir.Task)  # sections and tasks have rules of their own


def check_races(body: ir.Body, enclosing: tuple[ir.Region, ...] = (), partials: frozenset[Var] = frozenset()) -> None:
    """`partials` are the arrays that stand for a reduction's."""
    for statement in body:
        if isinstance(statement, ir.Privatize):
            partials |= {statement.target}
        if isinstance(statement, ir.Region) and statement.count != Const(1):
            for variable in statement.shared:
                _check_scalar(statement, variable)
        if isinstance(statement, ir.Exclusive) and statement.why is ir.Exclusion.ALREADY:
            match statement.body:
                case [ir.Spread(max_lanes=safe_length) as loop] if safe_length:  # the user vouches for its distances
                    check_races(loop.body, enclosing, partials)
                    continue
        if isinstance(statement, ir.Spread) and not statement.is_proved:
            exposed = () if sets_locks(statement.body) else _unsynchronised(statement.body, ir.Level(0))
            own = partials if statement.levels == ir.Level.LANE else frozenset()
            LoopCheck(statement, enclosing, {part for part in exposed if own.isdisjoint(walk.uses(part))}).run()
        for inner in walk.bodies(statement):
            check_races(inner, (*enclosing, statement) if isinstance(statement, ir.Region) else enclosing, partials)


def _unsynchronised(body: ir.Body, level: ir.Level) -> Iterator[ir.Statement]:
    """Every statement in order, less what only one thread runs at a time."""
    for statement in body:
        if not isinstance(statement, ir.Atomic):
            yield statement
        takes_turns = isinstance(statement, ir.Reduce) and bool(level & statement.levels)
        if not (takes_turns or isinstance(statement, _SYNCHRONISED)):
            for inner in walk.bodies(statement):
                yield from _unsynchronised(inner, level)


def branches_for_one(region: ir.Region) -> Iterator[tuple[Expr, ir.If]]:
    """Each test such as `thread == 0` or `i == n - 1`, with the number of the thread, team or iteration it picks."""
    trace = Trace(region.body)
    conjunctions = _conjunctions(trace)
    divided = (loop for loop in walk.find(region.body, ir.Spread) if region.level & loop.levels)
    counters = {counter for loop in divided for counter in loop.counters}
    _, distance, _ = fields(Context)["thread_num" if region.level == ir.Level.THREAD else "team_num"]
    place = offset(op("context", type=Pointer(Context)), distance)
    numbers = {load.target for load in walk.find(region.body, ir.Load) if uncast(load.source) == place}
    numbers = {unknown for unknown, origin in trace.origins.items() if origin in numbers}
    for step in trace.steps:
        match step.traced, step.original:
            case ir.If(condition), ir.If() as branch:
                for picked, wanted in _equalities(condition, conjunctions):
                    is_one = picked in numbers or counters & {loop.counter for loop in step.loops} == {picked}
                    if is_one and trace.is_invariant(wanted.variables):
                        yield wanted, branch


def _conjunctions(trace: Trace) -> dict[Var, list[Expr]]:
    """Both sides of each `and` that takes a branch to compute."""
    values = {step.original: step.traced.value for step in trace.steps if isinstance(step.traced, ir.Assign)}
    sides = {}
    for step in trace.steps:
        match step.original:
            case ir.If(test, [ir.Assign(result, kept) as left], [*_, ir.Assign(same) as right]):
                if result is same and not result.name and kept.type == test.type and test == ~kept:
                    sides[result] = [values[left], values[right]]
    return {unknown: sides[origin] for unknown, origin in trace.origins.items() if origin in sides}


def _equalities(condition: Expr, conjunctions: dict[Var, list[Expr]]) -> Iterator[tuple[Expr, ...]]:
    """The pairs that are equal where a condition holds, each both ways round."""
    parts: Sequence[Expr] = ()
    match condition:
        case Op("eq", sides):
            yield from itertools.permutations(map(uncast, sides))
        case Op("and", operands) if condition.type.kind == "b":
            parts = operands
        case Op("select", (test, kept, right)) if kept.type == test.type and test == ~kept:
            parts = kept, right
        case Var():
            parts = conjunctions.get(condition, ())
    for part in parts:
        yield from _equalities(part, conjunctions)


def _done_by_one(region: ir.Region, variable: Var) -> set[ir.Statement]:
    """What a single chosen thread, team or iteration does, if no other is chosen to assign the variable."""
    branches: dict[Expr, ir.Body] = {}
    for wanted, branch in branches_for_one(region):
        if variable in walk.assigned(branch.then):
            branches.setdefault(wanted, []).extend(branch.then)
    chosen = [set(walk.statements(body)) for body in branches.values()]
    return chosen[0] if chosen and all(each == chosen[0] for each in chosen) else set()


def _check_scalar(region: ir.Region, variable: Var) -> None:
    for_one = _done_by_one(region, variable)
    name = variable.name
    statements = [part for part in _unsynchronised(region.body, region.level) if part not in for_one]
    writes = [statement for statement in statements if variable in walk.targets(statement)]
    _check_sections(region, variable)
    # Threads under a lock that they set themselves are taken to hold the right one.
    if not writes or sets_locks(region.body):
        return
    if isinstance(variable.type, Array):
        cause = f"'{name}' is shared by the threads of this region, so they cannot each make it a different array"
        raise CompileError(cause, writes[0].span, f"add 'firstprivate({name})', or assign it outside the region")
    if variable in region.trusted:
        return
    is_reduced = any(variable in walk.assigned(reduce.body) for reduce in walk.find(region.body, ir.Reduce))
    values = {write.value if isinstance(write, ir.Assign) else None for write in writes}
    if len(values) == 1 and isinstance(next(iter(values)), Const) and not is_reduced:
        return  # a flag

    def refuse(culprit: ir.Statement, mistake: str, clause: str) -> CompileError:
        otherwise = f"'shared({name})', if you know that it is safe" if region.takes_word else "use 'atomic'"
        where = " to 'teams'" if region.takes_word and region.level == ir.Level.TEAM else ""
        fix = f"add '{clause}'{where}; or {otherwise}"
        return CompileError(f"'{name}' is shared, and {mistake}", culprit.span, fix)

    from_itself = dependents(region.body, [variable])
    for write in writes:
        if walk.uses(write) & from_itself:
            raise refuse(write, "several threads update it at once", f"reduction({_operator_of(write)}: {name})")
    written = None
    for statement in statements:
        is_folded_into = isinstance(statement, ir.Reduce) and variable in walk.assigned([statement])
        if written and (variable in walk.uses(statement) or is_folded_into):
            if is_reduced:
                cause = f"'{name}' is shared, and every thread sets it while others reduce into it"
                fix = "set it under 'single', or before the region" if region.takes_word else "set it before the loop"
                raise CompileError(cause, written.span, fix)
            raise refuse(written, "several threads use it as a temporary", f"private({name})' or 'lastprivate({name})")
        if statement in writes:
            written = statement
        elif isinstance(statement, ir.Barrier):
            written = None
    for loop in walk.find(region.body, ir.Spread):
        by_iteration = dependents(loop.body, loop.counters)
        stores = [statement for statement in walk.statements(loop.body) if statement in writes]
        is_contested = len({tuple(walk.operands(store)) for store in stores}) > 1 and variable in by_iteration
        for store in stores:
            if is_contested or walk.uses(store) & by_iteration:
                clause = f"lastprivate({name})', 'reduction(max: {name})' or 'private({name})"
                raise refuse(store, "this loop gives it a value that depends on the iteration", clause)


def sets_locks(body: ir.Body) -> bool:
    return any(effects.calls(part, locks.acquire) for part in walk.reachable(body))


def _waits_for_tasks(statement: ir.Statement) -> bool:
    is_join = isinstance(statement, ir.Barrier | ir.Region)
    return is_join or effects.calls(statement, tasks.wait_for_children, tasks.end_group)


def _own_statements(body: ir.Body) -> list[ir.Statement]:
    """Less those under `critical` and `atomic`, and those of inner tasks."""
    found = []
    for statement in body:
        if not (isinstance(statement, ir.Atomic | ir.Task) or getattr(statement, "why", None) is ir.Exclusion.CRITICAL):
            found += [statement, *(part for inner in walk.bodies(statement) for part in _own_statements(inner))]
    return found


def _update_in(body: ir.Body, variable: Var) -> ir.Statement | None:
    """A statement that gives the variable a value that depends on its old one, or that is then read back."""
    if sets_locks(body):
        return None
    if variable not in inputs(body):
        own = _own_statements(body)
        writes = (part for part in own if variable in walk.targets(part) and walk.uses(part))
        return next(writes, None) if any(variable in walk.uses(part) for part in own) else None
    from_itself = dependents(body, [variable])
    return next(
        (part for part in _own_statements(body) if variable in walk.targets(part) and walk.uses(part) & from_itself),
        None,
    )


def _check_sections(region: ir.Region, variable: Var) -> None:
    for body in (region.body, *(inner for part in walk.statements(region.body) for inner in walk.bodies(part))):
        for is_between_barriers, stretch in itertools.groupby(body, lambda part: not isinstance(part, ir.Barrier)):
            branches = [part.then for part in stretch if is_between_barriers and isinstance(part, ir.If)]
            sections = [
                part.body
                for then in branches
                for part in then
                if isinstance(part, ir.Exclusive) and part.why is ir.Exclusion.SECTION
            ]
            writers = [section for section in sections if variable in walk.assigned(section)]
            if len(writers) < 2 or variable in region.trusted:
                continue
            for section in writers:
                reads = any(variable in walk.uses(part) for part in _own_statements(section))
                writes = [part for part in _own_statements(section) if variable in walk.targets(part)]
                if reads and writes and not sets_locks(section):
                    name = variable.name
                    fix = f"add 'reduction({_operator_of(writes[0])}: {name})' or 'private({name})', or use 'critical'"
                    raise CompileError(
                        f"'{variable.name}' is shared, and several sections use it at once", writes[0].span, fix
                    )


def check_tasks(
    body: ir.Body, is_repeated: bool = False, earlier: set[Var] | None = None, common: tuple[Var, ...] = ()
) -> None:
    """`is_repeated` says that a task here may run beside another made here. `earlier` is what running tasks update.

    `common` is what the threads share, if each of them makes the tasks here.
    """
    earlier = set() if earlier is None else earlier
    for statement in body:
        if _waits_for_tasks(statement):
            earlier.clear()
        if isinstance(statement, ir.Task) and not statement.dependences and statement.defers != FALSE:
            for variable in statement.shared:
                update = _update_in(statement.body, variable) if variable not in statement.trusted else None
                if update and (is_repeated or variable in earlier or variable in common):
                    raise _task_race(variable, update, variable in inputs(statement.body))
                earlier |= {variable} if update else set()
        if isinstance(statement, ir.Region):
            inside = statement.shared if statement.count != Const(1) else ()
        else:
            inside = () if isinstance(statement, ir.Exclusive | ir.If) else common
        for inner in walk.bodies(statement):
            waits = any(map(_waits_for_tasks, walk.statements(inner)))
            is_loop = isinstance(statement, ir.For | ir.Loop | ir.Spread)
            check_tasks(inner, not waits if is_loop else is_repeated, earlier, inside)
        if isinstance(statement, ir.Region):
            earlier.clear()


def _task_race(variable: Var, write: ir.Statement, is_update: bool) -> CompileError:
    name = variable.name
    if not is_update:
        cause = f"'{name}' is shared, and several tasks use it as a temporary"
        return CompileError(
            cause, write.span, f"add 'private({name})'; or 'shared({name})', if you know that it is safe"
        )
    fix = f"use 'atomic', 'depend(inout: {name})', 'in_reduction({_operator_of(write)}: {name})' or 'shared({name})'"
    return CompileError(f"'{name}' is shared, and several tasks update it at once", write.span, fix)


def _operator_of(write: ir.Statement) -> str:
    match write:
        case ir.Assign(_, Op("select", (Op("lt", (smaller, _)), chosen, _))):
            return "min" if smaller == chosen else "max"
        case ir.Assign(_, Op(name)):
            return {"mul": "*", "min": "min", "max": "max", "and": "&", "or": "|", "xor": "^"}.get(name, "+")
    return "+"
