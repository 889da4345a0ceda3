"""A function between its syntax and its final records: basic blocks of operations whose operands are resolved."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

from offramp.vgpu.engine.code import ALL_LANES, LANES
from offramp.vgpu.isa.opcodes import Form
from offramp.vgpu.ptx.syntax import PRED, Statement, Type


@dataclass(eq=False, slots=True)
class Operation:
    """What becomes one `Instruction`. `statement` is the PTX that it came from, or that it was added for."""

    form: Form
    handler: int
    mode: int
    statement: Statement
    guard: int
    operands: list[int]
    destinations: int = 0  # how many of the operands are written
    flip: int = 0
    cost: int = 0
    base: int = 0
    offset: int = 0
    barriers: int = 0
    targets: tuple["BasicBlock", ...] = ()
    results: tuple[int, ...] = ()  # the registers of a call
    arguments: tuple[int, ...] = ()

    def writes(self) -> list[int]:
        return [*self.operands[: self.destinations], *self.results]

    def sources(self) -> list[int]:
        return self.operands[self.destinations :]

    def reads(self) -> list[int]:
        """All the registers that it depends on."""
        return [operand for operand in (*self.sources(), self.guard, self.base, *self.arguments) if operand < 0]


@dataclass(eq=False, slots=True)
class BasicBlock:
    """Its last operation always says where to go next."""

    operations: list[Operation] = field(default_factory=list)
    is_in_loop: bool = False

    @property
    def successors(self) -> tuple["BasicBlock", ...]:
        return self.operations[-1].targets


class Pool:
    """Host memory that a program's instructions point into, for as long as the program lives."""

    def __init__(self) -> None:
        self._kept: list[Any] = []
        self._constants: dict[bytes, int] = {}
        self.zero = self.constant(0, Type("b", 64))  # as any type
        self.true = self.constant(1, PRED)

    def keep(self, record: Any) -> int:
        self._kept.append(record)
        return ctypes.addressof(record)

    def words(self, values: list[int]) -> int:
        return self.keep((ctypes.c_int64 * len(values))(*values))

    def constant(self, bits: int, kind: Type) -> int:
        """The operand that has these bits in every lane."""
        if kind == PRED:
            content = (ALL_LANES * bits).to_bytes(LANES // 8, "little")
        else:
            content = (bits % (1 << kind.bits)).to_bytes(kind.size, "little") * LANES
        if content not in self._constants:
            self._constants[content] = self.keep((ctypes.c_char * len(content)).from_buffer_copy(content))
        return self._constants[content]
