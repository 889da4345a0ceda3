"""Integer, logic and bit instructions."""

import functools
import operator

from offramp.core.targets import Needs
from offramp.vgpu.isa.lanes import S32, U32, U64, Lanes
from offramp.vgpu.isa.table import BITS, INTEGERS, SIGNED, WORDS, Row, Spelling
from offramp.vgpu.ptx.syntax import PRED, Type

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}

# For each mode of `prmt`, the selectors that the two low bits of its last operand choose between.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _add(op: Spelling, a: Lanes, b: Lanes) -> Lanes:
    subtracts = op.opcode.startswith("sub")
    if op.has("sat"):
        return a.call("ssub.sat" if subtracts else "sadd.sat", b)
    return a - b if subtracts else a + b


def _add_with_carry(op: Spelling, a: Lanes, b: Lanes, carry: Lanes | None = None) -> tuple[Lanes, Lanes]:
    """A subtraction adds the complement, so its carry means "no borrow". NVIDIA's own division relies on that."""
    subtracts = op.opcode.startswith("sub")
    a, b = a.unsigned(), ~b.unsigned() if subtracts else b.unsigned()
    extra = carry.to(a.type) if carry else a.like(int(subtracts))
    total = a + b + extra
    return total, (a + b < a) | (total < extra)


def _multiply(op: Spelling, a: Lanes, b: Lanes) -> Lanes:
    if op.opcode.endswith("24"):
        product = ((a << 8) >> 8).widened() * ((b << 8) >> 8).widened()
        return (product >> (16 if op.has("hi") else 0)).to(a.type)
    if op.has("lo"):
        return a * b
    product = a.widened() * b.widened()
    return product if op.has("wide") else (product >> a.type.bits).to(a.type)


