"""Reads PTX text into a syntax tree.

Nearly all of a module is instructions, so one regular expression takes a whole instruction at a time. Only
directives are read word by word.
"""

import math
import re
from dataclasses import replace

from offramp.core.targets import Gpu
from offramp.vgpu.errors import PTXError
from offramp.vgpu.ptx import literals
from offramp.vgpu.ptx.syntax import TYPES, Function, Label, Position, Scope, Statement, Unit, Variable, located

NAME = r"(?:[A-Za-z][\w$]*+|[_$%][\w$]++)"

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_WORD = re.compile(rf"\s*({_STRING}|\d[\w.]*|\.?[\w$%]+(?:::\w+)*|\S|\Z)")
_IS_NAME = re.compile(NAME, re.ASCII).fullmatch
_LABEL = re.compile(rf"\s*({NAME})\s*:(?!:)")
_PLACE = r"\d{1,9}+\s+\d{1,9}+\s+\d++"
_INSTRUCTION = re.compile(
    rf"""\s*+()(?:
        \.loc\s+({_PLACE})(?:\s*,[^\n]*?inlined_at\s+({_PLACE}))?
      | (?:@\s*(!?)\s*({NAME})\s+)?([a-z][\w.]*+(?:(?:::|\s+\.)[\w.]++)*+)(?!\s*:|\$)([^;]*+);
    )""",
    re.VERBOSE | re.ASCII,
)
_TWO_WORDS = re.compile(r"[\w\]]\s+[\w.@]")
_OPERAND = re.compile(r"((?:\{[^{}]*+\}|\([^()]*+\)|[^,])*+)(?:,|\Z)")
_INITIALIZER = re.compile(r"\s*(\{[^;]*\}|[^,;]*)")
_SECTION = re.compile(r"[^{}]*\{[^{}]*\}")
_ESCAPE = re.compile(rb'\\([0-3][0-7]{2}|["\\])')

