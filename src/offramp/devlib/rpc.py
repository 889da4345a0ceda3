"""Calls to the host. A CPU thread calls Python itself. A GPU's lanes go through the ports of `core.channel`.

The lanes that arrive together open one port, and take no branch apart until they close it: what only their leader does
is predicated. So a warp that runs one path at a time never leaves them for a path that wants a port. Whoever holds a
port thus waits only for the host, and this cannot deadlock.

PTX takes a volatile access as a relaxed one at system scope. With `membar.sys` before a store, or after a load, that
makes the release and acquire patterns of its memory model; and GPUs from before that model have both instructions.
"""

import numpy as np

from offramp.core.channel import (
    HEADER_WORDS,
    OUTSIDE_REGIONS,
    PLACE,
    PORTS,
    RECORD_WORDS,
    REFUSED,
    SITE,
    STREAMING_PORT,
    THREAD_BITS,
    Channel,
    Client,
    Opcode,
    Order,
)
from offramp.core.intrinsics import instruction
from offramp.core.layouts import RAISED_IN_PYTHON, Control
from offramp.core.native import Address, Pointer, native, sizeof
from offramp.core.primitives import (
    arch,
    atomic_load,
    atomic_store,
    block_index,
    block_size,
    context,
    reinterpret,
    thread_index,
    trailing_zeros,
)
from offramp.core.targets import WARP_SIZE
from offramp.devlib import failures, outbox, team, timing, warp
from offramp.devlib.waiting import back_off

_HELD = 1
_EAGER_ATTEMPTS = 16  # most answers come within these, as each look crosses the bus
_LONGEST_PAUSE = 16_000  # nanoseconds

Words = Pointer[int]


@native(inline=True)
def place(is_in_region: bool) -> int:
    """The team and the thread, for an exception's note."""
    own = context()
    is_inside = is_in_region or arch() > 0 or own.level > 0 or own.num_teams > 1
    return own.team_num << THREAD_BITS | own.thread_num if is_inside else OUTSIDE_REGIONS


# Each of these has the host serve a record, and tells whether that went well.


@native
def call(record: Words, size: int, results: int) -> bool:
    """For a record that fits in a port."""
    if not arch():
        return _noted(_call_python(record))
    return not _is_refused() and _noted(_call_together(record, size, results))


@native
def post(record: Words, size: int) -> bool:
    """As `call`, for one with no results, which the CPU may leave for later."""
    if not arch() and outbox.leave(context().call.outbox, record, size):
        return True
    return call(record, size, 0)


@native
def stream(record: Words) -> bool:
    """For any record. Lanes take turns, so that each call sees what the last did to an array."""
    if not arch():
        return _noted(_call_python(record))
    if _is_refused():
        return False
    lanes = remaining = team.contenders()
    is_served = False
    while remaining:
        if team.is_next(remaining):
            is_served = _stream_alone(record)
        remaining = team.after_turn(lanes, remaining)
    return _noted(is_served)


@native(inline=True)
def _call_python(record: Words) -> bool:
    return failures.call_python(record[SITE], reinterpret(Address, record))


@native(inline=True)
def _noted(is_served: bool) -> bool:
    if arch():
        failures.claim_unless(is_served, RAISED_IN_PYTHON)
    elif not is_served:
        failures.claim(RAISED_IN_PYTHON)
    return is_served


# The device's end


@native(inline=True)
def _client() -> Client:
    return reinterpret(Control, context().failure).client


@native(inline=True)
def _is_refused() -> bool:
    """Once the host has refused one call it refuses all, so the rest of a large grid need not ask."""
    return atomic_load(context().failure.site) == RAISED_IN_PYTHON


@native(inline=True)
def _from_host(word: Words) -> int:
    return int(instruction("load_volatile", reinterpret(int, word)))


@native(inline=True)
def _leads(lanes: int) -> bool:
    return warp.lane_id() == trailing_zeros(lanes)


@native(inline=True)
def _pause(attempt: int, lanes: int) -> int:
    if attempt >= _EAGER_ATTEMPTS:
        timing.sleep(min(attempt * attempt, _LONGEST_PAUSE))
        warp.syncwarp(lanes)
    return attempt + 1


@native(inline=True)
def _open(client: Client, lanes: int, first: int, count: int) -> tuple[int, int]:
    """Takes one of these ports. Gives its number, and the bit that was last sent on it."""
    start = (int(block_index()) * int(block_size()) + int(thread_index())) // WARP_SIZE
    attempt = 0
    while True:
        port = first + (start + attempt) % count
        state = np.int32(instruction("set_bit_if", _leads(lanes), reinterpret(int, client.locks + port)))
        state = warp.shfl(lanes, state, trailing_zeros(lanes))
        if not state & _HELD:
            instruction("fence_device_if", _leads(lanes))  # the last holder is done with the port's records
            warp.syncwarp(lanes)
            return port, int(state) >> 1
        attempt = _pause(attempt, lanes)


