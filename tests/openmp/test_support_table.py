import ast
import re
from pathlib import Path

import support_table
from support import define, refusal
from support_table import TABLE

import offramp

ROOT = Path(__file__).parents[2]


def test_the_page_is_current():
    assert support_table.PAGE.read_text(encoding="utf-8") == support_table.page()


def test_every_row_is_in_some_tests_directive():
    files = [ROOT / "tests" / "test_directives.py", *Path(__file__).parent.glob("test_*.py")]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    strings = " ".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    assert [name for name in (*TABLE.constructs, *TABLE.clauses) if not re.search(rf"\b{name}\b", strings)] == []


def test_what_is_refused_says_why():
    for name, reason in TABLE.refused_constructs.items():
        assert refusal(define(f"def f(): omp({name!r})")).fix == reason
    for name, reason in TABLE.refused_clauses.items():
        assert refusal(define(f"def f(): omp('barrier {name}')")).fix == reason


def test_every_routine_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("directives.md", "gpu.md"))
    assert [
        name for name in offramp.__all__ if name.startswith("omp") and re.sub("_[xyz]$", "", name) not in manual
    ] == []
