"""The protocols by which libraries lend each other arrays: buffers, DLPack and the CUDA Array Interface.

NumPy does the reading and writing of DLPack capsules. It takes only host memory, so a capsule of GPU memory is marked
as the host's while NumPy handles it; NumPy looks at no element meanwhile.
"""

import ctypes
import enum
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from offramp.core.memory import array_at
from offramp.runtime import cuda, devices
from offramp.runtime.accelerator import Accelerator
from offramp.runtime.resident import opaque

_VERSION = (1, 0)
_LEGACY_STREAM = 1  # the number of CUDA's legacy default stream, in both protocols
_READ_ONLY, _IS_COPIED = 1, 2


class DeviceType(enum.IntEnum):
    """DLPack's."""

    CPU = 1
    CUDA = 2
    CUDA_HOST = 3
    OTHER = 12
    CUDA_MANAGED = 13


class Loan(NamedTuple):
    """An array at the addresses that its device uses. Its lender has no work left to do on it."""

    device: Accelerator | None
    memory: Any


def borrow(thing: Any) -> Loan | None:
    """None if the thing is no array. If it is one that cannot be had, a `BufferError` says why."""
    try:
        # PyTorch may note a change of sign without making it, and neither protocol would tell.
        for state in ("neg", "conj"):
            if hasattr(thing, "resolve_neg") and getattr(thing, f"is_{state}")():
                raise BufferError(f"it is a lazy view: call its resolve_{state}()")
        if interface := getattr(thing, "__cuda_array_interface__", None):
            return _from_interface(interface, thing)
        # A buffer comes before DLPack, whose old form cannot say that an array is read-only.
        if (buffer := _buffer(thing)) is not None:
            return Loan(None, np.asarray(buffer))
        return _from_dlpack(thing) if hasattr(thing, "__dlpack__") else None
    except KeyError as error:
        raise BufferError(f"its __cuda_array_interface__ has no {error}") from None
    except (RuntimeError, TypeError, ValueError) as error:  # each library refuses in a way of its own
        raise BufferError(str(error)) from None


def _buffer(thing: Any) -> memoryview | None:
    try:
        return memoryview(thing)
    except (TypeError, BufferError):
        return None


def _from_interface(interface: dict[str, Any], owner: Any) -> Loan:
    if interface.get("mask") is not None:
        raise BufferError("it has a mask")
    if interface.get("stream") == 0:
        raise BufferError("its stream is 0, which the CUDA Array Interface forbids")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    address, is_read_only = interface["data"]
    memory = opaque(array_at(address, interface["shape"], interface.get("strides"), dtype, not is_read_only, owner))
    gpu = _gpu_of(memory)
    if interface["version"] < 3:  # it names no stream, so any may be at work; PyTorch's is such
        gpu.synchronize()
    elif interface.get("stream") is not None:
        gpu.synchronize(interface["stream"])
    return Loan(gpu, memory)


def _gpu_of(memory: Any) -> cuda.CudaGpu:
    """The driver is asked, since a lender may number its GPUs otherwise. An empty array has no address to ask about."""
    gpu = devices.named(f"cuda:{cuda.ordinal_of(memory.ctypes.data)}") if memory.size else devices.current()
    gpu = gpu if isinstance(gpu, cuda.CudaGpu) else devices.named("cuda")
    assert isinstance(gpu, cuda.CudaGpu)
    return gpu


def _from_dlpack(thing: Any) -> Loan:
    kind = int(thing.__dlpack_device__()[0])
    is_on_gpu = kind in (DeviceType.CUDA, DeviceType.CUDA_MANAGED)
    if not is_on_gpu and kind not in (DeviceType.CPU, DeviceType.CUDA_HOST):
        raise BufferError(f"it is on neither the host nor a CUDA GPU, but on a device of DLPack's type {kind}")
    stream = {"stream": _LEGACY_STREAM} if is_on_gpu else {}  # the lender makes that stream wait for its work
    try:
        capsule = thing.__dlpack__(max_version=_VERSION, copy=False, **stream)
    except TypeError:  # the standard's way to meet a lender from before version 1
        capsule = thing.__dlpack__(**stream)
    flags, tensor = _contents(capsule)
    stated, tensor.device_type = tensor.device_type, DeviceType.CPU
    try:
        memory = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    finally:
        tensor.device_type = stated
    if not memory.flags.writeable and not flags & _READ_ONLY:  # NumPy takes the old form to be read-only
        memory = array_at(memory.ctypes.data, memory.shape, memory.strides, memory.dtype, True, memory)
    if not is_on_gpu:
        return Loan(None, memory)
    memory = opaque(memory)
    gpu = _gpu_of(memory)
    gpu.synchronize(_LEGACY_STREAM)
    return Loan(gpu, memory)


def as_interface(memory: Any) -> dict[str, Any]:
    """The CUDA Array Interface of GPU memory on which no work is pending."""
    data = (memory.ctypes.data if memory.size else 0, not memory.flags.writeable)
    return {**memory.__array_interface__, "data": data, "version": 3, "stream": None}


def as_capsule(memory: Any, device: tuple[int, int], max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """A DLPack capsule, which keeps the memory alive."""
    capsule = memory.__dlpack__(max_version=max_version)
    tensor = _contents(capsule, added_flags=_IS_COPIED * is_copy)[1]
    tensor.device_type, tensor.device_id = device
    if not memory.size:
        tensor.data = None
    return capsule


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, and so of a DLManagedTensor."""

    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32))


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_CAPSULE_QUERY = ctypes.py_object, ctypes.c_char_p
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, *_CAPSULE_QUERY)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, *_CAPSULE_QUERY)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _contents(capsule: Any, added_flags: int = 0) -> tuple[int, _Tensor]:
    """A capsule's flags, and its tensor in place."""
    if not _is_named(capsule, b"dltensor_versioned"):
        return 0, _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
    managed = _VersionedTensor.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if managed.major != _VERSION[0]:
        raise BufferError(f"it speaks DLPack {managed.major}, not {_VERSION[0]}")
    managed.flags |= added_flags
    return managed.flags, managed.tensor
