"""Complex numbers and arrays of them, beside Python and NumPy."""

import cmath
import itertools

import numpy as np
import pytest
from numpy_properties import agrees
from support import assert_same, check, define, marked_text, refusal

from offramp import acc, jit, omp

COMPLEXES = [np.complex64, np.complex128]
generator = np.random.default_rng(0)


def numbers(count, dtype=np.complex128):
    return (generator.normal(size=count) + 1j * generator.normal(size=count)).astype(dtype)


@jit
def _halved(z):
    return z / 2


SHIFT = 0.5 - 2j


@jit
def operators(z, w, n):
    total = 0
    for k in range(n):
        total = total * z + k if k % 2 else total - w
    z, w = w, z
    return (
        (z + w, z - n, 2.5 * z, z * w, z / w, n / w, -z, +w, z**2 + SHIFT, total, _halved(z) + SHIFT),
        (z == w, z != z, w == 1, bool(z), z.real, w.imag, z.conjugate(), n.real, n.imag, n.conjugate()),
        (complex(n), complex(z.real, n), np.complex64(z), np.complex128(n), (z, w)[n % 2], sum((z, w)), z if n else 1),
        (isinstance(z, complex), isinstance(z, np.complex64)),
    )


@pytest.mark.parametrize("kind", [complex, np.complex64, np.complex128])
def test_operators_give_the_same_bits_and_types(kind):
    for z, w in [*numbers((20, 2)), (1, -1), (1j, -0.25)]:
        result, expected = (function(kind(z), kind(w), 3) for function in (operators, operators.py_func))
        assert_same(result, expected)


def test_division_by_zero_is_numpys():
    assert_same(define("def f(z, w): return z / w")(1 + 0j, 0j), complex(np.inf, np.nan))


FUNCTIONS = (
    *(np.sqrt, np.exp, np.log, np.log10, np.log2, np.exp2, np.expm1, np.log1p, np.sign, np.reciprocal),
    *(np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh),
    *(np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh),
)


@jit
def tabulate(z, out):
    with omp("target teams distribute parallel for"):
        for i in range(len(z)):
            for row, function in enumerate(FUNCTIONS):
                out[row, i] = function(z[i])


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_functions_are_accurate_on_the_cuts_and_far_out(dtype):
    limits = np.finfo(dtype)
    sizes = [0.0, limits.tiny, 1e-9, 0.5, 1.0, 2.0, 30.0, np.log(limits.max) + 0.2, 1e17, limits.max / 2]
    axis = [sign * size for size in sizes for sign in (1, -1)]
    z = np.array([*itertools.starmap(complex, itertools.product(axis, axis)), *numbers(500)], dtype)
    out = np.zeros((len(FUNCTIONS), len(z)), dtype)
    tabulate(z, out)
    for function, result in zip(FUNCTIONS, out, strict=True):
        with np.errstate(all="ignore"):
            expected = function(z)
            is_plain = function in (np.exp2, np.expm1, np.log1p, np.reciprocal)  # NumPy's formulas lose digits
            judged = np.isfinite(abs(expected)) & ((abs(z) < 5) | (not is_plain))
            allowed = 8 * limits.eps * np.maximum(abs(expected), is_plain) + limits.tiny
            wrong = judged & ~(abs(result - expected) <= allowed)
        assert not wrong.any(), f"{function.__name__} of {z[wrong][:3]}: {result[wrong][:3]}, {expected[wrong][:3]}"


@jit
def with_cmath(z, x):
    return (
        (cmath.sqrt(x), cmath.exp(z), cmath.log(z), cmath.log(z, 3), cmath.sin(z), cmath.acos(z), cmath.atanh(z)),
        (cmath.phase(z), cmath.polar(z), cmath.rect(x, 0.3), abs(z), np.angle(z, deg=True), cmath.pi),
        (z**5, z**-2, z**x, 2**z, pow(z, z), z**0, np.conj(z), np.abs(z), np.real(z), np.imag(x)),
        (cmath.isnan(z), cmath.isinf(z + cmath.infj), cmath.isfinite(z), cmath.isclose(z, z * (1 + 1e-12))),
    )


def test_cmath():
    for z in numbers(10).tolist():
        check(with_cmath, z, -2.5, rtol=1e-14)


@jit
def escape_times(out, left, right):
    with omp("target teams distribute parallel for collapse(2)"):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                c = left + (right - left).real * j / out.shape[1] + 2j * i / out.shape[0]
                z, turns = 0j, 0
                while abs(z) <= 2 and turns < 40:
                    z = z * z + c
                    turns += 1
                out[i, j] = turns


def test_mandelbrot(device):
    arguments = np.zeros((8, 50), np.int32), -2 - 1j, 0.5 + 1j
    check(escape_times, *arguments)
    assert "vectorised:" in escape_times.explain(*arguments).replace("not vectorised", "")


