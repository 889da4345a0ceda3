import os
import zlib

import pytest

import offramp


@pytest.fixture
def device(offramp_device, request):
    """On a virtual GPU each test has a schedule of its own. With odd seeds, split lanes rejoin only at barriers."""
    seed = zlib.crc32(request.node.name.encode()) % 6 + int(os.environ.get("FIRST_SEED", 0))
    options = {"seed": seed, "rejoin": seed % 2 == 0} if "vgpu" in offramp_device else {}
    with offramp.device(offramp_device, **options):
        yield offramp_device
