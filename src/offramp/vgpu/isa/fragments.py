"""`wmma`. The ISA does not say how a fragment is laid out, so here it is the tiles of matrices.py, row after row.

The second factor is taken as its transpose. Where a fragment has more registers than tiles, they repeat.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from offramp.core.targets import Needs
from offramp.vgpu.isa.matrices import GROUP, TILE, multiplication
from offramp.vgpu.isa.table import Expansion, Row, Spelling
from offramp.vgpu.ptx.syntax import TYPES, Type

_SPACES = dict.fromkeys(["global", "shared", "shared::cta"])
_HALF_REGISTERS = 8  # of a factor in `f16`, whatever its shape


class _Fragment(NamedTuple):
    rows: int
    columns: int
    kind: Type
    is_factor: bool

    @staticmethod
    def of(name: str, shape: str, kind: Type) -> "_Fragment":
        m, n, k = map(int, shape[1:].replace("k", "n").split("n"))
        return _Fragment(*{"a": (m, k), "b": (n, k)}.get(name, (m, n)), kind, name in "ab")

    @property
    def packing(self) -> int:
        return max(32 // self.kind.bits, 1)

    @property
    def used(self) -> int:
        return self.rows * self.columns // (TILE * GROUP * self.packing)

    @property
    def registers(self) -> int:
        return _HALF_REGISTERS if self.is_factor and str(self.kind) == "f16" else self.used

    def operands(self, marks: str) -> str:
        return f" {marks * (self.registers > 1)}b{max(self.kind.bits, 32)}" * self.registers

    def places(self) -> list[tuple[int, int]]:
        """The row and column of each element that lane 0 holds."""
        run = self.packing if self.is_factor else 2
        tiles = itertools.product(range(0, self.rows, TILE), range(0, self.columns, GROUP * run))
        return [(row, column + step) for row, column in tiles for step in range(run)]

    def strips(self, registers: Sequence[str], count: int) -> list[str]:
        """The registers that are used, in so many pairs of braces."""
        size = self.used // count
        return [f"{{{', '.join(registers[start : start + size])}}}" for start in range(0, self.used, size)]


def _transfer(name: str, shape: str, kind: Type, needs: Needs) -> list[Row]:
    fragment, loads = _Fragment.of(name, shape, kind), name != "d"

    def write(op: Spelling, operands: Sequence[str], width: Callable[[str], int]) -> Iterator[str]:
        rest = list(operands)
        address = rest.pop(fragment.registers if loads else 0)
        registers, stated = rest[: fragment.registers], rest[fragment.registers :]
        by_rows = op.has("col" if name == "b" else "row")
        stride = stated[0] if stated else fragment.columns if by_rows else fragment.rows
        base, plus, offset = address[1:-1].partition("+")
        bits, space = width(base.strip()), f".{op.choice(_SPACES)}".rstrip(".")
        place = f"[%vgpu_b{bits}_7{plus}{offset}]"
        yield f"mov.b{bits} %vgpu_b{bits}_6, {base}"  # a destination may be the register that holds it
        yield f"mov.b32 %vgpu_b32_5, {stride}"
        yield "shr.u32 %vgpu_b32_0, %laneid, 2"
        yield "and.b32 %vgpu_b32_1, %laneid, 3"
        for index, (row, column) in enumerate(fragment.places()):
            yield f"add.u32 %vgpu_b32_2, %vgpu_b32_0, {row}"
            yield f"mad.lo.u32 %vgpu_b32_3, %vgpu_b32_1, {fragment.packing if fragment.is_factor else 2}, {column}"
            yield f"mad.lo.u32 %vgpu_b32_2, %vgpu_b32_{3 - by_rows}, %vgpu_b32_5, %vgpu_b32_{2 + by_rows}"
            yield f"mad.{'wide' if bits == 64 else 'lo'}.u32 %vgpu_b{bits}_7, %vgpu_b32_2, {kind.size}, %vgpu_b{bits}_6"
            register, field = registers[index // fragment.packing], f"{index * kind.bits % 32}, {kind.bits}"
            value = register if fragment.packing == 1 else "%vgpu_b32_4"
            if loads:
                yield f"ld{space}.b{kind.bits} {value}, {place}"
                yield from [f"bfi.b32 {register}, {value}, {register}, {field}"] * (value != register)
            else:
                yield from [f"bfe.u32 {value}, {register}, {field}"] * (value != register)
                yield f"st{space}.b{kind.bits} {place}, {value}"
        for index in range(fragment.used, fragment.registers):
            yield f"mov.b32 {registers[index]}, {registers[index - fragment.used]}"

    syntax = f"wmma {'load' if loads else 'store'} {name} sync aligned row|col {shape} {'|'.join(_SPACES)}?"
    operands = f"{fragment.operands('{')} @u64" if loads else f"@u64 {fragment.operands('{')}"
    later = {"shared::cta": Needs(70, 78)}
    return [
        Row(syntax, str(kind), operands + stride, Expansion(write), needs, later, needs_whole_warp=True)
        for stride in ("", " u32")
    ]


def _product(shape: str, factor: Type, result: Type, needs: Needs) -> Row:
    a, b, c = (_Fragment.of(name, shape, result if name == "c" else factor) for name in "abc")
    types = f"{result}.{factor}.{factor}.{result}"

    def write(op: Spelling, operands: Sequence[str], _: Callable[[str], int]) -> Iterator[str]:
        tiles = c.rows * c.columns // TILE**2
        spelling = f"vgpu_mma.sync.aligned.m8n8k{a.columns}.row.col{'.satfinite' * op.has('satfinite')}.{types}"
        pairs = itertools.product(
            a.strips(operands[c.registers :], a.rows // TILE),
            b.strips(operands[c.registers + a.registers :], b.rows // TILE),
        )
        sums = zip(c.strips(operands, tiles), pairs, c.strips(operands[-c.registers :], tiles), strict=True)
        return (f"{spelling} {to}, {left}, {right}, {start}" for to, (left, right), start in sums)

    extra = {"s32": "satfinite?", "f64": "rn?"}.get(str(result), "")
    syntax = f"wmma mma sync aligned row? col? {shape} {extra}"
    operands = c.operands("={") + a.operands("{") + b.operands("{{") + c.operands("{")
    named = f"{result} {result}" if str(factor) == "f16" else types.replace(".", " ")
    return Row(syntax, named, operands, Expansion(write), needs, needs_whole_warp=True)


_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16")
# The factors' type, the result's, the shapes, and what they need
_FAMILIES = [
    ("f16", "f16", _SHAPES, Needs(70, 63)),
    ("f16", "f32", _SHAPES, Needs(70, 63)),
    ("s8", "s32", _SHAPES, Needs(72, 63)),
    ("u8", "s32", _SHAPES, Needs(72, 63)),
    ("bf16", "f32", _SHAPES, Needs(80, 70)),
    ("tf32", "f32", ("m16n16k8",), Needs(80, 70)),
    ("f64", "f64", ("m8n8k4",), Needs(80, 70)),
]
_PRODUCTS = [(shape, TYPES[ab], TYPES[cd], needs) for ab, cd, shapes, needs in _FAMILIES for shape in shapes]
_FRAGMENTS = {  # each with the needs of the first family that has it
    (name, shape, factor if name in "ab" else result): needs
    for shape, factor, result, needs in reversed(_PRODUCTS)
    for name in "abcd"
}

ROWS = [
    *itertools.starmap(_product, _PRODUCTS),
    *(row for fragment, needs in _FRAGMENTS.items() for row in _transfer(*fragment, needs)),
]
PRIVATE_ROWS = [
    multiplication("m8n8" + shapes[0][shapes[0].index("k") :], f"{cd} {ab} {ab} {cd}", needs)
    for ab, cd, shapes, needs in _FAMILIES
]
