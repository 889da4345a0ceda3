"""The memory through which compiled code calls the host. Both ends use these layouts and opcodes.

A call is a *record* of 8-byte words: the number of its site, the caller's place, and then the operands, which the
results replace. A CPU thread hands over its record's address. A GPU's lanes put theirs in a port.
"""

import enum
from typing import Annotated

from offramp.core.native import Address, Pointer, Struct
from offramp.core.targets import WARP_SIZE

SITE, PLACE, HEADER_WORDS = 0, 1, 2
OUTSIDE_REGIONS = -1  # any other place is a team's number above a thread's
THREAD_BITS = 32

PORTS = 64
STREAMING_PORT = 0  # serves one lane at a time, for records that are longer or that name arrays
RECORD_WORDS = 16
STREAM_SIZE = 64 << 10
OUTBOX_WORDS = 8 << 10

# A mailbox holds a bit that its owner flips. Above that, the device's has the calling lanes, and the host's has this.
REFUSED = 1


class Channel(Struct):
    """In the host's pinned memory. Each side writes only its own mailboxes, so no read-modify-write crosses the bus.

    A port is the host's while its two bits differ, and otherwise the device's.
    """

    sent: Annotated[Pointer[int], PORTS]
    answered: Annotated[Pointer[int], PORTS]
    records: Annotated[Pointer[int], PORTS * WARP_SIZE * RECORD_WORDS]
    stream: Annotated[Address, STREAM_SIZE]  # `Order`s


class Client(Struct):
    """In the device's memory, where warps compete for ports. A lock is 1 if it is held, below the port's last bit."""

    channel: Channel
    locks: Annotated[Pointer[int], PORTS]


class Opcode(enum.IntEnum):
    READ = enum.auto()  # the lane copies its memory to the stream
    WRITE = enum.auto()  # and back
    AGAIN = enum.auto()  # the last order, but the lane is to ask for more
    DONE = enum.auto()


class Order(Struct):
    """What the host wants of a streaming lane. Room for the bytes follows, in whole words, and then the next order."""

    opcode: int
    address: int
    size: int


class Outbox(Struct):
    """Where a call's CPU threads leave records that need no answer, for Python to take many at a time."""

    lock: Annotated[Pointer[int], 1]
    room: Annotated[Pointer[int], 1]  # the address of OUTBOX_WORDS, or 0 while records are to be served at once
    used: int
