"""A WAV file that is whole after every write, so that no crash or full disk can spoil it.

soundfile cannot serve: it finishes its header at the end, and cannot skip over a gap or go on
after an error.
"""

import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

INT24 = np.dtype("V3")  # three bytes, the lowest first
_HEADER_SIZE = 80
_LARGEST_SIZE = 0xFFFFFFFF  # of plain WAV; beyond it the file becomes RF64


class WavFile:
    """Holds int16, INT24 or float32 frames. What is never written reads as silence."""

    def __init__(
        self, path: Path, rate: int, n_channels: int, dtype: DTypeLike, force: bool, mode: int
    ) -> None:
        self._rate, self._n_channels, self._dtype = rate, n_channels, np.dtype(dtype)
        self._frame_size, self._frames = n_channels * self._dtype.itemsize, 0
        flags = os.O_WRONLY | os.O_CREAT | (os.O_TRUNC if force else os.O_EXCL)
        self._descriptor = os.open(path, flags, mode)

    def write(self, start: int, audio: NDArray[Any]) -> None:
        """Put frames at frame `start`. Raises OSError if some did not fit, and may be used on."""
        data = memoryview(np.ascontiguousarray(audio, self._dtype).tobytes())
        offset = start * self._frame_size
        if not self._frames:
            os.pwrite(self._descriptor, self._header(), 0)
        if (offset + len(data)) % 2:
            data = memoryview(bytes(data) + b"\0")  # chunks are padded to an even size
        while data:
            written = os.pwrite(self._descriptor, data, _HEADER_SIZE + offset)
            data, offset = data[written:], offset + written
            self._frames = max(self._frames, offset // self._frame_size)
            os.pwrite(self._descriptor, self._header(), 0)

    def extend(self, frames: int) -> None:
        """Add silence up to a length of `frames`."""
        if frames > self._frames:
            self.write(frames - 1, np.zeros(self._n_channels, self._dtype))

    def _header(self) -> bytes:
        data_size = self._frames * self._frame_size
        file_size = data_size + data_size % 2 + _HEADER_SIZE - 8
        long = file_size > _LARGEST_SIZE
        sizes = struct.pack("<IQQQI", 28, file_size, data_size, self._frames, 0)
        layout = self._n_channels, self._rate, self._rate * self._frame_size, self._frame_size
        encoding = 3 if self._dtype.kind == "f" else 1
        return b"".join(
            [
                struct.pack("<4sI", b"RF64" if long else b"RIFF", min(file_size, _LARGEST_SIZE)),
                b"WAVE" + (b"ds64" if long else b"JUNK") + sizes,
                struct.pack("<4sIHHIIHH", b"fmt ", 16, encoding, *layout, 8 * self._dtype.itemsize),
                struct.pack("<4sI", b"data", _LARGEST_SIZE if long else data_size),
            ]
        )

    def close(self) -> None:
        os.close(self._descriptor)
