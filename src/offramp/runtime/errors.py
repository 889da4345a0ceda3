"""Turns compiled code's record of a failure into an exception whose traceback ends at the user's line."""

import ast
from types import TracebackType

from offramp.compiler.passes.failures import Sites
from offramp.core.errors import Span
from offramp.runtime import slots


def exception_for(sites: Sites, number: int, words: list[int]) -> BaseException:
    site = sites.numbered(number)
    error: BaseException = site.action(site.span, *slots.numbers(words, site.types))
    if isinstance(error, MemoryError):  # its line names the variable
        error.args = (f"{error}, in: {site.span.text}",)
    return at_place(error, site.span)


def at_place(error: BaseException, span: Span) -> BaseException:
    return error.with_traceback(_traceback(span))


def _traceback(span: Span) -> TracebackType | None:
    """Python makes frames only by running code, so this runs a `raise` that claims to be at the span."""
    statement = ast.Raise(ast.Name("KeyError", ast.Load()))
    for node in (statement, statement.exc):
        vars(node).update(
            lineno=span.line,
            end_lineno=span.line,
            col_offset=span.column,
            end_col_offset=max(span.end_column, span.column),
        )
    name = span.function or "<compiled>"
    code = compile(ast.Module([statement], []), span.file, "exec").replace(co_name=name, co_qualname=name)
    try:
        exec(code, {})
    except KeyError as marker:
        return marker.__traceback__ and marker.__traceback__.tb_next
    return None
