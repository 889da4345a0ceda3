"""Serves compiled code's requests to move data and to run kernels."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from offramp.compiler import pipeline
from offramp.compiler.ir.nodes import Motion, Movement
from offramp.compiler.passes.offload import Kernel, Launch, Transfer
from offramp.compiler.passes.windows import with_windows
from offramp.core.errors import DeviceError
from offramp.core.layouts import NO_FAILURE, TEAM_HEAP_SIZE, Control
from offramp.core.native import sizeof
from offramp.core.targets import WARP_SIZE
from offramp.runtime import devices, errors, slots
from offramp.runtime.accelerator import Accelerator
from offramp.runtime.present import Mapping
from offramp.runtime.slots import View

MAX_BLOCKS = 2**31 - 1
WAVES = 32  # of resident blocks; past these, threads loop
COPIES_BUDGET = 128 << 20  # bytes, for all threads' copies of the arrays under reduction
_CONTROL_WORDS = sizeof(Control) // 8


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
        self._with_windows: dict[Kernel, Kernel] = {}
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
        if device is None:
            return
        with device.lock:
            if request.movement is Movement.ENTER:
                device.present.enter(mappings, keep=request.outlasts_call)
            elif request.movement is Movement.EXIT:
                device.present.exit(mappings, failed=bool(next(operands) & 1))
            else:
                device.present.update(mappings)

    def launch(self, request: Launch, words: Sequence[int]) -> list[int]:
        operands = slots.group(words, request.types)
        device, mappings = self._begin(request.motions, operands)
        if device is None:
            return [False]
        which, teams, threads, iterations, *rest = operands
        kernel = request.kernels[which]
        parameters, values = rest[: len(kernel.function.parameters)], rest[len(kernel.function.parameters) :]
        with device.lock:
            device.present.enter(mappings)
            arguments, windows = _on_device(device, parameters, mappings)
        failed = True
        try:
            loaded = self._load(self._windowed(kernel) if windows else kernel, device)
            stride = loaded.module.layouts[0].lane_stride
            shape = _Shape(
                teams, min(threads, loaded.max_threads // stride), stride, iterations, request.spreads_over_threads
            )
            results = _run(
                device, loaded, shape, arguments + windows, values, functools.partial(_describe, device, mappings)
            )
            failed = False
        finally:
            with device.lock:
                device.present.exit(mappings, failed)
        return [True, *results]

    def _windowed(self, kernel: Kernel) -> Kernel:
        with pipeline.lock:
            return self._with_windows.get(kernel) or self._with_windows.setdefault(kernel, with_windows(kernel))


def _on_device(device: Accelerator, parameters: list[Any], mappings: list[Mapping]) -> tuple[list[Any], list[int]]:
    """The parameters with the device's addresses; and the bounds of each array's copy, unless all are whole."""
    sections = {mapping.array: mapping.section for mapping in mappings}
    arguments, windows, are_whole = [], [], True
    for parameter in parameters:
        if isinstance(parameter, View):
            copy = device.present.find(sections.get(parameter, parameter))
            are_whole &= parameter not in sections or not parameter.size or bool(copy and copy.covers(parameter.extent))
            windows += [copy.translate(copy.low), copy.translate(copy.high)] if copy else [0, 0]
            parameter = parameter._replace(data=copy.translate(parameter.data) if copy else 0)
        arguments.append(parameter)
    return arguments, [] if are_whole else windows


class _Shape(NamedTuple):
    teams: int  # 0 leaves it to us
    threads: int
    lane_stride: int
    iterations: int
    spreads_over_threads: bool

    @property
    def block(self) -> int:
        return -(-self.threads * self.lane_stride // WARP_SIZE) * WARP_SIZE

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
    describe: Callable[[int], str | None],
) -> list[int]:
    (layout,) = loaded.module.layouts
    sizes = [
        0 if array is None else parameters[array].size * parameters[array].type.element.size
        for (array,) in layout.scratch
    ]
    blocks = shape.blocks(device, bool(sizes), sum(sizes))
    control = np.zeros(layout.control_size // 8, np.int64)
    results = control[_CONTROL_WORDS:][: len(values)]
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
            words += parameter.words if isinstance(parameter, View) else [parameter]
        device.upload(words[0], control.ctypes.data, control.nbytes)
        shared = (TEAM_HEAP_SIZE + 8) * layout.has_heap
        try:
            device.launch(loaded.handle, blocks, shape.block, shared, slots.pack_words(words), describe)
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
    for array, section, motion in mappings:
        if not (copy := device.present.find(section)):
            continue
        rest = address - copy.translate(array.extent[0])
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
