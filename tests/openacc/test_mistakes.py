"""What is refused, where the error points, and that its fix is in OpenACC's words."""

import textwrap

import numpy as np
import pytest
from support import define, marked_text, refusal

from offramp import acc, jit, omp


@jit
def vector_routine(a):
    acc("routine vector")


@jit
def unmarked_routine(a):
    with acc("loop worker"):
        for j in range(len(a)):
            a[j] = 0


@jit
def in_openmp(a):
    with omp("parallel for"):
        for j in range(len(a)):
            a[j] = 0


@jit
def in_openacc(a):
    with acc("kernels"):
        a[0] = 0


def loop(directive, body, counter="i", name="acc"):
    return f"with {name}({directive!r}):\n  for {counter} in range(1, n):\n{textwrap.indent(body, '    ')}"


def nest(outer, inner, body="a[j] = 0"):
    return loop(f"parallel loop {outer}", loop(f"loop {inner}", body, "j"))


def block(directive, body, name="acc"):
    return f"with {name}({directive!r}):\n{textwrap.indent(body, '  ')}"


CASES = [
    (nest("vector", "gang"), "acc('loop gang')", "a 'gang' loop cannot be inside a 'vector' loop"),
    (nest("gang worker", "worker"), "acc('loop worker')", "a 'worker' loop cannot be inside a 'gang worker' loop"),
    (nest("gang", "gang"), "acc('loop gang')", "a 'gang' loop cannot be inside"),
    (loop("parallel loop vector", "vector_routine(a)"), "vector_routine(a)", "calls a 'vector' routine inside"),
    (loop("serial loop worker", "unmarked_routine(a)"), "unmarked_routine(a)", "calls a 'worker' routine inside"),
    ("acc('routine vector')\n" + loop("loop worker", "pass"), "worker", "above the level of the routine"),
    ("acc('routine gang vector')", "vector", "one level"),
    (block("target", block("parallel", "pass"), "omp"), "parallel", "cannot be nested in OpenMP's 'target'"),
    (block("parallel", loop("loop", "pass"), "omp"), "loop", "cannot be nested in OpenMP's 'parallel'"),
    (block("kernels", block("target", "pass", "omp")), "target", "cannot be nested in OpenACC's 'kernels'"),
    (block("parallel", block("serial", "pass")), "serial", "cannot be nested in 'parallel'"),
    (block("parallel", "acc('update self(a)')"), "update", "cannot be nested in 'parallel'"),
    (block("parallel", "in_openmp(a)"), "in_openmp(a)", "OpenMP's parallel constructs"),
    (block("target", "in_openacc(a)", "omp"), "in_openacc(a)", "inside one of OpenMP's"),
    (block("serial", "in_openacc(a)"), "in_openacc(a)", "inside another"),
    (block("workdistribute", "a[:] = 0", "omp"), "workdistribute", "must be all that its 'teams'"),
    (block("paralel", "pass"), "paralel", "did you mean 'parallel'"),
    (loop("parallel loop seq gang", "pass"), "gang", "cannot go together"),
    (loop("kernels loop firstprivate(s)", "pass"), "firstprivate", "does not apply to 'kernels loop'"),
    (loop("parallel loop vector_length(0)", "pass"), "vector_length", "must be positive"),
    (loop("parallel loop default(none) copy(a)", "a[i] = n"), "default", "'n' is in none"),
    (loop("parallel loop", "break"), "break", "cannot leave"),
    ("acc('cache(nothing[0])')", "nothing", "no variable 'nothing'"),
    # Sharing
    (loop("parallel loop", "s += a[i]"), "s", "'reduction(+: s)' if it is a sum or the like, 'copy(s)'"),
    (block("parallel num_gangs(4) copy(s)", "s += 1"), "s", "several threads update it at once"),
    (loop("parallel loop reduction(+: s)", "s += 1; a[i] = s"), "a[i] = s", "use 'seq'"),
    (block("serial", "s = a[0]"), "s", "'copy(s)' to bring its new value back"),
    (loop("parallel loop copy(s)", "s += a[i]"), "s", "add 'reduction(+: s)'; or use 'atomic'"),
    (loop("kernels loop independent", "s = a[i]"), "s", "depends on the iteration"),
    (loop("parallel loop", "t = 0.0\n" + loop("loop", "t += a[j]", "j")), "t", "reduction(+: t)"),
    (loop("parallel loop", "a[i] = a[i - 1]"), "a[i]", "or add 'seq'"),
    (loop("parallel loop", "a[0] += i"), "a[0] += i", "reduction(+: a)"),
    (loop("parallel loop independent", "a[k[i]] += 1"), "a[k[i]] += 1", "or use 'atomic'"),
    (
        block("parallel num_gangs(4)", loop("loop reduction(+: s)", "s += 1") + "\n" + block("atomic", "a[0] += s")),
        None,
        "gangs cannot wait for each other",
    ),
]


@pytest.mark.parametrize(("body", "marked", "words"), CASES, ids=[case[2] for case in CASES])
def test_refused(body, marked, words):
    source = "def f(a, k, n):\n  s = 0.0\n" + textwrap.indent(body, "  ") + "\n  return s"
    helpers = (vector_routine, unmarked_routine, in_openmp, in_openacc)
    function = define(source, **{helper.__name__: helper for helper in helpers})
    error = refusal(function, np.zeros(9), np.zeros(9, int), 9)
    assert words in str(error) and "shared(" not in error.fix
    assert marked in (None, marked_text(error))
