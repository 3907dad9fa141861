"""Machine code on disk, in files that are named after all it depends on and led by a checksum.

A power cut can shorten a file or leave zeros in it, and a disk can be full or read-only. None of
that costs more than compiling again.
"""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import NamedTuple

_MOST_FILES = 600  # a version's kernels take about 50
_SUFFIX = ".kernel"
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class Code(NamedTuple):
    parts: list[str]  # the symbols of those that it calls
    object_file: bytes


def folders() -> list[Path]:
    """Beside the package for all its users, and in the user's cache for all copies of it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "robaudio")]
    beside = Path(__file__).with_name("__pycache__")
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    return [beside, users / "robaudio"] if users.is_absolute() else [beside]


def _checksum(symbol: str, content: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + content).digest()


def read(symbol: str, folder: Path) -> Code | None:
    try:
        stored = (folder / f"{symbol}{_SUFFIX}").read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
    if checksum != _checksum(symbol, content):
        return None
    parts, _, object_file = content.partition(b"\n")
    return Code(parts.decode().split(), object_file)


def find(symbol: str) -> Code | None:
    return next(filter(None, (read(symbol, folder) for folder in folders())), None)


def write(symbol: str, code: Code, folder: Path) -> None:
    content = " ".join(code.parts).encode() + b"\n" + code.object_file
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{os.urandom(6).hex()}{_SUFFIX}"
    try:
        partial.write_bytes(_checksum(symbol, content) + content)
        partial.replace(folder / f"{symbol}{_SUFFIX}")
    finally:
        partial.unlink(missing_ok=True)


def keep(symbol: str, code: Code) -> None:
    """Store it wherever that is possible, in the place of what has been unused for longest."""
    for folder in folders():
        with contextlib.suppress(OSError):
            write(symbol, code, folder)
            files = sorted(folder.glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_atime)
            for path in files[:-_MOST_FILES]:
                path.unlink()
