"""Object code kept between processes. Whatever goes wrong with it costs only a recompile.

An entry is named by a hash of its whole key, and starts with a checksum of that name and its code.
"""

import contextlib
import hashlib
import os
import stat
import sys
import tempfile
from pathlib import Path

MOST_BYTES = 256 << 20
_SUFFIX = ".fgrad-code"
_CHECKSUM_BYTES = 32
# One write in this many, by its name, looks at the cache's size.
_WRITES_BETWEEN_TRIMS = 16


def _directory() -> Path | None:
    """The cache's folder, if it is on and nobody else can put code into it."""
    chosen = os.environ.get("FGRAD_CACHE_DIR")
    if chosen == "":
        return None
    base = (
        os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
        or "~/.cache"
    )
    directory = Path(os.path.expanduser(chosen or os.path.join(base, "fgrad")))
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory if _is_private(directory.stat()) else None


def _is_private(status: os.stat_result) -> bool:
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest() + _SUFFIX


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        directory = _directory()
        if directory is not None:
            path = directory / _name(key)
            with path.open("rb") as file:
                content, status = file.read(), os.fstat(file.fileno())
            code = content[_CHECKSUM_BYTES:]
            if _is_private(status) and content[:_CHECKSUM_BYTES] == _checksum(path.name, code):
                with contextlib.suppress(OSError):
                    os.utime(path)  # The least recently used go first.
                return code
    return None


def write(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        directory, name = _directory(), _name(key)
        if directory is None:
            return
        descriptor, temporary = tempfile.mkstemp(_SUFFIX, dir=directory)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, code) + code)
            os.replace(temporary, directory / name)
        finally:
            Path(temporary).unlink(missing_ok=True)
        if int(name[:4], 16) % _WRITES_BETWEEN_TRIMS == 0 or len(code) * 256 > MOST_BYTES:
            _trim(directory)


def _trim(directory: Path) -> None:
    """Another process may delete an entry at any time, or on Windows keep it from being deleted."""
    entries, total = [], 0
    for path in directory.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
