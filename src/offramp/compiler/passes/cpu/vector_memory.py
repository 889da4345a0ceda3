"""Loads and stores of vectors, in the cheapest way that the distance between the lanes' elements allows."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.build import Builder, offset
from offramp.compiler.ir.types import BOOL, INT, Vector, element_of, machine_type
from offramp.compiler.ir.values import TRUE, Const, Expr, Op, Var, convert, op
from offramp.compiler.passes.analysis.polynomials import Polynomial

INTERLEAVED = (2, 3, 4)  # elements this far apart are moved in whole vectors, and shuffled


class VectorMemory:
    """An access comes with its first lane's address, all the lanes' addresses, and how many elements apart they are."""

    def __init__(self, out: Builder, lanes: int, has_masks: bool) -> None:
        self._out, self._lanes, self._has_masks = out, lanes, has_masks
        self._all_lanes = Const(True, Vector(BOOL, lanes))

    def load(self, load: ir.Load, addresses: Expr, spacing: int | None, mask: Expr) -> Expr:
        size = element_of(load.target.type).size
        if spacing == 1:
            return self._load(load, load.source, mask)
        if spacing == -1:
            return self._reversed(self._load(load, offset(load.source, size * (1 - self._lanes)), self._reversed(mask)))
        if spacing is None or spacing not in INTERLEAVED or not (self._has_masks or mask == self._all_lanes):
            return self._load(load, addresses, mask)
        starts = self._starts(spacing)
        masks = [self._load_mask(mask, start, spacing) for start in starts]
        pieces = [self._load(load, offset(load.source, size * at), own) for at, own in zip(starts, masks, strict=True)]
        halves = [self._picked((first, second), range(2 * self._lanes)) for first, second in (pieces[:2], pieces[-2:])]
        covered = [start + lane for start in (*starts[:2], *starts[-2:]) for lane in range(self._lanes)]
        return self._picked(tuple(halves), [covered.index(lane * spacing) for lane in range(self._lanes)])

    def store(self, store: ir.Store, value: Expr, addresses: Expr, spacing: int | None, mask: Expr) -> None:
        address, size = store.destination, element_of(value.type).size
        if spacing == 1 and store.streams is not None and mask == self._all_lanes:
            is_aligned = (convert(address, INT) & (ir.STREAM_ALIGNMENT - 1)).equals(0)
            value = self._out.once(value)
            streamed, plain = (replace(store, value=value, streams=streams) for streams in (TRUE, None))
            self._out.emit(ir.If(store.streams & is_aligned, [streamed], [plain]))
        elif spacing == 1:
            self._store(store, address, value, mask)
        elif spacing == -1:
            self._store(store, offset(address, size * (1 - self._lanes)), self._reversed(value), self._reversed(mask))
        elif spacing is not None and spacing in INTERLEAVED and self._has_masks:
            self.store_columns(store, [value, *[None] * (spacing - 1)], mask)
        else:
            self._store(store, addresses, value, mask)

    def may_store(self, columns: Sequence[object], mask: Expr) -> bool:
        return self._has_masks or (None not in columns and mask == self._all_lanes)

    def store_columns(self, first: ir.Store, columns: Sequence[Expr | None], mask: Expr) -> None:
        """Each lane has a row, which begins where `first` stores. A column that is None stays as it is."""
        spacing, given = len(columns), [self._out.once(column) for column in columns if column is not None]
        pairs = [
            self._picked((given[at], given[min(at + 1, len(given) - 1)]), range(2 * self._lanes))
            for at in range(0, len(given), 2)
        ]
        starts = list(itertools.accumulate(self._lanes * (column is not None) for column in columns))
        size = element_of(given[0].type).size
        for start in range(0, spacing * self._lanes, self._lanes):
            places = [divmod(place, spacing) for place in range(start, start + self._lanes)]
            value = self._picked(
                (pairs[0], pairs[-1]), [starts[column] - self._lanes + lane for lane, column in places]
            )
            wanted: Expr = Const(tuple(columns[column] is not None for _, column in places), mask.type)
            wanted = wanted if None in columns else self._all_lanes
            wanted = wanted if mask == self._all_lanes else self._spread(mask, start, spacing) & wanted
            self._store(first, offset(first.destination, size * start), value, wanted)

    def _spread(self, vector: Expr, start: int, spacing: int) -> Expr:
        """For each element from `start` on, the value of the lane that it is or follows."""
        return self._picked((vector,), [place // spacing for place in range(start, start + self._lanes)])

    def _load_mask(self, mask: Expr, start: int, spacing: int) -> Expr:
        """With every lane active, what lies between their elements is safe to read too."""
        if mask == self._all_lanes:
            return mask
        wanted = Const(tuple(place % spacing == 0 for place in range(start, start + self._lanes)), mask.type)
        return self._spread(mask, start, spacing) & wanted

    def _starts(self, spacing: int) -> list[int]:
        """The last vector ends at the last lane's element, since there may be no memory beyond."""
        return [min(piece * self._lanes, (spacing - 1) * (self._lanes - 1)) for piece in range(spacing)]

    def _load(self, load: ir.Load, address: Expr, mask: Expr) -> Var:
        loaded = Var(Vector(element_of(load.target.type), self._lanes))
        self._out.emit(replace(load, target=loaded, source=address, mask=self._if_needed(mask, address)))
        return loaded

    def _store(self, store: ir.Store, address: Expr, value: Expr, mask: Expr) -> None:
        self._out.emit(
            replace(store, destination=address, value=value, mask=self._if_needed(mask, address), streams=None)
        )

    def _if_needed(self, mask: Expr, address: Expr) -> Expr | None:
        return None if mask == self._all_lanes and not isinstance(address.type, Vector) else mask

    def _picked(self, vectors: tuple[Expr, ...], lanes: Sequence[int]) -> Expr:
        return op("lanes", *vectors, type=Vector(element_of(vectors[0].type), len(lanes)), detail=tuple(lanes))

    def _reversed(self, vector: Expr) -> Expr:
        return vector if isinstance(vector, Const) else self._picked((vector,), range(self._lanes)[::-1])


def columns_of(stores: list[ir.Store], spacing: int) -> list[ir.Store | None] | None:
    """The stores in the order of their addresses, with None for a gap, if they lie within a row of so many values."""
    (base, origin), kind = _split(stores[0].destination), machine_type(stores[0].value.type)
    found: dict[int, ir.Store] = {}
    for store in stores:
        own_base, distance = _split(store.destination)
        gap = (distance - origin).constant
        if own_base != base or gap is None or gap % element_of(kind).size or machine_type(store.value.type) != kind:
            return None
        found[gap // element_of(kind).size] = store
    columns = [found.get(min(found) + column) for column in range(spacing)]
    return columns if max(found) - min(found) < spacing else None


def _split(address: Expr) -> tuple[Expr, Polynomial]:
    match address:
        case Op("offset", (pointer, distance)):
            base, more = _split(pointer)
            return base, more + Polynomial.of(distance)
    return address, Polynomial.of(0)
