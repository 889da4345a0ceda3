"""Bad PTX is a PTXError with its line, and a bad launch is a clear error."""

import contextlib
import random
import re

import numpy as np
import pytest
from cuda_c import compile_ptx

from offramp import vgpu

HEADER = ".version 6.3\n.target sm_61\n.address_size 64\n"
KERNEL = (
    HEADER
    + """.extern .func missing();
.func (.param .b32 y) twice(.param .b32 x) {{ ret; }} .shared .u32 tile[4];
.entry kernel(.param .u64 out, .param .u32 count, .param .f32 scale) {{
.reg .pred %p; .reg .b32 %r<4>; .reg .u64 %rd; .reg .f32 %f; /* a comment
that goes on */
{}
ret;
}}"""
)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("addd.s32 %r0, %r1, %r2;", "did you mean 'add'"),
        ("tex.1d.v4.f32.s32 {%f, %f, %f, %f}, [t, {%r0}];", "unsupported instruction 'tex'"),
        ("vgpu_heap.allocate.u64 %rd, 8;", "unknown"),
        ("add.s33 %r0, %r1, %r2;", "modifiers and types"),
        ("mul.s32 %r0, %r1, %r2;", "modifiers and types"),
        ("add.s32 %r0, %r1;", "takes 3 operands, not 2"),
        ("add.s32 %r0, %r1, %r2", "';'"),
        ("add.s32 %r0, %r1, %r4;", "'%r4' is not declared"),
        ("add.s32 %r0, %r1, %rd;", ".u64 register, where a .s32"),
        ("add.s32 %r0, %r1, %f;", ".f32 register"),
        ("add.s32 1, %r1, %r2;", "destination"),
        ("add.s32 %r0, %r1, 1.5;", "floating-point"),
        ("add.s32 %r0, %r1, 1 / 0;", "division by zero"),
        ("mov.u32 %tid.x, 1;", "destination"),
        ("mov.u32 %r0, %tid.q;", "%tid"),
        ("@%r0 ret;", ".pred"),
        ("ld.global.u32 %r0, %rd;", "brackets"),
        ("ld.global.u32 %r0, [%r1];", "cannot hold"),
        ("ld.global.u32 %r0, [tile];", "not in the .global"),
        ("ld.global.v2.u32 {%r0, %r1, %r2}, [%rd];", "in braces"),
        ("bra nowhere;", "no label 'nowhere'"),
        ("{ inner: ret; } bra inner;", "no label 'inner'"),
        ("again: again: ret;", "twice"),
        ("call missing;", "no module defines it"),
        ("call twice, (%r0);", "1 results"),
        ("{ .param .b64 x; call (%r0), twice, (x); }", "8 bytes"),
        ("call kernel;", "device function"),
        (".local .align 3 .b8 x[4];", "power of two"),
        (".bogus;", ".bogus"),
        ("nanosleep.u32 %r0;", "needs sm_70 and PTX 6.3, but the module is for sm_61"),
        ("match.any.sync.b32 %r0, %r1, -1;", "needs sm_70"),
        ("alloca.u64 %rd, 8;", "PTX 7.3"),
    ],
)
def test_a_bad_instruction_is_an_error_with_its_line(line, words):
    with pytest.raises(vgpu.PTXError, match=re.escape(words)) as caught:
        vgpu.load(KERNEL.format(line))
    assert caught.value.line == 9
    assert "line 9" in str(caught.value)
    assert line in str(caught.value)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "'.version'"),
        ("\x7fELF\x02\x01", 1, "'.version'"),
        (".version 7.0\n.entry k() {}", 2, "'.target'"),
        (".version 7.0\n.target sm_61\n.address_size 32", 3, "64-bit"),
        (".version 7.0\n.target sm_80\n.address_size 64", 2, "for sm_80, but the GPU is sm_70"),
        (HEADER + ".entry k() {\nret;", 5, "end of the text"),
        (HEADER + ".entry k() {}\n.entry k() {}", 5, "already defined"),
        (HEADER + "\n.global .u32 x[2] = {1, 2, 3};", 5, "too many"),
        (HEADER + "\n.global .u64 x = y;", 5, "'y' is not declared"),
        (HEADER + ".global .b8 x[1000000000000];", 4, "does not fit"),
        (HEADER + ".entry k() " + "{" * 5000, 4, "too deeply"),
        (".version 7.0 .target sm_70 .address_size 64 .entry k() {\nvote.any.pred _, 1; }", 2, ".sync"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_module_is_an_error_with_its_line(text, line, words):
    with pytest.raises(vgpu.PTXError, match=re.escape(words)) as caught:
        vgpu.load(text, "sm_70")
    assert caught.value.line == line


def test_line_ends_a_byte_order_mark_and_comments_do_not_matter():
    text = KERNEL.format("ld.param.u64 %rd, [out]; // ¡ojo; /* \nst.u32 [ %rd + 4 ], 9;")
    out = np.zeros(2, np.int32)
    vgpu.load(("\ufeff" + text.replace("\n", "\r\n") + "\0").encode()).launch("kernel", 1, 1, out, 1, 1.0)
    assert out.tolist() == [0, 9]


def test_mangled_ptx_is_refused_or_runs_safely():
    pytest.importorskip("nvidia.cuda_nvrtc")
    source = """
    __constant__ int table[2][2] = {{1, 2}, {3}};
    __device__ __noinline__ int pick(const int* p, int i) { return p[i & 3]; }
    extern "C" __global__ void kernel(int* out) {
        __shared__ int tile[64];
        int t = threadIdx.x, own[4] = {t, 1, 2, 3};
        tile[t] = __shfl_xor_sync(-1, t, 1) + pick(own, t);
        __syncthreads();
        atomicAdd(out + t / 2, tile[63 - t] + pick(table[0], t));
    }"""
    words = re.findall(r"[\w%$]+|\s+|.", re.sub(r"//.*", "", compile_ptx(source)))
    generator, launches = random.Random(0), 0
    for _ in range(600):
        mangled, place = list(words), generator.randrange(len(words))
        alike = [word for word in words if word[:2] == words[place][:2]]
        mangled[place] = generator.choice(
            generator.choice([words, alike, alike, ["", "-1", "99999999999999999999", "0"]])
        )
        with contextlib.suppress(vgpu.PTXError, vgpu.Fault):
            module = vgpu.load("".join(mangled))
            with contextlib.suppress(ValueError, TypeError):
                launches += 1
                module.launch("kernel", 2, 64, np.zeros(32, np.int32))
    assert 100 < launches < 600


def test_damaged_text_is_only_ever_a_ptx_error():
    text = (
        KERNEL.replace("6.3", "8.0")
        .replace("sm_61", "sm_90")
        .format("""
        .param .u64 %P<2>; .global .u32 table[2][2] = {{1, 2}, {3}}; .loc 1 2 3
        @!%p cp.async.ca.shared.global [tile + 4], [%rd + 8], 4, %r1; ld.param.v2.u32 {%r0, _}, [out];
        ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r0, %r1}, [%r2 + 16]; add.bf16x2 %r0, %r1, 0x3F80;
        top: { .param .b32 x; .param .b32 y; call (y), twice, (x); } list: .branchtargets top; brx.idx %r0, list;""")
    )
    pieces = [*'{}[]()<>;,.:@!%|=+-"\\\n\0é٣²', "/*", "//", "0x", "0f", "9" * 5000, "(" * 3000, " " * 3000, ""]
    generator, refusals = random.Random(0), 0
    vgpu.load(text)
    for _ in range(1500):
        start, other = generator.randrange(len(text)), generator.randrange(len(text))
        piece = generator.choice([generator.choice(pieces), text[other : other + generator.randint(1, 12)]])
        try:
            vgpu.load(text[:start] + piece + text[start + generator.choice([0, 0, 1, 4, len(text)]) :])
        except vgpu.PTXError as error:
            refusals += error.line > 0
    assert 1000 < refusals < 1500


ARRAY = np.zeros(4, np.int32)
GOOD = (ARRAY, np.int32(1), np.float32(1))


@pytest.mark.parametrize(
    ("launch", "error", "words"),
    [
        (("kernal", 1, 1, *GOOD), ValueError, "did you mean 'kernel'"),
        (("twice", 1, 1, *GOOD), ValueError, "no kernel 'twice'"),
        (("kernel", 0, 1, *GOOD), ValueError, "grid"),
        (("kernel", (1, 70000), 1, *GOOD), ValueError, "grid"),
        (("kernel", (1, 1, 1, 1), 1, *GOOD), ValueError, "grid"),
        (("kernel", 1.5, 1, *GOOD), TypeError, "grid"),
        (("kernel", 1, -1, *GOOD), ValueError, "block"),
        (("kernel", 1, (32, 33), *GOOD), ValueError, "up to 1024 threads"),
        (("kernel", 1, 1, ARRAY), TypeError, "takes 3 arguments, not 1"),
        (("kernel", 1, 1, ARRAY, np.int64(1), np.float32(1)), TypeError, "argument 1"),
        (("kernel", 1, 1, ARRAY, np.float32(1), np.float32(1)), TypeError, "argument 1"),
        (("kernel", 1, 1, ARRAY, 2**40, np.float32(1)), TypeError, "argument 1"),
        (("kernel", 1, 1, ARRAY, ARRAY, np.float32(1)), TypeError, "pointer"),
        (("kernel", 1, 1, [1, 2], *GOOD[1:]), TypeError, "list"),
        (("kernel", 1, 1, ARRAY.astype(object), *GOOD[1:]), TypeError, "native numbers"),
        (("kernel", 1, 1, ARRAY.astype(ARRAY.dtype.newbyteorder()), *GOOD[1:]), TypeError, "native numbers"),
    ],
)
def test_a_bad_launch_is_a_clear_error(launch, error, words):
    with pytest.raises(error, match=words):
        vgpu.load(KERNEL.format("")).launch(*launch)


def test_limits_on_shared_memory_and_block_size():
    module = vgpu.load(KERNEL.format("st.shared.u32 [tile], 1;").replace("scale)", "scale) .maxntid 64, 2"), "sm_61")
    module.launch("kernel", 1, 128, *GOOD, shared=48 * 1024 - 16)
    for block, shared, words in [(129, 0, "128 threads"), (1, 48 * 1024, "49136 bytes"), (1, -1, "not -1")]:
        with pytest.raises(ValueError, match=words):
            module.launch("kernel", 1, block, *GOOD, shared=shared)
    with pytest.raises(ValueError, match="16 bytes of parameters"):
        module.launch_raw("kernel", 1, 1, bytes(8))


@pytest.mark.parametrize("options", [{"arch": "sm_9"}, {"checks": "none"}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        vgpu.load(KERNEL.format(""), **options)
