"""Answers the calls of every process that loads the stand-in library. Each has a driver, and GPUs, of its own."""

import contextlib
import os
import socket
import socketserver
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from offramp.vgpu.driver import library
from offramp.vgpu.driver.api import NAMES
from offramp.vgpu.driver.api.registered import exchange_mirrors
from offramp.vgpu.driver.client import LIFELINE
from offramp.vgpu.driver.entries import ENTRIES
from offramp.vgpu.driver.journal import Journal
from offramp.vgpu.driver.objects import Caller, Machine, Process
from offramp.vgpu.driver.remote import Hangup, Remote
from offramp.vgpu.driver.status import DriverError, Status, require


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: Path, machine: Machine, journal: Journal) -> None:
        super().__init__(str(address), socketserver.BaseRequestHandler)
        self.machine = machine
        self.journal = journal
        self.processes: dict[tuple[int, int], Process] = {}

    def finish_request(self, connection: Any, _: Any) -> None:
        remote = Remote(connection)
        with contextlib.suppress(Hangup):
            request = remote.next_request()
            key = request.process, request.birth
            process = self.processes.setdefault(key, Process(self.machine, self.journal))
            if request.entry == LIFELINE:
                with contextlib.suppress(Hangup):
                    remote.next_request()
                self.processes.pop(key).end()
                return
            caller = Caller(process, remote)
            while True:
                remote.finish(_answer(caller, NAMES[request.entry], [word % 2**64 for word in request.arguments]))
                request = remote.next_request()

    def accept_all(self) -> None:
        """Unlike `serve_forever`, this ends the moment that the socket is shut."""
        with contextlib.suppress(OSError):
            while True:
                self.process_request(*self.get_request())


def _answer(caller: Caller, name: str, words: list[int]) -> Status:
    process, status = caller.process, Status.SUCCESS
    exchange_mirrors(caller)
    try:
        require(name in ENTRIES, Status.NOT_SUPPORTED, "the virtual GPU's driver does not support this call")
        ENTRIES[name](caller, words)
    except DriverError as error:
        status = error.status
        if error.explanation:
            process.journal.note(f"{name}: {error.explanation}")
    except MemoryError:
        status = Status.OUT_OF_MEMORY
    exchange_mirrors(caller)
    with process.lock:
        text = "".join(process.output.popleft() for _ in range(len(process.output)))
    if text:
        caller.remote.print(text)
    return status


@contextlib.contextmanager
def stand_in_driver(machine: Machine, journal: Journal) -> Iterator[dict[str, str]]:
    """Gives an environment in which programs find these GPUs, for as long as the block lasts."""
    with tempfile.TemporaryDirectory(prefix="offramp") as name, _Server(Path(name, "s"), machine, journal) as server:
        Path(name, library.NAME).write_bytes(library.stand_in(NAMES, Path(name, "s")))
        Path(name, "libcuda.so").symlink_to(library.NAME)
        threading.Thread(target=server.accept_all, daemon=True).start()
        try:
            yield os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, [name, os.environ.get("LD_LIBRARY_PATH")]))}
        finally:
            server.socket.shutdown(socket.SHUT_RDWR)
            for process in server.processes.copy().values():
                process.stop()
