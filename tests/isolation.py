"""Runs a test in a process of its own, for what may hang, crash, or change the state of the whole process."""

import functools
import inspect
import os
import subprocess
import sys
from pathlib import Path

PATIENCE = 300  # seconds; far more than a busy machine needs, and far less than a test's endless loops


def start(function, *arguments, wrapper=(), **environment):
    """Starts a process that calls a test module's function. The arguments go as their `repr`."""
    path = Path(inspect.getfile(inspect.unwrap(function)))
    call = f"inspect.unwrap({path.stem}.{function.__name__})(*{arguments!r})"
    search_path = os.pathsep.join([str(path.parent), *sys.path])
    return subprocess.Popen(
        [*wrapper, sys.executable, "-X", "faulthandler", "-c", f"import inspect, {path.stem}; {call}"],
        env={**os.environ, "PYTHONPATH": search_path, "OFFRAMP_DEVICE": "cpu", **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    """What it printed. It must end, and end well."""
    try:
        output, _ = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0, f"exit status {process.returncode}\n{output}"
    return output


def isolated(**environment):
    """For a test that prints nothing, not even a warning. A `device` fixture is the current device there too."""

    def decorate(test):
        @functools.wraps(test)
        def run(**fixtures):
            arguments = [fixtures[name] for name in inspect.signature(test).parameters]
            output = finish(start(test, *arguments, OFFRAMP_DEVICE=fixtures.get("device", "cpu"), **environment))
            assert not output, output

        return run

    return decorate
