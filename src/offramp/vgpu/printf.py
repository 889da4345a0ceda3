"""C's `printf`, as CUDA calls it: the arguments lie one after another in memory, each aligned to its size."""

import re
import struct
from collections.abc import Callable
from typing import Any

from offramp.vgpu.loader.frames import aligned

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh?|ll?|[zjt])?([diouxXcspeEfFgGaA%])")
_INTEGER_CODES = {"hh": "b", "h": "h", None: "i"}  # any other length is 64 bits
_WIDEST_FIELD = 9999


class Formatter:
    """`read(address, size)` gives bytes of the kernel's memory, and `string(address, limit)` a C string."""

    def __init__(
        self, address: int, read: Callable[[int, int], bytes], string: Callable[[int, int | None], str]
    ) -> None:
        self.address = address
        self.read = read
        self.string = string
        self.count = 0  # of the arguments taken

    def format(self, template: str) -> str:
        return _CONVERSION.sub(self._convert, template)

    def _take(self, code: str) -> Any:
        size = max(struct.calcsize(code), 4)  # C widens anything narrower to an int
        start = aligned(self.address, size)
        self.address, self.count = start + size, self.count + 1
        return struct.unpack_from(code, self.read(start, size))[0]

    def _number(self, text: str) -> int:
        return max(min(self._take("i") if text == "*" else int(text or 0), _WIDEST_FIELD), -_WIDEST_FIELD)

    def _convert(self, match: re.Match[str]) -> str:
        flags, width, precision, length, kind = match.groups()
        if kind == "%":
            return "%"
        field = f"%{flags}{self._number(width) or ''}"
        digits = -1 if precision is None else self._number(precision)
        if kind in "cspaA":
            return f"{field}s" % self._text(kind, digits if digits >= 0 else None)
        code = _INTEGER_CODES.get(length, "q")
        value = self._take(code if kind in "di" else code.upper() if kind in "ouxX" else "d")
        return str(f"{field}{f'.{digits}' if digits >= 0 else ''}{kind}" % value).replace("0o", "0")

    def _text(self, kind: str, limit: int | None) -> str:
        if kind == "c":
            return chr(self._take("B"))
        if kind in "aA":
            text = re.sub(r"\.?0*p", "p", self._take("d").hex())
            return text.upper() if kind == "A" else text
        address = self._take("Q")
        return hex(address) if kind == "p" else self.string(address, limit) if address else "(null)"
