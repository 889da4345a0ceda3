"""Compiles the library's exports to one LLVM module that serves every NVIDIA architecture.

A function that asks about its target is compiled, and gated, for each architecture in turn. Its distinct forms are
then put side by side under tests of `__nvvm_reflect`. Each test is a call, a comparison and a branch, the one shape
that LLVM folds even when it does not optimise.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from offramp.compiler.codegen.nvptx import LibraryModuleWriter
from offramp.compiler.frontend.functions import library_emitter
from offramp.compiler.frontend.pointers import annotated_type
from offramp.compiler.frontend.registry import handler_for
from offramp.compiler.frontend.values import leaves
from offramp.compiler.ir import effects, walk
from offramp.compiler.ir import nodes as ir
from offramp.compiler.ir.build import Builder
from offramp.compiler.ir.printer import show
from offramp.compiler.ir.types import INT32, POINTER
from offramp.compiler.ir.values import Op, Var
from offramp.compiler.passes.flatten import flatten_arrays
from offramp.compiler.passes.safety.gate import gate
from offramp.compiler.passes.simplify import answer_queries, simplify
from offramp.compiler.stages import run_stages
from offramp.core import llvm
from offramp.core.targets import EVERY_GPU, FIRST_PTX_VERSION, Gpu
from offramp.devlib.exports import Export, exports

_ARCH_QUERY = Op("address", (), POINTER, b"__CUDA_ARCH\0")  # answered with 900 for sm_90


def library_bitcode() -> bytes:
    entries = [entry for export in exports() for entry in _entries(export)]
    return llvm.portable_bitcode(LibraryModuleWriter(_lowered).write(entries).text)


def _entries(export: Export) -> Iterator[ir.Function]:
    """A function for each of its names, all of which call one body."""
    emit, parameters = library_emitter(), tuple(Var(annotated_type(kind)) for kind in export.parameters)
    handler = handler_for(export.function)
    value = handler(emit, *parameters) if handler else emit.call(export.function, *parameters)
    results = tuple(map(emit.variable, leaves(value)))
    body = ir.Function(export.names[0], parameters, results, emit.body, emit.options)
    for name in export.names:
        yield replace(body, name=name, body=[ir.Call(results, body, parameters)])


def _lowered(function: ir.Function, lanes: int) -> ir.Function:
    effects.traits(function)
    return run_stages(function, [("flatten", flatten_arrays), ("reflect", _for_every_gpu)])


def _for_every_gpu(function: ir.Function) -> ir.Body:
    asks = any(effects.mentions(value, "arch", "ptx_version") for value in walk.expressions(function.body))
    forms = {sm: _for_gpu(function, Gpu(sm)) for sm in (FIRST_PTX_VERSION if asks else [EVERY_GPU.sm])}
    oldest, *others = [next(alike) for _, alike in itertools.groupby(forms, lambda sm: show(forms[sm]))]
    body = forms[oldest].body
    for sm in others:
        out = Builder(function.span)
        answer = out.intrinsic("c_call", INT32, _ARCH_QUERY, detail="__nvvm_reflect")
        body = [*out.body, ir.If(answer >= 10 * sm, forms[sm].body, body)]
    return body


def _for_gpu(function: ir.Function, gpu: Gpu) -> ir.Function:
    body = simplify(answer_queries(function.body, {"arch": gpu.sm, "ptx_version": gpu.ptx}), function.results)
    gate(body, gpu)
    return replace(function, body=body)
