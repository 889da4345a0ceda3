import os

import pytest

import offramp

os.environ.setdefault("OFFRAMP_VERIFY", "1")

DEVICES = ["cpu", "vgpu:sm_61", "vgpu:sm_90", *(["cuda"] if "cuda" in offramp.devices() else [])]


@pytest.fixture(params=DEVICES)
def device(request):
    """Runs a test once with each device as the current one."""
    with offramp.device(request.param):
        yield request.param
