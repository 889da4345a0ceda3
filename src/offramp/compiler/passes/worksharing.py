"""Divides a parallel loop into the stretches that its schedule gives a thread. The same for every target."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.values import Value, leaves
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.build import product, trip_count
from offramp.compiler.ir.nodes import Level
from offramp.compiler.ir.types import INT
from offramp.compiler.ir.values import FALSE, ONE, TRUE, ZERO, Const, Expr, convert
from offramp.core.layouts import Schedule
from offramp.devlib import schedules

Stretch = tuple[Expr, Expr]


class Division:
    """A loop nest's iterations, numbered from 0 in their serial order."""

    def __init__(self, emit: Emitter, loop: ir.Spread, on_cpu: bool = False) -> None:
        self.emit, self.loop = emit, loop
        # A call for each small chunk would cost too much.
        self._static = schedules.static_on_cpu if on_cpu and loop.chunk is None else schedules.static
        self.starts = [emit.snapshot(convert(start, INT)) for start in loop.starts]
        self.counts = [emit.snapshot(trip_count(*bounds)) for bounds in zip(loop.starts, loop.stops, strict=True)]
        self.total = emit.once(product(self.counts))

    @contextmanager
    def stretches(self, next_stretch: Callable[[Expr], Value], is_repeated: bool = True) -> Iterator[Stretch]:
        """What is emitted inside runs for each stretch. `next_stretch` is told how many there have been."""
        emit = self.emit
        if not is_repeated:
            begin, end = leaves(next_stretch(ZERO))
            yield begin, end
            return
        turn = emit.variable(ZERO)
        with emit.loop() as done:
            begin, end = leaves(next_stretch(turn))
            emit.exit_if(begin >= end, done)
            emit.assign(turn, turn + 1)
            yield begin, end

    @contextmanager
    def among_teams(self) -> Iterator[Stretch]:
        loop, chunk = self.loop, self.loop.team_chunk or ZERO
        if Level.TEAM not in loop.levels:
            yield ZERO, self.total
            return
        with self.stretches(
            lambda turn: self.emit.call(self._static, ZERO, self.total, TRUE, chunk, turn, loop.in_order),
            chunk != ZERO,
        ) as part:
            yield part

    @contextmanager
    def among_threads(self, begin: Expr, end: Expr) -> Iterator[Stretch]:
        loop, emit = self.loop, self.emit
        if Level.THREAD not in loop.levels:
            yield begin, end
            return
        is_static = loop.schedule in (None, Schedule.STATIC)

        def next_stretch(turn: Expr) -> Value:
            if is_static:
                return emit.call(self._static, begin, end, FALSE, loop.chunk or ZERO, turn, loop.in_order)
            if loop.schedule == Schedule.DYNAMIC and loop.ends_together and loop.team_chunk in (None, ZERO):
                return emit.call(schedules.dynamic, begin, end, loop.chunk or ONE, turn, loop.in_order)
            return emit.call(
                schedules.by_kind, begin, end, Const(int(loop.schedule or 0)), loop.chunk or ZERO, turn, loop.in_order
            )

        with self.stretches(next_stretch, not is_static or loop.chunk is not None) as part:
            yield part
