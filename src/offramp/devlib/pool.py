"""The CPU's threads. A region borrows workers from one idle list, so regions may nest or run side by side."""

import sys

from offramp.core.layouts import (
    FAILED,
    MASK_SIZE,
    MAX_ERROR_VALUES,
    MAX_LISTED_LEVELS,
    MAX_THREADS,
    NO_FAILURE,
    QUEUES,
    Binding,
    Context,
    Failure,
    Queue,
    Runtime,
    Team,
    Worker,
)
from offramp.core.native import Address, Pointer, native, sizeof
from offramp.core.primitives import (
    atomic_load,
    atomic_store,
    call_address,
    context,
    function_address,
    reinterpret,
    stack,
)
from offramp.devlib import contexts, interrupts, libc
from offramp.devlib.failures import STACK_MARGIN, STACK_SIZE
from offramp.devlib.waiting import back_off, lock, unlock

AS_FOR_TEAMS = -1  # the thread limit of a region that stands in for a team
_CAN_BIND = sys.platform == "linux"


@native
def fork(task: Address, data: Address, is_league: bool, count: int, limit: int, has_tasks: bool, binding: int) -> bool:
    """Runs `task` as each of `count` teams or threads, and tells whether any failed. 0 asks for a default."""
    parent = context()
    team = stack(Team)
    team.task, team.data, team.parent, team.is_league = task, data, parent, is_league
    if is_league:
        count = count or parent.runtime.num_teams
    if limit == AS_FOR_TEAMS or (is_league and not limit):
        limit = parent.runtime.teams_thread_limit
    team.thread_limit = min(limit or MAX_THREADS, parent.thread_limit)
    team.binding = (binding or parent.runtime.binding) if parent.runtime.binding else Binding.FALSE
    contexts.reset(team, stack(Queue, QUEUES) if has_tasks else reinterpret(Queue, 0))
    wanted = count or parent.max_threads
    threads = min(wanted, parent.max_threads if is_league else team.thread_limit)
    if parent.is_dynamic:
        threads = min(threads, parent.runtime.processors)
    first = reinterpret(Worker, 0)
    team.size = 1
    if threads > 1 and parent.active_level < max(parent.max_active_levels, is_league):
        first, team.size = _borrow(parent.runtime, threads)
    team.members = team.first_to_fail = wanted if is_league else team.size
    worker = first
    while worker:
        _start(worker, team)
        worker = worker.next
    _run_members(team, 0, parent.stack_limit, parent.place)
    if first:
        _join(parent.runtime, first)
    return team.state[0] == FAILED


@native
def _borrow(runtime: Runtime, threads: int) -> tuple[Worker, int]:
    """A list of workers, and the size of the team that they make with the caller; smaller if threads run out."""
    first = last = reinterpret(Worker, 0)
    size = 1
    lock(runtime.lock)
    while size < threads:
        worker = runtime.idle or _spawn()
        if not worker:
            break
        runtime.idle, worker.next, worker.number = worker.next, reinterpret(Worker, 0), size
        if last:
            last.next = worker
        else:
            first = worker
        last = worker
        size += 1
    unlock(runtime.lock)
    return first, size


@native
def _join(runtime: Runtime, first: Worker) -> None:
    """Waits for the workers and returns them in the same order, so that each meets the same data next time."""
    last = worker = first
    while worker:
        attempt = 0
        while atomic_load(worker.team):
            attempt = interrupts.wait(attempt)
        last, worker = worker, worker.next
    lock(runtime.lock)
    last.next, runtime.idle = runtime.idle, first
    unlock(runtime.lock)


@native(cold=True)
def _spawn() -> Worker:
    worker = reinterpret(Worker, libc.calloc(1, sizeof(Worker)))
    if not worker:
        return worker
    worker.place = -1
    libc.pthread_mutex_init(worker.mutex, 0)
    libc.pthread_cond_init(worker.wakeup, 0)
    attributes = stack(Pointer[int], 16)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, STACK_SIZE)
    failed = libc.pthread_create(stack(Pointer[int]), attributes, function_address(_work), reinterpret(Address, worker))
    libc.pthread_attr_destroy(attributes)
    if failed:
        libc.free(reinterpret(Address, worker))
        return reinterpret(Worker, 0)
    return worker


