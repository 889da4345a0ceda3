"""The names that outlive a call: functions, and variables in global, constant and shared memory.

A name is looked for in its own module, and then among those that other modules make visible. Variables get their
memory, and functions their numbers, when they are first mentioned.
"""

import re
from collections import deque
from collections.abc import Sequence

from offramp.vgpu.engine.code import DYNAMIC_SLOT, FIRST_FUNCTION_ADDRESS, FUNCTION_SPACING, SHARED_SLOT_BITS, Space
from offramp.vgpu.errors import PTXError
from offramp.vgpu.loader.library import REPLACEMENTS
from offramp.vgpu.memory import DeviceMemory
from offramp.vgpu.ptx import literals
from offramp.vgpu.ptx.reader import NAME
from offramp.vgpu.ptx.syntax import Function, Unit, Variable

_SHARED_SLOTS = 1 << 32 - SHARED_SLOT_BITS

_ADDRESS = re.compile(rf"(?:(0[xX][fF]{{2}}0*)\s*\()?\s*(?:generic\s*\(\s*({NAME})\s*\)|({NAME}))(.*?)(?(1)\))")

Symbol = Variable | Function


class Symbols:
    def __init__(self, units: Sequence[Unit], memory: DeviceMemory) -> None:
        self.memory = memory
        self.functions: dict[Function, int] = {}
        self.addresses: dict[Variable, int] = {}
        self.shared_slots: dict[Variable, int] = {}
        self.homes: dict[Symbol, Unit] = {}
        self.unlowered: deque[Function] = deque()
        self.uninitialized: deque[Variable] = deque()
        self.address_taken: set[Function] = set()
        self._visible: dict[str, Symbol] = {}
        for unit in units:
            for name, symbol in unit.symbols.items():
                self.homes[symbol] = unit
                if symbol.is_defined and symbol.linkage:
                    self._export(name, symbol, unit)

    def _export(self, name: str, symbol: Symbol, unit: Unit) -> None:
        earlier = self._visible.get(name)
        is_stronger = earlier and earlier.linkage in (".weak", ".common") and symbol.linkage == ".visible"
        if earlier is None or is_stronger or (unit.is_built_in and name in REPLACEMENTS):
            self._visible[name] = symbol
        elif earlier.linkage == symbol.linkage == ".visible":
            raise PTXError(f"'{name}' is defined in two modules", symbol.line, unit.text(symbol.line))

    def find(self, name: str, unit: Unit) -> Symbol:
        if (symbol := unit.symbols.get(name)) is None:
            raise PTXError(f"'{name}' is not declared")
        if symbol.linkage or not symbol.is_defined:
            symbol = self._visible.get(name, symbol)
        if not (symbol.is_defined or (isinstance(symbol, Variable) and symbol.space == "shared")):
            raise PTXError(f"'{name}' is declared, but no module defines it")
        return symbol

    def address(self, symbol: Symbol, unit: Unit) -> int:
        """A symbol's address in its own state space."""
        self.homes.setdefault(symbol, unit)
        if isinstance(symbol, Function):
            if symbol not in self.functions:
                self.functions[symbol] = len(self.functions)
                self.unlowered.append(symbol)
            return FIRST_FUNCTION_ADDRESS + FUNCTION_SPACING * self.functions[symbol]
        if symbol.space == "shared":
            slot = DYNAMIC_SLOT + 1 + len(self.shared_slots) if symbol.is_defined else DYNAMIC_SLOT
            if slot >= _SHARED_SLOTS:
                raise PTXError("there are too many shared variables")
            return self.shared_slots.setdefault(symbol, slot) << SHARED_SLOT_BITS
        if symbol not in self.addresses:
            if symbol.size > self.memory.available:
                raise PTXError(f"'{symbol.name}' does not fit in the device's memory")
            self.addresses[symbol] = self.memory.allocate(symbol.size, Space[symbol.space.upper()])
            self.uninitialized.append(symbol)
        return self.addresses[symbol]

    def initialize(self, variable: Variable) -> None:
        """Whatever the initializer leaves out is zero."""
        unit, size = self.homes[variable], variable.type.size
        values = (self._value(text, variable, unit).to_bytes(size, "little") for text in variable.initializer)
        self.memory.fill(self.addresses[variable], b"".join(values), variable.size)

    def _value(self, text: str, variable: Variable, unit: Unit) -> int:
        match = _ADDRESS.fullmatch(text)
        if not match or text == "WARP_SZ":
            return literals.bits(text, variable.type)
        mask, generic_name, name, offset = match.groups("")
        symbol = self.find(generic_name or name, unit)
        if isinstance(symbol, Function):
            self.address_taken.add(symbol)
        elif symbol.space == "shared":
            raise PTXError(f"the address of the shared variable '{symbol.name}' is not a constant")
        value = self.address(symbol, unit) + literals.integer("0" + offset)
        return (value >> 4 * (len(mask) - 4) & 0xFF if mask else value) % (1 << variable.type.bits)
