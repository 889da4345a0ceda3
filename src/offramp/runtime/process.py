"""The state that all compiled code in this process shares: the thread pool's, and the way back into Python."""

import ctypes
import os
from typing import Any

from offramp.compiler import pipeline
from offramp.core.layouts import Runtime
from offramp.core.native import as_ctypes
from offramp.runtime import settings


@ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.py_object, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)  # type: ignore[untyped-decorator]
def _serve(program: Any, site: int, slots: int, failure: int) -> bool:
    return bool(program.serve(site, slots, failure))


_state = as_ctypes(Runtime)(serve=ctypes.cast(_serve, ctypes.c_void_p).value)
_kept: list[object] = []


def state() -> Any:
    """The `Runtime`, as a ctypes structure."""
    if not _state.max_threads:
        _kept.append(settings.read_into(_state))
    return _state


def _after_fork_in_child() -> None:
    _state.idle = _state.lock[0] = 0  # the pool's threads were left behind
    pipeline.lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=pipeline.lock.acquire, after_in_parent=pipeline.lock.release, after_in_child=_after_fork_in_child
    )
