"""Reads a directive: construct names first, then clauses, whose arguments are Python expressions."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from offramp.compiler.directives.table import TABLES, ClauseRow, ConstructRow, Governs, Table, Takes
from offramp.core.errors import did_you_mean
from offramp.core.standards import Standard

MAX_LENGTH = 10_000
_WORD = re.compile(r"[\s,\\]*(\w+)\s*")
_SAME_OPERATOR = {"-": "+", "&&": "and", "||": "or"}
_SHARING_CLAUSES = ("private", "firstprivate", "shared", "reduction")


class DirectiveError(Exception):
    """`word` is the part of the text to point at."""

    def __init__(self, cause: str, word: str, fix: str) -> None:
        self.cause, self.word, self.fix = cause, word, fix


class Clause(NamedTuple):
    name: str
    modifier: str
    arguments: tuple[ast.expr, ...]


@dataclass(frozen=True)
class Directive:
    standard: Standard
    constructs: tuple[str, ...]
    clauses: tuple[Clause, ...]

    def __str__(self) -> str:
        return " ".join(self.constructs)

    @property
    def rows(self) -> list[ConstructRow]:
        return [TABLES[self.standard].constructs[name] for name in self.constructs]

    @property
    def governs(self) -> Governs:
        return self.rows[-1].governs

    def has(self, *constructs: str) -> bool:
        return any(name in self.constructs for name in constructs)

    def named(self, *names: str) -> list[Clause]:
        return [clause for clause in self.clauses if clause.name in names]

    def variables(self, *clauses: str) -> dict[str, str]:
        """The variables that clauses of these names list, each with its clause's modifier."""
        return {variable_of(item): clause.modifier for clause in self.named(*clauses) for item in clause.arguments}

    @property
    def listed(self) -> dict[str, str]:
        """Every variable that a clause lists."""
        rows = TABLES[self.standard].clauses
        return self.variables(*(name for name, row in rows.items() if row.takes in (Takes.VARIABLES, Takes.SECTIONS)))


def variable_of(item: ast.expr) -> str:
    """The name in `a` or `a[low:high]`; for anything else, nothing."""
    while isinstance(item, ast.Subscript):
        item = item.value
    return item.id if isinstance(item, ast.Name) else ""


def parse(standard: Standard, text: str) -> Directive:
    if len(text) > MAX_LENGTH:
        raise DirectiveError(f"this directive is longer than {MAX_LENGTH} characters", "", "shorten it")
    table = TABLES[standard]
    words = list(_words(text))
    constructs = _take_constructs(standard, words)
    directive = Directive(standard, constructs, tuple(_clause(table, constructs, *word) for word in words))
    _check_clauses_agree(directive)
    return directive


def _words(text: str) -> Iterator[tuple[str, str | None]]:
    """Each word, with the text in the brackets that follow it."""
    position = 0
    while match := _WORD.match(text, position):
        position, arguments = match.end(), None
        if text.startswith("(", position):
            end = _closing_bracket(text, position, match[1])
            position, arguments = end + 1, text[position + 1 : end]
        yield match[1], arguments
    if rest := text[position:].strip():
        raise DirectiveError(f"cannot read {rest!r} in this directive", rest, "write constructs, then clauses")


def _closing_bracket(text: str, opening: int, word: str) -> int:
    depth = 0
    for position in range(opening, len(text)):
        depth += {"(": 1, ")": -1}.get(text[position], 0)
        if depth == 0:
            return position
    raise DirectiveError(f"the bracket after '{word}' is never closed", word, "add the ')'")


def _take_constructs(standard: Standard, words: list[tuple[str, str | None]]) -> tuple[str, ...]:
    table = TABLES[standard]
    unsupported = [name.replace("_", " ") for name in table.unsupported_constructs.split()]
    constructs: list[str] = []
    while words:
        phrases = [" ".join(word for word, _ in words[:count]) for count in (3, 2, 1)]
        name = next((phrase for phrase in phrases if phrase in table.constructs or phrase in unsupported), None)
        if name is None or (constructs and name in table.unsupported_clauses.split()):
            break
        if name in unsupported:
            fix = "docs/directives.md lists the constructs that are"
            raise DirectiveError(f"the {standard.name} construct '{name}' is not supported", name, fix)
        if constructs and name not in table.constructs[constructs[-1]].combines_with.split():
            cause = f"'{name}' cannot follow '{constructs[-1]}' in one directive"
            raise DirectiveError(cause, name, "the full order is 'target teams distribute parallel for simd'")
        if any([words.pop(0)[1] is not None for _ in name.split()]):  # noqa: C419 - every word must be taken
            raise DirectiveError(f"'{name}' takes no arguments", name, "put them in a clause")
        constructs.append(name)
    if not constructs:
        word = words[0][0] if words else ""
        fix = did_you_mean(word, [*table.constructs, *unsupported], "begin with a construct, such as 'parallel for'")
        raise DirectiveError(f"'{word}' is not an {standard.name} construct", word, fix)
    if "distribute" in constructs and constructs[-1] in ("parallel", "loop"):
        raise DirectiveError("'distribute parallel' must go on with 'for'", "parallel", "add 'for'")
    return tuple(constructs)


