"""Each operator and function beside NumPy, over dtypes, layouts, shapes that stretch or clash, and empty arrays."""

import numpy as np
import pytest
from numpy_properties import agrees
from support import FLOATS, INTEGERS


def each(text):
    return pytest.mark.parametrize("code", [line.strip() for line in text.strip().splitlines()])


@each("""
    a + b, a * v
    a - u[:, None] / 3
    a // b, a % b
    c * a + n
    a & b | ~mask, a ^ b
    a << b, a >> n
    -a, +a, abs(a)
    a ** 2, (a * 1.0) ** 0.5, mask ** 2, pow(v * 1.0, 2)
    a < b, a >= n, v == 2.5, 0 != v
    z * a, z + 1, np.negative(z)
    v[:, None] * (1, 2.5, n)
    np.logical_and(a, v), np.logical_not(a), np.logical_xor(a, n)
    np.floor(a), np.sign(v), np.square(v), np.isnan(a), np.isfinite(v)
    np.where(mask, a, v), np.where(v, 1, 2.5), np.where(z > 0, z, n)
    np.subtract.outer(u, v), np.outer(u, a[:2, :3])
    np.isclose(a, b), np.allclose(v, w, atol=20), np.array_equal(a, b), np.array_equal(a, a.copy())
    np.nan_to_num(a), np.nan_to_num(v, nan=n, posinf=7)
    a.astype(np.float32), v.astype(bool), np.array(a, dtype=float), np.asarray(v), np.copy(a.T)
    np.float32(a), np.bool_(z), a.copy(order="F"), np.abs([n, -2.5])
""")
def test_elementwise(code):
    agrees(code)


@each("""
    np.maximum(a, v), np.fmin(a, b)
    np.clip(a, -2, n), v.clip(w), np.clip(v, None, 300)
    a.min(), a.max(axis=0), np.max(a, -1, keepdims=True)
    c.max(axis=(0, 2)), np.amin(c, 1), np.max(v, initial=5), np.ptp(v)
    a.argmax(), a.argmin(axis=0), np.argmax(c, axis=-1), np.argmin(v, keepdims=True)
    a.any(), a.all(), np.any(a > b, axis=1), c.all(axis=0), np.count_nonzero(a, axis=0)
    np.cumsum(a), a.cumsum(axis=0), np.cumprod(v), np.maximum.accumulate(a, 1)
    c.max(axis=n), a.argmin(n - 1)
    np.sort(a, n), np.concatenate((a, b), axis=n % 2), np.cumsum(c, n - 1)
    np.nanmax(a), np.nanmin(a, axis=0), np.fmax.accumulate(v)
    np.unique(a), np.median(v), np.median(a, axis=0)
    max(v), min(v), any(v), all(v), n in a
    np.sort(a), np.sort(a, axis=0), np.sort(c, axis=None)
    a.sort(axis=0);
    np.argsort(a, kind="stable"), c.argsort(1, kind="stable")
    np.searchsorted(np.sort(v), a), np.sort(v).searchsorted(n, side="right")
""")
def test_order(code):
    agrees(code, zeros_have_signs=False)  # which of 0.0 and -0.0 is the greater, NumPy leaves open


@each("""
    a.sum(), np.sum(a * v), z.sum()
    a.sum(0), a.sum(axis=1, keepdims=True), np.add.reduce(a)
    c.sum(axis=(0, 1)), c.sum(axis=1, dtype=np.float64), c.sum(keepdims=True), np.sum(v, initial=n)
    v[:3].prod(), np.prod(a[:2], axis=0), np.trace(a, n)
    a.mean(), a.mean(axis=0), np.mean(c, (1, 2), keepdims=True)
    np.inner(a, b), np.cross(a[:, :3] * np.ones(3, a.dtype), (1, 2, n)), np.cross((1, 0, n), [2, 3, 4])
    np.convolve(u, v), np.convolve(u, v, 'same'), np.convolve(u, v, mode='valid')
    np.average(a, weights=b), np.average(a, 0, u), np.average(v)
    v @ w, a @ v, u @ a
    a @ s, a.T @ b, a @ b.T
    c @ s, c @ v, np.dot(c, s), a.dot(n), np.vdot(a, b)
    (a + b) @ (v * 2), (a * 2) @ (s + 1)
""")
def test_sums(code):
    agrees(code, are_tame=True, zeros_have_signs=False)