_LINKAGES = (".visible", ".extern", ".weak", ".common")
_SPACES = (".reg", ".param", ".local", ".shared", ".global", ".const")
_TUNING = (".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".maxnreg", ".noreturn")
_DEEPEST_SCOPE = 100
_MAX_CHARACTERS = 100_000_000
_LARGEST_FAMILY = 4096
_LARGEST_VARIABLE = 1 << 40


def read(text: str) -> Unit:
    """The syntax tree of a module, or a PTXError."""
    reader = _Reader(text.removeprefix("\ufeff").rstrip("\0"))
    try:
        return reader.unit()
    except PTXError as error:
        raise located(error, reader.lines, reader.line) from None


def split_operands(text: str) -> list[str]:
    """Splits at the commas that are outside braces and parentheses."""
    if "{" in text or "(" in text:
        return [operand.strip() for operand in _OPERAND.findall(text + ",")[:-1]]
    return list(map(str.strip, text.split(","))) if text and not text.isspace() else []


def split_instruction(text: str) -> tuple[str, str, list[str]]:
    """The guard, the spelling and the operands of an instruction of our own."""
    guard, _, text = text[1:].partition(" ") if text.startswith("@") else ("", "", text)
    spelling, _, operands = text.partition(" ")
    return guard, spelling, split_operands(operands)


def _blank_comment(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else " " + "\n" * match[0].count("\n")


def _unquote(string: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1]

    return _ESCAPE.sub(unescape, string[1:-1].encode(errors="replace")).decode(errors="replace")


class _Reader:
    def __init__(self, text: str) -> None:
        if len(text) > _MAX_CHARACTERS:
            raise PTXError(f"this module has more than {_MAX_CHARACTERS:,} characters: split it, and link the parts")
        self.lines = text.split("\n")
        self.text = _COMMENT.sub(_blank_comment, text)
        self.offset = 0
        self.line = 1  # of what was taken last
        self.counted = 0  # the offset up to which `line` has counted newlines
        self.position: Position | None = None
        self.positions: dict[tuple[str, ...], Position] = {}

    # Words

    def match(self, pattern: re.Pattern[str], group: int = 1) -> re.Match[str] | None:
        """Takes what the pattern matches here, if it does. The current line becomes that of the group."""
        if match := pattern.match(self.text, self.offset):
            start = match.start(group)
            self.line += self.text.count("\n", self.counted, start)
            self.counted, self.offset = start, match.end()
        return match

    def peek(self) -> str:
        match = _WORD.match(self.text, self.offset)
        return match[1] if match else ""

    def take(self) -> str:
        match = self.match(_WORD) if self.peek() else None
        return match[1] if match else ""

    def accept(self, *words: str) -> str:
        return self.take() if self.peek() in words else ""

    def unexpected(self, wanted: str, word: str) -> PTXError:
        return PTXError(f"expected {wanted}, found {repr(word[:40]) if word else 'the end of the text'}")

    def expect(self, wanted: str) -> None:
        if (word := self.take()) != wanted:
            raise self.unexpected(f"'{wanted}'", word)

    def name(self) -> str:
        if not _IS_NAME(word := self.take()):
            raise self.unexpected("a name", word)
        return word

    def number(self) -> int:
        return literals.integer(self.take())

    def words(self) -> list[str]:
        """A list with commas between."""
        words = [self.take()]
        while self.accept(","):
            words.append(self.take())
        return words

    # The module

    def unit(self) -> Unit:
        unit = self.header()
        while word := self.take():
            linkage = word if word in _LINKAGES else ""
            word = self.take() if linkage else word
            if word in (".entry", ".func"):
                self.define(unit, self.function(word == ".entry", linkage))
            elif word in (".global", ".const", ".shared"):
                for variable, _ in self.declarations(word, linkage):
                    self.define(unit, variable)
            elif word == ".file":
                self.file(unit)
            elif word == ".alias":
                self.alias(unit)
            elif word == ".pragma":
                self.pragma()
            elif not (word == ".section" and self.match(_SECTION, 0)):
                raise self.unexpected("a function, a variable or a supported directive", word)
        return unit

    def header(self) -> Unit:
        self.expect(".version")
        if not (version := re.fullmatch(r"(\d{1,2})\.(\d)", word := self.take())):
            raise self.unexpected("a version such as 7.8", word)
        self.expect(".target")
        if not (target := re.fullmatch(r"(?:sm|compute)_(\d{2,3})[af]?", word := self.words()[0])):
            raise self.unexpected("a target such as sm_90", word)
        unit = Unit(self.lines, Gpu(int(target[1]), int(version[1] + version[2])), self.line)
        if not self.accept(".address_size") or self.number() != 64:
            raise PTXError("only 64-bit addresses are supported: '.address_size 64' must follow the target")
        return unit

    def define(self, unit: Unit, symbol: Variable | Function) -> None:
        earlier = unit.symbols.get(symbol.name)
        if earlier is None or not earlier.is_defined:
            unit.symbols[symbol.name] = symbol
        elif symbol.is_defined:
            raise PTXError(f"'{symbol.name}' is already defined, on line {earlier.line}", symbol.line)

    def file(self, unit: Unit) -> None:
        number, parts = self.number(), []
        while self.peek().startswith('"'):  # a folder may come before the name
            parts.append(_unquote(self.take()))
        if self.accept(","):
            self.words()
        unit.files[number] = "/".join(parts[-1:] if parts and parts[-1].startswith("/") else filter(None, parts))

    def alias(self, unit: Unit) -> None:
        names = self.words()
        if len(names) != 2 or names[1] not in unit.symbols:
            raise PTXError("expected an alias and the function that it stands for")
        unit.symbols[names[0]] = unit.symbols[names[1]]
        self.expect(";")

    def pragma(self) -> None:
        self.words()
        self.expect(";")

    # Variables

    def declarations(self, space: str, linkage: str = "") -> list[tuple[Variable, int | None]]:
        """The variables up to a semicolon, each with the count of `<count>` if it is a family of registers."""
        found: list[tuple[Variable, int | None]] = []
        attributes = self.attributes()
        while not found or self.accept(","):
            variable, count = self.declarator(space, *attributes), None
            variable.linkage = linkage
            if self.accept("<"):
                count = self.number()
                self.expect(">")
            if count is None or space == ".reg":
                found.append((variable, count))
            elif 0 < count <= _LARGEST_FAMILY:  # unlike registers, these each need their own place from the start
                found += [(replace(variable, name=f"{variable.name}{index}"), None) for index in range(count)]
            else:
                raise PTXError(f"a family of {space} variables has from 1 to {_LARGEST_FAMILY}")
        self.expect(";")
        return found

    def attributes(self) -> tuple[str, int, int]:
        """The type, vector length and alignment that come before a name."""
        kind, vector, alignment = "", 1, 0
        while self.peek().startswith("."):
            word = self.take()
            if word == ".align":
                stated = self.number()
                if not 0 < stated <= 4096 or stated & (stated - 1):
                    raise PTXError("an alignment must be a power of two, up to 4096")
                alignment = alignment if kind else stated  # after the type, it is that of what a pointer points to
            elif word in (".v2", ".v4"):
                vector = int(word[2])
            elif word[1:] in TYPES and not kind:
                kind = word[1:]
            elif word == ".attribute":
                for expected in ("(", ".managed", ")"):
                    self.expect(expected)
            elif not (kind and word in (".ptr", *_SPACES)):
                raise self.unexpected("a supported type", word)
        if not kind:
            raise self.unexpected("a type", self.take())
        return kind, vector, alignment

    def declarator(self, space: str, kind: str, vector: int, alignment: int) -> Variable:
        alignment = max(alignment, TYPES[kind].size * vector, 1)
        variable = Variable(self.name(), space[1:], TYPES[kind], self.line, alignment, vector)
        shape = []
        while self.accept("["):
            shape.append(0 if self.peek() == "]" else self.number())
            self.expect("]")
        if (shape and space == ".reg") or (kind == "pred" and space != ".reg"):
            raise PTXError("a register cannot be an array, and only a register can be a predicate")
        if self.accept("="):
            if space not in (".global", ".const"):
                raise PTXError(f"a {space} variable cannot have an initializer")
            values = self.match(_INITIALIZER)
            variable.initializer = _flatten(values[1] if values else "", [*shape, vector] if vector > 1 else shape)
        variable.length = math.prod(shape) or -(-len(variable.initializer) // vector)
        if variable.size > _LARGEST_VARIABLE:
            raise PTXError(f"'{variable.name}' is too large")
        return variable

    # Functions

    def function(self, is_kernel: bool, linkage: str) -> Function:
        results = [] if is_kernel else self.parameters()
        name, line = self.name(), self.line
        function = Function(name, line, is_kernel, linkage, results, self.parameters(), Scope())
        for variable in function.results + function.parameters:
            if is_kernel and variable.space != "param":
                raise PTXError("a kernel's parameters must be in the .param space", variable.line)
            self.declare(function.scope, variable)
        while word := self.accept(".pragma", *_TUNING):
            if word == ".pragma":
                self.pragma()
            elif word != ".noreturn":
                function.tuning[word] = [literals.integer(number) for number in self.words()]
        if not self.accept(";"):
            self.expect("{")
            function.body, self.position = [], None
            self.block(function, function.scope, function.body)
        return function

    def parameters(self) -> list[Variable]:
        found: list[Variable] = []
        if self.accept("(") and not self.accept(")"):
            while not found or self.accept(","):
                if (space := self.take()) not in (".param", ".reg"):
                    raise self.unexpected("a parameter", space)
                found.append(self.declarator(space, *self.attributes()))
            self.expect(")")
        return found

    def declare(self, scope: Scope, variable: Variable) -> None:
        if scope.variables.setdefault(variable.name, variable) is not variable:
            raise PTXError(f"'{variable.name}' is declared twice", variable.line)

    def block(self, function: Function, parent: Scope, body: list[Statement | Label]) -> None:
        """Reads up to the closing brace."""
        scope = Scope(parent, parent.depth + 1)
        if scope.depth > _DEEPEST_SCOPE:
            raise PTXError("braces are nested too deeply")
        while True:
            self.instructions(scope, body)
            if match := self.match(_LABEL):
                self.label(Label(match[1], self.line), scope, body)
            elif (word := self.take()) == "}":
                function.inner_scopes.append(scope)
                return
            elif word == "{":
                self.block(function, scope, body)
            elif word in _SPACES:
                for variable, count in self.declarations(word):
                    if count is None:
                        self.declare(scope, variable)
                    else:
                        scope.families[variable.name] = (variable, count)
            elif word == ".pragma":
                self.pragma()
            elif word != ";":
                raise self.unexpected("an instruction that ends with ';', a declaration or '}'", word)

    def instructions(self, scope: Scope, body: list[Statement | Label]) -> None:
        """Reads a run of instructions and `.loc` directives."""
        while match := self.match(_INSTRUCTION):
            _, place, caller, negation, guard, spelling, operands = match.groups("")
            if place:
                file, line, _ = key = tuple(place.split())
                inlined_at = self.positions.get(tuple(caller.split())) if caller else None
                self.position = self.positions[key] = Position(int(file), int(line), inlined_at)
                continue
            if "\n" in operands and not spelling.startswith("call") and _TWO_WORDS.search(operands):
                raise PTXError("expected ';' after the instruction")
            body.append(
                Statement(negation + guard, spelling, split_operands(operands), scope, self.line, self.position)
            )

    def label(self, label: Label, scope: Scope, body: list[Statement | Label]) -> None:
        if scope.labels.setdefault(label.name, label) is not label:
            raise PTXError(f"the label '{label.name}' is defined twice")
        directive = self.accept(".branchtargets", ".callprototype", ".calltargets")
        if directive == ".branchtargets":
            label.targets = self.words()
            self.expect(";")
        elif directive:  # an indirect call is checked when it is made, against the function that it reaches
            while self.take() not in (";", ""):
                pass
        else:
            label.is_in_code = True
            body.append(label)


def _flatten(text: str, shape: list[int]) -> list[str]:
    """The elements of an initializer in order. Short rows of a nested one are filled with zeros."""
    text = text.strip()
    if not text.startswith("{"):
        return [text]
    if not shape or len(shape) > _DEEPEST_SCOPE or not text.endswith("}"):
        raise PTXError("the braces of the initializer do not match the variable's shape")
    depth, rows = 0, [""]
    for piece in re.split(r"([{},])", text[1:-1]):
        depth += (piece == "{") - (piece == "}")
        if piece == "," and depth == 0:
            rows.append("")
        else:
            rows[-1] += piece
    row_length = math.prod(shape[1:])
    if 0 < shape[0] < len(rows) or (len(shape) > 1 and row_length * len(rows) > 1 << 24):
        raise PTXError("the initializer has too many elements")
    elements = []
    for row in filter(str.strip, rows):
        values = _flatten(row, shape[1:])
        elements += values + ["0"] * (row_length - len(values))
    return elements
