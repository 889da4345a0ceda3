"""Makes each region's body a task, which the thread pool runs with a block of the values that it needs."""

from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import Builder
from offramp.compiler.ir.liveness import inputs
from offramp.compiler.ir.types import BOOL, INT, POINTER, Pointer
from offramp.compiler.ir.values import ZERO, Const, Op, Var, convert
from offramp.core.native import Address
from offramp.devlib import pool


def outline_regions(function: ir.Function) -> ir.Body:
    def outline(region: ir.Statement) -> ir.Body | None:
        if not isinstance(region, ir.Region):
            return None
        captured, slots = inputs(region.body), Var(POINTER, "captured")
        prologue = Builder(region.span)
        prologue.load_slots(slots, captured)
        name = f"{function.name}.line{region.span.line}"
        task = ir.Function(name, (slots,), (), prologue.body + region.body, function.options, region.span, ir.TASK)
        emit = library_emitter(region.span)
        addresses = (convert(x, Pointer(Address)) for x in (Op("address", (), POINTER, task), emit.pack(captured)))
        sizes = (convert(size or ZERO, INT) for size in (region.count, region.limit))
        emit.check(~emit.compute(pool.fork, *addresses, Const(region.level == ir.Level.TEAM, BOOL), *sizes), None)
        return emit.body

    return walk.rewrite(function.body, outline)


def entry_task(function: ir.Function) -> ir.Function:
    """The task that Python calls. The slots that bring the arguments take back the results."""
    out, slots = Builder(function.span), Var(POINTER, "slots")
    out.load_slots(slots, function.parameters)
    out.emit(*function.body)
    out.store_slots(slots, function.results)
    return ir.Function(function.name, (slots,), (), out.body, function.options, function.span, ir.TASK)
