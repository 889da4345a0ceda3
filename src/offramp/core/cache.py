"""The disk cache: bytes under a key. Whatever goes wrong with it is a miss, and costs only time."""

import contextlib
import hashlib
import os
import stat
import threading
from collections.abc import Callable
from pathlib import Path

import platformdirs

SIZE_LIMIT = 256 << 20
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("OFFRAMP_CACHE_DIR") or platformdirs.user_cache_dir("offramp"))


def entries() -> list[Path]:
    return list(folder().glob("?/*.entry"))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key, now or in an earlier process."""
    if (content := read(key)) is None:
        write(key, content := make())
    return content


def read(key: str) -> bytes | None:
    path = _path(key)
    with contextlib.suppress(OSError), path.open("rb") as file:
        entry = file.read() if _is_private(os.fstat(file.fileno())) else b""
        if entry[:_CHECKSUM_SIZE] == _checksum(path, entry[_CHECKSUM_SIZE:]):
            return entry[_CHECKSUM_SIZE:]
    return None


def write(key: str, content: bytes) -> None:
    path = _path(key)
    with contextlib.suppress(OSError):
        _store(path, _checksum(path, content) + content)


def _path(key: str) -> Path:
    # A first level of folders, so that trimming one of them bounds the whole at little cost.
    name = digest(key)
    return folder() / name[0] / f"{name}.entry"


def _is_private(status: os.stat_result) -> bool:
    """An entry is code that we will run, and the folder may have been there before us, open to others."""
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.stem.encode() + content).digest()


def _store(path: Path, entry: bytes) -> None:
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}.entry")
    try:
        draft.touch(mode=0o600, exist_ok=False)
        draft.write_bytes(entry)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if path.name[1] == "0":  # one write in sixteen
        _trim(path.parent, SIZE_LIMIT // 16)


def _trim(bucket: Path, room: int) -> None:
    """Deletes the oldest entries that do not fit."""
    entries = [(path.stat(), path) for path in bucket.glob("*.entry")]
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            path.unlink()
