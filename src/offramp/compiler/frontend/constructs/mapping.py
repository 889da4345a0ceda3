"""The data environment: what `map`, `to`, `from` and `defaultmap` ask for, and the constructs that only move data."""

import ast

from offramp.compiler.directives.directive import variable_of
from offramp.compiler.frontend import expressions
from offramp.compiler.frontend.constructs.construct import Construct
from offramp.compiler.frontend.constructs.sharing import default_maps, unlisted_names
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.types import Array
from offramp.compiler.ir.values import Expr
from offramp.devlib import tasks

Maps = tuple[tuple[Expr, ...], tuple[Expr, ...], tuple[ir.Motion, ...]]

# The map types that a construct takes. The first is its default.
_TYPES = {
    "target enter data": ("to", "alloc", "tofrom"),
    "target exit data": ("from", "release", "delete", "tofrom"),
}
_USUAL_TYPES = ("tofrom", "to", "from", "alloc")
_MOVEMENTS = {
    "target enter data": ir.Movement.ENTER,
    "target exit data": ir.Movement.EXIT,
    "target update": ir.Movement.UPDATE,
}


def maps(construct: Construct) -> Maps:
    """The arrays that clauses list, the parts of them to map, and how."""
    directive, items = construct.directive, []
    types = _TYPES.get(directive.constructs[0], _USUAL_TYPES)
    for clause in directive.named("map", "to", "from"):
        kind = clause.name if clause.name != "map" else clause.modifier or types[0]
        if kind not in types:
            raise construct.error(kind, f"'{directive}' cannot map '{kind}'", f"use {' or '.join(types)}")
        words = {clause.modifier, *clause.flags}
        items += [(item, _motion(variable_of(item), kind, words)) for item in clause.arguments]
    default = default_maps(directive).get("aggregate", "default")
    for name in unlisted_names(construct) if default in (*_USUAL_TYPES, "present") else ():
        items.append((ast.Name(name), _motion(name, default, {default})))
    return maps_of(construct, items)


def maps_of(construct: Construct, items: list[tuple[ast.expr, ir.Motion]]) -> Maps:
    found = [
        (array, _section(construct, item, array), motion)
        for item, motion in items
        for array in _arrays(construct, item)
    ]
    return (
        tuple(array for array, _, _ in found),
        tuple(part for _, part, _ in found),
        tuple(motion for _, _, motion in found),
    )


def _motion(name: str, kind: str, words: set[str]) -> ir.Motion:
    return ir.Motion(name, "to" in kind, "from" in kind, "always" in words, "present" in words, kind == "delete")


def _arrays(construct: Construct, item: ast.expr) -> list[Expr]:
    name = variable_of(item)
    if not isinstance(item, ast.Name) and not construct.holds_array(name):
        raise construct.error(name, f"'{name}' is not an array, so it has no sections", "drop the brackets")
    return [leaf for leaf in construct.leaves(name) if isinstance(leaf.type, Array)]


def _section(construct: Construct, item: ast.expr, array: Expr) -> Expr:
    if isinstance(item, ast.Name):
        return array
    return view_of(construct, item)


def view_of(construct: Construct, item: ast.expr) -> Expr:
    """A slice, or one element as a view of no dimensions."""
    assert isinstance(item, ast.Subscript)
    key = item.slice.elts if isinstance(item.slice, ast.Tuple) else [item.slice]
    dots = [] if any(isinstance(part, ast.Constant) and part.value is ... for part in key) else [ast.Constant(...)]
    whole = ast.Subscript(item.value, ast.Tuple([*key, *dots], ast.Load()), ast.Load())
    is_field = isinstance(item.slice, ast.Constant) and isinstance(item.slice.value, str)
    section = expressions.lower(
        construct.scope, item if is_field else ast.fix_missing_locations(ast.copy_location(whole, item))
    )
    if not (isinstance(section, Expr) and isinstance(section.type, Array)):
        raise construct.error(variable_of(item), "a section is a slice of an array", "write it as in a[low:high]")
    return section


def lower_data(construct: Construct) -> None:
    region = ir.Data([], *maps(construct), construct.integer("device"), construct.condition("target data"))
    lower_data_region(construct, region)


def lower_data_region(construct: Construct, region: ir.Data) -> None:
    scope = construct.scope
    with (
        construct.emit.into(region.body),
        construct.entered(),
        scope.changed(mapped=scope.mapped.union(construct.directive.listed)),
    ):
        construct.lower_body()
        if any(task.offloads for task in walk.find(region.body, ir.Task)):  # the data must outlast what uses it
            construct.emit.check(construct.emit.compute(tasks.wait_for_children), None)
    construct.emit.emit(region)


def lower_move(construct: Construct) -> None:
    name = construct.directive.constructs[0]
    construct.emit.emit(
        ir.Move([], *maps(construct), construct.integer("device"), construct.condition(name), _MOVEMENTS[name])
    )
