"""The CPU's threads. A region borrows workers from one idle list, so regions may nest or run side by side."""

from offramp.core.layouts import MAX_ERROR_VALUES, NO_FAILURE, Context, Failure, Runtime, Team, Worker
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
from offramp.devlib import libc
from offramp.devlib.waiting import SPINS, YIELDS, back_off, lock, unlock

MAX_THREADS = 4096
STACK_SIZE = 8 << 20


@native
def fork(task: Address, data: Address, is_league: bool, count: int, thread_limit: int) -> bool:
    """Runs `task` as each of `count` teams or threads, and tells whether any failed. 0 asks for a default."""
    parent = context()
    team = stack(Team)
    team.task, team.data, team.parent, team.is_league = task, data, parent, is_league
    team.thread_limit = min(thread_limit or MAX_THREADS, parent.thread_limit)
    team.arrived[0] = team.turn[0] = team.claimed[0] = team.lock[0] = team.has_failed[0] = 0
    wanted = count or parent.max_threads
    if is_league:
        threads = min(wanted, parent.max_threads)
    else:
        threads = 1 if parent.in_parallel else min(wanted, team.thread_limit)
    first = reinterpret(Worker, 0)
    team.size = 1
    if threads > 1:
        first, team.size = _borrow(parent.runtime, threads)
    team.members = team.first_to_fail = wanted if is_league else team.size
    worker = first
    while worker:
        _start(worker, team)
        worker = worker.next
    _run_members(team, 0, parent.stack_base)
    if first:
        _join(parent.runtime, first)
    return team.has_failed[0] != 0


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
            attempt = back_off(attempt)
        last, worker = worker, worker.next
    lock(runtime.lock)
    last.next, runtime.idle = runtime.idle, first
    unlock(runtime.lock)


@native(cold=True)
def _spawn() -> Worker:
    worker = reinterpret(Worker, libc.calloc(1, sizeof(Worker)))
    if not worker:
        return worker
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
    stack_base = reinterpret(int, stack(Address))
    while True:
        attempt = 0
        while attempt < SPINS + YIELDS and not atomic_load(worker.team):
            attempt = back_off(attempt)
        if not atomic_load(worker.team):
            _sleep_until_started(worker)
        _run_members(worker.team[0], worker.number, stack_base)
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
def _run_members(team: Team, member: int, stack_base: int) -> None:
    parent, own = team.parent, stack(Context)
    own.failure, own.stack_base, own.thread_limit = stack(Failure), stack_base, team.thread_limit
    own.runtime, own.program = parent.runtime, parent.program
    while member < team.members:
        own.failure.site[0] = NO_FAILURE
        own.barriers = own.turns = 0
        if team.is_league:
            own.league, own.team_num, own.num_teams = team, member, team.members
            own.team, own.thread_num, own.num_threads = reinterpret(Team, 0), 0, 1
            own.max_threads, own.in_parallel = 1 if parent.in_parallel else parent.max_threads // team.size, False
        else:
            own.league, own.team_num, own.num_teams = parent.league, parent.team_num, parent.num_teams
            own.team, own.thread_num, own.num_threads = team, member, team.members
            own.max_threads, own.in_parallel = parent.max_threads, parent.in_parallel or team.size > 1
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
    atomic_store(team.has_failed, 1)
    unlock(team.lock)
