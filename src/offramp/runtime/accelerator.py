"""What offloading needs of a device that has its own memory. A CUDA GPU and the virtual one both serve it."""

import abc
import threading
from collections.abc import Callable
from typing import Any

from offramp.core.targets import MAX_BLOCK_SIZE, Gpu
from offramp.runtime.present import PresentTable


class Accelerator(abc.ABC):
    """Every operation has finished when it returns, and any failure is a `DeviceError`."""

    def __init__(self, name: str, target: Gpu, resident_threads: int) -> None:
        self.name = name
        self.target = target
        self.resident_threads = resident_threads  # how many it runs at once
        self.present = PresentTable(self)
        self.lock = threading.RLock()  # held round each use of the present table; kernels may run side by side

    def __str__(self) -> str:
        return self.name

    @abc.abstractmethod
    def allocate(self, size: int) -> int:
        """The address of new memory, aligned to 256 bytes."""

    @abc.abstractmethod
    def free(self, address: int) -> None: ...

    @abc.abstractmethod
    def upload(self, address: int, host_address: int, size: int) -> None: ...

    @abc.abstractmethod
    def download(self, host_address: int, address: int, size: int) -> None: ...

    def synchronize(self, stream: int | None = None) -> None:  # noqa: B027 - only a real GPU is shared
        """Waits for what other libraries have queued in that stream, or in any."""

    @abc.abstractmethod
    def load(self, ptx: str, name: str) -> Any:
        """A handle for the kernel of this name."""

    def max_threads(self, kernel: Any) -> int:
        """How large a block of this kernel may be."""
        return MAX_BLOCK_SIZE

    @abc.abstractmethod
    def launch(
        self,
        kernel: Any,
        blocks: int,
        threads: int,
        shared: int,
        parameters: bytes,
        describe: Callable[[int], str | None],
    ) -> None:
        """`shared` is in bytes. `describe` names what is at a device address, for a report."""
