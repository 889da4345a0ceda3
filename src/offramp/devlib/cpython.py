"""The parts of CPython's and NumPy's C interfaces that the call path uses."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from offramp.core.native import Address, CInt, Pointer, Struct, extern

ARRAY_ALIGNED, ARRAY_WRITEABLE = 0x100, 0x400
EQUAL = 2
# Positions in NumPy's table of C functions, which its ABI fixes.
NUMPY_SCALAR, NUMPY_NEW_FROM_DESCR, NUMPY_SET_BASE_OBJECT = 60, 94, 282


class Object(Struct):
    counts: Annotated[Address, object.__basicsize__ - 8]
    type: Object


class Boxed(Object):
    """A Python float, a NumPy scalar or a closure's cell."""

    content: Annotated[Address, 8]


class Dtype(Object):
    scalar_class: Object
    kind: np.uint8
    character: np.uint8
    byte_order: np.uint8
    number: CInt
    flags: int
    size: int


class NumpyArray(Object):
    data: Address
    ndim: CInt
    shape: Pointer[int]
    strides: Pointer[int]
    base: Object
    dtype: Dtype
    flags: CInt


class NumpyRecord(Object):
    size: int
    data: Address
    dtype: Dtype
    flags: CInt


@extern
def Py_IncRef(thing: Object) -> None: ...
@extern
def Py_DecRef(thing: Object) -> None: ...
@extern
def PyBool_FromLong(value: int) -> Object: ...
@extern
def PyCapsule_GetPointer(capsule: Object, name: int) -> Address: ...
@extern
def PyCapsule_New(pointer: Address, name: int, destructor: Address) -> Object: ...
@extern
def PyContextVar_Get(variable: Object, default: Object, value: Pointer[Object]) -> CInt: ...
@extern
def PyDict_GetItemWithError(mapping: Object, key: Object) -> Object: ...
@extern
def PyErr_CheckSignals() -> CInt: ...
@extern
def PyErr_Clear() -> None: ...
@extern
def PyErr_Fetch(kind: Pointer[Object], error: Pointer[Object], traceback: Pointer[Object]) -> None: ...
@extern
def PyErr_NormalizeException(kind: Pointer[Object], error: Pointer[Object], traceback: Pointer[Object]) -> None: ...
@extern
def PyErr_SetObject(kind: Object, error: Object) -> None: ...
@extern
def PyEval_RestoreThread(state: Address) -> None: ...
@extern
def PyEval_SaveThread() -> Address: ...
@extern
def PyFloat_FromDouble(value: float) -> Object: ...
@extern
def PyGILState_Ensure() -> CInt: ...
@extern
def PyGILState_GetThisThreadState() -> Address: ...
@extern
def PyGILState_Release(state: CInt) -> None: ...
@extern
def PyLong_AsLongLongAndOverflow(number: Object, overflow: Pointer[CInt]) -> int: ...
@extern
def PyLong_AsVoidPtr(number: Object) -> Address: ...
@extern
def PyLong_FromLongLong(value: int) -> Object: ...
@extern
def PyObject_CallOneArg(function: Object, argument: Object) -> Object: ...
@extern
def PyObject_GetAttr(thing: Object, name: Object) -> Object: ...
@extern
def PyObject_IsTrue(thing: Object) -> CInt: ...
@extern
def PyObject_RichCompareBool(first: Object, second: Object, comparison: CInt) -> CInt: ...
@extern
def PyObject_Vectorcall(function: Object, arguments: Pointer[Object], count: int, names: Object) -> Object: ...
@extern
def PyTuple_GetItem(items: Object, position: int) -> Object: ...
@extern
def PyTuple_New(size: int) -> Object: ...
@extern
def PyTuple_SetItem(items: Object, position: int, item: Object) -> CInt: ...
@extern
def PyTuple_Size(items: Object) -> int: ...
@extern
def PyType_IsSubtype(kind: Object, base: Object) -> CInt: ...
