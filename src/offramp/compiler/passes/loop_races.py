"""Refuses a parallel loop whose iterations are sure to depend on each other through an array."""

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


class LoopCheck:
    """`exposed` are those of the loop's statements that nothing synchronises."""

    def __init__(self, loop: ir.Spread, enclosing: tuple[ir.Region, ...], exposed: set[ir.Statement]) -> None:
        self.loops, self.body = ranges(loop), loop.body
        # A mistake is one on the usual path. `total += row` stores elsewhere only if the two arrays overlap.
        usual = walk.rewrite(loop.body, lambda part: part.otherwise if isinstance(part, ir.If) and part.rare else None)
        self.trace = Trace(usual, loop.counters)
        self.exposed = exposed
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
        shared = [
            access
            for access in accesses(self.trace)
            if access.step.original in self.exposed and self._is_shared(access)
        ]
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
            by_iteration = derived(self.body, lambda part: False, counters)
            if not guards and self._depends_on(write.step.traced.value.variables, by_iteration):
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
