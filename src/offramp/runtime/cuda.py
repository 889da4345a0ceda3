"""NVIDIA GPUs, through the driver's API. The bindings are imported only once the driver is known to be there."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

from offramp.core.errors import DeviceError
from offramp.core.targets import Gpu
from offramp.devlib.failures import GPU_STACK_ALLOWANCE
from offramp.runtime.accelerator import Accelerator

HEAP_SIZE = 512 << 20
# Each driver's version, and the newest PTX that it takes, from the release history in the PTX ISA document.
_PTX_OF_DRIVER = {
    11000: 70, 11010: 71, 11020: 72, 11030: 73, 11040: 74, 11050: 75, 11060: 76, 11070: 77, 11080: 78,
    12000: 80, 12010: 81, 12020: 82, 12030: 83, 12040: 84, 12050: 85, 12080: 87, 12090: 88,
}  # fmt: skip


@functools.cache
def _driver() -> Any:
    """The bindings, or a `DeviceError` that says why no GPU can be used."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return DeviceError("there is no CUDA GPU here: NVIDIA's driver is not installed")
    from cuda.bindings import driver

    (status,) = driver.cuInit(0)
    return DeviceError(f"there is no CUDA GPU here: the driver says {status.name}") if status else driver


def _call(name: str, *arguments: Any) -> Any:
    if isinstance(_driver(), DeviceError):
        raise DeviceError(*_driver().args)
    status, *results = getattr(_driver(), name)(*arguments)
    if status:
        is_full = status.name == "CUDA_ERROR_OUT_OF_MEMORY"
        raise DeviceError(f"the GPU is out of memory (in {name})" if is_full else f"{name} failed with {status.name}")
    return results[0] if results else None


def count() -> int:
    return 0 if isinstance(_driver(), DeviceError) else int(_call("cuDeviceGetCount"))


def ordinal_of(address: int) -> int:
    """Which GPU has the memory at this address."""
    _call("cuDeviceGetCount")  # fails if there is no driver
    status, ordinal = _driver().cuPointerGetAttribute(
        _driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address
    )
    if status:
        raise DeviceError(f"an array claims to be at {address:#x}, where no GPU has memory ({status.name})")
    return int(ordinal)


class CudaGpu(Accelerator):
    """Works in the device's primary context, which other CUDA libraries in the process share."""

    def __init__(self, ordinal: int) -> None:
        present = _call("cuDeviceGetCount")
        if ordinal >= present:
            raise DeviceError(
                f"there is no device 'cuda:{ordinal}': this machine has {present} GPU{'s' * (present != 1)}"
            )
        self.ordinal = ordinal
        self._device, self._process = _call("cuDeviceGet", ordinal), os.getpid()
        sm = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR") + self._attribute("COMPUTE_CAPABILITY_MINOR")
        version = _call("cuDriverGetVersion")
        ptx = max((ptx for first, ptx in _PTX_OF_DRIVER.items() if first <= version), default=0)
        if sm < 50 or not ptx:
            raise DeviceError(
                f"offramp needs sm_50 and a driver for CUDA 11, but this is sm_{sm} with CUDA {version // 1000}"
            )
        resident = self._attribute("MULTIPROCESSOR_COUNT") * self._attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        super().__init__(f"cuda:{ordinal}", Gpu.nearest(sm, ptx), resident)
        self._context = _call("cuDevicePrimaryCtxRetain", self._device)

    def _attribute(self, name: str) -> int:
        attribute = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", attribute, self._device))

    def _in_context(self, name: str, *arguments: Any) -> Any:
        if os.getpid() != self._process:
            raise DeviceError("CUDA cannot be used after a fork: start the process with the 'spawn' method")
        _call("cuCtxPushCurrent", self._context)
        try:
            return _call(name, *arguments)
        finally:
            _driver().cuCtxPopCurrent()

    def allocate(self, size: int) -> int:
        return int(self._in_context("cuMemAlloc", max(size, 1)))  # the driver refuses 0

    def free(self, address: int) -> None:
        self._in_context("cuMemFree", address)

    def upload(self, address: int, host_address: int, size: int) -> None:
        self._in_context("cuMemcpyHtoD", address, host_address, size)

    def download(self, host_address: int, address: int, size: int) -> None:
        self._in_context("cuMemcpyDtoH", host_address, address, size)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            self._in_context("cuCtxSynchronize")
        else:
            self._in_context("cuStreamSynchronize", stream)

    def load(self, ptx: str, name: str) -> Any:
        if " malloc" in ptx:
            self._raise_limit("MALLOC_HEAP_SIZE", HEAP_SIZE)
        if "call.uni" in ptx:  # the driver cannot size the stack of a kernel that recurses
            self._raise_limit("STACK_SIZE", GPU_STACK_ALLOWANCE + 2048)
        module = self._in_context("cuModuleLoadData", ptx.encode() + b"\0")
        return self._in_context("cuModuleGetFunction", module, name.encode())

    def _raise_limit(self, name: str, size: int) -> None:
        limit = getattr(_driver().CUlimit, f"CU_LIMIT_{name}")
        if self._in_context("cuCtxGetLimit", limit) < size:
            # The heap cannot grow once a kernel has used it. Running out of it is then a MemoryError.
            with contextlib.suppress(DeviceError):
                self._in_context("cuCtxSetLimit", limit, size)

    def max_threads(self, kernel: Any) -> int:
        attribute = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        return int(self._in_context("cuFuncGetAttribute", attribute, kernel))

    def launch(
        self,
        kernel: Any,
        blocks: int,
        threads: int,
        shared: int,
        parameters: bytes,
        describe: Callable[[int], str | None],
    ) -> None:
        stream = _driver().CU_STREAM_PER_THREAD  # it waits for the copies, which are in the default stream
        block = ctypes.create_string_buffer(parameters)
        start = ctypes.addressof(block)
        pointers = (ctypes.c_void_p * (len(parameters) // 8))(*range(start, start + len(parameters), 8))
        self._in_context(
            "cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, shared, stream, ctypes.addressof(pointers), 0
        )
        self._in_context("cuStreamSynchronize", stream)
