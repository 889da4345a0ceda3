"""`@host`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from offramp.core.requests import HOST_MARK

F = TypeVar("F", bound=Callable[..., Any])


def host(function: F, /) -> F:
    """Lets compiled code call a plain Python function, from a running GPU kernel too.

    Its return annotation gives the type of the result. Plain Python calls it as before.
    """
    if inspect.ismethod(function):

        @functools.wraps(function)
        def method(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        return host(cast(F, method))
    if not inspect.isfunction(function):
        raise TypeError(f"@host goes on a Python function, not on a {type(function).__name__}: call that from a def")
    setattr(function, HOST_MARK, True)
    return cast(F, function)
