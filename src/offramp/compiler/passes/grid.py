"""Makes a kernel's function for a grid of GPU threads: its parameters, its memory, and its share of each loop."""

import functools
import operator
from dataclasses import replace
from typing import NamedTuple

from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.frontend.values import Static, leaves
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.build import Builder, as_unsigned, offset, trip_count
from offramp.compiler.ir.nodes import Level
from offramp.compiler.ir.types import BOOL, INT, INT64, POINTER, Pointer, Scalar
from offramp.compiler.ir.values import Const, Expr, Var, convert, op
from offramp.compiler.passes.cells import through_memory
from offramp.compiler.passes.neuter import Resources, neuter
from offramp.compiler.passes.offload import Kernel
from offramp.core.errors import CompileError
from offramp.core.layouts import Failure
from offramp.core.native import sizeof
from offramp.devlib import arrays, block


class Scratch(NamedTuple):
    """Global memory that a launch supplies: 8 bytes a team, or for each thread a copy of the parameter at `array`."""

    array: int | None = None


class Grid:
    """A kernel takes its control block, its thread limit, its scratch memory, and then its region's parameters.

    The control block holds a `Failure`, the kernel's slots, and counters that start at 0.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.control, self.thread_limit = Var(POINTER, "control"), Var(INT, "thread_limit")
        self.control_size = sizeof(Failure)
        self.scratch: dict[Var, Scratch] = {}
        self._cells = {slot: self._word() for slot in kernel.slots}
        self._sized_like = {parameter: position for position, parameter in enumerate(kernel.function.parameters)}

    def _word(self) -> Expr:
        self.control_size += 8
        return offset(self.control, self.control_size - 8)

    def _new_scratch(self, scratch: Scratch) -> Expr:
        pointer = Var(POINTER, "scratch")
        self.scratch[pointer] = scratch
        return pointer

    def _copies(self, privatize: ir.Privatize) -> Expr:
        if not (isinstance(privatize.total, Var) and privatize.total in self._sized_like):
            cause = "on a GPU, an array under reduction must come from outside the 'target' region"
            raise CompileError(cause, privatize.span, "make it before the region, or reduce into scalars")
        self._sized_like[privatize.target] = self._sized_like[privatize.total]
        return self._new_scratch(Scratch(self._sized_like[privatize.total]))

    def place_slots(self, body: ir.Body) -> ir.Body:
        """Teams share their slots as they run. A lone team need only fetch them first and put them back last."""
        match body:
            case [ir.Region(Level.TEAM, inner) as teams]:
                return [replace(teams, body=through_memory(inner, self._cells), shared=())]
        loads = [ir.Load(slot, cell) for slot, cell in self._cells.items()]
        return [*loads, *body, *(ir.Store(cell, (), slot) for slot, cell in self._cells.items())]

    def for_every_thread(self, function: ir.Function) -> ir.Function:
        emit = library_emitter(function.span)
        regions = walk.find(function.body, ir.Region)
        has_whole_warps = all(r.limit is None and (r.count is None or r.level == Level.TEAM) for r in regions)
        has_whole_warps &= not any(map(_sets_thread_count, walk.statements(function.body)))
        emit.call(block.begin, convert(self.control, Pointer(Failure)), self.thread_limit)
        resources = Resources(self._word, lambda: self._new_scratch(Scratch()), self._copies)
        emit.emit(*neuter(function.body, resources, has_whole_warps))
        return replace(
            function, parameters=(self.control, self.thread_limit, *self.scratch, *function.parameters), body=emit.body
        )


def _sets_thread_count(statement: ir.Statement) -> bool:
    """Only `omp_set_num_threads` stores through a pointer, of all that a user's code calls."""
    return (
        isinstance(statement, ir.Store)
        and isinstance(statement.destination.type, Pointer)
        and statement.destination.type != POINTER
    )


def with_wide_parameters(function: ir.Function) -> ir.Function:
    """Every parameter of a kernel takes 8 bytes, as in the host's slots."""
    out, parameters = Builder(function.span), []
    for parameter in function.parameters:
        is_narrow = isinstance(parameter.type, Scalar) and parameter.type.bits < 64
        parameters.append(Var(INT64, parameter.name) if is_narrow else parameter)
        if is_narrow:
            bits = convert(parameters[-1], Scalar("u", 8 * parameter.scalar.size))
            out.assign(
                parameter,
                op("bitcast", bits, type=parameter.type)
                if parameter.type.kind == "f"
                else convert(bits, parameter.type),
            )
    return replace(function, parameters=tuple(parameters), body=out.body + function.body)


def divide_loops(body: ir.Body) -> ir.Body:
    """Each thread strides through a loop by the number of threads. An array that one thread reduces is on the heap."""
    collective = {reduce.partial for reduce in walk.find(body, ir.Reduce)}

    def change(statement: ir.Statement) -> ir.Body | None:
        emit = library_emitter(statement.span)
        match statement:
            case ir.Spread(levels, counters, starts, stops, inner):
                counts = [emit.snapshot(trip_count(start, stop)) for start, stop in zip(starts, stops, strict=True)]
                starts, total = tuple(map(emit.snapshot, starts)), emit.once(functools.reduce(operator.mul, counts))
                among = (Const(level in levels, BOOL) for level in (Level.TEAM, Level.THREAD))
                first, step = leaves(emit.call(block.grid_position, *among, statement.in_order, total))
                position = Var(INT)
                with emit.into([]) as turn:
                    rest = as_unsigned(position)
                    for counter, start, count in list(zip(counters, starts, counts, strict=True))[:0:-1]:
                        whole = emit.variable(
                            op("quotient", rest, as_unsigned(count))
                        )  # no count is 0, inside the loop
                        emit.assign(counter, start + convert(rest - whole * as_unsigned(count), INT))
                        rest = whole
                    emit.assign(counters[0], starts[0] + convert(rest, INT))
                emit.emit(ir.For(position, first, total, turn + inner, step))
            case ir.Privatize(partial, total, how) if partial not in collective:
                emit.assign(partial, convert(emit.compute(arrays.identities, total, Static(how)), partial.type))
            case _:
                return None
        return emit.body

    return walk.rewrite(body, change)
