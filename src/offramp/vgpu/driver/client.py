"""The code inside the stand-in library, and the messages that it exchanges with the driver.

A call sends a `Request`, and then carries out `Order`s until one tells it to return. Each thread has a connection
of its own, so a call that blocks holds up no other. One more connection stays silent until the process ends.
"""

import socket
import time
from enum import IntEnum, auto
from typing import Annotated

import numpy as np

from offramp.core.native import Address, CInt, Pointer, Struct, native, sizeof
from offramp.core.primitives import atomic_load, atomic_store, call_address, function_address, reinterpret, stack
from offramp.devlib import libc
from offramp.devlib.waiting import lock, unlock

ARGUMENTS = 11  # as many as cuLaunchKernel has
CALL_ARGUMENTS = 6
LONGEST_NAME = 128
ADDRESS_SIZE = 110  # of a `sockaddr_un`

# In place of an entry point's number
ANSWER = -1
LIFELINE = -2

BROKEN = 999  # CUDA_ERROR_UNKNOWN

_FAMILY, _KIND = int(socket.AF_UNIX), int(socket.SOCK_STREAM | socket.SOCK_CLOEXEC)
_NO_SIGNAL = int(socket.MSG_NOSIGNAL)
_INTERRUPTED = 4  # EINTR
_MONOTONIC = time.CLOCK_MONOTONIC


class State(Struct):
    """The library's one variable."""

    address: Annotated[Pointer[np.uint8], ADDRESS_SIZE]
    lock: Annotated[Pointer[int], 1]
    process: Annotated[Pointer[int], 1]  # the last to have made a call, which after a fork is not this one
    birth: int  # tells this program from an earlier one with the same process id
    key: Annotated[Pointer[CInt], 1]  # of each thread's connection


class Request(Struct):
    entry: int
    process: int
    birth: int
    arguments: Annotated[Pointer[int], ARGUMENTS]


class Verb(IntEnum):
    RETURN = 0
    SEND = auto()  # the bytes at an address
    RECEIVE = auto()
    CALL = auto()  # the function at an address, and answer with its result
    FIND = auto()  # the symbol whose name follows, and answer with its address


class Order(Struct):
    verb: int
    address: int
    value: int  # a size, or the status to return
    arguments: Annotated[Pointer[int], CALL_ARGUMENTS]


@native
def forward(state: State, request: Request) -> int:
    """What every export does, once it has put its number and its arguments in the request."""
    process = int(libc.getpid())
    if atomic_load(state.process) != process:
        _introduce(state, process)
    held = libc.pthread_getspecific(state.key[0])
    if held >> 32 != process:
        held = process << 32 | _connect(state) & 0xFFFF_FFFF
        libc.pthread_setspecific(state.key[0], held)
    connection = CInt(held)
    request.process, request.birth = process, state.birth
    order = stack(Order)
    is_sound = _send(connection, request)
    while is_sound and _transfer(connection, reinterpret(int, order), sizeof(Order), False):
        if order.verb == Verb.RETURN:
            return order.value
        is_sound = _obey(connection, order, request)
    libc.close(connection)
    libc.pthread_setspecific(state.key[0], 0)
    return BROKEN


@native
def _obey(connection: CInt, order: Order, answer: Request) -> bool:
    if order.verb == Verb.SEND or order.verb == Verb.RECEIVE:
        return _transfer(connection, order.address, order.value, order.verb == Verb.SEND)
    if order.verb == Verb.CALL:
        given = order.arguments
        function = reinterpret(Address, order.address)
        answer.arguments[0] = call_address(function, int, given[0], given[1], given[2], given[3], given[4], given[5])
    else:
        name = stack(Address, LONGEST_NAME)
        if not _transfer(connection, reinterpret(int, name), order.value, False):
            return False
        answer.arguments[0] = libc.dlsym(0, name)
    answer.entry = ANSWER
    return _send(connection, answer)


@native
def _introduce(state: State, process: int) -> None:
    lock(state.lock)
    if state.process[0] != process:
        libc.pthread_key_create(state.key, function_address(_hang_up))
        now = stack(libc.Words, 2)
        libc.clock_gettime(_MONOTONIC, now)
        state.birth = now[0] * 1_000_000_000 + now[1]
        greeting = stack(Request)
        greeting.entry, greeting.process, greeting.birth = LIFELINE, process, state.birth
        _send(CInt(_connect(state)), greeting)
        atomic_store(state.process, process)
    unlock(state.lock)


@native
def _hang_up(held: int) -> None:
    """A thread has ended."""
    libc.close(CInt(held))


@native
def _connect(state: State) -> int:
    """If the driver has gone, the first use of the connection fails."""
    connection = libc.socket(_FAMILY, _KIND, 0)
    while libc.connect(connection, state.address, ADDRESS_SIZE) != 0 and _was_interrupted():
        pass
    return int(connection)


@native
def _send(connection: CInt, request: Request) -> bool:
    return _transfer(connection, reinterpret(int, request), sizeof(Request), True)


@native
def _transfer(connection: CInt, start: int, size: int, sends: bool) -> bool:
    while size:
        moved = libc.send(connection, start, size, _NO_SIGNAL) if sends else libc.recv(connection, start, size, 0)
        if moved > 0:
            start, size = start + moved, size - moved
        elif moved == 0 or not _was_interrupted():
            return False
    return True


@native
def _was_interrupted() -> bool:
    return libc.__errno_location()[0] == _INTERRUPTED
