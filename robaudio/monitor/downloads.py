"""The audio files that the live page may ask for."""

import io
import tempfile
from pathlib import Path

import soundfile

from robaudio.core.constants import RATE
from robaudio.core.utterances import Utterance
from robaudio.live.stream import Stream

SAVED_SECONDS = 30.0


def utterance_file(utterance: Utterance) -> bytes:
    soundfile.write(file := io.BytesIO(), utterance.pcm16, RATE, format="WAV")
    return file.getvalue()


def last_seconds(stream: Stream) -> tuple[str, bytes]:
    """The name and the content of what `save_last` writes."""
    with tempfile.TemporaryDirectory(prefix="robaudio-") as folder:
        path = Path(stream.save_last(SAVED_SECONDS, f"{folder}/"))
        return path.name, path.read_bytes()
