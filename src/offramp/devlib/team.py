"""What the CPU threads of a region do together. Whatever waits gives up, and says so, once a member has failed."""

from offramp.core.layouts import Team
from offramp.core.native import Pointer, native
from offramp.core.primitives import atomic_add, atomic_load, atomic_store, context, quotient, remainder
from offramp.devlib.waiting import back_off

CHUNKS_PER_THREAD = 32
_CHUNK_GRAIN = 64  # a whole number of vectors


@native(inline=True)
def _wait_for(team: Team, counter: Pointer[int], goal: int) -> bool:
    attempt = 0
    while atomic_load(counter) < goal:
        if atomic_load(team.has_failed):
            return False
        attempt = back_off(attempt)
    return True


@native
def barrier() -> bool:
    own = context()
    if own.num_threads == 1:
        return True
    own.barriers += 1
    atomic_add(own.team.arrived, 1)
    return _wait_for(own.team, own.team.arrived, own.barriers * own.num_threads)


@native
def take_turn(among_teams: bool, among_threads: bool) -> bool:
    """Waits until those with lower numbers have had their turns. A fixed order makes a reduction repeatable."""
    own = context()
    if among_teams and own.num_teams > 1 and not _wait_for(own.league, own.league.turn, own.team_num):
        return False
    if among_threads and own.num_threads > 1:
        return _wait_for(own.team, own.team.turn, own.turns * own.num_threads + own.thread_num)
    return True


@native
def pass_turn(among_teams: bool, among_threads: bool) -> None:
    own = context()
    if among_threads and own.num_threads > 1:
        own.turns += 1
        atomic_add(own.team.turn, 1)
    if among_teams and own.num_teams > 1 and (own.thread_num == own.num_threads - 1 or not among_threads):
        atomic_store(own.league.turn, own.team_num + 1)


@native(inline=True)
def _part(begin: int, end: int, member: int, members: int) -> tuple[int, int]:
    if members == 1:
        return begin, end
    each, extra = quotient(end - begin, members), remainder(end - begin, members)
    begin += member * each + min(member, extra)
    return begin, begin + each + (member < extra)


@native
def static_share(total: int, among_teams: bool, among_threads: bool, in_order: bool) -> tuple[int, int]:
    """This thread's one stretch of `range(total)`."""
    own = context()
    if in_order:
        is_first = (own.team_num == 0 or not among_teams) and (own.thread_num == 0 or not among_threads)
        return 0, total if is_first else 0
    begin, end = _part(0, total, own.team_num, own.num_teams) if among_teams else (0, total)
    return _part(begin, end, own.thread_num, own.num_threads) if among_threads else (begin, end)


@native
def next_chunk(total: int, among_teams: bool, in_order: bool) -> tuple[int, int]:
    """The next stretch of a region's only loop that nobody has taken. It is empty when none is left."""
    team = context().league if among_teams else context().team
    size = total if in_order or team.size == 1 else max(quotient(total, team.size * CHUNKS_PER_THREAD), 1)
    if size > _CHUNK_GRAIN // 4:
        size = size + _CHUNK_GRAIN - 1 & -_CHUNK_GRAIN if total >= 4 * _CHUNK_GRAIN * team.size else size
    # What comes after a failure need not run. What comes before it is taken already, and may fail first.
    begin = total if atomic_load(team.has_failed) else min(atomic_add(team.claimed, size), total)
    return begin, min(begin + size, total)
