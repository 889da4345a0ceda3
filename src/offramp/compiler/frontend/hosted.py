"""Calls that Python serves: `@host` functions, `print`, `open`, and the methods of strings and files."""

import inspect
import os
import sys
import time
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any

from offramp.compiler.frontend import files, texts
from offramp.compiler.frontend.emitter import Emitter, Unreachable
from offramp.compiler.frontend.requests import STR, ask, compute, fail
from offramp.compiler.frontend.values import (
    NONE,
    Named,
    Static,
    Value,
    ValueType,
    describe,
    held_by,
    is_named_tuple,
    scalar_type,
    type_of,
)
from offramp.compiler.ir.types import FLOAT, INT, Pointer
from offramp.compiler.ir.values import Const
from offramp.core.errors import did_you_mean
from offramp.core.requests import HOST_MARK, Apply, Held, Purpose, write_line

Arguments = tuple[Value, ...]
Keywords = Mapping[str, Value]

_PRINT_OPTIONS = ("sep", "end", "file", "flush")
_MAKE_TEXT = (str, repr, ascii, format, chr, hex, oct, bin, os.fspath, os.path.join)
_SERVICES: dict[Any, ValueType] = {time.time: FLOAT, time.time_ns: INT, input: STR}
_SERVED = {id(function) for function in (print, open, sys.exit, *_MAKE_TEXT, *_SERVICES)}
_TAKE_ANYTHING = {id(function) for function in (bool, enumerate, zip, reversed, all, any)}
_RESULTS = "return None, bool, int, float, complex, str, bytes, a NumPy scalar type, or a tuple[...] of those"


@dataclass(frozen=True)
class Method:
    """Of a string or a file, which is its first argument."""

    name: str


def has_methods(value: Value) -> bool:
    return bool(held_by(value)) or texts.is_text(value) or files.is_file(value)


def serves(function: Any, arguments: tuple[Any, ...]) -> bool:
    if isinstance(function, Method) or id(function) in _SERVED or _is_marked(function):
        return True
    return bool(arguments) and texts.is_sequence(arguments[0]) and _number_read_by(function) is not None


def _number_read_by(function: Any) -> ValueType | None:
    """The type of what a function gives for a string, if that is a number."""
    if function is len or function is ord:
        return INT
    return scalar_type(function) if isinstance(function, type) else None


def _is_marked(function: Any) -> bool:
    return inspect.isroutine(function) and hasattr(function, HOST_MARK)


def is_marked_method(thing: Any, name: str) -> bool:
    """A bound method is a new object each time, so compiled code keeps the function and passes it the instance."""
    function = inspect.getattr_static(type(thing), name, None)
    return inspect.isfunction(function) and _is_marked(function) and inspect.getattr_static(thing, name) is function


def refuse_handles(emit: Emitter, callee: Static, arguments: tuple[Any, ...]) -> None:
    """Only the user's own functions take strings and files that are not known at compile time."""
    compilable = getattr(callee.value, "__offramp__", None)
    if (
        id(callee.value) in _TAKE_ANYTHING
        or is_named_tuple(callee.value)
        or (compilable and not compilable.options.library)
    ):
        return
    allowed = (str, bytes, list) if callee.value is type or callee.value is isinstance else ()
    for argument in arguments:
        if (held := held_by(argument)) and held.kind not in allowed:
            if inspect.isfunction(callee.value) and not compilable:
                return  # there is a better error for that
            cause = f"{describe(callee)} cannot take {describe(type_of(argument))}"
            raise emit.error(cause, "pass a literal, or call it in a @host function")


def call(emit: Emitter, function: Any, arguments: Arguments, keywords: Keywords) -> Value:
    expression = Apply(function, arguments, keywords)
    if isinstance(function, Method):
        return _call_method(emit, function.name, arguments, keywords)
    if _is_marked(function):
        return _call_users(emit, expression)
    if function is print:
        return _print(emit, arguments, keywords)
    if function is open:
        return files.open_file(emit, arguments, keywords)
    if function is sys.exit:
        fail(emit, Apply(SystemExit, arguments, keywords))
        raise Unreachable
    if function in _SERVICES:
        return ask(emit, expression, _SERVICES[function])
    return compute(emit, expression, _number_read_by(function) or STR)


