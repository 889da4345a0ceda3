"""PTX's numbers and constant expressions, and the bits that they stand for in an operand of some type."""

import operator
import re
import struct
from collections.abc import Callable

import numpy as np

from offramp.core.targets import WARP_SIZE
from offramp.vgpu.errors import PTXError
from offramp.vgpu.ptx.syntax import Type

_INTEGER = re.compile(r"(-?)(?:0[xX]([\da-fA-F]{1,32})|0[bB]([01]{1,64})|0([0-7]{0,32})|([1-9]\d{0,31}))U?")
_DECIMAL_FLOAT = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)")
_EXACT_FLOAT = re.compile(r"(-?)0(?:[fF]([\da-fA-F]{8})|[dD]([\da-fA-F]{16}))")
_TOKEN = re.compile(r"\w+|<<|>>|\S")
_LONGEST_EXPRESSION = 200  # tokens; this bounds the recursion


def _divide(a: int, b: int) -> int:
    if b == 0:
        raise PTXError("division by zero in a constant")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "~": operator.inv, "!": operator.not_}
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, lambda a, b: a >> (b & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, _divide),
    "%": (6, lambda a, b: a - b * _divide(a, b)),
}


def integer(text: str) -> int:
    """The value of an integer constant expression."""
    if match := _INTEGER.fullmatch(text):
        base = {2: 16, 3: 2, 4: 8, 5: 10}[match.lastindex or 0]
        return int(match[1] + (match[match.lastindex or 0] or "0"), base)
    tokens = _TOKEN.findall(text)[::-1]
    value = _expression(tokens, 0) if len(tokens) <= _LONGEST_EXPRESSION else None
    if value is None or tokens:
        raise PTXError(f"expected an integer, found '{text[:40]}'")
    return value


def _expression(tokens: list[str], weakest: int) -> int | None:
    """Consumes, from the end of the list, operators that bind more tightly than `weakest`. None if it is malformed."""
    value = _term(tokens)
    while value is not None and tokens and tokens[-1] in _BINARY and _BINARY[tokens[-1]][0] > weakest:
        strength, apply = _BINARY[tokens.pop()]
        right = _expression(tokens, strength)
        value = None if right is None else apply(value, right)
    return value


def _term(tokens: list[str]) -> int | None:
    token = tokens.pop() if tokens else ""
    if token in _UNARY:
        value = _term(tokens)
        return None if value is None else _UNARY[token](value)
    if token == "(":
        value = _expression(tokens, 0)
        return value if tokens and tokens.pop() == ")" else None
    return WARP_SIZE if token == "WARP_SZ" else integer(token) if _INTEGER.fullmatch(token) else None


def bits(text: str, kind: Type) -> int:
    """A constant as an unsigned integer of the type's width."""
    if exact := _EXACT_FLOAT.fullmatch(text):
        digits = exact[2] or exact[3]
        if 4 * len(digits) == kind.bits and kind.kind in "fb":
            return int(digits, 16) ^ (len(exact[1]) << (kind.bits - 1))  # a NaN keeps its payload
        (magnitude,) = struct.unpack(">f" if exact[2] else ">d", bytes.fromhex(digits))
        return _float_bits(-magnitude if exact[1] else magnitude, kind, text)
    if _DECIMAL_FLOAT.fullmatch(text):
        return _float_bits(float(text), kind, text)
    value = integer(text)
    if kind.kind == "f":
        return _float_bits(float(np.int64(np.uint64(value % 2**64))), kind, text)
    return int(value != 0) if kind.kind == "pred" else value % (1 << kind.bits)


def _float_bits(value: float, kind: Type, text: str) -> int:
    if kind.kind not in ("f", "b") or kind.bits < 16:
        raise PTXError(f"{text} is a floating-point constant, where a .{kind} is needed")
    with np.errstate(all="ignore"):
        return int(np.array(value, f"f{kind.size}").view(f"u{kind.size}"))