def test_comparing_a_magnitude_is_exact():
    compare = define("def f(z, r): return abs(z) < r, abs(z) <= r, r < abs(z), abs(z) == r, abs(z), abs(z) >= 5")
    for z in [3 + 4j, 0j, 1e200 + 1e200j, 3e-200j, complex(np.inf, np.nan), complex(np.nan, 1), *numbers(30).tolist()]:
        size = compare(z, 0.0)[4]
        for r in map(float, (size, np.nextafter(size, 0), np.nextafter(size, np.inf), -size, 0, np.inf, np.nan)):
            assert compare(z, r)[:4] == (size < r, size <= r, r < size, size == r)
        assert compare(z, 0.0)[5] == (size >= 5)


@jit
def reductions(z, where, bins, spectrum):
    total, product, counted = 0, z[0], 1j
    with omp("target teams distribute parallel for reduction(+: total, spectrum) reduction(*: product) map(counted)"):
        for i in range(len(z)):
            total += z[i] * z[i].conjugate() - z[i]
            product *= z[i] / abs(z[i])
            spectrum[where[i]] += z[i]
            with omp("atomic"):
                bins[where[i]] -= z[i] * 2
            with omp("atomic"):
                counted += z[i]
    return total, product, counted


def test_reductions_and_atomics(device):
    dtype = np.complex64 if device == "vgpu:sm_61" else np.complex128
    sums = np.ones(5, dtype)
    check(reductions, numbers(150, dtype), generator.integers(0, 5, 150), sums, sums, rtol=np.finfo(dtype).eps * 500)


@jit
def rows(out, z, scale):
    with omp("target teams distribute parallel for"):
        for i in range(len(z)):
            out[i] = (z[i] - z[i].mean()) * scale
            out[i].imag += np.vdot(z[i], z[i]).real
            out.real[i, 0] = z.imag[i, 1]


def test_whole_arrays_in_a_region(device):
    check(rows, np.zeros((5, 19), complex), numbers((5, 19), np.complex64), np.complex64(2j), rtol=1e-5)


@jit
def with_openacc(z):
    total = 0j
    with acc("kernels"):
        z[:] = z[::-1] * 1j
        for i in range(len(z)):
            total += z[i]
    return total


def test_openacc(device):
    check(with_openacc, numbers(50), rtol=1e-12)


def test_parts_are_views():
    z = numbers((3, 4))
    real, imaginary, floats = define("def f(z): return z.real, np.imag(z), z.view(np.float64)")(z)
    for result, expected in ((real, z.real), (imaginary, z.imag), (floats, z.view(np.float64))):
        assert result.__array_interface__ == expected.__array_interface__


@pytest.mark.parametrize(
    "code",
    [
        "a * b - v, a / (1 + 2j), -a.conj(), a == b, (a * n).real, a.imag, np.where(mask, a, 1j)",
        "a.sum(), a.sum(axis=0), np.cumsum(v), a.mean(axis=1), a.any(), np.count_nonzero(v)",
        "a @ s, np.vdot(v, w), np.linalg.norm(v), v.std(), abs(a), np.angle(v), v[:4].prod()",
        "a[mask], np.concatenate((v, w * 1j)), v.astype(np.complex64), np.round(v, 1), np.full(3, 2j), v[k]",
        "a[1:] += a[:-1] * 2; a.real = w.imag; v[::-1] = v;",
    ],
)
def test_against_numpy(code):
    agrees(code, COMPLEXES, rtol=1e-5, are_tame=True, zeros_have_signs=False, rounds=1)


def test_a_large_product_goes_to_blas():
    check(define("def f(a, b): return a @ b.conj().T"), numbers((70, 70)), numbers((70, 70)), rtol=1e-12)


def test_print(capsys):
    define("def f(z, a): print(z, f'{z * 2:.1f}', a[0], complex(z.real, 1))")(1 - 2j, np.ones(1, np.complex64))
    assert capsys.readouterr().out == "(1-2j) 2.0-4.0j (1+0j) (1+1j)\n"


@pytest.mark.parametrize(
    ("code", "marked", "advice"),
    [
        ("return z[0] < 1", "z[0] < 1", "abs"),
        ("return math.exp(z[0])", "math.exp(z[0])", "cmath"),
        ("return z[0] // 2", "z[0] // 2", "not defined for complex"),
        ("x[0] = z[0]", "x[0]", ".real"),
        ("return float(z[0])", "float(z[0])", ".real"),
        ("return z.max()", "z.max()", "real numbers"),
        ("return np.sort(z)", "np.sort(z)", "real number"),
        ("x += z", "x += z", "astype"),
        ("with omp('parallel for reduction(max: z)'):\n  for i in range(9): z[0] += i", "z", "'+' or '*'"),
        ("with omp('atomic'):\n  z[0] *= 2", "atomic", "critical"),
        ("with omp('parallel for'):\n  for i in range(9): z[0] += i", "z[0] += i", "reduction(+: z)"),
    ],
)
def test_refusals(code, marked, advice):
    error = refusal(define(f"def f(z, x):\n {code}"), numbers(3), np.zeros(3))
    assert marked_text(error) == marked
    assert advice in str(error)
