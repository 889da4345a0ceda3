"""The types of IR values. Tuples have none: the front end takes them apart."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Scalar:
    """A number. A weak one is Python's own, and in NumPy's promotion it gives way to any other of its kind."""

    kind: str  # NumPy's letter: b, i, u or f
    bits: int
    weak: bool = False

    def __str__(self) -> str:
        return {"b": "bool", "i": "int", "f": "float"}[self.kind] if self.weak else self.dtype.name

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.size}")

    @property
    def strong(self) -> "Scalar":
        return Scalar(self.kind, self.bits)

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.kind == "i" else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1


@dataclass(frozen=True, slots=True)
class Pointer:
    """An address. `annotation` is the `native.Pointer[...]` or `Struct` that library code knows it as."""

    annotation: Any = None
    kind = "p"
    size = 8

    def __str__(self) -> str:
        return "pointer"


@dataclass(frozen=True, slots=True)
class Array:
    """A NumPy array: its data, the owner of that memory, a shape, and strides in bytes."""

    element: Scalar
    ndim: int
    unit_axis: int | None  # the axis along which elements are known to be adjacent
    writable: bool = True
    aligned: bool = True
    resident: bool = False  # only a device has its contents
    kind = "a"

    def __str__(self) -> str:
        return f"{self.element}[{', '.join('::1' if axis == self.unit_axis else ':' for axis in range(self.ndim))}]"


@dataclass(frozen=True, slots=True)
class Vector:
    element: Scalar | Pointer
    lanes: int

    def __str__(self) -> str:
        return f"{self.element}x{self.lanes}"

    @property
    def kind(self) -> str:
        return self.element.kind


Type = Scalar | Pointer | Array | Vector

BOOL, INT, FLOAT = Scalar("b", 1, weak=True), Scalar("i", 64, weak=True), Scalar("f", 64, weak=True)
INT8, INT32, INT64 = Scalar("i", 8), Scalar("i", 32), Scalar("i", 64)
UINT32, UINT64 = Scalar("u", 32), Scalar("u", 64)
FLOAT32, FLOAT64 = Scalar("f", 32), Scalar("f", 64)
POINTER = Pointer()


@functools.cache
def scalar_of(dtype: np.dtype[Any]) -> Scalar | None:
    """The type of a dtype's elements, if compiled code has it."""
    if dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd"):
        return Scalar(dtype.kind, 1 if dtype.kind == "b" else dtype.itemsize * 8)
    return None


def element_of(type: Type) -> Scalar | Pointer:
    """The type of one lane or element; of anything else, itself."""
    return type.element if isinstance(type, Vector | Array) else type


def like(model: Type, element: Scalar | Pointer) -> Type:
    """`element`, in as many lanes as `model` has."""
    return Vector(element, model.lanes) if isinstance(model, Vector) else element


def machine_type(type: Type) -> Type:
    """What is left of a type when the distinctions that only the front end makes are dropped."""
    match type:
        case Scalar():
            return type.strong
        case Pointer():
            return POINTER
        case Vector(element, lanes):
            return Vector(element.strong if isinstance(element, Scalar) else POINTER, lanes)
    return type
