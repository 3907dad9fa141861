"""A live recording and what lies beside it as one ZIP file, since a download is one file."""

import contextlib
import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from robaudio.files.folders import REFERENCE_SUFFIX, REPLAY_SUFFIX

_SUFFIXES = "", REPLAY_SUFFIX, REFERENCE_SUFFIX
_LARGEST = 1 << 30  # bytes, unpacked


def bundle(recording: Path) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in (recording.name + suffix for suffix in _SUFFIXES):
            if recording.with_name(name).exists():
                archive.write(recording.with_name(name), name)
    return content.getvalue()


@contextlib.contextmanager
def unbundled(path: Path) -> Iterator[Path]:
    """The recording in a .zip file, unpacked for the block; any other path as it is."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="robaudio-") as folder:
        try:
            recording = _unpack(path, folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged, encrypted or not a ZIP file") from error
        yield recording


def _unpack(path: Path, folder: str) -> Path:
    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        recordings = [name for name in sizes if name.lower().endswith(".wav")]
        if len(recordings) != 1 or sum(sizes.values()) > _LARGEST:
            raise ValueError(f"{path} is not one .wav file of up to 1 GB: unpack it first")
        names = [name for suffix in _SUFFIXES if (name := recordings[0] + suffix) in sizes]
        recording, *_ = [archive.extract(name, folder) for name in names]
    return Path(recording)
