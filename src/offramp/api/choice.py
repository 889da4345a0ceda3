"""Choosing the device that `target` regions run on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from offramp.runtime import devices as runtime_devices


@contextmanager
def device(name: str, **options: Any) -> Iterator[None]:
    """Makes `cpu`, `cuda`, `cuda:1`, `vgpu` or `vgpu:sm_61` the current device, in this thread.

    A virtual GPU takes the options of `vgpu.VirtualGpu`, such as `seed`, `checks` and `rejoin`.
    """
    if not isinstance(name, str):
        raise TypeError(f"a device is named by a string, such as 'cpu' or 'cuda:0', not by {name!r}")
    token = runtime_devices.chosen.set(runtime_devices.named(name, **options))
    try:
        yield
    finally:
        runtime_devices.chosen.reset(token)


def devices() -> list[str]:
    """The names of the devices that are present."""
    gpus = runtime_devices.offload_names(None)
    return ["cpu", *(["cuda", *gpus] if gpus else []), "vgpu"]


def current_device() -> str:
    return str(runtime_devices.current() or "cpu")


def release_memory() -> None:
    """Hands back the current device's memory that offramp keeps for reuse, so that other libraries can have it."""
    if current := runtime_devices.current():
        current.release_memory()
