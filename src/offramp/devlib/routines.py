"""The standards' routines, as compiled code runs them."""

from offramp.core.native import native
from offramp.core.primitives import arch, context
from offramp.devlib import timing


@native(inline=True)
def get_thread_num() -> int:
    return context().thread_num


@native(inline=True)
def get_num_threads() -> int:
    return context().num_threads


@native(inline=True)
def get_team_num() -> int:
    return context().team_num


@native(inline=True)
def get_num_teams() -> int:
    return context().num_teams


@native(inline=True)
def get_max_threads() -> int:
    return context().max_threads


@native(inline=True)
def get_thread_limit() -> int:
    return context().thread_limit


@native(inline=True)
def in_parallel() -> bool:
    return context().in_parallel


@native(inline=True)
def is_initial_device() -> bool:
    return arch() == 0


@native(inline=True)
def get_num_procs() -> int:
    return context().thread_limit if arch() else context().runtime.processors


@native(inline=True)
def set_num_threads(num_threads: int) -> None:
    if num_threads < 1:
        raise ValueError(f"the number of threads must be positive, not {num_threads}")
    own = context()
    own.max_threads = num_threads
    if arch() == 0 and not own.team and not own.league:
        own.runtime.max_threads = num_threads


@native(inline=True)
def get_wtime() -> float:
    return timing.seconds()
