"""`offramp library`: one bitcode file, as another compiler would use it."""

import math
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from gpu_support import assembler_errors

from offramp import vgpu
from offramp.cli import main

TRIPLE = "nvptx64-nvidia-cuda"


@pytest.fixture(scope="module")
def bitcode(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "offramp.bc"
    assert main(["library", "-o", str(path)]) == 0
    return path.read_bytes()


def lowered(bitcode, arch, opt, caller=None):
    """The PTX of the whole library; or, given a module with a kernel `k`, of that and what it needs."""
    module = llvm.parse_bitcode(bitcode)
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(arch, "+ptx88", opt)
    if caller:
        module.link_in(
            llvm.parse_assembly(f'target triple = "{TRIPLE}"\ntarget datalayout = "{module.data_layout}"\n{caller}')
        )
        for function in module.functions:
            if not function.is_declaration and function.name != "k":
                function.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(opt))
    passes = builder.getModulePassManager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)
    return machine.emit_assembly(module)


def test_it_names_no_architecture_and_needs_nothing_but_reflection(bitcode):
    module = llvm.parse_bitcode(bitcode)
    assert not re.search(r"sm_\d|target-cpu|target-features", str(module))
    assert [f.name for f in module.functions if f.is_declaration and "llvm." not in f.name] == ["__nvvm_reflect"]


@pytest.mark.parametrize("opt", [0, 3])
@pytest.mark.parametrize("sm", [52, 61, 70, 80, 90, 120])
def test_ptxas_takes_it_for_every_architecture(bitcode, sm, opt):
    ptx = lowered(bitcode, f"sm_{sm}", opt)
    assert assembler_errors(ptx, f"sm_{sm}") == ""
    uses = [word in ptx for word in ("reflect", "nanosleep", "fence.acq_rel", "atom.add.f64")]
    assert uses == [False, sm >= 70, sm >= 70, sm >= 60]


def run(bitcode, declarations, body, *arrays, arch="sm_61"):
    """Runs LLVM instructions in a thread `%i` for each element of the first array. `%p0`... point to its elements."""
    types = [{"f4": "float", "f8": "double", "i4": "i32", "i8": "i64"}[array.dtype.str[1:]] for array in arrays]
    places = "".join(f"%p{at} = getelementptr {kind}, ptr %a{at}, i32 %i\n" for at, kind in enumerate(types))
    caller = f"""{declarations}
        define ptx_kernel void @k({", ".join(f"ptr %a{at}" for at in range(len(arrays)))}) {{
            %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
            {places}{body}
            ret void
        }}"""
    vgpu.load(lowered(bitcode, arch, 3, caller), arch).launch("k", 1, len(arrays[0]), *arrays)


def halves_away(x):
    return np.copysign(np.floor(np.abs(x.astype(np.longdouble)) + 0.5), x)


IN_NUMPY = {"exp": np.exp, "__nv_sin": np.sin, "erf": np.vectorize(math.erf), "sqrt": np.sqrt, "fabs": np.abs}
IN_NUMPY |= {"round": halves_away, "nearbyint": np.rint}
OF_TWO = {"pow": np.power, "fmin": np.fmin, "fmax": np.fmax, "fdim": lambda x, y: np.maximum(x - y, 0)}


@pytest.mark.parametrize(("dtype", "kind", "suffix"), [(np.float32, "float", "f"), (np.float64, "double", "")])
def test_c_names_compute_what_c_says(bitcode, dtype, kind, suffix):
    x = np.array([0.5, 2.5, -1.5, 0.49999997, 30.25, np.nan, 3.0, -0.0], dtype)
    functions = IN_NUMPY | OF_TWO
    outputs = [np.zeros_like(x) for _ in functions]
    declarations, body = "", f"%x = load {kind}, ptr %p0\n%y = load {kind}, ptr %p1\n"
    for at, name in enumerate(functions, 2):
        call = f"{kind} @{name}{suffix}({kind} %x{f', {kind} %y' * (name in OF_TWO)})"
        declarations += f"declare {call}\n"
        body += f"%r{at} = call {call}\nstore {kind} %r{at}, ptr %p{at}\n"
    run(bitcode, declarations, body, x, x[::-1].copy(), *outputs)
    for (name, function), output in zip(functions.items(), outputs, strict=True):
        with np.errstate(all="ignore"):
            expected = function(x, x[::-1]) if name in OF_TWO else function(x)
        np.testing.assert_allclose(output, expected.astype(dtype), rtol=4 * np.finfo(dtype).eps, err_msg=name)


def test_functions_with_pointers_and_ints(bitcode):
    x = np.array([0.75, -20.5, 1e-310])
    exponent, again, whole, sine, cosine = np.zeros(3, np.int32), *np.zeros((4, 3))
    declarations = """
        declare double @frexp(double, ptr)
        declare double @ldexp(double, i32)
        declare double @modf(double, ptr)
        declare void @sincos(double, ptr, ptr)"""
    body = """%x = load double, ptr %p0
        %fraction = call double @frexp(double %x, ptr %p1)
        %exponent = load i32, ptr %p1
        %again = call double @ldexp(double %fraction, i32 %exponent)
        store double %again, ptr %p2
        call double @modf(double %x, ptr %p3)
        call void @sincos(double %x, ptr %p4, ptr %p5)"""
    run(bitcode, declarations, body, x, exponent, again, whole, sine, cosine)
    np.testing.assert_array_equal([exponent, again, whole], [np.frexp(x)[1], x, np.trunc(x)])
    np.testing.assert_allclose([sine, cosine], [np.sin(x), np.cos(x)], rtol=1e-15)


@pytest.mark.parametrize("arch", ["sm_52", "sm_90"])
def test_the_portable_helpers(bitcode, arch):
    slept, total, flags = np.zeros(32, int), np.zeros(32), np.zeros(32, np.int32)
    declarations = """
        declare i64 @offramp_perf_counter_ns()
        declare void @offramp_sleep_ns(i64)
        declare double @offramp_atomic_add_f64(ptr, double)
        declare i32 @offramp_load_acquire_32(ptr)
        declare void @offramp_store_release_32(ptr, i32)"""
    body = """%start = call i64 @offramp_perf_counter_ns()
        call void @offramp_sleep_ns(i64 2000000)
        %end = call i64 @offramp_perf_counter_ns()
        %slept = sub i64 %end, %start
        store i64 %slept, ptr %p0
        call double @offramp_atomic_add_f64(ptr %a1, double 0.25)
        %old = call i32 @offramp_load_acquire_32(ptr %p2)
        %new = add i32 %old, %i
        call void @offramp_store_release_32(ptr %p2, i32 %new)"""
    run(bitcode, declarations, body, slept, total, flags, arch=arch)
    assert (slept.min() >= 2_000_000, total[0], list(flags)) == (True, 8, list(range(32)))


def test_a_file_that_cannot_be_written_is_an_error_message(tmp_path, capsys):
    assert main(["library", "-o", str(tmp_path / "absent" / "offramp.bc")]) == 1
    assert "No such file or directory" in capsys.readouterr().err
