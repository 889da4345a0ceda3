"""The arguments of `Module.launch`: packs them into a parameter block, and copies arrays to the device and back."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from offramp.vgpu.loader.frames import pack
from offramp.vgpu.memory import DeviceMemory
from offramp.vgpu.ptx.syntax import Function, Type, Variable


@dataclass
class _Array:
    number: int
    given: NDArray[Any]
    dense: NDArray[Any]  # itself, or a copy with no gaps
    address: int = 0

    @property
    def start(self) -> int:
        return int(self.dense.ctypes.data)

    @property
    def end(self) -> int:
        return self.start + self.dense.nbytes


class Arguments:
    def __init__(self, kernel: Function, values: Sequence[object]) -> None:
        if len(values) != len(kernel.parameters):
            raise TypeError(f"kernel '{kernel.name}' takes {len(kernel.parameters)} arguments, not {len(values)}")
        offsets, size = pack(kernel.parameters)
        self._offsets = list(offsets.values())
        self._block = bytearray(size)
        self._arrays: list[_Array] = []
        copies: dict[int, NDArray[Any]] = {}
        for number, (value, parameter) in enumerate(zip(values, kernel.parameters, strict=True)):
            try:
                self._put(number, _as_bytes(value, parameter))
            except (TypeError, OverflowError) as error:
                raise TypeError(f"argument {number} of kernel '{kernel.name}': {error}") from None
            if isinstance(value, np.ndarray):
                dense = value if value.flags.forc else copies.setdefault(id(value), value.copy())
                self._arrays.append(_Array(number, value, dense))

    def _put(self, number: int, content: bytes) -> None:
        self._block[self._offsets[number] : self._offsets[number] + len(content)] = content

    @contextlib.contextmanager
    def on(self, memory: DeviceMemory) -> Iterator[bytes]:
        """The parameter block, while the arrays are on the device. They come back unless there is an exception."""
        with contextlib.ExitStack() as allocations:
            for group in self._overlapping():
                start, size = group[0].start, max(array.end for array in group) - group[0].start
                address = memory.allocate(size)
                allocations.callback(memory.free, address)
                memory.write(address, start, size)
                for array in group:
                    array.address = address + array.start - start
                    self._put(array.number, array.address.to_bytes(8, "little"))
            yield bytes(self._block)
            for array in self._arrays:
                if array.given.flags.writeable:
                    memory.read(array.start, array.address, array.dense.nbytes)
                    if array.dense is not array.given:
                        array.given[...] = array.dense

    def _overlapping(self) -> list[list[_Array]]:
        """Arrays that share memory here share it on the device."""
        groups: list[list[_Array]] = []
        for array in sorted(self._arrays, key=lambda array: array.start):
            if groups and any(array.start < other.end for other in groups[-1]):
                groups[-1].append(array)
            else:
                groups.append([array])
        return groups

    def describe(self, address: int) -> str | None:
        """The argument and element that an address is in, or is just outside."""

        def distance(array: _Array) -> int:
            return max(array.address - address, address - array.address - array.dense.nbytes, 0)

        array = min(self._arrays, key=distance, default=None)
        if array is None or distance(array) > 1 << 35:
            return None
        element = (address - array.address) // max(array.dense.itemsize, 1)
        return f"element {element} of argument {array.number}, {array.dense.dtype}{list(array.dense.shape)}"


def _as_bytes(value: object, parameter: Variable) -> bytes:
    kind = parameter.type if parameter.size == parameter.type.size else None  # an aggregate has only a size
    scalar = _as_scalar(value, kind)
    is_typed = kind is not None and kind.kind != "b" and scalar.dtype.kind != "V"
    if scalar.nbytes != parameter.size or (is_typed and (scalar.dtype.kind == "f") != (parameter.type.kind == "f")):
        given = "an array, which goes as a pointer," if isinstance(value, np.ndarray) else f"a {scalar.dtype}"
        raise TypeError(
            f"{given} does not match a parameter of {f'type .{kind}' if kind else f'{parameter.size} bytes'}"
        )
    return scalar.tobytes()


def _as_scalar(value: object, kind: Type | None) -> np.generic:
    """An array gives a null pointer, to be filled in. A Python number takes the parameter's type, if it has one."""
    if isinstance(value, np.ndarray) and value.dtype.isnative and not value.dtype.hasobject:
        return np.uint64(0)
    if isinstance(value, np.generic):
        return value
    if kind and isinstance(value, int | float) and kind.kind in ("usf" if isinstance(value, int) else "f"):
        letter = "f" if kind.kind == "f" else "i" if value < 0 else "u"
        return cast(np.generic, np.dtype(f"{letter}{kind.size}").type(value))
    raise TypeError(f"pass a NumPy scalar, or an array of native numbers, not a {type(value).__name__}")
