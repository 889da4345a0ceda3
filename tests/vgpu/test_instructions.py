"""Each computing instruction gives the bits of a model in exact arithmetic, on edge cases and random operands."""

import itertools
import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from offramp import vgpu

THREADS = 256


def width(kind):
    return int(kind[1:])


def dtype(kind):
    return np.dtype({"s": "i", "b": "u"}.get(kind[0], kind[0]) + str(width(kind) // 8))


def bounds(kind):
    return int(np.iinfo(dtype(kind)).min), int(np.iinfo(dtype(kind)).max)


def clamp(value, kind):
    return min(max(value, bounds(kind)[0]), bounds(kind)[1])


def wrap(value, kind):
    return (value - bounds(kind)[0]) % 2 ** width(kind) + bounds(kind)[0]


def samples(kind, generator):
    if kind[0] != "f":
        edges = [0, 1, -1, 2, 31, 32, 33, 63, 64, *bounds(kind)]
        draws = [
            lambda: generator.choice(edges),
            lambda: generator.randint(-8, 70),
            lambda: generator.getrandbits(64) >> generator.choice([0, 0, 10, 38]),
        ]
        return np.array([wrap(generator.choice(draws)(), kind) for _ in range(THREADS)], dtype(kind))
    info = np.finfo(dtype(kind))
    edges = [0, 1, 0.5, 1.5, 2.5, math.inf, math.nan, info.max, info.smallest_normal, info.smallest_subnormal, 2.0**31]
    draws = [
        lambda: generator.choice(edges),
        lambda: generator.uniform(0, 4),
        lambda: generator.uniform(0, 4),
        lambda: generator.random() * 2.0 ** generator.randint(info.minexp - info.nmant, info.maxexp - 1),
    ]
    with np.errstate(over="ignore"):
        return np.array(
            [generator.choice([1, -1]) * float(generator.choice(draws)()) for _ in range(THREADS)], dtype(kind)
        )


def check(code, result, sources, model):
    """`code` computes %d from %a, %b and so on. A model gives None where the ISA leaves the result open."""
    names, kinds = "dabce"[: len(sources) + 1], [result, *sources]
    lines = [f".reg .b{width(kind)} %{name};" for name, kind in zip(names, kinds, strict=True)]
    for name, kind in [*zip(names, kinds, strict=True)][::-1]:
        lines += [f"ld.param.u64 %place, [{name}]; mad.wide.u32 %place, %thread, {width(kind) // 8}, %place;"]
        lines += [
            f"{code}; st.b{width(kind)} [%place], %d;" if name == "d" else f"ld.b{width(kind)} %{name}, [%place];"
        ]
    text = f""".version 8.0 .target sm_90 .address_size 64
        .entry kernel({", ".join(f".param .u64 {name}" for name in names)}) {{
        .reg .pred %p, %q; .reg .b64 %place; .reg .b32 %thread; .reg .b16 %h<4>;
        mov.u32 %thread, %tid.x; {" ".join(lines)} }}"""
    generator = random.Random(code)
    inputs, found = [samples(kind, generator) for kind in sources], np.zeros(THREADS, dtype(result))
    vgpu.load(text).launch("kernel", 1, THREADS, found, *inputs)
    for value, *operands in zip(found.tolist(), *(each.tolist() for each in inputs), strict=True):
        if (wanted := model(*operands)) is not None:
            wanted = float(wanted) if result[0] == "f" else wrap(int(wanted), result)
            assert repr(value) == repr(wanted), f"{code} of {operands}"


def check_one(spelling, result, sources, model):
    check(f"{spelling} %d, {', '.join('%' + name for name in 'abce'[: len(sources)])}", result, sources, model)


def quotient(a, b):
    return int(Fraction(a, b))


def extract(a, start, length, kind):
    start, length, top = start & 255, length & 255, width(kind) - 1
    fill = length and kind[0] == "s" and a >> min(start + length - 1, top) & 1
    return sum((a >> start + i & 1 if i < length and start + i <= top else fill) << i for i in range(top + 1))


def insert(field, into, start, length):
    mask = (1 << (length & 255)) - 1 << (start & 255)
    return into & ~mask | field << (start & 255) & mask


@pytest.mark.parametrize("kind", ["u16", "s16", "u32", "s32", "u64", "s64"])
def test_integer_arithmetic(kind):
    bits, same = width(kind), [kind, kind]
    binary = {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> bits,
        "div": lambda a, b: quotient(a, b) if b else None,
        "rem": lambda a, b: a - b * quotient(a, b) if b else None,
        "min": min,
        "max": max,
    }
    for name, model in binary.items():
        check_one(f"{name}.{kind}", kind, same, model)
    check_one(f"mad.hi.{kind}", kind, [*same, kind], lambda a, b, c: (a * b >> bits) + c)
    check_one(f"sad.{kind}", kind, [*same, kind], lambda a, b, c: abs(a - b) + c)
    check_one(f"shr.{kind}", kind, [kind, "u32"], operator.rshift)
    check(f"setp.lt.{kind} %p, %a, %b; selp.{kind} %d, %a, 7, %p", kind, same, lambda a, b: a if a < b else 7)
    check_one(f"set.ge.s32.{kind}", "s32", same, lambda a, b: -(a >= b))
    if bits < 64:
        wide = f"{kind[0]}{2 * bits}"
        check_one(f"mad.wide.{kind}", wide, [*same, wide], lambda a, b, c: a * b + c)
    if bits > 16:
        check_one(f"bfe.{kind}", kind, [kind, "u32", "u32"], lambda *operands: extract(*operands, kind))
        check_one(f"bfind.{kind}", "u32", [kind], lambda a: (~a if a < 0 else a).bit_length() - 1)
    if kind[0] == "s":
        check_one(f"abs.{kind}", kind, [kind], abs)
        check_one(f"neg.{kind}", kind, [kind], operator.neg)


@pytest.mark.parametrize("kind", ["b32", "b64"])
def test_bits_and_carries(kind):
    bits, word = width(kind), f"u{width(kind)}"
    check_one(f"shl.{kind}", kind, [kind, "u32"], lambda a, count: a << min(count, 64))
    check_one(f"xor.{kind}", kind, [kind, kind], operator.xor)
    check_one(f"cnot.{kind}", kind, [kind], operator.not_)
    check_one(f"popc.{kind}", "u32", [kind], int.bit_count)
    check_one(f"clz.{kind}", "u32", [kind], lambda a: bits - a.bit_length())
    check_one(f"bfind.shiftamt.{word}", "u32", [kind], lambda a: bits - a.bit_length() if a else -1)
    check_one(f"brev.{kind}", kind, [kind], lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    check_one(f"bfi.{kind}", kind, [kind, kind, "u32", "u32"], insert)
    for name, apply in (("add", operator.add), ("sub", operator.sub)):
        code = f"{name}.cc.{word} %d, %a, %b; {name}c.cc.{word} %d, %c, %e; {name}c.{word} %d, 0, 0"
        check(code, word, [word] * 4, lambda a, b, c, e: apply(c << bits | a, e << bits | b) >> 2 * bits)
    code = f"mad.lo.cc.{word} %d, %a, %b, %c; madc.hi.{word} %d, %a, %b, 0"
    check(code, word, [word] * 3, lambda a, b, c: a * b + c >> bits)


def permute(a, b, selectors):
    chosen = [((b << 32 | a) >> 8 * (selectors >> 4 * i & 7) & 255, selectors >> 4 * i & 8) for i in range(4)]
    return int.from_bytes(bytes(255 * (byte >> 7) if is_sign else byte for byte, is_sign in chosen), "little")


def find_nth(mask, base, offset):
    places = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
    found = [place for place in itertools.islice(places, 32) if mask >> place & 1][max(abs(offset) - 1, 0) :]
    return None if base > 31 else found[0] if found else -1


def parts(value, kind):
    return np.array([value % 2**32], np.uint32).view(dtype(kind)).tolist()


def dot(first, second):
    return sum(map(operator.mul, first, second))


def signed24(value):
    return (value + 2**23) % 2**24 - 2**23


WORD_MODELS = {
    "add.sat.s32": ("s32 s32", lambda a, b: clamp(a + b, "s32")),
    "sub.sat.s32": ("s32 s32", lambda a, b: clamp(a - b, "s32")),
    "mad.hi.sat.s32": ("s32 s32 s32", lambda a, b, c: clamp((a * b >> 32) + c, "s32")),
    "mul24.hi.s32": ("s32 s32", lambda a, b: signed24(a) * signed24(b) >> 16),
    "mad24.lo.u32": ("u32 u32 u32", lambda a, b, c: a % 2**24 * (b % 2**24) + c),
    "vsub.u32.u32.u32.add": ("u32 u32 u32", lambda a, b, c: a - b + c),
    "max.relu.s32": ("s32 s32", lambda a, b: max(a, b, 0)),
    "shf.l.wrap.b32": ("u32 u32 u32", lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
    "shf.r.clamp.b32": ("u32 u32 u32", lambda a, b, c: (b << 32 | a) >> min(c, 32)),
    "prmt.b32": ("u32 u32 u32", permute),
    "prmt.b32.f4e": ("u32 u32 u32", lambda a, b, c: (b << 32 | a) >> 8 * (c & 3)),
    "prmt.b32.rc8": ("u32 u32 u32", lambda a, b, c: (a >> 8 * (c & 3) & 255) * 0x01010101),
    "fns.b32": ("u32 u32 s32", find_nth),
    "szext.clamp.s32": ("s32 u32", lambda a, count: extract(a, 0, min(count, 32), "s32")),
    "bmsk.wrap.b32": ("u32 u32", lambda start, count: (1 << count % 32) - 1 << start % 32),
    "dp4a.s32.u32": ("s32 u32 s32", lambda a, b, c: dot(parts(a, "s8"), parts(b, "u8")) + c),
    "dp2a.hi.u32.s32": ("u32 s32 s32", lambda a, b, c: dot(parts(a, "u16"), parts(b, "s8")[2:]) + c),
    "slct.u32.s32": ("u32 u32 s32", lambda a, b, c: a if c >= 0 else b),
    "set.lo.u32.u32": ("u32 u32", lambda a, b: -(a < b)),
    "set.equ.u32.f32": ("f32 f32", lambda a, b: -(not a < b and not a > b)),
    "set.ne.u32.f64": ("f64 f64", lambda a, b: -(a < b or a > b)),
    "set.nan.u32.f32": ("f32 f32", lambda a, b: -(a != a or b != b)),
    "set.gt.ftz.u32.f32": ("f32 f32", lambda a, b: -(flush(a) > flush(b))),
}


@pytest.mark.parametrize("spelling", WORD_MODELS)
def test_other_word_instructions(spelling):
    sources, model = WORD_MODELS[spelling]
    check_one(spelling, "u32", sources.split(), model)


def test_operand_syntax():
    words = ["u32"] * 3
    check("lop3.b32 %d, %a, %b, %c, (0xF0 & 0xCC) ^ ~0xAA & 255", "u32", words, lambda a, b, c: a & b ^ ~c)
    check(
        "mov.b32 {%h0, _}, %a; mov.b32 {_, %h1}, %b; mov.b32 %d, {%h1, %h0}",
        "u32",
        words[:2],
        lambda a, b: a << 16 | b >> 16,
    )
    code = """setp.lt.u32 %q, %a, 9; setp.gt.and.u32 %p|%q, %b, %c, !%q;
        mov.u32 %d, 0b11; @%p mov.u32 %d, 010; @%q mov.u32 %d, -1U"""
    check(code, "s32", words, lambda a, b, c: 3 if a < 9 else 8 if b > c else -1)
    check(
        "{ .reg .v2 .u32 %v; mov.v2.u32 %v, {%a, %b}; sub.u32 %d, %v.y, %v.x; } add.u32 %d, %d, WARP_SZ",
        "u32",
        words[:2],
        lambda a, b: b - a + 32,
    )
    code = "{ .reg .v4 .b16 %v; mov.v4.b16 %v, {%a, 2, 3, %b}; mov.b64 %d, %v; }"
    check(code, "u64", ["u16"] * 2, lambda a, b: a | 2 << 16 | 3 << 32 | b << 48)
    code = "st.v4.u8 [%place], {%a, 2, %b, 3}; ld.v2.s16 {_, %d}, [%place]"
    check(code, "u32", ["u16"] * 2, lambda _, b: b % 256 | 3 << 8)
    check("fma.rn.f32 %d, 0f40000000, 1.5e0, -0d3FF0000000000000", "f32", [], lambda: 2)


# Floating point

ROUNDINGS = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def rounded(exact, kind, mode="rn"):
    """A fraction that is not zero, as a float of some type."""
    info = np.finfo(dtype(kind))
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    magnitude = abs(ROUNDINGS[mode](exact / unit) * unit)
    if magnitude > Fraction(float(info.max)):
        magnitude = math.inf if mode in ("rn", "rp" if exact > 0 else "rm") else float(info.max)
    return float(magnitude) if exact > 0 else -float(magnitude)


def flush(x):
    return math.copysign(0.0, x) if abs(x) < 2.0**-126 else x


def saturate(x):
    return min(x, 1.0) if x > 0 else 0.0


def ieee(operation, kind, mode="rn"):
    """A model of an operation that is exact on fractions. Infinities and zeros are left to the host's arithmetic."""

    def model(*operands):
        if all(map(math.isfinite, operands)) and all(operands):
            exact = operation(*map(Fraction, operands))
            return rounded(exact, kind, mode) if exact else -0.0 if mode == "rm" else 0.0
        with np.errstate(all="ignore"):
            result = operation(*map(np.float64, operands))
        is_special = (result == 0 and mode != "rm") or not math.isfinite(result)
        return result if is_special and len(operands) < 3 else None

    return model


def root(x):
    if not isinstance(x, Fraction):
        return np.sqrt(x)
    scaled = int(x * 4**600)
    whole = math.isqrt(scaled)
    return (whole + Fraction(whole * whole != scaled, 2)) / 2**600


@pytest.mark.parametrize("mode", ROUNDINGS)
@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_rounded_arithmetic(kind, mode):
    for name, operation in {"add": operator.add, "mul": operator.mul, "div": operator.truediv}.items():
        check_one(f"{name}.{mode}.{kind}", kind, [kind] * 2, ieee(operation, kind, mode))
    check_one(f"fma.{mode}.{kind}", kind, [kind] * 3, ieee(lambda a, b, c: a * b + c, kind, mode))
    check_one(f"rcp.{mode}.{kind}", kind, [kind], ieee(lambda a: 1 / a, kind, mode))
    check_one(f"sqrt.{mode}.{kind}", kind, [kind], lambda a: math.nan if a < 0 else ieee(root, kind, mode)(a))
    assert 1 + 2.0**-60 * random.random() == 1 == 1 - 2.0**-60 * random.random()  # the host rounds to nearest again


def test_half_precision_arithmetic():
    check_one("sub.f16", "f16", ["f16"] * 2, ieee(operator.sub, "f16"))
    check_one("fma.rn.f16", "f16", ["f16"] * 3, ieee(lambda a, b, c: a * b + c, "f16"))


def test_flushing_saturation_and_signs():
    multiply, pair = ieee(operator.mul, "f32"), ["f32", "f32"]
    check_one("mul.ftz.f32", "f32", pair, lambda a, b: flush(multiply(flush(a), flush(b))))
    check_one("mul.sat.f32", "f32", pair, lambda a, b: saturate(multiply(a, b)))
    check_one("neg.ftz.f32", "f32", ["f32"], lambda a: -flush(a))
    check_one("copysign.f32", "f32", pair, lambda a, b: math.copysign(b, a))
    for name, pick in (("min", min), ("max", max)):

        def extreme(*values):
            return pick((x for x in values if x == x), key=lambda x: (x, math.copysign(1, x)), default=math.nan)

        check_one(f"{name}.f64", "f64", ["f64"] * 2, extreme)
        check_one(f"{name}.NaN.f32", "f32", pair, lambda a, b: extreme(a, b) if a == a and b == b else math.nan)
    check("testp.subnormal.f32 %p, %a; selp.u32 %d, 1, 0, %p", "u32", ["f32"], lambda a: 0 < abs(a) < 2.0**-126)
    check("mul.f32 %d, %a, 0f7FC00001", "u32", ["f32"], lambda _: 0x7FFFFFFF)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("sin", np.sin),
        ("cos", np.cos),
        ("ex2", np.exp2),
        ("lg2", np.log2),
        ("tanh", np.tanh),
        ("rsqrt", lambda x: 1 / np.sqrt(x)),
    ],
)
def test_approximations(name, function):
    with np.errstate(all="ignore"):
        check_one(f"{name}.approx.f32", "f32", ["f32"], lambda a: np.float32(function(np.float64(a))))


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_conversions_that_round(mode):
    def narrow(kind):
        return lambda a: rounded(Fraction(a), kind, mode) if a and math.isfinite(a) else a

    def to_whole(a):
        return math.copysign(ROUNDINGS[mode](a), a) if math.isfinite(a) else a

    for to, source in [
        ("f32", "f64"),
        ("f16", "f32"),
        ("f16", "f64"),
        ("f16", "s32"),
        *itertools.product(["f32", "f64"], ["u32", "s32", "u64", "s64"]),
    ]:
        check_one(f"cvt.{mode}.{to}.{source}", to, [source], narrow(to))
    for source in ("f32", "f64"):
        check_one(f"cvt.{mode}i.{source}.{source}", source, [source], to_whole)
        for to in ("u16", "s32", "u64"):
            check_one(f"cvt.{mode}i.{to}.{source}", to, [source], lambda a: clamp(to_whole(a), to) if a == a else None)


def test_other_conversions():
    for to, source in itertools.permutations(["u8", "s16", "u32", "s64"], 2):
        # The registers are wider than the types.
        check_one(f"cvt.{to}.{source}", "s64", ["s64"], lambda a: wrap(wrap(a, source), to))
        check_one(f"cvt.sat.{to}.{source}", "s64", ["s64"], lambda a: clamp(wrap(a, source), to))
    check_one("cvt.rzi.s32.f32", "s32", ["f32"], lambda a: 0 if a != a else None)
    check_one("cvt.f32.f16", "f32", ["f16"], lambda a: a)
    check_one("cvt.ftz.f64.f32", "f64", ["f32"], flush)
    check_one("cvt.sat.f32.f32", "f32", ["f32"], saturate)
