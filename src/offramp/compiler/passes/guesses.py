"""Notes what a clamped or periodic index is away from the edges: `min(i + 1, n - 1)` and `(i + 1) % n` are `i + 1`.

The fast copy of the loop then uses that, and so reads neighbouring elements. The edges go to the fallback.
"""

from dataclasses import replace

from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.values import ZERO, Expr, Op, Var, substitute, uncast
from offramp.compiler.passes.polynomials import Polynomial
from offramp.compiler.passes.trace import Range, Trace, ranges

_EDGE = 16  # a limit that is this close to the loop's own leaves few iterations to the fallback


def guess_indices(body: ir.Body) -> ir.Body:
    # Only to see that `n` is `len(a)`: a wrong idea of that costs speed, and nothing else.
    sizes = {part.target: part.value for part in walk.find(body, ir.Assign) if part.target.type.kind == "i"}

    def change(loop: ir.Statement) -> ir.Body | None:
        assignments = walk.find([loop], ir.Assign) if ranges(loop) else ()
        if not any(effects.mentions(part.value, "min", "max", "modulo") for part in assignments):
            return None
        own = ranges(loop)[-1]
        trace = Trace(walk.bodies(loop)[0], [each.counter for each in ranges(loop)])
        guesses = {
            step.original: guess
            for step in trace.steps
            if isinstance(step.traced, ir.Index)
            and not step.traced.guess
            and (guess := _guess(step.traced.index, own, step.loops, trace, sizes))
        }

        def guessed(statements: ir.Body) -> ir.Body:
            return [
                replace(part, guess=guesses[part])
                if isinstance(part, ir.Index) and part in guesses
                else walk.map_bodies(part, guessed)
                for part in statements
            ]

        return guessed([loop])

    return walk.rewrite(body, change)


def _guess(
    index: Expr, loop: Range, inner: tuple[Range, ...], trace: Trace, sizes: dict[Var, Expr]
) -> tuple[Expr, ...]:
    """A value, and the limits within which the index is that value."""
    plain, low, high = _without_limits(uncast(index), loop)
    line = Polynomial.of(plain).split(loop.counter)
    if (low is None and high is None) or not line or line[0].constant != 1:
        return ()
    low, high = low or ZERO, high or loop.stop + _EDGE
    counters = {each.counter for each in inner} | {loop.counter}
    are_invariant = trace.is_invariant(low.variables | high.variables | (plain.variables - counters))
    limits = (
        high - loop.stop,
        substitute(high - loop.stop, sizes),
        substitute(substitute(high - loop.stop, sizes), sizes),
    )
    gaps = (
        Polynomial.of(low).constant,
        next((gap for each in limits if (gap := Polynomial.of(each).constant) is not None), None),
    )
    return (plain, low, high) if are_invariant and all(gap is not None and abs(gap) <= _EDGE for gap in gaps) else ()


def _without_limits(index: Expr, loop: Range) -> tuple[Expr, Expr | None, Expr | None]:
    match index:
        case Op("min" | "max" as name, (first, second)):
            inside, limit = (first, second) if loop.counter in first.variables else (second, first)
            plain, low, high = _without_limits(uncast(inside), loop)
            if name == "max" and low is None:
                return plain, limit, high
            if name == "min" and high is None:
                return plain, low, limit + 1
        case Op("modulo", (dividend, modulus)):
            return uncast(dividend), ZERO, modulus
    return index, None, None
