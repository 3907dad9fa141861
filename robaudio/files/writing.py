"""Writers for audio and events, to files that appear only when whole and to pipes at once."""

import contextlib
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from robaudio.files.outputs import STANDARD_STREAM, discard, is_stream, staged, writing_to
from robaudio.files.wav import INT24, WavFile

Write = Callable[[np.ndarray], None]

# suffix -> soundfile's format, and the subtype of those that compress with loss
AUDIO_FORMATS = {
    ".wav": ("WAV", None),
    ".flac": ("FLAC", None),
    ".aiff": ("AIFF", None),
    ".aif": ("AIFF", None),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
}
_WAV_TYPES = {"PCM_16": np.dtype("<i2"), "PCM_24": INT24, "FLOAT": np.dtype("<f4")}
_LARGEST_AIFF = 2**32 - 2**20  # bytes: its header counts in 32 bits


def event_lines(events: Iterable[dict[str, Any]]) -> str:
    """Events as JSON lines."""
    return "".join(json.dumps(event) + "\n" for event in events)


def write_audio(
    path: Path,
    audio: np.ndarray,
    rate: int,
    subtype: str = "PCM_16",
    together: contextlib.ExitStack | None = None,
) -> None:
    """Write (samples,) or (samples, channels) in the format of the path's suffix."""
    n_channels = 1 if audio.ndim == 1 else audio.shape[1]
    with audio_writer(path, rate, n_channels, subtype, together) as write:
        for start in range(0, len(audio), 1 << 16):  # the Vorbis encoder crashes on long blocks
            write(audio[start : start + (1 << 16)])


@contextlib.contextmanager
def audio_writer(
    path: Path,
    rate: int,
    n_channels: int,
    subtype: str,
    together: contextlib.ExitStack | None = None,
) -> Iterator[Write]:
    """A function that appends floats to a file, which is `staged`. In integers they saturate."""
    if path.suffix.lower() not in AUDIO_FORMATS:
        raise ValueError(f"cannot tell the format of {path}: end it in {', '.join(AUDIO_FORMATS)}")
    container, lossy = AUDIO_FORMATS[path.suffix.lower()]
    with staged(path, together) as temporary:
        if container == "WAV":
            yield from _write_wav(path, temporary, rate, n_channels, _WAV_TYPES[subtype])
        else:
            yield from _encode(path, temporary, rate, n_channels, lossy or subtype, container)


def _write_wav(
    path: Path, temporary: Path, rate: int, n_channels: int, dtype: np.dtype[Any]
) -> Iterator[Write]:
    count = 0

    def write(audio: np.ndarray) -> None:
        nonlocal count
        with writing_to(path):
            file.write(count, _stored_as(dtype, audio))
        count += len(audio)

    with contextlib.closing(WavFile(temporary, rate, n_channels, dtype, True, 0o666)) as file:
        write(np.empty(0))
        yield write


def _stored_as(dtype: np.dtype[Any], audio: np.ndarray) -> np.ndarray:
    if dtype.kind == "f":
        return audio
    full = 2.0 ** (8 * dtype.itemsize - 1)
    whole = np.rint(audio * full).clip(-full, full - 1).astype("<i4", "C")
    return whole.view(np.dtype({"names": ["low"], "formats": [dtype], "itemsize": 4}))["low"]


class _RememberingFile(io.FileIO):
    """Keeps a failed write's error. libsndfile's encoders would ignore it and report success."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data)
        try:
            while left:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(data)


def _encode(
    path: Path, temporary: Path, rate: int, n_channels: int, subtype: str, container: str
) -> Iterator[Write]:
    def run(call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            result = encoder.submit(call, *arguments).result()
        except soundfile.LibsndfileError as error:
            raise OSError(f"cannot write {path}: {error.error_string}") from error
        with writing_to(path):
            if stream.error:
                raise stream.error
        if container == "AIFF" and stream.tell() > _LARGEST_AIFF:
            raise OSError(f"cannot write {path}: AIFF holds 4 GB; choose .wav or .flac")
        return result

    # On the main thread, Ctrl-C would land in one of libsndfile's callbacks and be lost there.
    with _RememberingFile(temporary, "r+") as stream, ThreadPoolExecutor(1) as encoder:
        file = encoder.submit(
            soundfile.SoundFile, stream, "w", rate, n_channels, subtype, format=container
        ).result()
        try:
            yield lambda audio: run(file.write, audio)
            run(file.close)
        finally:
            encoder.submit(file.close)


@contextlib.contextmanager
def byte_writer(
    path: Path,
    on_closed: Callable[[], None],
    in_place: bool = False,
    together: contextlib.ExitStack | None = None,
) -> Iterator[Callable[[bytes], None]]:
    """A function that writes and flushes. A file is `staged` unless it is wanted `in_place`.

    If a pipe's reader leaves, `on_closed` hears of it and the rest goes nowhere.
    """
    with contextlib.ExitStack() as stack:
        if path == STANDARD_STREAM:
            stream = sys.stdout.buffer
        elif in_place or is_stream(path):
            with writing_to(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                stream = stack.enter_context(path.open("wb"))
        else:
            stream = stack.enter_context(stack.enter_context(staged(path, together)).open("wb"))

        def write(data: bytes) -> None:
            with writing_to("standard output" if path == STANDARD_STREAM else path):
                try:
                    stream.write(data)
                    stream.flush()
                except OSError as error:
                    discard(stream)
                    if not isinstance(error, BrokenPipeError):
                        raise
                    on_closed()

        yield write
