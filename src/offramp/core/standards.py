"""`omp` and `acc`, the names under which users write directives."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import CodeType
from weakref import WeakSet

# OpenACC's `async` arguments. The default queue keeps in order with every other, so it also stands for them all.
EVERY_QUEUE, NO_QUEUE = -1, -2


@dataclass(frozen=True)
class Standard:
    """Called with a directive's text, in a `with` or alone. In code that is not compiled it does nothing."""

    name: str

    def __call__(self, directive: str, /) -> AbstractContextManager[None]:
        return nullcontext()


# The code of each function that has had `@jit`. Run plainly, it works on the host's arrays, so it must move no data.
plain_forms: WeakSet[CodeType] = WeakSet()

omp = Standard("OpenMP")
acc = Standard("OpenACC")
