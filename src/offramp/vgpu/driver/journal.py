"""What `offramp check` learns about a command, from all its processes and threads."""

import sys
import threading
from typing import NamedTuple

from offramp.vgpu.errors import Fault


class Finding(NamedTuple):
    kind: str
    kernel: str
    report: str


class Journal:
    """Everything is shown on standard error as it happens. Only faults fail a check."""

    def __init__(self) -> None:
        self.launches = 0
        self.faults: list[Finding] = []
        self.notes: list[str] = []
        self._lock = threading.Lock()

    def launched(self, kernel: str, fault: Fault | None = None) -> None:
        with self._lock:
            self.launches += 1
            if fault:
                self.faults.append(Finding(fault.kind, kernel, str(fault)))
                _show(str(fault))

    def note(self, text: str) -> None:
        with self._lock:
            if text not in self.notes:
                self.notes.append(text)
                _show(text)


def _show(text: str) -> None:
    print(f"offramp check: {text}", file=sys.stderr, flush=True)
