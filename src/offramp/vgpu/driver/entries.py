"""The table of entry points. A function's annotations say how to read the words that the program passed."""

import ctypes
import functools
import inspect
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NewType, TypeVar

from offramp.vgpu.driver.objects import Caller, Context, Device, Handle, Stream
from offramp.vgpu.driver.status import DriverError, Status, require
from offramp.vgpu.isa.special import Triple

# A plain `int` is a pointer or a size, and a `Triple` is three unsigned arguments.
Int = NewType("Int", int)
Unsigned = NewType("Unsigned", int)

F = TypeVar("F", bound=Callable[..., Any])

_READERS: dict[Any, Callable[[Caller, int], Any]] = {
    int: lambda _, word: word,
    Int: lambda _, word: ctypes.c_int32(word).value,
    Unsigned: lambda _, word: ctypes.c_uint32(word).value,
    str: lambda caller, word: caller.remote.string(word).decode(errors="replace"),
    Device: lambda caller, word: caller.device(ctypes.c_int32(word).value),
    Context: lambda caller, word: caller.process.find(Context, word, Status.INVALID_CONTEXT),
    Stream: Caller.stream,
}


@dataclass(frozen=True)
class Entry:
    function: Callable[..., Any]
    gives: str
    since: int
    needs_init: bool

    @functools.cached_property
    def _kinds(self) -> list[Any]:
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        return [each.annotation for each in parameters if each.default is each.empty]

    def __call__(self, caller: Caller, words: Sequence[int]) -> None:
        require(caller.process.devices or not self.needs_init, Status.NOT_INITIALIZED)
        places = [(code, word) for code, word in zip(self.gives, words, strict=False) if code != "."]
        require(not places or any(place for _, place in places))
        inputs = (word for code, word in zip(self.gives.ljust(len(words), "."), words, strict=True) if code == ".")
        result = self.function(caller, *self._read(caller, inputs))
        for (code, place), value in zip(places, result if len(places) > 1 else [result], strict=False):
            if place:
                caller.remote.write(place, struct.pack(code, value.number if isinstance(value, Handle) else value))

    def _read(self, caller: Caller, words: Iterator[int]) -> Iterator[Any]:
        for kind in self._kinds:
            if kind is Triple:
                yield tuple(_READERS[Unsigned](caller, next(words)) for _ in "xyz")
            else:
                yield (
                    _READERS[kind](caller, next(words)) if kind in _READERS else caller.process.find(kind, next(words))
                )


ENTRIES: dict[str, Entry] = {}


def entry(names: str, gives: str = "", since: int = 0, needs_init: bool = True) -> Callable[[F], F]:
    """Makes a function the meaning of some entry points. Arguments beyond its parameters are ignored.

    `gives` has a `struct` code for each argument that points to a result, and a dot for each other argument before
    one. The function returns those results. `since` is the CUDA version from which a name with a suffix such as
    `_v2` replaces the plain one; it is needed only if their arguments differ.
    """

    def register(function: F) -> F:
        ENTRIES.update(dict.fromkeys(names.split(), Entry(function, gives, since, needs_init)))
        return function

    return register


def constant_name(enumeration: Any, prefix: str, number: int) -> str:
    """The name of one of the API's constants, without its prefix."""
    try:
        return str(enumeration(number).name.removeprefix(prefix))
    except ValueError:
        raise DriverError(Status.INVALID_VALUE) from None
