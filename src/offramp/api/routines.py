"""OpenMP's routines and constants. Plain Python runs as the only thread of the only team, on the host."""

import ctypes
import functools
import operator
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from offramp.api.arrays import is_present, is_view_present
from offramp.compiler.frontend import conversions, requests
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.registry import Handler, implements
from offramp.compiler.frontend.values import NONE, Value, from_python, leaves
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.types import BOOL, Array
from offramp.compiler.ir.values import Const, Expr
from offramp.core.layouts import MASK_SIZE, MAX_ACTIVE_LEVELS, MAX_THREADS, Binding, Schedule
from offramp.core.mapping import CURRENT_DEVICE
from offramp.core.requests import Apply
from offramp.devlib import bare, locks, overlap, routines
from offramp.runtime import devices, process
from offramp.runtime.slots import View

F = TypeVar("F", bound=Callable[..., Any])
Lock = np.ndarray[Any, np.dtype[np.int64]]

omp_sched_static, omp_sched_dynamic, omp_sched_guided, omp_sched_auto = map(int, list(Schedule)[1:])
omp_proc_bind_false, omp_proc_bind_true, omp_proc_bind_primary, omp_proc_bind_close, omp_proc_bind_spread = map(
    int, Binding
)
omp_sync_hint_none, omp_sync_hint_uncontended, omp_sync_hint_contended = 0, 1, 2
omp_sync_hint_nonspeculative, omp_sync_hint_speculative = 4, 8
omp_proc_bind_master = omp_proc_bind_primary
omp_initial_device = -1
omp_default_mem_alloc, omp_large_cap_mem_alloc, omp_const_mem_alloc, omp_high_bw_mem_alloc = range(1, 5)
omp_low_lat_mem_alloc, omp_cgroup_mem_alloc, omp_pteam_mem_alloc, omp_thread_mem_alloc = range(5, 9)


def _compiled_from(module: ModuleType) -> Callable[[F], F]:
    """Compiled code runs the library's function of the same name."""

    def mark(routine: F) -> F:
        vars(routine)["__offramp__"] = getattr(module, routine.__name__.partition("_")[2]).__offramp__
        return routine

    return mark


def answered_by(*routines: Callable[..., Any]) -> Callable[[Handler], Handler]:
    """Compiled code has their answers built in, since it is compiled for one device and the others that are present."""
    for routine in routines:
        vars(routine)["depends_on_devices"] = True
    return implements(*routines)


def built_in(routine: F) -> F:
    answered_by(routine)(lambda emit: from_python(routine()))
    return routine


def _answer(name: str, value: Any) -> Callable[..., Any]:
    """A routine whose answer in plain Python is always the same, or is read from the runtime's state."""

    def routine() -> Any:
        return value(process.state()) if callable(value) else value

    routine.__name__ = routine.__qualname__ = name
    return _compiled_from(routines)(routine)


# Where code runs

omp_get_thread_num = _answer("omp_get_thread_num", 0)
omp_get_num_threads = _answer("omp_get_num_threads", 1)
omp_get_team_num = _answer("omp_get_team_num", 0)
omp_get_num_teams = _answer("omp_get_num_teams", 1)
omp_get_level = _answer("omp_get_level", 0)
omp_get_active_level = _answer("omp_get_active_level", 0)
omp_in_parallel = _answer("omp_in_parallel", False)
omp_in_final = _answer("omp_in_final", False)
omp_is_initial_device = _answer("omp_is_initial_device", True)


@_compiled_from(routines)
def omp_get_ancestor_thread_num(level: int) -> int:
    return -1 if level else 0


@_compiled_from(routines)
def omp_get_team_size(level: int) -> int:
    return -1 if level else 1


# Settings. Those made outside every region hold for the whole process.

