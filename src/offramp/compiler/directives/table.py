"""Every construct and clause, one row each. Parsing, validation and spelling hints come from the rows."""

import enum
from typing import NamedTuple

from offramp.core.standards import Standard, acc, omp


class Takes(enum.Enum):
    """What a clause has between its brackets."""

    NOTHING = enum.auto()
    EXPRESSION = enum.auto()
    VARIABLES = enum.auto()
    SECTIONS = enum.auto()  # variables, or slices of arrays


class Governs(enum.Enum):
    BLOCK = enum.auto()
    LOOP = enum.auto()
    NOTHING = enum.auto()


class ClauseRow(NamedTuple):
    takes: Takes
    example: str
    modifiers: tuple[str, ...] = ()  # words that may come before a colon
    needs_modifier: bool = False


class ConstructRow(NamedTuple):
    governs: Governs
    clauses: str
    combines_with: str = ""  # constructs that may come next in the same directive
    only_inside: str = ""  # if given, the constructs that may directly enclose it; "-" stands for none
    never_inside: str = ""  # constructs that may not directly enclose it


class Table(NamedTuple):
    constructs: dict[str, ConstructRow]
    clauses: dict[str, ClauseRow]
    unsupported_constructs: str  # in the standard, and refused by name; an underscore stands for a space
    unsupported_clauses: str


REDUCTION_OPERATORS = ("+", "-", "*", "min", "max", "&", "|", "^", "and", "or", "&&", "||")

_PRIVATE = "private firstprivate"
_LOOPS = "for loop simd"

_OPENMP = Table(
    constructs={
        "target data": ConstructRow(Governs.BLOCK, "map device if"),
        "target": ConstructRow(Governs.BLOCK, f"map device if thread_limit {_PRIVATE}", "teams parallel simd"),
        "teams": ConstructRow(
            Governs.BLOCK,
            f"num_teams thread_limit if shared reduction {_PRIVATE}",
            "distribute loop",
            only_inside="target -",
        ),
        "distribute": ConstructRow(Governs.LOOP, f"collapse {_PRIVATE}", "parallel simd", only_inside="teams -"),
        "parallel": ConstructRow(
            Governs.BLOCK, f"num_threads if shared reduction {_PRIVATE}", "for loop", never_inside="simd"
        ),
        "for": ConstructRow(
            Governs.LOOP, f"collapse reduction nowait {_PRIVATE}", "simd", never_inside=f"teams distribute {_LOOPS}"
        ),
        "loop": ConstructRow(Governs.LOOP, "collapse reduction private"),
        "simd": ConstructRow(Governs.LOOP, "collapse reduction if private"),
        "barrier": ConstructRow(Governs.NOTHING, "", never_inside=f"teams distribute {_LOOPS}"),
    },
    clauses={
        "map": ClauseRow(Takes.SECTIONS, "map(tofrom: a, b[:n])", ("to", "from", "tofrom", "alloc")),
        "reduction": ClauseRow(Takes.SECTIONS, "reduction(+: total)", REDUCTION_OPERATORS, needs_modifier=True),
        "private": ClauseRow(Takes.VARIABLES, "private(x, y)"),
        "firstprivate": ClauseRow(Takes.VARIABLES, "firstprivate(x, y)"),
        "shared": ClauseRow(Takes.VARIABLES, "shared(x, y)"),
        "collapse": ClauseRow(Takes.EXPRESSION, "collapse(2)"),
        "num_teams": ClauseRow(Takes.EXPRESSION, "num_teams(64)"),
        "num_threads": ClauseRow(Takes.EXPRESSION, "num_threads(4)"),
        "thread_limit": ClauseRow(Takes.EXPRESSION, "thread_limit(128)"),
        "if": ClauseRow(Takes.EXPRESSION, "if(n > 1000)", ("target", "target data", "teams", "parallel", "simd")),
        "device": ClauseRow(Takes.EXPRESSION, "device(0)"),
        "nowait": ClauseRow(Takes.NOTHING, "nowait"),
    },
    unsupported_constructs="""allocate allocators assume assumes atomic cancel cancellation_point critical
        declare_mapper declare_reduction declare_simd declare_target declare_variant depobj dispatch error flush
        interop masked master metadirective nothing ordered requires scan scope section sections single
        target_enter_data target_exit_data target_update task taskgroup taskloop taskwait taskyield threadprivate
        tile unroll workdistribute""",
    unsupported_clauses="""aligned allocate bind copyin default defaultmap depend dist_schedule has_device_addr
        in_reduction is_device_ptr lastprivate linear nontemporal ompx_bare order ordered proc_bind safelen schedule
        simdlen use_device_addr use_device_ptr uses_allocators""",
)

_OPENACC = Table(
    constructs={},
    clauses={},
    unsupported_constructs="""atomic cache data declare enter_data exit_data host_data init kernels loop parallel
        routine serial set shutdown update wait""",
    unsupported_clauses="",
)

TABLES: dict[Standard, Table] = {omp: _OPENMP, acc: _OPENACC}
