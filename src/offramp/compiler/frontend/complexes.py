"""The operators on complex numbers. `ir.values` adds and multiplies them, and `devlib.math.complexes` does the rest."""

from typing import Any

from offramp.compiler.frontend import conversions
from offramp.compiler.frontend.emitter import Emitter
from offramp.compiler.frontend.promotion import promote
from offramp.compiler.frontend.values import leaves
from offramp.compiler.ir.types import FLOAT16, Scalar
from offramp.compiler.ir.values import Const, Expr, components, compound, constant, convert, op
from offramp.devlib.math import FUNCTIONS, complexes

_PRIMITIVE = {"+": "add", "-": "sub", "*": "mul"}


def arithmetic(emit: Emitter, symbol: str, left: Expr, right: Expr, common: Scalar) -> Expr:
    if symbol not in (*_PRIMITIVE, "/", "**"):
        raise emit.error(f"'{symbol}' is not defined for complex numbers", "take the .real, the .imag or the abs")
    if emit.options.fastmath and symbol == "*" and left.type.kind != "c":
        left, right = right, left
    # A real number's imaginary 0 changes only infinities and the signs of zeros.
    if emit.options.fastmath and symbol in ("*", "/") and right.type.kind != "c":
        factor, name = emit.once(conversions.to_operand(emit, right, common.real)), _PRIMITIVE.get(symbol, "divide")
        return compound(common, [emit.arithmetic(name, part, factor) for part in components(convert(left, common))])
    first, second = (conversions.to_operand(emit, operand, common) for operand in (left, right))
    match symbol, second:
        case "+" | "-", _:
            return emit.arithmetic(_PRIMITIVE[symbol], first, second)
        case "*", _:
            return emit.arithmetic("mul", _shared(emit, first), _shared(emit, second))
        case "/", _:
            return call(emit, complexes.divide_as_python if common.weak else complexes.divide, first, second)
        case "**", Const(2 | 3 as exponent):
            base = _shared(emit, first)
            square = emit.arithmetic("mul", base, base)
            return square if exponent == 2 else emit.arithmetic("mul", base, _shared(emit, square))
    return call(emit, complexes.power, first, second)


def _shared(emit: Emitter, z: Expr) -> Expr:
    return compound(z.type, [emit.once(part) for part in components(z)])


def call(emit: Emitter, function: Any, *arguments: Expr) -> Expr:
    """Of a library function that takes and gives the parts of complex numbers of one type."""
    given = [convert(part, part.scalar.strong) for part in leaves(arguments)]
    return compound(arguments[0].type, list(leaves(emit.call(function, *given))))


def magnitude(emit: Emitter, z: Expr) -> Expr:
    z = emit.snapshot(z)
    result = emit.variable(convert(emit.compute(FUNCTIONS["hypot"], *components(z)), z.scalar.real))
    emit.magnitudes[result] = z
    return result


def order_of_magnitude(emit: Emitter, name: str, left: Expr, right: Expr) -> Expr | None:
    """`abs(z) < r` and its kin, with no square root unless the two are close. None for any other comparison."""
    size, limit = (left, right) if left in emit.magnitudes else (right, left)
    if size not in emit.magnitudes or limit.type.kind == "c" or limit.type == FLOAT16:
        return None
    is_exact = limit.type.kind == "f" or (isinstance(limit, Const) and abs(limit.value) < 2**24)
    if not is_exact or promote(size.scalar, limit.scalar).bits != size.scalar.bits:
        return None
    gap = emit.compute(complexes.magnitude_less, *components(emit.magnitudes[size]), convert(limit, size.type))
    return op(name, gap, 0) if size is left else op(name, constant(0, gap.type), gap)
