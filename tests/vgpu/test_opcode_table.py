"""The opcode table agrees with NVIDIA's assembler about the target and version that each instruction needs."""

import itertools
import random
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import ptx_coverage
import pytest

from offramp import vgpu
from offramp.core.targets import Gpu
from offramp.vgpu.engine.code import Action
from offramp.vgpu.isa.opcodes import ROWS, forms

TARGETS = [(50, 60), (53, 62), (61, 63), (70, 60), (70, 64), (75, 70), (80, 73), (86, 77), (90, 80), (100, 88)]
SAMPLES = 40  # of each row
REGISTERS = ".reg .pred %pred; .reg .b8 %b8; .reg .b16 %b16; .reg .b32 %b32; .reg .b64 %b64;"


def spellings(row):
    opcodes, *groups = row.syntax.split()
    choices = [group.rstrip("?").split("|") + [""] * group.endswith("?") for group in groups]
    types = [group.split("|") for group in row.types.split()]
    every = itertools.product(opcodes.split("|"), *choices, *types)
    every = [".".join(filter(None, words)) for words in every]
    return random.Random(0).sample(every, min(len(every), SAMPLES))


def instruction(row, spelling):
    form = next(form for form in forms(spelling) if form.row is row)
    names = (
        "[%b64]" if role.marks == "@" else "%pred" if role.type.kind == "pred" else f"%b{role.type.bits}"
        for role in form.roles
        if not role.is_implied
    )
    operands = [f"{{{', '.join(itertools.islice(names, count))}}}" if count else next(names) for count in form.shape]
    if form.spelling.opcode in ("mma", "wmma", "ldmatrix", "stmatrix"):
        operands = [operand if operand[0] in "{[" else f"{{{operand}}}" for operand in operands]
    if form.spelling.opcode == "wmma":
        operands[-1] = operands[-1].replace("{%b32}", "%b32") if form.row.operands.endswith("u32") else operands[-1]
    if form.spelling.opcode in ("cp", "applypriority"):
        operands = ["16" if operand == "%b32" else operand for operand in operands]
    if form.spelling.opcode in ("lop3", "alloca") and len(operands) > 2:
        operands[-1] = "16"
    return form, f"{spelling} {', '.join(operands)};"


def allows(form, spelling, target):
    try:
        return form in forms(spelling, target)
    except vgpu.PTXError:
        return False


def test_the_docs_list_what_is_left_out():
    assert ptx_coverage.left_out() in (Path(__file__).parents[2] / "docs" / "virtual-gpu.md").read_text()


@pytest.fixture(scope="module")
def instructions():
    rows = [row for row in ROWS if row.meaning not in (Action.BRANCH, Action.SWITCH, Action.CALL)]
    return [(spelling, *instruction(row, spelling)) for row in rows for spelling in spellings(row)]


@pytest.mark.parametrize(("sm", "version"), TARGETS)
def test_whatever_ptxas_takes_is_allowed_and_what_it_dates_later_is_not(instructions, tmp_path, sm, version):
    pytest.importorskip("nvidia.cuda_nvcc")
    head = f".version {version / 10}\n.target sm_{sm}\n.address_size 64\n.entry kernel() {{ {REGISTERS}\n"
    (tmp_path / "all.ptx").write_text(head + "".join(f"{text}\n" for _, _, text in instructions) + "}")
    command = [files("nvidia.cuda_nvcc") / "bin" / "ptxas", f"-arch=sm_{sm}", "all.ptx"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    refusals = {}
    for line, cause in re.findall(r"line (\d+); (?:error|fatal)\s*: (.*)", errors):
        refusals[int(line) - 5] = refusals.get(int(line) - 5, "") + cause
    assert "Parsing error" not in errors
    disagreements = []
    for index, (spelling, form, text) in enumerate(instructions):
        refusal = refusals.get(index, "")
        is_dated = re.search(r"(requires|not supported on) (PTX ISA|\.target)", refusal)
        if is_dated if allows(form, spelling, Gpu(sm, version)) else not refusal:
            disagreements.append(f"{text} {refusal or 'is accepted'}")
    assert not disagreements, "\n".join(disagreements)
