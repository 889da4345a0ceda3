"""The functions that are written in NumPy's others, beside NumPy's own."""

import numpy as np
import pytest
from numpy_properties import agrees
from support import FLOATS, check, define, marked_text, refusal

from offramp import DeviceError, jit, omp

generator = np.random.default_rng(0)


@pytest.mark.parametrize(
    "code",
    [
        "np.interp(a, (-3, 0, 0.5, 4), (1, 9, 2, n), right=9), np.polyval((1, -2.0), v), np.digitize(u, (-1, 2))",
        "np.histogram(a, n), np.histogram(v, (-5, 0, 0.25, 9), weights=w), np.percentile(a, 30, axis=1)",
        "np.gradient(a, 0.5), np.trapezoid(a, v), np.correlate(u, v, 'same'), np.isin(a, v)",
        "np.pad(a, ((n, 1), (2, 9)), 'reflect'), np.pad(v, 9, 'symmetric'), np.rot90(a, n), np.delete(v, n)",
        "np.einsum('ij,j', a, v), np.tensordot(a, a, (0, 0)), a.sum(0, where=v > 0), np.add(v, 1, a, where=a < 0)",
    ],
)
def test_against_numpy(code):
    agrees(code, [*FLOATS, np.int64], rtol=1e-5, are_tame=True, zeros_have_signs=False, rounds=1)


@pytest.mark.parametrize(
    "code",
    [
        "np.pad(a, 2, 'edge'), np.pad(a[0], 7, 'wrap'), np.kron(a, a), np.argwhere(a > 0), np.triu_indices(n, 1)",
        "np.unravel_index(n, a.shape), a[np.ix_([0, 1], a[0] > 0)], np.dstack((a, a)), np.atleast_2d(n), np.sinc(a)",
        "np.hanning(n), np.logspace(0, 1, n), np.quantile(a, [0.1, 1]), np.nanstd(a), np.corrcoef(a), np.cov(a[0])",
        "np.fft.ifft(a, axis=0), np.fft.irfft(np.fft.rfft(a), n), np.fft.fftshift(np.fft.fft2(a)), np.fft.fftfreq(n)",
        "np.linalg.eigh(a).eigenvalues, np.linalg.svd(a[1:], full_matrices=False), np.linalg.matrix_power(a, n)",
        "np.einsum('ii->i', a), np.einsum('...j,kj->k...', a, a), np.dot(a, a[None]), np.mean(a, 1, where=a > -1)",
        "np.mgrid[:n, -1:1:3j], np.ogrid[:2, 1:n], np.fromfunction(lambda i, j: i * n + j, (2, 3)), np.indices((n, 2))",
        "np.select([a > 1, a > 0], [a, np.uint8(n)], -1), np.take_along_axis(a, a.argmax(0, keepdims=True), 0)",
        "np.repeat(a, [2, 0, 1, n], 0), np.insert(a, -n, 0), np.setdiff1d(a, a[0]), np.putmask(a, a > 0, True)",
        "np.unique(a > 0, True, True, True), *np.array_split(a, 3), a.ravel('F'), divmod(a, 0.3)",
        "np.lib.stride_tricks.sliding_window_view(a, (2, 3)), np.median(a, 0, keepdims=True), *np.split(a, [1, n], 1)",
    ],
)
def test_once(code):
    check(define(f"def f(a, n): return {code}"), generator.normal(size=(4, 4)), 5, rtol=1e-11)


@jit
def eliminate(a, b):
    return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), np.linalg.cholesky(a @ a.conj().T)


def test_elimination_here_and_in_lapack():
    for size in (0, 1, 5, 60):
        check(eliminate, generator.normal(size=(size, size, 2)) @ [1, 1j], np.arange(size), rtol=1e-7)
    for a in (np.ones((3, 3), complex), np.ones((60, 60), complex), np.ones((3, 2), complex)):
        check(eliminate, a, np.arange(len(a)))


@jit
def solve_each(matrices, vectors, transforms):
    with omp("target teams distribute parallel for"):
        for i in range(len(matrices)):
            vectors[i] = np.linalg.solve(matrices[i], vectors[i])
            if transforms:
                vectors[i] = np.fft.fft(vectors[i]).real


def test_in_a_region(device):
    arguments = generator.normal(size=(6, 3, 3)), generator.normal(size=(6, 3))
    check(solve_each, *arguments, device == "cpu", rtol=1e-10)
    if device != "cpu":
        with pytest.raises(DeviceError, match="only on the host"):
            solve_each(*arguments, True)


def test_errors_name_the_callers_line():
    assert marked_text(refusal(define("def f(a): return np.linalg.inv(a)"), np.ones(3))) == "np.linalg.inv(a)"
    with pytest.raises(ValueError, match="must not be empty") as caught:
        define("def f(a):\n\n return np.interp(1, a, a)")(np.ones(0))
    assert caught.traceback[-1].lineno + 1 == 3
