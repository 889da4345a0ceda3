"""Refuses a write through a copy where NumPy would have had a view, since the original would not see it.

`reshape` makes such a copy for one rare layout, so that its usual result can be typed as contiguous. Only reading the
copy is harmless, and the front end cannot yet tell which will happen, so it leaves a check for this pass to decide on.
"""

from dataclasses import replace

from offramp.compiler.frontend.numpy.shapes import IF_WRITTEN
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.passes.footprints import footprint, memory_of


def check_written_copies(body: ir.Body) -> ir.Body:
    if not any(check.error is IF_WRITTEN for check in walk.find(body, ir.Check)):
        return body
    written = footprint(body).written

    def change(statement: ir.Statement) -> ir.Body | None:
        if not (isinstance(statement, ir.Check) and statement.error is IF_WRITTEN):
            return None
        is_written = any(array in written for copy in statement.values for array in memory_of(copy))
        return [replace(statement, values=())] if is_written else []

    return walk.rewrite(body, change)
