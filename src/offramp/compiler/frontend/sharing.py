"""Decides, from the source, what a directive does with each name: private, shared, reduced, or brought back."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from offramp.compiler.directives.parser import Directive
from offramp.compiler.frontend.directives import locate
from offramp.compiler.frontend.liveness import NameLiveness, Names, assigned_names
from offramp.compiler.frontend.scope import Scope
from offramp.compiler.frontend.source import statements_in
from offramp.core.errors import CompileError, Span, did_you_mean


@dataclass(frozen=True)
class Sharing:
    private: Names  # these start unset
    copied: Names  # these are private too, and start from the original's value
    reduced: dict[str, str]  # with their operators
    shared: Names  # those that the region assigns
    discarded: Names  # shared or reduced names whose new value stays on the device


def classify(scope: Scope, node: ast.With, directive: Directive, counters: Names) -> Sharing:
    """`counters` are those of the directive's own loops."""
    _check_names(scope, node, directive)
    private, copied = {*directive.variables("private"), *counters}, set(directive.variables("firstprivate"))
    reduced = directive.variables("reduction")
    if clash := counters.intersection([*reduced, *directive.variables("shared")]):
        name = min(clash)
        raise CompileError(f"'{name}' counts a parallel loop, so it is private", locate(scope, node, name), "drop it")
    open_names = scope.rebound_names(*node.body).difference(private, copied, reduced)
    read_first = NameLiveness(node.body, scope.directives).at_start
    used_after = scope.liveness.after[node]
    if directive.has("teams", "parallel"):
        serial_counters = _loop_counters(node).intersection(open_names).difference(directive.variables("shared"))
        copied |= serial_counters & read_first
        private |= serial_counters - read_first
    if directive.has("target", "teams", "parallel"):
        kept = read_first.union(used_after, directive.variables("shared"), _reduced_by_same_threads(scope, node))
        private |= open_names - kept
    shared = open_names - private - copied
    if not directive.has("target", "teams", "parallel"):
        if directive.constructs == ("simd",):
            _refuse_carried_scalars(scope, node, shared & read_first)
        shared = frozenset()
    discarded = _discarded(scope, node, directive, shared, reduced) if directive.has("target") else frozenset()
    return Sharing(frozenset(private - copied), frozenset(copied), reduced, shared, discarded)


def _check_names(scope: Scope, node: ast.With, directive: Directive) -> None:
    for name in directive.listed:
        is_known = name in scope.local_names or name in {
            *scope.function.__code__.co_freevars,
            *scope.function.__globals__,
        }
        if not is_known:
            fix = did_you_mean(name, sorted(scope.local_names), "name a variable of this function")
            raise CompileError(f"there is no variable '{name}'", locate(scope, node, name), fix)


def _loop_counters(node: ast.With) -> Names:
    return assigned_names(*(loop.target for loop in statements_in(node) if isinstance(loop, ast.For)))


def _reduced_by_same_threads(scope: Scope, node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        directive = scope.directives.get(child) if isinstance(child, ast.stmt) else None
        if directive and directive.has("for", "loop") and not directive.has("teams", "parallel"):
            yield from directive.variables("reduction")
        elif isinstance(child, ast.stmt) and not (directive and directive.has("teams", "parallel")):
            yield from _reduced_by_same_threads(scope, child)


def _refuse_carried_scalars(scope: Scope, node: ast.With, carried: Names) -> None:
    for name in sorted(carried.difference(scope.reductions, _loop_counters(node))):
        cause = f"'{name}' carries a value from one iteration of this simd loop to the next"
        raise CompileError(
            cause, _first_assignment(scope, node, name), f"add 'reduction(+: {name})' or 'private({name})'"
        )


def _first_assignment(scope: Scope, node: ast.With, name: str) -> Span:
    stores = (part for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store))
    return min(scope.span(part) for part in stores if part.id == name)


def _discarded(scope: Scope, node: ast.With, directive: Directive, shared: Names, reduced: dict[str, str]) -> Names:
    maps = directive.variables("map")
    for name in sorted(shared & scope.liveness.after[node]):
        before = scope.variables.state.get(name)
        was_set = before is not None and getattr(before, "is_set", None) is None
        if was_set and name not in {*maps, *directive.variables("shared"), *scope.mapped}:
            cause = f"'{name}' is set before this offloaded region, assigned in it and read after it"
            fix = (
                f"add 'reduction(+: {name})' if it is a sum or the like, 'map(tofrom: {name})' to bring its new value "
                f"back, or 'firstprivate({name})' to keep the old"
            )
            raise CompileError(cause, _first_assignment(scope, node, name), fix)
    one_way = {name for name, kind in maps.items() if kind in ("to", "alloc")}
    return frozenset(name for name in {*shared, *reduced} if name in one_way or name not in scope.liveness.after[node])
