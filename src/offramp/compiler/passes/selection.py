"""Chooses which loop of each nest to vectorise, and how wide.

Any loop may be chosen, an outer one too. What decides is mostly stride: lanes that read neighbouring elements are
cheap, and lanes that gather are not.
"""

from dataclasses import replace
from typing import NamedTuple

from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.liveness import Liveness
from offramp.compiler.ir.types import Array
from offramp.compiler.ir.values import FALSE, Expr
from offramp.compiler.passes import costs
from offramp.compiler.passes.independence import Independence, independence
from offramp.compiler.passes.polynomials import Polynomial
from offramp.compiler.passes.remarks import Remarks
from offramp.compiler.passes.trace import Trace, derived

MAX_LANES = 64
MAX_STATEMENTS = 2000
# For each lane, in the units of `costs`. A vector of neighbouring elements costs about what one scalar does.
GATHER, SCATTER = 6.0, 10.0
DIVERGENCE = 1.5  # lanes of an inner loop wait for the slowest
SET_UP = 20
COUNTING = 2
FLOAT_LATENCY = 6  # a scalar loop that carries a float from one iteration to the next goes no faster than this


class _Plan(NamedTuple):
    cost: float
    choices: dict[ir.For, tuple[Independence, int, int]]
    reasons: dict[ir.For, str]


def select_vector_loops(function: ir.Function, vector_bytes: int, remarks: Remarks) -> ir.Body:
    if not walk.contains(function.body, ir.For):
        return function.body
    plan = _Planner(Liveness(function.body, frozenset(function.results)), vector_bytes).body(function.body)

    def marked(body: ir.Body) -> ir.Body:
        emit = library_emitter()
        for statement in body:
            if isinstance(statement, ir.For) and statement in plan.choices:
                (accumulators, test), lanes, width = plan.choices[statement]
                emit.span = statement.span
                remarks.add(statement.span, f"vectorised: {lanes} iterations at once")
                emit.emit(
                    replace(
                        statement,
                        independent=test(emit),
                        accumulators=accumulators,
                        lanes=lanes,
                        tail_lanes=min(width, lanes),
                    )
                )
                continue
            if isinstance(statement, ir.For):
                if statement.span is not ir.NOWHERE and statement in plan.reasons:
                    remarks.add(statement.span, f"not vectorised: {plan.reasons[statement]}")
                statement = replace(statement, independent=FALSE)
            emit.body.append(walk.map_bodies(statement, marked))
        return emit.body

    return marked(function.body)


class _Planner:
    def __init__(self, liveness: Liveness, vector_bytes: int) -> None:
        self.liveness, self.vector_bytes = liveness, vector_bytes

    def body(self, body: ir.Body) -> _Plan:
        total = 0.0
        choices: dict[ir.For, tuple[Independence, int, int]] = {}
        reasons: dict[ir.For, str] = {}
        for statement in body:
            plans = (
                [self._loop(statement)]
                if isinstance(statement, ir.For)
                else list(map(self.body, walk.bodies(statement)))
            )
            total += costs.of_statement(statement)
            for plan in plans:
                total += plan.cost * (
                    costs.USUAL_TRIP_COUNT if isinstance(statement, ir.Loop) else _likelihood(statement)
                )
                choices |= plan.choices
                reasons |= plan.reasons
        return _Plan(total, choices, reasons)

    def _loop(self, loop: ir.For) -> _Plan:
        inner, trips = self.body(loop.body), costs.usual_trip_count(loop)
        carried = self.liveness.before[loop.body[0]].intersection(walk.assigned(loop.body)) if loop.body else ()
        latency = FLOAT_LATENCY * any(variable.type.kind == "f" for variable in carried)
        scalar = inner._replace(cost=max(inner.cost + COUNTING, latency) * trips)
        if sum(1 for _ in walk.statements(loop.body)) > MAX_STATEMENTS:
            return scalar._replace(reasons=scalar.reasons | {loop: "it is too long"})
        trace = Trace(loop.body, [loop.counter])
        verdict = independence(loop, trace, self.liveness)
        if not isinstance(verdict, str):
            estimate = _VectorEstimate(loop, trace, verdict, self.vector_bytes)
            cost = estimate.cost(loop.body) * max(trips, estimate.width) + SET_UP
            if cost < scalar.cost:
                return _Plan(cost, {loop: (verdict, estimate.lanes(loop), max(estimate.width, 2))}, {})
            verdict = "its elements lie apart in memory, or it is too short"
        return scalar._replace(reasons=scalar.reasons | ({} if inner.choices else {loop: verdict}))


