"""Names and strings that look like LLVM IR, PTX or a format stay text."""

import numpy as np
import pytest
from support import assemble, define

NASTY = 'a"\\ \0\n{0} {} %s $0 */ ; } ! é \udc80 😀'
SOURCE = """
    @jit
    def callee(ret, undef):
        if ret < 0:
            raise ValueError(NASTY + "{}", ret)
        return undef if ret == 0 else callee(ret - 1, undef) + 1

    def f(label, context, 数):
        with omp("target teams distribute parallel for"):
            for WARP_SZ in range(len(label)):
                with omp("critical(数)"):
                    label[WARP_SZ] = callee(context, 数)
        assert context != 1, f"{context}{{}}" + NASTY
"""


@pytest.mark.parametrize("name", ["1st", "malloc", "llvm.sqrt", "", NASTY], ids=ascii)
def test_any_name_of_a_function_or_file(name):
    f = define(SOURCE, NASTY=NASTY)
    for function in (f.py_func, f.py_func.__globals__["callee"].py_func):
        function.__name__ = function.__qualname__ = name
        function.__code__ = function.__code__.replace(co_filename=name.replace("\0", "") or "x")
    a = np.zeros(2, np.int64)
    ptx = f.ptx(a, 2, 5)
    assert ptx.isascii()
    assemble(ptx, "sm_90")
    f(a, 2, 5)
    assert list(a) == [7, 7]


def test_any_text_in_an_exception(device):
    f, a = define(SOURCE, NASTY=NASTY), np.zeros(2, np.int64)
    for kind, number, arguments in [(ValueError, -1, (NASTY + "{}", -1)), (AssertionError, 1, ("1{}" + NASTY,))]:
        with pytest.raises(kind) as caught:
            f(a, number, 5)
        assert caught.value.args == arguments
