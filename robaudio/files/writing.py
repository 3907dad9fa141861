"""Writers for audio and events, to files that appear only when whole and to pipes at once."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from robaudio.files.outputs import STANDARD_STREAM, discard, is_stream, staged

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
_LONGEST_PLAIN_WAV = 10**9  # samples; at four bytes each they fit a 32-bit header


def event_lines(events: Iterable[dict[str, Any]]) -> str:
    """Events as JSON lines."""
    return "".join(json.dumps(event) + "\n" for event in events)


def write_audio(path: Path, audio: np.ndarray, rate: int, subtype: str = "PCM_16") -> None:
    """Write (samples,) or (samples, channels) in the format of the path's suffix."""
    n_channels = 1 if audio.ndim == 1 else audio.shape[1]
    with audio_writer(path, rate, n_channels, subtype, len(audio)) as write:
        for start in range(0, len(audio), 1 << 16):  # the Vorbis encoder crashes on long blocks
            write(audio[start : start + (1 << 16)])


@contextlib.contextmanager
def audio_writer(
    path: Path, rate: int, n_channels: int, subtype: str, frames: int
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends to a staged file of about `frames` samples. Integers saturate."""
    if path.suffix.lower() not in AUDIO_FORMATS:
        raise ValueError(f"cannot tell the format of {path}: end it in {', '.join(AUDIO_FORMATS)}")
    container, lossy = AUDIO_FORMATS[path.suffix.lower()]
    if container == "WAV" and frames * n_channels > _LONGEST_PLAIN_WAV:
        container = "RF64"
    with staged(path) as temporary:
        try:
            name = os.fsencode(temporary)
            with soundfile.SoundFile(
                name, "w", rate, n_channels, lossy or subtype, format=container
            ) as file:
                yield file.write
        except soundfile.LibsndfileError as error:
            cause = f"{error.error_string} Is the disk full?"
            raise OSError(f"cannot write {path}: {cause}") from error


@contextlib.contextmanager
def byte_writer(
    path: Path, on_closed: Callable[[], None], in_place: bool = False
) -> Iterator[Callable[[bytes], None]]:
    """A function that writes and flushes. A file is staged unless it is wanted `in_place`.

    If a pipe's reader leaves, `on_closed` hears of it and the rest goes nowhere.
    """
    with contextlib.ExitStack() as stack:
        if path == STANDARD_STREAM:
            stream = sys.stdout.buffer
        else:
            target = path if in_place or is_stream(path) else stack.enter_context(staged(path))
            stream = stack.enter_context(target.open("wb"))

        def write(data: bytes) -> None:
            try:
                stream.write(data)
                stream.flush()
            except BrokenPipeError:
                discard(stream)
                on_closed()

        yield write
