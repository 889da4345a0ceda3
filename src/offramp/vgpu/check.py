"""`offramp check`: runs a command with virtual GPUs in place of real ones, and judges what its kernels did."""

import json
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from offramp.vgpu.driver.journal import Journal
from offramp.vgpu.driver.objects import Machine
from offramp.vgpu.driver.server import stand_in_driver

__all__ = ["Machine", "check"]

_NOTHING_RAN = (
    "no kernel ran, so nothing was checked. A program that finds no code for the GPU runs on the host without a "
    "word: with GCC, build it with -foffload=nvptx-none -foffload-options=-misa=sm_75"
)


def check(command: Sequence[str], machine: Machine, report: Path | None = None) -> int:
    """Gives the command's exit status, or 1 if that is 0 although a kernel faulted or none ran."""
    journal = Journal()
    with stand_in_driver(machine, journal) as environment:
        status = _run(command, environment)
    if not journal.launches:
        journal.note(_NOTHING_RAN)
    if report:
        faults = [fault._asdict() for fault in journal.faults]
        facts = {"status": status, "launches": journal.launches, "faults": faults, "notes": journal.notes}
        report.write_text(json.dumps({"command": list(command), "arch": f"sm_{machine.sm}", **facts}, indent=2) + "\n")
    return status or int(bool(journal.faults) or not journal.launches)


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    """The exit status, as a shell gives it."""
    with subprocess.Popen(command, env=environment, close_fds=False) as child:
        signal.signal(signal.SIGINT, lambda *_: None)  # a terminal sends it to the command too, which decides
        signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
        status = child.wait()
    return status if status >= 0 else 128 - status
