"""Statements on whole arrays, round and inside regions, on every device."""

import numpy as np
import pytest
from support import check, define, marked_text, refusal

import offramp
from offramp import jit, omp, omp_get_thread_num


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def test_round_and_inside_a_target_region(device):
    @jit
    def f(a, b):
        a += 1
        with omp("target map(tofrom: a)"):
            a += 1
            b[1:] = b[:-1] * a[1:]
            total = a.sum()
        return total, b.sum()

    check(f, numbers(100), numbers(100, seed=1))


def test_an_array_updated_in_a_loop_is_not_rebound(device):
    @jit
    def f(a):
        with omp("target data map(tofrom: a)"):
            for _ in range(3):
                with omp("target"):
                    for step in range(2):
                        a *= step + 2
        return a

    check(f, numbers(3, 5))


def test_one_thread_updates_a_shared_array(device):
    @jit
    def f(a):
        with omp("target parallel num_threads(4)"):
            if omp_get_thread_num() == 0:
                a += 1
        return a.sum()

    check(f, numbers(50))


def test_rows_in_a_parallel_loop(device):
    @jit
    def softmax(out, x, winners):
        with omp("target teams distribute parallel for"):
            for i in range(len(x)):
                e = np.exp(x[i] - x[i].max())
                out[i] = e / e.sum()
                winners[i] = e.argmax()

    check(softmax, np.zeros((40, 21)), numbers(40, 21), np.zeros(40, int), rtol=1e-14)


def test_private_and_reduced_arrays(device):
    @jit
    def f(x, offset):
        total = np.zeros(x.shape[1], np.int64)
        with omp("target teams distribute parallel for reduction(+: total)"):
            for i in range(len(x)):
                total += x[i] * 2
        with omp("target parallel num_threads(2) firstprivate(offset)"):
            offset += 1
        return total

    x, offset = np.arange(150).reshape(30, 5), np.zeros(3)
    assert np.array_equal(f(x, offset), 2 * x.sum(axis=0))
    assert not offset.any()


@pytest.mark.parametrize(
    "expression",
    [
        "a[i] @ b + (b.T @ b).sum(axis=0)",
        "np.sort(a[i]) + np.argsort(a[i]) + np.searchsorted(np.cumsum(a[i]), b[0])",
        "a[i][a[i] > 0.5].sum() + b[np.array([0, -1])].std() + b.T.reshape(-1)[:6]",
    ],
)
def test_functions_in_a_kernel(expression, device):
    f = define(f"""
        def f(out, a, b):
            with omp("target teams distribute parallel for"):
                for i in range(len(a)):
                    out[i] = {expression}
    """)
    check(f, np.zeros((9, 6)), numbers(9, 6), numbers(6, 6, seed=1), rtol=1e-13)


def test_a_shape_mismatch_in_a_region_reaches_the_caller(device):
    @jit
    def f(out, a):
        with omp("target teams distribute parallel for"):
            for i in range(len(out)):
                out[i] = a[i] + a[:, 0]

    with pytest.raises(ValueError, match=r"broadcast together with shapes \(4,\) \(3,\) .*line \d+"):
        f(np.zeros((3, 4)), np.zeros((3, 4)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_device_gives_the_same_bits(dtype, device):
    @jit
    def f(a, sums):
        with omp("target"):
            sums[:] = a.sum(axis=1)
            results = a.sum(), a[:, 1:].mean(), a[0] @ a[1], (a * 0).max()
        return results

    a = (numbers(3, 700) - 0.5).astype(dtype)
    ours, theirs = np.zeros(3, dtype), np.zeros(3, dtype)
    results = f(a, ours)
    with offramp.device("cpu"):
        assert np.array(results).tobytes() == np.array(f(a, theirs)).tobytes()
    assert np.array_equal(ours, theirs)


def test_threads_cannot_update_one_array_at_once():
    f = define("""
        def f(total, x):
            with omp("parallel for"):
                for i in range(len(x)):
                    total += x[i]
    """)
    error = refusal(f, np.zeros(4), np.ones((9, 4)))
    assert marked_text(error) == "total += x[i]"
    assert "reduction(+: total)" in str(error)


def test_an_update_under_critical(device):
    @jit
    def f(total, x):
        with omp("target parallel for num_threads(4)"):
            for i in range(len(x)):
                with omp("critical"):
                    total += x[i]

    check(f, np.zeros(4, int), np.arange(36).reshape(9, 4))


def test_threads_hand_large_products_to_numpy():
    @jit
    def f(out, a):
        with omp("parallel for num_threads(3)"):
            for i in range(len(a)):
                out[i] = a[i] @ a[i]

    check(f, np.zeros((6, 70, 70)), numbers(6, 70, 70), rtol=1e-13)


def test_the_host_cannot_compute_with_an_array_on_a_device():
    with offramp.device("vgpu"):
        a = offramp.to_device(np.ones((80, 80)))
        for expression in ("a + 1", "a @ a", "a.T.ravel()", "np.argsort(a)"):
            with pytest.raises(offramp.DeviceError, match="on a device"):
                define(f"def f(a): return {expression}")(a)
