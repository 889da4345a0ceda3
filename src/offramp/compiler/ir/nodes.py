"""The IR's statements and functions.

Control flow is structured, and the only jump is `Exit`, to the end of an enclosing `Block`: break, continue and
return are all that. Every parallel construct also has a serial meaning, that of running its body once, in order.
"""

import enum
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple

from offramp.compiler.ir.values import FALSE, ONE, Expr, Var
from offramp.core.errors import Span
from offramp.core.native import Options

NOWHERE = Span("", 0)


class Level(enum.Flag):
    """What work is spread over, outermost first."""

    TEAM = enum.auto()
    THREAD = enum.auto()
    LANE = enum.auto()


class Label:
    __slots__ = ()


@dataclass(eq=False, slots=True)
class Statement:
    """Each kind names its fields that hold expressions, assigned variables and bodies, for `walk` to use."""

    _: KW_ONLY
    span: Span = NOWHERE
    READS: ClassVar[tuple[str, ...]] = ()
    WRITES: ClassVar[tuple[str, ...]] = ()
    BODIES: ClassVar[tuple[str, ...]] = ()


Body = list[Statement]


class Traits(NamedTuple):
    """What a function's callers must know of it."""

    may_fail: bool  # it returns one more value, which says whether it did
    uses_context: bool  # it takes one more argument, first
    is_pure: bool  # its results depend on its arguments alone, and it does nothing else


TASK = Traits(may_fail=True, uses_context=True, is_pure=False)  # of what the runtime calls through a pointer


@dataclass(eq=False, slots=True)
class Function:
    name: str
    parameters: tuple[Var, ...]
    results: tuple[Var, ...]  # their values at the end of the body are returned
    body: Body
    options: Options = field(default_factory=Options)
    span: Span = NOWHERE
    traits: Traits | None = None  # see `effects.traits`
    signature: str = ""  # tells a library function's instances apart, from one process to the next


# Data


@dataclass(eq=False, slots=True)
class Assign(Statement):
    target: Var
    value: Expr
    READS = ("value",)
    WRITES = ("target",)


@dataclass(eq=False, slots=True)
class Load(Statement):
    """Reads an array's element, or what a pointer points to. A vector has one pointer to all lanes, or one to each."""

    target: Var
    source: Expr
    indices: tuple[Expr, ...] = ()
    mask: Expr | None = None
    aligned: bool = True
    READS = ("source", "indices", "mask")
    WRITES = ("target",)


@dataclass(eq=False, slots=True)
class Store(Statement):
    destination: Expr
    indices: tuple[Expr, ...]
    value: Expr
    mask: Expr | None = None
    aligned: bool = True
    READS = ("destination", "indices", "value", "mask")


@dataclass(eq=False, slots=True)
class Call(Statement):
    """With `lanes`, calls the function's vector form, whose last argument is the mask."""

    targets: tuple[Var, ...]
    function: Function
    arguments: tuple[Expr, ...]
    lanes: int = 0
    READS = ("arguments",)
    WRITES = ("targets",)


@dataclass(eq=False, slots=True)
class Intrinsic(Statement):
    """A row of `primitives.EFFECTS`."""

    targets: tuple[Var, ...]
    name: str
    operands: tuple[Expr, ...] = ()
    detail: Any = None
    READS = ("operands",)
    WRITES = ("targets",)


@dataclass(eq=False, slots=True)
class Callback(Statement):
    """Asks the runtime, which is Python, to serve a request. It may fail."""

    targets: tuple[Var, ...]
    request: Any
    operands: tuple[Expr, ...]
    READS = ("operands",)
    WRITES = ("targets",)


# Errors

MakeError = Callable[..., BaseException]  # from the place and a `Check`'s values


@dataclass(frozen=True)
class Message:
    """The error of one of our own checks. Its text ends with the place."""

    kind: type[Exception]
    template: str

    def __call__(self, span: Span, *values: Any) -> Exception:
        return self.kind(f"{self.template.format(*values)} ({span})")


@dataclass(eq=False, slots=True)
class Check(Statement):
    """Fails unless the condition holds. With no `error`, it passes on one that is already recorded."""

    condition: Expr
    error: MakeError | None = None
    values: tuple[Expr, ...] = ()
    READS = ("condition", "values")


