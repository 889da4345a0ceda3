"""Floating-point instructions.

The host's IEEE 754 arithmetic does the work, in the rounding mode that the handler sets. An approximate
instruction gives the correctly rounded result, which is within its documented error but not a real GPU's bits.
"""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from offramp.core.targets import Needs
from offramp.vgpu.isa.lanes import F32, F64, U32, Lanes
from offramp.vgpu.isa.table import FLOATS, Meaning, Row, Spelling

ROUNDING = "rn|rz|rm|rp"
HALF_NEEDS = Needs(53, 42)


def _smallest_normal(a: Lanes) -> float:
    return float(np.finfo(f"f{a.type.size}").smallest_normal)


def flushed(op: Spelling, a: Lanes) -> Lanes:
    """Under `.ftz`, a subnormal number becomes a zero of its sign."""
    if not op.has("ftz") or a.type.kind != "f":
        return a
    return (abs(a) < _smallest_normal(a)).choose(a.like(0.0).call("copysign", a), a)


def finished(op: Spelling, result: Lanes) -> Lanes:
    """A result after `.sat`. Below double precision, a GPU has only one NaN."""
    if op.has("sat"):
        return (result > 0.0).choose(result.minimum(1.0), 0.0)
    if result.type == F64:
        return result
    return result.is_nan().choose((1 << result.type.bits - 1) - 1, result.unsigned()).view(result.type)


def to_half(a: Lanes) -> Lanes:
    """Rounds once. A double goes by way of a float that keeps, in its last bit, whether anything was lost."""
    if a.type == F64:
        nearest = a.to(F32)
        truncated = nearest.unsigned() - (abs(nearest.to(F64)) > abs(a)).to(U32)
        a = (truncated | nearest.to(F64).differs(a).to(U32)).view(F32)
    return a.to(a.type.resized(16))


def _arithmetic(compute: Callable[..., Lanes]) -> Meaning:
    def meaning(op: Spelling, *sources: Lanes) -> Lanes:
        values = [flushed(op, source) for source in sources]
        if sources[0].type.bits == 16:
            return finished(op, flushed(op, to_half(compute(*(value.to(F64) for value in values)))))
        return finished(op, flushed(op, compute(*values)))

    return meaning


def _approximate(compute: Callable[[Lanes], Lanes]) -> Meaning:
    return _arithmetic(lambda a: compute(a.to(F64)).to(a.type))


def _upper_word(compute: Callable[[Lanes], Lanes]) -> Meaning:
    """The coarse double-precision approximations, which read and write only the upper 32 bits."""

    def upper(a: Lanes) -> Lanes:
        return (a.unsigned() & -(1 << 32)).view(F64)

    return _arithmetic(lambda a: upper(compute(upper(a))))


def _reciprocal(a: Lanes) -> Lanes:
    return a.like(1.0) / a


def _root(a: Lanes) -> Lanes:
    return a.call("sqrt")


def _reciprocal_root(a: Lanes) -> Lanes:
    return _reciprocal(_root(a))


def _fast_divide(a: Lanes, b: Lanes) -> Lanes:
    """It multiplies by a reciprocal, which is zero for a huge divisor."""
    return (abs(b) > 2.0**126).choose(a * b.like(0.0).call("copysign", b), a / b)


def extreme(op: Spelling, *sources: Lanes) -> Lanes:
    name = {"min": "minimum", "max": "maximum"}[op.opcode] + ("" if op.has("NaN") else "num")
    values = [flushed(op, abs(source) if op.has("abs") else source) for source in sources]
    result = functools.reduce(lambda a, b: a.call(name, b), values)
    if op.has("xorsign"):
        result = result.call("copysign", (sources[0].unsigned() ^ sources[1].unsigned()).view(result.type))
    return finished(op, result)


_CLASSES: dict[str, Callable[[Lanes], Lanes]] = {
    "finite": lambda a: abs(a) < math.inf,
    "infinite": lambda a: abs(a).equals(math.inf),
    "number": lambda a: ~a.is_nan(),
    "notanumber": lambda a: a.is_nan(),
    "normal": lambda a: (abs(a) < math.inf) & ~_CLASSES["subnormal"](a),  # the ISA counts zero as normal
    "subnormal": lambda a: (abs(a) < _smallest_normal(a)) & a.differs(0.0),
}

_BASIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_FUNCTIONS = {"sin": "sin", "cos": "cos", "lg2": "log2", "ex2": "exp2"}
_fused = _arithmetic(lambda a, b, c: a.call("fma", b, c))


def _basic(op: Spelling, a: Lanes, b: Lanes) -> Lanes | tuple[Lanes, ...]:
    return _arithmetic(_BASIC[op.opcode])(op, a, b)


def _function(op: Spelling, a: Lanes) -> Lanes | tuple[Lanes, ...]:
    return _approximate(lambda wide: wide.call(_FUNCTIONS.get(op.opcode, op.opcode)))(op, a)


def _change_sign(op: Spelling, a: Lanes) -> Lanes:
    return flushed(op, abs(a) if op.opcode == "abs" else -a)


ROWS = [
    Row(f"add|sub|mul {ROUNDING}? ftz? sat?", "f32", "=T T T", _basic),
    Row(f"add|sub|mul {ROUNDING}?", "f64", "=T T T", _basic),
    Row("add|sub|mul rn? ftz? sat?", "f16", "=T T T", _basic, HALF_NEEDS),
    Row(f"fma|mad {ROUNDING} ftz? sat?", "f32", "=T T T T", _fused),
    Row(f"fma|mad {ROUNDING}", "f64", "=T T T T", _fused),
    Row("fma rn ftz? sat?", "f16", "=T T T T", _fused, HALF_NEEDS),
    Row(f"div full|{ROUNDING} ftz?", "f32", "=T T T", _arithmetic(operator.truediv)),
    Row(f"div {ROUNDING}", "f64", "=T T T", _arithmetic(operator.truediv)),
    Row("div approx ftz?", "f32", "=T T T", _arithmetic(_fast_divide)),
    Row(f"rcp approx|{ROUNDING} ftz?", "f32", "=T T", _arithmetic(_reciprocal)),
    Row(f"rcp {ROUNDING} ftz?", "f64", "=T T", _arithmetic(_reciprocal)),
    Row("rcp approx ftz", "f64", "=T T", _upper_word(_reciprocal)),
    Row(f"sqrt approx|{ROUNDING} ftz?", "f32", "=T T", _arithmetic(_root)),
    Row(f"sqrt {ROUNDING}", "f64", "=T T", _arithmetic(_root)),
    Row("rsqrt approx ftz?", "f32", "=T T", _approximate(_reciprocal_root)),
    Row("rsqrt approx", "f64", "=T T", _approximate(_reciprocal_root)),
    Row("rsqrt approx ftz", "f64", "=T T", _upper_word(_reciprocal_root), Needs(20, 40)),
    Row("sin|cos|lg2|ex2 approx ftz?", "f32", "=T T", _function),
    Row("tanh approx", "f16|f32", "=T T", _function, Needs(75, 70)),
    Row("ex2 approx", "f16", "=T T", _function, Needs(75, 70)),
    Row("abs|neg ftz?", "f32", "=T T", _change_sign),
    Row("abs|neg", "f64", "=T T", _change_sign),
    Row("neg ftz?", "f16", "=T T", _change_sign, Needs(53, 60)),
    Row("abs ftz?", "f16", "=T T", _change_sign, Needs(53, 65)),
    Row("copysign", FLOATS, "=T T T", lambda _, sign, magnitude: magnitude.call("copysign", sign)),
    Row("min|max ftz? NaN?", "f32", "=T T T", extreme, modifier_needs={"NaN": Needs(80, 70)}),
    Row("min|max ftz? NaN? xorsign abs", "f32", "=T T T", extreme, Needs(86, 72)),
    Row("min|max ftz? NaN? abs?", "f32", "=T T T T", extreme, Needs(100, 88)),
    Row("min|max ftz? NaN?", "f16", "=T T T", extreme, Needs(80, 70)),
    Row("min|max", "f64", "=T T T", extreme),
    Row(f"testp {'|'.join(_CLASSES)}", FLOATS, "=pred T", lambda op, a: _CLASSES[op.choice(_CLASSES)](a)),
]
