"""Vector clocks for millions of threads.

A clock says, for each thread, up to what time its accesses are known to have happened. It is a binary trie over
thread numbers with its single-child paths cut short, so that "this whole block, up to its last barrier" is one
node. Nodes never change once made, and are shared by counting references. Joining two clocks therefore visits
only the parts where they differ: passing a lock on costs little, however many threads have held it.

A node covers the `2 ** level` threads from `first`. `time` holds for all of them, and `newest` is the latest time
anywhere beneath it. The null clock knows nothing.
"""

from offramp.core.native import Pointer, native, sizeof
from offramp.core.primitives import leading_zeros, reinterpret
from offramp.vgpu.engine.state import Clock, Launch
from offramp.vgpu.engine.storage import take_for_checker

THREAD_LEVEL = 0
WARP_LEVEL = 5
BLOCK_LEVEL = 10


@native(inline=True)
def thread_number(block: int, thread: int) -> int:
    return block << BLOCK_LEVEL | thread


@native
def knows(clock: Clock, thread: int, time: int) -> bool:
    """Whether what a thread did at this time has happened before."""
    while clock and (clock.first ^ thread) >> clock.level == 0 and clock.newest > time:
        if clock.time > time:
            return True
        clock = clock.upper if (thread >> (clock.level - 1)) & 1 else clock.lower
    return False


@native(inline=True)
def _hold(clock: Clock) -> Clock:
    if clock:
        clock.references += 1
    return clock


@native
def drop(launch: Launch, clock: Clock) -> None:
    if clock:
        clock.references -= 1
        if clock.references == 0:
            drop(launch, clock.lower)
            drop(launch, clock.upper)
            clock.lower = launch.spare_clocks
            launch.spare_clocks = clock


@native
def _node(launch: Launch, first: int, level: int, time: int, lower: Clock, upper: Clock) -> Clock:
    """A new node, which takes over the references to its children."""
    clock = launch.spare_clocks
    if clock:
        launch.spare_clocks = clock.lower
    else:
        clock = reinterpret(Clock, take_for_checker(launch, sizeof(Clock)))
    if clock:
        clock.references = 1
        clock.first = first >> level << level
        clock.level = level
        clock.time = time
        clock.newest = max(time, max(lower.newest if lower else 0, upper.newest if upper else 0))
        clock.lower = lower
        clock.upper = upper
    return clock


@native
def _join(launch: Launch, a: Clock, b: Clock) -> Clock:
    """A reference to a clock that knows what either does. It is one of the two whenever that will do."""
    if not a or not b or a == b:
        return _hold(a if a else b)
    if b.level > a.level or (b.level == a.level and b.time > a.time):
        a, b = b, a
    if (a.first ^ b.first) >> a.level:
        if a.first > b.first:
            a, b = b, a
        return _node(launch, a.first, 64 - leading_zeros(a.first ^ b.first), 0, _hold(a), _hold(b))
    if a.time >= b.newest:
        return _hold(a)
    none = reinterpret(Clock, 0)
    if a.level == b.level:
        other_lower, other_upper = b.lower, b.upper
    elif (b.first >> (a.level - 1)) & 1:
        other_lower, other_upper = none, b
    else:
        other_lower, other_upper = b, none
    lower, upper = _join(launch, a.lower, other_lower), _join(launch, a.upper, other_upper)
    same = b if a.level == b.level and a.time == b.time and lower == b.lower and upper == b.upper else a
    if lower != same.lower or upper != same.upper:
        return _node(launch, a.first, a.level, a.time, lower, upper)
    drop(launch, lower)
    drop(launch, upper)
    return _hold(same)


@native
def assign(launch: Launch, place: Pointer[Clock], clock: Clock) -> None:
    _hold(clock)
    drop(launch, place[0])
    place[0] = clock


@native
def learn(launch: Launch, place: Pointer[Clock], clock: Clock) -> None:
    """Makes the clock at a place know all that another does."""
    if clock and clock != place[0]:
        joined = _join(launch, place[0], clock)
        drop(launch, place[0])
        place[0] = joined


@native
def learn_time(launch: Launch, place: Pointer[Clock], thread: int, level: int, time: int) -> None:
    """Makes a clock know what a thread, or its warp or block, did before a time."""
    if time:
        fact = _node(launch, thread, level, time, reinterpret(Clock, 0), reinterpret(Clock, 0))
        learn(launch, place, fact)
        drop(launch, fact)
