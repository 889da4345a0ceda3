"""Arrays that stay on a device.

Each has a *shadow*: a host array that is never touched, and so takes no memory, and that stays in the device's present
table. Compiled code is given the shadow, and finds it present as it would any other array.
"""

import operator
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from offramp.compiler.frontend.values import array_type
from offramp.compiler.ir.nodes import Motion
from offramp.core.errors import DeviceError
from offramp.runtime import devices
from offramp.runtime.accelerator import Accelerator
from offramp.runtime.present import Mapping
from offramp.runtime.slots import View


class _Shadow(np.ndarray[Any, Any]):
    is_resident = True


def _view(array: Any) -> View:
    kind = array_type(array)
    if kind is None:
        raise TypeError(f"a device cannot hold an array of dtype {array.dtype}")
    return View(replace(kind, resident=False), array.ctypes.data, array.shape, array.strides, id(array) + 1)


class DeviceArray:
    """What `to_device` gives."""

    def __init__(self, array: npt.ArrayLike) -> None:
        self._device = devices.current()
        source = np.array(array, order="K", copy=True if self._device is None else None)
        self._shadow: Any = source
        if self._device is None:
            _view(source)
            return
        source = source if source.flags.forc else source.copy(order="K")
        self._shadow = np.empty_like(source).view(_Shadow)
        view = _view(self._shadow)
        mapping = Mapping(view, view, Motion("array", copy_in=False, copy_out=False))
        with self._device.lock:
            self._device.present.enter([mapping], keep=True)
            weakref.finalize(self, self._device.present.abandon, mapping).atexit = False
            if copy := self._device.present.find(view):
                self._device.upload(copy.translate(view.data), source.ctypes.data, source.nbytes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._shadow.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._shadow.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(self._shadow.size)

    @property
    def device(self) -> str:
        return str(self._device or "cpu")

    def __len__(self) -> int:
        return len(self._shadow)

    def __repr__(self) -> str:
        return f"<array of shape {self.shape} and dtype {self.dtype} on {self.device}>"

    def __getitem__(self, key: Any) -> Any:
        raise TypeError(f"this array is on {self.device}: call its .numpy() to read it here")

    def numpy(self) -> npt.NDArray[Any]:
        """A copy on the host."""
        if self._device is None:
            return np.array(self._shadow, order="K")
        result: npt.NDArray[Any] = np.empty_like(self._shadow, subok=False)
        with self._device.lock:
            self._device.present.fetch(_view(self._shadow), _view(result))
        return result


def to_device(array: npt.ArrayLike) -> DeviceArray:
    """A copy of the array on the current device, which stays there between calls."""
    return DeviceArray(array)


def unwrapped(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments with shadows in place of device arrays; the same tuple, if it has none."""
    new = tuple(
        x._shadow if isinstance(x, DeviceArray) else unwrapped(x) if isinstance(x, tuple) else x for x in arguments
    )
    return arguments if all(map(operator.is_, new, arguments)) else new


def rewrapped(result: Any, arguments: tuple[Any, ...]) -> Any:
    """A result with the device arrays in place of their shadows."""
    if isinstance(result, tuple):
        return tuple(rewrapped(item, arguments) for item in result)
    for array in _device_arrays(arguments) if isinstance(result, np.ndarray) else ():
        if result is array._shadow:
            return array
        if array._device is not None and np.may_share_memory(result, array._shadow):
            raise DeviceError("a view of a device array cannot be returned: return the whole array")
    return result


def _device_arrays(arguments: tuple[Any, ...]) -> Iterator[DeviceArray]:
    for argument in arguments:
        yield from (
            _device_arrays(argument) if isinstance(argument, tuple) else [argument] * isinstance(argument, DeviceArray)
        )


def is_present(array: Any, device: Accelerator | None) -> bool:
    if device is None:
        return True
    view = _view(unwrapped((array,))[0])
    with device.lock:
        copy = device.present.find(view)
    return bool(copy and copy.covers(view.extent))