@dataclass(eq=False, slots=True)
class Index(Statement):
    """Brings a value into `range(size)`: a negative one wraps, and any other outside it is an error."""

    target: Var
    index: Expr
    size: Expr
    error: MakeError | None  # from the index and the size; None when checks are off
    READS = ("index", "size")
    WRITES = ("target",)


@dataclass(eq=False, slots=True)
class Guard(Statement):
    """Runs the body, and carries on after it even if it fails."""

    failed: Var
    body: Body
    WRITES = ("failed",)
    BODIES = ("body",)


# Control


@dataclass(eq=False, slots=True)
class If(Statement):
    condition: Expr
    then: Body
    otherwise: Body = field(default_factory=list)
    rare: bool = False
    READS = ("condition",)
    BODIES = ("then", "otherwise")


@dataclass(eq=False, slots=True)
class Block(Statement):
    label: Label
    body: Body
    BODIES = ("body",)


@dataclass(eq=False, slots=True)
class Exit(Statement):
    label: Label


@dataclass(eq=False, slots=True)
class Loop(Statement):
    """Repeats until an `Exit`."""

    body: Body
    BODIES = ("body",)


class Accumulator(NamedTuple):
    """A variable that a loop only folds values into, in any order."""

    variable: Var
    operator: str


@dataclass(eq=False, slots=True)
class For(Statement):
    """Counts up by a positive step. The bounds are read once, and nothing else assigns or outlives the counter."""

    counter: Var
    start: Expr
    stop: Expr
    body: Body
    step: Expr = ONE
    independent: Expr = FALSE  # true when no iteration touches memory that another writes
    accumulators: tuple[Accumulator, ...] = ()
    lanes: int = 0  # how many iterations the vectoriser is to run at once
    is_fallback: bool = False  # runs only where a faster copy cannot, so is not worth optimising
    READS = ("start", "stop", "step", "independent")
    WRITES = ("counter",)
    BODIES = ("body",)


# Parallelism


@dataclass(eq=False, slots=True)
class Region(Statement):
    """Starts teams or threads, each of which runs the body. What it assigns is private, unless in `shared`."""

    level: Level
    body: Body
    count: Expr | None = None
    limit: Expr | None = None  # on the threads of a team
    shared: tuple[Var, ...] = ()
    trusted: tuple[Expr, ...] = ()  # on the user's word, these are free of races
    READS = ("count", "limit", "trusted")
    BODIES = ("body",)


@dataclass(eq=False, slots=True)
class Spread(Statement):
    """A nest of counted loops whose iterations are divided among the given levels."""

    levels: Level
    counters: tuple[Var, ...]
    starts: tuple[Expr, ...]
    stops: tuple[Expr, ...]
    body: Body
    accumulators: tuple[Accumulator, ...] = ()
    in_order: Expr = FALSE  # true when arrays overlap, so that one thread must run every iteration
    claimed: bool = False  # the directive promises that any two iterations may run at once, even in one thread
    READS = ("starts", "stops", "in_order")
    WRITES = ("counters",)
    BODIES = ("body",)


@dataclass(eq=False, slots=True)
class Privatize(Statement):
    """Makes a thread's own copy of a reduction's array, filled with the operator's identity."""

    target: Var
    total: Expr
    operator: str
    READS = ("total",)
    WRITES = ("target",)


@dataclass(eq=False, slots=True)
class Reduce(Statement):
    """Ends a reduction. The body folds `partial` into the total, once for each thread or for all of them together."""

    levels: Level
    operator: str
    partial: Expr
    body: Body
    READS = ("partial",)
    BODIES = ("body",)


@dataclass(eq=False, slots=True)
class Barrier(Statement):
    pass


class Motion(NamedTuple):
    """How one array is mapped."""

    name: str
    copy_in: bool
    copy_out: bool


@dataclass(eq=False, slots=True)
class Data(Statement):
    """Keeps arrays on a device while the body runs on the host. Only `sections`, views of them, are copied."""

    body: Body
    arrays: tuple[Expr, ...]
    sections: tuple[Expr, ...]
    motions: tuple[Motion, ...]
    device: Expr | None = None
    condition: Expr | None = None
    READS = ("arrays", "sections", "device", "condition")
    BODIES = ("body",)


@dataclass(eq=False, slots=True)
class Offload(Data):
    """Runs the body on the device. Of the variables that it assigns, only those `returned` come back."""

    returned: tuple[Var, ...] = ()
