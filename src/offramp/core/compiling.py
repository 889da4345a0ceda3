"""The conditions under which this process compiles."""

import contextlib
import gc
import sys
from collections.abc import Iterator

# The compiler recurses as deep as the program nests. These frames fit well within a usual thread's 8 MiB of stack.
FRAMES = 12_000


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """For work that makes many objects and little garbage, where the collector's time grows faster than the work."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def room_to_compile() -> Iterator[None]:
    """For the thread that holds the compiler's lock."""
    limit = sys.getrecursionlimit()
    try:
        sys.setrecursionlimit(max(limit, FRAMES))
        with collection_paused():
            yield
    finally:
        sys.setrecursionlimit(limit)
