"""Prints the list, for docs/virtual-gpu.md, of PTX's instructions that the virtual GPU's opcode table lacks."""

import textwrap

from offramp.vgpu.isa.opcodes import ROWS

# Every opcode of the PTX ISA 8.8
OPCODES = """
    abs activemask add addc alloca and applypriority atom bar barrier bfe bfi bfind bmsk bra brev brkpt brx call
    clusterlaunchcontrol clz cnot copysign cos cp createpolicy cvt cvta discard div dp2a dp4a elect ex2 exit fence fma
    fns getctarank griddepcontrol isspacep istypep ld ldmatrix ldu lg2 lop3 mad mad24 madc mapa match max mbarrier
    membar min mma mov movmatrix mul mul24 multimem nanosleep neg not or pmevent popc prefetch prefetchu prmt rcp red
    redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct sqrt st stackrestore stacksave stmatrix
    sub subc suld suq sured sust szext tanh tcgen05 tensormap testp tex tld4 trap txq vabsdiff vabsdiff2 vabsdiff4 vadd
    vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4
    wgmma wmma xor
"""


def left_out():
    missing = set(OPCODES.split()) - {opcode for row in ROWS for opcode in row.opcodes}
    return textwrap.fill(", ".join(f"`{opcode}`" for opcode in sorted(missing)) + ".", 118)


if __name__ == "__main__":
    print(left_out())
