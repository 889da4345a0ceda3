"""Refuses what the target cannot run, before LLVM sees it: LLVM would end the process."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.primitives import EFFECTS
from offramp.core.errors import CompileError
from offramp.core.targets import Gpu, Needs

_IN_THE_DRIVER = ("malloc", "free")


def gate(body: ir.Body, gpu: Gpu | None) -> list[Needs]:
    """Gives what the body needs of a GPU."""
    needs = []
    for statement in walk.statements(body):
        if gpu and _is_for_the_host(statement):
            raise CompileError("this cannot run on a GPU", statement.span, "move it out of the 'target' region")
        if isinstance(statement, ir.Intrinsic):
            row = EFFECTS[statement.name]
            if not gpu and row.gpu and not row.cpu:
                raise CompileError(f"'{row.name}' needs a GPU", statement.span, "guard it with 'if gpu.arch():'")
            if gpu and not gpu.has(row.needs):
                fix = f"guard it with 'if gpu.arch() >= {row.needs.sm}:'"
                raise CompileError(f"'{row.name}' needs {row.needs}, but the target is {gpu}", statement.span, fix)
            needs.append(row.needs)
    return needs


def _is_for_the_host(statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.Intrinsic):
        return isinstance(statement, ir.Callback)
    row = EFFECTS[statement.name]
    return statement.detail not in _IN_THE_DRIVER if row.name == "c_call" else bool(row.cpu and not row.gpu)
