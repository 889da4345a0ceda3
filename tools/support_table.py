"""Writes docs/openmp-support.md from the directive table."""

from pathlib import Path

from offramp.compiler.directives.openmp import TABLE

PAGE = Path(__file__).parents[1] / "docs" / "openmp-support.md"
INTRODUCTION = """# OpenMP 5.2 support

`python tools/support_table.py` makes this page from the compiler's own table. A row that *works* does so on every
device. A *hint* is read and checked, and changes no result. One that is *refused* is a `CompileError` that gives the
reason. [Directives](directives.md) explains sharing, mapping and the routines.
"""


def code(words):
    return ", ".join(f"`{word}`" for word in sorted(set(words))).replace("|", "\\|")


def table(title, columns, rows):
    lines = ["| " + " | ".join(row) + " |" for row in (columns, ["---"] * len(columns), *rows)]
    return "\n".join([f"## {title}", "", *lines, ""])


def refusals(reasons):
    by_reason = {reason: [name for name in reasons if reasons[name] == reason] for reason in reasons.values()}
    return [[code(names), reason[0].upper() + reason[1:] + "."] for reason, names in by_reason.items()]


def status(row):
    return "hint" if row.is_hint else "works"


def clause_notes(row):
    words = [word for word in f"{row.flags} {row.modifiers} {row.keywords}".split() if word != "?"]
    return " ".join(filter(None, [words and f"Takes {code(words)}.", row.note]))


def page():
    constructs = [
        [code([name]), status(row), code(row.clauses.split()), code(row.combines_with.split()), row.note]
        for name, row in TABLE.constructs.items()
    ]
    clauses = [[code([row.example]), status(row), clause_notes(row)] for _, row in sorted(TABLE.clauses.items())]
    return "\n".join(
        [
            INTRODUCTION,
            table("Constructs", ["Construct", "Status", "Clauses", "May be followed by", "Notes"], constructs),
            table("Clauses", ["Clause", "Status", "Notes"], clauses),
            table("Refused constructs", ["Construct", "Reason, or what to do"], refusals(TABLE.refused_constructs)),
            table("Refused clauses", ["Clause", "Reason, or what to do"], refusals(TABLE.refused_clauses)),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
