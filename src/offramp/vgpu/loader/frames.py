"""Where a function's registers and local variables go. A register gets its place when it is first used."""

from collections import defaultdict
from dataclasses import dataclass

from offramp.vgpu.engine.code import CALLER_TOP, LANES
from offramp.vgpu.errors import PTXError
from offramp.vgpu.ptx.syntax import PRED, Function, Scope, Type, Variable

CACHE_LINE = 64
_IN_FRAME = ("local", "param")
_COMPONENTS = {"x": 0, "y": 1, "z": 2, "w": 3, "r": 0, "g": 1, "b": 2, "a": 3}


@dataclass(slots=True)
class Register:
    operand: int
    type: Type


def aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def pack(variables: list[Variable], start: int = 0) -> tuple[dict[Variable, int], int]:
    """The offsets of variables that follow one another, and where they end."""
    offsets = {}
    for variable in variables:
        offsets[variable] = aligned(start, variable.alignment)
        start = offsets[variable] + variable.size
    return offsets, start


class FrameLayout:
    def __init__(self, function: Function) -> None:
        self.sizes: dict[int, int] = {}  # of all lanes of each register, by its operand
        self.register_bytes = -CALLER_TOP
        self._registers: dict[tuple[Variable | None, str], Register] = {}
        self._spare_predicates: list[int] = []
        self.locals: dict[Variable, int] = {}
        # Scopes side by side share room. Inner ones go lowest, so that an overrun of an array leaves the frame.
        ends: dict[Scope | None, int] = defaultdict(int)
        for scope in function.inner_scopes if function.is_kernel else [*function.inner_scopes, function.scope]:
            offsets, end = pack([each for each in scope.variables.values() if each.space in _IN_FRAME], ends[scope])
            self.locals |= offsets
            ends[scope.parent] = max(ends[scope.parent], end)
        self.local_bytes = max(ends.values())
        self.local_alignment = max([16, *(variable.alignment for variable in self.locals)])

    def new(self, kind: Type) -> int:
        """A register that nothing else uses."""
        if kind is not PRED:
            return self.reserve(kind.bits * LANES // 8)
        if not self._spare_predicates:
            line = self.reserve(CACHE_LINE)
            self._spare_predicates += range(line, line + CACHE_LINE, LANES // 8)
            self.sizes |= dict.fromkeys(self._spare_predicates, LANES // 8)
        return self._spare_predicates.pop()

    def reserve(self, size: int) -> int:
        self.register_bytes += size + -size % CACHE_LINE
        self.sizes[-self.register_bytes] = size
        return -self.register_bytes

    def register(self, name: str, kind: Type, variable: Variable | None = None) -> Register:
        """A declared register or, with no `variable`, one of the loader's own."""
        if (register := self._registers.get((variable, name))) is None:
            register = self._registers[variable, name] = Register(self.new(kind), kind)
        return register

    def declared(self, text: str, scope: Scope) -> Register | None:
        """The register that an operand names, if it names one."""
        name, _, component = text.partition(".")
        variable = scope.variable(name)
        if variable is None or variable.space != "reg":
            return None
        if component or variable.vector > 1:
            if variable.vector == 1 or _COMPONENTS.get(component, 4) >= variable.vector:
                raise PTXError(f"'{text}' is not a scalar register, nor a component of a vector one")
            name = f"{name}.{_COMPONENTS[component]}"
        return self.register(name, variable.type, variable)
