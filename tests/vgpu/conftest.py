import numpy as np
import pytest
from cuda_c import compile_ptx

from offramp import vgpu

PRELUDE = '#define KERNEL extern "C" __global__ void kernel\n#define FULL 0xffffffffu\n#line 1\n'
HEADER = ".version {version}\n.target {arch}\n.address_size 64\n"


@pytest.fixture(params=["sm_61", "sm_90"])
def arch(request):
    """Runs a test on both generations."""
    return request.param


@pytest.fixture(scope="session")
def cuda():
    """Loads CUDA C, in which `KERNEL(...)` defines the kernel named "kernel"."""
    pytest.importorskip("nvidia.cuda_nvrtc")

    def load(source, arch="sm_90", options=(), **settings):
        return vgpu.load(compile_ptx(PRELUDE + source, arch, options), arch, **settings)

    return load


@pytest.fixture(scope="session")
def ptx():
    """Loads the body of a kernel in which %out points to an int32 array, %tid_x is set, and %mine is its element."""

    def load(body, arch="sm_90", before="", version="8.0", **settings):
        text = f"""{HEADER.format(version=version, arch=arch)}{before}
            .visible .entry kernel(.param .u64 out) {{
            .reg .pred %p<8>; .reg .b32 %r<16>, %tid_x; .reg .b64 %rd<8>, %out, %mine;
            ld.param.u64 %out, [out]; mov.u32 %tid_x, %tid.x; mad.wide.u32 %mine, %tid_x, 4, %out;
            {body}
            }}"""
        return vgpu.load(text, arch, **settings)

    return load


@pytest.fixture(scope="session")
def run():
    """Launches a kernel whose one argument is an int32 array, with an element for each thread, and gives that."""

    def launch(module, block=32, grid=1, size=None, **options):
        out = np.zeros(size or np.prod(block) * np.prod(grid), np.int32)
        module.launch("kernel", grid, block, out, **options)
        return out

    return launch


@pytest.fixture(scope="session")
def fault(run):
    """As `run`, for a kernel that must fail with this kind of fault. Gives the report."""

    def launch(kind, *arguments, **options):
        with pytest.raises(vgpu.Fault) as caught:
            run(*arguments, **options)
        assert caught.value.kind == kind, str(caught.value)
        return str(caught.value)

    return launch
