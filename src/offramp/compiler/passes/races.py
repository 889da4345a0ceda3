"""Refuses the sharing mistakes that C compilers accept: races on shared scalars, and dependences in parallel loops.

Only what is sure to be a mistake is refused. The rest is the user's claim.
"""

from collections.abc import Iterator

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import Array
from offramp.compiler.ir.values import Const, Expr, Op, Var
from offramp.compiler.passes.dependence import Access, accesses, conflicting, constant_distance, distinct
from offramp.compiler.passes.polynomials import Polynomial
from offramp.compiler.passes.trace import Trace, derived, ranges
from offramp.core.errors import CompileError

# A dependence across more iterations than this may be meant for a shorter loop. It is tested at run time.
MAX_REFUSED_DISTANCE = 16


def check_races(body: ir.Body, enclosing: tuple[ir.Region, ...] = ()) -> None:
    for statement in body:
        if isinstance(statement, ir.Region) and statement.count != Const(1):
            for variable in statement.shared:
                _check_scalar(statement, variable)
        if isinstance(statement, ir.Spread) and (enclosing or statement.levels == ir.Level.LANE):
            _LoopCheck(statement, enclosing).run()
        for inner in walk.bodies(statement):
            check_races(inner, (*enclosing, statement) if isinstance(statement, ir.Region) else enclosing)


def _unsynchronised(body: ir.Body, level: ir.Level) -> Iterator[ir.Statement]:
    """Every statement in order, less the ends of reductions at this level."""
    for statement in body:
        yield statement
        if not (isinstance(statement, ir.Reduce) and level in statement.levels):
            for inner in walk.bodies(statement):
                yield from _unsynchronised(inner, level)


def _check_scalar(region: ir.Region, variable: Var) -> None:
    name, statements = variable.name, list(_unsynchronised(region.body, region.level))
    writes = [statement for statement in statements if variable in walk.targets(statement)]
    if not writes:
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
        fix = f"add '{clause}'; or 'shared({name})', if you know that it is safe"
        return CompileError(f"'{name}' is shared, and {mistake}", culprit.span, fix)

    from_itself = derived(region.body, lambda statement: False, [variable])
    for write in writes:
        if walk.uses(write) & from_itself:
            raise refuse(write, "several threads update it at once", f"reduction({_operator_of(write)}: {name})")
    written = None
    for statement in statements:
        if written and variable in walk.uses(statement) | frozenset(
            walk.assigned([statement]) if isinstance(statement, ir.Reduce) else ()
        ):
            raise refuse(written, "several threads use it as a temporary", f"private({name})")
        written = statement if statement in writes else None if isinstance(statement, ir.Barrier) else written
    for loop in walk.find(region.body, ir.Spread):
        trace = Trace(loop.body, loop.counters)
        stores = [step for step in trace.steps if step.original in writes]
        for step in stores:
            value, first = walk.operands(step.traced), walk.operands(stores[0].traced)
            if not (
                isinstance(step.traced, ir.Assign) and value == first and trace.is_invariant(walk.uses(step.traced))
            ):
                clause = f"reduction(max: {name})' or 'private({name})"
                raise refuse(step.original, "this loop gives it a value that depends on the iteration", clause)


def _operator_of(write: ir.Statement) -> str:
    match write:
        case ir.Assign(_, Op("select", (Op("lt", (smaller, _)), chosen, _))):
            return "min" if smaller == chosen else "max"
        case ir.Assign(_, Op(name)):
            return {"mul": "*", "min": "min", "max": "max", "and": "&", "or": "|", "xor": "^"}.get(name, "+")
    return "+"


