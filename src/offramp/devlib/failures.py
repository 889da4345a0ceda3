"""Recording why compiled code has to stop."""

import sys

from offramp.core.layouts import NO_FAILURE, Control, Envelope, Failure
from offramp.core.native import Address, Pointer, native
from offramp.core.primitives import arch, atomic_load, compare_exchange, context, reinterpret, select, stack
from offramp.devlib import cpython as api
from offramp.devlib import interrupts, libc
from offramp.devlib.cpython import Object

STACK_SIZE = 8 << 20  # of a pool thread, and the most that recursion takes of any other's
STACK_MARGIN = 1 << 20  # for what the deepest call may call
_CAN_MEASURE_STACK = sys.platform == "linux"
SURE_STACK = 8 << 10 if _CAN_MEASURE_STACK else 4 << 20  # a caller's thread is taken to have this much left
GPU_STACK_ALLOWANCE = 64 << 10  # at most: each launch says how much it has


@native(inline=True)
def claim(site: int) -> Address:
    """Where to put the values for this check's message; null if another thread of the GPU has failed first."""
    failure: Failure = context().failure
    if arch() == 0:
        failure.site[0] = site
    elif compare_exchange(failure.site, NO_FAILURE, site) != NO_FAILURE:
        return reinterpret(Address, 0)
    else:
        reinterpret(Control, failure).alarm[0] = 1
    return reinterpret(Address, failure.values)


@native(cold=True)
def claim_on_cpu(site: int) -> Address:
    """Never null, and compiled just once."""
    return claim(site)


@native(inline=True)
def claim_unless(went_well: bool, site: int) -> None:
    """With no branch. Below sm_70, a lane that took one out of a loop would wait until the others had finished it."""
    failure: Failure = context().failure
    if compare_exchange(failure.site, NO_FAILURE, select(went_well, NO_FAILURE, site)) == NO_FAILURE and not went_well:
        reinterpret(Control, failure).alarm[0] = 1


@native(inline=True)
def any_recorded() -> bool:
    """Whether any thread of the kernel has failed."""
    return atomic_load(context().failure.site) != NO_FAILURE


@native(inline=True)
def has_stack_left() -> bool:
    here = reinterpret(int, stack(Pointer[int]))
    if arch():
        return abs(context().stack_base - here) < context().stack_allowance
    return here > context().stack_limit or (_CAN_MEASURE_STACK and here > _measure_stack())


@native(cold=True)
def _measure_stack() -> int:
    """Gives the thread's true limit. Few calls go deep enough to need it."""
    own = context()
    is_main = own.alarm == own.runtime.tick
    if is_main and own.runtime.main_stack_limit:  # the C library would read a file for it
        own.stack_limit = own.runtime.main_stack_limit
        return own.stack_limit
    attributes, lowest, size = stack(Pointer[int], 16), stack(Pointer[int]), stack(Pointer[int])
    if libc.pthread_getattr_np(libc.pthread_self(), attributes) == 0:
        libc.pthread_attr_getstack(attributes, lowest, size)
        libc.pthread_attr_destroy(attributes)
        own.stack_limit = lowest[0] + max(size[0] - STACK_SIZE, 0) + min(size[0] // 4, STACK_MARGIN)
        if is_main:
            own.runtime.main_stack_limit = own.stack_limit
    return own.stack_limit


@native
def call_python(site: int, slots: Address) -> bool:
    """Has the runtime serve a request, and tells whether that went well.

    A ctypes callback would swallow the KeyboardInterrupt that Python may raise as soon as it is entered.
    """
    is_new = not api.PyGILState_GetThisThreadState()
    own, arguments, state = context(), stack(Pointer[Object], 2), api.PyGILState_Ensure()
    if is_new:
        api.PyGILState_Ensure()  # so that a pool thread keeps its Python state, which is slow to make
    request = stack(Envelope)
    request.site, request.slots, request.failure, request.call = site, slots, own.failure, own.call
    arguments[0], arguments[1] = reinterpret(Object, own.program), api.PyLong_FromLongLong(reinterpret(int, request))
    serve, answer = reinterpret(Object, own.runtime.serve), reinterpret(Object, 0)
    if arguments[1]:
        answer = api.PyObject_Vectorcall(serve, arguments, 2, answer)
    if not answer:
        interrupts.stop()
    went_well = bool(answer) and api.PyObject_IsTrue(answer) == 1
    api.Py_DecRef(answer)
    api.Py_DecRef(arguments[1])
    api.PyGILState_Release(state)
    return went_well
