"""Times the kernels of more_kernels.py beside Numba, which gets the same source with `prange` for the directive."""

import ast
import inspect

import more_kernels
import numba
from reference import compare, options

import offramp


class _ToPrange(ast.NodeTransformer):
    def visit_With(self, node):
        (loop,) = node.body
        loop.iter.func.id = "prange"
        return loop


def for_numba(function, fastmath):
    names = {**vars(more_kernels), "prange": numba.prange}
    exec(compile(_ToPrange().visit(ast.parse(inspect.getsource(function))), "<numba>", "exec"), names)
    return numba.njit(parallel=True, fastmath=fastmath)(names[function.__name__])


if __name__ == "__main__":
    chosen = options(__doc__, [function.__name__ for function in more_kernels.CASES])
    cases = (
        (function.__name__, inputs(), [offramp.jit(function), for_numba(function, False), for_numba(function, True)])
        for function, inputs in more_kernels.CASES.items()
        if function.__name__ in chosen.names
    )
    compare(cases, chosen.rounds)
