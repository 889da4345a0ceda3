"""A row of the table of intrinsics, or a user's PTX, as a call to LLVM's inline assembly."""

from collections.abc import Sequence

from offramp.compiler.codegen.spelling import quoted, type_name
from offramp.compiler.ir import inline_ptx
from offramp.compiler.ir.types import Type
from offramp.core.intrinsics import Instruction

_REGISTER_CLASSES = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}


def inline_assembly(row: Instruction, results: Sequence[Type], operands: Sequence[Type], arguments: str) -> str:
    """What follows the result type in a `call`."""
    # To LLVM only `$` is special, and it aborts on one that it cannot read. PTX's labels have them.
    references = [f"${{{number}}}" for number in range(len(results) + len(operands))]
    text = inline_ptx.with_operands(row.text.replace("$", "$$"), references.__getitem__, "%")
    # `&` keeps a result apart from the operands, which the text may read after it has written that result.
    constraints = [f"=&{_REGISTER_CLASSES[type_name(kind)]}" for kind in results]
    constraints += [_REGISTER_CLASSES[type_name(kind)] for kind in operands] + ["~{memory}"] * row.side_effects
    attributes = ["nounwind"] + ["convergent nomerge"] * row.convergent
    if not row.side_effects:  # other lanes wait for a convergent one, so it stays even if its result is unused
        attributes.append("memory(inaccessiblemem: readwrite)" if row.convergent else "memory(none) willreturn")
    volatile = "sideeffect " * (row.convergent or row.side_effects)
    return f'asm {volatile}{quoted(text.encode())}, "{",".join(constraints)}"({arguments}) {" ".join(attributes)}'
