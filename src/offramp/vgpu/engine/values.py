"""Reading and writing one lane's value, in a register or in memory. Sizes are in bytes; a predicate's is 0."""

import numpy as np

from offramp.core.native import Pointer, native
from offramp.core.primitives import reinterpret, trailing_zeros
from offramp.vgpu.engine.code import Instruction
from offramp.vgpu.engine.state import Frame

Bytes = Pointer[np.uint8]
Halves = Pointer[np.uint16]
Singles = Pointer[np.uint32]
Doubles = Pointer[np.int64]


@native(inline=True)
def pop_lane(lanes: int) -> tuple[int, int]:
    """The lowest lane, and the others."""
    return trailing_zeros(lanes), lanes & (lanes - 1)


@native(inline=True)
def has_lane(lanes: int, lane: int) -> bool:
    return (lanes >> (lane & 63)) & 1 != 0


@native(inline=True)
def lane_bit(lane: int, present: bool = True) -> int:
    return int(present) << (lane & 63)


@native(inline=True)
def peek(address: int, size: int) -> int:
    """The unsigned integer at a host address."""
    if size == 4:
        return int(reinterpret(Singles, address)[0])
    if size == 8:
        return int(reinterpret(Doubles, address)[0])
    return int(reinterpret(Halves, address)[0]) if size == 2 else int(reinterpret(Bytes, address)[0])


@native(inline=True)
def poke(address: int, size: int, value: int) -> None:
    if size == 4:
        reinterpret(Singles, address)[0] = np.uint32(value)
    elif size == 8:
        reinterpret(Doubles, address)[0] = value
    elif size == 2:
        reinterpret(Halves, address)[0] = np.uint16(value)
    else:
        reinterpret(Bytes, address)[0] = np.uint8(value)


@native(inline=True)
def sign_extended(value: int, size: int) -> int:
    spare = (64 - 8 * size) & 63
    return (value << spare) >> spare


@native(inline=True)
def place_of(frame: Frame, operand: int) -> int:
    """The host address of an operand's first lane."""
    return operand + reinterpret(int, frame) if operand < 0 else operand


@native(inline=True)
def read_predicate(frame: Frame, operand: int) -> int:
    return peek(place_of(frame, operand), 4)


@native(inline=True)
def write_predicate(frame: Frame, operand: int, lanes: int, holds: int) -> None:
    poke(place_of(frame, operand), 4, read_predicate(frame, operand) & ~lanes | holds & lanes)


@native(inline=True)
def read_lane(frame: Frame, operand: int, size: int, lane: int) -> int:
    if size == 0:
        return int(has_lane(read_predicate(frame, operand), lane))
    return peek(place_of(frame, operand) + lane * size, size)


@native(inline=True)
def write_lane(frame: Frame, operand: int, size: int, lane: int, value: int) -> None:
    if size == 0:
        write_predicate(frame, operand, lane_bit(lane), -value)
    else:
        poke(place_of(frame, operand) + lane * size, size, value)


@native
def write_lanes(frame: Frame, operand: int, size: int, lanes: int, value: int) -> None:
    while lanes:
        lane, lanes = pop_lane(lanes)
        write_lane(frame, operand, size, lane, value)


@native
def lanes_with(frame: Frame, operand: int, size: int, lanes: int, value: int) -> int:
    """Those of the lanes in which an operand has this value."""
    found = 0
    while lanes:
        lane, lanes = pop_lane(lanes)
        found |= lane_bit(lane, read_lane(frame, operand, size, lane) == value)
    return found


@native(inline=True)
def guarded(frame: Frame, instruction: Instruction, lanes: int) -> int:
    """Those of the lanes for which an instruction's guard holds."""
    return lanes & (read_predicate(frame, instruction.guard) ^ instruction.flip)