def _clause(table: Table, constructs: tuple[str, ...], name: str, text: str | None) -> Clause:
    allowed = {clause for construct in constructs for clause in table.constructs[construct].clauses.split()}
    if len(constructs) > 1 and "parallel" in constructs:
        allowed.discard("nowait")
    if name not in allowed:
        raise _unknown_clause(table, constructs, name, sorted(allowed))
    row = table.clauses[name]
    if (row.takes is Takes.NOTHING) != (text is None):
        raise DirectiveError(f"this '{name}' clause is malformed", name, f"write it as in {row.example}")
    if text is None:
        return Clause(name, "", ())
    modifier, text = _split_modifier(name, row, text)
    if name == "if" and modifier and modifier not in constructs:
        raise DirectiveError(f"this directive has no '{modifier}' for 'if' to apply to", name, "drop the modifier")
    return Clause(name, _SAME_OPERATOR.get(modifier, modifier), _arguments(name, row, text))


def _unknown_clause(table: Table, constructs: tuple[str, ...], name: str, allowed: list[str]) -> DirectiveError:
    directive = " ".join(constructs)
    choices = f"'{directive}' takes {', '.join(allowed) or 'no clauses'}"
    if name in table.unsupported_clauses.split():
        return DirectiveError(f"the clause '{name}' is not supported", name, choices)
    if name in table.clauses:
        return DirectiveError(f"the clause '{name}' does not apply to '{directive}'", name, choices)
    spellings = [*allowed, *table.constructs[constructs[-1]].combines_with.split(), *table.unsupported_clauses.split()]
    return DirectiveError(f"'{name}' is not a construct or a clause", name, did_you_mean(name, spellings, choices))


def _split_modifier(name: str, row: ClauseRow, text: str) -> tuple[str, str]:
    head, colon, rest = text.partition(":")
    if not row.modifiers or not colon or "[" in head:
        if row.needs_modifier:
            raise DirectiveError(f"this '{name}' clause has no operator", name, f"write it as in {row.example}")
        return "", text
    modifier = " ".join(head.split())
    if modifier not in row.modifiers:
        fix = did_you_mean(modifier, row.modifiers, f"use one of {' '.join(row.modifiers)}")
        raise DirectiveError(f"'{name}' does not take '{modifier}'", modifier, fix)
    return modifier, rest


def _arguments(name: str, row: ClauseRow, text: str) -> tuple[ast.expr, ...]:
    malformed = DirectiveError(f"cannot read {text.strip()!r} in '{name}'", name, f"write it as in {row.example}")
    try:
        listing = ast.parse(f"[{text}\n]", mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise malformed from None
    items = listing.elts if isinstance(listing, ast.List) else []
    well_formed = {
        Takes.EXPRESSION: len(items) == 1,
        Takes.VARIABLES: all(isinstance(item, ast.Name) for item in items),
        Takes.SECTIONS: all(map(variable_of, items)),
    }
    if not (items and well_formed[row.takes]):
        raise malformed
    return tuple(items)


def _check_clauses_agree(directive: Directive) -> None:
    rows = TABLES[directive.standard].clauses
    seen: set[tuple[str, str]] = set()
    sharing: dict[str, str] = {}
    for name, modifier, arguments in directive.clauses:
        if rows[name].takes in (Takes.EXPRESSION, Takes.NOTHING) and (name, modifier) in seen:
            raise DirectiveError(f"'{name}' is given twice", name, "keep one")
        seen.add((name, modifier))
        for variable in map(variable_of, arguments if name in _SHARING_CLAUSES else ()):
            if variable in sharing:
                raise DirectiveError(f"'{variable}' is in both '{sharing[variable]}' and '{name}'", name, "keep one")
            sharing[variable] = name
    if directive.has("target data") and not directive.named("map"):
        raise DirectiveError("'target data' needs a 'map' clause", "data", f"add one, as in {rows['map'].example}")
