"""Whole programs for the CPU in the disk cache, so that a later process runs them without importing the compiler.

A record describes all that its code was made from. If something has no description that would mean the same in another
process, the program is not stored; the front end then runs again, and the cache spares only LLVM's work.
"""

import contextlib
import os
import pickle
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from offramp.compiler import units
from offramp.compiler.frontend.captures import ABSENT, Capture, captured, fetch, is_unchanging
from offramp.compiler.frontend.values import Named, Static, ValueType, from_python, is_named_tuple
from offramp.compiler.ir.types import Array, Scalar
from offramp.compiler.ir.values import Const, Var
from offramp.core import cache
from offramp.core.native import Compilable
from offramp.core.standards import Standard
from offramp.runtime.program import Code, Program

if TYPE_CHECKING:
    from offramp.runtime.services import Services

_MAX_RECORDS = 8  # for one function and its types; they differ in captured values


class _Record(NamedTuple):
    captures: list[tuple[int, str, str]]  # the holder's number, the name, and the value's description
    code: Code
    units: dict[str, str]  # for each symbol that the code imports


class _Indescribable(Exception):
    pass


class _Describer:
    """It numbers the places that hold captured values as it meets them, which is in the same order each time."""

    def __init__(self, callee: Compilable, types: tuple[ValueType, ...]) -> None:
        self.holders: list[Any] = []
        self.numbers: dict[int, int] = {}
        self.key = f"{units.fingerprint()} program {self._function(callee)} {self.text(types)}"

    def text(self, value: Any) -> str:
        """Of a value or a type, as the front end has it."""
        match value:
            case tuple() if type(value) is tuple:
                return f"({', '.join(map(self.text, value))})"
            case Named() if is_named_tuple(kind := value.kind):
                items = self.text((tuple(value), from_python(tuple(kind._field_defaults.values()))))
                return f"{self._number(kind)} {kind._fields} {items}"
            case Scalar() | Array():
                return repr(value)
            case Const(number):
                return f"{value.type!r} {np.array(number).tobytes().hex() if isinstance(number, float) else number}"
            case Var():
                return self.text(value.type)
            case Static(thing):
                return "absent" if value == ABSENT else self._object(thing)
        raise _Indescribable

    def _object(self, thing: Any) -> str:
        if thing is None or type(thing) in (str, Standard) or (isinstance(thing, np.dtype) and not thing.metadata):
            return repr(thing)
        if type(thing) is ModuleType:
            return f"module {thing.__name__} {self._number(vars(thing))}"
        home, name = str(getattr(thing, "__module__", "")), str(getattr(thing, "__name__", ""))
        if is_unchanging(home, thing) and getattr(sys.modules.get(home), name, None) is thing:
            return f"{home}.{name}"
        if isinstance(callee := getattr(thing, "__offramp__", None), Compilable) and not callee.options.library:
            defaults = (*(callee.function.__defaults__ or ()), *(callee.function.__kwdefaults__ or {}).items())
            return f"{self._number(thing)} {self._function(callee)} {self.text(from_python(defaults))}"
        raise _Indescribable

    def _function(self, callee: Compilable) -> str:
        function, code = callee.function, callee.function.__code__
        if not callee.source:
            raise _Indescribable
        holders = [self._number(holder) for holder in (function, function.__globals__, *(function.__closure__ or ()))]
        place = f"{code.co_name} {code.co_firstlineno} {code.co_linetable.hex()}"
        return f"{cache.digest(''.join(callee.source))} {place} {callee.options} {holders}"

    def _number(self, holder: Any) -> int:
        if id(holder) not in self.numbers:
            self.numbers[id(holder)] = len(self.holders)
            self.holders.append(holder)
        return self.numbers[id(holder)]


def _records(key: str) -> list[_Record]:
    content = cache.read(key)
    return pickle.loads(content) if content else []


def save(
    callee: Compilable, types: tuple[ValueType, ...], captures: tuple[Capture, ...], code: Code, names: dict[int, str]
) -> None:
    """`names` has those of the units, by their addresses."""
    if not callee.options.cache or not _is_plain(code.result):
        return
    with contextlib.suppress(_Indescribable):
        describer, described = _Describer(callee, types), []
        for holder, name, value in captures:
            if id(holder) not in describer.numbers:
                return
            described.append((describer.numbers[id(holder)], name, describer.text(value)))
        record = _Record(described, code._replace(imports={}), {at: names[unit] for at, unit in code.imports.items()})
        others = [old for old in _records(describer.key) if old.captures != described]
        cache.write(describer.key, pickle.dumps([record, *others][:_MAX_RECORDS]))


def _is_plain(result: ValueType) -> bool:
    if type(result) is tuple:
        return all(map(_is_plain, result))
    return isinstance(result, Scalar | Array) or result == Static(None)


def load(callee: Compilable, types: tuple[ValueType, ...]) -> Program | None:
    if not callee.options.cache or os.environ.get("OFFRAMP_DUMP"):
        return None
    try:
        records = _records(_Describer(callee, types).key)
    except _Indescribable:
        return None
    return next(filter(None, (_restored(record, callee, types) for record in records)), None)


def _restored(record: _Record, callee: Compilable, types: tuple[ValueType, ...]) -> Program | None:
    describer, found = _Describer(callee, types), []
    for number, name, text in record.captures:
        holder = describer.holders[number]
        found.append(Capture(holder, name, captured(fetch(holder, name), name)))
        try:
            if describer.text(found[-1].value) != text:
                return None
        except _Indescribable:
            return None
    imports = {symbol: address for symbol, name in record.units.items() if (address := units.stored_address(name))}
    if len(imports) < len(record.units):
        return None

    def services() -> "Services":
        from offramp.api.compiling import services_again

        return services_again(callee, types, tuple(found))

    return Program(record.code._replace(imports=imports), tuple(found), None, services)
