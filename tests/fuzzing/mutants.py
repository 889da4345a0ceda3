"""Damages valid programs and their directives. What comes of that must be a result or a `CompileError`."""

import contextlib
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
_ODD_TOKENS = (
    "None True 0 -1 1.5 2j 2**70 '' 'é' () (i,i) [i] out table matrix size f len range np math omp ... i[0] out[:] "
    "table[i] out.T np.zeros(3) np.float16 i.real max print lambda:0 *out ** // @ << and not in is if for : , ( )"
).split()
_ODD_STATEMENTS = (
    "return|return i|break|continue|pass|del size|global out|size = out|out = size|i = 0.5|assert size|print(size)|"
    "raise ValueError(size)|omp('barrier')|omp('taskwait')|omp('cancel for')|acc('wait')|acc('update self(out)')|"
    "out = out[1:]|out, spare = spare, out|keys[:] = 0|keys += keys|last += 1|last = out|"
    "f(out, spare, keys, table, bins, 0, 0)"
).split("|")
_ARGUMENTS = (
    "",
    "0",
    "-1",
    "2",
    "size",
    "1.5",
    "out",
    "out[:3]",
    "last",
    "i",
    "+: last",
    "max: out",
    "to: keys",
    "none",
)
_PATIENCE = 1.0  # seconds of CPU time for a call, since a loop may have become endless


def _words(module):
    return sorted(module.TABLE.constructs), sorted(module.TABLE.clauses)


def _mutated_line(rng, line, lines):
    indent = line[: len(line) - len(line.lstrip())]
    if directive := re.search(r"(omp|acc)\('(.*)'\)", line):
        return line.replace(directive[2], _mutated_directive(rng, *directive.groups()))
    tokens = list(_TOKEN.finditer(line))
    token, other = rng.choice(tokens), rng.choice(_TOKEN.findall(rng.choice(lines)))
    standard = rng.choice(["omp", "omp", "acc"])
    construct = rng.choice(_words(openmp if standard == "omp" else openacc)[0])
    return rng.choice(
        [
            *(line[: token.start()] + new + line[token.end() :] for new in (other, other, "", rng.choice(_ODD_TOKENS))),
            f"{indent}{rng.choice(_ODD_STATEMENTS)}\n{line}",
            f"{indent}{rng.choice(lines).strip()}\n{line}",
            f"{indent}with {standard}('{construct}'):\n    {line}",
            "",
        ]
    )


def _mutated_directive(rng, standard, text):
    constructs, clauses = _words(openmp if standard == "omp" else openacc)
    tokens, clause = _TOKEN.findall(text), rng.choice(clauses)
    at = rng.randrange(len(tokens))
    new = rng.choice(["", rng.choice(constructs), rng.choice(tokens), rng.choice(_ODD_TOKENS).replace("'", '"')])
    added = (f"{text} {clause}", f"{text} {clause}({rng.choice(_ARGUMENTS)})")
    return rng.choice([*added, added[1], " ".join([*tokens[:at], new, *tokens[at + 1 :]]), rng.choice(constructs)])


def mutant(program):
    """It differs in a line or two, and is still Python."""
    rng = random.Random(program.seed)
    while True:
        lines = program.source.splitlines()
        weights = [0 if line.startswith(("def f", "@")) else 6 if "('" in line else 1 for line in lines]
        for at in set(rng.choices(range(len(lines)), weights, k=rng.choice([1, 1, 2]))):
            lines[at] = _mutated_line(rng, lines[at], program.source.splitlines())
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
        signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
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
