"""PTX text with numbered operands, as the table of intrinsics and `gpu.asm` write it.

`%0`, `%1`... stand for the results and then the operands. `%%` is a percent sign, and so is `%` before anything but
a digit, so `%laneid` needs no escape.
"""

import itertools
import re
from collections.abc import Callable, Mapping

_PERCENT = re.compile(r"%(%|[0-9]+)")
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_MOST_DIGITS = 9


def with_operands(text: str, spell: Callable[[int], str], percent: str) -> str:
    return _PERCENT.sub(lambda match: percent if match[1] == "%" else spell(int(match[1])), text)


def with_literals(text: str, literals: Mapping[int, int]) -> str:
    """The text with these operands written out, and the rest numbered afresh."""

    def spell(at: int) -> str:
        # The space keeps a literal's digits from joining the number of an operand before it.
        return f" {literals[at]}" if at in literals else f"%{at - sum(gone < at for gone in literals)}"

    return with_operands(text, spell, "%%")


def scoped(text: str) -> str:
    """The text in braces, so that the names that it declares do not clash when an optimiser copies it."""
    return f"{{\n\t{text.strip()}\n\t}}"


def problem_with(text: str, count: int) -> tuple[str, str] | None:
    """What would spoil the code round this text, if it has `count` results and operands; and the fix."""
    if stray := re.search(r"[^ -~\t\r\n]", text):
        return f"holds {stray[0]!r}, but PTX is printable ASCII", "remove that character"
    for number in _PERCENT.findall(text):
        if number != "%" and (len(number) > _MOST_DIGITS or int(number) >= count):
            return (
                f"uses %{number}, but has {count} results and operands",
                "number the results from 0, then the operands",
            )
    code = _COMMENT_OR_STRING.sub(" ", text).strip()
    depths = [0, *itertools.accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", code))]
    if min(depths) < 0 or depths[-1] or "/*" in code or '"' in code:
        return "has an unmatched brace, quote or comment", "close what it opens"
    if code and code[-1] not in ";}:":
        return "does not end its last instruction", "add a ';'"
    return None