@native(inline=True)
def _exchange(channel: Channel, port: int, bit: int, lanes: int) -> bool:
    """Gives the port to the host, and waits to get it back. Tells whether the host served it."""
    warp.syncwarp(lanes)
    instruction("fence_system_if", _leads(lanes))  # all that the lanes wrote before the barrier reaches the host first
    instruction("store_volatile_if", _leads(lanes), reinterpret(int, channel.sent + port), lanes << 1 | bit)
    attempt, mailbox = 0, _from_host(channel.answered + port)
    while warp.vote_any(lanes, mailbox & 1 != bit):
        attempt = _pause(attempt, lanes)
        mailbox = _from_host(channel.answered + port)
    instruction("fence_system_if", _leads(lanes))  # what any lane does after the barrier follows the host's answer
    warp.syncwarp(lanes)
    return mailbox >> 1 != REFUSED


@native(inline=True)
def _close(client: Client, port: int, bit: int, lanes: int) -> None:
    warp.syncwarp(lanes)
    instruction("fence_device_if", _leads(lanes))  # every lane has read its answer before the next holder writes
    instruction("store_volatile_if", _leads(lanes), reinterpret(int, client.locks + port), bit << 1)


@native(inline=True)
def _own_record(channel: Channel, port: int) -> Words:
    return channel.records + (port * WARP_SIZE + warp.lane_id()) * RECORD_WORDS


@native(inline=True)
def _call_together(record: Words, size: int, results: int) -> bool:
    """Lanes that come from different sites may be active together here, so each sends a whole record."""
    client, lanes = _client(), warp.activemask()
    port, bit = _open(client, lanes, STREAMING_PORT + 1, PORTS - 1)
    own = _own_record(client.channel, port)
    for position in range(size):
        own[position] = record[position]
    is_served = _exchange(client.channel, port, bit ^ 1, lanes)
    for position in range(HEADER_WORDS, HEADER_WORDS + results):
        record[position] = _from_host(own + position)
    _close(client, port, bit ^ 1, lanes)
    return is_served


@native(inline=True)
def _stream_alone(record: Words) -> bool:
    """Sends the site and where the record is. The host then orders whatever copies it needs."""
    client, lane = _client(), warp.lanemask_eq()
    port, bit = _open(client, lane, STREAMING_PORT, 1)
    own = _own_record(client.channel, port)
    own[SITE], own[PLACE] = record[SITE], reinterpret(int, record)
    is_served, opcode = True, int(Opcode.AGAIN)
    while is_served and opcode == Opcode.AGAIN:
        bit ^= 1
        is_served = _exchange(client.channel, port, bit, lane)
        if is_served:
            opcode = _obey(client.channel.stream)
    _close(client, port, bit, lane)
    return is_served


@native(inline=True)
def _obey(orders: Address) -> int:
    """Carries out the orders in the stream, and gives the opcode that ends them."""
    while True:
        words = reinterpret(Words, orders)
        opcode, address, size = _from_host(words), _from_host(words + 1), _from_host(words + 2)
        room = reinterpret(Words, reinterpret(Order, orders) + 1)
        if opcode == Opcode.READ:
            _read(address, size, room)
        elif opcode == Opcode.WRITE:
            _write(address, size, room)
        else:
            return opcode
        orders += sizeof(Order) + (size + 7 & -8)


@native(inline=True)
def _read(address: int, size: int, room: Words) -> None:
    """The host may want only a part, so the rest may be unwritten or in other threads' use: hence `peek`."""
    for start in range(0, size, 8):
        word = 0
        if address & 7 == 0 and start + 8 <= size:
            word = int(instruction("peek_word", address + start))
        else:
            for byte in range(min(size - start, 8)):
                word |= int(instruction("peek_byte", address + start + byte)) << 8 * byte
        room[start >> 3] = word


@native(inline=True)
def _write(address: int, size: int, room: Words) -> None:
    for start in range(0, size, 8):
        word = _from_host(room + (start >> 3))
        if address & 7 == 0 and start + 8 <= size:
            reinterpret(Words, address + start)[0] = word
        else:
            for byte in range(min(size - start, 8)):
                reinterpret(Address, address + start)[byte] = word >> 8 * byte


# The host's end. Its atomics are sequentially consistent, which orders its use of a port's records.


@native
def collect(channel: Channel, ports: Words, attempt: int, last_attempt: int) -> int:
    """Lists the ports that wait for an answer, and gives their count. It backs off while there are none."""
    while True:
        count = 0
        for port in range(PORTS):
            if (atomic_load(channel.sent + port) ^ channel.answered[port]) & 1:
                ports[count] = port
                count += 1
        if count or attempt >= last_attempt:
            return count
        attempt = back_off(attempt)


@native
def answer(channel: Channel, port: int, is_refused: bool) -> None:
    atomic_store(channel.answered + port, (REFUSED if is_refused else 0) << 1 | channel.sent[port] & 1)
