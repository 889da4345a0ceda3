"""The property that all of NumPy in compiled code is held to: on drawn arrays, it does what NumPy does.

Code is source text over the names in `AXES`, and the integer `n`. Each round draws dtypes and layouts, which cost a
compilation, and then many shapes and contents, which seldom do. NUMPY_ROUNDS=40 searches more widely.
"""

import os
import re
import zlib

import numpy as np
from support import DTYPES, assert_same, copy_of, define, outcome

import offramp

ROUNDS = int(os.environ.get("NUMPY_ROUNDS", "0"))
DRAWS = 7
SIZES = [0, 1, 1, 2, 3, 5, 8, 9, 33, 70, 131]

# The axes of each name. Equal letters have equal sizes, but for one array in ten, which stretches or does not fit.
AXES = {"a": "ij", "b": "ij", "c": "hij", "s": "jk", "u": "i", "v": "j", "w": "j", "z": "", "mask": "ij", "k": "k"}


def _unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def _inside(step, margin):
    def layout(array):
        whole = np.zeros([size * abs(step) + margin for size in array.shape], array.dtype)
        part = whole[(..., *[slice(margin, None)] * array.ndim)][(..., *[slice(None, None, step)] * array.ndim)]
        part[...] = array
        return part

    return layout


LAYOUTS = [
    np.array,
    np.array,
    lambda array: np.array(array, order="F"),
    _inside(1, 2),
    _inside(2, 0),
    _inside(-1, 0),
    _unaligned,
]


def _contents(generator, shape, dtype, are_tame):
    """Tame numbers are small quarters, so that sums of them are exact in any order."""
    if dtype is np.bool_:
        return np.asarray(generator.random(shape) < generator.choice([0.05, 0.5, 0.95]))
    if np.dtype(dtype).kind == "c":
        parts = [_contents(generator, shape, np.finfo(dtype).dtype.type, are_tame) for _ in ("real", "imaginary")]
        return np.stack(parts, -1).view(dtype)[..., 0]
    numbers = generator.integers(-40, 40, shape)
    if np.dtype(dtype).kind != "f":
        ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
        usual = np.asarray(abs(numbers) if np.dtype(dtype).kind == "u" else numbers).astype(dtype)
    else:
        ends, usual = np.array([np.nan, np.inf, -np.inf, 0], dtype), np.asarray(numbers / 4, dtype)
    share = 0 if are_tame else generator.choice([0, 0.01, 0.2])
    return np.where(generator.random(shape) < share, generator.choice(ends, shape), usual)


def _argument(generator, name, sizes, dtype, layout, are_tame):
    if name == "n":
        return int(generator.integers(-3, 7))
    shape = [sizes[letter] for letter in AXES[name]]
    if shape and generator.random() < 0.1:
        shape[generator.integers(len(shape))] = generator.choice([1, 1, 4])
    if name == "k":  # indices, of which a few are out of range
        limit = min(sizes["i"], sizes["j"]) + int(generator.random() < 0.1)
        return layout(generator.integers(-limit, max(limit, 1), shape))
    return layout(_contents(generator, shape, np.bool_ if name == "mask" else dtype, are_tame))


def agrees(code, dtypes=DTYPES, rtol=0.0, are_tame=False, zeros_have_signs=True, rounds=2):
    """Asserts the property of an expression, or of statements that end in ';'."""
    names = [name for name in (*AXES, "n") if re.search(rf"(?<![.\w]){name}\b(?!=)", code)]
    function = define(f"def f({', '.join(names)}): {code if code.endswith(';') else f'return {code}'}")
    generator, compared = np.random.default_rng(zlib.crc32(code.encode())), 0
    for attempt in range(50 * max(ROUNDS, rounds)):
        common = generator.choice(dtypes)
        kinds = [(generator.choice(dtypes) if attempt % 2 else common, generator.choice(LAYOUTS)) for _ in names]
        outcomes = []
        for _ in range(DRAWS):
            sizes = {letter: generator.choice(SIZES[: 5 if letter == "h" else None]) for letter in "hijk"}
            arguments = tuple(
                _argument(generator, x, sizes, *kind, are_tame) for x, kind in zip(names, kinds, strict=True)
            )
            outcomes.append(_compare(function, arguments, rtol, zeros_have_signs))
            if outcomes[-1] is None:
                break
        compared += any(outcomes)
        if compared == max(ROUNDS, rounds):
            return
    raise AssertionError(f"NumPy refuses nearly every draw for {code}")


def _compare(function, arguments, rtol, zeros_have_signs):
    """Gives whether NumPy had a result, or None if it refuses these types, as the compiler then must."""
    ours, theirs = copy_of(arguments), copy_of(arguments)
    expected = outcome(function.py_func, *theirs)
    described = [(x.dtype.name, x.shape, x.strides) if isinstance(x, np.ndarray) else x for x in arguments]
    try:
        result = outcome(function, *ours)
    except offramp.CompileError:
        if isinstance(expected, Exception):
            return None
        raise

    def normal(value):
        if isinstance(value, tuple):
            return tuple(map(normal, value))
        is_float = (
            isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f" and value.ndim + np.isscalar(value)
        )
        return value + 0 if is_float and not zeros_have_signs else value

    try:
        assert_same(normal(result), normal(expected), rtol)
        assert_same(*(normal(tuple(x for x in group if isinstance(x, np.ndarray))) for group in (ours, theirs)), rtol)
    except AssertionError as error:
        error.add_note(f"arguments: {described}")
        raise
    return not isinstance(expected, Exception)
