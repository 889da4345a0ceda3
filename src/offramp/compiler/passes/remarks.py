"""What the passes decided, and why, for `f.explain`."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.liveness import inputs
from offramp.compiler.ir.values import Var
from offramp.compiler.passes.nesting import inner_threads
from offramp.core.errors import Span


class Remarks:
    def __init__(self) -> None:
        self.by_place: dict[Span, dict[str, None]] = {}

    def add(self, span: Span, remark: str) -> None:
        self.by_place.setdefault(span._replace(column=0, end_column=0), {})[remark] = None

    def __str__(self) -> str:
        lines = []
        for span, remarks in sorted(self.by_place.items()):
            lines += [
                f"{span}: {span.text}",
                *(f"    {remark}" for remark in remarks),
            ]
        return "\n".join(lines)


def describe_sharing(function: ir.Function, remarks: Remarks) -> None:
    for region in walk.reachable(function.body):
        if isinstance(region, ir.Region) and not inner_threads(region):
            reduces = [part for part in region.body if isinstance(part, ir.Reduce)]
            partials = {reduce.partial.name: reduce.operator for reduce in reduces if isinstance(reduce.partial, Var)}
            for loop in (part for part in region.body if isinstance(part, ir.Spread)):
                partials |= {variable.name: operator for variable, operator in loop.accumulators}
            assigned = (variable for variable in walk.assigned(region.body) if variable not in region.shared)
            shared = [variable.name for variable in (*inputs(region.body), *region.shared)]
            groups = {
                "shared": [name for name in shared if name not in partials],
                "private": [variable.name for variable in assigned if variable.name not in (*partials, *shared)],
                "reduced": [f"{name} ({operator})" for name, operator in partials.items()],
            }
            for kind, names in groups.items():
                if listed := ", ".join(sorted(set(filter(None, names)))):
                    remarks.add(region.span, f"{kind}: {listed}")
