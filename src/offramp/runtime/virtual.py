"""The virtual GPU as an offload device. It has its own memory, so a wrong `map` fails as it would on a real GPU."""

from collections.abc import Callable
from typing import Any

from offramp import vgpu
from offramp.core.targets import Gpu
from offramp.runtime.accelerator import Accelerator

RESIDENT_THREADS = 2048  # a few blocks, so that loops stride and teams meet in reductions


class VirtualDevice(Accelerator):
    def __init__(self, target: Gpu, options: dict[str, Any]) -> None:
        super().__init__(f"vgpu:{target}", target, RESIDENT_THREADS)
        self.gpu = vgpu.VirtualGpu(str(target), **options)

    def allocate(self, size: int) -> int:
        return self.gpu.allocate(size)

    def free(self, address: int) -> None:
        self.gpu.free(address)

    def upload(self, address: int, host_address: int, size: int) -> None:
        self.gpu.write(address, host_address, size)

    def download(self, host_address: int, address: int, size: int) -> None:
        self.gpu.read(host_address, address, size)

    def load(self, ptx: str, name: str) -> Any:
        return self.gpu.load(ptx), name

    def launch(
        self,
        kernel: Any,
        blocks: int,
        threads: int,
        shared: int,
        parameters: bytes,
        describe: Callable[[int], str | None],
    ) -> None:
        module, name = kernel
        module.launch_raw(name, blocks, threads, parameters, shared, describe)
