"""Correct CUDA C kernels give the right answers, and no report."""

import math

import numpy as np
import pytest
from cuda_c import TILED_MATMUL

from offramp import vgpu


@pytest.mark.parametrize("settings", [{}, {"checks": "memory"}, {"seed": 7}, {"rejoin": False}], ids=str)
def test_tiled_matrix_product(cuda, arch, settings):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 48, 48)).astype(np.float32)
    c = np.zeros_like(a)
    cuda(TILED_MATMUL, arch, **settings).launch("tiled_matmul", (3, 3), (16, 16), a, b, c, np.int32(48))
    np.testing.assert_array_equal(c, a @ b)


def test_three_dimensional_grids_with_partial_warps(cuda, run):
    source = """
    KERNEL(int* out) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out[block * 105 + thread] = block * 1000 + thread + 100000 * __popc(__activemask());
    }"""
    block, thread = np.divmod(np.arange(24 * 105), 105)
    expected = block * 1000 + thread + 100000 * np.where(thread < 96, 32, 9)
    np.testing.assert_array_equal(run(cuda(source), (7, 5, 3), (2, 3, 4)), expected)


@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])
def test_direct_indirect_recursive_and_virtual_calls(cuda, arch, run, options):
    source = """
    struct Pair { double real; short whole[3]; };
    __device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
    __device__ __noinline__ Pair doubled(Pair p, int i) { p.real *= 2; p.whole[i] *= 2; return p; }
    __device__ int negate(int x) { return -x; }
    __device__ int square(int x) { return x * x; }
    __device__ int (*table[3])(int) = {negate, square, fibonacci};
    struct Shape { __device__ virtual int corners() { return 0; } };
    struct Box : Shape { __device__ int corners() override { return 8; } };
    KERNEL(int* out) {
        int t = threadIdx.x;
        Pair p = doubled({0.5 * t, {1, 2, 3}}, t % 3);
        Shape* shape = t % 2 ? new Box : new Shape;
        out[t] = table[t % 3](t % 11) + int(p.real) + p.whole[1] + shape->corners();
        delete shape;
    }"""
    fibonacci = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55]
    expected = [
        [-(t % 11), (t % 11) ** 2, fibonacci[t % 11]][t % 3] + t + (4 if t % 3 == 1 else 2) + 8 * (t % 2)
        for t in range(40)
    ]
    assert run(cuda(source, arch, options), 40).tolist() == expected


def test_every_state_space_through_one_generic_pointer(cuda, arch, run):
    source = """
    __constant__ int fixed[4] = {10, 20, 30, 40};
    __device__ int calls[4] = {1, 2};
    __device__ __noinline__ int element(const int* p, int i) { return p[i]; }
    KERNEL(int* out) {
        extern __shared__ int dynamic[];
        __shared__ int tile[4];
        int t = threadIdx.x, own[4] = {t, t + 1, t + 2, t + 3};
        if (t < 4) tile[t] = 100 + t, dynamic[t] = 200 + t, calls[t]++;
        __syncthreads();
        const int* places[] = {fixed, calls, tile, dynamic, own};
        out[t] = element(places[t % 5], t % 4) + 1000 * __isShared(places[t % 5]);
    }"""
    module = cuda(source, arch)
    for launch in (1, 2):
        expected = [
            [10 * (t % 4 + 1), [1, 2, 0, 0][t % 4] + launch, 1100 + t % 4, 1200 + t % 4, t + t % 4][t % 5]
            for t in range(64)
        ]
        assert run(module, 64, shared=16).tolist() == expected


def test_vector_and_narrow_accesses(cuda):
    source = """
    KERNEL(const float4* in, double2* out, const char4* bytes, short* sums) {
        int t = threadIdx.x;
        float4 v = __ldg(in + t);
        out[t] = {double(v.x) + v.y, double(v.z) * v.w};
        char4 b = bytes[t];
        sums[t] = b.x + b.y + b.z + b.w;
    }"""
    values, out = np.arange(160, dtype=np.float32).reshape(40, 4), np.zeros((40, 2))
    small, sums = np.arange(-80, 80, dtype=np.int8).reshape(40, 4), np.zeros(40, np.int16)
    cuda(source).launch("kernel", 1, 40, values, out, small, sums)
    np.testing.assert_array_equal(out, np.c_[values[:, 0] + values[:, 1], values[:, 2] * values[:, 3]])
    np.testing.assert_array_equal(sums, small.sum(axis=1))


