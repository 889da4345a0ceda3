"""Lowers a function's statements to basic blocks of operations."""

import re
from collections.abc import Sequence
from typing import Any

from offramp.core.native import as_ctypes
from offramp.vgpu.engine.code import ALL_LANES, Action, Signature, Slot, Space
from offramp.vgpu.errors import PTXError
from offramp.vgpu.isa import video
from offramp.vgpu.isa.lanes import U32, U64
from offramp.vgpu.isa.opcodes import ACCESSES, Form, forms, with_selectors
from offramp.vgpu.isa.table import Expansion, Role
from offramp.vgpu.loader.operands import Operands
from offramp.vgpu.loader.operations import BasicBlock, Operation, Pool
from offramp.vgpu.loader.symbols import Symbols
from offramp.vgpu.ptx.reader import split_instruction, split_operands
from offramp.vgpu.ptx.syntax import PRED, TYPES, Function, Label, Scope, Statement, Variable

_ENDINGS = (Action.RETURN, Action.EXIT, Action.TRAP)
_OWN_GUARD = (None, Action.BRANCH, Action.FENCE, *ACCESSES)  # the others are carried out for a whole path
_CONDITION = Role("", PRED)
_CACHE_HINT = ".L2::cache_hint"
_PARAM = re.compile(r"\.param(::\w+)?")
_SCRATCH = {f"%vgpu_{kind}_": (Variable("", "reg", TYPES[kind], 0, 1), 8) for kind in ("b16", "b32", "b64", "pred")}


