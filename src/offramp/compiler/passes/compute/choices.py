"""Which levels suit a loop that names none."""

import math
from dataclasses import replace

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.nodes import NO_LEVELS, Level
from offramp.compiler.ir.values import Var
from offramp.compiler.passes.analysis.base_arrays import in_base_array
from offramp.compiler.passes.analysis.dependence import Access, accesses
from offramp.compiler.passes.analysis.polynomials import Polynomial
from offramp.compiler.passes.analysis.trace import Trace, ranges
from offramp.compiler.passes.compute.discovery import loop_of, with_loop
from offramp.compiler.passes.compute.gangs import asked_inside, asks_who_runs_it
from offramp.core.targets import WARP_SIZE


def is_short(loop: ir.Statement) -> bool:
    counts = [(Polynomial.of(stop) - Polynomial.of(start)).constant for _, start, stop in ranges(loop)]
    return None not in counts and math.prod(count or 0 for count in counts) < WARP_SIZE


def collapsed(outer: ir.Proposal, keeps_levels: bool) -> ir.Proposal:
    """With the loops that it holds and that make one rectangular nest with it, whose every level is then of use."""
    loop = loop_of(outer)
    inners = [part for part in loop.body if isinstance(part, ir.Proposal)]
    if len(inners) != 1 or len(inners[0].body) != 1 or outer.trusted:
        return outer
    inner, nested = inners[0], loop_of(inners[0])
    named = outer.asked | inner.asked
    are_both_gangs = outer.asked == Level.TEAM and Level.TEAM in inner.asked  # in two dimensions
    if named and not are_both_gangs and (keeps_levels or any(map(asks_who_runs_it, walk.statements(nested.body)))):
        return outer
    around = [part for part in loop.body if part is not inner]
    carried = {*outer.shared, *dict(loop.accumulators)}
    is_tight = all(isinstance(part, ir.Assign) and part.target not in carried for part in around)
    if not is_tight or not carried.issuperset([*inner.shared, *dict(nested.accumulators)]):
        return outer
    trace = Trace(loop.body, loop.counters)
    traced = trace.step_of(nested).traced
    assert isinstance(traced, ir.Spread)
    if not all(trace.is_invariant(bound.variables) for bound in (*traced.starts, *traced.stops)):
        return outer
    position = loop.body.index(inner)
    whole = replace(
        loop,
        counters=loop.counters + nested.counters,
        starts=loop.starts + traced.starts,
        stops=loop.stops + traced.stops,
        body=[*loop.body[:position], *nested.body, *loop.body[position + 1 :]],
        in_order=loop.in_order | nested.in_order,
        claimed=loop.claimed and nested.claimed,
        is_proved=loop.is_proved and nested.is_proved,
    )
    merged = replace(outer, asked=named, is_implicit=outer.is_implicit and inner.is_implicit)
    return collapsed(with_loop(merged, whole), keeps_levels)


def choose(proposal: ir.Proposal, free: Level) -> Level:
    """An outer loop takes all that is free, unless an inner loop names a level or makes better use of the lanes."""
    usable = free & proposal.allowed & (Level.TEAM if proposal.trusted else ~NO_LEVELS)
    if needed := asked_inside(proposal):
        usable &= needed.coarser
    if proposal.asked:
        named = proposal.asked & free & (Level.TEAM if proposal.trusted else ~NO_LEVELS)
        return named | usable & Level.TEAM
    if proposal.is_implicit and is_short(loop_of(proposal)):
        return NO_LEVELS
    if Level.LANE in usable and usable != Level.LANE and _inner_loop_suits_lanes(loop_of(proposal)):
        return usable.members[0]
    return Level.TEAM if Level.TEAM in usable and needed else usable


def ragged_loops(loop: ir.Spread) -> set[ir.Statement]:
    """The inner loops whose lengths are data, as a sparse matrix's rows are. Those are often too short for lanes."""
    trace = Trace(loop.body, loop.counters)
    inner = (step for step in trace.steps if isinstance(step.traced, ir.Spread))
    return {step.original for step in inner if trace.origins.keys() & ranges(step.traced)[-1].stop.variables}


def _inner_loop_suits_lanes(loop: ir.Spread) -> bool:
    """Neighbouring lanes should use neighbouring elements."""
    trace = Trace(loop.body, loop.counters)
    found = [in_base_array(access, trace) for access in accesses(trace)]
    traced, ragged = {step.original: step.traced for step in trace.steps}, ragged_loops(loop)
    for inner in walk.find(loop.body, ir.Proposal):
        if not inner.body or inner.trusted:
            continue
        nested = traced[loop_of(inner)]
        if is_short(nested) or loop_of(inner) in ragged:
            continue
        counter = ranges(nested)[-1].counter
        own = [access for access in found if any(each.counter is counter for each in access.step.loops)]
        inner_cost, outer_cost = (sum(_is_strided(each, by) for each in own) for by in (counter, loop.counters[-1]))
        if inner_cost < outer_cost:
            return True
    return False


def _is_strided(access: Access, counter: Var) -> bool:
    unit_axis = access.array.array.unit_axis
    nearest = len(access.indices) - 1 if unit_axis is None else unit_axis
    for axis, index in enumerate(access.indices):
        line = index.split(counter)
        if not line or line[0].constant not in ((-1, 0, 1) if axis == nearest else (0,)):
            return True
    return counter in access.array.variables
