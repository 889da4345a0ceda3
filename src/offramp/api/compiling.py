"""Compiles a function for a call. Importing this imports the whole compiler."""

from collections.abc import Iterator
from contextlib import contextmanager

from offramp.api import stored
from offramp.api.strings import Types, count_strings, with_strings
from offramp.compiler import pipeline, units
from offramp.compiler.frontend.captures import Capture
from offramp.compiler.frontend.functions import Translation, translate
from offramp.compiler.passes.requests import needs_invocation
from offramp.core.compiling import room_to_compile
from offramp.core.errors import CompileError, Span
from offramp.core.native import Compilable
from offramp.runtime.accelerator import Accelerator
from offramp.runtime.program import Code, Program
from offramp.runtime.services import Services


@contextmanager
def turn(callee: Compilable) -> Iterator[None]:
    with units.lock, room_to_compile():
        try:
            yield
        except RecursionError:
            place = Span.of(callee.function.__code__)
            raise CompileError("this function is nested too deeply to compile", place, "split it up") from None


def compiled(callee: Compilable, types: Types, device: Accelerator | None) -> tuple[Types, Program]:
    """A program, and the types that it takes, which cover these."""
    with turn(callee):
        general, (function, result, captures) = translate_generally(callee, types)
        gpu_threads = device.resident_threads if device else 0
        compilation = pipeline.HostCompilation(offloads=device is not None, gpu_threads=gpu_threads)
        text, (entry,), imports = compilation.entry_module(function)
        services = Services(compilation.sites, result, device)
        machine_code = compilation.machine.object_code(text, cached=callee.options.cache)
        code = Code(machine_code, entry, imports, result, needs_invocation(function))
        if device is None and general == types and not code.calls_host:
            stored.save(callee, types, captures, code, compilation.units)
        return general, Program(code, captures, device, lambda: services)


def services_again(callee: Compilable, types: Types, captures: tuple[Capture, ...]) -> Services:
    """For a stored program. The compiler numbers its sites in the same way each time."""
    with turn(callee):
        compilation, translation = pipeline.HostCompilation(), translate(callee, types, captures)
        compilation.entry_module(translation.function)
        return Services(compilation.sites, translation.result, None)


def translate_generally(callee: Compilable, types: Types) -> tuple[Types, Translation]:
    """For types that cover these, with as few known strings as will compile."""

    def attempt(are_general: list[bool]) -> tuple[Types, Translation]:
        general = with_strings(types, iter(are_general))
        return general, translate(callee, general)

    count = count_strings(types)
    try:
        return attempt([True] * count)
    except CompileError:
        if not count:
            raise
    are_general = [False] * count
    best = attempt(are_general)
    if count == 1:  # the only other choice has failed
        return best
    for position in range(count):
        try:
            are_general[position] = True
            best = attempt(are_general)
        except CompileError:
            are_general[position] = False
    return best
