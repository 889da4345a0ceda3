"""Damages valid programs and their directives. What comes of that must be a result or a `CompileError`."""

import contextlib
import itertools
import random
import re
import signal
import traceback
import warnings
from dataclasses import replace

import offramp
from fuzzing import inputs
from fuzzing.running import Difference, compiled
from offramp.compiler.directives import openacc, openmp

_TOKEN = re.compile(r"\w+|[-+*/%&|^<>=!~]+|\S")
_OPERAND = re.compile(r"(?<![\w.'])(?:\w+\[[^][]*\]|\d+(?:\.\d+)?|[a-z]_\d+|size|shift|last|out|[ijk])(?![\w(])")
_OPERATOR = re.compile(r"(?<= )(?:[-+*/%&|^<>]+|[<>=!]=|and|or)(?==? )")
_DIRECTIVE = re.compile(r"(omp|acc)\('(.*)'\)")
# fmt: off
_VALUES = (
    "None", "True", "0", "-1", "1.5", "2j", "2**63", "-2**63", "'é'", "()", "(size, 1)", "[size]", "out", "bins",
    "size", "bins[1:3]", "bins[::-1]", "out[None]", "np.zeros(3)", "np.ones((2, 2))", "np.float16(size)",
    "np.uint64(shift)", "len(out)", "bins.sum()", "max", "np", "...", "math.nan", "omp_get_thread_num()",
    "np.complex64(size)", "matrix.T", "sum(x for x in bins)", "(lambda x: x + size)(1)", "str(size)", "bins > 1",
    "bins[bins > 1]", "range(size)",
)
_OPERATORS = (
    "+", "-", "*", "/", "//", "%", "**", "@", "<<", ">>", "&", "|", "^", "<", "==", "and", "or", "in", "is", ",",
)
_STATEMENTS = (
    "return", "return size", "break", "continue", "pass", "del size", "size = out", "size = 0.5", "i = 0",
    "assert size", "print(size, out[0])", "raise ValueError(size)", "omp('barrier')", "omp('taskwait')",
    "omp('cancel for')", "acc('wait')", "acc('update self(out)')", "out = out[1:]", "out, spare = spare, out",
    "bins[:] = 0", "bins += bins", "shift += 1", "out = np.zeros(700)", "bins.sort()", "while size: pass",
    "if size: unset = 1", "size += unset",
)
# fmt: on
_PATIENCE = 1.0  # seconds of CPU time for a call, since a loop may have become endless


def _with_one_replaced(rng, pattern, text, choices):
    old = rng.choice([*pattern.finditer(text)] or [None])
    return text[: old.start()] + rng.choice(choices) + text[old.end() :] if old else text


def _mutate(rng, lines, at):
    line, source = lines[at], "\n".join(lines)
    indent, operands = line[: len(line) - len(line.lstrip())], _OPERAND.findall(source)
    if directive := _DIRECTIVE.search(line):
        lines[at] = line.replace(directive[2], _mutated_directive(rng, *directive.groups(), operands))
    elif rng.random() < 0.25:
        standard = rng.choice(["omp", "omp", "acc"])
        text = _mutated_directive(rng, standard, "", operands)
        inner = itertools.takewhile(lambda later: later.startswith(indent + " "), lines[at + 1 :])
        suite = [line, *inner]
        lines[at : at + len(suite)] = [f"{indent}with {standard}('{text}'):", *("    " + part for part in suite)]
    else:
        changes = [
            *(_with_one_replaced(rng, _OPERAND, line, choices) for choices in (_VALUES, _VALUES, operands)),
            _with_one_replaced(rng, _OPERATOR, line, _OPERATORS),
            _with_one_replaced(rng, _TOKEN, line, ["", *_TOKEN.findall(source)]),
            f"{indent}{rng.choice(_STATEMENTS)}\n{line}",
            f"{indent}{rng.choice(lines).strip()}\n{line}",
        ]
        lines[at] = rng.choice(changes)


def _mutated_directive(rng, standard, text, operands):
    """Mostly one that the parser takes, so that later stages meet it."""
    table = (openmp if standard == "omp" else openacc).TABLE
    if not text or rng.random() < 0.25:
        text = rng.choice(sorted(table.constructs))
        while rng.random() < 0.5 and (following := table.constructs.get(text.split()[-1])) and following.combines_with:
            text += " " + rng.choice(following.combines_with.split())
    elif rng.random() < 0.2:
        return _with_one_replaced(rng, _TOKEN, text, ["", *_OPERATORS, *table.clauses, *_TOKEN.findall(text)])
    rows = [row for name, row in table.constructs.items() if re.search(rf"\b{name}\b", text)]
    allowed = [name for row in rows for name in row.clauses.split() if name in table.clauses]
    for name in rng.choices(allowed, k=rng.choice([0, 1, 1, 2])) if allowed else ():
        row = table.clauses[name]
        names = [operand for operand in operands if operand.isidentifier()]
        argument = rng.choice([*rng.choices(names, k=4), rng.choice(operands), rng.choice(_VALUES).replace("'", '"')])
        argument = rng.choice(row.keywords.split() or [argument])
        modifier = f"{rng.choice(row.modifiers.split())}: " if row.modifiers and rng.random() < 0.8 else ""
        text += f" {name}({modifier}{argument})" if row.example else f" {name}"
    return text


def mutant(program):
    """It differs in a line or two, and is still Python."""
    rng = random.Random(program.seed)
    while True:
        lines = program.source.splitlines()
        for _ in range(rng.choice([1, 1, 2])):
            weights = [0 if line.startswith(("def", "@")) else 6 if "('" in line else 1 for line in lines]
            _mutate(rng, lines, *rng.choices(range(len(lines)), weights))
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compiled(changed := replace(program, source="\n".join(lines) + "\n"))
            return changed


def _time_out(*_):
    raise TimeoutError


def misbehaviour(program):
    """None if the compiler takes it or refuses it properly, and any exception from running it names its line."""
    function, arguments = compiled(program), inputs.arguments(program, 0)
    handler = signal.signal(signal.SIGVTALRM, _time_out)
    try:
        function.ptx(*arguments, arch="sm_61", opt=0) if program.seed % 2 else function.llvm(
            *arguments, arch="cpu", opt=0
        )
    except offramp.CompileError as error:
        return None if error.span and error.span.file.startswith("<generated") else Difference("no place", str(error))
    except Exception as error:
        return Difference(
            f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}", traceback.format_exc(-4)
        )
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE, _PATIENCE)  # again, if a finalizer swallows the error
        with offramp.device("cpu"), contextlib.redirect_stdout(None):
            function(*arguments) if program.seed % 4 == 0 else None
    except (TimeoutError, offramp.CompileError):
        pass
    except Exception as error:
        if not traceback.extract_tb(error.__traceback__)[-1].filename.startswith("<generated"):
            return Difference(f"{type(error).__name__} at run time", traceback.format_exc(-4))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    return None
