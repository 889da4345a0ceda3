"""Warp operations, against what NumPy makes of the same 32 values; and the warp of one lane."""

import re

import numpy as np
import pytest
from gpu_support import LANES, in_each_lane, kernel
from support import check, define, refusal

import offramp
from offramp import gpu, vgpu

WORDS = [np.int32, np.uint32, np.int64, np.uint64]


@pytest.fixture(params=["vgpu:sm_61", "vgpu:sm_90", *(["cuda"] if "cuda" in offramp.devices() else [])])
def any_gpu(request):
    with offramp.device(request.param):
        yield


@pytest.fixture
def recent_gpu():
    with offramp.device("vgpu:sm_90"):
        yield


def random_bits(dtype):
    if dtype is np.bool_:
        return LANES % 3 == 0
    return np.random.default_rng(0).integers(0, 256, 32 * np.dtype(dtype).itemsize, np.uint8).view(dtype)


def mask_of(flags):
    return sum(1 << int(lane) for lane in LANES[flags])


def test_lanes_know_their_place(any_gpu):
    names = ["lane_id", "lanemask_eq", "lanemask_lt", "lanemask_le", "lanemask_gt", "lanemask_ge"]
    masks = [[mask_of(getattr(LANES, f"__{name[-2:]}__")(lane)) for lane in LANES] for name in names[1:]]
    assert in_each_lane([f"gpu.{name}()" for name in names]).tolist() == [list(LANES), *masks]


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, *WORDS, np.float32, np.float64])
def test_shuffles_move_every_bit(any_gpu, dtype):
    x = random_bits(dtype)
    sources = {
        "shfl(ALL, v, 31 - i)": 31 - LANES,
        "shfl_up(ALL, v, 3)": np.where(LANES < 3, LANES, LANES - 3),
        "shfl_down(-1, v, 5)": np.where(LANES > 26, LANES, LANES + 5),
        "shfl_xor(np.uint32(ALL), v, 9)": LANES ^ 9,
        "shfl(ALL, v, 2, width=8)": LANES // 8 * 8 + 2,
        "shfl_up(ALL, v, 1, 4)": np.where(LANES % 4 == 0, LANES, LANES - 1),
        "shfl_down(ALL, v, 1, 16)": np.where(LANES % 16 == 15, LANES, LANES + 1),
    }
    out = in_each_lane([f"gpu.{call}" for call in sources], x, dtype)
    assert out.tobytes() == x[np.array(list(sources.values()))].tobytes()


def test_shuffles_take_pythons_own_numbers(any_gpu):
    out = in_each_lane([f"gpu.shfl_xor(ALL, {value}, 1)" for value in ("-i << 40", "i / 4", "i == 3")], dtype=float)
    other = LANES ^ 1
    np.testing.assert_array_equal(out, [-other << 40, other / 4, other == 3])


def test_votes(any_gpu):
    predicates = {"i % 3 == 0": LANES % 3 == 0, "v + 1": LANES >= 0, "v * 0.0": LANES < 0, "v << 32": LANES > 0}
    votes = ["ballot", "vote_any", "vote_all", "vote_uni"]
    out = in_each_lane([f"gpu.{vote}(ALL, {text})" for text in predicates for vote in votes])
    expected = [[mask_of(p), p.any(), p.all(), p.all() or not p.any()] for p in predicates.values()]
    assert (out.T == np.ravel(expected)).all()


def test_syncwarp_orders_memory(any_gpu):
    out, x = np.zeros(32, int), np.zeros(32, int)
    kernel("x[i] = i * i\ngpu.syncwarp()\nout[i] = x[31 - i]")(out, x)
    np.testing.assert_array_equal(out, LANES[::-1] ** 2)


TWO_ARMS = """
    if x[i] % 3 == 0:
        mask = gpu.activemask()
    else:
        mask = gpu.activemask()
    out[i] = mask
"""


def test_each_arm_of_a_branch_has_its_own_active_lanes(any_gpu):
    out, taken = np.zeros(32, int), LANES % 3 == 0
    kernel(TWO_ARMS)(out, LANES)
    np.testing.assert_array_equal(out, np.where(taken, mask_of(taken), mask_of(~taken)))


@pytest.mark.parametrize("opt", [0, 1, 2, 3])
@pytest.mark.parametrize("call", ["gpu.activemask()", "gpu.asm('activemask.b32 %0;', np.uint32)"])
def test_activemask_is_neither_merged_nor_hoisted(call, opt):
    ptx = kernel(TWO_ARMS.replace("gpu.activemask()", call)).ptx(LANES.copy(), LANES, opt=opt)
    for entry in ptx.split(".entry")[1:]:
        blocks = re.split(r"\bbra\b", entry)
        assert [block.count("activemask") for block in blocks if "activemask" in block] == [1, 1]


def test_a_shuffle_whose_result_is_unused_still_serves_other_lanes(recent_gpu):
    out = np.zeros(32, int)
    kernel("if i < 16:\n    out[i] = gpu.shfl_down(ALL, x[i], 16)\nelse:\n    gpu.shfl_down(ALL, x[i], 16)")(out, LANES)
    np.testing.assert_array_equal(out[:16], LANES[16:])


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
def test_matches(recent_gpu, dtype):
    x = (LANES % 5 << 8 * np.dtype(dtype).itemsize - 4).astype(dtype)
    out = in_each_lane(["gpu.match_any(ALL, v)", "gpu.match_all(ALL, v)", "gpu.match_all(ALL, x[1])"], x)
    assert out.tolist() == [[mask_of(x == value) for value in x], [0] * 32, [gpu.FULL_MASK] * 32]


