import os

import pytest

os.environ.setdefault("OFFRAMP_VERIFY", "1")


@pytest.fixture
def device(offramp_device):
    """Runs a test once with each device as the current one."""
    return offramp_device
