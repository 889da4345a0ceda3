"""Runs named stages over a function. OFFRAMP_DUMP lists those after which to print it; OFFRAMP_VERIFY checks each."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.printer import show
from offramp.compiler.ir.verify import verify

# A stage gives a new function, or only a new body for it.
Stage = tuple[str, Callable[[ir.Function], ir.Function | ir.Body]]


def run_stages(function: ir.Function, stages: Iterable[Stage]) -> ir.Function:
    dumped = os.environ.get("OFFRAMP_DUMP", "").split(",")
    verifies = bool(os.environ.get("OFFRAMP_VERIFY"))
    for name, stage in stages:
        result = stage(function)
        function = result if isinstance(result, ir.Function) else replace(function, body=result)
        if (name in dumped or "all" in dumped) and not function.options.library:
            print(f"# after {name}\n{show(function)}", file=sys.stderr)
        if verifies:
            verify(function)
    return function
