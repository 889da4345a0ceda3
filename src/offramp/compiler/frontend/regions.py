"""OpenMP's constructs as the IR's: regions that start teams or threads, loops spread over them, and offloading."""

import ast
import dataclasses

from offramp.compiler.directives.parser import Directive, variable_of
from offramp.compiler.directives.table import Governs
from offramp.compiler.frontend import assignment, conversions, environment, expressions, loops
from offramp.compiler.frontend.directives import directive_call, locate
from offramp.compiler.frontend.liveness import assigned_names, read_names
from offramp.compiler.frontend.loops import LowerSuite
from offramp.compiler.frontend.scope import Jumps, Scope
from offramp.compiler.frontend.sequences import sequence
from offramp.compiler.frontend.sharing import Sharing, classify
from offramp.compiler.frontend.source import statements_in
from offramp.compiler.frontend.values import leaves
from offramp.compiler.frontend.variables import Binding
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.nodes import Level
from offramp.compiler.ir.types import INT, Array
from offramp.compiler.ir.values import ONE, ZERO, Const, Expr, Var, select
from offramp.core.errors import CompileError

_FORKS = {"teams": Level.TEAM, "parallel": Level.THREAD}
_SPREADS = {"distribute": Level.TEAM, "for": Level.THREAD}
_COPIES = {"to": (True, False), "from": (False, True), "alloc": (False, False)}


def lower_directive(scope: Scope, node: ast.stmt, lower_suite: LowerSuite) -> None:
    body = node.body if isinstance(node, ast.With) else []
    with scope.at(directive_call(node)):
        _check_nesting(scope, node, scope.directives[node])
        directive = _resolve_loop(scope, node, scope.directives[node])
        if directive.has("barrier"):
            scope.emit.emit(ir.Barrier())
            lower_suite(scope, body)
            return
        assert isinstance(node, ast.With)
        construct = _Construct(scope, node, directive, lower_suite)
        if directive.has("target data"):
            construct.lower_data()
        else:
            construct.lower()


def _check_nesting(scope: Scope, node: ast.stmt, directive: Directive) -> None:
    first, row = directive.constructs[0], directive.rows[0]
    outer = next((name for name in reversed(scope.enclosing) if name != "target data"), "-")
    if directive.has("target", "target data") and "target" in scope.enclosing:
        outer = "target"
    elif outer not in row.never_inside.split() and (not row.only_inside or outer in row.only_inside.split()):
        return
    fix = "put 'parallel' before it" if first == "for" else "move it out, or combine the two directives"
    raise CompileError(f"'{first}' cannot be nested in '{outer}'", locate(scope, node, first.split()[0]), fix)


def _resolve_loop(scope: Scope, node: ast.stmt, directive: Directive) -> Directive:
    """`loop` stands for whichever constructs use the levels that are still free."""
    if not directive.has("loop"):
        return directive
    outer = (*scope.enclosing, *directive.constructs[:-1])[-1:]
    inner = (scope.directives[part] for part in statements_in(node) if part in scope.directives)
    if outer == ("teams",):
        spelt = "distribute" if any(nested.has("parallel") for nested in inner) else "distribute parallel for"
    else:
        spelt = "for" if outer == ("parallel",) else "simd"
    return dataclasses.replace(directive, constructs=(*directive.constructs[:-1], *spelt.split()))


def _levels(directive: Directive, table: dict[str, Level]) -> Level:
    return Level(sum(level.value for name, level in table.items() if directive.has(name)))


