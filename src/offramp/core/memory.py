"""Sees memory that something else has allocated as a NumPy array."""

from types import SimpleNamespace
from typing import Any

import numpy as np

_NOT_NULL = 256  # NumPy would allocate an array in place of one at address 0


def array_at(address: int, shape: Any, strides: Any, dtype: np.dtype[Any], writable: bool, owner: object = None) -> Any:
    """An array that keeps `owner` alive. Making it reads nothing, so the address may be a device's."""
    data = (address or _NOT_NULL, not writable)
    interface = {"version": 3, "data": data, "shape": shape, "strides": strides, "typestr": f"V{dtype.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)
