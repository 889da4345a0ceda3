"""Comparing compiled functions with plain Python."""

import itertools
import linecache
import math
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest

import offramp

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float32, np.float64]
DTYPES = [np.bool_, *INTEGERS, *FLOATS]

_file_numbers = itertools.count()


def define(source, **names):
    """The function `f` of some source text, which may use `math`, `np` and offramp's names."""
    source, file = textwrap.dedent(source), f"<generated {next(_file_numbers)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"math": math, "np": np, **{name: getattr(offramp, name) for name in offramp.__all__}, **names}
    exec(compile(source, file, "exec"), namespace)
    return offramp.jit(namespace["f"]) if not isinstance(namespace["f"], offramp.CompiledFunction) else namespace["f"]


def copy_of(argument):
    """A copy that keeps an array's layout."""
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), map(copy_of, argument))
    if not isinstance(argument, np.ndarray):
        return argument
    root = argument.base if isinstance(argument.base, np.ndarray) else argument
    memory = np.frombuffer(bytearray(root.tobytes("A")), np.uint8)
    offset = argument.ctypes.data - root.ctypes.data if argument.size else 0
    duplicate = np.ndarray(argument.shape, argument.dtype, memory, offset, argument.strides)
    duplicate.flags.writeable = argument.flags.writeable
    return duplicate


def outcome(function, *arguments):
    """What a call returns, or the exception that it raises."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*arguments)
        except offramp.CompileError:
            raise
        except Exception as error:
            return error


def assert_same(result, expected, rtol=0.0, types=True):
    if isinstance(expected, Exception) or isinstance(result, Exception):
        assert type(result) is type(expected), f"{result!r} != {expected!r}"
    elif isinstance(expected, tuple):
        assert len(result) == len(expected)
        for pair in zip(result, expected, strict=True):
            assert_same(*pair, rtol, types)
    elif expected is None or isinstance(expected, str):
        assert result == expected
    else:
        if types:
            assert type(result) is type(expected), f"{result!r} != {expected!r}"
            assert np.asarray(result).dtype == np.asarray(expected).dtype
        assert np.shape(result) == np.shape(expected)
        if np.asarray(expected).dtype.names:
            np.testing.assert_array_equal(result, expected)
        elif rtol:
            np.testing.assert_allclose(result, expected, rtol=rtol)
        else:
            np.testing.assert_array_equal(result, expected)
            parts = (np.array([np.real(x), np.imag(x)]) for x in (result, expected))
            assert np.array_equal(*(np.signbit(x) & (x == x) for x in parts))


def check(function, *arguments, rtol=0.0, types=True):
    """Asserts that a function does to copies of the arguments what it does uncompiled. Gives its result."""
    ours, theirs = copy_of(arguments), copy_of(arguments)
    result, expected = outcome(function, *ours), outcome(function.py_func, *theirs)
    assert_same(result, expected, rtol, types)
    if not isinstance(expected, Exception):
        assert_same(*(tuple(x for x in group if isinstance(x, np.ndarray)) for group in (ours, theirs)), rtol)
    return result


def refusal(function, *arguments):
    with pytest.raises(offramp.CompileError) as caught:
        function(*arguments)
    return caught.value


def marked_text(error):
    """The text over a CompileError's carets."""
    *_, line, carets, fix = str(error).splitlines()
    assert fix.startswith("Fix: ")
    return line[carets.index("^") : len(carets)]


def run_command(*command, **settings):
    """Runs a command on the CPU device. Settings in capitals are environment variables, and the rest go to `run`."""
    environment = {name: settings.pop(name) for name in list(settings) if name.isupper()}
    ours = {"PYTHONPATH": str(Path(offramp.__file__).parents[1]), "OFFRAMP_DEVICE": "cpu"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 120, **settings}
    return subprocess.run(command, env=os.environ | ours | environment, **options)


def python(*arguments, **settings):
    return run_command(sys.executable, *arguments, **settings)


def run_ptxas(ptx, arch, *options):
    package = pytest.importorskip("nvidia.cuda_nvcc")
    ptxas = next(Path(folder, "bin", "ptxas") for folder in package.__path__)
    command = [ptxas, *options, f"--gpu-name={arch}", f"--output-file={os.devnull}", "-"]
    return subprocess.run(command, input=ptx, capture_output=True, text=True)


def assemble(ptx, arch):
    """What NVIDIA's assembler reports. It must accept the text."""
    result = run_ptxas(ptx, arch, "--verbose")
    assert result.returncode == 0, result.stderr
    return result.stderr + result.stdout
