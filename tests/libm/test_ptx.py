"""On a GPU, the library needs nothing from outside, and float32 functions compute in float32."""

import re
import subprocess
from importlib.resources import files

import numpy as np
import pytest
from math_accuracy import compiled
from math_catalogue import CATALOGUE


def ptx_of(name, dtype, arch):
    entry, x = CATALOGUE[name], np.ones(8, dtype)
    return compiled(entry.function, entry.arity).parallel_loop.ptx(x.copy(), x, x, arch=arch)


@pytest.mark.parametrize(("dtype", "arch"), [(np.float32, "sm_52"), (np.float64, "sm_120")])
@pytest.mark.parametrize("name", CATALOGUE)
def test_ptxas_assembles_it(name, dtype, arch, tmp_path):
    ptxas = files(pytest.importorskip("nvidia.cuda_nvcc")) / "bin" / "ptxas"
    (tmp_path / "kernel.ptx").write_text(ptx_of(name, dtype, arch))
    done = subprocess.run([ptxas, f"-arch={arch}", "-O0", "kernel.ptx"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", CATALOGUE)
def test_float32_needs_float64_only_for_huge_angles(name):
    parts = re.split(r"^(?=\.func|\.visible)", ptx_of(name, np.float32, "sm_52"), flags=re.MULTILINE)
    assert any(".f32" in part for part in parts)
    assert all("_huge" in part.partition("(\n")[0] for part in parts if ".f64" in part)