omp_get_max_threads = _answer("omp_get_max_threads", lambda state: state.max_threads)
omp_get_thread_limit = _answer("omp_get_thread_limit", lambda state: state.thread_limit)
omp_get_num_procs = _answer("omp_get_num_procs", lambda state: state.processors)
omp_get_dynamic = _answer("omp_get_dynamic", lambda state: state.is_dynamic)
omp_get_nested = _answer("omp_get_nested", lambda state: state.max_active_levels > 1)
omp_get_max_active_levels = _answer("omp_get_max_active_levels", lambda state: state.max_active_levels)
omp_get_supported_active_levels = _answer("omp_get_supported_active_levels", MAX_ACTIVE_LEVELS)
omp_get_schedule = _answer("omp_get_schedule", lambda state: (state.schedule, state.chunk))
omp_get_cancellation = _answer("omp_get_cancellation", lambda state: state.may_cancel)
omp_get_proc_bind = _answer("omp_get_proc_bind", lambda state: state.binding)
omp_get_num_places = _answer("omp_get_num_places", lambda state: state.place_count)
omp_get_place_num = _answer("omp_get_place_num", lambda state: 0 if state.binding else -1)


omp_get_max_teams = _answer("omp_get_max_teams", lambda state: state.num_teams)
omp_get_teams_thread_limit = _answer("omp_get_teams_thread_limit", lambda state: state.teams_thread_limit)


def _processors_of(place_num: int) -> list[int]:
    state = process.state()
    if not 0 <= operator.index(place_num) < state.place_count:
        return []
    mask = int.from_bytes(ctypes.string_at(state.places + place_num * MASK_SIZE, MASK_SIZE), "little")
    return [processor for processor in range(8 * MASK_SIZE) if mask >> processor & 1]


@_compiled_from(routines)
def omp_get_place_num_procs(place_num: int) -> int:
    return len(_processors_of(place_num))


@_compiled_from(routines)
def omp_get_place_proc_ids(place_num: int, ids: Any) -> None:
    for position, processor in enumerate(_processors_of(place_num)):
        ids[position] = processor


def _positive(number: int, what: str) -> int:
    if operator.index(number) < 1:
        raise ValueError(f"{what} must be positive, not {number}")
    return number


@_compiled_from(routines)
def omp_set_num_teams(num_teams: int) -> None:
    process.state().num_teams = _positive(num_teams, "the number of teams")


@_compiled_from(routines)
def omp_set_teams_thread_limit(thread_limit: int) -> None:
    process.state().teams_thread_limit = _positive(thread_limit, "the thread limit")


@_compiled_from(routines)
def omp_set_num_threads(num_threads: int) -> None:
    process.state().max_threads = min(_positive(num_threads, "the number of threads"), MAX_THREADS)


@_compiled_from(routines)
def omp_set_max_active_levels(max_levels: int) -> None:
    if operator.index(max_levels) < 0:
        raise ValueError(f"the number of levels must not be negative, but is {max_levels}")
    process.state().max_active_levels = min(max_levels, MAX_ACTIVE_LEVELS)


@_compiled_from(routines)
def omp_set_nested(nested: bool) -> None:
    omp_set_max_active_levels(MAX_ACTIVE_LEVELS if nested else min(omp_get_max_active_levels(), 1))


@_compiled_from(routines)
def omp_set_dynamic(dynamic_threads: bool) -> None:
    process.state().is_dynamic = bool(dynamic_threads)


@_compiled_from(routines)
def omp_set_schedule(kind: int, chunk_size: int = 0) -> None:
    if not Schedule.STATIC <= kind <= Schedule.AUTO:
        raise ValueError(f"{kind} is not omp_sched_static, omp_sched_dynamic, omp_sched_guided or omp_sched_auto")
    process.state().schedule, process.state().chunk = kind, max(chunk_size, 0)


@built_in
def omp_get_max_task_priority() -> int:
    return 2**31 - 1


# Time


@_compiled_from(routines)
def omp_get_wtime() -> float:
    return time.perf_counter()


@built_in
def omp_get_wtick() -> float:
    return time.get_clock_info("perf_counter").resolution


# Devices


@built_in
def omp_get_num_devices() -> int:
    return len(devices.offload_names(devices.current()))


@built_in
def omp_get_initial_device() -> int:
    return omp_get_num_devices()


@built_in
def omp_get_default_device() -> int:
    current = devices.current()
    return [*devices.offload_names(current), "cpu"].index(str(current or "cpu"))


def omp_set_default_device(device_num: int) -> None:
    """For this thread, until the enclosing `with device(...)` ends. Compiled code can only name the one in use."""
    devices.chosen.set(devices.numbered(device_num, devices.current()))


