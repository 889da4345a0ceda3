"""Arrays of records, and named tuples."""

import itertools
from collections import namedtuple
from typing import NamedTuple

import numpy as np
import pytest
from support import assert_same, check, copy_of, define, marked_text, refusal

from offramp import jit, omp, to_device

FIELDS = [
    ("alive", "?"),
    ("position", "f8", 3),
    ("mass", "f4"),
    ("tag", "S3"),
    ("wave", "c16"),
    ("cell", [("row", "i2"), ("weight", "f2")]),
    ("stress", "f4", (2, 2)),
]
ALIGNED, PACKED = np.dtype(FIELDS, align=True), np.dtype(FIELDS)
PAIR = np.dtype([("x", "f8"), ("y", "f8")])


def particles(count, dtype):
    records, generator = np.zeros(count, dtype), np.random.default_rng(count)
    for field in (*(records[name] for name in ("position", "mass", "wave", "stress")), records["cell"]["row"]):
        field[...] = generator.integers(1, 50, field.shape)
    records["alive"], records["tag"] = generator.random(count) < 0.7, [str(number) for number in range(count)]
    return records


def same_records(function, *arguments):
    def copies():
        return [copy_of(x).view(type(x)) if isinstance(x, np.ndarray) else x for x in arguments]

    ours, theirs = copies(), copies()
    for result, expected in zip((*function(*ours), *ours), (*function.py_func(*theirs), *theirs), strict=True):
        assert type(result) is type(expected)
        assert np.asarray(result).dtype == np.asarray(expected).dtype
        np.testing.assert_array_equal(result, expected)


@jit
def kick(particle, step):
    particle["position"] += step
    particle["stress"][1, 0] = particle["mass"]


@jit
def advance(records, previous, step):
    total = np.float64(0)
    with omp("target teams distribute parallel for reduction(+: total)"):
        for i in range(len(records)):
            previous[i] = records[i]
            own = records[i]
            if own["alive"]:
                kick(own, step)
            records["wave"][i] *= 1j
            records[i]["cell"]["weight"] = own["cell"]["row"] / 4
            total += records[i]["position"][2] * records["mass"][i]
    return (total,)


def test_fields_in_a_region(device):
    for dtype, count in itertools.product([PACKED] if device == "vgpu:sm_61" else [ALIGNED, PACKED], (0, 70)):
        same_records(advance, particles(2 * count, dtype)[::-2], np.zeros(count, dtype), 0.5)


@jit
def whole(records):
    records.mass[1:] += records.mass[:-1]
    records.wave = 2
    records[0].position = 1, 2, 3
    records[2:4] = records[1:3]
    for record in records:
        record.cell.row += 1
    made = np.concatenate((np.zeros(2, PAIR), np.array([(1, 2.5)], PAIR), np.ones(1, PAIR)))
    made[1] = 1.5, records[0].mass
    made["x"] += 1
    x, y = made[1]
    heaviest = records[np.argsort(records["mass"])][-2:]
    return records.position.sum(0), records[records.alive], heaviest, made, records[1], records["stress"], x + y


def test_whole_arrays_of_records():
    same_records(whole, particles(9, PACKED).view(np.recarray))


ORIGIN = np.zeros(1, PAIR)[0]


def test_one_record_is_a_view_as_argument_global_and_result():
    function = define("def f(p, a):\n p.x += ORIGIN['y'] + p[1]\n return a[1], a['y']", ORIGIN=ORIGIN)
    pairs, ORIGIN["y"] = np.ones(2, PAIR), 5
    second, column = function(pairs[0], pairs)
    second["x"], column[0] = 3, 4
    assert pairs.tolist() == [(7, 4), (3, 1)]


def test_records_are_told_apart_by_their_fields():
    first = define("def f(a): return a[0]['x']")
    pairs = np.array([(1, 2)], PAIR.descr)
    assert first(pairs) == 1
    pairs.dtype.names = "y", "x"
    assert first(pairs) == 2
    assert first(np.array([(3, 4)], [("x", "i8"), ("y", "i8")])) == 3