@pytest.mark.parametrize("dtype", [np.int16, *WORDS])
@pytest.mark.parametrize("shift", [0, 30], ids=["random", "upper halves tie"])
def test_reductions(recent_gpu, dtype, shift):
    x = random_bits(dtype) >> dtype(min(shift, 8 * np.dtype(dtype).itemsize - 4))
    folds = {"add": np.add, "min": np.minimum, "max": np.maximum}
    folds |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    out = in_each_lane([f"gpu.redux_{name}(0xFFFF << (i & 16), v)" for name in folds], x, dtype)
    expected = [fold.reduce(x.reshape(2, 16), axis=1, dtype=dtype).repeat(16) for fold in folds.values()]
    np.testing.assert_array_equal(out, expected)


def test_one_lane_is_elected(recent_gpu):
    assert in_each_lane(["gpu.elect(ALL)"]).sum() == 1


@pytest.mark.parametrize("rest", ["", "omp('barrier')\nx[i] = -1"], ids=["last", "before a barrier"])
@pytest.mark.parametrize("call", ["shfl_xor(ALL, v, 1)", "ballot(ALL, v)"])
def test_a_lane_that_fails_a_check_does_not_strand_its_warp(any_gpu, call, rest):
    f, out = kernel(f"v = out[x[i] + 64]\nout[i] = gpu.{call}\n{rest}", threads=64), np.zeros(128, int)
    with pytest.raises(IndexError, match="index 128"):
        f(out, np.arange(1, 65))
    f(out, np.arange(64))


def test_a_failed_lane_does_not_wait_at_a_barrier_while_its_warp_waits_for_it(any_gpu, monkeypatch):
    """A real GPU would hang. The virtual one would find a fault, which the failure's own error would then hide."""
    monkeypatch.setattr(vgpu.Fault, "__init__", lambda fault, kind, report: pytest.fail(report))
    with pytest.raises(AssertionError, match="lane 3"):
        kernel("assert i != 3, 'lane 3'\ngpu.syncwarp()\nomp('barrier')\nout[i] = 1")(LANES.copy(), LANES)


def test_a_teams_serial_code_is_lane_0(any_gpu):
    f = define("""
        def f(out):
            with omp("target"):
                lane = gpu.lane_id()
                with omp("parallel num_threads(32)"):
                    out[omp_get_thread_num()] = lane
    """)
    out = np.ones(32, int)
    f(out)
    assert not out.any()


@pytest.mark.parametrize("value", [7, np.int32(-7), np.uint64(2**63)])
def test_off_a_gpu_a_thread_is_a_warp_of_one_lane(value):
    shuffles = [f"{name}(1, v, 1)" for name in ("shfl", "shfl_up", "shfl_down", "shfl_xor")]
    of_values = [f"{name}(1, v)" for name in gpu.__all__ if name.startswith(("redux", "vote", "match", "ballot"))]
    of_nothing = [f"{name}()" for name in gpu.__all__ if name.startswith(("lane", "active", "syncwarp", "arch", "ptx"))]
    calls = [*shuffles, *of_values, *of_nothing, "elect(1)"]
    results = check(define(f"def f(v): return {', '.join(f'gpu.{call}' for call in calls)}"), value)
    found = dict(zip(calls, results, strict=True))
    assert [found[call] for call in ("shfl_up(1, v, 1)", "redux_add(1, v)")] == [value, value]
    assert [found[call] for call in ("lane_id()", "activemask()", "ballot(1, v)", "arch()")] == [0, 1, 1, 0]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_bits(device, dtype):
    f = define("""
        def f(counts, reversed_bits, x):
            with omp("target teams distribute parallel for"):
                for i in range(len(x)):
                    counts[i, 0], counts[i, 1], counts[i, 2] = gpu.popc(x[i]), gpu.clz(x[i]), gpu.ffs(x[i])
                    reversed_bits[i] = gpu.brev(x[i])
    """)
    x = np.concatenate([random_bits(dtype), np.array([0, 1, -1, 12]).astype(dtype)])
    check(f, np.zeros((len(x), 3), int), np.zeros_like(x), x)


def test_a_python_int_has_64_bits():
    f = define("def f(x): return gpu.popc(x), gpu.clz(x), gpu.ffs(x), gpu.brev(x), gpu.popc(2**64 - 1)")
    assert [check(f, x) for x in (12, -1, 0)] == [(2, 60, 3, 3 << 60, 64), (64, 0, 1, -1, 64), (0, 64, 0, 0, 64)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("shfl(ALL, x, 0)", "one number at a time"),
        ("shfl(ALL, (1, 2), 0)", "one number at a time"),
        ("shfl(1.5, 1, 0)", "gpu.shfl needs an integer"),
        ("shfl_up(ALL, 1, None)", "gpu.shfl_up needs an integer"),
        ("shfl(ALL, 1)", "missing a required argument"),
        ("redux_add(ALL, 1.5)", "gpu.redux_add takes an integer"),
        ("popc(1.5)", "gpu.popc needs an integer"),
        ("popc()", "gpu.popc does not fit"),
    ],
)
def test_bad_arguments_are_refused_at_the_users_line(call, cause):
    error = refusal(kernel(f"gpu.{call}"), LANES, LANES)
    assert cause in error.cause
    assert f"gpu.{call}" in str(error)