@each("""
    np.exp(a) * np.sqrt(v), np.hypot(a, b)
    np.tanh(a) + 2, np.log1p(abs(v)), abs(a) ** b, np.reciprocal(v), np.heaviside(a, v), np.float_power(v, 3)
    a.std(), a.var(axis=0), np.std(c, axis=-1, ddof=1, keepdims=True)
    np.linalg.norm(a), np.linalg.norm(a, axis=1), np.linalg.norm(v, 1), np.linalg.norm(v, np.inf)
    np.round(a / 7, 2), v.round(), sum(v, np.float64(1))
    a.sum(), a.sum(axis=0), a.mean(axis=1), np.nansum(a), np.nanmean(a, axis=0)
""")
def test_rounded_results(code):
    agrees(code, FLOATS, rtol=1e-5)


@each("""
    a ** b
    np.bitwise_xor.reduce(a, axis=1), np.round(v, -1), v.std()
    np.bincount(abs(k)), np.bincount(np.append(k % 5, 1), weights=np.append(k, n), minlength=n)
""")
def test_integers(code):
    agrees(code, INTEGERS, rtol=1e-12, are_tame=True)


@each("""
    a += b;
    a *= v; v -= n;
    a /= b;
    z += 1; a[1:] |= a[:-1];
    a[...] = b * v;
    a[:, :1] = u[:, None]; a[:1] = c[:1, :1]; b[::2] = n;
    a[::-1] = a; v[1:] = v[:-1] * v[1:]; w[:] = w[::-1] + w[:1];
    a[:3, :3] += a[:3, :3].T;
    a -= a[:1]; b[:, :2] = b[:, 1:3];
    np.multiply(a, v, out=b); np.add(v, v[::-1], out=v);
    a.fill(n); np.copyto(v, v[::-1]); np.fill_diagonal(b, 1);
    a[mask] = n; b[b > 0] += b[b > 0];
    a[mask] = b[mask];
    a[k] = v; u[k] += u[k];
    c[:, k, k] = k; a[u > 0, :1] = 0;
    np.add.at(a, (k, k), a[k, k]);
""")
def test_assignment(code):
    agrees(code, are_tame=True)


@each("""
    a[mask], a[u > 0], a[:, v > 0], c[:, mask]
    a[k], a[:, k], a[k, k], a[k[:, None], k]
    c[n, :, k], c[..., k, None], c[:, k, n], a[[0, -1]], v[k] * k
    np.nonzero(a), np.where(v > 0), np.flatnonzero(a), np.take(a, k), a.take(k, axis=1)
    a.reshape(-1), a.reshape(n, -1), (a + b).reshape((-1, 1, n))
    c.ravel(), a.T.flatten(), np.reshape(c, (c.shape[0], a.size)), np.ascontiguousarray(a), z.reshape(1, 1)
    c.transpose(1, 2, 0), np.transpose(c), c.swapaxes(0, -1), np.moveaxis(c, 0, 2), np.expand_dims(a, (0, 2))
    np.flip(c, 1), np.fliplr(a), np.diag(a, n), np.diag(v, n), np.triu(c, n), np.tril(a), np.shape(a + b)
    np.broadcast_to(v, a.shape), np.squeeze(a, 0)
    np.concatenate((a, b + 1)), np.concatenate([a, b], axis=-1), np.append(a, n), np.stack((v, w), 1)
    np.vstack((a, v)), np.hstack([u, v]), np.column_stack((a, u)), np.array([v, w])
    np.roll(a, n), np.roll(c, (n, -70), axis=(1, 2)), np.diff(a, axis=0), np.diff(v, 2)
    np.repeat(a, n, axis=1), v.repeat(2), np.tile(v, (n, 2)), np.tile(a, 2), np.meshgrid(u, v)
    np.array([[1, n], [3, 4]]), np.array((n, 0.5), dtype="f4"), np.array([]), np.array(n), np.zeros([2, 3])
    np.pad(a, n), np.pad(v, (1, 2), constant_values=1), np.pad(a, ((0, 1), (n, 2))), np.ndarray((n, 0), int)
    (v[:1] > 0).item(), (z * np.ones(1)).item()
    np.eye(n), np.eye(3, n, k=1, dtype=int), np.identity(n), np.tri(n)
    np.linspace(0, 1, n), np.linspace(n, -0.3), np.linspace(-1, 9, n, endpoint=False, dtype=int)
""")
def test_selection_and_construction(code):
    agrees(code)


@each("""
    np.expand_dims(a, 2).reshape(-1)[:3] = 1;
    c[..., None].reshape(c.shape[0], 1, -1)[..., :2] = 1;
    a.T.reshape(a.shape[1], -1, 1)[:1] = 1;
    a.ravel()[:3] = 1; v.ravel()[:1] = 1; b.flatten()[:] = 1;
    np.asarray(a)[:1] = 1; np.array(b)[:1] = 1; v.astype(v.dtype)[:1] = 1; np.ascontiguousarray(w)[:1] = 1;
""")
def test_views_share_memory_where_numpys_do(code):
    agrees(code, [np.int32])
