"""The program's own memory, once it has registered it.

We cannot map that memory, so kernels get a mirror of it at another address, as the API allows. Each side's changes
cross over whenever the program calls the driver.
"""

import numpy as np

from offramp.vgpu.driver.entries import entry
from offramp.vgpu.driver.objects import Caller, Context, Handle
from offramp.vgpu.driver.remote import Remote
from offramp.vgpu.driver.status import DriverError, Status, require

_MIRROR_BIT = 1 << 47


class Registered(Handle):
    def __init__(self, context: Context, address: int, size: int) -> None:
        super().__init__(context.process, context)
        self.context = context
        self.addresses = range(address, address + size)
        self.device_address = 0  # until the program asks for it

    def mirror(self, remote: Remote) -> int:
        with self.process.lock:
            if not self.device_address:
                self._agreed = np.frombuffer(remote.read(self.addresses.start, len(self.addresses)), np.uint8)
                self._mirror = self._agreed.copy()
                self.device_address = self.addresses.start ^ _MIRROR_BIT
                for device in self.process.devices:
                    device.gpu.attach(self.device_address, self._mirror.data)
        return self.device_address

    def exchange(self, remote: Remote) -> None:
        start = self.addresses.start
        on_host = np.frombuffer(remote.read(start, len(self.addresses)), np.uint8)
        np.copyto(self._mirror, on_host, where=on_host != self._agreed)
        self._agreed = self._mirror.copy()
        if (changed := np.flatnonzero(on_host != self._agreed)).size:
            remote.write(start + int(changed[0]), self._agreed[changed[0] : changed[-1] + 1].tobytes())

    def release(self) -> None:
        super().release()
        for device in self.process.devices if self.device_address else ():
            device.gpu.free(self.device_address)


def exchange_mirrors(caller: Caller) -> None:
    with caller.process.lock:
        for registered in caller.process.all(Registered):
            if registered.device_address:
                registered.exchange(caller.remote)


def registered_at(caller: Caller, address: int, size: int = 1) -> Registered | None:
    """One that has any of these bytes."""
    every = caller.process.all(Registered)
    return next((each for each in every if each.addresses.start - size < address < each.addresses.stop), None)


@entry("cuMemHostRegister")
def _register(caller: Caller, address: int, size: int) -> None:
    require(address and 0 < size < _MIRROR_BIT)
    require(not registered_at(caller, address, size), Status.HOST_MEMORY_ALREADY_REGISTERED)
    Registered(caller.context, address, size)


@entry("cuMemHostUnregister")
def _unregister(caller: Caller, address: int) -> None:
    if not (registered := registered_at(caller, address)) or registered.addresses.start != address:
        raise DriverError(Status.HOST_MEMORY_NOT_REGISTERED)
    registered.context.wait()
    exchange_mirrors(caller)
    registered.release()
