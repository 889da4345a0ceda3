"""The pytest plug-in. Its `offramp_device` fixture runs a test on each device."""

from collections.abc import Iterator

import pytest

from offramp.api.choice import device, devices

# The two generations of GPU schedule a warp's lanes differently.
_ALWAYS_PRESENT = ("cpu", "vgpu:sm_61", "vgpu:sm_90")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("offramp").addoption(
        "--offramp-device",
        action="append",
        metavar="NAME",
        help=f"a device for the offramp_device fixture; may be repeated (default: {', '.join(_ALWAYS_PRESENT)}, "
        "and cuda if it is present)",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    if "offramp_device" in metafunc.fixturenames and not any("offramp_device" in str(mark.args[:1]) for mark in marks):
        chosen = metafunc.config.getoption("offramp_device")
        names = chosen or [*_ALWAYS_PRESENT, *({"cuda"} & set(devices()))]
        metafunc.parametrize("offramp_device", names, indirect=True)


@pytest.fixture
def offramp_device(request: pytest.FixtureRequest) -> Iterator[str]:
    """Runs a test once with each device as the current one, and gives its name."""
    with device(request.param):
        yield request.param
