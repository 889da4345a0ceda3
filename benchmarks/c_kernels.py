"""Calls the reference kernels of c_kernels.c with the arguments of those in kernels.py."""

import ctypes

import numpy as np


def _as_c(argument):
    if isinstance(argument, np.ndarray):
        return [ctypes.c_void_p(argument.ctypes.data), *map(ctypes.c_long, argument.shape)]
    return [ctypes.c_long(argument) if isinstance(argument, int) else ctypes.c_double(argument)]


def kernel(library, name):
    function = ctypes.CDLL(library)[name]
    function.restype = ctypes.c_double if name in ("pi", "total", "dot") else None

    def call(*arguments):
        result = function(*(word for argument in arguments for word in _as_c(argument)))
        if name == "jacobi":  # the grids take turns
            return arguments[arguments[-1] % 2]
        return arguments[0] if result is None else result

    return call
