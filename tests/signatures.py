"""For mypy, which `./run lint` gives this file: `@jit` keeps a signature. It also reports an `ignore` that is idle."""

from typing import assert_type

from offramp import jit


@jit
def scale(x: float, *, by: int = 2) -> float:
    return x * by


@jit(fastmath=True)
def count(x: float) -> int:
    return int(x)


def calls() -> None:
    assert_type(scale(1.0, by=3), float)
    assert_type(scale.py_func(1.0), float)
    assert_type(count(1.0), int)
    scale("1")  # type: ignore[arg-type]
    scale(1.0, times=3)  # type: ignore[call-arg]
    count()  # type: ignore[call-arg]
