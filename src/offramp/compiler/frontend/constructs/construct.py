"""One directive and its body, with the values of its clauses."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from offramp.compiler.directives.directive import Directive
from offramp.compiler.directives.openmp import LOW_LATENCY_ALLOCATORS
from offramp.compiler.frontend import conversions, expressions
from offramp.compiler.frontend.constructs.reading import locate
from offramp.compiler.frontend.loops import LowerSuite
from offramp.compiler.frontend.scope import Scope
from offramp.compiler.frontend.values import Value, leaves
from offramp.compiler.frontend.variables import Binding
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import Array
from offramp.compiler.ir.values import Const, Expr
from offramp.core.errors import CompileError


class Construct:
    def __init__(self, scope: Scope, node: ast.stmt, directive: Directive, lower_suite: LowerSuite) -> None:
        self.scope, self.emit, self.node, self.directive = scope, scope.emit, node, directive
        self.statements = node.body if isinstance(node, ast.With) else []
        self.lower_suite = lower_suite
        self.neutral: dict[str, Value] = {}  # see `reductions.neutral_values`

    def error(self, word: str, cause: str, fix: str) -> CompileError:
        return CompileError(cause, locate(self.scope, self.node, word), fix)

    def has_clause(self, *names: str) -> bool:
        return bool(self.directive.named(*names))

    # The body

    @contextmanager
    def entered(self) -> Iterator[None]:
        """No jump may leave."""
        scope, allocators = self.scope, self.directive.variables("allocate")
        far = scope.on_global_heap.difference(allocators).union(
            name for name in allocators if allocators[name] not in LOW_LATENCY_ALLOCATORS
        )
        with scope.changed(jumps=None, enclosing=scope.enclosing + self.directive.constructs, on_global_heap=far):
            yield

    def lower_body(self, statements: list[ast.stmt] | None = None) -> None:
        scope, entry = self.scope, self.scope.variables.state
        if not scope.follow(self.emit.body, entry, lambda: self.lower_suite(scope, statements or self.statements)):
            scope.variables.state = entry  # it always raises
        scope.is_reachable = True

    @contextmanager
    def only_if(self, condition: Expr, node: ast.stmt | None = None) -> Iterator[None]:
        """What is lowered inside runs only in the threads for which the condition holds."""
        scope, before = self.scope, self.scope.variables.state
        branch = ir.If(condition, [], [])
        scope.variables.state = dict(before)
        with self.emit.into(branch.then):
            yield
            taken = scope.here()
        scope.merge([taken, taken._replace(body=branch.otherwise, state=before)], node or self.node)
        self.emit.emit(branch)

    @contextmanager
    def exclusive(self, why: ir.Exclusion = ir.Exclusion.ALREADY, name: str = "") -> Iterator[None]:
        with self.emit.into([]) as body:
            yield
        self.emit.emit(ir.Exclusive(why, body, name))

    def wait_unless_told(self) -> None:
        if not self.has_clause("nowait"):
            self.emit.emit(ir.Barrier())

    # Clauses

    def leaves(self, name: str) -> list[Expr]:
        """The IR values that a name holds, if it holds any yet."""
        binding = self.scope.variables.state.get(name)
        if name not in self.scope.local_names:
            return list(leaves(self.scope.read(name)))
        return list(leaves(binding.value)) if isinstance(binding, Binding) else []

    def holds_array(self, name: str) -> bool:
        return any(isinstance(leaf.type, Array) for leaf in self.leaves(name))

    def trusted(self) -> tuple[Expr, ...]:
        return tuple(leaf for name in self.directive.variables("shared") for leaf in self.leaves(name))

    def value(self, clause: str) -> Value | None:
        arguments = [argument for found in self.directive.named(clause) for argument in found.arguments]
        return expressions.lower(self.scope, arguments[0]) if arguments else None

    def values(self, clause: str) -> tuple[Value, ...]:
        """Of clauses that may list several."""
        given = (
            expressions.lower(self.scope, each) for found in self.directive.named(clause) for each in found.arguments
        )
        return tuple(item for value in given for item in (value if isinstance(value, tuple) else (value,)))

    def integers(self, clause: str) -> tuple[Expr, ...]:
        return tuple(self.as_integer(clause, value) for value in self.values(clause))

    def as_integer(self, clause: str, value: Value) -> Expr:
        with self.scope.at(next(each for each in self.directive.named(clause) if each.expressions).expressions[-1]):
            return self.emit.snapshot(conversions.integer(self.emit, value, f"the argument of '{clause}'"))

    def integer(self, clause: str) -> Expr | None:
        value = self.value(clause)
        return None if value is None else self.as_integer(clause, value)

    def as_positive(self, clause: str, value: Value) -> Expr:
        count = self.as_integer(clause, value)
        if isinstance(count, Const) and count.value <= 0:
            raise self.error(clause, f"the argument of '{clause}' must be positive", "use 1 or more")
        self.emit.require(count > 0, ValueError, f"{clause} must be positive, not {{}}", count)
        return count

    def positive(self, clause: str) -> Expr | None:
        value = self.value(clause)
        return None if value is None else self.as_positive(clause, value)

    def constant(self, clause: str) -> int:
        """A positive one; 0 if the clause is absent."""
        count = self.positive(clause)
        if count is not None and not isinstance(count, Const):
            raise self.error(clause, f"'{clause}' needs a positive constant", f"write {clause}(2), say")
        return count.value if count else 0

    def condition(self, construct: str, clause: str = "if") -> Expr | None:
        for found in self.directive.named(clause):
            if found.modifier in ("", construct):
                return self.emit.snapshot(expressions.condition(self.scope, found.arguments[0]))
        return None
