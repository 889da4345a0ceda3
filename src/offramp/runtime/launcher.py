"""Serves compiled code's requests to move data and to run kernels."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from offramp.compiler import pipeline
from offramp.compiler.ir.nodes import Motion
from offramp.compiler.passes.offload import Kernel, Launch, Transfer
from offramp.core.errors import DeviceError
from offramp.core.layouts import NO_FAILURE, Failure
from offramp.core.native import sizeof
from offramp.core.targets import WARP_SIZE
from offramp.runtime import devices, errors, slots
from offramp.runtime.accelerator import Accelerator
from offramp.runtime.present import Mapping
from offramp.runtime.slots import View

MAX_BLOCKS = 2**31 - 1
WAVES = 32  # of resident blocks; past these, threads loop
COPIES_BUDGET = 128 << 20  # bytes, for all threads' copies of the arrays under reduction
_FAILURE_WORDS = sizeof(Failure) // 8


class KernelError(Exception):
    """Carries the exception that a kernel's own code raised."""

    def __init__(self, reason: BaseException) -> None:
        self.reason = reason


class _Loaded(NamedTuple):
    module: pipeline.KernelModule
    handle: Any
    max_threads: int


class Launcher:
    """One program's kernels, compiled and loaded for each device as they are needed."""

    def __init__(self, device: Accelerator | None) -> None:
        self._current = device
        self._loaded: dict[tuple[Kernel, Accelerator], _Loaded] = {}

    def prepare(self, launch: Launch) -> None:
        assert self._current
        self._load(launch.kernels[0], self._current)

    def _load(self, kernel: Kernel, device: Accelerator) -> _Loaded:
        if (kernel, device) not in self._loaded:
            with pipeline.lock:
                module = pipeline.GpuCompilation(device.target).module([kernel])
                ptx = module.ptx
            with device.lock:
                handle = device.load(ptx, module.layouts[0].name)
                self._loaded[kernel, device] = _Loaded(module, handle, device.max_threads(handle))
        return self._loaded[kernel, device]

    def _begin(self, motions: Sequence[Motion], operands: Iterator[Any]) -> tuple[Accelerator | None, list[Mapping]]:
        device = devices.numbered(next(operands), self._current)
        arrays, sections = (list(itertools.islice(operands, len(motions))) for _ in range(2))
        return device, list(map(Mapping, arrays, sections, motions))

    def transfer(self, request: Transfer, words: Sequence[int]) -> None:
        operands = slots.group(words, request.types)
        device, mappings = self._begin(request.motions, operands)
        if device is not None:
            with device.lock:
                if request.is_exit:
                    device.present.exit(mappings, failed=bool(next(operands) & 1))
                else:
                    device.present.enter(mappings)

    def launch(self, request: Launch, words: Sequence[int]) -> list[int]:
        operands = slots.group(words, request.types)
        device, mappings = self._begin(request.motions, operands)
        if device is None:
            return [False]
        which, teams, threads, iterations, *rest = operands
        kernel = request.kernels[which]
        loaded = self._load(kernel, device)
        count = len(kernel.function.parameters)
        shape = _Shape(teams, min(threads, loaded.max_threads), iterations, request.spreads_over_threads)
        with device.lock:
            device.present.enter(mappings)
            try:
                results = _run(device, loaded, shape, rest[:count], rest[count:], mappings)
            except BaseException:
                device.present.exit(mappings, failed=True)
                raise
            device.present.exit(mappings)
        return [True, *results]


class _Shape(NamedTuple):
    teams: int  # 0 leaves it to us
    threads: int
    iterations: int
    spreads_over_threads: bool

    @property
    def block(self) -> int:
        return -(-self.threads // WARP_SIZE) * WARP_SIZE

    def blocks(self, device: Accelerator, reduces: bool, copy_size: int) -> int:
        if self.teams:
            return min(self.teams, MAX_BLOCKS)
        resident = max(device.resident_threads // self.block, 1)
        needed = -(-self.iterations // (self.threads if self.spreads_over_threads else 1)) or resident
        affordable = COPIES_BUDGET // (copy_size * self.block) if copy_size else MAX_BLOCKS
        return max(min(needed, resident if reduces else resident * WAVES, affordable), 1)


def _run(
    device: Accelerator,
    loaded: _Loaded,
    shape: _Shape,
    parameters: list[Any],
    values: list[int],
    mappings: list[Mapping],
) -> list[int]:
    (layout,) = loaded.module.layouts
    sizes = [
        0 if array is None else parameters[array].size * parameters[array].type.element.size
        for (array,) in layout.scratch
    ]
    blocks = shape.blocks(device, bool(sizes), sum(sizes))
    control = np.zeros(layout.control_size // 8, np.int64)
    results = control[_FAILURE_WORDS:][: len(values)]
    results[:] = values
    with ExitStack() as stack:

        def allocate(size: int) -> int:
            address = device.allocate(size)
            stack.callback(device.free, address)
            return address

        words = [
            allocate(control.nbytes),
            shape.threads,
            *(allocate(blocks * max(size * shape.block, 8)) for size in sizes),
        ]
        for parameter in parameters:
            words += (
                parameter._replace(data=device.present.device_address(parameter)).words
                if isinstance(parameter, View)
                else [parameter]
            )
        device.upload(words[0], control.ctypes.data, control.nbytes)
        describe = functools.partial(_describe, device, mappings)
        try:
            device.launch(loaded.handle, blocks, shape.block, slots.pack_words(words), describe)
        except DeviceError as fault:
            # A lane that fails a check leaves its warp. The virtual GPU reports that, but the check is the cause.
            if getattr(fault, "kind", None) == "divergence":
                device.download(control.ctypes.data, words[0], control.nbytes)
            if control[0] == NO_FAILURE:
                raise
        device.download(control.ctypes.data, words[0], control.nbytes)
    if control[0] != NO_FAILURE:
        raise KernelError(errors.exception_for(loaded.module.sites, int(control[0]), control[1:].tolist()))
    return list(results.tolist())


def _describe(device: Accelerator, mappings: list[Mapping], address: int) -> str | None:
    """The user's array and element at a device address."""
    for array, _, motion in mappings:
        if not array.size:
            continue
        rest = address - device.present.device_address(array) + array.data - array.extent[0]
        index = [0] * len(array.shape)
        for axis in sorted(range(len(index)), key=lambda axis: -abs(array.strides[axis])):
            if array.strides[axis] and array.shape[axis] > 1:
                index[axis], rest = divmod(rest, abs(array.strides[axis]))
        if 0 <= rest < array.type.element.size and all(
            0 <= at < size for at, size in zip(index, array.shape, strict=True)
        ):
            shown = (
                size - 1 - at if stride < 0 else at
                for at, size, stride in zip(index, array.shape, array.strides, strict=True)
            )
            return f"{motion.name}[{', '.join(map(str, shown))}]"
    return None
