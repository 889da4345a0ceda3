"""Calls to NVIDIA's driver. The bindings are imported only once the driver is known to be there."""

import ctypes
import functools
import os
from typing import Any

from offramp.core.errors import DeviceError

# After these the driver's documents call the process inconsistent: every later call gives the same error.
_STICKY = {
    "ASSERT", "ECC_UNCORRECTABLE", "HARDWARE_STACK_ERROR", "ILLEGAL_ADDRESS", "ILLEGAL_INSTRUCTION",
    "INVALID_ADDRESS_SPACE", "INVALID_PC", "LAUNCH_FAILED", "LAUNCH_TIMEOUT", "MISALIGNED_ADDRESS",
}  # fmt: skip


class OutOfMemory(DeviceError):
    pass


class _Forked:
    """Takes the bindings' place in a child process, where the driver would fail or hang."""

    def __getattr__(self, name: str) -> Any:
        raise DeviceError("CUDA cannot be used after a fork: start the process with the 'spawn' method")


class Driver:
    def __init__(self, bindings: Any, library: ctypes.CDLL) -> None:
        self.api, self._library = bindings, library
        os.register_at_fork(after_in_child=lambda: setattr(self, "api", _Forked()))

    def address_of(self, name: str) -> int | None:
        """Of an entry point, for compiled code to call."""
        return ctypes.cast(getattr(self._library, name), ctypes.c_void_p).value

    def call(self, name: str, *arguments: Any) -> Any:
        """Gives the function's result, or a tuple of them."""
        status, *results = getattr(self.api, name)(*arguments)
        if status:
            raise error(name, status)
        return results[0] if len(results) == 1 else tuple(results)

    def call_in(self, context: Any, name: str, *arguments: Any) -> Any:
        """Whatever context the thread had is current again afterwards, as other libraries expect."""
        self.call("cuCtxPushCurrent", context)
        try:
            return self.call(name, *arguments)
        finally:
            self.api.cuCtxPopCurrent()


def error(name: str, status: Any) -> DeviceError:
    cause = status.name.removeprefix("CUDA_ERROR_")
    if cause == "OUT_OF_MEMORY":
        return OutOfMemory(f"the GPU is out of memory (in {name})")
    if cause in _STICKY:
        advice = "CUDA cannot be used again in this process; the 'vgpu' device finds the line at fault"
        return DeviceError(f"a kernel failed with {status.name}, and {advice}")
    return DeviceError(f"{name} failed with {status.name}")


@functools.cache
def driver() -> Driver | DeviceError:
    """Or why no GPU can be used."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return DeviceError("there is no CUDA GPU here: NVIDIA's driver is not installed")
    from cuda.bindings import driver as bindings

    try:
        (status,) = bindings.cuInit(0)
    except RuntimeError as refusal:  # the bindings' word for a driver that lacks an entry point
        return DeviceError(f"NVIDIA's driver is too old for the installed cuda-bindings: {refusal}")
    if status:
        return DeviceError(f"there is no CUDA GPU here: the driver says {status.name}")
    return Driver(bindings, library)
