"""Limits far above real programs, past which a short text could ask the compiler for endless time or memory."""

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.numpy.lazy import Operand
from offramp.compiler.frontend.values import Static
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.build import slot_count
from offramp.compiler.ir.types import Array
from offramp.compiler.ir.values import Expr
from offramp.core.errors import CompileError
from offramp.devlib.calls import MAX_SLOTS

MAX_RANK = 64  # NumPy's own limit
MAX_ITEMS = 20_000  # of a tuple, with those of the tuples in it
MAX_CHARACTERS = 10_000_000
MAX_UNROLLED_TURNS = 2048  # of a nest of loops over tuples
_MAX_EXPRESSION_SIZE = 400


def bounded(emit: Emitter, value: Operand) -> Operand:
    """The value of any expression. An operation may use its operand twice, so a large one goes into a variable."""
    if isinstance(value, Expr):
        if isinstance(value.type, Array):
            check_rank(emit, value.type.ndim)
        return emit.once(value) if value.size > _MAX_EXPRESSION_SIZE else value
    if isinstance(value, tuple) and has_too_many_items(value):
        raise emit.error(f"this tuple has more than {MAX_ITEMS:,} items", "use a NumPy array")
    if isinstance(value, Static) and isinstance(value.value, str | bytes) and len(value.value) > MAX_CHARACTERS:
        raise emit.error(f"this constant has more than {MAX_CHARACTERS:,} characters", "pass it as an argument")
    return value


def check_rank(emit: Emitter, rank: int) -> None:
    if rank > MAX_RANK:
        raise emit.error(f"an array has at most {MAX_RANK} dimensions", "use fewer")


def has_too_many_items(items: tuple[object, ...]) -> bool:
    room, pending = MAX_ITEMS, [items]
    while pending:
        if (room := room - len(inner := pending.pop())) < 0:
            return True
        pending += [item for item in inner if isinstance(item, tuple)]
    return False


def check_call_size(function: ir.Function, captures: int) -> None:
    """Of the function that Python calls, whose arguments and results go through a fixed room on the stack."""
    sizes = {"arguments and captured values": max(slot_count(function.parameters), captures + 1)}
    for what, size in (sizes | {"results": slot_count(function.results)}).items():
        if size > MAX_SLOTS:
            cause = f"the {what} of '{function.name}' take {size:,} words, and the limit is {MAX_SLOTS:,}"
            raise CompileError(cause, function.span, "put the numbers in a NumPy array")
