"""Gives a region's names the variables that `sharing` decided on, and puts things back afterwards."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from offramp.compiler.frontend import creation
from offramp.compiler.frontend.scope import Scope
from offramp.compiler.frontend.sharing import Sharing
from offramp.compiler.frontend.values import Static, Value, describe, leaves, map_leaves, type_of, variables_in
from offramp.compiler.frontend.variables import Binding, Form, common_form
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.build import combine, identity
from offramp.compiler.ir.types import Array, Scalar
from offramp.compiler.ir.values import FALSE, Expr, Var
from offramp.devlib import arrays


def with_pinned(
    scope: Scope, key: object, names: Iterable[str], lower: Callable[[dict[str, tuple[Var, ...]]], None]
) -> None:
    """Lowers a region in which each of these names stays in one place, of a type that holds all that it is given.

    `lower` is told those places, and may be called again if a type turns out too narrow.
    """
    variables, emit, names = scope.variables, scope.emit, sorted(names)
    entry, outer_pins, forget = variables.state, set(variables.pins), scope.checkpoint()
    forms = {name: common_form(name, [entry]) for name in names}
    key = (key, *forms.values())
    for name, form in forms.items():
        variables.pins.setdefault(
            name, scope.learnt.get((key, name)) or (form.type if isinstance(form, Form) else None)
        )
    while True:
        pins, places = {name: variables.pins[name] for name in names}, {}
        with emit.into([]) as body:
            variables.state, scope.is_reachable = dict(entry), True
            for name, pin in pins.items():
                if pin is not None:
                    places[name] = _pin(
                        scope, name, Form(pin, isinstance(was := forms[name], Form) and was.is_always_set)
                    )
            lower(places)
        if all(variables.pins[name] == pin for name, pin in pins.items()):
            break
        forget()
    for name in set(names) - outer_pins:
        scope.learnt[key, name] = variables.pins.pop(name)
    emit.emit(*body)


def _pin(scope: Scope, name: str, form: Form) -> tuple[Var, ...]:
    variables = scope.variables
    if not isinstance(variables.state.get(name), Binding):
        variables.state.pop(name, None)
    variables.settle(scope.here(), name, form)
    binding = variables.state[name] = variables.binding_for(name, form)
    assert isinstance(binding, Binding)
    return variables_in(binding.value) + ((binding.is_set,) if binding.is_set else ())


@contextmanager
def hidden(scope: Scope, names: Iterable[str], keep_pins: bool = False) -> Iterator[None]:
    """Gives the names new homes, so that their originals come through unchanged."""
    variables, names = scope.variables, sorted(names)
    tables: list[dict[str, Any]] = [variables.homes] if keep_pins else [variables.homes, variables.pins]
    saved = [{name: table.pop(name) for name in names if name in table} for table in tables]
    originals = {name: variables.state[name] for name in names if name in variables.state}
    yield
    tables.append(variables.state)
    for table, entries in zip(tables, [*saved, originals], strict=True):
        for name in names:
            table.pop(name, None)
        table.update(entries)


def copy_in(scope: Scope, name: str, change: Callable[[Expr], Expr] = lambda leaf: leaf) -> None:
    """Inside `hidden`: starts a name from its original's value, if it has one."""
    original = scope.variables.state.get(name)
    if isinstance(original, Binding):
        scope.variables.assign(name, map_leaves(original.value, change))
        if original.is_set:
            flag = scope.emit.assign(scope.variables.set_flag(name), original.is_set)
            scope.variables.state[name] = Binding(scope.variables.read(name), flag)


@contextmanager
def private_copies(scope: Scope, sharing: Sharing, rebound: frozenset[str], levels: ir.Level) -> Iterator[None]:
    """One thread's view of the names. Its reductions are combined across `levels` at the end."""
    emit, variables = scope.emit, scope.variables
    totals = {name: scope.read(name) for name in sharing.reduced}
    captured = (sharing.private | sharing.copied | set(totals)) - scope.local_names
    variables.state |= {name: Binding(scope.read(name)) for name in sorted(captured)}
    reductions = {name: how for name, how in scope.reductions.items() if name not in sharing.private | sharing.copied}
    with (
        scope.changed(local_names=scope.local_names | captured, reductions=reductions | sharing.reduced),
        hidden(scope, sharing.private | sharing.copied),
        hidden(scope, totals, keep_pins=True),
    ):
        for name in sorted(sharing.copied):
            copy_in(scope, name, lambda leaf: creation.copy(emit, leaf) if isinstance(leaf.type, Array) else leaf)
        for name in sorted(sharing.private):
            _start_private(scope, name, name in rebound)
        partials = {name: _start_partial(scope, name, sharing.reduced[name], total) for name, total in totals.items()}
        yield
    for name, partial in partials.items():
        _reduce(scope, levels, sharing.reduced[name], next(leaves(totals[name])), partial)
    variables.lost_in_regions |= sharing.private


def _start_private(scope: Scope, name: str, is_rebound: bool) -> None:
    original = scope.variables.state.pop(name, None)
    scope.variables.lost_in_regions.add(name)
    if isinstance(original, Binding) and not is_rebound and _is_array(original.value):
        scope.variables.assign(name, creation.empty_like(scope.emit, original.value))


def _is_array(value: Value) -> bool:
    return isinstance(value, Expr) and isinstance(value.type, Array)


def _start_partial(scope: Scope, name: str, operator: str, total: Value) -> Expr:
    emit = scope.emit
    if not isinstance(total, Expr):
        raise emit.error(f"'{name}' is {describe(type_of(total))}, which cannot be reduced", "use a number or an array")
    if isinstance(total.type, Array):
        if not total.type.writable:
            emit.check(FALSE, ir.Message(ValueError, "assignment destination is read-only"))
        partial = Var(Array(total.scalar, total.type.ndim, None), name)
        emit.emit(ir.Privatize(partial, total, operator))
        scope.variables.state[name] = Binding(partial)
        result: Expr = partial
    else:
        scope.variables.assign(name, identity(operator, total.type))
        result = next(leaves(scope.variables.read(name)))
    if operator in "&|^" and total.scalar.kind == "f":
        raise emit.error(f"'reduction({operator}: {name})' needs integers, not {total.scalar}", "use another operator")
    return result


def _reduce(scope: Scope, levels: ir.Level, operator: str, total: Expr, partial: Expr) -> None:
    emit = scope.emit
    with emit.into([]) as body:
        if isinstance(total, Var) and isinstance(total.type, Scalar):
            emit.assign(total, combine(operator, total, partial))
        elif isinstance(total.type, Array) and total.type.writable:
            emit.call(arrays.fold_into, total, partial, Static(operator))
    emit.emit(*([ir.Reduce(levels, operator, partial, body)] if levels else body))
