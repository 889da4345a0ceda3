"""Finds the PTX in whatever a program hands to the driver as code: PTX itself, a fat binary, or what we linked."""

import re
import struct
from collections.abc import Iterator, Sequence

from offramp.vgpu.driver.remote import Remote
from offramp.vgpu.driver.status import Status, require

_LINKED = b"\x7fPTX"  # then a size, as in a fat binary, and modules with zeros between them
_CUBIN = b"\x7fELF"
_FAT = struct.pack("<I", 0xBA55ED50)
_FAT_WRAPPER = struct.pack("<I", 0x466243B1)  # then a pointer to one
_HEADER = struct.Struct("<4s4xQ")
_FAT_ENTRY = struct.Struct("<H2xIQ")
_PTX_ENTRY = 1
_TARGET = re.compile(rb"\.target\s+sm_(\d+)")

_NO_PTX = "the virtual GPU runs PTX, but this {}. Build it with `nvcc -ptx`, or with `{}`"
_FAT_OPTIONS = "nvcc -fatbin --no-compress -arch=compute_75"


def linked(modules: Sequence[bytes]) -> bytes:
    content = b"\0".join(modules)
    return _HEADER.pack(_LINKED, len(content)) + content


def read_image(remote: Remote, address: int) -> bytes:
    """The API gives no size, so it comes from the image's own format. Of a cubin, the start is enough."""
    magic = bytes(remote.read(address, len(_CUBIN)))
    if magic not in (_LINKED, _FAT, _FAT_WRAPPER):
        return magic if magic == _CUBIN else remote.string(address)
    _, value = _HEADER.unpack(remote.read(address, _HEADER.size))
    return read_image(remote, value) if magic == _FAT_WRAPPER else bytes(remote.read(address, _HEADER.size + value))


def modules_in(image: bytes, sm: int) -> list[bytes]:
    if image.startswith(_LINKED):
        return image[_HEADER.size :].split(b"\0")
    cause = _NO_PTX.format("is a cubin, which holds only machine code", _FAT_OPTIONS)
    require(not image.startswith(_CUBIN), Status.NO_BINARY_FOR_GPU, cause)
    if not image.startswith(_FAT):
        return [image.partition(b"\0")[0]]
    by_target = {int(match[1]): text for text in _fat_entries(image) if (match := _TARGET.search(text))}
    cause = _NO_PTX.format("fat binary has none that is uncompressed", _FAT_OPTIONS)
    require(by_target, Status.NO_BINARY_FOR_GPU, cause)
    return [by_target[max((target for target in by_target if target <= sm), default=min(by_target))]]


def _fat_entries(image: bytes) -> Iterator[bytes]:
    """The PTX that is plain text."""
    start = _HEADER.size
    while start + _FAT_ENTRY.size <= len(image):
        kind, header_size, size = _FAT_ENTRY.unpack_from(image, start)
        require(header_size, Status.INVALID_IMAGE)
        text = image[start + header_size :][:size].rstrip(b"\0")
        if kind == _PTX_ENTRY and b"\0" not in text:
            yield text
        start += header_size + size
