"""Makes a failing program smaller for as long as it fails in the same way."""

import re
from dataclasses import replace

from fuzzing.values import PYTHON_FLOAT


def shrink(program, judge):
    """The smallest program that was found, and its difference. `judge` gives that of a program."""
    found = judge(program)
    has_shrunk = True
    while has_shrunk:
        has_shrunk = False
        for candidates in (_with_fewer_statements, _with_fewer_clauses, _with_simpler_values):
            tried = 0
            while source := next((text for at, text in enumerate(candidates(program)) if at == tried), None):
                smaller = replace(program, source=source)
                if len(source) < len(program.source) and (same := _failure(smaller, judge, found.kind)):
                    program, found, has_shrunk = smaller, same, True
                else:
                    tried += 1
    return program, found


def _failure(program, judge, kind):
    try:
        found = judge(program)
    except Exception:  # it is no longer a valid program
        return None
    return found if found and found.kind == kind else None


def _indent(line):
    return len(line) - len(line.lstrip())


def _with_fewer_statements(program):
    """Each statement is dropped, or replaced by its body. What would make a race, or an endless loop, stays."""
    lines = program.source.splitlines(keepends=True)
    for start, line in enumerate(lines):
        if re.match(r"@|\s*(omp\(|acc\(|w_\d+ \+= 1$)|    return", line):
            continue
        end = next((at for at in range(start + 1, len(lines)) if _indent(lines[at]) <= _indent(line)), len(lines))
        yield "".join(lines[: start - line.startswith("def")] + lines[end:])
        if line.lstrip().startswith(("if", "for", "while")):
            yield "".join(lines[:start] + [inner[4:] for inner in lines[start + 1 : end]] + lines[end:])


def _with_fewer_clauses(program):
    for clause in re.finditer(r" \w+\([^()']*\)(?=[^'\n]*'\))", program.source):
        yield program.source[: clause.start()] + program.source[clause.end() :]


def _with_simpler_values(program):
    """Each expression gives way to a constant, or to a part of it that has its type."""
    types = program.types_of_texts
    for text in sorted(filter(program.source.__contains__, list(types)), key=len, reverse=True):
        kind = types[text]
        constants = {"bool": ["True", "False"], PYTHON_FLOAT: ["2.5"]}.get(kind, [f"np.{kind}(2)"])
        parts = [part for part in types if part in text and part != text and types[part] == kind]
        for simpler in constants + sorted(parts, key=len)[-2:]:
            for outer in [outer for outer in types if text in outer]:
                types.setdefault(outer.replace(text, simpler), types[outer]) if len(types) < 5000 else None
            yield re.sub(rf"(?<![\w.]){re.escape(text)}(?!\w)", simpler, program.source)
