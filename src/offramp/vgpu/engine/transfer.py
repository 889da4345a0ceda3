"""Moves data between registers and memory, for addresses that have been checked.

A lane's host address is its generic address plus `shift`, plus `pitch` for each lane before it: threads have local
memory of their own at the same addresses.
"""

from typing import Any

from offramp.core.native import Address, CInt, native
from offramp.core.primitives import from_bits, reinterpret, to_bits
from offramp.devlib.libc import memmove
from offramp.vgpu.engine.code import ALL_LANES, EXPECTED_SHIFT, LANES, PENDING_MASK, TRANSACTION_SHIFT, Mode, Variant
from offramp.vgpu.engine.halves import add_halves
from offramp.vgpu.engine.state import Warp
from offramp.vgpu.engine.values import Doubles, Singles, lane_bit, peek, place_of, poke, pop_lane, sign_extended

SIGN = -(1 << 63)
FLOAT32_EXPONENT = 0x7F80_0000
FLOAT32_SIGN = 0x8000_0000


@native(inline=True)
def _load_whole_warp(kind: Any, size: int, warp: Warp, register: int, shift: int) -> None:
    values, addresses = reinterpret(kind, register), warp.addresses
    if warp.stride == size:
        memmove(reinterpret(Address, register), reinterpret(Address, warp.lowest + shift), LANES * size)
    else:
        for lane in range(LANES):
            values[lane] = reinterpret(kind, addresses[lane] + shift)[0]


@native
def load(warp: Warp, lanes: int, shift: int, pitch: int) -> None:
    instruction = warp.instruction
    mode = instruction.mode
    size, signed = mode.size, mode.signed
    for element in range(mode.count):
        width = mode.register_sizes[element]
        is_plain = lanes == ALL_LANES and pitch == 0 and size == width
        register, start = place_of(warp.frame, instruction.operands[element]), shift + element * size
        if is_plain and size == 4:
            _load_whole_warp(Singles, 4, warp, register, start)
        elif is_plain and size == 8:
            _load_whole_warp(Doubles, 8, warp, register, start)
        else:
            remaining = lanes
            while remaining:
                lane, remaining = pop_lane(remaining)
                value = peek(warp.addresses[lane] + start + lane * pitch, size)
                poke(register + lane * width, width, sign_extended(value, size) if signed else value)


@native(inline=True)
def _store_element(warp: Warp, lanes: int, register: int, size: int, width: int, shift: int, pitch: int) -> int:
    changed = 0
    while lanes:
        lane, lanes = pop_lane(lanes)
        place, value = warp.addresses[lane] + shift + lane * pitch, peek(register + lane * width, size)
        changed |= lane_bit(lane, peek(place, size) != value)
        poke(place, size, value)
    return changed


@native
def store(warp: Warp, lanes: int, shift: int, pitch: int) -> int:
    """Gives the lanes that changed memory."""
    instruction = warp.instruction
    size, changed = instruction.mode.size, 0
    for element in range(instruction.mode.count):
        width = instruction.mode.register_sizes[element]
        register, start = place_of(warp.frame, instruction.operands[element]), shift + element * size
        if size == 4:  # a constant size makes a loop of its own
            changed |= _store_element(warp, lanes, register, 4, width, start, pitch)
        elif size == 8:
            changed |= _store_element(warp, lanes, register, 8, width, start, pitch)
        else:
            changed |= _store_element(warp, lanes, register, size, width, start, pitch)
    return changed


@native(inline=True)
def _flushed(bits: int, flushes: bool) -> int:
    return bits & FLOAT32_SIGN if flushes and bits & FLOAT32_EXPONENT == 0 else bits


@native(inline=True)
def _add_floats(size: int, a: int, b: int, flushes: bool) -> int:
    if size == 8:
        return int(to_bits(from_bits(a) + from_bits(b)))
    first, second = CInt(_flushed(a, flushes)), CInt(_flushed(b, flushes))
    return _flushed(int(to_bits(from_bits(first) + from_bits(second))), flushes)


@native
def combine(mode: Mode, a: int, b: int) -> int:
    """The integer operations of atomics and of `redux`, on values that were read as unsigned."""
    variant = mode.variant
    if variant == Variant.ADD:
        return a + b
    if variant == Variant.AND:
        return a & b
    if variant == Variant.OR:
        return a | b
    if variant == Variant.XOR:
        return a ^ b
    if variant == Variant.INC:
        return 0 if a >= b else a + 1
    if variant == Variant.DEC:
        return b if a == 0 or a > b else a - 1
    if variant == Variant.EXCH:
        return b
    if variant == Variant.ARRIVE:
        state = a + b
        is_complete = state & PENDING_MASK == 0 and state >> TRANSACTION_SHIFT == 0
        return state ^ 1 | state >> (EXPECTED_SHIFT - 1) & PENDING_MASK if is_complete else state
    is_less = sign_extended(a, mode.size) < sign_extended(b, mode.size) if mode.signed else a ^ SIGN < b ^ SIGN
    return a if is_less == (variant == Variant.MIN) else b


@native
def update(warp: Warp, lanes: int, shift: int, is_global: bool) -> int:
    """An atomic operation, one lane after another. Gives the lanes that changed memory."""
    operands, mode, changed = warp.instruction.operands, warp.instruction.mode, 0
    size, frame = mode.size, warp.frame
    results, firsts, seconds = place_of(frame, operands[0]), place_of(frame, operands[1]), place_of(frame, operands[2])
    while lanes:
        lane, lanes = pop_lane(lanes)
        place = warp.addresses[lane] + shift
        old, given = peek(place, size), peek(firsts + lane * size, size)
        if mode.variant == Variant.CAS:
            new = peek(seconds + lane * size, size) if old == given else old
        elif mode.half_fraction_bits:
            new = add_halves(old, given, mode.half_fraction_bits)
        elif mode.floating:
            new = _add_floats(size, old, given, is_global)  # only in global memory does a GPU flush subnormals
        else:
            new = combine(mode, old, given)
        poke(place, size, new)
        changed |= lane_bit(lane, peek(place, size) != old)
        poke(results + lane * size, size, old)
    return changed
