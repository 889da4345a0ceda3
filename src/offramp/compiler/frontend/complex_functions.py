"""`complex`, `cmath`, and what NumPy's functions do with complex numbers."""

import cmath
import functools
from typing import Any

import numpy as np

from offramp.compiler.frontend import complexes, conversions, operators
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.registry import handler_for, implements, on_complex
from offramp.compiler.frontend.values import Value, from_python
from offramp.compiler.ir.types import BOOL, COMPLEX, FLOAT, Scalar
from offramp.compiler.ir.values import FALSE, ZERO, Expr, components, compound, constant, convert, op, select
from offramp.devlib.math import complexes as library

_IN_BOTH = ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_INVERSES = ("asin", "acos", "atan", "asinh", "acosh", "atanh")
_IN_NUMPY = ("log2", "log1p", "exp2", "expm1", "sign")


def _apply(function: Any, emit: Emitter, *numbers: Value) -> Expr:
    """Of a function that has a handler for real numbers."""
    handler = handler_for(function)
    assert handler
    return emit.any_number(handler(emit, *numbers), "the result")


def _construct(kind: Scalar, emit: Emitter, real: Value = ZERO, imag: Value | None = None) -> Expr:
    if imag is None:
        return conversions.cast(emit, emit.any_number(real, "the argument"), kind)
    return compound(kind, [conversions.cast(emit, emit.number(x, "each part"), kind.real) for x in (real, imag)])


implements(complex)(functools.partial(_construct, COMPLEX))
implements(np.complex64)(functools.partial(_construct, Scalar("c", 64)))
implements(np.complex128)(functools.partial(_construct, COMPLEX.strong))


def real_part(emit: Emitter, z: Value) -> Expr:
    number = emit.any_number(z, "the argument")
    return components(number)[0] if number.type.kind == "c" else number


def imaginary_part(emit: Emitter, z: Value) -> Expr:
    number = emit.any_number(z, "the argument")
    return components(number)[1] if number.type.kind == "c" else constant(0, number.type)


@implements(complex.conjugate)
def conjugate(emit: Emitter, z: Value, /) -> Expr:
    number = emit.any_number(z, "the argument")
    return compound(number.type, [real_part(emit, z), -imaginary_part(emit, z)]) if number.type.kind == "c" else number


def _in_numpy(emit: Emitter, z: Value) -> Expr:
    number = emit.any_number(z, "the argument")
    return convert(number, number.scalar.strong)


def _in_python(emit: Emitter, z: Value) -> Expr:
    """`cmath` gives Python's complex, except that single precision stays single, as it does in `math`."""
    number = emit.any_number(z, "the argument")
    is_single = number.type.kind in "fc" and number.scalar.real.bits == 32
    return conversions.cast(emit, number, Scalar("c", 64) if is_single else COMPLEX)


def _elementary(name: str, is_numpy: bool, emit: Emitter, z: Value, /) -> Expr:
    return complexes.call(emit, getattr(library, name), (_in_numpy if is_numpy else _in_python)(emit, z))


for _name in (*_IN_BOTH, *_INVERSES, *_IN_NUMPY):
    on_complex(getattr(np, f"arc{_name[1:]}" if _name in _INVERSES else _name))(
        functools.partial(_elementary, _name, True)
    )
    if _name not in _IN_NUMPY:
        implements(getattr(cmath, _name))(functools.partial(_elementary, _name, False))


@implements(cmath.log)
def _log(emit: Emitter, z: Value, base: Value | None = None, /) -> Expr:
    natural = _elementary("log", False, emit, z)
    return natural if base is None else operators.arithmetic(emit, "/", natural, _log(emit, base))


implements(np.real)(lambda emit, val: real_part(emit, val))
implements(np.imag)(lambda emit, val: imaginary_part(emit, val))
implements(np.conjugate)(lambda emit, x, /: conjugate(emit, _in_numpy(emit, x)))
on_complex(abs)(lambda emit, x, /: complexes.magnitude(emit, x))
on_complex(np.absolute)(lambda emit, x, /: complexes.magnitude(emit, _in_numpy(emit, x)))
on_complex(np.rint)(lambda emit, x, /: compound(x.scalar.strong, [op("rint", part) for part in components(x)]))


@implements(np.angle)
def angle(emit: Emitter, z: Value, deg: Value = FALSE) -> Expr:
    number = _in_numpy(emit, z)
    radians = emit.once(_apply(np.arctan2, emit, imaginary_part(emit, number), real_part(emit, number)))
    return select(conversions.truth(emit, deg), radians * (180 / np.pi), radians)


@implements(cmath.phase)
def _phase(emit: Emitter, z: Value, /) -> Expr:
    number = _in_python(emit, z)
    return convert(angle(emit, number), number.scalar.real)


@implements(cmath.polar)
def _polar(emit: Emitter, z: Value, /) -> Value:
    number = emit.once(_in_python(emit, z))
    return complexes.magnitude(emit, number), _phase(emit, number)


@implements(cmath.rect)
def _rect(emit: Emitter, r: Value, phi: Value, /) -> Expr:
    given = conversions.promoted(emit, [emit.number(x, "the argument") for x in (r, phi)])
    kind = _in_python(emit, given[0]).scalar
    radius, turn = (emit.once(convert(x, kind.real.strong)) for x in given)
    cosine, sine = (_apply(function, emit, turn) for function in (np.cos, np.sin))
    return compound(kind, [radius * cosine, radius * sine])


def _classify(test: np.ufunc, kind: Scalar, emit: Emitter, z: Value, /) -> Expr:
    number = emit.once(emit.any_number(z, "the argument"))
    answers = (_apply(test, emit, part(emit, number)) for part in (real_part, imaginary_part))
    return convert(op("and" if test is np.isfinite else "or", *answers), kind)


for _name in ("isnan", "isinf", "isfinite"):
    implements(getattr(cmath, _name))(functools.partial(_classify, getattr(np, _name), BOOL))
    on_complex(getattr(np, _name))(functools.partial(_classify, getattr(np, _name), BOOL.strong))

_RELATIVE = from_python(1e-9)


@implements(cmath.isclose)
def _is_close(emit: Emitter, a: Value, b: Value, *, rel_tol: Value = _RELATIVE, abs_tol: Value = ZERO) -> Expr:
    numbers = (conversions.cast(emit, emit.any_number(z, "the argument"), COMPLEX) for z in (a, b))
    tolerances = (conversions.cast(emit, emit.number(x, "a tolerance"), FLOAT) for x in (rel_tol, abs_tol))
    return convert(emit.compute(library.is_close, *numbers, *tolerances), BOOL)