@jit
def deposit(cells, where):
    with omp("target teams distribute parallel for"):
        for i in range(len(where)):
            with omp("atomic"):
                cells[where[i]].y += 1
    with omp("target teams distribute parallel for"):
        for i in range(1, len(cells)):
            cells[i].x = cells[i - 1].y  # another field, so no dependence


def test_atomics_and_device_arrays(device):
    cells = to_device(np.zeros(3, PAIR))
    deposit(cells, np.arange(100) % 3)
    assert cells.numpy().tolist() == [(0, 34), (34, 33), (33, 33)]


LOOP = "with omp('parallel for'):\n  for i in range(n): "


@pytest.mark.parametrize(
    ("code", "marked", "advice"),
    [
        ("return a[0]['mas']", "a[0]['mas']", "mass"),
        ("return a.mas", "a.mas", "mass"),
        ("return a['tag']", "a['tag']", "numeric field"),
        ("return a + a", "a + a", "one field"),
        ("return a.sum()", "a.sum()", "field"),
        ("a[0] = 1, 2", "a[0]", "7 fields"),
        (LOOP + "a[a.cell.row[i]].position += 1", "a[a.cell.row[i]].position += 1", "same element of 'a'"),
        (LOOP + "a.stress[i, 0, 1] = a[i + 1].stress[0, 1]", "a.stress[i, 0, 1]", "another of its"),
        ("return a[0][n]", "a[0][n]", "by its name"),
        (LOOP + "a[i].mass = a['mass'][i - 1]", "a[i].mass", "another of its"),
    ],
)
def test_refusals(code, marked, advice):
    error = refusal(define(f"def f(a, n):\n {code}"), particles(3, PACKED), 1)
    assert marked_text(error) == marked
    assert advice in str(error)


# Named tuples

Point = namedtuple("Point", "x y", defaults=[7])


class Model(NamedTuple):
    rate: float
    table: np.ndarray
    origin: Point = Point(1.0, 2)


MODEL = Model(2.0, np.arange(4.0))
WEIGHTS = np.array([1.0, 10.0])


@jit
def moved(point, model):
    return point._replace(x=point.x * model.rate + model.table[model.origin.y])


@jit
def simulate(out, model, offsets):
    with omp("target teams distribute parallel for"):
        for i in range(len(out)):
            point = Point(y=i, x=1) if i % 2 else Point(0.5)
            for _ in range(2):
                point = moved(moved(point, model), MODEL)
            x, y = point
            out[i] = x + y + point[0] + WEIGHTS[i % 2] + (0 if offsets is None else offsets[i])
    return Model(len(model), out, model.origin), isinstance(model, Model), MODEL.origin == (1.0, 2)


def test_named_tuples_global_arrays_and_none(device, monkeypatch):
    arguments = np.zeros(5), Model(3.0, np.ones(3), Point(0, 1)), None
    result = simulate(*arguments)
    assert (type(result[0]), type(result[0].origin)) == (Model, Point)
    assert_same(result, simulate.py_func(np.zeros(5), *arguments[1:]))
    monkeypatch.setitem(globals(), "MODEL", Model(2.0, np.full(4, 9.0)))
    WEIGHTS[0] += 1
    assert_same(simulate(*arguments), simulate.py_func(np.zeros(5), *arguments[1:]))


def test_named_tuples_of_the_same_types_are_told_apart():
    function = define("def f(p): return p.x, p")
    assert function(Point(1, 2)) == (1, (1, 2))
    assert function(namedtuple("Point", "y x")(1, 2))[0] == 2
    assert "has no attribute 'x'" in str(refusal(function, (1, 2)))
    assert "_replace" in str(refusal(define("def f(p): p.x = 1"), Point(1, 2)))
    assert "'x'" in str(refusal(define("def f(p): return p.xx"), Point(1, 2)))
    check(define("def f(a, p): return a[p], np.zeros(p)"), np.eye(3), Point(1, 2))