@native
def _start(worker: Worker, team: Team) -> None:
    # Each side stores its own word and then loads the other's, so one of them sees the other.
    atomic_store(worker.team, team)
    if atomic_load(worker.is_asleep):
        libc.pthread_mutex_lock(worker.mutex)
        libc.pthread_cond_signal(worker.wakeup)
        libc.pthread_mutex_unlock(worker.mutex)


@native
def _work(worker: Worker) -> None:
    stack_limit, patience = reinterpret(int, stack(Address)) - STACK_SIZE + STACK_MARGIN, 0
    while True:
        attempt = 0
        while attempt < patience and not atomic_load(worker.team):
            attempt = back_off(attempt)
        if not atomic_load(worker.team):
            _sleep_until_started(worker)
        team = worker.team[0]
        patience = team.parent.runtime.patience
        if team.binding:
            _bind(worker, team)
        _run_members(team, worker.number, stack_limit, worker.place)
        atomic_store(worker.team, reinterpret(Team, 0))


@native
def _sleep_until_started(worker: Worker) -> None:
    libc.pthread_mutex_lock(worker.mutex)
    atomic_store(worker.is_asleep, 1)
    while not atomic_load(worker.team):
        libc.pthread_cond_wait(worker.wakeup, worker.mutex)
    atomic_store(worker.is_asleep, 0)
    libc.pthread_mutex_unlock(worker.mutex)


@native
def _bind(worker: Worker, team: Team) -> None:
    """Moves a worker to its place, counting from that of the thread that started the team."""
    runtime = team.parent.runtime
    is_spread = team.binding == Binding.SPREAD or team.size > runtime.place_count
    distance = worker.number * runtime.place_count // team.size if is_spread else worker.number
    place = (team.parent.place + (0 if team.binding == Binding.PRIMARY else distance)) % runtime.place_count
    if _CAN_BIND and place != worker.place:
        libc.sched_setaffinity(0, MASK_SIZE, runtime.places + place * MASK_SIZE)
    worker.place = place


@native
def _run_members(team: Team, member: int, stack_limit: int, place: int) -> None:
    parent, own = team.parent, stack(Context)
    own.failure, own.stack_limit, own.place = stack(Failure), stack_limit, place
    own.call, own.alarm = parent.call, parent.call.is_stopped if member else parent.alarm
    own.runtime, own.program, own.locks = parent.runtime, parent.program, parent.locks
    while member < team.members:
        own.failure.site[0], own.league_turns = NO_FAILURE, 0
        contexts.inherit(own, parent)
        own.thread_limit = team.thread_limit
        if team.is_league:
            contexts.start_alone(own, member, team.members)
            own.league, own.max_threads = team, 1 if parent.active_level else parent.max_threads // team.size
        else:
            contexts.start_nested(own, parent, team, member, team.members)
            own.league = parent.league
            if parent.level < MAX_LISTED_LEVELS:
                own.max_threads = own.runtime.nested_threads[parent.level] or parent.max_threads
        if call_address(team.task, bool, own, team.data):
            _report(team, member, own.failure)
            return
        member += team.size


@native(cold=True)
def _report(team: Team, member: int, failure: Failure) -> None:
    """Keeps the error of the lowest member, as the serial loop would have met that one first."""
    lock(team.lock)
    # A member that only gave up waiting for a failed one has nothing to report.
    if failure.site[0] != NO_FAILURE and member < team.first_to_fail:
        team.first_to_fail = member
        team.parent.failure.site[0] = failure.site[0]
        for position in range(MAX_ERROR_VALUES):
            team.parent.failure.values[position] = failure.values[position]
    atomic_store(team.state, FAILED)
    unlock(team.lock)
