"""Recording why compiled code has to stop."""

from offramp.core.layouts import NO_FAILURE, Control, Failure
from offramp.core.native import Address, Pointer, native
from offramp.core.primitives import arch, atomic_load, call_address, compare_exchange, context, reinterpret, stack

CPU_STACK_ALLOWANCE = 4 << 20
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


@native(inline=True)
def any_recorded() -> bool:
    """Whether any thread of the kernel has failed."""
    return atomic_load(context().failure.site) != NO_FAILURE


@native(inline=True)
def has_stack_left() -> bool:
    used = abs(context().stack_base - reinterpret(int, stack(Pointer[int])))
    return used < (context().stack_allowance if arch() else CPU_STACK_ALLOWANCE)


@native(inline=True)
def call_python(site: int, slots: Address) -> bool:
    """Has the runtime serve a request, and tells whether that went well."""
    own = context()
    return call_address(own.runtime.serve, bool, own.program, site, slots, own.failure)
