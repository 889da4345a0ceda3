"""Works out what each operand of one function means.

Whatever is not simply a register or a constant, such as a negated predicate or the address of a local variable, is
computed into a register of the loader's own by an operation that it adds.
"""

import re
from collections import defaultdict
from collections.abc import Callable

from offramp.vgpu.engine.code import LOCAL_BASE, Space
from offramp.vgpu.errors import PTXError
from offramp.vgpu.isa import special
from offramp.vgpu.isa.lanes import U32, U64
from offramp.vgpu.isa.movement import SPACES, window
from offramp.vgpu.isa.table import Role
from offramp.vgpu.loader.frames import FrameLayout, Register, pack
from offramp.vgpu.loader.operations import Pool
from offramp.vgpu.loader.symbols import Symbol, Symbols
from offramp.vgpu.ptx import literals
from offramp.vgpu.ptx.reader import NAME
from offramp.vgpu.ptx.syntax import PRED, Function, Scope, Type, Variable

_NAME_AND_OFFSET = re.compile(rf"\s*(?!WARP_SZ\b)({NAME}(?:\.\w)?)\s*([-+].*?)?\s*", re.DOTALL)
_INCOMPATIBLE = {("f", "u"), ("f", "s"), ("u", "f"), ("s", "f")}


class Operands:
    """`add` appends an operation of the loader's own, given its spelling and its resolved operands."""

    def __init__(
        self, function: Function, symbols: Symbols, pool: Pool, add: Callable[[str, list[int]], object]
    ) -> None:
        self.function = function
        self.unit = symbols.homes[function]
        self.symbols = symbols
        self.pool = pool
        self.add = add
        self.layout = FrameLayout(function)
        self.kernel_parameters, self.parameter_bytes = pack(function.parameters if function.is_kernel else [])
        self.specials: dict[str, int] = {}
        self.mentioned: set[Symbol] = set()
        self.sink = self.layout.new(U64)
        self._registers: dict[Scope, dict[str, Register]] = defaultdict(dict)
        self._constants: dict[tuple[str, Type], Register] = {}

    def register(self, text: str, scope: Scope) -> Register | None:
        known = self._registers[scope]
        if (register := known.get(text)) is None and (register := self.layout.declared(text, scope)):
            known[text] = register
        return register

    def value(self, text: str, role: Role, scope: Scope) -> Register:
        """An operand in any role but that of an address."""
        register = self._registers[scope].get(text)
        if register is None and not role.is_destination and (constant := self._constants.get((text, role.type))):
            return constant
        if register is None and (register := self.register(text, scope)) is None:
            if not role.is_destination:
                return self._computed(text, role, scope)
            if text != "_":
                raise PTXError(f"'{text}' is not a declared register, which a destination must be")
            return Register(self.sink, role.type)
        have, want = register.type, role.type
        if have is not want:
            fits = have.bits == want.bits or ("~" in role.marks and have.bits > want.bits and have.kind != "f")
            if not fits or (have.kind, want.kind) in _INCOMPATIBLE:
                raise PTXError(f"'{text}' is a .{have} register, where a .{want} is needed")
        return register

    def implied(self, role: Role) -> int:
        """An operand that is not written out."""
        if "^" in role.marks:
            return self.layout.register("carry", PRED).operand
        return self.sink if role.is_destination else self.pool.zero

    def _computed(self, text: str, role: Role, scope: Scope) -> Register:
        kind = role.type
        if kind == PRED and text.startswith("!"):
            negated = self.value(text[1:].strip().replace("!", "?"), role, scope)
            return self._temporary("not.pred", PRED, negated.operand)
        if text in special.OF_THREAD or text in special.OF_BLOCK:
            self.specials[text] = self.layout.register(text, U32).operand
            return self._resized(Register(self.specials[text], U32), kind)
        if text in special.CLOCKS:
            clock, shift = special.CLOCKS[text]
            time = self._temporary(f"vgpu_clock.{clock}.u64", U64)
            return self._resized(self._temporary("shr.u64", U64, time.operand, self.pool.constant(shift, U32)), kind)
        match = _NAME_AND_OFFSET.fullmatch(text)
        if not match:
            self._constants[text, kind] = Register(self.pool.constant(literals.bits(text, kind), kind), kind)
            return self._constants[text, kind]
        symbol = self.symbol(match[1], scope)
        space, base, offset = self.place(symbol)
        offset += literals.integer("0" + (match[2] or ""))
        if kind.kind == "f" or kind.bits < (64 if space in (Space.GLOBAL, Space.CONST) else 32):
            raise PTXError(f"the address of '{match[1]}' does not fit in a .{kind}")
        if isinstance(symbol, Function):
            self.symbols.address_taken.add(symbol)
        if base == LOCAL_BASE:
            return self._resized(self._temporary("add.u64", U64, base, self.pool.constant(offset, U64)), kind)
        return Register(self.pool.constant(offset, kind), kind)

    def _temporary(self, spelling: str, kind: Type, *sources: int) -> Register:
        register = Register(self.layout.new(kind), kind)
        self.add(spelling, [register.operand, *sources])
        return register

    def _resized(self, register: Register, kind: Type) -> Register:
        if kind.kind in ("f", "pred"):
            raise PTXError(f"a special register cannot be read as a .{kind}")
        if kind.bits == register.type.bits:
            return register
        return self._temporary(f"cvt.u{kind.bits}.u{register.type.bits}", kind, register.operand)

    def symbol(self, name: str, scope: Scope) -> Symbol:
        symbol = scope.variable(name) or self.symbols.find(name, self.unit)
        if isinstance(symbol, Variable) and symbol.space == "reg":
            raise PTXError(f"'{name}' is a register, so nothing can be added to it here")
        self.mentioned.add(symbol)
        return symbol

    def place(self, symbol: Symbol) -> tuple[Space, int, int]:
        """A symbol's state space, and its address there as an operand and an offset from that."""
        if isinstance(symbol, Function):
            return Space.GENERIC, self.pool.zero, self.symbols.address(symbol, self.unit)
        if symbol in self.kernel_parameters:
            return Space.PARAM, self.pool.zero, self.kernel_parameters[symbol]
        if symbol in self.layout.locals:
            return Space.LOCAL, LOCAL_BASE, self.layout.locals[symbol]
        return SPACES[symbol.space], self.pool.zero, self.symbols.address(symbol, self.unit)

    def address(self, text: str, space: Space, scope: Scope) -> tuple[Space, Register, int]:
        """The space that an access really goes to, and its base and offset. Only a kernel's parameters are in PARAM."""
        if not (text.startswith("[") and text.endswith("]")):
            raise PTXError(f"expected an address in brackets, found '{text}'")
        actual = Space.LOCAL if space == Space.PARAM and not self.function.is_kernel else space
        if not (match := _NAME_AND_OFFSET.fullmatch(text, 1, len(text) - 1)):
            return actual, Register(self.pool.zero, U64), literals.integer(text[1:-1])
        offset = literals.integer(match[2].removeprefix("+")) if match[2] else 0
        if register := self.register(match[1], scope):
            narrowest = 32 if space in (Space.SHARED, Space.LOCAL, Space.PARAM) else 64
            if register.type.bits < narrowest or register.type.kind == "f":
                raise PTXError(f"'{match[1]}' is a .{register.type} register, which cannot hold this address")
            return actual, register, offset
        symbol = self.symbol(match[1], scope)
        home, base, start = self.place(symbol)
        if space == Space.GENERIC:
            return space, Register(base, U64), window(home) + start + offset
        if isinstance(symbol, Function) or SPACES[symbol.space] != space:
            raise PTXError(f"'{match[1]}' is not in the .{space.name.lower()} state space")
        return home, Register(base, U64), start + offset