class _Construct:
    """One directive and its body."""

    def __init__(self, scope: Scope, node: ast.With, directive: Directive, lower_suite: LowerSuite) -> None:
        self.scope, self.emit, self.node, self.directive, self.lower_suite = (
            scope,
            scope.emit,
            node,
            directive,
            lower_suite,
        )
        self.forks = _levels(directive, _FORKS)
        self.nest = self._loop_nest() if directive.governs is Governs.LOOP else []

    def lower_data(self) -> None:
        scope = self.scope
        region = ir.Data([], *self._maps(), self._integer("device"), self._condition("target data"))
        mapped = scope.mapped.union(self.directive.listed)
        with self.emit.into(region.body), scope.changed(jumps=None, enclosing=self._enclosing(), mapped=mapped):
            self.lower_suite(scope, self.node.body)
        self.emit.emit(region)

    def lower(self) -> None:
        scope = self.scope
        sharing = classify(scope, self.node, self.directive, assigned_names(*(loop.target for loop in self.nest)))
        scalars = [name for name in sharing.reduced if not self._is_reduced_array(name)]
        with environment.hidden(scope, sharing.discarded.intersection([*sharing.shared, *scalars])):
            for name in sorted(sharing.discarded.intersection([*sharing.shared, *scalars])):
                environment.copy_in(scope, name)
            environment.with_pinned(
                scope, self.node, [*sharing.shared, *scalars], lambda places: self._wrap(sharing, places)
            )

    def _is_reduced_array(self, name: str) -> bool:
        scope = self.scope
        if name in scope.local_names and name not in scope.variables.state:
            raise CompileError(f"'{name}' has no value to reduce into", locate(scope, self.node, name), "set it first")
        total = scope.read(name)
        is_array = isinstance(total, Expr) and isinstance(total.type, Array)
        if is_array and name in scope.rebound_names(self.node):
            cause = f"'{name}' is an array under reduction, so the name cannot be assigned"
            raise CompileError(cause, locate(scope, self.node, name), "update its elements")
        if not is_array and name not in scope.local_names:
            raise CompileError(
                f"'{name}' is not a local variable", locate(scope, self.node, name), "reduce into a local"
            )
        if not is_array and self.directive.has("for") and not self.forks and not self._is_shared_or_serial(name):
            cause = f"'{name}' is private to each thread, so 'for' has nothing to reduce it into"
            raise CompileError(
                cause, locate(scope, self.node, name), "write 'parallel for', or share it in the 'parallel'"
            )
        return is_array

    def _is_shared_or_serial(self, name: str) -> bool:
        return name in self.scope.variables.pins and "parallel" in self.scope.enclosing

    def _wrap(self, sharing: Sharing, places: dict[str, tuple[Var, ...]]) -> None:
        """Emits the construct from the outside in."""
        directive, emit = self.directive, self.emit
        shared = tuple(variable for place in places.values() for variable in place)
        trusted = tuple(leaf for name in directive.variables("shared") for leaf in self._leaves(name))
        layers: list[ir.Offload | ir.Region] = []
        if directive.has("target"):
            returned = tuple(v for name, place in places.items() if name not in sharing.discarded for v in place)
            if any(isinstance(variable.type, Array) for variable in returned):
                name = next(variable.name for variable in returned if isinstance(variable.type, Array))
                cause = f"the array name '{name}' is assigned in this offloaded region and read after it"
                raise emit.error(cause, "assign it outside, or use another name inside")
            layers.append(ir.Offload([], *self._maps(), self._integer("device"), self._condition("target"), returned))
        limit = self._count("thread_limit")
        if directive.has("teams") or limit is not None:
            count = self._count("num_teams", "teams") if directive.has("teams") else ONE
            layers.append(ir.Region(Level.TEAM, [], count, limit, shared, trusted))
        if directive.has("parallel"):
            layers.append(ir.Region(Level.THREAD, [], self._count("num_threads", "parallel"), None, shared, trusted))
        innermost = emit.body
        for layer in layers:
            with emit.into(innermost):
                emit.emit(layer)
            innermost = layer.body
        with emit.into(innermost):
            self._lower_inside(sharing)

    def _lower_inside(self, sharing: Sharing) -> None:
        scope, directive = self.scope, self.directive
        reduced_across = self.forks or (Level.THREAD if directive.has("for") else Level(0))
        outer_reductions = {} if self.forks else scope.reductions
        with (
            scope.changed(jumps=None, enclosing=self._enclosing(), reductions=outer_reductions),
            environment.private_copies(scope, sharing, scope.rebound_names(self.node), reduced_across),
        ):
            entry = scope.variables.state
            if self.nest:
                self._lower_loops(sharing)
            elif not scope.follow(self.emit.body, entry, lambda: self.lower_suite(scope, self.node.body)):
                scope.variables.state = entry  # it always raises
            scope.is_reachable = True
        if directive.has("for") and not self.forks and not directive.named("nowait"):
            self.emit.emit(ir.Barrier())

    def _enclosing(self) -> tuple[str, ...]:
        return self.scope.enclosing + self.directive.constructs

    # Loops

    def _loop_nest(self) -> list[ast.For]:
        depth = self._integer("collapse") or ONE
        if not (isinstance(depth, Const) and depth.value >= 1):
            raise self._error("collapse", "'collapse' needs a positive constant", "write collapse(2), say")
        match self.node.body:
            case [ast.For(orelse=[]) as loop]:
                nest = [loop]
            case _:
                cause = f"'{self.directive}' must hold one 'for' loop, with no 'else' and nothing beside it"
                raise self.emit.error(cause, "move other statements out of the 'with'")
        if _depth(loop) < depth.value:
            raise self._error("collapse", f"there are fewer than {depth.value} nested loops here", "collapse fewer")
        # Where inner bounds vary or statements intervene, the outer loops alone are divided.
        while len(nest) < depth.value:
            match nest[-1].body:
                case [ast.For(orelse=[]) as inner] if not read_names(inner.iter) & assigned_names(loop):
                    nest.append(inner)
                case _:
                    break
        return nest

    def _lower_loops(self, sharing: Sharing) -> None:
        scope, directive = self.scope, self.directive
        ranges = []
        for loop in self.nest:
            with scope.at(loop.iter):
                ranges.append(sequence(self.emit, expressions.lower(scope, loop.iter)))
        counters = tuple(Var(INT) for _ in self.nest)

        def lower_turn(_: Jumps) -> None:
            for loop, items, counter in zip(self.nest, ranges, counters, strict=True):
                assignment.assign_all(scope, [loop.target], items.item(counter))
            self.lower_suite(scope, self.nest[-1].body)

        turn, scope.variables.state, _ = loops.repeat(scope, self.nest[0], lower_turn, may_break=False)
        # A thread's iterations run one after another, so they may share a scratch array; and where `if` is false
        # they may depend on each other in any way.
        has_scratch = any(self._holds_array(name) for name in sharing.private | sharing.copied)
        is_claimed = directive.has("simd") or bool(self.forks & _levels(directive, _SPREADS))
        self.emit.emit(
            ir.Spread(
                _levels(directive, _SPREADS) | Level.LANE,
                counters,
                tuple(items.start for items in ranges),
                tuple(items.stop for items in ranges),
                turn,
                loops.accumulators(scope, self.nest[0]),
                claimed=is_claimed and not has_scratch and not directive.named("if"),
                span=scope.span(self.nest[0]),
            )
        )

    # Clauses

    def _error(self, word: str, cause: str, fix: str) -> CompileError:
        return CompileError(cause, locate(self.scope, self.node, word), fix)

    def _leaves(self, name: str) -> list[Expr]:
        """The IR values that a name holds, if it holds any yet."""
        binding = self.scope.variables.state.get(name)
        if name not in self.scope.local_names:
            return list(leaves(self.scope.read(name)))
        return list(leaves(binding.value)) if isinstance(binding, Binding) else []

    def _holds_array(self, name: str) -> bool:
        return any(isinstance(leaf.type, Array) for leaf in self._leaves(name))

    def _integer(self, name: str) -> Expr | None:
        for clause in self.directive.named(name):
            value = expressions.lower(self.scope, clause.arguments[0])
            with self.scope.at(clause.arguments[0]):
                return self.emit.snapshot(conversions.integer(self.emit, value, f"the argument of '{name}'"))
        return None

    def _condition(self, construct: str) -> Expr | None:
        for clause in self.directive.named("if"):
            if clause.modifier in ("", construct):
                return self.emit.snapshot(expressions.condition(self.scope, clause.arguments[0]))
        return None

    def _count(self, name: str, construct: str = "") -> Expr | None:
        """A number of teams or threads. 0 leaves it to the runtime."""
        count = self._integer(name)
        if isinstance(count, Const) and count.value <= 0:
            raise self._error(name, f"'{name}' must be positive", "use 1 or more")
        if count is not None:
            self.emit.require(count > 0, ValueError, f"{name} must be positive, not {{}}", count)
        condition = self._condition(construct) if construct else None
        return count if condition is None else self.emit.once(select(condition, count or ZERO, 1))

    def _maps(self) -> tuple[tuple[Expr, ...], tuple[Expr, ...], tuple[ir.Motion, ...]]:
        """The arrays that 'map' clauses list, the parts of them to copy, and which way."""
        arrays: list[Expr] = []
        sections: list[Expr] = []
        motions: list[ir.Motion] = []
        for clause in self.directive.named("map"):
            for item in clause.arguments:
                name = variable_of(item)
                for array in self._leaves(name):
                    if isinstance(array.type, Array):
                        arrays.append(self.emit.snapshot(array) if self.directive.has("target data") else array)
                        sections.append(arrays[-1] if isinstance(item, ast.Name) else self._section(item))
                        motions.append(ir.Motion(name, *_COPIES.get(clause.modifier, (True, True))))
                if not isinstance(item, ast.Name) and not self._holds_array(name):
                    raise self._error(name, f"'{name}' is not an array, so it has no sections", "drop the brackets")
        return tuple(arrays), tuple(sections), tuple(motions)

    def _section(self, item: ast.expr) -> Expr:
        section = expressions.lower(self.scope, item)
        if not (isinstance(section, Expr) and isinstance(section.type, Array)):
            raise self._error(variable_of(item), "a section is a slice of an array", "write it as in a[low:high]")
        return section


def _depth(loop: ast.For) -> int:
    return 1 + max((_depth(inner) for inner in loop.body if isinstance(inner, ast.For)), default=0)
