"""Files. They are Python's own, on the host, whichever device uses them."""

import io
from collections.abc import Mapping

from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.requests import BINARY_FILE, BYTES, STR, TEXT_FILE, ask
from offramp.compiler.frontend.texts import kind_of
from offramp.compiler.frontend.values import NONE, Static, Value, ValueType
from offramp.compiler.ir.types import BOOL, INT, Pointer
from offramp.core.errors import did_you_mean
from offramp.core.requests import Apply, Held, Purpose


def is_file(value: Value) -> bool:
    return kind_of(value) in (io.TextIOBase, io.IOBase)


def open_file(emit: Emitter, arguments: tuple[Value, ...], keywords: Mapping[str, Value]) -> Value:
    match keywords.get("mode", arguments[1] if len(arguments) > 1 else Static("r")):
        case Static(str(mode)):
            return ask(emit, Apply(open, arguments, keywords), BINARY_FILE if "b" in mode else TEXT_FILE, Purpose.OPEN)
    raise emit.error("a file's mode must be a string that is known at compile time", 'write it like "r" or "wb"')


def call_method(emit: Emitter, name: str, arguments: tuple[Value, ...], keywords: Mapping[str, Value]) -> Value:
    content = STR if kind_of(arguments[0]) is io.TextIOBase else BYTES
    results: dict[str, ValueType] = {
        **dict.fromkeys(("read", "readline"), content),
        **dict.fromkeys(("readinto", "write", "seek", "tell", "truncate"), INT),
        **dict.fromkeys(("flush", "close", "writelines"), NONE),
        **dict.fromkeys(("readable", "writable", "seekable", "isatty"), BOOL),
        "readlines": Pointer(Held(list, content.annotation.kind)),
    }
    if name not in results:
        fix = did_you_mean(name, results, "call it in a @host function")
        raise emit.error(f"the file method '{name}' is not supported", fix)
    purpose = Purpose.OUTPUT if name == "write" else Purpose.SERVICE
    return ask(emit, Apply(name, arguments, keywords), results[name], purpose, writes=name == "readinto")
