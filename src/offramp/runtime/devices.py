"""Finds devices by name and by number. None stands for the host's CPU."""

import functools
import os
import re
from contextvars import ContextVar

from offramp.compiler.passes.offload import CURRENT_DEVICE, HOST
from offramp.core.errors import DeviceError, did_you_mean
from offramp.core.targets import Gpu
from offramp.runtime import cuda, settings
from offramp.runtime.accelerator import Accelerator

chosen: ContextVar[Accelerator | None] = ContextVar("offramp device")
_opened: dict[str, Accelerator] = {}


def named(name: str) -> Accelerator | None:
    if name == "cpu":
        return None
    name = {"cuda": "cuda:0", "vgpu": "vgpu:sm_90"}.get(name, name)
    return _opened.get(name) or _opened.setdefault(name, _open(name))


def _open(name: str) -> Accelerator:
    if match := re.fullmatch(r"cuda:(0|[1-9]\d{0,5})", name):
        return cuda.CudaGpu(int(match[1]))
    if name.startswith("vgpu:"):
        from offramp.runtime.virtual import VirtualDevice  # most programs never need it

        try:
            return VirtualDevice(Gpu.named(name.removeprefix("vgpu:")))
        except ValueError as error:
            raise DeviceError(str(error)) from None
    hint = did_you_mean(name, ["cpu", "cuda", "vgpu"], "use cpu, cuda, cuda:N, vgpu or vgpu:sm_NN")
    raise DeviceError(f"there is no device {name!r}; {hint}")


@functools.cache
def _default() -> Accelerator | None:
    policy = settings.choice(
        "OMP_TARGET_OFFLOAD", {name: name for name in ("mandatory", "disabled", "default")}, "default"
    )
    if policy == "disabled":
        return None
    device = named(os.environ.get("OFFRAMP_DEVICE", "").strip() or ("cuda" if cuda.count() else "cpu"))
    for number in settings.numbers("OMP_DEFAULT_DEVICE", 0)[:1]:
        device = numbered(number, device)
    if device is None and policy == "mandatory":
        raise DeviceError("OMP_TARGET_OFFLOAD is 'mandatory', but the default device is the CPU")
    return device


def current() -> Accelerator | None:
    try:
        return chosen.get()
    except LookupError:
        pass
    return _default()


def offload_names(device: Accelerator | None) -> list[str]:
    """The devices that OpenMP numbers from 0: the GPUs, or a virtual GPU while that is the current device."""
    if device is not None and not isinstance(device, cuda.CudaGpu):
        return [device.name]
    if settings.text_of("OMP_TARGET_OFFLOAD") == "disabled":
        return []
    return [f"cuda:{ordinal}" for ordinal in range(cuda.count())]


def numbered(number: int, device: Accelerator | None) -> Accelerator | None:
    """The device of a `device` clause, where `device` is the current one. The host has the number after the last."""
    if number == CURRENT_DEVICE:
        return device
    names = [*offload_names(device), "cpu"]
    if not HOST <= number < len(names):
        raise DeviceError(f"there is no device {number}; from 0 up, they are {', '.join(names)}")
    return named(names[number])