@answered_by(omp_set_default_device)
def _set_default_device(emit: Emitter, device_num: Value) -> Value:
    asked = conversions.integer(emit, device_num, "a device's number")
    default, host = Const(omp_get_default_device()), Const(omp_get_initial_device())
    return emit.call(routines.keep_default_device, asked, default, host)


def omp_get_device_num() -> int:
    return omp_get_initial_device()


@answered_by(omp_get_device_num)
def _device_num(emit: Emitter) -> Value:
    return emit.call(routines.get_device_num, Const(omp_get_default_device()), Const(omp_get_initial_device()))


def omp_target_is_present(array: Any, device_num: int | None = None) -> bool:
    current = devices.current()
    return is_present(array, current if device_num is None else devices.numbered(device_num, current))


def _has_bytes(low: int, high: int, device_num: int) -> bool:
    device = devices.numbered(device_num, devices.current())
    return device is None or is_view_present(View.of_bytes(low, high), device)


@implements(omp_target_is_present)
def ask_if_present(emit: Emitter, array: Value, device_num: Value = NONE) -> Value:
    if not (isinstance(array, Expr) and isinstance(array.type, Array)):
        raise emit.error("only an array can be present on a device", "pass the array, or a slice of it")
    number = Const(CURRENT_DEVICE) if device_num == NONE else conversions.integer(emit, device_num, "a device's number")
    return requests.ask(emit, Apply(_has_bytes, (*leaves(emit.call(overlap.extent, array)), number)), BOOL)


# Locks


@_compiled_from(locks)
def omp_lock_t(count: int | None = None) -> Lock:
    """A new lock; or so many, as `locks[i]`."""
    return np.zeros(locks.WORDS if count is None else (count, locks.WORDS), np.int64)


@_compiled_from(locks)
def omp_init_lock(lock: Lock | None = None) -> Lock:
    lock = omp_lock_t() if lock is None else lock
    lock[:] = 0
    return lock


@_compiled_from(locks)
def omp_destroy_lock(lock: Lock) -> None:
    if lock[0]:
        raise RuntimeError("a lock that is set cannot be destroyed")


@_compiled_from(locks)
def omp_test_lock(lock: Lock) -> bool:
    is_free, lock[0] = not lock[0], lock[0] or 1
    return is_free


@_compiled_from(locks)
def omp_set_lock(lock: Lock) -> None:
    if not omp_test_lock(lock):
        raise RuntimeError("this thread has set this lock already, and would wait for ever")


@_compiled_from(locks)
def omp_unset_lock(lock: Lock) -> None:
    if not lock[0]:
        raise RuntimeError("this lock is not set")
    lock[0] = 0


@_compiled_from(locks)
def omp_test_nest_lock(lock: Lock) -> int:
    lock[:] = 1, lock[1] + 1
    return int(lock[1])


@_compiled_from(locks)
def omp_set_nest_lock(lock: Lock) -> None:
    omp_test_nest_lock(lock)


@_compiled_from(locks)
def omp_unset_nest_lock(lock: Lock) -> None:
    if not lock[1]:
        raise RuntimeError("this thread does not hold this lock")
    lock[:] = lock[1] > 1, lock[1] - 1


@_compiled_from(locks)
def omp_init_lock_with_hint(lock: Lock, hint: int) -> Lock:
    return omp_init_lock(lock)


omp_init_nest_lock_with_hint = omp_init_lock_with_hint
omp_nest_lock_t, omp_init_nest_lock, omp_destroy_nest_lock = omp_lock_t, omp_init_lock, omp_destroy_lock

# LLVM's extensions, for `ompx_bare` kernels


def _by_dimension(name: str, answer: int) -> tuple[Callable[..., int], ...]:
    """The routine that takes a dimension, and then those for x, y and z."""

    def of_dimension(dim: int) -> int:
        return answer

    of_dimension.__name__ = name
    fixed = [functools.partial(of_dimension, dim) for dim in range(3)]
    for dim, routine in enumerate(fixed):
        implements(routine)(functools.partial(lambda dim, emit: emit.call(of_dimension, Const(dim)), dim))
    return _compiled_from(bare)(of_dimension), *fixed


