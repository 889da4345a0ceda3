"""Compiles CUDA C to PTX with NVIDIA's NVRTC wheel, as input for the virtual GPU's tests and benchmark."""

import ctypes
import functools
from importlib.resources import files


@functools.cache
def _nvrtc():
    return ctypes.CDLL(str(files("nvidia.cuda_nvrtc") / "lib" / "libnvrtc.so.12"))


@functools.cache
def compile_ptx(source, arch="sm_90", options=(), file="kernel.cu"):
    nvrtc, program, size = _nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()

    def output(name):
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{name}")(program, text)
        return text.value.decode()

    flags = [flag.encode() for flag in (f"-arch={arch.replace('sm', 'compute')}", "-lineinfo", *options)]
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), file.encode(), 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
            raise ValueError(output("ProgramLog"))
        return output("PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
