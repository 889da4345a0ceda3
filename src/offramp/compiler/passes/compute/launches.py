"""Splits a compute construct into kernels, between which the host steers.

Each parallel loop is a kernel, and so is each stretch of serial code that uses arrays' elements. The host keeps the
arithmetic, the loops and branches round kernels, and the making of arrays and views. Arrays stay on the device
throughout.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.liveness import Live, Liveness, inputs
from offramp.compiler.ir.types import Array, Pointer, Scalar
from offramp.compiler.ir.values import Const, Expr, Op, Var, constant, uncast
from offramp.compiler.passes.analysis.footprints import footprint, roots
from offramp.compiler.passes.compute.gangs import asks_who_runs_it
from offramp.compiler.passes.nesting import serialized
from offramp.core.errors import CompileError


def split(region: ir.Compute, live_after: Live) -> ir.Body:
    """`region` has its levels already."""
    touched = footprint(region.body)
    given = [array for array in inputs(region.body) if array in touched.read or array in touched.written]
    unnamed = tuple(array for array in given if array not in region.arrays)
    motions = tuple(
        ir.Motion(array.name or "an array", True, array in touched.written, present=region.needs_present, implicit=True)
        for array in unnamed
    )
    maps = region.arrays + unnamed, region.sections + unnamed, region.motions + motions
    body = _Splitter(region, live_after).body(region.body)
    if kernel := _only_kernel(body):
        alone = replace(kernel, arrays=maps[0], sections=maps[1], motions=maps[2], is_step=False, span=region.span)
        return [alone if part is kernel else part for part in body]
    return [ir.Data(body, *maps, region.device, span=region.span)]


def _only_kernel(body: ir.Body) -> ir.Data | None:
    """One that can map the construct's arrays by itself, as the host makes no others."""
    kernels = walk.find(body, ir.Data)
    if len(kernels) != 1 or kernels[0] not in body:
        return None
    made = walk.assigned(part for part in body if part is not kernels[0])
    return None if any(isinstance(variable.type, Array) for variable in made) else kernels[0]


def _uses_elements(body: ir.Body) -> bool:
    return any(footprint(body))


def _needs_device(statement: ir.Statement) -> bool:
    return _uses_elements([statement]) or any(
        isinstance(part, ir.For | ir.Loop)
        or effects.calls_user(part)
        or asks_who_runs_it(part)
        or _asks_which_gpu(part)
        for part in walk.statements([statement])
    )


def _asks_which_gpu(statement: ir.Statement) -> bool:
    return any(effects.mentions(_on_a_gpu(operand), "arch", "ptx_version") for operand in walk.operands(statement))


def _on_a_gpu(value: Expr) -> Expr:
    """With the answer to whether this is a GPU, for the host to act on."""
    match value:
        case Op("eq" | "ne" as name, (asked, Const(0))) if (
            isinstance(asked := uncast(asked), Op) and asked.name == "arch"
        ):
            return constant(name == "ne", value.type)
        case Op(_, operands) if effects.mentions(value, "arch"):
            return value.with_operands(tuple(map(_on_a_gpu, operands)))
    return value


class _Piece(NamedTuple):
    given: ir.Body
    lowered: ir.Body