def _multiply_add(op: Spelling, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return _add(op, _multiply(op, a, b), c)


def _multiply_add_with_carry(op: Spelling, a: Lanes, b: Lanes, *rest: Lanes) -> tuple[Lanes, Lanes]:
    return _add_with_carry(op, _multiply(op, a, b), *rest)


def _divide(op: Spelling, a: Lanes, b: Lanes) -> Lanes:
    """Nothing traps. The ISA leaves the result of a division by zero open; here it is all ones."""
    negates = b.equals(-1) & a.code.constant(PRED, a.type.kind == "s")  # the one divisor that can overflow
    quotient = negates.choose(-a, a / (b.equals(0) | negates).choose(1, b))
    return b.equals(0).choose(-1, quotient if op.opcode == "div" else a - quotient * b)


def _extreme(op: Spelling, a: Lanes, b: Lanes) -> Lanes:
    result = a.minimum(b) if op.opcode == "min" else a.maximum(b)
    return result.maximum(0) if op.has("relu") else result


def _shift(a: Lanes, count: Lanes, left: bool) -> Lanes:
    """A shift by any count: beyond the width, everything is shifted out."""
    short = count.minimum(a.type.bits - 1).to(a.type)
    shifted = a << short if left else a >> short
    return shifted if a.type.kind == "s" and not left else (count < a.type.bits).choose(shifted, 0)


def _low_bits(model: Lanes, count: Lanes) -> Lanes:
    return ~_shift(model.like(-1), count, left=True)


def _bounded(op: Spelling, count: Lanes) -> Lanes:
    return count.minimum(32) if op.has("clamp") else count & 31


def _funnel_shift(op: Spelling, low: Lanes, high: Lanes, count: Lanes) -> Lanes:
    both, count = high.to(U64) << 32 | low.to(U64), _bounded(op, count).to(U64)
    return ((both << count) >> 32 if op.has("l") else both >> count).to(U32)


def _extract_field(_: Spelling, a: Lanes, start: Lanes, length: Lanes) -> Lanes:
    start, length = start & 255, length & 255
    mask = _low_bits(a, length)
    field = _shift(a, start, left=False) & mask
    if a.type.kind != "s":
        return field
    negative = (_shift(a, start + length - 1, left=False) & 1).differs(0) & length.differs(0)
    return negative.choose(field | ~mask, field)


def _insert_field(_: Spelling, field: Lanes, into: Lanes, start: Lanes, length: Lanes) -> Lanes:
    mask = _shift(_low_bits(into, length & 255), start & 255, left=True)
    return into & ~mask | _shift(field, start & 255, left=True) & mask


def _leading_zeros(a: Lanes) -> Lanes:
    return a.call("ctlz", flag="i1 false").to(U32)


def _find_highest(op: Spelling, a: Lanes) -> Lanes:
    if a.type.kind == "s":
        a = (a < 0).choose(~a, a)
    zeros = _leading_zeros(a)
    return a.equals(0).choose(-1, zeros if op.has("shiftamt") else zeros.like(a.type.bits - 1) - zeros)


def _find_nth(_: Spelling, mask: Lanes, base: Lanes, offset: Lanes) -> Lanes:
    """Searching downwards is searching upwards in the mirror image."""
    down, base = offset < 0, base & 31
    start = down.choose(base ^ 31, base)
    candidates = down.choose(mask.call("bitreverse"), mask) >> start
    candidates, wanted = offset.equals(0).choose(candidates & 1, candidates), abs(offset).unsigned().maximum(1)
    distance = base.like(0)
    for step in (16, 8, 4, 2, 1):
        too_few = (candidates & _low_bits(mask, distance + step)).call("ctpop") < wanted
        distance = too_few.choose(distance + step, distance)
    found = start + distance
    return (candidates.call("ctpop") < wanted).choose(-1, down.choose(found ^ 31, found))


def _extend(op: Spelling, a: Lanes, width: Lanes) -> Lanes:
    return _extract_field(op, a, width.like(0), _bounded(op, width))


def _bit_mask(op: Spelling, start: Lanes, width: Lanes) -> Lanes:
    return _shift(_low_bits(start, _bounded(op, width)), _bounded(op, start), left=True)


def _permute(op: Spelling, a: Lanes, b: Lanes, selectors: Lanes) -> Lanes:
    if mode := op.choice(_PERMUTATIONS):
        table = sum(selector << 16 * index for index, selector in enumerate(_PERMUTATIONS[mode]))
        selectors = (a.code.constant(U64, table) >> ((selectors & 3) << 4).to(U64)).to(U32)
    both, result = b.to(U64) << 32 | a.to(U64), a.like(0)
    for place in range(4):
        selector = selectors >> 4 * place
        byte = (both >> ((selector & 7) << 3).to(U64)).to(Type("s", 8))
        result |= (selector & 8).differs(0).choose(byte >> 7, byte).unsigned().to(U32) << 8 * place
    return result


def _look_up_logic(_: Spelling, a: Lanes, b: Lanes, c: Lanes, table: Lanes) -> Lanes:
    terms = (
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & -(table >> row & 1)
        for row in range(8)
    )
    return functools.reduce(operator.or_, terms)


def _dot_product(op: Spelling, a: Lanes, b: Lanes, total: Lanes) -> Lanes:
    def part(value: Lanes, index: int, bits: int) -> Lanes:
        return (value >> index * bits).to(value.type.resized(bits)).to(S32)

    count = int(op.opcode[2])
    for index in range(count):
        total += part(a, index, 32 // count) * part(b, index + 2 * op.has("hi"), 8)
    return total


_WIDENING = "u16|u32|s16|s32"
_NARROW = "u32|s32"

ROWS = [
    Row("add|sub", INTEGERS, "=T T T", _add),
    Row("add|sub sat", "s32", "=T T T", _add),
    Row("add|sub cc", WORDS, "=T =^pred T T", _add_with_carry),
    Row("addc|subc cc", WORDS, "=T =^pred T T ^pred", _add_with_carry),
    Row("addc|subc", WORDS, "=T =?pred T T ^pred", _add_with_carry),
    Row("mul lo|hi", INTEGERS, "=T T T", _multiply),
    Row("mul wide", _WIDENING, "=W T T", _multiply),
    Row("mul24 lo|hi", _NARROW, "=T T T", _multiply),
    Row("mad lo|hi", INTEGERS, "=T T T T", _multiply_add),
    Row("mad wide", _WIDENING, "=W T T W", _multiply_add),
    Row("mad24 lo|hi", _NARROW, "=T T T T", _multiply_add),
    Row("mad|mad24 hi sat", "s32", "=T T T T", _multiply_add),
    Row("mad lo|hi cc", WORDS, "=T =^pred T T T", _multiply_add_with_carry),
    Row("madc lo|hi cc", WORDS, "=T =^pred T T T ^pred", _multiply_add_with_carry),
    Row("madc lo|hi", WORDS, "=T =?pred T T T ^pred", _multiply_add_with_carry),
    Row("div|rem", INTEGERS, "=T T T", _divide),
    Row("sad", INTEGERS, "=T T T T", lambda _, a, b, c: a.maximum(b) - a.minimum(b) + c),
    Row("abs", SIGNED, "=T T", lambda _, a: abs(a)),
    Row("neg", SIGNED, "=T T", lambda _, a: -a),
    Row("min|max", INTEGERS, "=T T T", _extreme),
    Row("min|max relu", "s32", "=T T T", _extreme, Needs(90, 80)),
    Row("dp4a", f"{_NARROW} {_NARROW}", "=b32 T U b32", _dot_product, Needs(61, 50)),
    Row("dp2a lo|hi", f"{_NARROW} {_NARROW}", "=b32 T U b32", _dot_product, Needs(61, 50)),
    Row("and|or|xor", f"pred|{BITS}", "=T T T", lambda op, a, b: LOGIC[op.opcode](a, b)),
    Row("not", f"pred|{BITS}", "=T T", lambda _, a: ~a),
    Row("cnot", BITS, "=T T", lambda _, a: a.equals(0).to(a.type)),
    Row("lop3", "b32", "=T T T T T", _look_up_logic, Needs(50, 43)),
    Row("shl", BITS, "=T T u32", lambda _, a, count: _shift(a, count, left=True)),
    Row("shr", f"{BITS}|{INTEGERS}", "=T T u32", lambda _, a, count: _shift(a, count, left=False)),
    Row("shf l|r clamp|wrap", "b32", "=T T T u32", _funnel_shift, Needs(32, 31)),
    Row("popc", "b32|b64", "=u32 T", lambda _, a: a.call("ctpop").to(U32)),
    Row("clz", "b32|b64", "=u32 T", lambda _, a: _leading_zeros(a)),
    Row("brev", "b32|b64", "=T T", lambda _, a: a.call("bitreverse")),
    Row("bfind shiftamt?", WORDS, "=u32 T", _find_highest),
    Row("fns", "b32", "=T T u32 s32", _find_nth, Needs(30, 60)),
    Row("bfe", WORDS, "=T T u32 u32", _extract_field),
    Row("bfi", "b32|b64", "=T T T u32 u32", _insert_field),
    Row("szext clamp|wrap", _NARROW, "=T T u32", _extend, Needs(70, 76)),
    Row("bmsk clamp|wrap", "b32", "=T T T", _bit_mask, Needs(70, 76)),
    Row(f"prmt {'|'.join(_PERMUTATIONS)}?", "b32", "=T T T T", _permute),
]