def _likelihood(statement: ir.Statement) -> float:
    return 0.0 if isinstance(statement, ir.If) and statement.rare else 1.0


class _VectorEstimate:
    def __init__(self, loop: ir.For, trace: Trace, verdict: Independence, vector_bytes: int) -> None:
        self.counter, self.trace, self.vector_bytes = loop.counter, trace, vector_bytes
        self.traced = {step.original: step.traced for step in trace.steps}
        partials = [accumulator.variable for accumulator in verdict.accumulators]
        self.varying = derived(loop.body, lambda statement: False, [loop.counter, *partials])
        # Integers that only count or index are seldom held in vectors, so they do not set the width.
        data = [variable for variable in self.varying if variable.type.kind == "f" or variable in partials]
        data += [load.target for load in walk.find(loop.body, ir.Load) if load.target in self.varying]
        sizes = [value.scalar.size for value in (*data, *(store.value for store in walk.find(loop.body, ir.Store)))]
        self.width = min(vector_bytes // max(sizes, default=8), MAX_LANES)

    def _varies(self, value: Expr | Polynomial) -> bool:
        return any(self.trace.origins.get(variable, variable) in self.varying for variable in value.variables)

    def cost(self, body: ir.Body) -> float:
        """For each iteration of the loop being vectorised."""
        total = 0.0
        for statement in body:
            inner = sum(map(self.cost, walk.bodies(statement)))
            if isinstance(statement, ir.For | ir.Loop):
                inner = (inner + 1 / self.width) * costs.usual_trip_count(statement) * self._divergence(statement)
            total += self._own_cost(statement) + inner * _likelihood(statement)
        return total

    def _divergence(self, loop: ir.Statement) -> float:
        traced = self.traced[loop]
        if isinstance(traced, ir.For) and not walk.escapes(traced.body):
            return DIVERGENCE if self._varies(Polynomial.of(traced.stop) - Polynomial.of(traced.start)) else 1
        return DIVERGENCE

    def _own_cost(self, statement: ir.Statement) -> float:
        match self.traced[statement]:
            case ir.Load(_, array, indices) if not self._is_contiguous(array, indices):
                return GATHER
            case ir.Store(array, indices) if not self._is_contiguous(array, indices):
                return SCATTER
            case ir.Call(_, function) if function.options.cold:
                return 0
        cost = costs.of_statement(statement)
        # Only the widest vectors convert 64-bit integers to floats, which is how they are divided.
        divides = any(effects.mentions(operand, "floor_divide", "modulo") for operand in walk.operands(statement))
        return cost if divides and self.vector_bytes < 64 else cost / self.width * (2 if divides else 1)

    def _is_contiguous(self, array: Expr, indices: tuple[Expr, ...]) -> bool:
        """Or the same for all lanes."""
        if self._varies(array):
            return False
        unit_axis = array.type.unit_axis if isinstance(array.type, Array) else None
        for axis, index in enumerate(indices):
            line = Polynomial.of(index).split(self.counter)
            if not line or self._varies(line[1]) or line[0].constant not in ((-1, 0, 1) if axis == unit_axis else (0,)):
                return False
        return True

    def lanes(self, loop: ir.For) -> int:
        """Several vectors in flight hide each other's latency, until there are too few registers for them."""
        has_32_registers = self.vector_bytes != 32
        size = sum(
            costs.of_statement(statement)
            for statement in walk.statements(loop.body)
            if not isinstance(statement, ir.Call)
        )
        vectors = (
            (4 if size < 150 else 2 if size < 600 else 1)
            if has_32_registers
            else (4 if size < 15 else 2 if size < 150 else 1)
        )
        count = Polynomial.of(loop.stop) - Polynomial.of(loop.start)
        enough = MAX_LANES if count.constant is None else 1 << max(count.constant - 1, 1).bit_length()
        return (
            min(self.width * vectors, MAX_LANES, enough)
            if not loop.max_lanes
            else min(1 << loop.max_lanes.bit_length() - 1, MAX_LANES)
        )
