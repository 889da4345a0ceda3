"""Rewrites the tables of docs/gpu.md from the table of intrinsics and the docstrings of `offramp.gpu`."""

import inspect
import re
from collections.abc import Iterable
from pathlib import Path

from offramp import gpu
from offramp.core.intrinsics import INSTRUCTIONS, Instruction
from offramp.core.targets import EVERY_GPU

PAGE = Path(__file__).parents[1] / "docs" / "gpu.md"


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (headings, ["---"] * len(headings), *rows))


def described(name: str) -> list[str]:
    """How a function is called, and what it does."""
    function = getattr(gpu, name)
    parameters = [
        each.name if each.default is each.empty else f"{each.name}={each.default!r}"
        for each in inspect.signature(function).parameters.values()
        if each.kind is not each.KEYWORD_ONLY
    ]
    return [f"`{name}({', '.join(parameters).replace(str(gpu.FULL_MASK), 'FULL_MASK')})`", function.__doc__]


def traits(row: Instruction) -> list[str]:
    """Its opcode, or the register that it reads; its needs; and its marks."""
    opcode, *operands = row.text.rstrip(";").split()
    marks = ["convergent"] * row.convergent + ["side effects"] * row.side_effects
    needs = "" if row.needs == EVERY_GPU else str(row.needs)
    return [f"`{operands[-1] if opcode.startswith('mov') else opcode}`", needs, ", ".join(marks)]


def instructions() -> str:
    """One line for each function, from the first of its rows."""
    first: dict[str, Instruction] = {}
    for row in INSTRUCTIONS.values():
        if row.name:
            first.setdefault(row.name, row)
    lines = (described(name) + traits(row) for name, row in first.items())
    return table(["Function", "Meaning", "PTX", "Needs", "Marks"], lines)


def page_text() -> str:
    tables = {
        "instructions": instructions(),
        "bits": table(["Function", "Meaning"], map(described, ("popc", "clz", "ffs", "brev"))),
        "atomics": table(["Function", "Meaning"], (described(name) for name in gpu.__all__ if "atomic" in name)),
    }
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{tables[match[2]]}\n{match[3]}",
        PAGE.read_text(),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(page_text())
