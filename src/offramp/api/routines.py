"""OpenMP's routines as plain Python runs them: as the only thread of the only team, on the host."""

import operator
import time
from collections.abc import Callable
from typing import Any, TypeVar

from offramp.devlib import routines as compiled
from offramp.devlib.pool import MAX_THREADS
from offramp.runtime import devices, process

F = TypeVar("F", bound=Callable[..., Any])


def _also_compiled(routine: F) -> F:
    vars(routine)["__offramp__"] = getattr(compiled, routine.__name__.removeprefix("omp_")).__offramp__
    return routine


@_also_compiled
def omp_get_thread_num() -> int:
    return 0


@_also_compiled
def omp_get_num_threads() -> int:
    return 1


@_also_compiled
def omp_get_team_num() -> int:
    return 0


@_also_compiled
def omp_get_num_teams() -> int:
    return 1


@_also_compiled
def omp_in_parallel() -> bool:
    return False


@_also_compiled
def omp_is_initial_device() -> bool:
    return True


@_also_compiled
def omp_get_max_threads() -> int:
    return int(process.state().max_threads)


@_also_compiled
def omp_set_num_threads(num_threads: int) -> None:
    if operator.index(num_threads) < 1:
        raise ValueError(f"the number of threads must be positive, not {num_threads}")
    process.state().max_threads = min(num_threads, MAX_THREADS)


@_also_compiled
def omp_get_thread_limit() -> int:
    return MAX_THREADS


@_also_compiled
def omp_get_num_procs() -> int:
    return process.processors()


@_also_compiled
def omp_get_wtime() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def omp_get_num_devices() -> int:
    return len(devices.offload_names(devices.current()))


def omp_get_initial_device() -> int:
    return omp_get_num_devices()
