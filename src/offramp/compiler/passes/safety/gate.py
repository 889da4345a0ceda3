"""Refuses what the target cannot run, before LLVM sees it: LLVM would end the process."""

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.primitives import EFFECTS
from offramp.core.errors import CompileError, Span
from offramp.core.requests import Request
from offramp.core.targets import EVERY_GPU, Gpu, Needs

_IN_THE_DRIVER = ("malloc", "free")


def gate(body: ir.Body, gpu: Gpu | None) -> list[Needs]:
    """Gives what the body needs of a GPU."""
    needs = []
    for statement in walk.statements(body):
        if gpu and _is_for_the_host(statement):
            raise CompileError("this cannot run on a GPU", statement.span, "move it out of the 'target' region")
        if isinstance(statement, ir.Intrinsic):
            row = EFFECTS[statement.name]
            if row.name == "ptx":
                needs.append(_admit(f"gpu.{statement.detail.name}", statement.detail.needs, gpu, statement.span))
                if gpu and statement.detail.name == "asm":
                    needs.append(Needs(gpu.sm, gpu.ptx))  # its text may use whatever `ptx_version` promises
            elif gpu or (row.gpu and not row.cpu):
                needs.append(_admit(f"'{row.name}'", row.needs, gpu, statement.span))
    return needs


def _admit(name: str, needs: Needs, gpu: Gpu | None, span: Span) -> Needs:
    if gpu and gpu.has(needs):
        return needs
    if not gpu:
        guard = f"gpu.arch() >= {needs.sm}" if needs.sm > EVERY_GPU.sm else "gpu.arch()"
        raise CompileError(f"{name} needs a GPU, but this code is for the CPU", span, f"guard it with 'if {guard}:'")
    target, guard = str(gpu), f"gpu.arch() >= {needs.sm}"
    if gpu.ptx < needs.ptx:
        target, guard = str(Needs(gpu.sm, gpu.ptx)), f"{guard} and gpu.ptx_version() >= {needs.ptx}"
    raise CompileError(f"{name} needs {needs}, but the target is {target}", span, f"guard it with 'if {guard}:'")


def _is_for_the_host(statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.Intrinsic):
        return isinstance(statement, ir.Callback) and not isinstance(statement.request, Request)
    row = EFFECTS[statement.name]
    return statement.detail not in (None, *_IN_THE_DRIVER) if row.name == "c_call" else bool(row.cpu and not row.gpu)
