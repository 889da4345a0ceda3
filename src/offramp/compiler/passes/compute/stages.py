"""After these stages there is no `Compute`, `Proposal` or `Queued`, but only what any other directive makes."""

from collections.abc import Callable
from dataclasses import replace

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.liveness import Live, Liveness
from offramp.compiler.ir.values import FALSE
from offramp.compiler.passes.compute import discovery, gangs, launches, levels, queues
from offramp.compiler.passes.remarks import Remarks


def find_loops(function: ir.Function, remarks: Remarks) -> ir.Body:
    """Leaves a `Proposal` for each loop that may run in parallel, and for no other."""

    def survey(region: ir.Compute, live: Live) -> ir.Body:
        body = discovery.discover(region.body, region.style, live, remarks)
        return [gangs.with_gangs(replace(region, body=body), live, remarks)]

    return _each_region(function, survey)


def place_loops(function: ir.Function, offloads: bool, remarks: Remarks) -> ir.Body:
    def place(region: ir.Compute, live: Live) -> ir.Body:
        if region.condition == FALSE or not (offloads or region.device is not None):
            return levels.for_cpu(region, remarks)
        on_device = launches.split(replace(region, body=levels.for_gpu(region, remarks), condition=None), live)
        if region.condition is None:
            return on_device
        return [ir.If(region.condition, on_device, walk.rename(levels.for_cpu(region, remarks), {}), span=region.span)]

    return queues.lower_queues(replace(function, body=_each_region(function, place)), offloads)


def _each_region(function: ir.Function, change: Callable[[ir.Compute, Live], ir.Body]) -> ir.Body:
    """`change` is also told what is live after the region. A routine that no region calls runs in order."""
    if not walk.contains(function.body, ir.Compute, ir.Proposal):
        return function.body
    liveness = Liveness(function.body, frozenset(function.results))

    def changed(statement: ir.Statement) -> ir.Body | None:
        if isinstance(statement, ir.Compute):
            return change(statement, liveness.after[statement])
        return discovery.in_order([statement]) if isinstance(statement, ir.Proposal) else None

    return walk.rewrite_outermost(function.body, changed)
