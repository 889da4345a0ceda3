"""What happens before what: the effect of barriers, warp syncs, fences and atomics on each thread's clocks.

The two common orderings need no clock. A barrier of the whole block moves `block.synced` to the present, and a
sync of the whole warp moves `warp.synced`. Clocks carry the rest:

- a fence takes a snapshot of all that its thread knows to have happened;
- an atomic or volatile write publishes that snapshot at its address;
- an atomic or volatile read learns what was published there. It needs no fence of its own, since the usual ways
  of writing a lock or a last-block reduction have none;
- threads that meet at a barrier or any warp operation pool their clocks, the snapshots included. So one thread may
  signal for others that have fenced, and one lane may take a lock and tell the rest by a shuffle.
"""

from offramp.core.native import Pointer, native, sizeof
from offramp.core.primitives import reinterpret, stack
from offramp.vgpu.engine.clocks import BLOCK_LEVEL, THREAD_LEVEL, WARP_LEVEL, assign, learn, learn_time, thread_number
from offramp.vgpu.engine.code import ALL_LANES, LANES, Mode, Reach
from offramp.vgpu.engine.state import VIEWS, Barrier, Block, Clock, Launch, Signal, View, Warp
from offramp.vgpu.engine.storage import take, take_for_checker
from offramp.vgpu.engine.values import pop_lane

SIGNAL_BUCKETS = 65521
EVERY_BLOCK = -1

Clocks = Pointer[Clock]
Signals = Pointer[Signal]


@native(inline=True)
def clocks_of(warp: Warp, lane: int) -> Pointer[Clock]:
    return warp.clocks + lane * VIEWS


@native(inline=True)
def _number(warp: Warp, lane: int) -> int:
    return thread_number(warp.block.number, warp.first_thread + lane)


@native(inline=True)
def tick(block: Block) -> int:
    """A time that is later than every access so far, and no later than any to come."""
    block.now += 1
    return block.now


@native
def forget(launch: Launch, clocks: Pointer[Clock], count: int) -> None:
    for index in range(count):
        assign(launch, clocks + index, reinterpret(Clock, 0))


@native
def _pool(warp: Warp, lanes: int, pooled: Pointer[Clock]) -> None:
    while lanes and warp.has_clocks:
        lane, lanes = pop_lane(lanes)
        for view in range(VIEWS):
            learn(warp.launch, pooled + view, clocks_of(warp, lane)[view])


@native
def adopt(warp: Warp, lanes: int, pooled: Pointer[Clock]) -> None:
    """Gives lanes the clocks that they have pooled with others."""
    while lanes and (pooled[View.KNOWN] or pooled[View.FENCED]):
        lane, lanes = pop_lane(lanes)
        warp.has_clocks = True
        for view in range(VIEWS):
            assign(warp.launch, clocks_of(warp, lane) + view, pooled[view])


@native
def order_lanes(warp: Warp, lanes: int, is_sync: bool) -> None:
    """The effect of a warp operation. Only `bar.warp.sync` orders the lanes' own accesses."""
    pooled = stack(Clocks, VIEWS)
    for view in range(VIEWS):
        pooled[view] = reinterpret(Clock, 0)
    if is_sync and lanes == warp.live:
        warp.synced = tick(warp.block)
    elif is_sync:
        now, remaining = tick(warp.block), lanes
        while remaining:
            lane, remaining = pop_lane(remaining)
            learn_time(warp.launch, pooled + View.KNOWN, _number(warp, lane), THREAD_LEVEL, now)
    _pool(warp, lanes, pooled)
    adopt(warp, lanes, pooled)
    forget(warp.launch, pooled, VIEWS)


@native
def order_arrival(warp: Warp, barrier: Barrier, is_partial: bool) -> None:
    """A warp brings what it knows to a barrier, which may be for only a part of the block."""
    if is_partial:
        learn_time(warp.launch, barrier.clocks + View.KNOWN, _number(warp, 0), WARP_LEVEL, tick(warp.block))
    barrier.has_clocks |= warp.has_clocks
    _pool(warp, ALL_LANES, barrier.clocks)


@native
def order_fence(warp: Warp, lanes: int, reach: int) -> None:
    launch, now = warp.launch, tick(warp.block)
    warp.has_clocks = True
    while lanes:
        lane, lanes = pop_lane(lanes)
        clocks, thread = clocks_of(warp, lane), _number(warp, lane)
        snapshot = clocks + View.FENCED
        learn(launch, snapshot, clocks[View.KNOWN])
        learn_time(launch, snapshot, thread, BLOCK_LEVEL, warp.block.synced)
        learn_time(launch, snapshot, thread, WARP_LEVEL, warp.synced)
        learn_time(launch, snapshot, thread, THREAD_LEVEL, now)
        if reach == Reach.DEVICE:
            assign(launch, clocks + View.FENCED_FOR_DEVICE, snapshot[0])


@native
def _signal(launch: Launch, address: int, audience: int, create: bool) -> Signal:
    bucket = launch.signals + ((address >> 2) + 7919 * audience) % SIGNAL_BUCKETS
    signal = bucket[0]
    while signal and (signal.address != address or signal.audience != audience):
        signal = signal.next
    if create and not signal:
        signal = reinterpret(Signal, take_for_checker(launch, sizeof(Signal)))
        if signal:
            signal.address = address
            signal.audience = audience
            signal.next = bucket[0]
            bucket[0] = signal
    return signal


@native
def _publish(launch: Launch, address: int, audience: int, clock: Clock) -> None:
    if not launch.signals:
        launch.signals = reinterpret(Signals, take(launch, 8 * SIGNAL_BUCKETS))
    if launch.signals:
        signal = _signal(launch, address, audience, True)
        if signal:
            learn(launch, signal.clock, clock)


@native
def _receive(warp: Warp, lane: int, audience: int) -> None:
    signal = _signal(warp.launch, warp.addresses[lane], audience, False)
    if signal:
        warp.has_clocks = True
        learn(warp.launch, clocks_of(warp, lane) + View.KNOWN, signal.clock[0])


@native(inline=True)
def order_read(warp: Warp, lane: int, reach: int) -> None:
    """The effect of an atomic or volatile read."""
    if warp.launch.signals:
        _receive(warp, lane, warp.block.number)
        if reach == Reach.DEVICE:
            _receive(warp, lane, EVERY_BLOCK)


@native(inline=True)
def order_write(warp: Warp, lane: int, mode: Mode, is_shared: bool) -> None:
    """The effect of an atomic or volatile write. One to shared memory reaches no other block."""
    clocks = clocks_of(warp, lane)
    for_all = clocks[View.FENCED_FOR_DEVICE] if mode.reach == Reach.DEVICE and not is_shared else reinterpret(Clock, 0)
    if for_all:
        _publish(warp.launch, warp.addresses[lane], EVERY_BLOCK, for_all)
    if clocks[View.FENCED] != for_all:
        _publish(warp.launch, warp.addresses[lane], warp.block.number, clocks[View.FENCED])


@native
def forget_warp(warp: Warp) -> None:
    if warp.has_clocks:
        forget(warp.launch, warp.clocks, VIEWS * LANES)
    warp.has_clocks = False
    warp.synced = 0
