"""A thread of the program, as the driver commands it: its memory can be read and written, and its functions called."""

import socket
import struct
from typing import Any

from offramp.core.native import as_ctypes, sizeof
from offramp.vgpu.driver.client import ANSWER, Order, Request, Verb
from offramp.vgpu.driver.status import Status, require

_HOST_ADDRESSES = range(1 << 12, 1 << 48)


class Hangup(Exception):
    """The thread has ended, or its process has."""


class Remote:
    """Only `next_request` may be used while the thread is not in a call."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._symbols: dict[str, int] = {}

    def next_request(self) -> Any:
        return as_ctypes(Request).from_buffer(self._receive(sizeof(Request)))

    def finish(self, status: int) -> None:
        self._order(Verb.RETURN, value=status)

    def read(self, address: int, size: int) -> bytearray:
        self._order(Verb.SEND, _checked(address), size)
        return self._receive(size)

    def write(self, address: int, content: bytes | bytearray) -> None:
        self._order(Verb.RECEIVE, _checked(address), len(content))
        self._send(content)

    def unpack(self, layout: str, address: int) -> tuple[Any, ...]:
        size = struct.calcsize(layout)
        return struct.unpack(layout, self.read(address, size) if size else b"")

    def string(self, address: int) -> bytes:
        return bytes(self.read(address, self.call("strlen", _checked(address))))

    def keep(self, content: bytes) -> int:
        """The address of a copy, with a zero after it, that `malloc` made."""
        address = self.call("malloc", len(content) + 1)
        require(address, Status.OUT_OF_MEMORY)
        self.write(address, content + b"\0")
        return address

    def find(self, name: str) -> int:
        """The address of a symbol of the program or of the stand-in library, or 0."""
        if name not in self._symbols:
            self._order(Verb.FIND, value=len(name) + 1)
            self._send(name.encode() + b"\0")
            self._symbols[name] = self._answer()
        return self._symbols[name]

    def call(self, function: str | int, *arguments: int) -> int:
        self._order(Verb.CALL, self.find(function) if isinstance(function, str) else function, 0, arguments)
        return self._answer()

    def print(self, text: str) -> None:
        """Writes to the program's standard output, after whatever it has printed itself."""
        (file,), content = self.unpack("Q", self.find("stdout")), text.encode()
        place = self.keep(content)
        self.call("fwrite", place, 1, len(content), file)
        self.call("fflush", file)
        self.call("free", place)

    def _answer(self) -> int:
        while (request := self.next_request()).entry != ANSWER:
            self.finish(Status.NOT_PERMITTED)  # a callback may not call the driver
        return int(request.arguments[0] % 2**64)

    def _order(self, verb: Verb, address: int = 0, value: int = 0, arguments: tuple[int, ...] = ()) -> None:
        self._send(bytes(as_ctypes(Order)(verb, address, value, arguments)))

    def _send(self, content: bytes | bytearray) -> None:
        try:
            self._connection.sendall(content)
        except ConnectionError:
            raise Hangup from None

    def _receive(self, size: int) -> bytearray:
        content = bytearray(size)
        rest = memoryview(content)
        while rest:
            try:
                count = self._connection.recv_into(rest)
            except ConnectionError:
                count = 0
            if not count:
                raise Hangup
            rest = rest[count:]
        return content


def _checked(address: int) -> int:
    require(address in _HOST_ADDRESSES, explanation=f"{address:#x} is not an address on the host" if address else "")
    return address