def test_switches_and_unstructured_loops(cuda, arch, run):
    source = """
    KERNEL(int* out) {
        int x = threadIdx.x, steps = 0;
        if (x % 3 == 0) goto odd;
        while (x > 1) {
            switch (x % 8) {
                case 0: x /= 8; break;
                case 2: case 6: x /= 2; continue;
                case 4: x /= 4; break;
                default: odd: x = 3 * x + 1; if (x > 500) goto done;
            }
            steps++;
        }
        done: out[threadIdx.x] = steps * 100 + __popc(__activemask());
    }"""

    def steps(x):
        count, jumps = 0, x % 3 == 0
        while jumps or x > 1:
            if jumps or x % 2:
                x, jumps = 3 * x + 1, False
                if x > 500:
                    break
                count += 1
            else:
                count += x % 4 == 0
                x //= math.gcd(x, 8)
        return count

    assert run(cuda(source, arch), 64).tolist() == [steps(x) * 100 + 32 for x in range(64)]


def test_atomics(cuda, arch):
    source = """
    KERNEL(int* whole, unsigned long long* wide, float* single, double* real) {
        int t = blockIdx.x * blockDim.x + threadIdx.x;
        __shared__ int count;
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
        atomicAdd(&count, 1);
        atomicMin(whole, 50 - t);
        atomicMax((unsigned*)whole + 1, 50 - t);
        atomicOr(whole + 2, 1 << t % 20);
        atomicXor(whole + 3, t);
        atomicInc((unsigned*)whole + 4, 6);
        atomicDec((unsigned*)whole + 5, 6);
        for (int seen = 0, old; (old = atomicCAS(whole + 6, seen, seen + 2)) != seen;) seen = old;
        atomicAdd(wide, 1ull << 33);
        atomicAdd(single, 0.5f);
        atomicAdd(real, 0.25);
        __syncthreads();
        if (threadIdx.x == 0) atomicAdd(whole + 7, count);
    }"""
    whole, wide, single, real = np.zeros(8, np.int32), np.zeros(1, np.uint64), np.zeros(1, np.float32), np.zeros(1)
    cuda(source, arch).launch("kernel", 3, 50, whole, wide, single, real)
    assert whole.tolist() == [-99, -1, 2**20 - 1, np.bitwise_xor.reduce(range(150)), 150 % 7, -150 % 7, 300, 150]
    assert (wide[0], single[0], real[0]) == (150 << 33, 75, 37.5)


FUNCTIONS = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p,
    "log2": np.log2, "sqrt": np.sqrt, "cbrt": np.cbrt, "atan": np.arctan, "asin": np.arcsin, "tanh": np.tanh,
    "asinh": np.arcsinh, "erf": np.vectorize(math.erf), "rint": np.rint,
}  # fmt: skip
BINARY_FUNCTIONS = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod}


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_libdevice_is_within_its_documented_error(cuda, name, dtype):
    calls = [f"{each}(x)" for each in FUNCTIONS] + [f"{each}(x, y)" for each in BINARY_FUNCTIONS]
    body = "".join(f"out[{row} * 256 + t] = {call};" for row, call in enumerate(calls))
    source = f"KERNEL({name}* in, {name}* out) {{ int t = threadIdx.x; {name} x = in[t], y = in[255 - t]; {body} }}"
    random = np.random.default_rng(1)
    x = (random.normal(size=256) * 10.0 ** random.choice([-20, -1, 0, 0, 1, 7, 30], 256)).astype(dtype)
    x[:6] = 0.0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal
    out = np.zeros((len(calls), 256), dtype)
    cuda(source).launch("kernel", 1, 256, x, out)
    with np.errstate(all="ignore"):
        wide = x.astype(float)
        expected = [f(wide) for f in FUNCTIONS.values()] + [f(wide, wide[::-1]) for f in BINARY_FUNCTIONS.values()]
        for call, found, wanted in zip(calls, out, np.array(expected).astype(dtype), strict=True):
            tolerance = {"rtol": 5 * np.finfo(dtype).eps, "atol": 2 * np.finfo(dtype).smallest_subnormal}
            np.testing.assert_allclose(found, wanted, err_msg=call, **tolerance)