class _Splitter:
    def __init__(self, region: ir.Compute, live_after: Live) -> None:
        self.region, self.liveness = region, Liveness(region.body, live_after)
        self.aliases, self.given = roots(region.body), set(inputs(region.body))
        self.allocator = self._allocator_variables()

    def _allocator_variables(self) -> set[Var]:
        """The library's pointers, and the temporaries by which it chooses where memory comes from."""
        statements = list(walk.statements(self.region.body))
        found = {variable for variable in walk.assigned(self.region.body) if isinstance(variable.type, Pointer)}
        while True:
            choosers = (part for part in statements if not found.isdisjoint(self._outliving([part])))
            new = {each for part in choosers for each in walk.uses(part) if not each.name and each.type.kind in "bi"}
            if new <= found:
                return found
            found |= new

    def _outliving(self, run: ir.Body) -> list[Var]:
        return [variable for variable in walk.assigned(run) if variable in self.liveness.after[run[-1]]]

    def _leaves_addresses(self, run: ir.Body) -> bool:
        """Those would mean nothing on the other side."""
        return not all(isinstance(variable.type, Scalar) for variable in self._outliving(run))

    def _fits_one_kernel(self, run: ir.Body) -> bool:
        return not (walk.contains(run, ir.Region) or walk.escapes(run) or self._leaves_addresses(run))

    def body(self, body: ir.Body) -> ir.Body:
        pieces: list[_Piece] = []
        position = 0
        while position < len(body):
            run = self._next_run(body[position:])
            pieces.append(_Piece(run, self._lowered(run)))
            position += len(run)
        return self._with_temporaries(pieces)

    def _next_run(self, rest: ir.Body) -> ir.Body:
        """One statement, or as many as one thread of a kernel can run."""
        first = rest[0]
        if isinstance(first, ir.Region) or not _needs_device(first) or self._is_allocation(first):
            return [first]
        is_steered = bool(first.BODIES) and not _asks_which_gpu(first)  # the host could run it, if no kernel can
        serial = list(itertools.takewhile(lambda part: not walk.contains([part], ir.Region), rest))
        ends = [at + 1 for at, part in enumerate(serial) if _needs_device(part)]
        for end in (*reversed(ends), *(() if is_steered else range(1, len(rest) + 1))):
            if not (walk.escapes(rest[:end]) or self._leaves_addresses(rest[:end])):
                return rest[:end]
        if not is_steered:
            cause = "this must run on the GPU, but it leads to a jump, or makes an array, that the host needs"
            raise CompileError(cause, first.span, "move it, or the making of the array, out of the compute construct")
        return [first]

    def _is_allocation(self, statement: ir.Statement) -> bool:
        """Then the host runs it, and says that it is the host."""
        is_plain = not (walk.contains([statement], ir.Region, ir.For, ir.Loop) or _uses_elements([statement]))
        return is_plain and not self.allocator.isdisjoint(self._outliving([statement]))

    def _lowered(self, run: ir.Body) -> ir.Body:
        first = run[0]
        if isinstance(first, ir.Region):
            return [self._kernel(run, [each for each in self._outliving(run) if each in first.shared])]
        if self._is_allocation(first):
            return run
        if len(run) > 1 or _asks_which_gpu(first) or (_needs_device(first) and self._fits_one_kernel(run)):
            return [self._kernel(serialized(run, None), self._outliving(run))]
        return [walk.map_operands(walk.map_bodies(first, self.body), _on_a_gpu)]

    def _kernel(self, body: ir.Body, returned: list[Var]) -> ir.Offload:
        return ir.Offload(
            body, (), (), (), self.region.device, returned=tuple(returned), is_step=True, span=body[0].span
        )

    def _made(self, array: Var) -> set[Var]:
        """The arrays made in the construct that this one may be a view of."""
        found = self.aliases.get(array, ())
        return {root for root in found if root in self.aliases and self.given.isdisjoint(self.aliases[root])}

    def _with_temporaries(self, pieces: list[_Piece]) -> ir.Body:
        """An array that the construct makes stays on the device from then until its last use in these statements."""
        result: ir.Body = []
        for position, (run, lowered) in enumerate(pieces):
            result += lowered
            rest = pieces[position + 1 :]
            for array in self._outliving(run):
                if end := self._stay(array, run, rest):
                    live = self.liveness.after[rest[end - 1].given[-1]]
                    comes_back = any(self._made(array) & self._made(other) for other in live)
                    motion = ir.Motion(array.name or "an array", False, comes_back, implicit=True)
                    maps, inner = ((array,), (array,), (motion,)), self._with_temporaries(rest[:end])
                    kept = ir.Data(inner, *maps, self.region.device, is_step=True, span=run[0].span)
                    return [*result, kept, *self._with_temporaries(rest[end:])]
        return result

    def _stay(self, array: Var, maker: ir.Body, rest: list[_Piece]) -> int:
        """For how many of the pieces that follow an array is to stay, if it is new and nothing has filled it yet."""
        made = self._made(array)
        if not made or not made <= walk.assigned(maker).keys() or _uses_elements(maker):
            return 0
        used = ([each for kind in footprint(piece.given) for each in kind] for piece in rest)
        users = [at for at, arrays in enumerate(used) if any(made & self._made(each) for each in arrays)]
        end = users[-1] + 1 if users else 0
        return 0 if walk.escapes([part for piece in rest[:end] for part in piece.given]) else end
