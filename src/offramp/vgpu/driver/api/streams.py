"""Streams, events, and the program's callbacks."""

import concurrent.futures
import contextlib
import time
from concurrent.futures import Future

from offramp.vgpu.driver.entries import Int, Unsigned, entry
from offramp.vgpu.driver.objects import Caller, Context, Handle, Stream
from offramp.vgpu.driver.remote import Hangup, Remote
from offramp.vgpu.driver.status import Status, require

_NON_BLOCKING = 1
_DISABLE_TIMING = 2
_ATTEND = "offrampAttend"  # our own export, which a new thread of the program starts in
_PATIENCE = 0.1  # seconds between looks at whether a callback's process is still there


@entry("cuStreamCreate cuStreamCreateWithPriority", "Q")
def _create(caller: Caller, flags: Unsigned) -> Stream:
    require(flags <= _NON_BLOCKING)
    return Stream(caller.context, is_independent=flags == _NON_BLOCKING)


@entry("cuStreamDestroy")
def _destroy(caller: Caller, number: int) -> None:
    """Its work is still done, and still waited for."""
    stream = caller.process.find(Stream, number)
    require(not stream.is_destroyed, Status.INVALID_HANDLE)
    stream.is_destroyed = True
    stream.last.add_done_callback(lambda _: stream.release())


@entry("cuStreamSynchronize")
def _synchronize(caller: Caller, stream: Stream) -> None:
    stream.complete()


@entry("cuStreamQuery")
def _query(caller: Caller, stream: Stream) -> None:
    require(stream.last.done(), Status.NOT_READY)
    stream.context.check()


@entry("cuStreamGetFlags", ".I")
def _flags(caller: Caller, stream: Stream) -> int:
    return stream.is_independent


@entry("cuStreamGetPriority cuStreamIsCapturing", ".i")
def _zero(caller: Caller, stream: Stream) -> int:
    """There is one priority, and no stream is ever captured."""
    return 0


@entry("cuStreamGetId", ".Q")
def _identifier(caller: Caller, stream: Stream) -> Stream:
    return stream


@entry("cuStreamGetDevice", ".i")
def _device(caller: Caller, stream: Stream) -> int:
    return stream.context.device.ordinal


@entry("cuStreamGetCtx", ".Q")
def _context(caller: Caller, stream: Stream) -> Context:
    return stream.context


class Event(Handle):
    def __init__(self, context: Context, is_timed: bool) -> None:
        super().__init__(context.process, context)
        self.context = context
        self.is_timed = is_timed
        self.records: list[Future[float]] = []  # the last, if there has been one


@entry("cuEventCreate", "Q")
def _create_event(caller: Caller, flags: Unsigned) -> Event:
    return Event(caller.context, is_timed=not flags & _DISABLE_TIMING)


@entry("cuEventDestroy")
def _destroy_event(caller: Caller, event: Event) -> None:
    event.release()


@entry("cuEventRecord cuEventRecordWithFlags")
def _record(caller: Caller, event: Event, stream: Stream) -> None:
    require(event.context is stream.context, Status.INVALID_HANDLE)
    event.records = [stream.enqueue(time.perf_counter)]


@entry("cuEventQuery")
def _query_event(caller: Caller, event: Event) -> None:
    require(all(record.done() for record in event.records), Status.NOT_READY)
    event.context.check()


@entry("cuEventSynchronize")
def _synchronize_event(caller: Caller, event: Event) -> None:
    concurrent.futures.wait(event.records)
    event.context.check()


@entry("cuEventElapsedTime cuEventElapsedTime_v2", "f")
def _milliseconds(caller: Caller, start: Event, end: Event) -> float:
    for event in (start, end):
        require(event.is_timed and event.records, Status.INVALID_HANDLE)
        _query_event(caller, event)
    return 1000 * (end.records[0].result() - start.records[0].result())


@entry("cuStreamWaitEvent")
def _wait_for_event(caller: Caller, stream: Stream, event: Event) -> None:
    stream.enqueue(lambda: None, after=event.records)


@entry("cuLaunchHostFunc")
def _launch_on_host(caller: Caller, stream: Stream, function: int, data: int) -> None:
    _start_attendant(caller, function)
    stream.enqueue(lambda: _call_back(stream, function, data))


@entry("cuStreamAddCallback")
def _add_callback(caller: Caller, number: int, function: int, data: int, flags: Int) -> None:
    require(flags == 0)
    stream = caller.stream(number)
    _start_attendant(caller, function)
    stream.enqueue(lambda: _call_back(stream, function, number, stream.context.failure, data), always=True)


def _start_attendant(caller: Caller, function: int) -> None:
    require(function)
    process, remote = caller.process, caller.remote
    with process.lock:
        if not process.has_attendant:
            thread = remote.keep(bytes(8))
            failure = remote.call("pthread_create", thread, 0, remote.find(_ATTEND), 0)
            remote.call("free", thread)
            require(failure % 2**32 == 0, Status.OUT_OF_MEMORY)
            process.has_attendant = True


def _call_back(stream: Stream, function: int, *arguments: int) -> None:
    done: Future[None] = Future()

    def call(remote: Remote) -> None:
        with contextlib.suppress(Hangup):
            remote.call(function, *arguments)
        done.set_result(None)

    stream.process.callbacks.put(call)
    while not concurrent.futures.wait([done], _PATIENCE).done:
        stream.process.poll()


@entry(_ATTEND)
def _attend(caller: Caller) -> None:
    for call in iter(caller.process.callbacks.get, None):
        call(caller.remote)