def test_wide_integer_arithmetic(cuda):
    source = """
    KERNEL(unsigned long long* x) {
        unsigned __int128 a = (unsigned __int128)x[0] << 64 | x[1], product = a * x[2] + a / x[3];
        x[0] = product >> 64, x[1] = product;
    }"""
    x = np.random.default_rng(2).integers(1, 2**64, 4, np.uint64)
    a = int(x[0]) << 64 | int(x[1])
    expected = (a * int(x[2]) + a // int(x[3])) % 2**128
    cuda(source, options=("-device-int128",)).launch("kernel", 1, 1, x)
    assert int(x[0]) << 64 | int(x[1]) == expected


def test_a_structure_as_a_parameter(cuda):
    source = """
    struct Line { char tag; double slope; int points[3]; };
    KERNEL(short extra, Line line, double* out) {
        out[threadIdx.x] = line.slope * line.points[threadIdx.x] + line.tag + extra;
    }"""
    line = np.array((7, 0.5, [2, 4, 6]), np.dtype([("tag", "i1"), ("slope", "f8"), ("points", "i4", 3)], align=True))
    out = np.zeros(3)
    cuda(source).launch("kernel", 1, 3, np.int16(-100), line[()], out)
    assert out.tolist() == [-92, -91, -90]


def test_malloc_and_free(cuda, run):
    source = """
    KERNEL(int* out) {
        int n = threadIdx.x + 1, sum = 0;
        volatile int* values = (int*)malloc(n * sizeof(int));
        for (int i = 0; i < n; i++) values[i] = i;
        for (int i = 0; i < n; i++) sum += values[i];
        free((void*)values);
        out[threadIdx.x] = malloc(1ull << 60) ? -1 : sum;
    }"""
    module = cuda(source)
    available = module.gpu.free_memory
    assert run(module, 50).tolist() == [n * (n + 1) // 2 for n in range(50)]
    assert module.gpu.free_memory == available


def test_printf(cuda, run, capsys):
    source = r"""
    KERNEL(int* out) {
        printf("%d|%5.2f|%-4s|%#x|%lld|%c|%*u|%%\n", -int(threadIdx.x), 3.14159, "ab", 255, 1ll << 40, 'z', 3, 7);
    }"""
    run(cuda(source), 2)
    assert capsys.readouterr().out == "".join(f"{t}| 3.14|ab  |0xff|{1 << 40}|z|  7|%\n" for t in (0, -1))


def test_clocks_advance(cuda, run):
    source = """
    KERNEL(int* out) {
        long long start = clock64();
        __nanosleep(5000);
        out[0] = clock64() - start >= 5000;
        while (clock64() - start < 4000000) {}
        unsigned long long before, now;
        asm volatile("mov.u64 %0, %globaltimer;" : "=l"(before));
        do asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now)); while (now - before < 1000);
    }"""
    assert run(cuda(source), 1)[0] == 1


def test_modules_link():
    header = ".version 6.0\n.target sm_50\n.address_size 64\n"
    library = """
        .visible .global .u32 step = 5;
        .visible .func (.reg .u32 %y) advance(.reg .u32 %x) { ld.global.u32 %y, [step]; add.u32 %y, %y, %x; }"""
    user = """
        .extern .func (.reg .u32 %y) advance(.reg .u32 %x);
        .entry kernel(.param .u64 out) {
            .reg .u32 %r; .reg .u64 %a;
            call (%r), advance, (37); ld.param.u64 %a, [out]; st.u32 [%a], %r;
        }"""
    out = np.zeros(1, np.uint32)
    vgpu.VirtualGpu().load(header + user, header + library).launch("kernel", 1, 1, out)
    assert out[0] == 42


def test_padding_and_unused_components_need_not_have_been_written(cuda, run):
    source = """struct __align__(8) Padded { short low; int high; };
    KERNEL(int* out) {
        __shared__ Padded pairs[32], copies[32]; __shared__ int4 points[32];
        int t = threadIdx.x;
        pairs[t].low = pairs[t].high = points[t].x = points[t].y = points[t].z = t;
        __syncthreads();
        copies[t] = pairs[31 - t];
        __syncthreads();
        int4 point = points[31 - t];
        out[t] = point.x + point.y + point.z + copies[31 - t].low + copies[31 - t].high;
    }"""
    assert run(cuda(source)).tolist() == [93 - t for t in range(32)]


def test_cooperative_groups_find_a_workspace_for_the_grid(ptx, run):
    body = """mov.u32 %r0, %envreg2; mov.u32 %r1, %envreg1; mov.b64 %rd0, {%r0, %r1};
        atom.add.u32 %r2, [%rd0 + 4], 1; st.u32 [%mine], %r2;"""
    module = ptx(body)
    assert sorted(run(module)) == sorted(run(module)) == list(range(32))


def test_vector_atomics_and_cache_hints(ptx, run):
    body = """createpolicy.fractional.L2::evict_last.b64 %rd0, 1.0; griddepcontrol.wait;
        atom.global.add.L2::cache_hint.v2.f32 {%r0, %r1}, [%out + 8], {1.0, 2.0}, %rd0;"""
    assert run(ptx(body, version="8.1"), size=4).view(np.float32).tolist() == [0, 0, 32, 64]


@pytest.mark.parametrize("waits", [True, False])
def test_an_mbarrier_orders_each_phase(ptx, run, fault, waits):
    def phase(number):
        wait = f"again{number}: mbarrier.try_wait.parity.shared.b64 %p1, [gate], {number % 2}; @!%p1 bra again{number};"
        return f"mbarrier.arrive.shared.b64 _, [gate]; {wait * waits}"

    body = f"""setp.eq.u32 %p0, %tid_x, 0; @%p0 mbarrier.init.shared.b64 [gate], 64; bar.sync 0;
        st.u32 [%mine], %tid_x; {phase(0)}
        xor.b64 %rd0, %mine, 128; ld.u32 %r0, [%rd0]; {phase(1)}
        st.u32 [%mine], %r0; {phase(2)}"""
    module = ptx(body, before=".shared .b64 gate;")
    if waits:
        assert run(module, 64).tolist() == [t ^ 32 for t in range(64)]
    else:
        fault("race", module, 64)


@pytest.mark.parametrize(
    ("shape", "kind", "result", "counts", "layouts"),
    [
        ((16, 16, 16), "f16", "f32", (8, 8, 8), "row col row"),
        ((32, 8, 16), "f16", "f16", (8, 8, 4), "col row col"),
        ((8, 32, 16), "s8", "s32", (1, 4, 8), "row row col"),
        ((16, 16, 8), "tf32", "f32", (4, 4, 8), "col col row"),
    ],
)
def test_wmma(shape, kind, result, counts, layouts):
    (m, n, k), layouts, name = shape, layouts.split(), "m{}n{}k{}".format(*shape)
    dtypes, kinds = {"f16": "f2", "f32": "f4", "tf32": "f4", "s8": "i1", "s32": "i4"}, (kind, kind, result)
    a, b, c = matrices = [
        np.random.default_rng(0).integers(-4, 5, size).astype(dtypes[each], order="C" if layout == "row" else "F")
        for size, each, layout in zip([(m, k), (k, n), (m, n)], kinds, layouts, strict=True)
    ]
    held = [f"{{{', '.join(f'%{x}{i}' for i in range(count))}}}" for x, count in zip("abc", counts, strict=True)]
    loads = (
        f"ld.param.u64 %p, [{x}]; wmma.load.{x}.sync.aligned.{layout}.{name}.{each} {registers}, [%p];"
        for x, layout, each, registers in zip("abc", layouts, kinds, held, strict=True)
    )
    stride = max(c.strides) // c.itemsize
    types = ".".join([result, *[kind, kind] * (kind != "f16"), result])
    text = f""".version 8.0 .target sm_90 .address_size 64 .entry kernel(.param .u64 a, .param .u64 b, .param .u64 c) {{
        .reg .b32 %a<8>, %b<8>, %c<8>; .reg .b64 %p; {" ".join(loads)}
        wmma.mma.sync.aligned.{layouts[0]}.{layouts[1]}.{name}.{types} {held[2]}, {", ".join(held)};
        wmma.store.d.sync.aligned.{layouts[2]}.{name}.global.{result} [%p], {held[2]}, {stride}; }}"""
    expected = a.astype(float) @ b + c
    vgpu.load(text).launch("kernel", 1, 32, *matrices)
    np.testing.assert_array_equal(c, expected)
