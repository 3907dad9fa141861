"""The audio files that the live page may ask for."""

import io
import tempfile

import soundfile

from robaudio.core.constants import RATE
from robaudio.core.utterances import Utterance
from robaudio.files.bundles import bundle
from robaudio.live.stream import Stream

SAVED_SECONDS = 30.0


def utterance_file(utterance: Utterance) -> bytes:
    soundfile.write(file := io.BytesIO(), utterance.pcm16, RATE, format="WAV")
    return file.getvalue()


def last_seconds(stream: Stream) -> tuple[str, bytes]:
    """The name and the content of a bundle of what `save_last` writes."""
    with tempfile.TemporaryDirectory(prefix="robaudio-") as folder:
        recording = stream.save_last(SAVED_SECONDS, folder)
        return f"{recording.stem}.zip", bundle(recording)