class Lowering:
    """`statement` is the one being worked on, and so the place of any PTXError."""

    def __init__(self, function: Function, symbols: Symbols, pool: Pool) -> None:
        self.function = function
        self.pool = pool
        self.operands = Operands(function, symbols, pool, self.add)
        self.unit = self.operands.unit
        self.statement = Statement("", "", [], function.scope, function.line, None)
        self.entry = self.block = BasicBlock()
        self.calls_indirectly = False
        self._labelled: dict[Label, BasicBlock] = {}
        self._forms: dict[str, list[Form]] = {}
        self._has_vector_registers = any(
            variable.vector > 1
            for scope in function.inner_scopes
            for variable in (*scope.variables.values(), *(family for family, _ in scope.families.values()))
        )

    def run(self) -> None:
        for item in self.function.body or ():
            if isinstance(item, Label):
                self._continue_in(self._labelled.setdefault(item, BasicBlock()))
            else:
                self.statement = item
                self._lower(item)
        self.add("ret", []).cost = 1

    def make(self, spelling: str, operands: list[int], statement: Statement) -> Operation:
        """An operation of the loader's own, which counts as no instruction."""
        form = forms(spelling)[0]
        handler, mode = form.bind(form.widths)
        return Operation(form, handler, mode, statement, self.pool.true, operands, form.destinations)

    def add(self, spelling: str, operands: list[int]) -> Operation:
        self.block.operations.append(self.make(spelling, operands, self.statement))
        return self.block.operations[-1]

    def latch(self, start: Operation) -> Operation:
        """The end of a loop, given its first operation."""
        return self.make("vgpu_loop", [], start.statement)

    def _continue_in(self, block: BasicBlock) -> None:
        self.add("bra", []).targets = block, block
        self.block = block

    def _lower(self, statement: Statement) -> None:
        if _CACHE_HINT in statement.spelling:  # it only affects speed, and its policy is the last operand
            spelling = statement.spelling.replace(_CACHE_HINT, "")
            statement = statement._replace(spelling=spelling, operands=statement.operands[:-1])
        if (candidates := self._forms.get(statement.spelling)) is None:
            target = None if self.unit.is_built_in else self.unit.target
            candidates = self._forms[statement.spelling] = forms(statement.spelling, target)
        if candidates[0].row.needs_whole_warp or isinstance(candidates[0].row.meaning, Expansion):
            self._compound(statement, candidates)
        elif candidates[0].row.takes_selectors:
            operands, selectors = video.selectors(candidates[0].spelling, statement.operands)
            self._simple(statement._replace(operands=operands), with_selectors(candidates, selectors))
        else:
            self._simple(statement, candidates)

    def _compound(self, statement: Statement, candidates: list[Form]) -> None:
        """Lowers an instruction as several, which share its guard."""
        form, operands = self._match(statement, candidates)
        scope, after = Scope(statement.scope, families=_SCRATCH), BasicBlock()
        if statement.guard:
            self._enter_if(*self._guard(statement), after)

        def lower(text: str) -> None:
            guard, spelling, rest = split_instruction(text)
            self._simple(
                statement._replace(guard=guard, spelling=spelling, operands=rest, scope=scope), forms(spelling)
            )

        def width(text: str) -> int:
            return register.type.bits if (register := self.operands.register(text, scope)) else 64

        if form.row.needs_whole_warp:
            lower("bar.warp.sync -1")
        if isinstance(expansion := form.row.meaning, Expansion):
            for text in expansion.write(form.spelling, operands, width):
                lower(text)
        else:
            self._simple(statement._replace(guard=""), candidates)
        self._continue_in(after)

    def _guard(self, statement: Statement) -> tuple[int, int]:
        register = self.operands.value(statement.guard.lstrip("!"), _CONDITION, statement.scope)
        return register.operand, ALL_LANES if statement.guard[0] == "!" else 0

    def _enter_if(self, guard: int, flip: int, otherwise: BasicBlock) -> None:
        test, self.block = self.add("bra", []), BasicBlock()
        test.guard, test.flip, test.targets, test.cost = guard, flip, (self.block, otherwise), 1

    def _simple(self, statement: Statement, candidates: list[Form]) -> None:
        action, guard, flip, after = candidates[0].action, self.pool.true, 0, None
        if statement.guard:
            guard, flip = self._guard(statement)
            if action not in _OWN_GUARD:
                self._enter_if(guard, flip, after := BasicBlock())
                guard, flip = self.pool.true, 0
        if action == Action.BRANCH:
            operation = self._branch(statement)
        elif action == Action.SWITCH:
            operation = self._switch(statement)
        elif action == Action.CALL:
            operation = self._call(statement)
        else:
            operation = self._ordinary(statement, candidates)
        operation.guard, operation.flip, operation.cost = guard, flip, after is None
        if operation.targets or action in _ENDINGS:
            self.block = operation.targets[1] if action == Action.BRANCH and statement.guard else BasicBlock()
        if after:
            self._continue_in(after)

    def _ordinary(self, statement: Statement, candidates: list[Form]) -> Operation:
        form, texts = self._match(statement, candidates)
        scope, remaining, second = statement.scope, iter(texts), ""
        if form.has_second_destination:
            first, _, second = texts[0].partition("|")
            remaining, second = iter([first.strip(), *texts[1:]]), second.strip()
        operands, widths, base, offset = [], [], 0, 0
        for role in form.roles:
            if role.is_implied and not (second and "|" in role.marks):
                operands.append(self.operands.implied(role))
                widths.append(role.type.bits)
            elif role.marks == "@":
                space, register, offset = self.operands.address(next(remaining), form.space, scope)
                base = register.operand
                widths.append(register.type.bits)
                if space == Space.LOCAL != form.space:
                    form = forms(_PARAM.sub(".local", statement.spelling))[0]
            else:
                register = self.operands.value(second if role.is_implied else next(remaining), role, scope)
                operands.append(register.operand)
                widths.append(register.type.bits)
        handler, mode = form.bind(tuple(widths))
        operation = Operation(form, handler, mode, statement, 0, operands, form.destinations, base=base)
        operation.offset = (offset + 2**63) % 2**64 - 2**63 if offset else 0
        self.block.operations.append(operation)
        return operation

    def _match(self, statement: Statement, candidates: list[Form]) -> tuple[Form, list[str]]:
        """The form whose operands are grouped as the statement's are, and those operands one by one."""
        if not self._has_vector_registers and "{" not in "".join(statement.operands):
            for form in candidates:  # a short cut for nearly every instruction
                if len(form.shape) == len(statement.operands) and not any(form.shape):
                    return form, statement.operands
        texts: list[str] = []
        shape = []
        for text in statement.operands:
            parts = None
            if text[:1] == "{" and text[-1] == "}":
                parts = split_operands(text[1:-1]) or [""]
            elif (variable := statement.scope.variable(text)) and variable.vector > 1:
                parts = [f"{text}.{component}" for component in "xyzw"[: variable.vector]]
            texts += parts or [text]
            shape.append(len(parts) if parts and len(parts) > 1 else 0)
        for form in candidates:
            if form.shape == shape:
                return form, texts
        wanted = " or ".join(dict.fromkeys(map(_describe_shape, (form.shape for form in candidates))))
        raise PTXError(f"'{statement.spelling}' takes {wanted}, not {_describe_shape(shape)}")

    # Control flow

    def _target(self, name: str, scope: Scope) -> BasicBlock:
        label = scope.label(name)
        if label is None or not label.is_in_code:
            raise PTXError(f"there is no label '{name}' in scope")
        return self._labelled.setdefault(label, BasicBlock())

    def _branch(self, statement: Statement) -> Operation:
        if len(statement.operands) != 1:
            raise PTXError("a branch takes one label")
        operation, target = self.add("bra", []), self._target(statement.operands[0], statement.scope)
        operation.targets = target, BasicBlock() if statement.guard else target
        return operation

    def _switch(self, statement: Statement) -> Operation:
        table = statement.scope.label(statement.operands[1]) if len(statement.operands) == 2 else None
        if table is None or not table.targets:
            raise PTXError("'brx.idx' takes an index and the label of a .branchtargets list")
        index = self.operands.value(statement.operands[0], Role("", U32), statement.scope)
        operation = self.add("brx.idx", [index.operand])
        operation.targets = tuple(self._target(name, statement.scope) for name in table.targets)
        return operation

    # Calls

    def _call(self, statement: Statement) -> Operation:
        texts, scope = list(statement.operands), statement.scope

        def take_list() -> list[str]:
            is_list = texts and texts[0].startswith("(") and texts[0].endswith(")")
            return split_operands(texts.pop(0)[1:-1]) if is_list else []

        results, name, arguments = take_list(), texts.pop(0) if texts else "", take_list()
        formals: Sequence[Variable | None] = [None] * len(results + arguments)
        if self.operands.register(name, scope):
            target = self.operands.value(name, Role("", U64), scope).operand
            self.calls_indirectly = True
            if len(texts) != 1:
                raise PTXError("an indirect call ends with a prototype or a list of targets")
        else:
            callee = self.operands.symbol(name, scope)
            if not isinstance(callee, Function) or callee.is_kernel or texts:
                raise PTXError(f"expected a call of a device function, with its arguments, but found '{name}'")
            if (len(results), len(arguments)) != (len(callee.results), len(callee.parameters)):
                raise PTXError(f"'{name}' has {len(callee.parameters)} parameters and {len(callee.results)} results")
            target = self.pool.constant(self.operands.place(callee)[2], U64)
            formals = callee.results + callee.parameters
        marks = ["="] * len(results) + [""] * len(arguments)
        slots = [self._slot(*each, scope) for each in zip(results + arguments, marks, formals, strict=True)]
        operation = self.add("call", [target])
        operation.offset = self._signature(slots, len(results))
        registers = [slot.operand for slot in slots]
        operation.results, operation.arguments = tuple(registers[: len(results)]), tuple(registers[len(results) :])
        return operation

    def _slot(self, text: str, marks: str, formal: Variable | None, scope: Scope) -> Any:
        variable, locals_ = scope.variable(text), self.operands.layout.locals
        if variable in locals_ and variable.space == "param":
            slot = as_ctypes(Slot)(offset=locals_[variable], size=variable.size)
        elif variable := formal or variable:
            register = self.operands.value(text, Role(marks, variable.type), scope)
            slot = as_ctypes(Slot)(operand=register.operand, size=register.type.size)
        else:
            raise PTXError(f"'{text}' must be a register or a .param variable")
        if formal and slot.size != formal.size:
            raise PTXError(f"'{text}' has {slot.size} bytes, but '{formal.name}' has {formal.size}")
        return slot

    def _signature(self, slots: list[Any], results: int) -> int:
        array = (as_ctypes(Slot) * len(slots))(*slots)
        return self.pool.keep(as_ctypes(Signature)(slots=self.pool.keep(array), results=results, count=len(slots)))

    def signature(self) -> int:
        """The function's own `Signature`."""
        function = self.function
        variables = [] if function.is_kernel else function.results + function.parameters
        return self._signature(
            [self._slot(each.name, "", each, function.scope) for each in variables], len(function.results)
        )


def _describe_shape(shape: list[int]) -> str:
    braces = "".join(f", {count} of them in braces" for count in shape if count)
    total = sum(count or 1 for count in shape)
    return f"{total} operand{'s' * (total != 1)}{braces}"
