"""OpenMP and OpenACC offloading for Python."""

import importlib
from types import ModuleType

from offramp import gpu
from offramp.api import acc_routines, routines, threadpools  # noqa: F401 - importing it registers the pool
from offramp.api.acc_routines import *  # noqa: F403 - the standard's own names
from offramp.api.arrays import DeviceArray, to_device
from offramp.api.choice import current_device, device, devices
from offramp.api.hosted import host
from offramp.api.jit import CompiledFunction, jit
from offramp.api.profiler import Profile, profile
from offramp.api.routines import *  # noqa: F403 - the standard's own names
from offramp.core.errors import CompileError, DeviceError
from offramp.core.standards import acc, omp

__all__ = [
    "CompileError",
    "CompiledFunction",
    "DeviceArray",
    "DeviceError",
    "Profile",
    "acc",
    "current_device",
    "device",
    "devices",
    "gpu",
    "host",
    "jit",
    "omp",
    "profile",
    "to_device",
]
__all__ += routines.__all__
__all__ += acc_routines.__all__


def __getattr__(name: str) -> ModuleType:
    if name != "random":  # which is loaded only when it is first used
        raise AttributeError(f"module 'offramp' has no attribute '{name}'")
    return importlib.import_module("offramp.random")
