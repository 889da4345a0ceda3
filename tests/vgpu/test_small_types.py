"""Packed and small floating-point types, video instructions, asynchronous copies and matrices."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from offramp import vgpu

# The bits of the exponent and the fraction
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "e4m3": (4, 3), "e5m2": (5, 2)}
RANDOM = np.random.default_rng(0)


def values_of(name):
    """Every number of a format, by its bits."""
    exponent_bits, fraction_bits = FORMATS[name]
    exponent, fraction = np.divmod(np.arange(1 << exponent_bits + fraction_bits), 1 << fraction_bits)
    size = np.ldexp(
        (exponent > 0) + fraction / 2**fraction_bits, np.maximum(exponent, 1) + 1 - 2 ** (exponent_bits - 1)
    )
    is_special = exponent == exponent[-1]
    if name == "e4m3":
        size[-1] = math.nan
    else:
        size[is_special] = np.where(fraction[is_special], math.nan, math.inf)
    return np.concatenate([size, -size])


VALUES = {name: values_of(name) for name in FORMATS}
FINITE = {name: values[np.isfinite(values) & ~np.signbit(values)] for name, values in VALUES.items()}


def rounded(exact, name, mode="rn", saturates=False):
    """By looking for its neighbours among all the format's numbers."""
    if not math.isfinite(exact):
        return math.copysign(FINITE[name][-1], exact) if saturates and exact == exact else exact
    finite, size = FINITE[name], abs(Fraction(exact))
    below = int(np.searchsorted(finite, float(size), "right")) - 1
    below -= Fraction(finite[below]) > size
    low = Fraction(finite[below])
    high = Fraction(finite[below + 1]) if below + 1 < len(finite) else 2 * low - Fraction(finite[-2])
    is_nearer_high = (2 * size, below % 2) > (low + high, 0)
    goes_up = size > low and {"rn": is_nearer_high, "rz": False, "rm": exact < 0, "rp": exact > 0}[mode]
    index = below + goes_up
    return math.copysign(finite[index] if index < len(finite) else finite[-1] if saturates else math.inf, exact)


def execute(code, *sources, results=1, words=np.uint32):
    """Thread t has element t of each source in %s0, %s1 and so on, and leaves its results in %d0, %d1 and so on."""
    bits, threads = 8 * np.dtype(words).itemsize, len(sources[0])
    names = [f"%s{index}" for index in range(len(sources))] + [f"%d{index}" for index in range(results)]
    places = [f"[%place + {index * threads * bits // 8}]" for index in range(len(names))]
    loads = (f"ld.b{bits} {name}, {place};" for name, place in zip(names[: len(sources)], places, strict=False))
    stores = (f"st.b{bits} {place}, {name};" for name, place in list(zip(names, places, strict=True))[len(sources) :])
    text = f""".version 8.4 .target sm_90 .address_size 64 .shared .align 16 .b8 tile[1024];
        .entry kernel(.param .u64 data) {{
        .reg .b{bits} %s<16>, %d<4>; .reg .b16 %h<4>; .reg .b32 %t, %r; .reg .b64 %place; .reg .pred %p, %q;
        ld.param.u64 %place, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %place, %t, {bits // 8}, %place;
        {" ".join(loads)} {code}; {" ".join(stores)} }}"""
    data = np.array([*sources, *np.zeros((results, threads), words)], words)
    vgpu.load(text).launch("kernel", 1, threads, data)
    return data[len(sources) :]


def random_words(count=256):
    return RANDOM.integers(0, 2**32, count).astype(np.uint32)


def numbers(words, name):
    """The pairs, or bytes, in some words."""
    return VALUES[name][np.ascontiguousarray(words).view(f"u{len(VALUES[name]).bit_length() // 8}")]


def exactly(operation, *operands):
    with np.errstate(all="ignore"):
        rough = float(operation(*operands))
    return (math.isfinite(rough) and operation(*map(Fraction, operands))) or rough


