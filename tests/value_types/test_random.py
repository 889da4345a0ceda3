"""`offramp.random`, and what is said of generators that keep a state."""

import math
import random as standard

import numpy as np
import pytest
from support import check, define, marked_text, refusal

import offramp
from offramp import jit, omp, random


def joined(low, high):
    return np.uint64(high << 32 | low)


def test_philox_gives_its_authors_known_answers():
    assert offramp.random.philox(0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert random.philox(-1, (-1, -1)) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)
    counter = joined(0x243F6A88, 0x85A308D3), joined(0x13198A2E, 0x03707344)
    assert random.philox(joined(0xA4093822, 0x299F31D0), counter) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


@jit
def draw(out, seed):
    with omp("target teams distribute parallel for"):
        for i in range(out.shape[1]):
            out[0, i] = random.uniform(seed, i)
            out[1, i] = random.normal(seed, (i, 1), 1, 2)
            out[2, i] = random.exponential(seed, (i, 2))
            out[3, i] = random.integers(seed, (i, 3), -2, 4)
    return out


def test_every_device_and_plain_python_draw_the_same_numbers(device):
    check(draw, np.zeros((4, 300)), 7)


def test_distributions():
    count = 200_000
    uniform, normal, exponential, integers = drawn = draw(np.zeros((4, count)), 1)
    assert "not vectorised" not in draw.explain(drawn, 1)
    assert np.array_equal(normal[:6].reshape(2, 3), random.normal(1, (np.arange(6).reshape(2, 3), 1), 1, 2))
    below = np.vectorize(math.erfc)((1 - normal) / 8**0.5) / 2
    for fractions in (uniform, below, -np.expm1(-exponential)):  # Kolmogorov's test
        assert abs(np.sort(fractions) - np.arange(count) / count).max() < 2 / count**0.5
    assert abs(np.bincount(integers.astype(int) + 2) / count - 1 / 6).max() < 0.004
    assert abs(np.corrcoef([*drawn, np.roll(uniform, 1)]) - np.eye(5)).max() < 4 / count**0.5


def test_integers_scale_all_the_bits():
    for counter, (low, high) in enumerate([(0, 1), (-5, 2**40), (-(2**63), 2**63 - 1), (3, 2**32 + 3)] * 5):
        bits = int.from_bytes(np.array(random.philox(9, counter), ">u4").tobytes())
        assert random.integers(9, counter, low, high) == low + (bits * (high - low) >> 128)
    with pytest.raises(ValueError, match="no integer"):
        random.integers(0, 0, 3, 3)


@pytest.mark.parametrize("call", ["np.random.rand()", "np.random.default_rng(1)", "rng.normal()", "standard.random()"])
def test_generators_with_a_state_are_refused_with_advice(call):
    error = refusal(define(f"def f(): return {call}", rng=np.random.default_rng(), standard=standard))
    assert marked_text(error) == call
    assert "offramp.random" in str(error)


def test_bad_arguments():
    assert "offramp.random" in str(refusal(define("def f(rng): pass"), np.random.default_rng()))
    assert marked_text(refusal(define("def f(): random.uniform(1, 0.5)", random=random))) == "random.uniform(1, 0.5)"
