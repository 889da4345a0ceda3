"""What `offramp library` offers to other compilers: C's math functions and the portable helpers, in C's terms."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from offramp.core import primitives
from offramp.core.native import Pointer, native
from offramp.core.primitives import copysign, select, trunc
from offramp.devlib import ordered, timing
from offramp.devlib.math import FUNCTIONS
from offramp.devlib.math.representation import frexp, ldexp, modf
from offramp.devlib.math.trigonometric import cos, sin


class Export(NamedTuple):
    names: tuple[str, ...]
    function: Callable[..., Any]  # of the library, or a primitive
    parameters: tuple[Any, ...]


@native(inline=True)
def _round(x: float) -> float:
    """Halves go away from zero."""
    whole = trunc(x)
    return select(abs(x - whole) >= 0.5, whole + copysign(1.0, x), whole)


@native(inline=True)
def _fmin(x: float, y: float) -> float:
    return select((y < x) | (x != x), y, x)


@native(inline=True)
def _fmax(x: float, y: float) -> float:
    return select((y > x) | (x != x), y, x)


@native(inline=True)
def _fdim(x: float, y: float) -> float:
    return select(x <= y, type(x)(0), x - y)


@native(inline=True)
def _ldexp(x: float, exponent: int) -> float:
    return ldexp(x, int(exponent))


@native(inline=True)
def _frexp(x: float, exponent: Pointer[np.int32]) -> float:
    fraction, exponent[0] = frexp(x)
    return fraction


@native(inline=True)
def _modf(x: float, whole: Pointer[float]) -> float:
    fraction, whole[0] = modf(x)
    return fraction


@native(inline=True)
def _sincos(x: float, sine: Pointer[float], cosine: Pointer[float]) -> None:
    sine[0], cosine[0] = sin(x), cos(x)


@native(inline=True)
def _atomic_add(place: Pointer[float], value: float) -> Any:
    return ordered.atomic("add", "relaxed", place, (value,))


@native(inline=True)
def _load_acquire(place: Pointer[int]) -> Any:
    return ordered.atomic("load", "acquire", place, ())


@native(inline=True)
def _store_release(place: Pointer[int], value: int) -> None:
    ordered.atomic("store", "release", place, (value,))


_UNARY = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"

# By C name: the function, and its parameters. x is the float, i an int, and a capital letter a pointer to one.
_LIBM: dict[str, tuple[Callable[..., Any], str]] = {
    **{name: (FUNCTIONS[name], "x") for name in (*_UNARY.split(), "tgamma", "lgamma")},
    **{name: (FUNCTIONS[name], "xx") for name in ("pow", "hypot", "atan2", "fmod", "remainder", "nextafter")},
    **{name: (getattr(primitives, name), "x") for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    "nearbyint": (primitives.rint, "x"),
    "round": (_round, "x"),
    "fabs": (abs, "x"),
    "copysign": (copysign, "xx"),
    "fmin": (_fmin, "xx"),
    "fmax": (_fmax, "xx"),
    "fdim": (_fdim, "xx"),
    "fma": (primitives.fma, "xxx"),
    "ldexp": (_ldexp, "xi"),
    "scalbn": (_ldexp, "xi"),
    "frexp": (_frexp, "xI"),
    "modf": (_modf, "xX"),
    "sincos": (_sincos, "xXX"),
}

_HELPERS: dict[str, tuple[Any, ...]] = {
    "sleep_ns": (timing.sleep, np.int64),
    "perf_counter": (timing.seconds,),
    "perf_counter_ns": (timing.nanoseconds,),
    "atomic_add_f64": (_atomic_add, Pointer[np.float64], np.float64),
    "load_acquire_32": (_load_acquire, Pointer[np.int32]),
    "load_acquire_64": (_load_acquire, Pointer[np.int64]),
    "store_release_32": (_store_release, Pointer[np.int32], np.int32),
    "store_release_64": (_store_release, Pointer[np.int64], np.int64),
}


def exports() -> Iterator[Export]:
    """A math function also has libdevice's name, which is the one that compilers for CUDA call."""
    for suffix, real, pointer in (("f", np.float32, Pointer[np.float32]), ("", np.float64, Pointer[np.float64])):
        types = {"x": real, "X": pointer, "i": np.int32, "I": Pointer[np.int32]}
        for name, (function, letters) in _LIBM.items():
            yield Export((name + suffix, f"__nv_{name}{suffix}"), function, tuple(types[letter] for letter in letters))
    for name, (function, *parameters) in _HELPERS.items():
        yield Export((f"offramp_{name}",), function, tuple(parameters))
