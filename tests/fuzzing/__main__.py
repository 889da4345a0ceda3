"""Compares random programs with plain Python, and prints each one that differs, made small.

PYTHONPATH=tests python -m fuzzing 0 1000                  # each seed in one configuration
PYTHONPATH=tests python -m fuzzing 17 18 --on sm_61 cpu
PYTHONPATH=tests python -m fuzzing 0 1000 --on mutants
"""

import argparse
import faulthandler
import functools
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from fuzzing.mutants import misbehaviour, mutant
from fuzzing.programs import generate
from fuzzing.running import CONFIGURATIONS, difference, usual_configuration
from fuzzing.shrinking import shrink

PATIENCE = 900  # seconds for one program


def _program(seed, configuration):
    return mutant(generate(seed)) if configuration == "mutants" else generate(seed)


def _report(seed, configuration, shrinks):
    faulthandler.enable()
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    program = _program(seed, configuration)
    judge = misbehaviour if configuration == "mutants" else functools.partial(difference, name=configuration)
    found = judge(program)
    if found and shrinks:
        program, found = shrink(program, judge)
    return found and f"{found.kind}\n{found.details}\n{program.source}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--on", nargs="+", choices=[*CONFIGURATIONS, "mutants"])
    parser.add_argument("--whole", action="store_true", help="do not shrink")
    parser.add_argument("--verbose", action="store_true", help="name each run that matches, too")
    options = parser.parse_args()
    runs, failures, worker = Counter(), 0, None
    for seed in range(options.first, options.stop):
        for configuration in options.on or [usual_configuration(generate(seed))]:
            worker = worker or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
            try:
                report = worker.submit(_report, seed, configuration, not options.whole).result()
            except BrokenProcessPool:
                report, worker = f"it crashed or hung\n{_program(seed, configuration).source}", None
            if report or options.verbose:
                print(f"# seed {seed} on {configuration}: {report or 'ok'}", flush=True)
            runs[configuration] += 1
            failures += bool(report)
    print(f"{failures} failures in {dict(runs)}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
