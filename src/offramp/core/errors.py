"""The errors that users see, and the source positions that they point to."""

import difflib
import linecache
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple


class Span(NamedTuple):
    """A stretch of one source line. Columns count UTF-8 bytes, as those of Python's `ast` do."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    function: str = ""

    @staticmethod
    def of(code: CodeType) -> "Span":
        """A function's first line."""
        return Span(code.co_filename, code.co_firstlineno)

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def excerpt(self) -> str:
        """The line, with carets under the span."""
        line = linecache.getline(self.file, self.line).rstrip().encode()
        if not line:
            return ""
        before = line[: self.column].decode(errors="replace").lstrip().expandtabs(1)
        marked = line[self.column : self.end_column or None].decode(errors="replace")
        return f"    {line.decode().lstrip().expandtabs(1)}\n    {' ' * len(before)}{'^' * max(len(marked), 1)}"


class CompileError(Exception):
    """A function cannot be compiled. The text gives the place, the cause and the usual fix."""

    def __init__(self, cause: str, span: Span | None = None, fix: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.span = span
        self.fix = fix

    def __str__(self) -> str:
        place = [f'  File "{self.span.file}", line {self.span.line}', self.span.excerpt()] if self.span else []
        return "\n".join(filter(None, [self.cause, *place, self.fix and f"Fix: {self.fix}"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.span, self.fix), self.__dict__


class DeviceError(Exception):
    """A device is absent, out of memory or has failed."""


def did_you_mean(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A fix that names the choice closest to a misspelt word."""
    closest = difflib.get_close_matches(word, list(choices), n=1)
    return f"did you mean '{closest[0]}'?" if closest else otherwise
