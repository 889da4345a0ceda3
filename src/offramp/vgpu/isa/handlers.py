"""Generates the native function that executes an instruction for all lanes of a warp.

A handler takes the instruction, its frame, the path's lanes, the warp and a count of steps. It ends by jumping to the
next instruction's handler, so a path runs with no dispatch loop until some handler returns the count to the
scheduler. Each is compiled the first time that a module needs it, and kept in the disk cache.
"""

import functools
from collections.abc import Callable
from typing import Any

from offramp.core import llvm
from offramp.core.native import fields, sizeof
from offramp.vgpu.engine import entry
from offramp.vgpu.engine.access import access
from offramp.vgpu.engine.code import LANES, Action, Instruction, Mode
from offramp.vgpu.engine.state import Warp
from offramp.vgpu.engine.undefined import track
from offramp.vgpu.isa.lanes import U64, Code, Lanes, vector_type
from offramp.vgpu.isa.table import Meaning, Role, Spelling
from offramp.vgpu.ptx.syntax import PRED, Type

_ROUNDING_MODES = {"rz": 0, "rp": 2, "rm": 3}  # as `llvm.set.rounding` numbers them
_TO_NEAREST = 1
_SIGNED = Type("s", 64)
_SUMMARIES = {"lowest": ("smin", 2**63 - 1), "highest": ("smax", -(2**63)), "address_bits": ("or", 0)}
_LARGEST_STRIDE = 2**31 - 1


