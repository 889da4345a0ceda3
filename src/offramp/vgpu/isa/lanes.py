"""Values that are 32 lanes wide, whose operators write LLVM IR. An opcode's meaning is an expression over them."""

import struct
from collections.abc import Callable, Sequence
from typing import TypeAlias

from offramp.vgpu.engine.code import LANES
from offramp.vgpu.ptx.syntax import PRED, TYPES, Type

Operand: TypeAlias = "Lanes | int | float"

U32, S32, U64, F32, F64 = (TYPES[name] for name in ("u32", "s32", "u64", "f32", "f64"))


def element_type(kind: Type) -> str:
    return {16: "half", 32: "float", 64: "double"}[kind.bits] if kind.kind == "f" else f"i{kind.bits}"


def vector_type(kind: Type) -> str:
    return f"<{LANES} x {element_type(kind)}>"


class Code:
    """The lines of one function body."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, expression: str) -> str:
        name = f"%v{len(self.lines)}"
        self.do(f"{name} = {expression}")
        return name

    def lanes(self, kind: Type, expression: str) -> "Lanes":
        return Lanes(self, kind, self.let(expression))

    def constant(self, kind: Type, value: float) -> "Lanes":
        text = f"0x{struct.pack('>d', value).hex()}" if kind.kind == "f" else int(value) % (1 << kind.bits)
        return Lanes(self, kind, f"splat ({element_type(kind)} {text})")

    def broadcast(self, kind: Type, scalar: str) -> "Lanes":
        vector = vector_type(kind)
        first = self.let(f"insertelement {vector} poison, {element_type(kind)} {scalar}, i32 0")
        return self.lanes(kind, f"shufflevector {vector} {first}, {vector} poison, <{LANES} x i32> zeroinitializer")


def _arithmetic(unsigned: str, signed: str = "", floating: str = "") -> Callable[["Lanes", Operand], "Lanes"]:
    def apply(self: "Lanes", other: Operand) -> "Lanes":
        opcode = {"s": signed or unsigned, "f": floating}.get(self.type.kind, unsigned)
        return self.code.lanes(self.type, f"{opcode} {self}, {self.like(other).name}")

    return apply


def _comparison(relation: str) -> Callable[["Lanes", Operand], "Lanes"]:
    def apply(self: "Lanes", other: Operand) -> "Lanes":
        prefix = "o" if self.type.kind == "f" else "" if relation in ("eq", "ne") else self.sign
        return self.compare(prefix + relation, other)

    return apply


class Lanes:
    """One value for each lane. Its type decides between signed, unsigned and floating-point operations.

    LLVM's rules hold: a shift must be shorter than the type, and an integer divisor must not be zero.
    """

    def __init__(self, code: Code, kind: Type, name: str) -> None:
        self.code = code
        self.type = kind
        self.name = name

    def __str__(self) -> str:
        return f"{vector_type(self.type)} {self.name}"

    __add__ = _arithmetic("add", floating="fadd")
    __sub__ = _arithmetic("sub", floating="fsub")
    __mul__ = _arithmetic("mul", floating="fmul")
    __truediv__ = _arithmetic("udiv", "sdiv", "fdiv")
    __and__ = _arithmetic("and")
    __or__ = _arithmetic("or")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr", "ashr")
    __lt__ = _comparison("lt")
    __le__ = _comparison("le")
    __gt__ = _comparison("gt")
    __ge__ = _comparison("ge")
    equals = _comparison("eq")
    differs = _comparison("ne")

    def __invert__(self) -> "Lanes":
        return self ^ -1

    def __neg__(self) -> "Lanes":
        return self.code.lanes(self.type, f"fneg {self}") if self.type.kind == "f" else self.like(0) - self

    def __abs__(self) -> "Lanes":
        return self.call("fabs") if self.type.kind == "f" else (self < 0).choose(-self, self)

    @property
    def sign(self) -> str:
        """The letter that LLVM's names have for this type's signedness."""
        return "s" if self.type.kind == "s" else "u"

    @staticmethod
    def numbers(code: Code, kind: Type, values: Sequence[int] = range(LANES)) -> "Lanes":
        """An integer for each lane: by default, its own number."""
        return Lanes(code, kind, f"<{', '.join(f'i{kind.bits} {value}' for value in values)}>")

    def from_lanes(self, sources: Sequence[int]) -> "Lanes":
        """Each lane gets the value of the one that is named for it."""
        return self.code.lanes(self.type, f"shufflevector {self}, {self}, {Lanes.numbers(self.code, U32, sources)}")

    def like(self, value: Operand) -> "Lanes":
        """A number as a constant of this type. Lanes stay as they are."""
        return value if isinstance(value, Lanes) else self.code.constant(self.type, value)

    def compare(self, condition: str, other: Operand) -> "Lanes":
        opcode = "fcmp" if self.type.kind == "f" else "icmp"
        return self.code.lanes(PRED, f"{opcode} {condition} {self}, {self.like(other).name}")

    def is_nan(self) -> "Lanes":
        return self.compare("uno", self)

    def choose(self, if_true: Operand, if_false: Operand) -> "Lanes":
        """For a predicate: one value where it holds, and the other elsewhere. At least one must be `Lanes`."""
        model = if_true if isinstance(if_true, Lanes) else if_false
        assert isinstance(model, Lanes)
        return self.code.lanes(model.type, f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def call(self, intrinsic: str, *others: Operand, flag: str = "") -> "Lanes":
        arguments = ", ".join(filter(None, [str(self), *(str(self.like(other)) for other in others), flag]))
        return self.code.lanes(self.type, f"call {vector_type(self.type)} @llvm.{intrinsic}({arguments})")

    def minimum(self, other: Operand) -> "Lanes":
        return self.call("minimumnum" if self.type.kind == "f" else f"{self.sign}min", other)

    def maximum(self, other: Operand) -> "Lanes":
        return self.call("maximumnum" if self.type.kind == "f" else f"{self.sign}max", other)

    def view(self, kind: Type) -> "Lanes":
        """The same bits as another type."""
        return self.code.lanes(kind, f"bitcast {self} to {vector_type(kind)}")

    def unsigned(self) -> "Lanes":
        return self.view(Type("u", self.type.bits))

    def to(self, kind: Type) -> "Lanes":
        """The same number as another type. Integers wrap; a float saturates on its way to an integer."""
        if self.type.kind == "f" and kind.kind != "f":
            sign = "s" if kind.kind == "s" else "u"
            return self.code.lanes(kind, f"call {vector_type(kind)} @llvm.fpto{sign}i.sat({self})")
        if self.type.kind != "f" and kind.kind == "f":
            opcode = f"{self.sign}itofp"
        elif kind.bits == self.type.bits:
            opcode = "bitcast"
        elif kind.kind == "f":
            opcode = "fpext" if kind.bits > self.type.bits else "fptrunc"
        else:
            opcode = "trunc" if kind.bits < self.type.bits else "sext" if self.sign == "s" else "zext"
        return self.code.lanes(kind, f"{opcode} {self} to {vector_type(kind)}")

    def widened(self) -> "Lanes":
        return self.to(self.type.resized(2 * self.type.bits))

    def clamped_to(self, kind: Type) -> "Lanes":
        """An integer as another integer type, saturating."""
        (own_low, own_high), (low, high) = _range(self.type), _range(kind)
        return self.maximum(max(low, own_low)).minimum(min(high, own_high)).to(kind)


def _range(kind: Type) -> tuple[int, int]:
    low = -(1 << kind.bits - 1) if kind.kind == "s" else 0
    return low, low + (1 << kind.bits) - 1
