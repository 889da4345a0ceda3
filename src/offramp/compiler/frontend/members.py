"""The named members of values: fields of records and of named tuples, and the two parts of complex numbers."""

import functools
from dataclasses import replace

import numpy as np

from offramp.compiler.frontend import complex_functions
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.numpy import broadcasting, nests, stores
from offramp.compiler.frontend.numpy.lazy import Lazy, Operand, is_array, is_number
from offramp.compiler.frontend.numpy.table import on_arrays
from offramp.compiler.frontend.registry import implements
from offramp.compiler.frontend.subscripts import Key, Place, part_of
from offramp.compiler.frontend.values import Named, Static, Value, describe, is_named_tuple, type_of
from offramp.compiler.ir.types import Array, Scalar, scalar_of
from offramp.compiler.ir.values import FALSE, TRUE, Const, Expr, convert
from offramp.core.errors import did_you_mean

PARTS = {"real": complex_functions.real_part, "imag": complex_functions.imaginary_part}


# Records


def as_records(base: object) -> Place | Expr | None:
    """A place if it is one record, an array if it is several, and None if it is anything else."""
    if isinstance(base, Place):
        return base if base.type.kind == "V" else None
    if not (isinstance(base, Expr) and isinstance(base.type, Array) and base.type.element.record):
        return None
    return base if base.type.ndim else Place(base)


def _dtype(records: Place | Expr) -> np.dtype[np.void]:
    kind = records.type if isinstance(records, Place) else records.scalar
    assert isinstance(kind, Scalar)
    return kind.dtype


def field_names(records: Place | Expr) -> tuple[str, ...]:
    return _dtype(records).names or ()


def field(emit: Emitter, records: Place | Expr, name: str) -> Place | Expr:
    fields = _dtype(records).fields
    if not fields or name not in fields:
        fix = did_you_mean(name, field_names(records), f"its fields are {', '.join(field_names(records))}")
        raise emit.error(f"this record has no field '{name}'", fix)
    dtype, start = fields[name][:2]
    if not (part := scalar_of(dtype.base)):
        cause = f"the field '{name}' is of dtype {dtype.base}, which compiled code can only copy with its record"
        raise emit.error(cause, "use a numeric field, in the machine's byte order")
    if not isinstance(records, Place):
        return part_of(records, part, start, dtype.shape)
    if dtype.shape:
        return part_of(records.as_array(), part, start, dtype.shape)
    return records._replace(field=part, start=records.start + start)


def keyed_field(emit: Emitter, records: Place | Expr, key: Key) -> Place | Expr | None:
    """What a key picks, if it picks a field."""
    match key:
        case [Static(str(name))]:
            return field(emit, records, name)
        case [Const(int(position))] if isinstance(records, Place) and position in range(len(field_names(records))):
            return field(emit, records, field_names(records)[position])
        case [Expr()] if isinstance(records, Place):
            raise emit.error("a field is picked by its name, or by a constant position", "write record['x']")
    return None


def named_field(emit: Emitter, records: Place | Expr, name: str) -> Place | Expr | None:
    """What an attribute picks, if it picks a field. In NumPy, an array's or a record's own attribute comes first."""
    if name not in field_names(records):
        return None
    if hasattr(np.record if isinstance(records, Place) else np.recarray, name):
        raise emit.error(f"'{name}' is both a field and one of NumPy's attributes", f"write ['{name}'] for the field")
    return field(emit, records, name)


def store(emit: Emitter, target: Place | Expr, value: Operand) -> None:
    """Into an element or a whole array. A tuple has an item for each field of a record, and a number serves for all."""
    if (records := as_records(target)) and (isinstance(value, tuple) or is_number(value)):
        names = field_names(records)
        items = value if isinstance(value, tuple) else (value,) * len(names)
        if len(items) != len(names):
            raise emit.error(f"this record has {len(names)} fields, not {len(items)}", "give one value for each")
        for name, given in zip(names, items, strict=True):
            store(emit, field(emit, records, name), given)
    elif not isinstance(target, Place):
        stores.assign(emit, target, value)
    elif is_array(value) and not (values := broadcasting.as_lazy(emit, value)).ndim:
        target.store(emit, values.at(emit, ()))  # an array with no axes stands for its element
    else:
        target.store(emit, nests.materialised(emit, value))


def records_from(emit: Emitter, items: tuple[Value, ...], element: Scalar) -> Expr:
    """`np.array` of a list of tuples."""
    if not all(isinstance(given, tuple) or as_records(given) for given in items):
        raise emit.error("an array of records is made from a list of tuples", "write np.array([(1, 2)], dtype)")
    array = nests.allocate(emit, (Const(len(items)),), element)
    for position, given in enumerate(items):
        store(emit, Place(array, (Const(position),)), given)
    return array


# Named tuples


def item(emit: Emitter, named: Named, name: str) -> Value:
    names = named.kind._fields if is_named_tuple(named.kind) else ()
    if name == "_fields" and names:
        return tuple(map(Static, names))
    if name not in names:
        fix = did_you_mean(name, names, "compiled code has only its fields and '_replace'; write a @jit function")
        raise emit.error(f"{describe(type_of(named))} has no field '{name}'", fix)
    found: Value = named[names.index(name)]
    return found


def replace_items(emit: Emitter, named: Named, /, **changes: Value) -> Value:
    """`_replace`."""
    for name in changes:
        item(emit, named, name)
    return Named(named.kind, map(changes.get, named.kind._fields, named))


implements(replace_items)(replace_items)


# Complex numbers


def has_parts(operand: Operand) -> bool:
    if isinstance(operand, Lazy):
        return not operand.element.record
    return isinstance(operand, Expr) and operand.type.kind != "p" and not operand.scalar.record


def complex_part(name: str, emit: Emitter, val: Operand) -> Operand:
    """`.real` or `.imag`, which of an array in memory is a view."""
    if is_number(val):
        return PARTS[name](emit, val)
    values = broadcasting.as_lazy(emit, val)
    if values.array is None:
        return broadcasting.lifted(emit, PARTS[name], values)
    if values.element.kind == "c":
        start, part = values.element.parts[name == "imag"]
        return part_of(values.array, part, start)
    if name == "real":
        return values.array
    zeros = nests.computed(emit, broadcasting.lifted(emit, PARTS[name], values))
    return convert(zeros, replace(zeros.array, writable=False))


on_arrays(np.real)(functools.partial(complex_part, "real"))
on_arrays(np.imag)(functools.partial(complex_part, "imag"))


@on_arrays(np.angle)
def _angle(emit: Emitter, z: Operand, deg: Operand = FALSE) -> Operand:
    return broadcasting.elementwise(emit, complex_functions.angle, z, deg)


@on_arrays(np.ndarray.conj, np.ndarray.conjugate)
def conjugate(emit: Emitter, a: Operand, /) -> Operand:
    values = broadcasting.as_lazy(emit, a)
    return broadcasting.elementwise(emit, complex_functions.conjugate, values) if values.element.kind == "c" else a


@on_arrays(np.iscomplexobj)
def _is_complex_object(emit: Emitter, x: Operand) -> Expr:
    return TRUE if broadcasting.as_lazy(emit, x).element.kind == "c" else FALSE


on_arrays(np.isrealobj)(lambda emit, x: ~_is_complex_object(emit, x))
