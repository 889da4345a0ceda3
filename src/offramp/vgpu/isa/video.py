"""The video instructions, and other arithmetic on the parts of a word. Operands take no selectors such as `.b0`."""

import functools
import operator
from collections.abc import Callable

from offramp.core.targets import Needs
from offramp.vgpu.isa.formats import joined, split
from offramp.vgpu.isa.lanes import Lanes
from offramp.vgpu.isa.movement import RELATIONS
from offramp.vgpu.isa.table import Row, Spelling
from offramp.vgpu.ptx.syntax import Type

_WIDE = Type("s", 64)  # in which no intermediate result overflows

_OPERATIONS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "add": operator.add,
    "sub": operator.sub,
    "absdiff": lambda a, b: abs(a - b),
    "avrg": lambda a, b: (a + b + (a + b >= 0).to(a.type)) >> 1,
    "min": Lanes.minimum,
    "max": Lanes.maximum,
    "shl": lambda a, b: (a << b << 30) >> 30,  # the ISA computes in 34 bits
    "shr": operator.rshift,
}
_SECOND_OPERATIONS = {name: _OPERATIONS[name] for name in ("add", "min", "max")}


def _video(op: Spelling, a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
    name = op.opcode[1:].rstrip("24")
    bits = 32 // int(op.opcode.removeprefix(f"v{name}") or 1)
    kind = op.types[0] if name != "set" else Type("u", 32)
    firsts, seconds = ([part.to(_WIDE) for part in split(each, each.type.resized(bits))] for each in (a, b))
    if name.startswith("sh"):
        seconds = [count.minimum(32) if op.has("clamp") else count & 31 for count in seconds]
    compute = RELATIONS[op.choice(RELATIONS)] if name == "set" else _OPERATIONS[name]
    results = [compute(*pair).to(_WIDE) for pair in zip(firsts, seconds, strict=True)]
    if op.has("sat"):
        results = [result.clamped_to(kind.resized(bits)).to(_WIDE) for result in results]
    if c is not None and (second := op.choice(_SECOND_OPERATIONS)):
        return functools.reduce(_SECOND_OPERATIONS[second], results, c.view(kind).to(_WIDE)).to(kind)
    return joined([result.to(kind.resized(bits)) for result in results])


def _pairs(op: Spelling, a: Lanes, b: Lanes) -> Lanes:
    half = Type(str(op.types[0])[0], 16)
    results = [_OPERATIONS[op.opcode](*pair) for pair in zip(split(a, half), split(b, half), strict=True)]
    return joined([result.maximum(0) if op.has("relu") else result for result in results])


_TWO, _THREE = "u32|s32 u32|s32", "u32|s32 u32|s32 u32|s32"
_SCALAR = "vadd|vsub|vabsdiff|vmin|vmax"
_PACKED = "|".join(f"v{name}{count}" for name in ("add", "sub", "absdiff", "avrg", "min", "max") for count in (2, 4))
_TESTS, _THEN = "|".join(RELATIONS), "|".join(_SECOND_OPERATIONS)

ROWS = [
    Row(f"{_SCALAR} sat?", _THREE, "=T U V", _video),
    Row(f"{_SCALAR} sat? {_THEN}", _THREE, "=T U V T", _video),
    Row("vshl|vshr sat? clamp|wrap", f"{_TWO} u32", "=T U V", _video),
    Row(f"vshl|vshr sat? clamp|wrap {_THEN}", f"{_TWO} u32", "=T U V T", _video),
    Row(f"vset {_TESTS}", _TWO, "=u32 T U", _video),
    Row(f"vset {_TESTS} {_THEN}", _TWO, "=u32 T U u32", _video),
    Row(f"{_PACKED} sat|add?", _THREE, "=T U V T", _video),
    Row(f"vset2|vset4 {_TESTS} add?", _TWO, "=u32 T U u32", _video),
    Row("add|min|max", "u16x2|s16x2", "=T T T", _pairs, Needs(90, 80)),
    Row("min|max relu", "s16x2", "=T T T", _pairs, Needs(90, 80)),
]
