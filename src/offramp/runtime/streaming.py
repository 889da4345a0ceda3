"""Serves a GPU lane's call that does not fit a port: fetches its record and arrays, and sends back what changed.

The lane only copies the ranges of bytes that it is told to, so all that depends on types and layouts is here.
"""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from offramp.core.channel import STREAM_SIZE, Opcode, Order
from offramp.core.native import as_ctypes, sizeof
from offramp.runtime.handlers import HEADER_SIZE, Handler
from offramp.runtime.invocation import Invocation
from offramp.runtime.slots import View

_ORDER_SIZE = sizeof(Order)

Range = tuple[int, int, int]  # an address on the device, one on the host, and a size


def converse(invocation: Invocation, handler: Handler, address: int, stream: int) -> Iterator[None]:
    """Yields each time that the orders in the stream are ready for the lane. `address` is that of its record."""
    record = handler.record()
    on_host = ctypes.addressof(record)
    yield from _transfer(Opcode.READ, [(address, on_host, handler.size)], stream)
    operands = handler.arrays(record)
    views = [view for view, _ in operands]
    arrays = _stand_ins(views)
    yield from _transfer(
        Opcode.READ, (part for pair in zip(views, arrays, strict=True) for part in _ranges(*pair)), stream
    )
    before = [_bytes_of(array) if is_written else None for array, (_, is_written) in zip(arrays, operands, strict=True)]
    # The function gets views, so that it cannot change the shapes of these.
    invocation.perform(handler, record, 0, [array.view() for array in arrays])
    changes = [(address + HEADER_SIZE, on_host + HEADER_SIZE, handler.results_size)]
    for view, array, old in zip(views, arrays, before, strict=True):
        if old is not None:
            changes += _ranges(view, array, (_bytes_of(array) != old).any(axis=-1))
    yield from _transfer(Opcode.WRITE, changes, stream, Opcode.DONE)


def _stand_ins(views: Sequence[View]) -> list[Any]:
    """Arrays on the host, with the layouts of these, that overlap where they do."""
    spans: list[list[int]] = []
    for low, high in sorted(view.extent for view in views):
        if spans and low < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low & -8, high])
    memories = [(low, high, np.empty(high - low, np.uint8)) for low, high in spans]
    arrays = []
    for view in views:
        start, end = view.extent
        low, memory = next((low, memory) for low, high, memory in reversed(memories) if low <= start and end <= high)
        offset = view.data - low if view.size else 0
        arrays.append(np.ndarray(view.shape, view.type.element.dtype, memory, offset, view.strides))
        arrays[-1].flags.writeable = view.type.writable
    return arrays


def _bytes_of(array: Any) -> Any:
    """A copy, with a last axis for an element's bytes. Numbers would hide a change to a NaN or to a zero's sign."""
    return np.frombuffer(array.tobytes(), np.uint8).reshape(*array.shape, array.itemsize)


def _ranges(view: View, array: Any, chosen: Any = None) -> Iterator[Range]:
    """Those that hold the chosen elements, or all."""
    shift, size = array.ctypes.data - view.data, array.itemsize
    if not view.size or (chosen is not None and not chosen.any()):
        return
    if view.is_dense and (chosen is None or chosen.all()):
        low, high = view.extent
        yield low, low + shift, high - low
        return
    indices = np.indices(view.shape, sparse=True) if chosen is None else np.nonzero(chosen)
    starts = np.unique(sum(index * stride for index, stride in zip(indices, view.strides, strict=True)) + view.data)
    gaps = np.flatnonzero(np.diff(starts) > size)
    for first, last in zip(starts[np.r_[0, gaps + 1]].tolist(), starts[np.r_[gaps, -1]].tolist(), strict=True):
        yield first, first + shift, last + size - first


def _transfer(opcode: Opcode, ranges: Iterable[Range], stream: int, ending: Opcode = Opcode.AGAIN) -> Iterator[None]:
    order = as_ctypes(Order).from_address
    end, last_order = stream, stream + STREAM_SIZE - _ORDER_SIZE
    expected: list[tuple[int, int, int]] = []

    def exchange(last: Opcode) -> Iterator[None]:
        order(end).opcode = last
        yield
        while expected:
            ctypes.memmove(*expected.pop())

    for on_device, on_host, size in ranges:
        while size:
            if last_order - end <= _ORDER_SIZE:
                yield from exchange(Opcode.AGAIN)
                end = stream
            room = end + _ORDER_SIZE
            part, next_order = min(size, last_order - room), order(end)
            next_order.opcode, next_order.address, next_order.size = opcode, on_device, part
            if opcode is Opcode.READ:
                expected.append((on_host, room, part))
            else:
                ctypes.memmove(room, on_host, part)
            end, on_device, on_host, size = room + (part + 7 & -8), on_device + part, on_host + part, size - part
    if end != stream or ending is Opcode.DONE:
        yield from exchange(ending)
