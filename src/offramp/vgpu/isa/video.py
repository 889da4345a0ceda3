"""The video instructions, and other arithmetic on the parts of a word.

What is written on an operand, such as `.b0` or a minus sign, reaches the meaning as a modifier: `a.b0` or `-a`.
"""

import functools
import operator
import re
from collections.abc import Callable, Sequence

from offramp.core.targets import Needs
from offramp.vgpu.errors import PTXError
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

_DECORATED = re.compile(r"(?:(-)\s*(?=[%$_A-Za-z]))?(.*?)(?:\.([bh]\d+))?", re.DOTALL)
# The selectors of the result and of the sources, by how many parts an instruction works on
_SELECTORS = {1: ("b[0-3]|h[01]",) * 2, 2: ("h1?0?", "h[0-3]{2}"), 4: ("b3?2?1?0?", "b[0-7]{4}")}


def _part_count(op: Spelling) -> int:
    return int(op.opcode[-1]) if op.opcode[-1].isdigit() else 1


def selectors(op: Spelling, operands: Sequence[str]) -> tuple[list[str], frozenset[str]]:
    """The bare operands, and the modifiers that stand for what was written on them."""
    bare, found = list(operands), set()
    of_result, of_source = _SELECTORS[_part_count(op)]
    has_room = _part_count(op) > 1 or not op.choice(_SECOND_OPERATIONS)
    merges = has_room and op.opcode != "vmad" and len(operands) == 4
    for index, (name, text) in enumerate(zip("dabc", operands, strict=False)):
        minus, bare[index], selector = match.groups() if (match := _DECORATED.fullmatch(text)) else ("", text, "")
        allowed = {"d": of_result * merges, "c": ""}.get(name, of_source)
        if (selector and not re.fullmatch(allowed, selector)) or (minus and (op.opcode != "vmad" or name == "d")):
            raise PTXError(f"'{op.opcode}' cannot take the operand '{text}'")
        found |= {f"{name}.{selector}"} if selector else set()
        found |= {f"-{name}"} if minus else set()
    return bare, frozenset(found)


def _selected(op: Spelling, name: str, default: Sequence[int]) -> tuple[int, Sequence[int]]:
    """The width of an operand's parts, and which of them are meant, from the lowest."""
    for word in op.modifiers:
        if word.startswith(f"{name}."):
            return {"b": 8, "h": 16}[word[2]], [int(digit) for digit in reversed(word[3:])]
    return 32 // _part_count(op), default


def _parts(op: Spelling, name: str, own: Lanes, both: Sequence[Lanes]) -> list[Lanes]:
    """An instruction on several parts may choose them from both sources."""
    count = _part_count(op)
    start = count * (name == "b" and count > 1)
    bits, chosen = _selected(op, name, range(start, start + count))
    parts = [part for each in (both if count > 1 else [own]) for part in split(each, own.type.resized(bits))]
    return [parts[index].to(_WIDE) for index in chosen]


def _video(op: Spelling, a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
    name, count = op.opcode[1:].rstrip("24"), _part_count(op)
    kind = op.types[0] if name != "set" else Type("u", 32)
    firsts, seconds = _parts(op, "a", a, [a, b]), _parts(op, "b", b, [a, b])
    if name.startswith("sh"):
        seconds = [distance.minimum(32) if op.has("clamp") else distance & 31 for distance in seconds]
    compute = RELATIONS[op.choice(RELATIONS)] if name == "set" else _OPERATIONS[name]
    results = [compute(*pair).to(_WIDE) for pair in zip(firsts, seconds, strict=True)]
    bits, places = _selected(op, "d", range(count))
    part = kind.resized(bits)
    if op.has("sat"):
        results = [result.clamped_to(part).to(_WIDE) for result in results]
    kept = {place: results[place % count] for place in places}
    if c is not None and (second := op.choice(_SECOND_OPERATIONS)):
        return functools.reduce(_SECOND_OPERATIONS[second], kept.values(), c.view(kind).to(_WIDE)).to(kind)
    return joined([kept.get(place, old).to(part) for place, old in enumerate(split(c or a, part))])


def _multiply_add(op: Spelling, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    negates, widest = op.has("-a") != op.has("-b"), Type("s", 128)
    kind = Type("s" if "s" in (a.type.kind, b.type.kind) or negates or op.has("-c") else "u", 32)
    product = _parts(op, "a", a, [])[0].to(widest) * _parts(op, "b", b, [])[0].to(widest)
    addend = c.view(kind).to(widest)
    total = (-product if negates else product) + (-addend if op.has("-c") else addend) + int(op.has("po"))
    total >>= 7 * op.has("shr7") + 15 * op.has("shr15")
    return total.clamped_to(kind) if op.has("sat") else total.to(kind)


def _pack(op: Spelling, a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
    pair = joined([b.clamped_to(op.types[0]), a.clamped_to(op.types[0])])
    return pair if c is None else joined([pair, c.to(pair.type)])


def _pairs(op: Spelling, a: Lanes, b: Lanes) -> Lanes:
    half = Type(str(op.types[0])[0], 16)
    results = [_OPERATIONS[op.opcode](*pair) for pair in zip(split(a, half), split(b, half), strict=True)]
    return joined([result.maximum(0) if op.has("relu") else result for result in results])


_TWO, _THREE = "u32|s32 u32|s32", "u32|s32 u32|s32 u32|s32"
_SCALAR = "vadd|vsub|vabsdiff|vmin|vmax"
_PACKED = "|".join(f"v{name}{count}" for name in ("add", "sub", "absdiff", "avrg", "min", "max") for count in (2, 4))
_TESTS, _THEN = "|".join(RELATIONS), "|".join(_SECOND_OPERATIONS)

_row = functools.partial(Row, takes_selectors=True)

ROWS = [
    _row(f"{_SCALAR} sat?", _THREE, "=T U V", _video),
    _row(f"{_SCALAR} sat? {_THEN}?", _THREE, "=T U V T", _video),
    _row("vshl|vshr sat? clamp|wrap", f"{_TWO} u32", "=T U V", _video),
    _row(f"vshl|vshr sat? clamp|wrap {_THEN}?", f"{_TWO} u32", "=T U V T", _video),
    _row(f"vset {_TESTS}", _TWO, "=u32 T U", _video),
    _row(f"vset {_TESTS} {_THEN}?", _TWO, "=u32 T U u32", _video),
    _row(f"{_PACKED} sat|add?", _THREE, "=T U V T", _video),
    _row(f"vset2|vset4 {_TESTS} add?", _TWO, "=u32 T U u32", _video),
    _row("vmad po? sat? shr7|shr15?", _THREE, "=T U V T", _multiply_add),
    Row("cvt pack sat", "u16|s16 s32", "=u32 U U", _pack, Needs(72, 65)),
    Row("cvt pack sat", "u8|s8 s32 b32", "=u32 U U V", _pack, Needs(72, 65)),
    Row("add|min|max", "u16x2|s16x2", "=T T T", _pairs, Needs(90, 80)),
    Row("min|max relu", "s16x2", "=T T T", _pairs, Needs(90, 80)),
]
