"""The ways in which contestants are measured. Each checks their results, and yields rows for `report.table`.

A case is a module, the name of a kernel in it, and what else chooses its inputs. `cases` maps labels to cases.
"""

import contextlib
import functools
import math
import tempfile
import time

from reference import agree, race

TINY = 19  # a size at which plain Python runs any of our own kernels


class Measurements:
    def __init__(self, rounds, kernels, disagreements):
        self._rounds, self._kernels, self._disagreements = rounds, kernels, disagreements

    def calls(self, contestants, cases):
        """Milliseconds for a call."""
        present = _present(contestants)
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(contestant.worker()) for contestant in present]
            for label, case in self._chosen(cases).items():
                self._check(label, present, (_result(ask, case) for ask in workers))
                times = race([functools.partial(ask, "turn") for ask in workers], self._rounds)
                yield label, _by_name(contestants, times)

    def compiling(self, contestants, cases):
        """Milliseconds for a first call. Each round is a new process, since compilers remember what they have seen."""
        present, cases = _present(contestants), self._chosen(cases)
        results = {label: {} for label in cases}

        def first_calls(contestant):
            with contestant.worker() as ask:
                ask("warm_up")
                times = []
                for label, case in cases.items():
                    times.append(ask("load", *case))
                    results[label][contestant.name] = ask("result")
                return times

        if not cases:
            return
        first_calls(present[0])  # puts our library in the cache
        best = race([functools.partial(first_calls, contestant) for contestant in present], self._rounds)
        for label, *times in zip(cases, *best, strict=True):
            self._check(label, present, results[label].values())
            yield label, _by_name(contestants, times)

    def starts(self, contestants, cases, is_warm):
        """Milliseconds from the start of a process to its result."""
        present = _present(contestants)
        for label, (_, name) in self._chosen(cases).items():
            with tempfile.TemporaryDirectory() as folder:
                # These runs fill the warm cache, and Python's own of bytecode.
                self._check(label, present, [_start(contestant, name, folder)[0] for contestant in present])

                def turn(contestant, name=name, folder=folder):
                    return _start(contestant, name, folder if is_warm else tempfile.mkdtemp(dir=folder))[1]

                times = race([functools.partial(turn, contestant) for contestant in present], self._rounds)
            yield label, _by_name(contestants, times)

    def growth(self, contestants, cases):
        """Our milliseconds for a call at each case's size and at ten times it, and then our megabytes."""
        ours, *peers = present = _present(contestants)
        for label, (module, name, size) in self._chosen(cases).items():
            with ours.worker() as small, ours.worker() as large, contextlib.ExitStack() as stack:
                checkers = [stack.enter_context(peer.worker()) for peer in peers]
                megabytes = []
                for ask, n in ((small, size), (large, 10 * size)):
                    ask("load", module, name, TINY)
                    idle = ask("peak_megabytes")
                    self._check(label, present, (_result(each, (module, name, n)) for each in (ask, *checkers)))
                    megabytes.append(ask("peak_megabytes") - idle)
                times = race([functools.partial(ask, "turn") for ask in (small, large)], self._rounds)
            yield f"{label}, ms", times
            yield f"{label}, MB", megabytes

    def _chosen(self, cases):
        return {label: case for label, case in cases.items() if not self._kernels or case[1] in self._kernels}

    def _check(self, label, contestants, results):
        results = iter(results)
        ours = next(results)
        for peer, result in zip(contestants[1:], results, strict=True):
            if not agree(result, ours, peer.is_rough):
                self._disagreements.append(f"WRONG: {label}: our result differs from that of {peer.name}")


def _present(contestants):
    return [contestant for contestant in contestants if contestant.python]


def _by_name(contestants, figures):
    """`figures` are of those that are present."""
    figures = iter(figures)
    return {contestant.name: next(figures) if contestant.python else math.nan for contestant in contestants}


def _result(ask, case):
    ask("load", *case)
    return ask("result")


def _start(contestant, name, cache):
    """The result, and the milliseconds until it was printed."""
    script, start = f"start_{contestant.name.lower()}.py", time.perf_counter()
    with contestant.start(script, name, OFFRAMP_CACHE_DIR=cache, NUMBA_CACHE_DIR=cache) as process:
        return float(process.stdout.readline()), 1e3 * (time.perf_counter() - start)
