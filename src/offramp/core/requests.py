"""What compiled code asks of Python: an expression, whose leaves are constants and values that the code sends.

The host evaluates it, so text, files and exceptions are exactly Python's. All this is plain data.
"""

import enum
import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

HOST_MARK = "__offramp_host__"  # the attribute that `@host` sets


class Held(NamedTuple):
    """The annotation of a pointer that stands for an object on the host. It is null for an empty one."""

    kind: type  # str, bytes, list, os.PathLike, io.TextIOBase, or io.IOBase for a binary file
    item: type | None = None  # of a list
    is_argument: bool = False  # a string that the function can be compiled for, if it must know it

    @property
    def is_file(self) -> bool:
        return issubclass(self.kind, io.IOBase)

    @property
    def description(self) -> str:
        names: dict[type, str] = {
            str: "a string",
            bytes: "a bytes object",
            list: "a list of strings",
            io.TextIOBase: "a text file",
        }
        return names.get(self.kind, "a binary file" if self.is_file else "a path")

    @property
    def empty(self) -> Any:
        return self.kind() if self.kind in (str, bytes, list) else None


@dataclass(frozen=True)
class StandardStream:
    """`sys.stdout` or one of its kin, whatever that is at the time of use."""

    name: str

    def get(self) -> Any:
        return getattr(sys, self.name)


STANDARD_STREAMS = {name: StandardStream(name) for name in ("stdin", "stdout", "stderr")}


def held_as(thing: Any) -> Held | None:
    """How compiled code would refer to an object at run time, if it can."""
    if isinstance(thing, StandardStream):
        return Held(io.TextIOBase)
    if isinstance(thing, enum.Enum):
        return None
    kinds = (str, bytes, os.PathLike, io.TextIOBase, io.IOBase)
    return next((Held(kind) for kind in kinds if isinstance(thing, kind)), None)


@dataclass(frozen=True)
class Slot:
    """The next value that compiled code sends."""

    type: Any  # the IR's
    is_written: bool = False  # an array whose changes come back


@dataclass(frozen=True)
class Apply:
    """A call. A string in place of the function names a method of the first argument."""

    function: Callable[..., Any] | str
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)


class Purpose(enum.Enum):
    COMPUTE = enum.auto()  # has no effect, so it may become part of the request that uses its result
    OUTPUT = enum.auto()  # may be served later, in order, if nothing needs its result
    OPEN = enum.auto()  # gives a file, which is closed when the call ends
    SERVICE = enum.auto()
    USER = enum.auto()  # runs a `@host` function


@dataclass(frozen=True, eq=False)
class Request:
    """Of a `Callback`; or of a `Check`, and then the expression gives the exception."""

    expression: Any  # an `Apply`, a `Slot`, a tuple of expressions, or a constant
    purpose: Purpose
    slots: tuple[Slot, ...]  # in the order of evaluation
    result: Any = None  # an IR type, None, or a tuple of results
    is_in_region: bool = False  # whether or not that starts threads
    names_place: bool = True  # an exception gets a note with the team and the thread
    releases: int = 0  # how many more operands follow: earlier results that nothing refers to any longer


def write_line(text: str, file: Any = None, flush: object = False) -> None:
    """As `print`, of one piece of text."""
    if file is not None or (file := sys.stdout) is not None:
        file.write(text)
        if flush:
            file.flush()


def throw(error: BaseException | type[BaseException]) -> NoReturn:
    raise error


def caused_by(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error


def from_parts(dtype: np.dtype[Any], layout: Sequence[tuple[int, np.dtype[Any]]], *parts: Any) -> Any:
    """A complex number, a float16 or a record, from the numbers at these offsets."""
    memory = np.zeros(1, dtype)
    for (offset, kind), part in zip(layout, parts, strict=True):
        np.ndarray((), kind, memory, offset)[()] = part
    return memory[0]