def assert_same(found, wanted):
    assert list(map(repr, map(float, found))) == list(map(repr, map(float, wanted)))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_arithmetic_on_pairs(name):
    a, b, c = random_words(), random_words(), random_words()
    b[::2] = a[::2] ^ (b[::2] & 0x80FF_80FF)  # near enough for sums to cancel
    a[1], b[1], c[1] = 0x3FC0, 0x3F81, 0x8001  # in bf16, a tie that only a tiny addend breaks
    models = {"add": lambda a, b: a + b, "mul": lambda a, b: a * b, "fma.rn": lambda a, b, c: a * b + c}
    for opcode, model in models.items():
        sources = [a, b, c][: model.__code__.co_argcount]
        (found,) = execute(f"{opcode}.{name}x2 %d0, {', '.join(f'%s{n}' for n in range(len(sources)))}", *sources)
        operands = zip(*(numbers(source, name) for source in sources), strict=True)
        assert_same(numbers(found, name), [rounded(exactly(model, *each), name) for each in operands])
    code = f"max.{name}x2 %d0, %s0, %s1; neg.{name}x2 %d1, %s0; set.lt.u32.{name}x2 %d2, %s0, %s1"
    larger, negated, less = execute(code, a, b, results=3)
    np.testing.assert_array_equal(numbers(larger, name), np.fmax(numbers(a, name), numbers(b, name)))
    np.testing.assert_array_equal(numbers(negated, name), -numbers(a, name))
    np.testing.assert_array_equal(less.view(np.uint16), 0xFFFF * (numbers(a, name) < numbers(b, name)))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_atomic_addition(name):
    a, b = random_words(), random_words()
    b[::2] = a[::2] ^ (b[::2] & 0x80FF_80FF)
    code = f"red.global.add.noftz.{name}x2 [%place], %s1; ld.b32 %d0, [%place]; add.{name}x2 %d1, %s0, %s1"
    np.testing.assert_array_equal(*execute(code, a, b, results=2))


@pytest.mark.parametrize(
    ("name", "modifiers"), [*(("bf16", mode) for mode in ("rn", "rz", "rm", "rp")), ("e4m3", "rn"), ("e5m2", "rn")]
)
def test_conversions_from_and_to_floats(name, modifiers):
    finite = RANDOM.choice(FINITE[name][1:], 500)
    ties = (finite + FINITE[name][np.searchsorted(FINITE[name], finite) - 1]) / 2
    with np.errstate(over="ignore"):
        near = (ties * RANDOM.choice([1, -1, 1 + 2.0**-20, -1.1], 500)).astype(np.float32)
    x = np.concatenate([near, np.float32([0, -0.0, math.inf, -math.inf, math.nan, 3.4e38, 1e-45, -1e6])])
    if name == "bf16":
        code = f"cvt.{modifiers}.bf16.f32 %h0, %s0; cvt.f32.bf16 %d0, %h0"
    else:
        code = f"""cvt.rn.satfinite.{name}x2.f32 %h0, 0f00000000, %s0; cvt.rn.f16x2.{name}x2 %r, %h0;
            mov.b32 {{%h0, _}}, %r; cvt.f32.f16 %d0, %h0"""
    (found,) = execute(code, x.view(np.uint32))
    assert_same(found.view(np.float32), [rounded(each, name, modifiers, name != "bf16") for each in x.tolist()])


def test_other_conversions():
    whole = [*RANDOM.integers(-(2**63), 2**63, 60).tolist(), 2**62 + 2**54 + 1, -(2**62) - 2**54 - 1, 257, -1]
    (found,) = execute(
        "cvt.rn.bf16.s64 %h0, %s0; cvt.f64.bf16 %d0, %h0", np.int64(whole).view(np.uint64), words=np.uint64
    )
    assert_same(found.view(float), [rounded(each, "bf16") for each in whole])
    x = np.float32([1 + 2.0**-11, -2.75, 70000]).view(np.uint32)
    code = """cvt.rna.tf32.f32 %d0, %s0; cvt.rz.relu.f16x2.f32 %d1, %s0, 1.0;
        cvt.rn.bf16.f32 %h0, %s0; cvt.rmi.s32.bf16 %d2, %h0"""
    tensor, pair, floor = execute(code, x, results=3)
    assert tensor.view(np.float32).tolist() == [1 + 2.0**-10, -2.75, 70016]
    assert pair.view(np.float16).tolist() == [1, 1, 1, 0, 1, 65504]
    assert floor.view(np.int32).tolist() == [1, -3, 70144]


