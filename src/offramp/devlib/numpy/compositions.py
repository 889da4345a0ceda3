"""NumPy's functions that are short when written with its others. Library code checks no shapes, so these do."""

from typing import Any

import numpy as np

from offramp.core.native import native


@native(inline=True)
def unique(array: Any) -> Any:
    ordered = np.sort(array, axis=None)
    is_first = np.ones(len(ordered), np.bool_)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    return ordered[is_first]


@native(inline=True)
def median_of_rows(array: Any) -> Any:
    ordered, count = np.sort(array), array.shape[-1]
    middle, last = ordered[..., (count - 1) // 2 : count // 2 + 1], ordered[..., count - 1 :]
    return np.where(np.isnan(last), last, middle).mean(axis=-1)  # a NaN sorts last, and spoils its row


@native(inline=True)
def cross(a: Any, b: Any, product: Any) -> None:
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("a cross product needs vectors of 3 elements")
    for axis, (first, second) in enumerate(((1, 2), (2, 0), (0, 1))):
        product[..., axis] = a[..., first] * b[..., second] - a[..., second] * b[..., first]


@native(inline=True)
def convolve(a: Any, v: Any, mode: str) -> Any:
    """For vectors of one type."""
    if len(a) == 0 or len(v) == 0:
        raise ValueError("the vectors to convolve cannot be empty")
    signal, kernel = (v, a) if len(a) < len(v) else (a, v)
    full = np.zeros(len(a) + len(v) - 1, a.dtype)
    for shift in range(len(kernel)):
        full[shift : shift + len(signal)] += signal * kernel[shift]
    if mode == "same":
        return full[(len(kernel) - 1) // 2 :][: len(signal)]
    return full[len(kernel) - 1 : len(signal)] if mode == "valid" else full


@native(inline=True)
def repeated_indices(repeats: Any, size: int) -> Any:
    if len(repeats) not in (1, size) or (repeats < 0).any():
        raise ValueError("there must be one number of repeats, or one for each element, and none may be negative")
    counts = np.broadcast_to(repeats, size).astype(np.int64)
    if counts.sum(dtype=np.float64) >= 2.0**62:
        raise ValueError("array is too big")
    places, filled = np.empty(counts.sum(), np.int64), 0
    for index in range(size):
        places[filled : filled + counts[index]] = index
        filled += counts[index]
    return places