def _call_method(emit: Emitter, name: str, arguments: Arguments, keywords: Keywords) -> Value:
    if files.is_file(arguments[0]):
        return files.call_method(emit, name, arguments, keywords)
    if texts.is_text(arguments[0]):
        return texts.call_method(emit, name, arguments, keywords)
    cause = f"the method '{name}' of {describe(type_of(arguments[0]))} is not supported"
    raise emit.error(cause, "call it in a @host function")


def _print(emit: Emitter, items: Arguments, options: Keywords) -> Value:
    """The line is written in one piece, so that those of different threads do not mix."""
    for name in options:
        if name not in _PRINT_OPTIONS:
            fix = did_you_mean(name, _PRINT_OPTIONS, f"use {', '.join(_PRINT_OPTIONS)}")
            raise emit.error(f"print has no argument '{name}'", fix)
    separator, end = _option(emit, options, "sep", " "), _option(emit, options, "end", "\n")
    template, shown = "", []
    for position, item in enumerate((*items, end)):
        for piece in (separator, item) if 0 < position < len(items) else (item,):
            if isinstance(piece, Static) and type(piece.value) is str:
                template += texts.escaped(piece.value)
            else:
                template += "{!s}"
                shown.append(piece)
    others = {name: options[name] for name in ("file", "flush") if name in options}
    flush = others.get("flush", NONE)
    may_wait = flush == NONE or (isinstance(flush, Const) and not flush.value)
    expression = Apply(write_line, (Apply("format", (template, *shown)),), others)
    return ask(emit, expression, NONE, Purpose.OUTPUT if may_wait else Purpose.SERVICE)


def _option(emit: Emitter, options: Keywords, name: str, default: str) -> Value:
    value = options.get(name, NONE)
    if value != NONE and texts.kind_of(value) is not str:
        raise emit.error(f"{name} must be None or a string, not {describe(type_of(value))}", "pass a string")
    return Static(default) if value == NONE else value


def _call_users(emit: Emitter, call: Apply) -> Value:
    function = call.function
    assert callable(function)
    name, signature = function.__name__, inspect.signature(function)
    try:
        inspect.signature(function, follow_wrapped=False).bind(*call.arguments, **call.keywords)
    except TypeError as error:
        raise emit.error(f"this call to '{name}' does not fit: {error}", "match its def") from None
    if signature.return_annotation is signature.empty:
        fix = f"say what it returns, as in 'def {name}(...) -> float:' or '-> None:'"
        raise emit.error(f"the @host function '{name}' has no return annotation", fix)
    result = _result_type(emit, function, signature.return_annotation)
    return ask(emit, call, result, Purpose.USER, writes=True)


def _result_type(emit: Emitter, function: Callable[..., Any], annotation: Any) -> ValueType:
    cause = f"the @host function '{function.__name__}' is annotated to return {inspect.formatannotation(annotation)}"
    annotation = annotation.__forward_arg__ if isinstance(annotation, typing.ForwardRef) else annotation
    if isinstance(annotation, str):  # only this one is evaluated, as the parameters' may name anything
        try:
            annotation = eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
        except Exception as error:
            raise emit.error(f"{cause}, which cannot be evaluated: {error}", _RESULTS) from None
    if annotation is None or annotation is NoneType or annotation is typing.NoReturn:
        return NONE
    if annotation is str or annotation is bytes:
        return Pointer(Held(annotation))
    if type(annotation) is tuple or (typing.get_origin(annotation) is tuple and ... not in typing.get_args(annotation)):
        items = annotation if type(annotation) is tuple else typing.get_args(annotation)
        return tuple(_result_type(emit, function, item) for item in items)
    if is_named_tuple(annotation) and len(fields := inspect.get_annotations(annotation)) == len(annotation._fields):
        return Named(annotation, (_result_type(emit, function, field) for field in fields.values()))
    if isinstance(annotation, type) and (scalar := scalar_type(annotation)):
        return scalar
    raise emit.error(f"{cause}, which compiled code cannot take", f"{_RESULTS}; to give an array, fill an argument")
