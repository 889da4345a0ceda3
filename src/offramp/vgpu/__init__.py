"""A virtual GPU: it executes PTX with real warp semantics, and names the bugs that a real GPU hides.

    ptx/      text to a syntax tree
    isa/      the opcode table, and the 32-lane native handlers that are generated from it
    loader/   syntax trees to instruction records: operands, layout of control flow, linking
    engine/   the scheduler, the memory system and the checkers, in the compiled subset of Python

The modules beside them are the host's side of a launch.
"""

from offramp.vgpu.device import Module, VirtualGpu, load
from offramp.vgpu.errors import Fault, PTXError
from offramp.vgpu.launch import Counters

__all__ = ["Counters", "Fault", "Module", "PTXError", "VirtualGpu", "load"]
