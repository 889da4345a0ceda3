"""The IR as text, for people."""

import dataclasses
from collections import Counter
from typing import Any

from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir import walk
from offramp.compiler.ir.values import Const, Op, Var

_INFIX = {"add": "+", "sub": "-", "mul": "*", "divide": "/", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "shift_left": "<<", "shift_right": ">>"}


def show(function: ir.Function) -> str:
    printer = _Printer()
    parameters, results = printer.declared(function.parameters), printer.declared(function.results)
    printer.body(function.body, 1)
    return "\n".join([f"def {function.name}({parameters}) -> ({results}):", *printer.lines, ""])


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Var | ir.Label, str] = {}
        self.taken: Counter[str] = Counter()

    def body(self, body: ir.Body, depth: int) -> None:
        for statement in body:
            assigned = self.declared(walk.targets(statement))
            line = f"{assigned} = {self.statement(statement)}" if assigned else self.statement(statement)
            self.lines.append("    " * depth + line + (":" if statement.BODIES else ""))
            for position, inner in enumerate(walk.bodies(statement)):
                if position and inner:
                    self.lines.append("    " * depth + "else:")
                self.body(inner, depth + 1)

    def declared(self, variables: Any) -> str:
        return ", ".join(f"{self.text(variable)}: {variable.type}" for variable in variables)

    def statement(self, statement: ir.Statement) -> str:
        if isinstance(statement, ir.Assign):
            return self.text(statement.value)
        words = [type(statement).__name__.lower()]
        for field in dataclasses.fields(statement):
            value = getattr(statement, field.name)
            if field.name not in ("span", *statement.WRITES, *statement.BODIES) and value not in (field.default, ()):
                label = "" if field.default is dataclasses.MISSING else f"{field.name}="
                words.append(label + self.text(value))
        return " ".join(words)

    def text(self, value: Any) -> str:
        match value:
            case Var() | ir.Label():
                if value not in self.names:
                    stem = (value.name or "%") if isinstance(value, Var) else "L"
                    count = self.taken[stem]
                    self.taken[stem] += 1
                    self.names[value] = f"{stem}{count}" if stem in "%L" else f"{stem}.{count}" if count else stem
                return self.names[value]
            case Const(number):
                return repr(number)
            case Op(name, (left, right)) if name in _INFIX:
                return f"({self.text(left)} {_INFIX[name]} {self.text(right)})"
            case Op(name, operands):
                shown = operands if value.detail is None else (*operands, value.detail)
                return f"{value.type if name == 'convert' else name}({', '.join(map(self.text, shown))})"
            case ir.Message(kind):
                return kind.__name__
            case ir.Function() | ir.Level():
                return str(value.name)
            case bytes():
                return f"<{len(value)} bytes>"
            case tuple():
                return f"[{', '.join(map(self.text, value))}]"
            case str() | int() | None:
                return str(value)
        return type(value).__name__