ompx_thread_id, ompx_thread_id_x, ompx_thread_id_y, ompx_thread_id_z = _by_dimension("ompx_thread_id", 0)
ompx_block_id, ompx_block_id_x, ompx_block_id_y, ompx_block_id_z = _by_dimension("ompx_block_id", 0)
ompx_block_dim, ompx_block_dim_x, ompx_block_dim_y, ompx_block_dim_z = _by_dimension("ompx_block_dim", 1)
ompx_grid_dim, ompx_grid_dim_x, ompx_grid_dim_y, ompx_grid_dim_z = _by_dimension("ompx_grid_dim", 1)


def ompx_sync_block() -> None:
    """A barrier."""


@implements(ompx_sync_block)
def _sync_block(emit: Emitter) -> Value:
    emit.emit(ir.Barrier())
    return NONE


__all__ = [
    "omp_cgroup_mem_alloc",
    "omp_const_mem_alloc",
    "omp_default_mem_alloc",
    "omp_destroy_lock",
    "omp_destroy_nest_lock",
    "omp_get_active_level",
    "omp_get_ancestor_thread_num",
    "omp_get_cancellation",
    "omp_get_default_device",
    "omp_get_device_num",
    "omp_get_dynamic",
    "omp_get_initial_device",
    "omp_get_level",
    "omp_get_max_active_levels",
    "omp_get_max_task_priority",
    "omp_get_max_teams",
    "omp_get_max_threads",
    "omp_get_nested",
    "omp_get_num_devices",
    "omp_get_num_places",
    "omp_get_num_procs",
    "omp_get_num_teams",
    "omp_get_num_threads",
    "omp_get_place_num",
    "omp_get_place_num_procs",
    "omp_get_place_proc_ids",
    "omp_get_proc_bind",
    "omp_get_schedule",
    "omp_get_supported_active_levels",
    "omp_get_team_num",
    "omp_get_team_size",
    "omp_get_teams_thread_limit",
    "omp_get_thread_limit",
    "omp_get_thread_num",
    "omp_get_wtick",
    "omp_get_wtime",
    "omp_high_bw_mem_alloc",
    "omp_in_final",
    "omp_in_parallel",
    "omp_init_lock",
    "omp_init_lock_with_hint",
    "omp_init_nest_lock",
    "omp_init_nest_lock_with_hint",
    "omp_initial_device",
    "omp_is_initial_device",
    "omp_large_cap_mem_alloc",
    "omp_lock_t",
    "omp_low_lat_mem_alloc",
    "omp_nest_lock_t",
    "omp_proc_bind_close",
    "omp_proc_bind_false",
    "omp_proc_bind_master",
    "omp_proc_bind_primary",
    "omp_proc_bind_spread",
    "omp_proc_bind_true",
    "omp_pteam_mem_alloc",
    "omp_sched_auto",
    "omp_sched_dynamic",
    "omp_sched_guided",
    "omp_sched_static",
    "omp_set_default_device",
    "omp_set_dynamic",
    "omp_set_lock",
    "omp_set_max_active_levels",
    "omp_set_nest_lock",
    "omp_set_nested",
    "omp_set_num_teams",
    "omp_set_num_threads",
    "omp_set_schedule",
    "omp_set_teams_thread_limit",
    "omp_sync_hint_contended",
    "omp_sync_hint_none",
    "omp_sync_hint_nonspeculative",
    "omp_sync_hint_speculative",
    "omp_sync_hint_uncontended",
    "omp_target_is_present",
    "omp_test_lock",
    "omp_test_nest_lock",
    "omp_thread_mem_alloc",
    "omp_unset_lock",
    "omp_unset_nest_lock",
    "ompx_block_dim",
    "ompx_block_dim_x",
    "ompx_block_dim_y",
    "ompx_block_dim_z",
    "ompx_block_id",
    "ompx_block_id_x",
    "ompx_block_id_y",
    "ompx_block_id_z",
    "ompx_grid_dim",
    "ompx_grid_dim_x",
    "ompx_grid_dim_y",
    "ompx_grid_dim_z",
    "ompx_sync_block",
    "ompx_thread_id",
    "ompx_thread_id_x",
    "ompx_thread_id_y",
    "ompx_thread_id_z",
]
