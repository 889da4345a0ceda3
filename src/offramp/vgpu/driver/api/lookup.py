"""Finding entry points by name, and names for errors."""

import re

from cuda.bindings.driver import CUresult

from offramp.vgpu.driver.api.modules import function_of
from offramp.vgpu.driver.entries import ENTRIES, Int, constant_name, entry
from offramp.vgpu.driver.objects import Caller
from offramp.vgpu.driver.status import DriverError, Status, require

VERSION = 13000
_FOUND, _NOT_FOUND = 0, 1


@entry("cuDriverGetVersion", "i", needs_init=False)
def _version(caller: Caller) -> int:
    return VERSION


@entry("cuGetProcAddress_v2", ".Q..i", since=12000, needs_init=False)
def _look_up(caller: Caller, name: str, version: Int) -> tuple[int, int]:
    later = [(each.since, known) for known, each in ENTRIES.items() if known.startswith(f"{name}_v")]
    _, name = max(((since, known) for since, known in later if since <= version), default=(0, name))
    address = caller.remote.find(name) if re.fullmatch(r"cu[A-Z]\w{1,100}", name, re.ASCII) else 0
    return address, _FOUND if address else _NOT_FOUND


@entry("cuGetProcAddress", ".Q", needs_init=False)
def _look_up_or_fail(caller: Caller, name: str, version: Int) -> int:
    address, _ = _look_up(caller, name, version)
    require(address, Status.NOT_FOUND)
    return address


@entry("cuGetExportTable", needs_init=False)
def _private_table(caller: Caller) -> None:
    raise DriverError(
        Status.NOT_SUPPORTED,
        "this program uses the CUDA runtime (libcudart), which needs a private interface of NVIDIA's driver. "
        "Compile its kernels with `nvcc -ptx`, and launch them through the driver API or with offramp.vgpu.load",
    )


def _lasting(caller: Caller, text: str) -> int:
    strings = caller.process.strings
    return strings.get(text) or strings.setdefault(text, caller.remote.keep(text.encode()))


@entry("cuFuncGetName cuKernelGetName", "Q")
def _kernel_name(caller: Caller, number: int) -> int:
    return _lasting(caller, function_of(caller, number).name)


@entry("cuGetErrorName", ".Q", needs_init=False)
def _error_name(caller: Caller, status: Int) -> int:
    return _lasting(caller, constant_name(CUresult, "", status))


@entry("cuGetErrorString", ".Q", needs_init=False)
def _error_string(caller: Caller, status: Int) -> int:
    words = constant_name(CUresult, "CUDA_ERROR_", status).replace("_", " ").lower()
    return _lasting(caller, words if status else "no error")