class _Handler(Code):
    def __init__(self) -> None:
        super().__init__()
        self.do(f"%steps = add i64 %earlier_steps, {self.get('%instruction', Instruction, 'cost')}")

    def field(self, record: str, layout: Any, name: str, index: int = 0) -> str:
        return self.let(f"getelementptr i8, ptr {record}, i64 {fields(layout)[name].offset + 8 * index}")

    def get(self, record: str, layout: Any, name: str, index: int = 0, kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {self.field(record, layout, name, index)}")

    def put(self, name: str, value: str) -> None:
        self.do(f"store {value}, ptr {self.field('%warp', Warp, name)}, align 8")

    def place(self, name: str, index: int = 0) -> str:
        """Where an operand is: a negative one is relative to the frame."""
        operand = self.get("%instruction", Instruction, name, index)
        base = self.let(f"and i64 %frame, {self.let(f'ashr i64 {operand}, 63')}")
        return self.let(f"inttoptr i64 {self.let(f'add i64 {base}, {operand}')} to ptr")

    def guard(self) -> Lanes:
        """Defines `%active`, the lanes for which the guard holds, and gives them as a predicate."""
        holds = self.let(f"load i32, ptr {self.place('guard')}")
        holds = self.let(f"xor i32 {holds}, {self.get('%instruction', Instruction, 'flip', kind='i32')}")
        self.do("%path = trunc i64 %lanes to i32")
        self.do(f"%active = and i32 %path, {holds}")
        return self.lanes(PRED, f"bitcast i32 %active to {vector_type(PRED)}")

    def load(self, place: str, kind: Type) -> Lanes:
        if kind == PRED:
            return self.lanes(PRED, f"bitcast i32 {self.let(f'load i32, ptr {place}')} to {vector_type(PRED)}")
        return self.lanes(kind, f"load {vector_type(kind)}, ptr {place}, align 4")

    def store(self, place: str, value: Lanes, active: Lanes) -> None:
        if value.type == PRED:
            old, new = self.let(f"load i32, ptr {place}"), self.let(f"bitcast {value} to i32")
            changes = self.let(f"and i32 {self.let(f'xor i32 {old}, {new}')}, %active")
            self.do(f"store i32 {self.let(f'xor i32 {old}, {changes}')}, ptr {place}")
        else:
            self.do(f"store {active.choose(value, self.load(place, value.type))}, ptr {place}, align 4")

    def set_rounding(self, mode: int) -> None:
        """The fences keep loads and stores, and so the arithmetic between them, on their side of the change."""
        self.do('fence syncscope("singlethread") seq_cst')
        self.do(f"call void @llvm.set.rounding(i32 {mode})")
        self.do('fence syncscope("singlethread") seq_cst')

    def branch(self, condition: str, if_true: str, if_false: str) -> None:
        """Ends a block. The one that follows is `if_true`."""
        self.do(f"br i1 {self.let(condition)}, label %{if_true}, label %{if_false}")
        self.do(f"{if_true}:")

    def target(self, distance: str | int) -> str:
        return self.let(f"getelementptr i8, ptr %instruction, i64 {distance}")

    def go_to(self, instruction: str) -> None:
        handler = self.get(instruction, Instruction, "handler", kind="ptr")
        steps = self.let(
            f"musttail call i64 {handler}(ptr {instruction}, i64 %frame, i64 %lanes, ptr %warp, i64 %steps)"
        )
        self.do(f"ret i64 {steps}")

    def ask_engine(self, function: str) -> None:
        active = self.let("zext i32 %active to i64")
        goes_on = self.let(f"call i64 @{function}(ptr %warp, ptr %instruction, i64 %frame, i64 {active})")
        self.do(f"br i1 {self.let(f'icmp ne i64 {goes_on}, 0')}, label %next, label %stop")

    def address(self) -> int:
        """Compiles the handler. Its body may end by going to `%next` or to `%stop`."""
        self.do("next:")
        self.go_to(self.target(sizeof(Instruction)))
        self.do("stop:")
        self.put("instruction", "ptr %instruction")
        self.do("ret i64 %steps")
        return _library("\n".join(self.lines)).address("handler")


@functools.cache
def _library(body: str) -> llvm.Library:
    text = f"""
declare i64 @vgpu_access(ptr, ptr, i64, i64)
declare i64 @vgpu_track(ptr, ptr, i64, i64)
define i64 @handler(ptr %instruction, i64 %frame, i64 %lanes, ptr %warp, i64 %earlier_steps) nounwind {{
{body}
}}"""
    engine = entry.addresses()
    imports = {"vgpu_access": engine[access], "vgpu_track": engine[track]}
    return llvm.Library(llvm.host(opt=2).object_code(text), ["handler"], imports)


def for_meaning(meaning: Meaning, spelling: Spelling, roles: list[Role], widths: tuple[int, ...]) -> int:
    """The handler of an instruction that only computes. `widths` are those of its registers, in bits."""
    code = _Handler()
    active = code.guard()
    rounding = spelling.choice(_ROUNDING_MODES)
    if rounding:
        code.set_rounding(_ROUNDING_MODES[rounding])
    sources, destinations = [], []
    for index, (role, width) in enumerate(zip(roles, widths, strict=True)):
        place = code.place("operands", index)
        if role.is_destination:
            destinations.append((place, role.type, width))
        elif width == role.type.bits:
            sources.append(code.load(place, role.type))
        else:
            sources.append(code.load(place, Type("u", width)).to(Type("u", role.type.bits)).view(role.type))
    computed = meaning(spelling, *sources)
    results = computed if isinstance(computed, tuple) else (computed,)
    for (place, kind, width), result in zip(destinations, results, strict=True):
        value = result.view(kind) if kind.kind != "f" else result.unsigned()
        code.store(place, value.to(value.type.resized(width)), active)
    if rounding:
        code.set_rounding(_TO_NEAREST)
    code.do("br label %next")
    return code.address()


@functools.cache
def for_access(address_bits: int) -> int:
    """Works out the lanes' generic addresses and their pattern, which is what vectors do best, and calls the engine."""
    code = _Handler()
    active, narrow = code.guard(), Type("u", address_bits)
    code.branch("icmp ne i32 %active, 0", "some", "next")
    offset = code.broadcast(U64, code.get("%instruction", Instruction, "offset")).to(narrow)
    mode = code.get("%instruction", Instruction, "mode", kind="ptr")
    window = code.broadcast(_SIGNED, code.get(mode, Mode, "window"))
    addresses = window + (code.load(code.place("base"), narrow) + offset).to(U64)
    code.put("addresses", str(addresses))

    first, second, last = (code.let(f"extractelement {addresses}, i32 {lane}") for lane in (0, 1, LANES - 1))
    stride = code.let(f"sub i64 {second}, {first}")
    numbers = Lanes.numbers(code, _SIGNED)
    strides = code.broadcast(_SIGNED, stride)
    is_even = addresses.equals(numbers * (strides & _LARGEST_STRIDE) + code.broadcast(_SIGNED, first)) & active
    code.branch(f"icmp eq i32 {code.let(f'bitcast {is_even} to i32')}, -1", "even", "uneven")
    for name, value in (("lowest", first), ("highest", last), ("stride", stride)):
        code.put(name, f"i64 {value}")
    code.put("address_bits", f"i64 {code.let(f'or i64 {first}, {second}')}")
    code.ask_engine("vgpu_access")

    code.do("uneven:")
    for name, (reduction, neutral) in _SUMMARIES.items():
        summary = code.let(f"call i64 @llvm.vector.reduce.{reduction}({active.choose(addresses, neutral)})")
        code.put(name, f"i64 {summary}")
    code.put("stride", "i64 -1")
    code.ask_engine("vgpu_access")
    return code.address()


def _branch(code: _Handler) -> None:
    """A branch is taken here if the lanes agree and it passes no waiting path."""
    code.guard()
    all_taken, none_taken = code.let("icmp eq i32 %active, %path"), code.let("icmp eq i32 %active, 0")
    # Two exits, so that the host predicts each of the kernel's branches apart from its other direction.
    code.do(f"br i1 {all_taken}, label %way0, label %other")
    code.do("other:")
    code.do(f"br i1 {none_taken}, label %way1, label %stop")
    for way in range(2):
        code.do(f"way{way}:")
        target = code.target(code.get("%instruction", Instruction, "operands", way))
        code.branch(f"icmp ult ptr {target}, {code.get('%warp', Warp, 'horizon', kind='ptr')}", f"go{way}", "stop")
        code.go_to(target)


def _loop(code: _Handler) -> None:
    code.branch(f"icmp slt i64 %steps, {code.get('%warp', Warp, 'limit')}", "again", "stop")
    code.go_to(code.target(code.get("%instruction", Instruction, "operands")))


def _track(code: _Handler) -> None:
    code.branch(f"icmp ne i64 {code.get('%warp', Warp, 'has_undefined')}, 0", "needed", "next")
    code.guard()
    code.ask_engine("vgpu_track")


_BODIES: dict[Action | None, Callable[[_Handler], None]] = {
    Action.BRANCH: _branch,
    Action.LOOP: _loop,
    Action.TRACK: _track,
    None: lambda code: code.do("br label %next"),
}


@functools.cache
def for_action(action: Action | None) -> int:
    """The handler of any other instruction. Most return to the scheduler, and one with no action does nothing."""
    code = _Handler()
    _BODIES.get(action, lambda code: code.do("br label %stop"))(code)
    return code.address()
