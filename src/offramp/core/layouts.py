"""Memory that compiled code shares with the runtime. Each layout is defined once, here, for both."""

from __future__ import annotations

from typing import Annotated

from offramp.core.native import Address, Pointer, Struct

MAX_ERROR_VALUES = 8
NO_FAILURE = 0
RAISED_IN_PYTHON = -1  # the first value is then a ticket for the exception


class Failure(Struct):
    """Why compiled code stopped: the number of a check, and the values for its message."""

    site: Annotated[Pointer[int], 1]
    values: Annotated[Pointer[int], MAX_ERROR_VALUES]


class Runtime(Struct):
    """The one of these in a process."""

    lock: Annotated[Pointer[int], 1]
    idle: Worker
    max_threads: int
    processors: int
    serve: Address  # Python's handler of callbacks


class Worker(Struct):
    """A pool thread."""

    team: Annotated[Pointer[Team], 1]  # set to start it, and cleared when it is done
    is_asleep: Annotated[Pointer[int], 1]
    number: int
    next: Worker
    mutex: Annotated[Pointer[int], 16]  # room for the pthread types of any platform
    wakeup: Annotated[Pointer[int], 16]


class Team(Struct):
    """The CPU threads of a parallel region, or those that run a league of teams."""

    task: Address
    data: Address
    parent: Context
    is_league: bool
    members: int
    size: int  # threads; a league may have more members than threads
    thread_limit: int
    gap: Annotated[Pointer[int], 8]  # keeps what is written from evicting what is only read
    arrived: Annotated[Pointer[int], 1]
    turn: Annotated[Pointer[int], 1]
    claimed: Annotated[Pointer[int], 1]
    lock: Annotated[Pointer[int], 1]
    has_failed: Annotated[Pointer[int], 1]
    first_to_fail: int


class Context(Struct):
    """What one thread knows of where it runs."""

    thread_num: int
    num_threads: int
    team_num: int
    num_teams: int
    max_threads: int  # for the next parallel region
    thread_limit: int
    in_parallel: bool
    stack_base: int
    failure: Failure
    # On the CPU only
    team: Team
    league: Team
    barriers: int  # how many this thread has passed, and how many turns it has had
    turns: int
    runtime: Runtime
    program: Address  # the Python object that knows this code's checks and callbacks