def parts(words, kind):
    return words.view(kind).astype(np.int64)


@pytest.mark.parametrize(
    ("instruction", "kind", "model"),
    [
        ("vadd4.u32.u32.u32.sat %d0, %s0, %s1, %s2", "u1", lambda a, b, c: np.minimum(a + b, 255)),
        ("vsub2.s32.s32.s32.sat %d0, %s0, %s1, %s2", "i2", lambda a, b, c: np.clip(a - b, -32768, 32767)),
        ("vavrg4.s32.s32.s32 %d0, %s0, %s1, %s2", "i1", lambda a, b, c: np.sign(a + b) * ((abs(a + b) + 1) // 2)),
        ("vset4.s32.s32.lt %d0, %s0, %s1, %s2", "i1", lambda a, b, c: a < b),
        ("vabsdiff.s32.s32.s32.sat %d0, %s0, %s1", "i4", lambda a, b, c: np.minimum(abs(a - b), 2**31 - 1)),
        ("vmin.u32.u32.u32.max %d0, %s0, %s1, %s2", "u4", lambda a, b, c: np.maximum(np.minimum(a, b), c)),
        ("vshl.u32.u32.u32.wrap.add %d0, %s0, %s1, %s2", "u4", lambda a, b, c: (a << b % 32) + c),
        ("vshr.s32.s32.u32.wrap %d0, %s0, %s1", "i4", lambda a, b, c: a >> b % 32),
        ("vsub.s32.s32.u32 %d0, %s0.h1, %s1.b0", "i4", lambda a, b, c: (a >> 16) - (b & 255)),
        (
            "vadd.u32.u32.u32.sat %d0.b1, %s0.b0, %s1.b3, %s2",
            "u4",
            lambda a, b, c: c & ~0xFF00 | np.minimum(a % 256 + (b >> 24), 255) << 8,
        ),
        (
            "vmax2.u32.u32.u32 %d0.h1, %s0.h20, %s1.h10, %s2",
            "u4",
            lambda a, b, c: np.maximum(b % 2**16, a >> 16) << 16 | c % 2**16,
        ),
        (
            "vmad.s32.s32.s32.sat.shr7 %d0, -%s0, %s1.b0, %s2",
            "i4",
            lambda a, b, c: np.clip(c - a * b.astype("i1") >> 7, -(2**31), 2**31 - 1),
        ),
        (
            "cvt.pack.sat.s16.s32 %d0, %s0, %s1",
            "i4",
            lambda a, b, c: a.clip(-32768, 32767) << 16 | b.clip(-32768, 32767) % 2**16,
        ),
        ("max.relu.s16x2 %d0, %s0, %s1", "i2", lambda a, b, c: np.maximum(np.maximum(a, b), 0)),
    ],
)
def test_video_instructions(instruction, kind, model):
    sources = random_words(), random_words(), random_words()
    (found,) = execute(instruction, *sources)
    np.testing.assert_array_equal(found.view(kind), model(*(parts(each, kind) for each in sources)).astype(kind))


def test_a_sum_of_absolute_differences():
    a, b, c = random_words(), random_words(), random_words() >> 1
    (found,) = execute("vabsdiff4.u32.u32.u32.add %d0, %s0, %s1, %s2", a, b, c)
    np.testing.assert_array_equal(found, abs(parts(a, "u1") - parts(b, "u1")).reshape(-1, 4).sum(1) + c)


def test_an_asynchronous_copy_fills_with_zeros():
    words, sizes = random_words(32), np.arange(32, dtype=np.uint32) % 17
    code = """and.b64 %place, %place, -16; mov.u32 %r, tile; mad.lo.u32 %r, %t, 16, %r;
        cp.async.cg.shared.global [%r], [%place], 16, %s1; cp.async.commit_group; cp.async.wait_group 0;
        ld.shared.v4.b32 {%d0, %d1, %d2, %d3}, [%r];
        ld.param.u64 %place, [data]; mad.wide.u32 %place, %t, 4, %place"""
    found = execute(code, words, sizes, results=4).T.copy().view(np.uint8)
    wanted = words.view(np.uint8).reshape(8, 16).repeat(4, axis=0) * (np.arange(16) < sizes[:, None])
    np.testing.assert_array_equal(found, wanted)


def fragments(matrix):
    """The ISA's layout: tiles of eight rows and four registers across, going down and then along."""
    words = np.ascontiguousarray(matrix).view(f"u{max(matrix.itemsize, 4)}")
    return [
        words[row : row + 8, column : column + 4].ravel()
        for column in range(0, words.shape[1], 4)
        for row in range(0, len(words), 8)
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "m16n8k16.f32.f16.f16.f32",
        "m16n8k8.f16.f16.f16.f16",
        "m16n8k16.f32.bf16.bf16.f32",
        "m16n8k8.f32.tf32.tf32.f32",
        "m16n8k32.f32.e4m3.e5m2.f32",
        "m16n8k32.s32.s8.u8.s32",
        "m8n8k4.f64.f64.f64.f64",
    ],
)
def test_matrix_products(spelling):
    def stored(matrix, name):
        if name in FORMATS:
            bits = np.vectorize(lambda value: np.flatnonzero(VALUES[name] == value)[0])(matrix)
            return bits.astype(np.uint16 if "16" in name else np.uint8)
        return matrix.astype({"tf32": "f4", "f32": "f4", "f64": "f8", "s32": "i4", "s8": "i1", "u8": "u1"}[name])

    def accumulators(matrix):
        matrix = stored(matrix, result)
        if result == "f16":
            return fragments(matrix)
        return [matrix[row : row + 8, odd::2].ravel().view(words) for row in range(0, rows, 8) for odd in range(2)]

    shape, result, left, right, _ = spelling.split(".")
    rows, depth, words = (
        int(shape[1:].split("n")[0]),
        int(shape.split("k")[1]),
        np.uint64 if result == "f64" else np.uint32,
    )
    a, b, c = (
        RANDOM.integers(-7, 8, (rows, depth)),
        RANDOM.integers(0, 8, (depth, 8)),
        RANDOM.integers(-9, 9, (rows, 8)),
    )
    groups, numbers = [fragments(stored(a, left)), fragments(stored(b.T, right)), accumulators(c)], iter(range(16))
    operands = [[f"%d{n}" for n in range(len(groups[2]))], *([f"%s{next(numbers)}" for _ in group] for group in groups)]
    code = f"mma.sync.aligned.row.col.{spelling} " + ", ".join(f"{{{', '.join(names)}}}" for names in operands)
    found = execute(code, *(register for group in groups for register in group), results=len(groups[2]), words=words)
    np.testing.assert_array_equal(found, accumulators(a @ b + c))


@pytest.mark.parametrize("turn", ["", ".trans"])
def test_loading_and_storing_matrices(turn):
    tiles = RANDOM.integers(0, 2**16, (4, 8, 8)).astype(np.uint16)
    order, rows = np.uint32(random.Random(0).sample(range(32), 32)), tiles.reshape(32, 8).view(np.uint32).T
    address, held = "mov.u32 %r, tile; mad.lo.u32 %r, %s4, 16, %r", "{%s0, %s1, %s2, %s3}"
    code = f"""{address}; st.shared.v4.b32 [%r + 16], {held};
        ldmatrix.sync.aligned.m8n8.x4{turn}.shared.b16 {{%d0, %d1, %d2, %d3}}, [%r + 16]"""
    registers = [fragments(tile.T if turn else tile)[0] for tile in tiles]
    np.testing.assert_array_equal(execute(code, *rows, order, results=4), registers)
    code = f"""{address}; stmatrix.sync.aligned.m8n8.x4{turn}.shared.b16 [%r], {held}; bar.warp.sync -1;
        ld.shared.v4.b32 {{%d0, %d1, %d2, %d3}}, [%r]"""
    np.testing.assert_array_equal(execute(code, *registers, order, results=4), rows)
