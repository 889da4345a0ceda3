"""Arrays that stay on a device, and what compiled code is given in place of those and of other libraries' arrays."""

import enum
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from offramp.api import interchange
from offramp.api.interchange import DeviceType, Loan
from offramp.compiler.frontend.values import array_type
from offramp.core import events
from offramp.core.memory import array_at
from offramp.runtime import cuda, devices, resident
from offramp.runtime.accelerator import Accelerator
from offramp.runtime.resident import Allocation
from offramp.runtime.slots import View

_HOST = (DeviceType.CPU, 0)
_NEVER_LENT = (np.ndarray, int, float, np.generic, str, type(None), type, enum.Enum)


def _view(array: Any) -> View:
    kind = array_type(array)
    if kind is None:
        raise TypeError(f"a device cannot hold an array of dtype {array.dtype}")
    return View(replace(kind, resident=False), array.ctypes.data, array.shape, array.strides, id(array) + 1)


class DeviceArray(resident.Wrapper):
    """What `to_device` gives. See `runtime.resident` for its memory and shadow, which on the CPU are one array."""

    def __init__(self, device: Accelerator | None, memory: Any, allocation: Allocation | None = None) -> None:
        self._device, self._memory, self._allocation = device, memory, allocation
        self._shadow = resident.shadows(device, [memory])[0] if device else memory
        self._stand_in = self._shadow if allocation or not device else None
        self.shape: tuple[int, ...] = memory.shape
        self.dtype: np.dtype[Any] = memory.dtype
        self.ndim: int = memory.ndim
        self.size: int = memory.size
        self.nbytes: int = memory.nbytes
        self.device = str(device or "cpu")

    def __len__(self) -> int:
        return len(self._memory)

    def __repr__(self) -> str:
        return f"<array of shape {self.shape} and dtype {self.dtype} on {self.device}>"

    def __getitem__(self, key: Any) -> Any:
        raise TypeError(f"this array is on {self.device}: call its .numpy() to read it here")

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(f"this array is on {self.device}: change it in a 'target' region of a @jit function")

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(),)

    def numpy(self) -> npt.NDArray[Any]:
        """A copy on the host."""
        return _on_host(self._settled(), copy=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError(f"this array is on {self.device}, so NumPy can only have a copy of it")
        return np.asarray(self.numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not isinstance(self._device, cuda.CudaGpu):
            raise AttributeError(f"this array is on {self.device}, so it has no __cuda_array_interface__")
        return interchange.as_interface(self._lent())

    def __dlpack_device__(self) -> tuple[int, int]:
        if isinstance(self._device, cuda.CudaGpu):
            return DeviceType.CUDA, self._device.ordinal
        return (DeviceType.OTHER, 0) if self._device else _HOST

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Whatever the stream, it need not wait: all work on the array has ended when this returns."""
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else tuple(dl_device)
        if wanted == _HOST and (copy or (own != _HOST and copy is None)):
            return interchange.as_capsule(self.numpy(), _HOST, max_version, is_copy=True)
        if wanted != own or own[0] == DeviceType.OTHER:
            raise BufferError(f"this array is on {self.device}, and cannot be shared from there: use its .numpy()")
        source = _copied_to(self._device, self.numpy()) if copy else self
        return interchange.as_capsule(source._lent(), own, max_version, is_copy=bool(copy))

    def _lent(self) -> Any:
        if self._allocation:
            self._allocation.lend()
            self._stand_in = None
        return self._settled().memory

    def _settled(self) -> Loan:
        """Waits for what other libraries may be doing to it."""
        if self._device and (not self._allocation or self._allocation.is_lent):
            self._device.synchronize()
        return Loan(self._device, self._memory)


class _PlainArray(np.ndarray[Any, Any]):
    """What `to_device` gives when nothing is compiled, so that the plain functions can index it."""

    def numpy(self) -> npt.NDArray[Any]:
        return np.array(self, order="K")


def is_jit_disabled() -> bool:
    return os.environ.get("OFFRAMP_DISABLE_JIT", "0") not in ("", "0")


def to_device(array: Any) -> DeviceArray:
    """A copy of the array on the current device, which stays there between calls."""
    if isinstance(array, np.ndarray) and hasattr(type(array), "mask"):
        raise TypeError("a device cannot hold a masked array: pass its .filled(...)")
    loan = _loan(array)
    source = _on_host(loan, copy=False) if loan else np.asarray(array)
    if is_jit_disabled():
        return source.copy(order="K").view(_PlainArray)  # type: ignore[return-value]
    return _copied_to(devices.current(), source)


def _copied_to(device: Accelerator | None, source: npt.NDArray[Any]) -> DeviceArray:
    _view(source)
    if device is None:
        return DeviceArray(None, source.copy(order="K"))
    source = source if source.flags.forc else source.copy(order="K")
    allocation = Allocation(device, source.nbytes)
    if source.size:
        events.serve_python()
        with events.copying(events.Kind.TO_DEVICE, 0, source.nbytes):
            device.upload(allocation.address, source.ctypes.data, source.nbytes)
    memory = array_at(allocation.address, source.shape, source.strides, source.dtype, True, allocation)
    return DeviceArray(device, resident.opaque(memory), allocation)


def _on_host(loan: Loan, copy: bool) -> npt.NDArray[Any]:
    device, memory = loan
    if device is None:
        return np.array(memory, order="K", copy=copy or None)
    events.serve_python()
    with events.copying(events.Kind.FROM_DEVICE, 0, memory.nbytes):
        return resident.download(device, memory)


def _loan(thing: Any) -> Loan | None:
    if isinstance(thing, DeviceArray):
        return thing._settled()
    return None if isinstance(thing, _NEVER_LENT) else interchange.borrow(thing)


def why_not_lent(thing: Any) -> str:
    """What is wrong with another library's array; "" if nothing is, or if it is no array."""
    try:
        _loan(thing)
    except BufferError as error:
        return str(error)
    return ""


def stand_ins(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A quick `unwrapped`, which leaves every array alone that is not a device's own and lent to nobody."""
    return tuple(
        [each._stand_in if type(each) is DeviceArray and each._stand_in is not None else each for each in arguments]
    )


def unwrapped(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments with a NumPy array in place of each other kind; the same tuple, if it has none.

    An array that cannot be borrowed stays, to be refused by name when its type is asked for.
    """
    arrays: dict[int, Any] = {}
    on_devices: dict[Accelerator, dict[int, Any]] = defaultdict(dict)
    has_foreign_memory = False
    for thing in _leaves(arguments):
        try:
            loan = None if id(thing) in arrays else _loan(thing)
        except BufferError:
            continue
        if loan:
            is_ours = isinstance(thing, DeviceArray)
            arrays[id(thing)] = thing._shadow if is_ours else loan.memory
            if loan.device:
                on_devices[loan.device][id(thing)] = loan.memory
                has_foreign_memory |= not (is_ours and thing._allocation)
    if has_foreign_memory:  # it may overlap any other, ours included, so all get new shadows together
        for device, memories in on_devices.items():
            arrays.update(zip(memories, resident.shadows(device, list(memories.values())), strict=True))
    return _replaced(arguments, lambda thing: arrays.get(id(thing), thing)) if arrays else arguments


def rewrapped(result: Any, given: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
    """A result with the arrays that were `given` in place of the `arguments` that stood for them."""
    for thing, array in zip(given, arguments, strict=True):
        if result is array:
            return thing

    def original(item: Any) -> Any:
        if not isinstance(item, np.ndarray):
            return item
        pairs = [pair for pair in zip(_leaves(given), _leaves(arguments), strict=True) if pair[0] is not pair[1]]
        for thing, array in pairs:
            if item is array:
                return thing
        for thing, array in pairs:
            if hasattr(array, "origin") and np.may_share_memory(item, array):
                device, memory = array.origin
                if isinstance(thing, DeviceArray):
                    thing._lent()  # the view may be lent in its turn
                return DeviceArray(device, resident.moved(item, memory.ctypes.data - array.ctypes.data, memory))
        return item

    return _replaced((result,), original)[0]


def _leaves(things: tuple[Any, ...]) -> Iterator[Any]:
    for thing in things:
        if isinstance(thing, tuple):
            yield from _leaves(thing)
        else:
            yield thing


def _replaced(things: tuple[Any, ...], change: Callable[[Any], Any]) -> tuple[Any, ...]:
    items = [_replaced(thing, change) if isinstance(thing, tuple) else change(thing) for thing in things]
    return tuple.__new__(type(things), items)  # a named tuple stays one


@contextmanager
def viewing(array: Any) -> Iterator[View]:
    """Any array, as the present table knows it. A view does not keep what was borrowed for it, so this does."""
    (array,) = unwrapped((array,))
    if not isinstance(array, np.ndarray):
        raise TypeError(f"this takes an array, not a {type(array).__name__}")
    yield _view(array)


def is_present(array: Any, device: Accelerator | None) -> bool:
    if device is None:
        return True
    with viewing(array) as view:
        return is_view_present(view, device)


def is_view_present(view: View, device: Accelerator) -> bool:
    with device.lock:
        copy = device.present.find(view)
    return bool(copy and copy.covers(view.extent))
