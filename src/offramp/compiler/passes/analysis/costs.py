"""Rough costs of code, in simple instructions. They only choose among ways to run it that give one result."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import trip_count
from offramp.compiler.ir.values import Const

CALL = 30
USUAL_TRIP_COUNT = 32


def of_statement(statement: ir.Statement) -> int:
    """Leaving its bodies aside."""
    arithmetic = sum([operand.cost for operand in walk.operands(statement)])
    if isinstance(statement, ir.Call | ir.Intrinsic):
        return arithmetic + CALL
    return arithmetic + isinstance(statement, ir.Load | ir.Store | ir.If | ir.Check)


def usual_trip_count(loop: ir.Statement) -> int:
    count = trip_count(loop.start, loop.stop) if isinstance(loop, ir.For) else None
    return min(count.value, USUAL_TRIP_COUNT) if isinstance(count, Const) else USUAL_TRIP_COUNT
