"""Inline PTX: typed operands, and text that cannot reach beyond its own place."""

import numpy as np
import pytest
from gpu_support import LANES, assembler_errors, in_each_lane, kernel
from support import define, refusal

import offramp
from offramp import gpu, vgpu


@pytest.fixture(autouse=True)
def on_a_gpu():
    with offramp.device("vgpu"):
        yield


def test_each_type_gets_its_own_kind_of_register():
    calls = {
        "'add.s16 %0, %1, %1;', np.int16, np.int16(-v)": -2 * LANES,
        "'mad.lo.s32 %0, %1, %2, %1;', np.int32, np.int32(v), -3": -2 * LANES,
        "'shl.b64 %0, %1, %2;', int, v, 40, pure=True": LANES << 40,
        "'mul.rn.f32 %0, %1, %2;', np.float32, np.float32(v), np.float32(0.5)": LANES / 2,
        "'cvt.f64.f32 %0, %1;', float, np.float32(v / 4)": LANES / 4,
        "'not.pred %0, %1;', bool, v < 4": LANES >= 4,
        "'mov.u32 %0, %laneid;', np.uint32": LANES,
        "'mov.u32 %0, %%laneid;', 'u4'": LANES,
        "'lop3.b32 %0, %2, %3, %2, %1;', np.int32, 0xC0, np.int32(v), np.int32(6)": LANES & 6,
    }
    np.testing.assert_array_equal(in_each_lane([f"gpu.asm({c})" for c in calls], dtype=float), list(calls.values()))


def test_several_results():
    out = np.zeros((32, 2), np.uint32)
    x = LANES << 32 | 7
    kernel("out[i, 0], out[i, 1] = gpu.asm('mov.b64 {%0, %1}, %2;', (np.uint32, np.uint32), x[i])")(out, x)
    assert out.tobytes() == x.tobytes()


def test_an_array_is_its_address_and_comes_back():
    out = np.zeros(32, int)
    kernel("gpu.asm('st.u64 [%0], %1;', None, out[i:], x[i] * 3)")(out, LANES)
    np.testing.assert_array_equal(out, LANES * 3)


def test_names_in_the_text_survive_unrolling_and_a_result_never_overwrites_an_operand():
    text = ".reg .pred p; mov.u64 %0, 1; setp.eq.u64 p, %1, 0; @p bra $done; add.u64 %0, %1, %1; $done: // doubled"
    f = kernel("v = x[i]\nfor k in range(4):\n    v = gpu.asm(TEXT, int, v)\nout[i] = v", TEXT=text)
    out = np.zeros(32, int)
    f(out, LANES)
    assert out.tolist() == [8, *(LANES[1:] * 16)]
    assert assembler_errors(f.ptx(out, LANES), "sm_90") == ""


@pytest.mark.parametrize("version", [0, 66])
def test_text_may_use_the_newest_version(version):
    f = kernel(f"gpu.asm('nanosleep.u32 5;', ptx={version})")
    assert assembler_errors(f.ptx(LANES, LANES, arch="sm_70"), "sm_70") == ""


@pytest.mark.parametrize(("pure", "count"), [(True, 1), (False, 3)])
def test_only_pure_text_is_merged_or_removed(pure, count):
    call = f"gpu.asm('popc.b64 %0, %1;', np.int32, i, pure={pure})"
    ptx = kernel(f"{call}\nout[i] = {call} + {call}").ptx(LANES.copy(), LANES)
    assert ptx.count("popc") == count * ptx.count(".entry")


@pytest.mark.parametrize("opt", [0, 3])
def test_text_that_means_something_to_llvm_comes_out_as_it_went_in(opt):
    texts = ["$", "$0", "${0:z}", "${:uid}", "$(a$|b$)", "{a|b}", '", "=r"()', "\\", "\\22", "% %a", "@entry(", "!dbg"]
    f = kernel("".join(f"gpu.asm({f'/* <{text}> */'!r})\n" for text in texts))
    ptx = f.ptx(LANES, LANES, opt=opt)
    assert [text for text in texts if f"<{text}>" not in ptx] == []


def test_a_literal_does_not_join_the_number_before_it():
    assert " 12345;" in kernel("gpu.asm('%0%1;', None, i, 12345)").ptx(LANES, LANES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'mov.u32 %0, %1;', np.int32", "uses %1"),
        (f"'mov.u32 %{'9' * 5000};'", "uses %999"),
        ("'ret; } .entry other() {'", "unmatched"),
        ("'ret; /*'", "unmatched"),
        ("'trap'", "does not end"),
        ("'trap;\\0'", "printable ASCII"),
        ("'// π'", "printable ASCII"),
        ("i", "must be a string"),
        ("'', i", "integers of 16, 32 or 64 bits"),
        ("'', np.int8", "integers of 16, 32 or 64 bits"),
        ("'', None, np.uint8(i)", "integers of 16, 32 or 64 bits"),
        ("'', None, 'text'", "must be a number"),
        ("'', None, 2**64", "does not fit in 64 bits"),
        ("'', sm=i", "must be constants"),
        ("'', volatile=True", "does not fit"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_calls_are_refused(arguments, cause):
    assert cause in refusal(kernel(f"gpu.asm({arguments})"), LANES, LANES).cause


def test_a_wrong_instruction_is_the_devices_error():
    with pytest.raises(vgpu.PTXError, match="frobnicate"):
        kernel("gpu.asm('frobnicate;')")(LANES, LANES)


def test_it_needs_a_gpu():
    f = define("def f(): gpu.asm('trap;')")
    assert refusal(f).fix == "guard it with 'if gpu.arch():'"
    with pytest.raises(offramp.DeviceError, match="needs a GPU"):
        gpu.asm("trap;")
