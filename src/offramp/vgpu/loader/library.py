"""The functions that a GPU's driver supplies to kernels, as a module that is linked with every program.

Each is a wrapper round a private instruction. `vgpu_host` suspends its lanes until the host has answered; its first
source says which of the functions in services.py is meant.
"""

import functools

from offramp.vgpu.ptx.reader import read
from offramp.vgpu.ptx.syntax import Unit

PRINT, FAIL_ASSERTION = range(2)
REPLACEMENTS = ("__assert_func", "__assert_fail")  # ours even where a module has its own, so that a report has the text

_TEXT = f"""
.version 6.0
.target sm_50
.address_size 64

.weak .func (.reg .b64 %block) malloc(.reg .b64 %size)
{{
    vgpu_heap.allocate.u64 %block, %size;
}}

.weak .func free(.reg .b64 %block)
{{
    vgpu_heap.free.u64 _, %block;
}}

.weak .func (.reg .b32 %count) vprintf(.reg .b64 %format, .reg .b64 %arguments)
{{
    .reg .b64 %answer;
    vgpu_host.u64 %answer, {PRINT}, %format, %arguments, 0, 0;
    cvt.u32.u64 %count, %answer;
}}

.weak .func __assertfail(.reg .b64 %text, .reg .b64 %file, .reg .b32 %line, .reg .b64 %function, .reg .b64 %width)
{{
    .reg .b64 %wide_line;
    cvt.u64.u32 %wide_line, %line;
    vgpu_host.u64 _, {FAIL_ASSERTION}, %text, %file, %wide_line, %function;
}}

.weak .func __assert_fail(.reg .b64 %text, .reg .b64 %file, .reg .b32 %line, .reg .b64 %function)
{{
    call __assertfail, (%text, %file, %line, %function, 1);
}}

.weak .func __assert_func(.reg .b64 %file, .reg .b32 %line, .reg .b64 %function, .reg .b64 %text)
{{
    call __assertfail, (%text, %file, %line, %function, 1);
}}
"""


@functools.cache
def library() -> Unit:
    unit = read(_TEXT)
    unit.is_built_in = True
    return unit
