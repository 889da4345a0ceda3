"""The table of a GPU's intrinsics: PTX instructions that LLVM's own operations do not reach.

A row is a line of PTX and what the compiler must know about it. Code generation, the gate and the table in
docs/gpu.md all read the rows, and `gpu.asm` makes one more from a user's text. No row goes through an LLVM
intrinsic, so none can be missing from LLVM for some target, which would end the process.
"""

from typing import Any, NamedTuple

from offramp.core.primitives import primitive
from offramp.core.targets import EVERY_GPU, Needs


class Instruction(NamedTuple):
    """In `text`, %0, %1... are the results and then the operands, whose PTX types `signature` lists."""

    name: str  # in `offramp.gpu`; empty if only the library has it
    text: str
    signature: str = ""
    needs: Needs = EVERY_GPU
    convergent: bool = False  # the lanes that reach it together must stay the same, so no branch moves past it
    side_effects: bool = False  # it is never removed or merged, and no access to memory moves past it

    @property
    def results(self) -> list[str]:
        return self.signature.partition("=")[0].split()

    @property
    def operands(self) -> list[str]:
        return self.signature.partition("=")[2].split()


_SYNC, _VOLTA, _AMPERE = Needs(50, 60), Needs(70, 60), Needs(80, 70)

_REGISTERS = {"lane_id": "laneid", **{f"lanemask_{how}": f"lanemask_{how}" for how in ("eq", "lt", "le", "gt", "ge")}}
_SHUFFLES = {"shfl": "idx", "shfl_up": "up", "shfl_down": "down", "shfl_xor": "bfly"}
_REDUCTIONS = {"add": "u32", "min": "u32", "max": "u32", "and": "b32", "or": "b32", "xor": "b32"}
_SCOPES = {"device": "gl", "block": "cta", "system": "sys"}


def _collective(name: str, text: str, signature: str, needs: Needs = _SYNC) -> Instruction:
    """Its first operand is the mask of the lanes that take part."""
    return Instruction(name, text, signature, needs, convergent=True)


def _match(how: str, bits: int) -> Instruction:
    return _collective(f"match_{how}", f"match.{how}.sync.b{bits} %0, %2, %1;", f"u32 = u32 u{bits}", _VOLTA)


# By the name that library code gives to `instruction`.
INSTRUCTIONS = {
    **{name: Instruction(name, f"mov.u32 %0, %{register};", "u32 =") for name, register in _REGISTERS.items()},
    "activemask": Instruction("activemask", "activemask.b32 %0;", "u32 =", Needs(50, 62), True, True),
    "syncwarp": Instruction("syncwarp", "bar.warp.sync %0;", "= u32", _SYNC, True, True),
    **{
        name: _collective(name, f"shfl.sync.{mode}.b32 %0, %2, %3, %4, %1;", "u32 = u32 u32 u32 u32")
        for name, mode in _SHUFFLES.items()
    },
    "ballot": _collective("ballot", "vote.sync.ballot.b32 %0, %2, %1;", "u32 = u32 pred"),
    **{
        f"vote_{how}": _collective(f"vote_{how}", f"vote.sync.{how}.pred %0, %2, %1;", "pred = u32 pred")
        for how in ("any", "all", "uni")
    },
    **{f"match_{how}_{bits}": _match(how, bits) for how in ("any", "all") for bits in (32, 64)},
    **{
        f"redux_{how}": _collective(f"redux_{how}", f"redux.sync.{how}.{kind} %0, %2, %1;", "u32 = u32 u32", _AMPERE)
        for how, kind in _REDUCTIONS.items()
    },
    "elect": _collective("elect", "elect.sync %0|%1, %2;", "u32 pred = u32", Needs(90, 80)),
    "clock": Instruction("clock", "mov.u64 %0, %clock64;", "u64 =", side_effects=True),
    "globaltimer": Instruction("globaltimer", "mov.u64 %0, %globaltimer;", "u64 =", side_effects=True),
    "nanosleep": Instruction("nanosleep", "nanosleep.u32 %0;", "= u32", Needs(70, 63), side_effects=True),
    **{f"fence_{scope}": Instruction("fence", f"membar.{at};", side_effects=True) for scope, at in _SCOPES.items()},
    # For the channel to the host. The virtual GPU does not check what `.cv` reads.
    "load_volatile": Instruction("", "ld.volatile.u64 %0, [%1];", "u64 = u64", side_effects=True),
    "store_volatile_if": Instruction("", "@%0 st.volatile.u64 [%1], %2;", "= pred u64 u64", side_effects=True),
    "set_bit_if": Instruction("", "mov.u64 %0, 1; @%1 atom.or.b64 %0, [%2], 1;", "u64 = pred u64", side_effects=True),
    "fence_device_if": Instruction("", "@%0 membar.gl;", "= pred", side_effects=True),
    "fence_system_if": Instruction("", "@%0 membar.sys;", "= pred", side_effects=True),
    "peek_word": Instruction("", "ld.cv.u64 %0, [%1];", "u64 = u64", side_effects=True),
    "peek_byte": Instruction("", "ld.cv.u8 %0, [%1];", "u32 = u64", side_effects=True),
    "acquire_release": Instruction("fence", "fence.acq_rel.gpu;", "", _VOLTA, side_effects=True),
}


@primitive
def instruction(name: str, *operands: Any) -> Any:
    """A row of the table. Operands are converted to its types, and results have them."""
