"""How LLVM spells types, constants and names."""

import functools
import re
import struct

from offramp.compiler.ir.types import Pointer, Scalar, Type, Vector, element_of
from offramp.compiler.ir.values import Const


@functools.cache
def type_name(type: Type) -> str:
    match type:
        case Scalar("f", bits):
            return "float" if bits == 32 else "double"
        case Scalar(_, bits):
            return f"i{bits}"
        case Vector(element, lanes):
            return f"<{lanes} x {type_name(element)}>"
    assert isinstance(type, Pointer), "arrays are taken apart before code generation"
    return "ptr"


def literal(constant: Const) -> str:
    element = element_of(constant.type)
    if not isinstance(constant.type, Vector):
        return _number(constant.value, element)
    if isinstance(constant.value, tuple):
        return f"<{', '.join(f'{type_name(element)} {_number(lane, element)}' for lane in constant.value)}>"
    return f"splat ({type_name(element)} {_number(constant.value, element)})"


def _number(value: float, type: Scalar | Pointer) -> str:
    if isinstance(type, Pointer):
        return f"inttoptr (i64 {value} to ptr)" if value else "null"
    if type.kind == "f":
        return "0x" + struct.pack(">d", value).hex()
    return str(int(value))


def identifier(name: str) -> str:
    """A user's name as one that both LLVM and PTX take. It may clash with another, so the caller adds a number."""
    return re.sub(r"^\d|[^A-Za-z0-9_]", "_", name)[:80]


def quoted(data: bytes) -> str:
    """Any bytes as a string, which stays a string."""
    return '"' + re.sub(rb"[^ -!#-\[\]-~]", lambda match: b"\\%02X" % match[0][0], data).decode() + '"'
