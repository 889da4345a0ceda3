"""The device's memory, the copying of arguments, and launches from Python threads."""

import gc
import os
import re
import signal
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from offramp import DeviceError, vgpu

ADD = """.version 7.3 .target sm_52 .address_size 64
.global .b8 ballast[1000];
.entry add(.param .u64 to, .param .u64 from) {
    .reg .b32 %t, %a, %b; .reg .b64 %to, %from;
    mov.u32 %t, %tid.x; ld.param.u64 %to, [to]; ld.param.u64 %from, [from];
    mad.wide.u32 %to, %t, 4, %to; mad.wide.u32 %from, %t, 4, %from;
    ld.u32 %a, [%to]; ld.u32 %b, [%from]; add.u32 %a, %a, %b; st.u32 [%to], %a;
}"""


def test_memory_stays_on_the_device_between_launches():
    gpu = vgpu.VirtualGpu()
    module, values, out = gpu.load(ADD), np.arange(50, dtype=np.int32), np.zeros(60, np.int32)
    address = gpu.allocate(out.nbytes)
    assert address % 256 == 0
    gpu.write(address, values.ctypes.data, values.nbytes)
    for _ in range(3):
        module.launch_raw("add", 1, 50, struct.pack("QQ", address, address))
    gpu.read(out.ctypes.data, address, out.nbytes)
    np.testing.assert_array_equal(out[:50], 8 * values)

    def fault(threads):
        with pytest.raises(vgpu.Fault) as caught:
            module.launch_raw(
                "add", 1, threads, struct.pack("QQ", address, address), describe=lambda at: f"x[{(at - address) // 4}]"
            )
        return caught.value

    assert re.match(r"uninitialized.*x\[50\]", str(fault(51)))
    gpu.free(address)
    assert "freed" in str(fault(1))


def test_host_copies_and_frees_are_checked():
    gpu, host = vgpu.VirtualGpu(memory=1000), np.zeros(200, np.uint8)
    address = gpu.allocate(100)
    mistakes = [
        lambda: gpu.allocate(901),
        lambda: gpu.allocate(2**70),
        lambda: gpu.write(address + 1, host.ctypes.data, 100),
        lambda: gpu.read(host.ctypes.data, address - 1, 1),
        lambda: gpu.read(host.ctypes.data, address, -1),
        lambda: gpu.free(address + 4),
        lambda: gpu.free(0),
    ]
    for mistake in mistakes:
        with pytest.raises(DeviceError):
            mistake()
    gpu.free(address)
    gpu.free(gpu.allocate(0))
    assert gpu.free_memory == 1000


def test_a_module_gives_its_variables_back():
    gpu = vgpu.VirtualGpu(memory=5000)
    module = gpu.load(ADD)
    assert gpu.free_memory == 4000
    del module
    gc.collect()
    assert gpu.free_memory == 5000


def test_arrays_of_any_layout_are_copied_in_and_back():
    module, base = vgpu.load(ADD), np.arange(12, dtype=np.int32)
    module.launch("add", 1, 4, base[::-3], np.broadcast_to(np.int32(100), 4))
    assert base.tolist() == [0, 1, 102, 3, 4, 105, 6, 7, 108, 9, 10, 111]
    with pytest.raises(vgpu.Fault, match="out-of-bounds"):
        module.launch("add", 1, 1, base, np.zeros(0, np.int32))


def test_overlapping_arrays_overlap_on_the_device():
    module, base = vgpu.load(ADD), np.ones(9, np.int32)
    module.launch("add", 1, 9, base, base)
    assert set(base) == {2}
    with pytest.raises(vgpu.Fault, match="race"):
        module.launch("add", 1, 8, base[1:], base[:-1])


def test_python_threads_share_a_device():
    module = vgpu.load(ADD)

    def count(step):
        total = np.zeros(1000, np.int32)
        for _ in range(50):
            module.launch("add", 1, 1000, total, np.full(1000, step, np.int32))
        return set(total)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(8))) == [{50 * step} for step in range(8)]


def test_an_endless_kernel_can_be_interrupted(ptx, run):
    module = ptx("AGAIN: red.add.u32 [%out], 1; setp.gt.u32 %p0, %tid_x, 0; @%p0 bra AGAIN;")
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        run(module, 2)
    assert run(module, 1)[0] == 1


def test_the_stack_grows_downwards_and_can_be_extended(ptx, run, fault):
    before = ".func (.reg .b64 %place) deeper() { .local .b8 room[20000]; mov.u64 %place, room; }"
    body = """
        stacksave.u64 %rd0; mul.wide.u32 %rd1, %tid_x, {}; add.u64 %rd1, %rd1, 4; alloca.u64 %rd2, %rd1, 16;
        st.local.u32 [%rd2], %tid_x; call (%rd3), deeper; ld.local.u32 %r0, [%rd2];
        stackrestore.u64 %rd0; setp.lt.u64 %p0, %rd3, %rd2; @%p0 st.u32 [%mine], %r0;"""
    assert run(ptx(body.format(100), before=before)).tolist() == list(range(32))
    assert "stack overflow" in fault("out-of-bounds", ptx(body.format(3000), before=before))


def test_a_branch_table(ptx, run, fault):
    body = """
        TABLE: .branchtargets A, B, A; brx.idx %tid_x, TABLE;
        A: st.u32 [%mine], 1; ret;
        B: st.u32 [%mine], 2;"""
    assert run(ptx(body), 3).tolist() == [1, 2, 1]
    assert "branch targets" in fault("out-of-bounds", ptx(body), 4)