class _LoopCheck:
    def __init__(self, loop: ir.Spread, enclosing: tuple[ir.Region, ...]) -> None:
        self.loops = ranges(loop)
        self.trace = Trace(loop.body, loop.counters)
        scope = enclosing[-1].body if enclosing else loop.body
        trusted = {array for region in enclosing for array in region.trusted}
        self.exempt = trusted.union(walk.assigned(scope))
        if enclosing and enclosing[-1].count == Const(1) and not loop.claimed:
            self.exempt |= {array for statement in walk.statements(loop.body) for array in walk.uses(statement)}
        self.by_thread = derived(scope, lambda part: any(effects.mentions(x, "context") for x in walk.operands(part)))
        self.by_data = derived(
            loop.body, lambda part: isinstance(part, ir.Load) and isinstance(part.source.type, Array)
        )

    def run(self) -> None:
        shared = [access for access in accesses(self.trace) if self._is_shared(access)]
        for write, other in conflicting(distinct(shared)):
            if write.array == other.array and (mistake := self._mistake(write, other)):
                assert isinstance(write.array, Var)
                name = write.array.name
                cause, fix = mistake
                fix += f"; or add 'shared({name})', if you know that it is safe"
                raise CompileError(cause.format(name), write.step.original.span, fix.replace("{}", name))

    def _depends_on(self, variables: frozenset[Var], sources: set[Var]) -> bool:
        return any(self.trace.origins.get(variable, variable) in sources for variable in variables)

    def _is_shared(self, access: Access) -> bool:
        if not isinstance(access.array, Var) or access.array in self.exempt or access.array in self.trace.changing:
            return False
        deciding = access.index_variables.union(*[guard.variables for guard in access.step.guards])
        bounds = frozenset().union(*[loop.start.variables | loop.stop.variables for loop in access.step.loops])
        return not self._depends_on(deciding | bounds, self.by_thread)

    def _mistake(self, write: Access, other: Access) -> tuple[str, str] | None:
        is_update = not other.writes and write.is_same_element(other)
        if is_update and self._is_chosen_by_data(write):
            return "iterations may update the same element of '{}' at once", "add 'reduction(+: {})'"
        distances = constant_distance(write, other, self.loops, self.trace)
        if distances is None:
            return None
        guards = write.step.guards + other.step.guards
        if any(distances.values()):
            if all(map(self._is_range_test, guards)) and all(self._surely_spans(*pair) for pair in distances.items()):
                cause = "this loop writes an element of '{}' that another of its iterations uses"
                return cause, "write to a second array, or take the directive off this loop"
        elif any(loop.counter not in distances and self._surely_spans(loop.counter, 1) for loop in self.loops):
            assert isinstance(write.step.traced, ir.Store)
            counters = {loop.counter for loop in self.loops} - distances.keys()
            picks_iterations = any(guard.variables & counters for guard in guards)
            if is_update and not picks_iterations:
                return "iterations of this loop update the same element of '{}'", "add 'reduction(+: {})'"
            if not guards and not self.trace.is_invariant(write.step.traced.value.variables - distances.keys()):
                cause = "iterations of this loop give different values to the same element of '{}'"
                return cause, "index it by the loop's counter, or add 'private({})'"
        return None

    def _is_chosen_by_data(self, write: Access) -> bool:
        unknowns = write.index_variables & self.trace.origins.keys()
        # As in `counts[i, k]` or `counts[i * width + k]`, each iteration may have a part of the array to itself.
        has_own_part = all(loop.counter in write.index_variables for loop in self.loops)
        return self._depends_on(frozenset(unknowns), self.by_data) and not has_own_part

    def _is_range_test(self, guard: Expr) -> bool:
        """Such as `i > 0`, which leaves neighbouring iterations in; `i % 2 == 0` does not."""
        names = {part.name for part in walk.subexpressions(guard) if isinstance(part, Op)}
        return self.trace.origins.keys().isdisjoint(guard.variables) and names <= {
            "lt",
            "le",
            "add",
            "sub",
            "shape",
            "convert",
            "select",
            "xor",
        }

    def _surely_spans(self, counter: Var, distance: int) -> bool:
        loop = next(loop for loop in self.loops if loop.counter is counter)
        count = (Polynomial.of(loop.stop) - Polynomial.of(loop.start)).constant
        return abs(distance) <= MAX_REFUSED_DISTANCE if count is None else abs(distance) < count
